//! A number as it is written.

use brimful_operators::{Compact, Key, ReadKey};

use super::decimal::sixteen_digits;

/// A decimal number of any length, borrowed from its cell.
#[derive(Clone, Copy)]
pub struct Digits<'a> {
    /// Whether it has a minus sign.
    pub negative: bool,
    /// What stands before the mark, with its thousands separators.
    pub whole: &'a [u8],
    /// What follows the mark.
    pub fraction: &'a [u8],
    /// The power of ten that it is multiplied by.
    pub exponent: i64,
    /// Whether it has thousands separators.
    pub is_grouped: bool,
}

/// Separators that are never a decimal mark: spaces of three widths, and two apostrophes.
const OTHER_SEPARATORS: [&str; 5] = [" ", "\u{A0}", "\u{202F}", "'", "\u{2019}"];

#[inline(always)]
fn take_digits<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    let digits;
    (digits, *text) = text.split_at(text.iter().position(|byte| !byte.is_ascii_digit()).unwrap_or(text.len()));
    digits
}

#[inline(always)]
fn take_sign(text: &mut &[u8]) -> bool {
    let negative;
    (negative, *text) = match *text {
        [b'-', rest @ ..] | [0xE2, 0x88, 0x92, rest @ ..] => (true, rest),
        [b'+', rest @ ..] | rest => (false, rest),
    };
    negative
}

/// Takes the groups after the first. They have three digits, or in India two before the last.
#[cold]
fn take_groups(text: &mut &[u8], first: &[u8], mark: u8) -> Option<()> {
    let other_mark = if mark == b'.' { "," } else { "." };
    let separator = OTHER_SEPARATORS.iter().chain([&other_mark]).find(|it| text.starts_with(it.as_bytes()))?;
    let (mut usual, mut last) = (None, None);
    while let Some(rest) = text.strip_prefix(separator.as_bytes()) {
        *text = rest;
        if let Some(len) = last.replace(take_digits(text).len()) {
            (len == *usual.get_or_insert(len) && (len == 3 || len == 2 && *separator == ",")).then_some(())?;
        }
    }
    (last == Some(3) && first.len() <= usual.unwrap_or(3) && *first.first()? != b'0').then_some(())
}

impl<'a> Digits<'a> {
    /// Reads a sign, digits, a fraction after `mark` and an exponent, between spaces.
    #[inline(always)]
    pub fn parse(text: &'a [u8], mark: u8) -> Option<Self> {
        let mut rest = text.trim_ascii();
        let negative = take_sign(&mut rest);
        let start = rest;
        let first = take_digits(&mut rest);
        let is_grouped = rest.first().is_some_and(|&next| next != mark && next | 0x20 != b'e');
        if is_grouped {
            first.first()?;
            take_groups(&mut rest, first, mark)?;
        }
        let mut number =
            Self { negative, whole: &start[..start.len() - rest.len()], fraction: &[], exponent: 0, is_grouped };
        if let Some(after) = rest.strip_prefix(&[mark]) {
            rest = after;
            number.fraction = take_digits(&mut rest);
        }
        if let [b'e' | b'E', exponent @ ..] = rest {
            // An exponent of ten digits is far likelier part of a hash than of a number.
            number.exponent = str::from_utf8(exponent).ok()?.parse::<i32>().ok()?.into();
        } else if !rest.is_empty() {
            return None;
        }
        (!number.whole.is_empty() || !number.fraction.is_empty()).then_some(number)
    }

    /// The digits before and after the mark, in ASCII.
    #[inline(always)]
    pub fn all(&self) -> impl Iterator<Item = u8> + Clone {
        self.whole.iter().filter(|byte| byte.is_ascii_digit()).chain(self.fraction).copied()
    }

    /// The digits as one signed integer, if that fits.
    pub fn units(&self) -> Option<i128> {
        let units =
            self.all().try_fold(0i128, |units, digit| units.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        Some(if self.negative { -units } else { units })
    }

    /// How many of those digits are decimals. It is negative where zeros must follow them.
    pub fn decimals(&self) -> i64 {
        self.fraction.len() as i64 - self.exponent
    }

    /// The number in units of ten to the power of minus `scale`, rounded down, and whether that is exact. A number
    /// beyond the range gives its end.
    pub fn floor(&self, scale: i64) -> (i128, bool) {
        let kept = self.all().count() as i64 + scale - self.decimals();
        let (mut units, mut is_exact) = (Some(0i128), true);
        for (place, digit) in (0..).zip(self.all()) {
            if place < kept {
                units = units.and_then(|units| units.checked_mul(10)?.checked_add((digit - b'0').into()));
            } else {
                is_exact &= digit == b'0';
            }
        }
        let zeros = (scale - self.decimals()).clamp(0, 64) as u32;
        match units.and_then(|units| if units == 0 { Some(0) } else { units.checked_mul(10i128.checked_pow(zeros)?) }) {
            Some(units) if self.negative => (-units - i128::from(!is_exact), is_exact),
            Some(units) => (units, is_exact),
            None => (if self.negative { i128::MIN } else { i128::MAX }, false),
        }
    }

    /// The nearest double.
    pub fn to_double(&self) -> f64 {
        let mut text = Vec::new();
        self.write_json(&mut text);
        String::from_utf8_lossy(&text).parse().unwrap_or(f64::NAN)
    }

    /// Appends the number as JSON writes it, with the decimals and the exponent that it has.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        out.extend(self.negative.then_some(b'-'));
        let start = out.len();
        out.extend(self.whole.iter().filter(|byte| byte.is_ascii_digit()).skip_while(|&&digit| digit == b'0'));
        out.extend((out.len() == start).then_some(b'0'));
        out.extend((!self.fraction.is_empty()).then_some(b'.'));
        out.extend_from_slice(self.fraction);
        if self.exponent != 0 {
            out.push(b'e');
            out.extend_from_slice(itoa::Buffer::new().format(self.exponent).as_bytes());
        }
    }
}

