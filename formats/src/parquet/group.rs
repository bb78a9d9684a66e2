//! Decoding some columns of one row group. The usual columns have [a decoder each](super::flat), and the others share
//! the reader of the `parquet` crate.

use std::ops::Range;

use arrow_array::{ArrayRef, RecordBatch};
use brimful_memory::{Charge, Reservation, Result};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder};

use super::ParquetFile;
use super::flat::{FlatColumn, usual_form};
use super::pages::Chunks;
use super::read::guarded;
use crate::batch::{Decoded, Selection};
use crate::{Batch, Format, Sieve};

/// What to read of a row group.
#[derive(Clone)]
pub struct Request<'a> {
    /// The number of the row group.
    pub group: usize,
    /// Its wanted rows.
    pub rows: Range<usize>,
    /// The wanted columns, in ascending order. Without any, nothing is read.
    pub columns: &'a [usize],
    /// The most rows in a batch.
    pub batch_rows: usize,
    /// If the caller has paid only the [declared costs](ParquetFile::declared_costs), what pays for the real ones should
    /// the footer prove wrong.
    pub memory_beyond: Option<&'a Reservation>,
}

struct GroupReader<'a> {
    file: &'a ParquetFile,
    /// Its rows start with those of the batch in hand.
    wanted: Request<'a>,
    /// For each wanted column, its own decoder if it has one.
    flat: Vec<Option<FlatColumn>>,
    shared: Option<SharedReader>,
    _real_costs: Option<Charge>,
}

/// Decodes all rows of the columns that have no decoder of their own.
struct SharedReader {
    columns: Vec<usize>,
    batches: ParquetRecordBatchReader,
    /// The last batch, and the row after it.
    arrays: Vec<ArrayRef>,
    end: usize,
}

impl ParquetFile {
    /// Lends the wanted rows that the `sieve` keeps, in batches with an array for each wanted column.
    pub fn read(
        &self,
        wanted: Request<'_>,
        sieve: &mut Sieve<'_>,
        mut visit: impl FnMut(Batch) -> Result<()>,
    ) -> Result<()> {
        let Request { group, columns, batch_rows, .. } = wanted;
        let mut flat = Vec::from_iter(columns.iter().map(|_| None));
        for (number, chunk) in self.chunks(group, columns) {
            if let Some(plain) = usual_form(chunk, self.value_type(columns[number])) {
                let open = || FlatColumn::open(&self.input, chunk, self.rows(group) as usize, plain);
                flat[number] = Some(guarded(&self.input, open)?);
            }
        }
        let mut reader = GroupReader { file: self, wanted, flat, shared: None, _real_costs: None };
        while !reader.wanted.rows.is_empty() {
            let len = reader.wanted.rows.len().min(batch_rows);
            if let Some(batch) = sieve.decode(len, columns.len(), |number, selection| reader.read(number, selection))? {
                visit(batch)?;
            }
            reader.wanted.rows.start += len;
        }
        Ok(())
    }
}

impl GroupReader<'_> {
    /// The selected rows of the batch in hand, from the column with this `number` among the wanted ones.
    fn read(&mut self, number: usize, selection: Selection<'_>) -> Result<Decoded> {
        let input = &self.file.input;
        if let Some(flat) = &mut self.flat[number] {
            if let Some(parts) = guarded(input, || flat.read(self.wanted.rows.start, selection))? {
                return Decoded::concat(parts);
            }
            self.distrust_footer()?;
        }
        let shared = match self.shared.take() {
            Some(shared) => shared,
            None => self.open_shared()?,
        };
        let shared = self.shared.insert(shared);
        while shared.end < self.wanted.rows.start + selection.len {
            shared.arrays.clear();
            let batch = guarded(input, || shared.batches.next().transpose())?;
            let is_whole =
                |batch: &RecordBatch| batch.num_rows() == self.wanted.batch_rows.min(self.wanted.rows.end - shared.end);
            let Some(batch) = batch.filter(is_whole) else {
                return Err(input.damaged(Format::Parquet, "a column has fewer rows than its row group"));
            };
            shared.end += batch.num_rows();
            shared.arrays = batch.into_parts().1;
        }
        let column = self.wanted.columns[number];
        let array = &shared.arrays[shared.columns.partition_point(|&other| other < column)];
        Decoded::selected(&self.file.value_type(column).adopt(array)?, selection)
    }

    /// Leaves all columns to the shared reader. Some writers list the same encodings whichever they have used, or give
    /// the compressed size for the plain one.
    fn distrust_footer(&mut self) -> Result<()> {
        self.flat.fill_with(|| None);
        self.shared = None;
        let Request { group, columns, batch_rows, memory_beyond: Some(memory), .. } = self.wanted else {
            return Ok(());
        };
        let costs = self.file.costs(group, columns, memory)?;
        let bytes = costs.iter().map(|cost| cost.memory.saturating_add(cost.per_row.saturating_mul(2 * batch_rows)));
        self._real_costs = Some(memory.charge(bytes.fold(0, usize::saturating_add).min(usize::MAX / 2))?);
        Ok(())
    }

    fn open_shared(&self) -> Result<SharedReader> {
        let ParquetFile { input, metadata, .. } = self.file;
        let unusual = self.wanted.columns.iter().zip(&self.flat).filter(|(_, flat)| flat.is_none());
        let columns = Vec::from_iter(unusual.map(|(&column, _)| column));
        let batches = guarded(input, || {
            let mut reader = ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks::new(input), metadata.clone());
            if (self.wanted.rows.len() as u64) < self.file.rows(self.wanted.group) {
                reader = reader.with_offset(self.wanted.rows.start).with_limit(self.wanted.rows.len());
            }
            reader
                .with_row_groups(vec![self.wanted.group])
                .with_projection(ProjectionMask::roots(metadata.parquet_schema(), columns.iter().copied()))
                .with_batch_size(self.wanted.batch_rows)
                .build()
        })?;
        Ok(SharedReader { columns, batches, arrays: Vec::new(), end: self.wanted.rows.start })
    }
}
