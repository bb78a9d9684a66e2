//! Reading one column of an array of [`Row`]s.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryViewArray};
use bytemuck::TransparentWrapper;

use super::build::{MASKS, WORD};
use crate::scalar::{Digits, quick_decimal, quick_digits, short_decimal};
use crate::{Batch, Cell, Kind, Place, Row};

/// A column of a batch as cells.
#[derive(Clone, Copy)]
pub struct Cells<'a> {
    /// The rows, one after the other, and where each starts. Both are empty for strings.
    bytes: &'a [u8],
    starts: &'a [i32],
    index: usize,
    strings: Option<&'a BinaryViewArray>,
}

impl<'a> Cells<'a> {
    /// The column at `place`, which must be one of cells, of strings or of binary values.
    pub fn of(batch: &'a Batch, place: &Place) -> Self {
        match *place {
            Place::Cell { array, index, .. } => {
                let rows = batch.arrays[array].as_binary::<i32>();
                Self { bytes: rows.value_data(), starts: rows.value_offsets(), index, strings: None }
            }
            Place::Values(array, _) => {
                Self { bytes: &[], starts: &[], index: 0, strings: Some(batch.arrays[array].as_binary_view()) }
            }
        }
    }

    /// Where among the bytes the text of a short row's cell is.
    #[inline(always)]
    fn find(self, row: usize) -> Option<Range<usize>> {
        let start = *self.starts.get(row)? as usize;
        let cell = Row::wrap_ref(self.bytes.get(start..)?).short_cell(self.index)?;
        Some(start + cell.start..start.wrapping_add(cell.end))
    }

    /// The cell of a row.
    #[inline(always)]
    pub fn get(self, row: usize) -> Cell<'a> {
        match (self.find(row), self.strings) {
            (Some(cell), _) => Cell { kind: Kind::from_byte(self.bytes[cell.end]), text: &self.bytes[cell] },
            (_, Some(strings)) if strings.is_null(row) => Cell::NULL,
            (_, Some(strings)) => Cell::text(strings.value(row)),
            _ => Row::wrap_ref(&self.bytes[self.starts[row] as usize..self.starts[row + 1] as usize])
                .cell_of_long_row(self.index),
        }
    }

    /// Its text as the low bytes of a word, with their number, if that is under 16.
    #[inline(always)]
    pub fn short_text(self, row: usize) -> Option<(u128, u8)> {
        // What follows the cell is read with it, which takes one load and no branch on the length.
        match self.text_and_rest(row) {
            Some((rest, len @ ..WORD)) if let Some(&word) = rest.first_chunk() => {
                Some((u128::from_le_bytes(word) & MASKS[len], len as u8))
            }
            _ => self.padded(row),
        }
    }

    #[cold]
    fn padded(&self, row: usize) -> Option<(u128, u8)> {
        let (text, mut word) = (self.get(row).text, [0; WORD]);
        word[..WORD - 1].get_mut(..text.len())?.copy_from_slice(text);
        Some((u128::from_le_bytes(word), text.len() as u8))
    }

    /// The cell as units and decimals, if it is a usual number. See [`short_decimal`].
    #[inline(always)]
    pub fn decimal(self, row: usize, mark: u8) -> Option<(i64, u8)> {
        match self.find(row).and_then(|cell| quick_decimal(self.bytes, cell, mark)) {
            None => self.other_decimal(row, mark),
            number => number,
        }
    }

    /// Appends the key that [`Digits`] would give the cell, with its bytes flipped if it is `descending`. Returns
    /// `false`, and appends nothing, unless the cell is a usual number.
    #[inline(always)]
    pub fn write_number_key(self, row: usize, mark: u8, descending: bool, out: &mut Vec<u8>) -> bool {
        // The flipped key of a number is that of its negative, except for zero's.
        if let Some((negative, digits @ 1.., decimals)) =
            self.find(row).and_then(|cell| quick_digits(self.bytes, cell, mark))
        {
            Digits::write_key_of_digits(negative != descending, digits.into(), 8 - i32::from(decimals), out);
            return true;
        }
        let Some((units, decimals)) = self.decimal(row, mark) else { return false };
        Digits::write_short_key(if descending { -units } else { units }, decimals.into(), out);
        if let Some(zero) = out.last_mut().filter(|_| descending && units == 0) {
            *zero = !*zero;
        }
        true
    }

    /// What [`Cells::decimal`] gives for a row, where that takes no call, with the length of its text.
    #[inline(always)]
    pub fn quick_decimal(self, row: usize, mark: u8) -> Option<(i64, u8, usize)> {
        let cell = self.find(row)?;
        let len = cell.end.wrapping_sub(cell.start);
        quick_decimal(self.bytes, cell, mark).map(|(units, decimals)| (units, decimals, len))
    }

    /// The bytes from the start of a short row's cell on, and its length.
    #[inline(always)]
    pub(crate) fn text_and_rest(self, row: usize) -> Option<(&'a [u8], usize)> {
        let cell = self.find(row)?;
        Some((self.bytes.get(cell.start..)?, cell.end - cell.start))
    }

    #[inline(never)]
    fn other_decimal(&self, row: usize, mark: u8) -> Option<(i64, u8)> {
        short_decimal(self.get(row).text, mark)
    }
}