/// The first byte of the key of zero.
const ZERO: u8 = 0x80;
/// Places up to this far from the mark are part of a key's first byte.
const USUAL_PLACES: i64 = 60;
const PLACE_BIAS: i64 = 1 << 40;

impl Digits<'_> {
    /// Appends the key of `units` with so many `decimals`.
    #[inline(always)]
    pub fn write_short_key(units: i64, decimals: u32, out: &mut Vec<u8>) {
        if !(1..10u64.pow(15)).contains(&units.unsigned_abs()) || decimals > 40 {
            let mut buffer = itoa::Buffer::new();
            let whole = buffer.format(units.unsigned_abs()).as_bytes();
            let exponent = -i64::from(decimals);
            return Digits { negative: units < 0, whole, fraction: &[], exponent, is_grouped: false }
                .write_key(out, false);
        }
        Self::write_key_of_digits(units < 0, sixteen_digits(units.unsigned_abs()), 16 - decimals as i32, out);
    }

    /// The same for a number that is not zero, and has up to fifteen digits. `all` has one in each byte, the first in
    /// the lowest, and the mark stands after so many `places`.
    #[inline(always)]
    pub(crate) fn write_key_of_digits(negative: bool, all: u128, places: i32, out: &mut Vec<u8>) {
        let leading = all.trailing_zeros() / 8;
        let count = 16 - leading - all.leading_zeros() / 8;
        let raised = (all >> (8 * leading)) + ((u128::MAX / 0xFF) >> (128 - 8 * count));
        let pairs = |digits: u64| {
            let spaced = (digits << 4 | digits >> 8) & 0x00FF_00FF_00FF_00FF;
            let halves = (spaced | spaced >> 8) & 0x0000_FFFF_0000_FFFF;
            (halves | halves >> 16) & 0xFFFF_FFFF
        };
        let digits = pairs(raised as u64) | pairs((raised >> 64) as u64) << 32;
        let key = u128::from(digits) << 8 | u128::from((0xC0 + places - leading as i32) as u8);
        let end = out.len() + 2 + count as usize / 2;
        out.extend_from_slice(&if negative { !key } else { key }.to_le_bytes());
        out.truncate(end);
    }

    /// Appends, as a number with an exponent, what a whole `key` stands for.
    pub fn spell_key(key: &[u8], out: &mut Vec<u8>) {
        let negative = key[0] < ZERO;
        let key = Vec::from_iter(key.iter().map(|&byte| if negative { !byte } else { byte }));
        let (mut place, mut pairs) = (i64::from(key[0]) - 0xC0, &key[1..]);
        if key[0] != ZERO && place.abs() >= USUAL_PLACES {
            place = Compact::read_key(&mut pairs, false).map_or(0, |biased| biased.0 as i64 - PLACE_BIAS);
        }
        out.extend_from_slice(if negative { b"-0." } else { b"0." });
        let halves = pairs.iter().flat_map(|pair| [pair >> 4, pair & 0xF]);
        out.extend(halves.take_while(|&half| half != 0).map(|half| b'0' + half - 1));
        out.push(b'e');
        out.extend_from_slice(itoa::Buffer::new().format(if key[0] == ZERO { 0 } else { place }).as_bytes());
    }
}

/// The key is the place of the first digit that is not 0, then the digits from there, two to a byte and ending in an
/// empty half. A negative number's bytes are flipped.
impl Key for Digits<'_> {
    #[inline]
    fn write_key(&self, out: &mut Vec<u8>, _: bool) {
        let ungrouped;
        let mut whole = self.whole;
        if self.is_grouped {
            ungrouped = Vec::from_iter(whole.iter().copied().filter(u8::is_ascii_digit));
            whole = &ungrouped;
        }
        let leading = |digits: &[u8]| digits.iter().take_while(|&&digit| digit == b'0').count();
        let trailing = |digits: &[u8]| digits.iter().rev().take_while(|&&digit| digit == b'0').count();
        whole = &whole[leading(whole)..];
        let mut fraction = &self.fraction[..self.fraction.len() - trailing(self.fraction)];
        let mut place = whole.len() as i64 + self.exponent;
        match (whole, fraction) {
            ([], []) => return out.push(ZERO),
            ([], _) => {
                place -= leading(fraction) as i64;
                fraction = &fraction[leading(fraction)..];
            }
            (_, []) => whole = &whole[..whole.len() - trailing(whole)],
            _ => {}
        }
        let start = out.len();
        out.push((0xC0 + place.clamp(-USUAL_PLACES, USUAL_PLACES)) as u8);
        if place.abs() >= USUAL_PLACES {
            Compact((place + PLACE_BIAS) as u64).write_key(out, false);
        }
        let mut digits = whole.iter().chain(fraction).map(|digit| digit - b'0' + 1);
        let pairs = (whole.len() + fraction.len()) / 2 + 1;
        out.extend((0..pairs).map(|_| digits.next().unwrap_or(0) << 4 | digits.next().unwrap_or(0)));
        if self.negative {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }
}
