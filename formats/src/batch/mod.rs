//! Rows of a table in Arrow arrays.
//!
//! A typed column is an array of its own. The cells of text files stay together as [`Row`]s, in one binary array, so
//! that text which is only passed on is never taken apart. A [`Place`] says where a column is, and so choosing columns
//! costs nothing at run time.

mod build;
mod cells;
mod decoded;
mod mask;
mod pack;
mod rows;
mod selection;
mod sieve;
mod size;
mod spell;
mod values;

use std::cell;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, BooleanArray, NullArray, UInt32Array};
use arrow_buffer::ScalarBuffer;
use arrow_select::filter::FilterBuilder;
use brimful_memory::Result;
pub use build::ArrayBuilder;
pub use cells::Cells;
pub(crate) use decoded::Decoded;
pub use mask::mask_of;
pub use pack::{Packer, Packing, Unpacker};
pub(crate) use rows::row_at;
pub use rows::{Batcher, RowsBuilder};
pub(crate) use selection::Selection;
pub use sieve::Sieve;
pub use spell::Spelling;
pub use values::{Values, put_value, take_value};

#[cfg(doc)]
use crate::Row;
use crate::{ValueType, arrow_error};

/// Where a column is in a [`Batch`].
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    /// It is one cell of each row.
    Cell {
        /// The array of rows.
        array: usize,
        /// Which cell.
        index: usize,
        /// How many cells the rows have.
        width: usize,
    },
    /// It is an array of this type.
    Values(usize, ValueType),
}

impl Place {
    /// The array that holds the column.
    pub fn array(&self) -> usize {
        let (Self::Cell { array, .. } | Self::Values(array, _)) = self;
        *array
    }

    /// The place in a batch that has so many other `arrays` before this one's.
    pub fn after(mut self, arrays: usize) -> Self {
        let (Self::Cell { array, .. } | Self::Values(array, _)) = &mut self;
        *array += arrays;
        self
    }
}

/// What is known of a column's values in some rows, without reading them.
pub struct Bounds {
    /// Two values that all others lie between, `NaN` aside.
    pub range: Option<ArrayRef>,
    /// Whether a row may be null.
    pub has_nulls: bool,
    /// Whether a row may have a value.
    pub has_values: bool,
}

impl Bounds {
    /// The same with a range of another type, or with none if that cannot hold it.
    pub fn of_type(self, wanted: &ValueType) -> Self {
        Self { range: self.range.and_then(|range| wanted.adopt(&range).ok()), ..self }
    }
}

/// Some rows of a table, bounded in number and in bytes.
#[derive(Clone)]
pub struct Batch {
    /// The number of rows.
    pub len: usize,
    /// Arrays of that length.
    pub arrays: Vec<ArrayRef>,
    origins: Option<Origins>,
}

/// Where in its file each row is from, so that an error can be given its line.
#[derive(Clone)]
struct Origins {
    rows: ScalarBuffer<u32>,
    /// The origin of the row at fault, which the reader of the file looks at.
    blamed: Rc<cell::Cell<Option<u32>>>,
}

impl Batch {
    /// The most rows in a batch.
    pub const MOST_ROWS: usize = 4096;

    /// A batch of rows that are from no file.
    pub fn new(len: usize, arrays: Vec<ArrayRef>) -> Self {
        Self { len, arrays, origins: None }
    }

    /// The same rows, with a number for each that [`Batch::blamed`] gives back.
    pub fn with_origins(self, origins: Vec<u32>) -> Self {
        Self { origins: Some(Origins { rows: origins.into(), blamed: Rc::default() }), ..self }
    }

    /// The same rows with other arrays.
    pub fn with_arrays(&self, arrays: Vec<ArrayRef>) -> Self {
        Self { len: self.len, arrays, origins: self.origins.clone() }
    }

