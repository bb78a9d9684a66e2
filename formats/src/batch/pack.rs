//! Rows of a batch as bytes, which is how they are kept in pages, and back.
//!
//! A row is its [values](super::values) in order.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryArray};
use brimful_memory::{Result, Sizing};

use super::build::fixed_width;
use super::row_at;
use super::values::{NULL, Values, put_value, take_len, take_value};
use crate::{ArrayBuilder, Batch, Cell, Place, RowBuilder, RowsBuilder, ValueType};

/// How some columns of batches are stored, each once and with nothing else.
#[derive(Clone)]
pub struct Packing {
    parts: Arc<[Part]>,
    /// Where the columns are once they are unpacked.
    pub places: Arc<[Place]>,
}

#[derive(Clone)]
enum Part {
    /// Some `cells` of rows. They are `None` if they are all.
    Rows {
        array: usize,
        cells: Option<Vec<Range<usize>>>,
        kept: usize,
    },
    Values(usize, ValueType),
}

impl Packing {
    /// The packing of the columns at `places`.
    pub fn new(places: &[Place]) -> Self {
        let cell = |place: &Place| if let Place::Cell { index, .. } = place { *index } else { 0 };
        let mut order = Vec::from_iter(0..places.len());
        order.sort_by_key(|&i| (places[i].array(), cell(&places[i])));
        let mut parts = Vec::new();
        let mut unpacked = places.to_vec();
        for columns in order.chunk_by(|&a, &b| places[a].array() == places[b].array()) {
            let number = parts.len();
            let (array, width) = match &places[columns[0]] {
                &Place::Cell { array, width, .. } => (array, width),
                Place::Values(array, value_type) => {
                    parts.push(Part::Values(*array, value_type.clone()));
                    columns.iter().for_each(|&i| unpacked[i] = Place::Values(number, value_type.clone()));
                    continue;
                }
            };
            let mut indexes = Vec::from_iter(columns.iter().map(|&i| cell(&places[i])));
            indexes.dedup();
            let kept = indexes.len();
            for &i in columns {
                let index = indexes.partition_point(|&other| other < cell(&places[i]));
                unpacked[i] = Place::Cell { array: number, index, width: kept };
            }
            let neighbours = indexes.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len());
            parts.push(Part::Rows { array, cells: (kept < width).then(|| neighbours.collect()), kept });
        }
        Self { parts: parts.into(), places: unpacked.into() }
    }

    /// The number of arrays that are unpacked.
    pub fn arrays(&self) -> usize {
        self.parts.len()
    }

    /// A row of cells alone is stored as it is, with no length before it.
    fn is_bare(&self) -> bool {
        matches!(self.parts[..], [Part::Rows { .. }])
    }

    /// The arrays that packing a batch and unpacking it would give.
    pub fn select(&self, batch: &Batch) -> Result<Vec<ArrayRef>> {
        let select = |part: &Part| match part {
            Part::Values(array, _) | Part::Rows { array, cells: None, .. } => Ok(batch.arrays[*array].clone()),
            Part::Rows { array, cells: Some(cells), .. } => {
                let all = batch.arrays[*array].as_binary();
                let (mut rows, mut builder) = (RowsBuilder::default(), RowBuilder::default());
                for row in 0..batch.len {
                    cells.iter().for_each(|run| builder.extend_from(row_at(all, row), run.clone()));
                    rows.take_row(&mut builder);
                }
                Ok(rows.finish())
            }
        };
        self.parts.iter().map(select).collect()
    }

    /// Packs the rows of a batch.
    pub fn packer<'a>(&'a self, batch: &'a Batch) -> Result<Packer<'a>> {
        let source = |part: &'a Part| match part {
            Part::Rows { array, cells, .. } => Ok(Source::Rows(batch.arrays[*array].as_binary(), cells.as_deref())),
            Part::Values(array, _) => Values::of(&batch.arrays[*array]).map(Source::Values),
        };
        let sources = self.parts.iter().map(source).collect::<Result<_>>()?;
        Ok(Packer { sources, is_bare: self.is_bare(), cells: RowBuilder::default(), packed: Vec::new() })
    }

    /// Makes batches of packed rows.
    pub fn unpacker(&self, sizing: &Sizing) -> Result<Unpacker> {
        let target = |part: &Part| match part {
            &Part::Rows { kept, .. } => {
                let mut nulls = RowBuilder::default();
                (0..kept).for_each(|_| nulls.push(Cell::NULL));
                Ok(Target::Rows(RowsBuilder::default(), nulls.finish().as_bytes().into()))
            }
            Part::Values(_, value_type) => ArrayBuilder::new(value_type, 0).map(Target::Values),
        };
        let targets: Vec<Target> = self.parts.iter().map(target).collect::<Result<_>>()?;
        let width = |part: &Part| match part {
            Part::Rows { .. } => size_of::<u32>(),
            Part::Values(_, value_type) => fixed_width(value_type.array_type()).unwrap_or(size_of::<u128>()),
        };
        let most_bytes = if self.is_bare() { sizing.cached_batch() } else { sizing.batch() };
        let row_overhead = self.parts.iter().map(width).sum();
        Ok(Unpacker { targets, is_bare: self.is_bare(), len: 0, bytes: 0, row_overhead, most_bytes })
    }
}

