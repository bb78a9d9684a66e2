//! The usual number, read and written exactly and in few steps.

use std::ops::Range;

use wide::{i16x8, u8x16, u16x8};

/// The powers of ten.
pub const POWERS: [i128; 39] = {
    let (mut powers, mut i) = ([1; 39], 1);
    while i < powers.len() {
        powers[i] = powers[i - 1] * 10;
        i += 1;
    }
    powers
};

/// [`short_decimal`] for a `cell` among other `bytes`, where that can be done for all characters at once.
#[inline(always)]
pub(crate) fn quick_decimal(bytes: &[u8], cell: Range<usize>, mark: u8) -> Option<(i64, u8)> {
    let before_end = bytes.get(..cell.end)?;
    match (cell.end.wrapping_sub(cell.start), before_end.last_chunk()) {
        (len @ 5..=16, Some(window)) => in_lanes(window, len, mark),
        (len @ 1..=8, _) => at_once(word_ending_at(bytes, cell.end)?, len as u32, mark),
        _ => None,
    }
}

/// Reads the last `len` characters of a `window`. No branch depends on their number or on where the mark is.
#[inline(always)]
fn in_lanes(window: &[u8; 17], len: usize, mark: u8) -> Option<(i64, u8)> {
    static STEP: [[u8; 16]; 2] = [[0; 16], [0xFF; 16]];
    let lanes = |bytes: &[u8]| u8x16::from_array(*bytes.first_chunk().expect("there are sixteen"));
    let last = |count: usize| lanes(&STEP.as_flattened()[count..]);
    let is_negative = window[window.len() - len] == b'-';
    let len = len - usize::from(is_negative);
    let text = lanes(&window[1..]);
    let marks = (text.simd_eq(u8x16::splat(mark)) & last(len)).to_bitmask() as u16;
    // What stands before the last mark moves up into its place.
    let after_mark = marks.leading_zeros() as usize;
    let joined = last(after_mark).select(text, lanes(window));
    let digits = (joined - u8x16::splat(b'0')) & last(len - usize::from(marks != 0));
    let nine = u8x16::splat(9);
    (digits.max(nine).simd_eq(nine).to_bitmask() == 0xFFFF && after_mark > 0).then_some(())?;

    let pairs: i16x8 = bytemuck::cast((bytemuck::cast::<_, u16x8>(digits) * u16x8::splat(10 << 8 | 1)) >> 8);
    let fours: [u64; 2] = bytemuck::cast(pairs.dot(i16x8::from([100, 1, 100, 1, 100, 1, 100, 1])));
    let [high, low] = fours.map(|fours| fours.wrapping_mul(10_000 << 32 | 1) >> 32);
    let units = (high * 100_000_000 + low) as i64;
    Some((if is_negative { -units } else { units }, after_mark as u8 % 16))
}

/// The sign, the [`eight_digits`] and the decimals of a `cell` of up to eight characters.
#[inline(always)]
pub(crate) fn quick_digits(bytes: &[u8], cell: Range<usize>, mark: u8) -> Option<(bool, u64, u8)> {
    let len = Some(cell.end.wrapping_sub(cell.start)).filter(|len| (1..=8).contains(len))?;
    digits_of(word_ending_at(bytes, cell.end)?, len as u32, mark)
}

#[inline(always)]
fn word_ending_at(bytes: &[u8], end: usize) -> Option<u64> {
    bytes.get(..end)?.last_chunk().copied().map(u64::from_le_bytes)
}

/// Reads the `len` characters in the top of `word`. A loop's end would be mispredicted for nearly every cell.
#[inline(always)]
fn digits_of(word: u64, len: u32, mark: u8) -> Option<(bool, u64, u8)> {
    const EACH: u64 = u64::MAX / 0xFF;
    let is_negative = (word >> (64 - 8 * len)) as u8 == b'-' && len > 1;
    // The last character is in the top byte, a digit is its value, and zeros fill the front.
    let mut word = (word ^ (EACH * 0x30)) & u64::MAX << (64 - 8 * (len - u32::from(is_negative)));
    let not_digits = (word | word.wrapping_add(EACH * 0x76)) & (EACH * 0x80);
    let mut decimals = 0;
    if not_digits != 0 {
        let shift = not_digits.trailing_zeros() - 7;
        decimals = 7 - shift as u8 / 8;
        (not_digits.is_power_of_two() && (word >> shift) as u8 == mark ^ 0x30 && decimals > 0).then_some(())?;
        word = (word & ((1 << shift) - 1)) << 8 | word & !0xFF << shift;
    }
    Some((is_negative, word, decimals))
}

/// The same as units and decimals.
#[inline(always)]
fn at_once(word: u64, len: u32, mark: u8) -> Option<(i64, u8)> {
    let (is_negative, mut word, decimals) = digits_of(word, len, mark)?;
    word = word.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
    word = word.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
    let units = (word.wrapping_mul(10_000 << 32 | 1) >> 32) as i64;
    Some((if is_negative { -units } else { units }, decimals))
}