    /// The same rows with an array for each of `places`, which all have values.
    pub fn columns(&self, places: &[Place]) -> Self {
        self.with_arrays(places.iter().map(|place| self.arrays[place.array()].clone()).collect())
    }

    /// The origin of the row at which [`Batch::each_row`] failed, in this batch or in one that was made of it.
    pub fn blamed(&self) -> Option<u32> {
        self.origins.as_ref()?.blamed.get()
    }

    /// The same with the number of that row in this batch. The blame is forgotten.
    pub fn take_blamed(&self) -> Option<(usize, u32)> {
        let Origins { rows, blamed } = self.origins.as_ref()?;
        let origin = blamed.take()?;
        Some((rows.iter().position(|&own| own == origin)?, origin))
    }

    /// Notes that `row` is the cause of an error.
    #[cold]
    pub fn blame(&self, row: usize) {
        if let Some(Origins { rows, blamed }) = &self.origins {
            blamed.set(Some(rows[row]));
        }
    }

    /// Visits the number of each row, and blames the one at which that fails.
    #[inline(always)]
    pub fn each_row(&self, mut visit: impl FnMut(usize) -> Result<()>) -> Result<()> {
        for row in 0..self.len {
            if let Err(error) = visit(row) {
                self.blame(row);
                return Err(error);
            }
        }
        Ok(())
    }

    /// `len` rows from `offset` on. Nothing is copied.
    pub fn slice(&self, offset: usize, len: usize) -> Self {
        let slice = |all: &Origins| Origins { rows: all.rows.slice(offset, len), blamed: all.blamed.clone() };
        let arrays = self.arrays.iter().map(|array| array.slice(offset, len)).collect();
        Self { len, arrays, origins: self.origins.as_ref().map(slice) }
    }

    /// Lends the rows in batches of up to `most`.
    pub fn each_slice(&self, most: usize, mut visit: impl FnMut(&Self) -> Result<()>) -> Result<()> {
        if self.len <= most {
            return visit(self);
        }
        (0..self.len)
            .step_by(most.max(1))
            .try_for_each(|start| visit(&self.slice(start, most.max(1).min(self.len - start))))
    }

    /// The rows with these numbers, which are in ascending order.
    pub fn take(&self, rows: &[u32]) -> Result<Self> {
        if let [first, .., last] = *rows
            && (last - first) as usize + 1 == rows.len()
            && rows.is_sorted_by(|a, b| a < b)
        {
            return Ok(self.slice(first as usize, rows.len()));
        }
        let indices = UInt32Array::from(rows.to_vec());
        let arrays = arrow_select::take::take_arrays(&self.arrays, &indices, None).map_err(arrow_error)?;
        let origins = self.origins.as_ref().map(|all| Origins {
            rows: rows.iter().map(|&row| all.rows[row as usize]).collect(),
            blamed: all.blamed.clone(),
        });
        Ok(Self { len: rows.len(), arrays, origins })
    }

    /// The rows for which `mask` is true. Arrays that are not needed become nulls.
    pub fn filter(&self, mask: &BooleanArray, is_needed: &[bool]) -> Result<Self> {
        let filter = FilterBuilder::new(mask).optimize().build();
        let nothing: ArrayRef = Arc::new(NullArray::new(filter.count()));
        let arrays = self.arrays.iter().zip(is_needed);
        let arrays =
            arrays.map(|(array, &is_needed)| if is_needed { filter.filter(array) } else { Ok(nothing.clone()) });
        let origins = self.origins.as_ref().map(|Origins { rows, blamed }| {
            let kept = filter.filter(&UInt32Array::new(rows.clone(), None))?;
            Ok(Origins { rows: kept.as_primitive::<UInt32Type>().values().clone(), blamed: blamed.clone() })
        });
        let origins = origins.transpose().map_err(arrow_error)?;
        Ok(Self { len: filter.count(), arrays: arrays.collect::<Result<_, _>>().map_err(arrow_error)?, origins })
    }
}
