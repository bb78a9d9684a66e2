//! Arrays of [`Row`]s.

use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray};
use arrow_buffer::OffsetBuffer;
use brimful_memory::{Result, Sizing};
use bytemuck::TransparentWrapper;

use crate::{Batch, Row, RowBuilder, ShortRow};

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
        Self { rows: RowsBuilder::default(), origins: Vec::new(), most_bytes: sizing.cached_batch(), blamed: None }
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