/// Packs the rows of one batch.
pub struct Packer<'a> {
    sources: Vec<Source<'a>>,
    is_bare: bool,
    cells: RowBuilder,
    packed: Vec<u8>,
}

enum Source<'a> {
    Rows(&'a BinaryArray, Option<&'a [Range<usize>]>),
    Values(Values<'a>),
}

impl Packer<'_> {
    /// The stored form of a row, which is never empty.
    #[inline(always)]
    pub fn row(&mut self, row: usize) -> &[u8] {
        #[inline(always)]
        fn chosen<'a>(
            rows: &'a BinaryArray,
            row: usize,
            cells: Option<&[Range<usize>]>,
            to: &'a mut RowBuilder,
        ) -> &'a [u8] {
            let Some(cells) = cells else { return rows.value(row) };
            cells.iter().for_each(|run| to.extend_from(row_at(rows, row), run.clone()));
            to.finish().as_bytes()
        }

        match &self.sources[..] {
            [] => return &[NULL],
            &[Source::Rows(rows, cells)] if self.is_bare => return chosen(rows, row, cells, &mut self.cells),
            _ => self.packed.clear(),
        }
        for source in &self.sources {
            match source {
                &Source::Rows(rows, cells) => {
                    put_value(Some(chosen(rows, row, cells, &mut self.cells)), &mut self.packed)
                }
                Source::Values(values) => values.put(row, &mut self.packed),
            }
        }
        &self.packed
    }
}

/// Makes batches of packed rows.
pub struct Unpacker {
    targets: Vec<Target>,
    is_bare: bool,
    len: usize,
    bytes: usize,
    /// What a row takes in arrays, however short it is when packed.
    row_overhead: usize,
    most_bytes: usize,
}

enum Target {
    /// With a row of nulls.
    Rows(RowsBuilder, Box<[u8]>),
    Values(ArrayBuilder),
}

impl Unpacker {
    /// Adds a row. An empty one is all nulls.
    #[inline(always)]
    pub fn push(&mut self, mut packed: &[u8]) {
        self.len += 1;
        self.bytes += packed.len() + self.row_overhead;
        for target in &mut self.targets {
            match target {
                Target::Rows(rows, _) if self.is_bare && !packed.is_empty() => rows.push(packed),
                Target::Rows(rows, nulls) => {
                    let row = take_value(&mut packed);
                    self.bytes += if row.is_none() { nulls.len() } else { 0 };
                    rows.push(row.unwrap_or(nulls));
                }
                Target::Values(array) => {
                    let len = take_len(&mut packed);
                    array.push_first(packed, len);
                    packed = &packed[len.unwrap_or(0)..];
                }
            }
        }
    }

    /// About how many bytes the rows so far take.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Whether the rows so far are enough for a batch.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.bytes >= self.most_bytes || self.len == Batch::MOST_ROWS
    }

    /// The rows that were added since the last call.
    pub fn finish(&mut self) -> Result<Batch> {
        let arrays = self.targets.iter_mut().map(|target| match target {
            Target::Rows(rows, _) => Ok(rows.finish()),
            Target::Values(array) => array.finish(),
        });
        self.bytes = 0;
        Ok(Batch::new(std::mem::take(&mut self.len), arrays.collect::<Result<_>>()?))
    }
}
