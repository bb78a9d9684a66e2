//! The usual number in a cell, read exactly and in few steps.

use crate::Row;

impl Row {
    /// Cell `i` as units and decimals, if it is up to 18 characters of nothing but digits, a minus and one `mark`.
    ///
    /// ```
    /// use brimful_formats::{Cell, RowBuilder};
    ///
    /// let mut builder = RowBuilder::default();
    /// builder.push(Cell::text("-12,50"));
    /// assert_eq!(builder.finish().decimal(0, b','), Some((-1250, 2)));
    /// ```
    #[inline(always)]
    pub fn decimal(&self, i: usize, mark: u8) -> Option<(i64, u8)> {
        if let Some(cell) = self.short_cell(i)
            && let len @ 1..=8 = cell.len()
            && let Some(&word) = self.as_bytes().get(..cell.end).and_then(<[u8]>::last_chunk)
        {
            return at_once(u64::from_le_bytes(word), len as u32, mark);
        }
        one_by_one(self.cell(i).text, mark)
    }
}

/// Reads the `len` characters in the top of `word`. A loop's end would be mispredicted for nearly every cell.
#[inline(always)]
fn at_once(word: u64, len: u32, mark: u8) -> Option<(i64, u8)> {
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
    word = word.wrapping_mul(10 << 8 | 1) >> 8 & 0x00FF_00FF_00FF_00FF;
    word = word.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_FFFF_0000_FFFF;
    let units = (word.wrapping_mul(10_000 << 32 | 1) >> 32) as i64;
    Some((if is_negative { -units } else { units }, decimals))
}

fn one_by_one(text: &[u8], mark: u8) -> Option<(i64, u8)> {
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
