//! Exact decimal arithmetic, so that a sum is the same in any order and at any magnitude.

use std::io::Write;

use brimful::{Error, Result};
use num_bigint::{BigInt, Sign};

use super::Digits;

/// The most digits that a number to be added may span.
const MOST_DIGITS: i64 = 10_000;
/// Digits of a quotient, far more than a double needs to be rounded right.
const QUOTIENT_DIGITS: u32 = 60;

/// `units` times ten to the power of minus `decimals`.
#[derive(Clone)]
pub struct Exact {
    units: Units,
    decimals: u32,
}

#[derive(Clone)]
enum Units {
    Small(i128),
    Big(BigInt),
}

impl Units {
    fn big(self) -> BigInt {
        match self {
            Self::Small(small) => small.into(),
            Self::Big(big) => big,
        }
    }

    #[inline]
    fn combine(self, other: Self, small: fn(i128, i128) -> Option<i128>, big: fn(BigInt, BigInt) -> BigInt) -> Self {
        match (&self, &other) {
            (&Self::Small(a), &Self::Small(b)) if let Some(result) = small(a, b) => Self::Small(result),
            _ => Self::Big(big(self.big(), other.big())),
        }
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        self.combine(other, i128::checked_mul, |a, b| a * b)
    }

    #[inline]
    fn shifted(self, places: u32) -> Self {
        match places {
            0 => self,
            _ => self
                .times(10i128.checked_pow(places).map_or_else(|| Self::Big(BigInt::from(10).pow(places)), Self::Small)),
        }
    }
}

impl Exact {
    #[inline]
    pub fn new(units: impl Into<i128>, decimals: u32) -> Self {
        Self { units: Units::Small(units.into()), decimals }
    }

    pub fn from_digits(digits: &Digits<'_>) -> Result<Self> {
        let decimals = digits.fraction.len() as i64 - digits.exponent;
        if digits.all().count() as i64 + digits.exponent.abs() > MOST_DIGITS {
            return Err(Error::data(format!("a number that spans more than {MOST_DIGITS} digits cannot be added")));
        }
        let small =
            digits.all().try_fold(0i128, |units, digit| units.checked_mul(10)?.checked_add((digit - b'0').into()));
        let big = || Units::Big(BigInt::parse_bytes(&Vec::from_iter(digits.all()), 10).unwrap_or_default());
        let units = small.map_or_else(big, Units::Small).times(Units::Small(if digits.negative { -1 } else { 1 }));
        Ok(Self { units: units.shifted((-decimals).max(0) as u32), decimals: decimals.max(0) as u32 })
    }

    /// The units and the decimals, if they are short.
    pub fn small(&self) -> Option<(i64, u8)> {
        let Units::Small(units) = self.units else { return None };
        Some((units.try_into().ok()?, self.decimals.try_into().ok()?))
    }

    pub fn plus(self, other: Self) -> Self {
        let decimals = self.decimals.max(other.decimals);
        let [a, b] = [self, other].map(|number| number.units.shifted(decimals - number.decimals));
        Self { units: a.combine(b, i128::checked_add, |a, b| a + b), decimals }
    }

    pub fn times(self, other: Self) -> Self {
        Self { units: self.units.times(other.units), decimals: self.decimals + other.decimals }
    }

    /// The double that is nearest to this over `divisor`.
    pub fn over(self, divisor: u64) -> f64 {
        const EXACT_IN_DOUBLE: u128 = 1 << 53;
        let divisor = Units::Small(divisor.into());
        if let (&Units::Small(a), Units::Small(b)) = (&self.units, divisor.clone().shifted(self.decimals))
            && a.unsigned_abs().max(b.unsigned_abs()) < EXACT_IN_DOUBLE
        {
            return a as f64 / b as f64;
        }
        to_double(self.units.shifted(QUOTIENT_DIGITS).big() / divisor.big(), self.decimals + QUOTIENT_DIGITS)
    }

    /// The double that is nearest to the square root of this over `divisor`. This must not be negative.
    pub fn root_over(self, divisor: u128) -> f64 {
        let places = 2 * QUOTIENT_DIGITS + self.decimals % 2;
        to_double((self.units.shifted(places).big() / BigInt::from(divisor)).sqrt(), (self.decimals + places) / 2)
    }

    /// Appends all digits.
    pub fn write(&self, out: &mut Vec<u8>) {
        let units = self.units.clone().big();
        let digits = format!("{:0>width$}", units.magnitude(), width = self.decimals as usize + 1);
        let (whole, fraction) = digits.as_bytes().split_at(digits.len() - self.decimals as usize);
        out.extend((units.sign() == Sign::Minus).then_some(b'-').iter().chain(whole));
        out.extend((!fraction.is_empty()).then_some(b'.').iter().chain(fraction));
    }

    /// Appends the stored form: the decimals and 16 bytes of units, or else a longer one.
    pub fn store(&self, out: &mut Vec<u8>) {
        if let (&Units::Small(units), Ok(decimals)) = (&self.units, u8::try_from(self.decimals)) {
            out.push(decimals);
            return out.extend_from_slice(&units.to_le_bytes());
        }
        let (sign, magnitude) = self.units.clone().big().to_bytes_le();
        out.extend(self.decimals.to_le_bytes().into_iter().chain([u8::from(sign == Sign::Minus)]));
        out.extend(magnitude.iter().chain(&[0; 16]).take(magnitude.len().max(16)));
    }

    /// Reads what [`Exact::store`] wrote.
    #[inline]
    pub fn load(bytes: &[u8]) -> Self {
        if let Ok(units) = bytes[1..].try_into() {
            return Self::new(i128::from_le_bytes(units), bytes[0].into());
        }
        let units = BigInt::from_bytes_le(if bytes[4] == 0 { Sign::Plus } else { Sign::Minus }, &bytes[5..]);
        Self { units: Units::Big(units), decimals: u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]) }
    }
}

/// What [`Exact::write`] appends, for a short number with up to 29 decimals.
#[inline(always)]
pub fn write_small((units, decimals): (i64, u8), out: &mut Vec<u8>) {
    const LONGEST: usize = 32;
    let (mut text, mut start, mut rest) = ([b'-'; 2 * LONGEST], LONGEST, units.unsigned_abs());
    let point = LONGEST - usize::from(decimals);
    loop {
        start -= 1;
        (text[start], rest) = (b'0' + (rest % 10) as u8, rest / 10);
        if start == point {
            start -= 1;
            text[start] = b'.';
        } else if rest == 0 && start < point {
            break;
        }
    }
    start -= usize::from(units < 0);
    // A copy of a fixed length needs no call.
    out.extend_from_slice(&text[start..start + LONGEST]);
    out.truncate(out.len() - start);
}

fn to_double(units: BigInt, decimals: u32) -> f64 {
    format!("{units}e-{decimals}").parse().unwrap_or(f64::NAN)
}

/// Appends the shortest form that reads back as `number`, with an exponent where JavaScript would use one.
pub fn write_double(number: f64, out: &mut Vec<u8>) -> Result<()> {
    if !number.is_finite() {
        return Err(Error::data("a mean, deviation or quantile is too large for a double"));
    }
    let is_usual = number == 0.0 || (1e-7..1e21).contains(&number.abs());
    if is_usual { write!(out, "{}", number + 0.0) } else { write!(out, "{number:e}") }.map_err(Error::user)
}
