//! Reading one row group inside a budget.
//!
//! Reading holds a page of every column. Where those do not fit together, the columns are read in bands that do: all
//! but the last band go to runs, and are zipped with the last as it is read.

use std::ops::Range;

use brimful_formats::parquet::{Cost, ParquetFile};
use brimful_formats::{Batch, Packing, Place, Unpacker};
use brimful_memory::{Need, Result, Sizing};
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
}

impl ReadingPlan {
    /// Neighbouring columns share a band while they fit in the memory that a merge gets.
    pub fn new(file: &ParquetFile, rows: Range<usize>, costs: &[Cost], sizing: &Sizing) -> Self {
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

    /// Lends bounded batches with an array for each of `columns`, each with the bytes that it stands for.
    pub fn read(
        &self,
        task: &Task<'_>,
        (file, group): (&ParquetFile, usize),
        mut columns: &[usize],
        visit: &mut dyn FnMut(&Batch, usize) -> Result<()>,
    ) -> Result<()> {
        let sizing = task.memory.sizing();
        let [_, blocks, _] = self.needs(sizing);
        let blocks = task.memory.reserve(blocks)?;
        let (&(_, last_rows), earlier) = self.bands.split_last().expect("there is a band");
        let mut stored = Vec::new();
        for &(width, rows) in earlier {
            let band = columns.split_off(..width).unwrap_or_default();
            let place = |(array, &column): (usize, &usize)| {
                Some(Place::Values(array, file.columns()[column].value_type()?.clone()))
            };
            let packing = Packing::new(&Vec::from_iter(band.iter().enumerate().filter_map(place)));
            let mut writer = task.spiller()?.writer();
            file.read((group, self.rows.clone()), band, rows, |batch| {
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
        file.read((group, self.rows.clone()), columns, last_rows, |last| {
            if stored.is_empty() {
                return each_bounded(task, &last, visit);
            }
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
                    each_bounded(task, &Batch::new(end - start, arrays), visit)?;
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
