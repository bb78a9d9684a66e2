//! What each format's reader makes of its files, for the table that they are part of.

use std::sync::Arc;

use brimful_formats::{Batch, Batcher, Column, Row, RowBuf, RowBuilder, RowSink, ShortRow, ValueType, WriteOptions};
use brimful_memory::{Result, Sizing};
use brimful_operators::Record;

use super::arrangement::Arrangement;
use super::bookkeeping::Bookkeeping;
use super::pruning::Pruning;
use crate::Rdd;
use crate::exec::Sink;

/// How many of a table's first rows are kept, and how many bytes of it are looked at for them.
pub(super) const FIRST_ROWS: usize = 1000;
pub(super) const FIRST_BYTES: usize = 128 << 10;

/// Neighbouring files of one format, as that format's reader has opened them.
pub(super) struct Opened {
    /// For each file, its columns. Files that have the same share them.
    pub columns: Vec<Arc<[Column]>>,
    /// With the file that each is from.
    pub first_rows: Vec<(usize, RowBuf)>,
    pub style: WriteOptions,
    /// How many rows the files have, if they say so.
    pub rows: Option<u64>,
    pub scan: Box<Scan>,
}

/// Adds a file's columns to a list, in which they are shared with the last file's if they are the same.
pub(super) fn push_columns(list: &mut Vec<Arc<[Column]>>, own: &[Column], bookkeeping: &Bookkeeping) -> Result<()> {
    /// What a column takes besides its name, with its Parquet types if it has any.
    const PER_COLUMN: [usize; 2] = [80, 400];
    match list.last() {
        Some(last) if **last == *own => list.push(last.clone()),
        _ => {
            bookkeeping
                .add(own.iter().map(|column| column.name.len() + PER_COLUMN[usize::from(!column.is_text)]).sum())?;
            list.push(own.into());
        }
    }
    Ok(())
}

/// Makes the dataset, given how to arrange each file's columns and which of the table's are wanted.
pub(super) type Scan = dyn Fn(Arc<[Arrangement]>, &Arc<Wanted>) -> Rdd<Batch> + Send + Sync;

/// What the batches of a scan hold: first an array of rows that are as wide as the table, and then the typed columns.
pub(super) struct Wanted {
    /// The columns whose cells those rows must have, in ascending order.
    pub cells: Vec<usize>,
    /// In ascending order.
    pub typed: Vec<(usize, ValueType)>,
    pub pruning: Pruning,
    /// No more of the first rows than these are wanted.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code, reason = "only Parquet is read in larger parts"))]
    pub most_rows: u64,
}

/// Makes a scan's batches of the rows of one piece of text.
pub(super) struct TextBatches<'a> {
    batcher: Batcher,
    arrangement: &'a Arrangement,
    builder: RowBuilder,
    sink: &'a mut dyn FnMut(&Batch) -> Result<()>,
}

impl RowSink for TextBatches<'_> {
    #[inline(always)]
    fn room(&mut self) -> &mut ShortRow {
        self.batcher.room()
    }

    #[inline(always)]
    fn keep(&mut self, len: usize, offset: usize) -> Result<()> {
        if self.arrangement.is_identity {
            return self.batcher.keep(len, offset, self.sink);
        }
        let own = *self.batcher.room();
        self.push(Row::decode(&own[..len])?, offset)
    }

    #[inline(always)]
    fn push(&mut self, row: &Row, offset: usize) -> Result<()> {
        self.batcher.push(self.arrangement.apply(row, &mut self.builder), offset, self.sink)
    }
}

impl Wanted {
    /// Tells whether each file's folders pass the tests, as those are at the time of asking.
    pub fn files(&self, arrangements: &Arc<[Arrangement]>) -> impl Fn() -> Vec<bool> + Send + Sync + use<> {
        let (pruning, arrangements) = (self.pruning.clone(), arrangements.clone());
        move || {
            let tests = pruning();
            arrangements.iter().map(|arrangement| arrangement.passes(&tests)).collect()
        }
    }

    /// Passes on the rows that `parse` finds in a piece. After an error, `at` is on the record at fault.
    #[inline(always)]
    pub fn read_piece(
        &self,
        (sizing, arrangement): (&Sizing, &Arrangement),
        at: &mut usize,
        sink: Sink<'_, Batch, ()>,
        parse: impl FnOnce(&mut usize, &mut TextBatches<'_>) -> Result<()>,
    ) -> Result<()> {
        let sink = &mut |batch: &Batch| {
            let nulls = self.typed.iter().map(|(_, value_type)| value_type.nulls(batch.len));
            sink(&batch.with_arrays(batch.arrays.iter().cloned().chain(nulls).collect()), &())
        };
        let mut rows = TextBatches { batcher: Batcher::new(sizing), arrangement, builder: RowBuilder::default(), sink };
        let parsed = parse(at, &mut rows);
        // The rows before a bad one may have a fault of their own, which comes first.
        let passed = rows.batcher.flush(rows.sink);
        if let Some(blamed) = rows.batcher.blamed {
            *at = blamed.map_or(usize::MAX, |offset| offset as usize);
        }
        passed.and(parsed)
    }
}
