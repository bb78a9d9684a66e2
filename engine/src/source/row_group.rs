//! Reading one row group inside a budget.
//!
//! Reading holds a page of every column. Where those do not fit together, the columns are read in bands that do: all
//! but the last band go to runs, and are zipped with the last as it is read.

use std::ops::Range;

use brimful_formats::parquet::{Cost, ParquetFile, Request};
use brimful_formats::{Batch, Packing, Place, Sieve, Unpacker};
use brimful_memory::{Need, Reservation, Result, Sizing};
use brimful_operators::frame;
use brimful_storage::{RunReader, Spiller};
use bytes::{Buf, Bytes};

use super::typed::each_bounded;
use crate::batches::arrays_need;
use crate::exec::Task;

/// How some columns of a row group are read.
pub(super) struct ReadingPlan {
    /// The rows that are wanted.
    pub rows: Range<usize>,
    /// For each band, how many columns it has and how many rows its batches have. There is always a band.
    bands: Box<[(usize, usize)]>,
    /// The heap of the hungriest band.
    heap: usize,
    /// Whether it rests on what the footer declares, and not on the page headers.
    is_declared: bool,
}

impl ReadingPlan {
    /// The page headers are read only if the columns may not fit in one band. That is charged to `memory`.
    pub fn new(
        (file, group): (&ParquetFile, usize),
        rows: Range<usize>,
        columns: &[usize],
        memory: &Reservation,
    ) -> Result<Self> {
        let sizing = memory.task().sizing();
        let total = |costs: &[Cost]| costs.iter().map(|cost| cost.memory).fold(0, usize::saturating_add);
        Ok(match file.declared_costs(group, columns).filter(|costs| total(costs) <= sizing.parquet_band()) {
            Some(costs) => Self { is_declared: true, ..Self::of_costs(file, rows, &costs, sizing) },
            None => Self::of_costs(file, rows, &file.costs(group, columns, memory)?, sizing),
        })
    }

    /// Neighbouring columns share a band while they fit in the memory that a merge gets.
    fn of_costs(file: &ParquetFile, rows: Range<usize>, costs: &[Cost], sizing: &Sizing) -> Self {
        let mut bands = vec![(0, Cost::default())];
        for cost in costs {
            let is_full =
                |(columns, band): &(usize, Cost)| *columns > 0 && band.memory + cost.memory > sizing.parquet_band();
            if bands.last().is_some_and(is_full) {
                bands.push((0, Cost::default()));
            }
            let (columns, band) = bands.last_mut().expect("there is a band");
            *columns += 1;
            band.memory += cost.memory;
            band.per_row = band.per_row.saturating_add(cost.per_row);
        }
        let batch = 4 * sizing.batch();
        // The buffers of a batch may have doubled.
        let heap =
            bands.iter().map(|(_, band)| band.memory.saturating_add(band.per_row.max(batch).saturating_mul(2))).max();
        Self {
            rows,
            is_declared: false,
            heap: heap.unwrap_or(0).saturating_add(file.memory() + arrays_need(costs.len()).bytes).min(usize::MAX / 2),
            bands: bands
                .iter()
                .map(|(columns, band)| (*columns, (batch / band.per_row.max(1)).clamp(1, Batch::MOST_ROWS)))
                .collect(),
        }
    }

    /// That heap, which the caller charges, and what [`ReadingPlan::read`] reserves: a block of each stored band, and a
    /// spiller.
    pub fn needs(&self, sizing: &Sizing) -> [Need; 3] {
        let blocks = Need::new("parquet bands", self.bands.len() * sizing.page);
        [Need::new("parquet pages", self.heap), blocks, Spiller::need(sizing)]
    }

    /// Lends what the `sieve` keeps, in bounded batches with an array for each of `columns`. Each comes with the bytes that
    /// it stands for.
    pub fn read(
        &self,
        task: &Task<'_>,
        (file, group): (&ParquetFile, usize),
        mut columns: &[usize],
        sieve: &mut Sieve<'_>,
        visit: &mut dyn FnMut(&Batch, usize) -> Result<()>,
    ) -> Result<()> {
        let sizing = task.memory.sizing();
        let [_, blocks, _] = self.needs(sizing);
        let blocks = task.memory.reserve(blocks)?;
        let (&(_, last_rows), earlier) = self.bands.split_last().expect("there is a band");
        let memory_beyond = self.is_declared.then_some(&blocks);
        let request =
            |columns, batch_rows| Request { group, rows: self.rows.clone(), columns, batch_rows, memory_beyond };
        if earlier.is_empty() {
            return file.read(request(columns, last_rows), sieve, |batch| each_bounded(task, &batch, visit));
        }
        let mut stored = Vec::new();
        for &(width, rows) in earlier {
            let band = columns.split_off(..width).unwrap_or_default();
            let place = |(array, &column): (usize, &usize)| {
                Some(Place::Values(array, file.columns()[column].value_type()?.clone()))
            };
            let packing = Packing::new(&Vec::from_iter(band.iter().enumerate().filter_map(place)));
            let mut writer = task.spiller()?.writer();
            file.read(request(band, rows), &mut Sieve::default(), |batch| {
                each_bounded(task, &batch, &mut |batch, _| {
                    let mut packer = packing.packer(batch)?;
                    for row in 0..batch.len {
                        let row = packer.row(row);
                        frame::write(writer.append(frame::len(0, row.len()))?, &[], row);
                    }
                    task.memory.check_cancelled()
                })
            })?;
            stored.push((writer.finish()?, packing.unpacker(sizing)?));
        }
        let band = |(run, rows)| StoredBand { reader: RunReader::new(run, 0, &blocks), block: Bytes::new(), rows };
        let mut stored = Vec::from_iter(stored.into_iter().map(band));
        file.read(request(columns, last_rows), &mut Sieve::default(), |last| {
            let mut start = 0;
            let mut bytes = 0;
            for end in 1..=last.len {
                bytes += stored.iter_mut().map(StoredBand::take_row).sum::<Result<usize>>()?;
                if bytes >= sizing.batch() || end == last.len {
                    let mut arrays = Vec::new();
                    for band in &mut stored {
                        arrays.extend(band.rows.finish()?.arrays);
                    }
                    arrays.extend(last.slice(start, end - start).arrays);
                    if let Some(batch) = sieve.filter(&Batch::new(end - start, arrays))? {
                        each_bounded(task, &batch, visit)?;
                    }
                    (start, bytes) = (end, 0);
                }
            }
            Ok(())
        })
    }
}

struct StoredBand {
    reader: RunReader,
    block: Bytes,
    rows: Unpacker,
}

impl StoredBand {
    /// Unpacks the next row, and returns about how many bytes that added.
    fn take_row(&mut self) -> Result<usize> {
        if self.block.is_empty() {
            self.block = Bytes::new();
            self.block = self.reader.next_block()?.unwrap_or_default();
        }
        let mut rest = &self.block[..];
        let before = self.rows.bytes();
        self.rows.push(frame::take(&mut rest).map_or(&[], |(_, row)| row));
        self.block.advance(self.block.len() - rest.len());
        Ok(self.rows.bytes() - before)
    }
}
