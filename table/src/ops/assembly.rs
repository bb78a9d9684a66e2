//! Making batches a value at a time.

use brimful::Result;
use brimful::batch::value::write_decimal;
use brimful::batch::{ArrayBuilder, Batch, Place, RowsBuilder};
use brimful::memory::Sizing;
use brimful::table::{Column, Kind, RowBuilder};

/// Takes the values of each row in the order of its columns. Those that have cells share the first array.
pub struct Assembly {
    pub cells: RowBuilder,
    rows: RowsBuilder,
    arrays: Vec<ArrayBuilder>,
    /// The array whose turn it is.
    next: usize,
    len: usize,
    /// What the arrays hold.
    bytes: usize,
    most_bytes: usize,
}

impl Assembly {
    /// The number of arrays that these columns take, and their places.
    pub fn places(columns: &[Column]) -> (usize, Vec<Place>) {
        let width = columns.iter().filter(|column| column.value_type().is_none()).count();
        let (mut cells, mut arrays) = (0..width, 1..);
        let place = |column: &Column| match column.value_type() {
            Some(own) => Some(Place::Values(arrays.next()?, own.clone())),
            None => Some(Place::Cell { array: 0, index: cells.next()?, width }),
        };
        (1 + columns.len() - width, columns.iter().filter_map(place).collect())
    }

    pub fn new(columns: &[Column], sizing: &Sizing) -> Result<Self> {
        let arrays = columns
            .iter()
            .filter_map(Column::value_type)
            .map(|own| ArrayBuilder::new(own, 0))
            .collect::<Result<_>>()?;
        let (cells, rows) = Default::default();
        Ok(Self { cells, rows, arrays, next: 0, len: 0, bytes: 0, most_bytes: sizing.cached_batch() })
    }

    #[inline(always)]
    fn array(&mut self, bytes: usize) -> &mut ArrayBuilder {
        self.bytes += size_of::<u128>() + bytes;
        self.next += 1;
        &mut self.arrays[self.next - 1]
    }

    #[inline(always)]
    pub fn push_value(&mut self, value: Option<&[u8]>) {
        self.array(value.map_or(0, <[u8]>::len)).push(value);
    }

    #[inline(always)]
    pub fn push_bits(&mut self, bits: Option<i128>) {
        match bits {
            Some(bits) => self.array(0).push_bits(bits),
            None => self.push_value(None),
        }
    }

    /// Adds an integer, which is a cell in a row that has nothing else.
    #[inline(always)]
    pub fn push_count(&mut self, count: u64) {
        if self.arrays.is_empty() {
            self.cells.push_with(Kind::Number, |out| write_decimal(count, 0, out));
        } else {
            self.push_bits(Some(count.into()));
        }
    }

    #[inline(always)]
    pub fn push_double(&mut self, double: Option<f64>) {
        self.push_bits(double.map(|double| double.to_bits().into()));
    }

    #[inline(always)]
    pub fn end_row(&mut self) {
        self.rows.take_row(&mut self.cells);
        self.next = 0;
        self.len += 1;
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.rows.bytes() + self.bytes >= self.most_bytes || self.len >= Batch::MOST_ROWS
    }

    pub fn take_batch(&mut self) -> Result<Batch> {
        let arrays = [Ok(self.rows.finish())].into_iter().chain(self.arrays.iter_mut().map(ArrayBuilder::finish));
        self.bytes = 0;
        Ok(Batch::new(std::mem::take(&mut self.len), arrays.collect::<Result<_>>()?))
    }
}
