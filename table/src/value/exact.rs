//! Exact decimal arithmetic, so that a sum is the same in any order and at any magnitude.

use brimful::batch::value::{Digits, write_decimal};
use brimful::{Error, Key, Result};
use num_bigint::{BigInt, Sign};

/// The most digits that a number to be added may span.
const MOST_DIGITS: i64 = 10_000;
/// Digits of a quotient, far more than a double needs to be rounded right.
const QUOTIENT_DIGITS: u32 = 60;

/// `units` times ten to the power of minus `decimals`.
#[derive(Clone)]
pub struct Exact {
    units: Units,
    decimals: u32,
    /// Whether an infinity has been added: the positive one, and the negative one.
    infinities: [bool; 2],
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
        Self { units: Units::Small(units.into()), decimals, infinities: [false; 2] }
    }

    pub fn infinite(sign: f64) -> Self {
        Self { infinities: [sign > 0.0, sign < 0.0], ..Self::new(0, 0) }
    }

    /// Its value, if that is not finite.
    pub fn infinity(&self) -> Option<f64> {
        match self.infinities {
            [false, false] => None,
            [true, false] => Some(f64::INFINITY),
            [false, true] => Some(f64::NEG_INFINITY),
            [true, true] => Some(f64::NAN),
        }
    }

    pub fn from_digits(digits: &Digits<'_>) -> Result<Self> {
        let decimals = digits.decimals();
        if digits.all().count() as i64 + digits.exponent.abs() > MOST_DIGITS {
            return Err(Error::data(format!("a number that spans more than {MOST_DIGITS} digits cannot be added")));
        }
        let sign = if digits.negative { -1 } else { 1 };
        let big = || Units::Big(BigInt::parse_bytes(&Vec::from_iter(digits.all()), 10).unwrap_or_default() * sign);
        let units = digits.units().map_or_else(big, Units::Small);
        Ok(Self { units: units.shifted((-decimals).max(0) as u32), ..Self::new(0, decimals.max(0) as u32) })
    }

    /// Reads what [`Exact::write_key`] wrote.
    pub fn from_key(key: &[u8]) -> Result<Self> {
        if let Some(infinity) = super::infinity_of_key(key) {
            return Ok(Self::infinite(infinity));
        }
        let mut text = Vec::new();
        Digits::spell_key(key, &mut text);
        Self::from_digits(&Digits::parse(&text, b'.').expect("a key is spelt as a number"))
    }

    /// Appends bytes that order as the numbers do.
    pub fn write_key(&self, out: &mut Vec<u8>) {
        if let Some(infinity) = self.infinity() {
            return out.push(super::key_of_infinity(infinity));
        }
        let mut text = Vec::new();
        self.write(&mut text);
        Digits::parse(&text, b'.').expect("it was written as a number").write_key(out, false);
    }

    /// The units and the decimals, if they are short.
    pub fn small(&self) -> Option<(i128, u32)> {
        let Units::Small(units) = self.units else { return None };
        self.infinity().is_none().then_some((units, self.decimals))
    }

    /// Its units at a `scale` that is no less than its own, if they have at most 38 digits.
    pub fn units_at(self, scale: u32) -> Result<i128> {
        let units = match self.units.shifted(scale - self.decimals) {
            Units::Small(units) => Some(units),
            Units::Big(units) => units.try_into().ok(),
        };
        let fits = |units: &i128| units.unsigned_abs() < 10u128.pow(38);
        units.filter(fits).ok_or_else(|| Error::data("overflow: a sum has more than 38 digits; add them as doubles"))
    }

    pub fn plus(self, other: Self) -> Self {
        let decimals = self.decimals.max(other.decimals);
        let infinities = [0, 1].map(|sign| self.infinities[sign] || other.infinities[sign]);
        let [a, b] = [self, other].map(|number| number.units.shifted(decimals - number.decimals));
        Self { units: a.combine(b, i128::checked_add, |a, b| a + b), decimals, infinities }
    }

    /// An infinity stays as it is.
    pub fn times(self, other: Self) -> Self {
        Self { units: self.units.times(other.units), decimals: self.decimals + other.decimals, ..self }
    }

    /// The double that is nearest to this over `divisor`.
    pub fn over(self, divisor: u64) -> f64 {
        const EXACT_IN_DOUBLE: u128 = 1 << 53;
        if let Some(infinity) = self.infinity() {
            return infinity;
        }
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
        if self.infinity().is_some() {
            return f64::NAN;
        }
        let places = 2 * QUOTIENT_DIGITS + self.decimals % 2;
        to_double((self.units.shifted(places).big() / BigInt::from(divisor)).sqrt(), (self.decimals + places) / 2)
    }

    /// Appends all digits of a finite number.
    pub fn write(&self, out: &mut Vec<u8>) {
        if let Units::Small(units) = self.units {
            return write_decimal(units, self.decimals as usize, out);
        }
        let units = self.units.clone().big();
        let digits = format!("{:0>width$}", units.magnitude(), width = self.decimals as usize + 1);
        let (whole, fraction) = digits.as_bytes().split_at(digits.len() - self.decimals as usize);
        out.extend((units.sign() == Sign::Minus).then_some(b'-').iter().chain(whole));
        out.extend((!fraction.is_empty()).then_some(b'.').iter().chain(fraction));
    }

    /// Appends the stored form: the infinities, the decimals and the units.
    pub fn store(&self, out: &mut Vec<u8>) {
        out.extend(self.infinities.map(u8::from).into_iter().chain(self.decimals.to_le_bytes()));
        match &self.units {
            Units::Small(units) => out.extend(units.to_le_bytes()),
            Units::Big(units) => out.extend(units.to_signed_bytes_le()),
        }
    }

    /// Reads what [`Exact::store`] wrote.
    pub fn load(bytes: &[u8]) -> Self {
        let (&[positive, negative, decimals @ ..], units) = bytes.split_first_chunk::<6>().expect("it was stored");
        let big = |_| Units::Big(BigInt::from_signed_bytes_le(units));
        Self {
            units: units.try_into().map_or_else(big, |units| Units::Small(i128::from_le_bytes(units))),
            decimals: u32::from_le_bytes(decimals),
            infinities: [positive != 0, negative != 0],
        }
    }
}

fn to_double(units: BigInt, decimals: u32) -> f64 {
    format!("{units}e-{decimals}").parse().unwrap_or(f64::NAN)
}