/// A text as units and decimals, if it is up to 18 characters of nothing but digits and one `mark`, after any minus.
///
/// ```
/// assert_eq!(brimful_formats::value::short_decimal(b"-12,50", b','), Some((-1250, 2)));
/// ```
#[inline]
pub fn short_decimal(text: &[u8], mark: u8) -> Option<(i64, u8)> {
    let (digits, mut units, mut decimals) = (text.strip_prefix(b"-").unwrap_or(text), 0, 0);
    (digits.len() <= 18 && digits.last()?.is_ascii_digit()).then_some(())?;
    for (i, &byte) in digits.iter().enumerate() {
        match byte.wrapping_sub(b'0') {
            digit @ ..10 => units = units * 10 + i64::from(digit),
            _ if byte == mark && decimals == 0 => decimals = (digits.len() - 1 - i) as u8,
            _ => return None,
        }
    }
    Some((if digits.len() < text.len() { -units } else { units }, decimals))
}

/// The double that is nearest to `units` with so many `decimals`, if one division finds it.
#[inline(always)]
pub fn short_double(units: i64, decimals: u8) -> Option<f64> {
    const EXACT_POWERS: [f64; 19] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18];
    (units.unsigned_abs() < 1 << 53).then_some(units as f64 / EXACT_POWERS.get(usize::from(decimals))?)
}

/// The eight digits of a number that has no more, as the values of the bytes of a word, the first in the lowest.
#[inline(always)]
pub(super) fn eight_digits(number: u64) -> u64 {
    /// Looking four digits up takes half as long as computing them.
    static FOURS: [u32; 10_000] = {
        let (mut fours, mut n) = ([0; 10_000], 0);
        while n < 10_000 {
            fours[n as usize] = (n / 1000) | (n / 100 % 10) << 8 | (n / 10 % 10) << 16 | (n % 10) << 24;
            n += 1;
        }
        fours
    };
    let four = |number: u64| u64::from(FOURS[number as usize]);
    four(number / 10_000) | four(number % 10_000) << 32
}

/// The same for sixteen.
#[inline(always)]
pub(super) fn sixteen_digits(number: u64) -> u128 {
    let high = if number < 100_000_000 { 0 } else { eight_digits(number / 100_000_000) };
    u128::from(high) | u128::from(eight_digits(number % 100_000_000)) << 64
}

/// Appends `units` with so many `decimals`. A loop's end would be mispredicted for nearly every number.
#[inline(always)]
pub fn write_decimal(units: impl Into<i128>, decimals: usize, out: &mut Vec<u8>) {
    // The digits in a word of some width, of which the first is zero and leaves room for the point.
    macro_rules! write_word {
        ($word:ty, $digits:expr) => {{
            let digits: $word = $digits;
            let zeros = (digits.trailing_zeros() as usize / 8).min(size_of::<$word>() - 1 - decimals);
            let mut text = (digits | (<$word>::MAX / 0xFF * 0x30)) >> (8 * zeros);
            let whole = size_of::<$word>() - zeros - decimals;
            if decimals > 0 {
                let before = (1 << (8 * whole)) - 1;
                text = text & before | <$word>::from(b'.') << (8 * whole) | (text & !before) << 8;
            }
            let end = out.len() + whole + decimals + usize::from(decimals > 0);
            out.extend_from_slice(&text.to_le_bytes());
            out.truncate(end);
        }};
    }
    let units = units.into();
    if units.unsigned_abs() >= POWERS[15] as u128 || decimals >= 15 {
        return write_long_decimal(units, decimals, out);
    }
    if units < 0 {
        out.push(b'-');
    }
    match units.unsigned_abs() as u64 {
        short @ ..10_000_000 if decimals < 7 => write_word!(u64, eight_digits(short)),
        long => write_word!(u128, sixteen_digits(long)),
    }
}

fn write_long_decimal(units: i128, decimals: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(units.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(decimals));
    out.extend((units < 0).then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.extend((decimals > 0).then_some(b'.'));
    out.extend(std::iter::repeat_n(b'0', decimals - fraction.len()));
    out.extend_from_slice(fraction);
}

/// What a cell means if it spells an infinity, as `inf`, `-Inf` and `+Infinity` do.
#[inline]
pub fn infinity(text: &[u8]) -> Option<f64> {
    let (sign, word) = match text.trim_ascii() {
        [b'-', word @ ..] => (-1.0, word),
        [b'+', word @ ..] | word => (1.0, word),
    };
    (word.eq_ignore_ascii_case(b"inf") || word.eq_ignore_ascii_case(b"infinity")).then_some(sign * f64::INFINITY)
}
