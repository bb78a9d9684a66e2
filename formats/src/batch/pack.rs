//! Rows of a batch as bytes, which is how they are kept in pages, and back.
//!
//! A row is its values in order, each after its length. The length is one byte more than it, 0 for a null, or 255 and
//! a `u32`. A number drops its high zero bytes. Equal values have equal bytes, so the same form serves as a key.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryArray, BinaryViewArray};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_row::Rows;
use arrow_schema::DataType;
use brimful_memory::{Result, Sizing};

use super::build::{INLINE, converter, fixed_width};
use super::row_at;
use crate::{ArrayBuilder, Batch, Cell, Place, RowBuilder, RowsBuilder, ValueType, arrow_error};

const NULL: u8 = 0;
const LONG: u8 = u8::MAX;

/// Appends a value or a null.
#[inline(always)]
pub fn put_value(value: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(value) = value else { return out.push(NULL) };
    out.push((value.len() + 1).min(LONG.into()) as u8);
    if value.len() + 1 >= LONG.into() {
        out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    }
    out.extend_from_slice(value);
}

#[inline(always)]
fn take_len(bytes: &mut &[u8]) -> Option<usize> {
    match *bytes.split_off_first()? {
        NULL => None,
        LONG => Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize),
        header => Some(usize::from(header) - 1),
    }
}

/// Takes what [`put_value`] appended. Past the end there are nulls.
#[inline(always)]
pub fn take_value<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_len(bytes)?;
    bytes.split_off(..len)
}

/// The values of an array as bytes.
pub struct Values<'a> {
    nulls: Option<NullBuffer>,
    form: Form<'a>,
}

enum Form<'a> {
    Four(Buffer),
    Eight(Buffer),
    Fixed(Buffer, usize),
    Views(&'a BinaryViewArray),
    Nested(Box<Rows>),
}

#[inline(always)]
fn of_word(word: u64) -> u128 {
    u128::from(word) << 8 | u128::from((79 - word.leading_zeros()) / 8)
}

#[inline(always)]
fn of_inline_view(view: u128) -> u128 {
    view >> 32 << 8 | u128::from(view as u8 + 1)
}

/// Appends a value that is not null, and that fits in a word with its header.
#[inline(always)]
fn put_short(packed: u128, out: &mut Vec<u8>) {
    let end = out.len() + usize::from(packed as u8);
    out.extend_from_slice(&packed.to_le_bytes());
    out.truncate(end);
}

impl<'a> Values<'a> {
    /// The values of an array of a batch.
    pub fn of(array: &'a ArrayRef) -> Result<Self> {
        let buffer = |width: usize| {
            let data = array.to_data();
            data.buffers()[0].slice(data.offset() * width)
        };
        let form = match (array.data_type(), fixed_width(array.data_type())) {
            (DataType::Null, _) => Form::Fixed(Buffer::default(), 0),
            (DataType::Boolean, _) => {
                Form::Fixed(Vec::from_iter(array.as_boolean().values().iter().map(u8::from)).into(), 1)
            }
            (DataType::BinaryView, _) => Form::Views(array.as_binary_view()),
            (_, Some(4)) => Form::Four(buffer(4)),
            (_, Some(8)) => Form::Eight(buffer(8)),
            (_, Some(width)) => Form::Fixed(buffer(width), width),
            (nested, None) => {
                let rows = converter(nested)?.convert_columns(std::slice::from_ref(array));
                Form::Nested(rows.map_err(arrow_error)?.into())
            }
        };
        Ok(Self { nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), form })
    }

    /// Whether any row is null.
    pub fn has_nulls(&self) -> bool {
        self.nulls.is_some()
    }

    /// Whether a row is null.
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Visits what [`Values::put`] would append for each of the first `len` rows, as the low bytes of a word with
    /// their number. Returns `false`, and visits none, unless all are known to fit.
    #[inline(always)]
    pub fn each_short(&self, len: usize, visit: impl FnMut(usize, u128, u8)) -> bool {
        #[inline(always)]
        fn each(words: impl Iterator<Item = u128>, nulls: Option<&NullBuffer>, mut visit: impl FnMut(usize, u128, u8)) {
            for (row, word) in words.enumerate() {
                let word = if nulls.is_some_and(|nulls| nulls.is_null(row)) { NULL.into() } else { word };
                visit(row, word, (word as u8).max(1));
            }
        }

        let nulls = self.nulls.as_ref();
        match &self.form {
            Form::Four(bytes) => {
                each(
                    bytes.as_chunks().0[..len].iter().map(|&word| of_word(u32::from_le_bytes(word).into())),
                    nulls,
                    visit,
                );
            }
            Form::Eight(bytes) => {
                each(bytes.as_chunks().0[..len].iter().map(|&word| of_word(u64::from_le_bytes(word))), nulls, visit)
            }
            Form::Views(array)
                if array.views().iter().fold(0, |most, &view| most.max(view as u32)) as usize <= INLINE =>
            {
                each(array.views().iter().map(|&view| of_inline_view(view)), nulls, visit);
            }
            _ => return false,
        }
        true
    }

    /// Appends the value of a row that is not null, without its length.
    pub fn put_bare(&self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        self.put(row, out);
        let mut value = &out[start..];
        take_len(&mut value);
        let header = start..out.len() - value.len();
        out.drain(header);
    }

    /// Appends the value of a row, as [`put_value`] does.
    #[inline(always)]
    pub fn put(&self, row: usize, out: &mut Vec<u8>) {
        match &self.form {
            _ if self.is_null(row) => out.push(NULL),
            Form::Four(bytes) => put_short(of_word(u32::from_le_bytes(bytes.as_chunks().0[row]).into()), out),
            Form::Eight(bytes) => put_short(of_word(u64::from_le_bytes(bytes.as_chunks().0[row])), out),
            Form::Fixed(bytes, width) => {
                let value = &bytes[row * width..][..*width];
                put_value(Some(&value[..value.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]), out);
            }
            Form::Views(array) => {
                let view = array.views()[row];
                if view as u32 as usize > INLINE {
                    return put_value(Some(array.value(row)), out);
                }
                put_short(of_inline_view(view), out);
            }
            Form::Nested(rows) => put_value(Some(rows.row(row).data()), out),
        }
    }
}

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
        let most_bytes = if self.is_bare() { sizing.batch().min(64 << 10) } else { sizing.batch() };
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
