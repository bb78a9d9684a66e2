//! Arrays of [`Row`]s.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BinaryViewArray};
use arrow_buffer::OffsetBuffer;
use brimful_memory::{Result, Sizing};
use bytemuck::TransparentWrapper;

use super::build::{MASKS, WORD};
use crate::scalar::{Digits, quick_decimal, quick_digits, short_decimal};
use crate::{Batch, Cell, Kind, Place, Row, RowBuilder, ShortRow};

#[inline(always)]
pub(crate) fn row_at(rows: &BinaryArray, row: usize) -> &Row {
    Row::wrap_ref(rows.value(row))
}

/// Makes one array of rows after another.
pub struct RowsBuilder {
    /// The rows, and then any room that has been asked for.
    bytes: Vec<u8>,
    filled: usize,
    ends: Vec<i32>,
}

impl Default for RowsBuilder {
    fn default() -> Self {
        Self { bytes: Vec::new(), filled: 0, ends: vec![0] }
    }
}

impl RowsBuilder {
    /// Adds a row in its stored form.
    #[inline(always)]
    pub fn push(&mut self, row: &[u8]) {
        self.bytes.truncate(self.filled);
        self.bytes.extend_from_slice(row);
        self.keep(row.len());
    }

    /// Adds the row that `cells` would finish, and spares a short one a copy.
    #[inline(always)]
    pub fn take_row(&mut self, cells: &mut RowBuilder) {
        match cells.finish_short(self.room()) {
            Some(len) => self.keep(len),
            None => self.push(cells.finish().as_bytes()),
        }
    }

    #[inline(always)]
    fn room(&mut self) -> &mut ShortRow {
        const STEP: usize = 2 << 10;
        if self.bytes.len() < self.filled + size_of::<ShortRow>() {
            self.bytes.resize(self.filled + STEP, 0);
        }
        self.bytes[self.filled..].first_chunk_mut().expect("room was made")
    }

    #[inline(always)]
    fn keep(&mut self, len: usize) {
        self.filled += len;
        self.ends.push(self.filled as i32);
    }

    /// The bytes of the rows so far.
    #[inline(always)]
    pub fn bytes(&self) -> usize {
        self.filled
    }

    /// The rows that were added since the last call.
    pub fn finish(&mut self) -> ArrayRef {
        /// The next array is likely to be as large as this one, unless a large row made it so.
        const MOST_FORESEEN: usize = 120 << 10;
        self.bytes.truncate(std::mem::take(&mut self.filled));
        let foreseen = (self.bytes.len() * 9 / 8).min(MOST_FORESEEN);
        let bytes = std::mem::replace(&mut self.bytes, Vec::with_capacity(foreseen));
        let capacity = self.ends.len();
        let ends = std::mem::replace(&mut self.ends, Vec::with_capacity(capacity));
        self.ends.push(0);
        Arc::new(BinaryArray::new(OffsetBuffer::new(ends.into()), bytes.into(), None))
    }
}

/// Gathers rows into batches of one array.
pub struct Batcher {
    rows: RowsBuilder,
    origins: Vec<u32>,
    most_bytes: usize,
    /// Set when the sink has failed: the origin of the row at fault, if one was.
    pub blamed: Option<Option<u32>>,
}

impl Batcher {
    /// One whose batches stay in the processor's cache.
    pub fn new(sizing: &Sizing) -> Self {
        Self {
            rows: RowsBuilder::default(),
            origins: Vec::new(),
            most_bytes: sizing.batch().min(64 << 10),
            blamed: None,
        }
    }

    /// Adds a row, and passes on the batch if that fills it.
    #[inline(always)]
    pub fn push(&mut self, row: &Row, origin: usize, sink: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        self.rows.push(row.as_bytes());
        self.end_row(origin, sink)
    }

    /// Where the next row may be made.
    #[inline(always)]
    pub fn room(&mut self) -> &mut ShortRow {
        self.rows.room()
    }

    /// Like [`Batcher::push`], for the row that is the first `len` bytes of that.
    #[inline(always)]
    pub fn keep(&mut self, len: usize, origin: usize, sink: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        self.rows.keep(len);
        self.end_row(origin, sink)
    }

    #[inline(always)]
    fn end_row(&mut self, origin: usize, sink: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        self.origins.push(origin as u32);
        if self.rows.bytes() < self.most_bytes && self.origins.len() < Batch::MOST_ROWS {
            Ok(())
        } else {
            self.flush(sink)
        }
    }

    /// Passes on the rows that are waiting.
    pub fn flush(&mut self, sink: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        let len = self.origins.len();
        if len == 0 {
            return Ok(());
        }
        let origins = std::mem::replace(&mut self.origins, Vec::with_capacity(len));
        let batch = Batch::new(len, vec![self.rows.finish()]).with_origins(origins);
        sink(&batch).inspect_err(|_| self.blamed = Some(batch.blamed()))
    }
}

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
        let whole = self
            .find(row)
            .and_then(|cell| Some((*self.bytes.get(cell.start..)?.first_chunk()?, cell.end - cell.start)));
        let (word, len) = whole.or_else(|| self.padded(row))?;
        (len < WORD).then(|| (u128::from_le_bytes(word) & MASKS[len], len as u8))
    }

    #[cold]
    fn padded(self, row: usize) -> Option<([u8; WORD], usize)> {
        let (text, mut word) = (self.get(row).text, [0; WORD]);
        word.get_mut(..text.len())?.copy_from_slice(text);
        Some((word, text.len()))
    }

    /// The cell as units and decimals, if it is a usual number. See [`Row::decimal`].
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
