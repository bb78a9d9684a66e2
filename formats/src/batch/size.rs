//! How many bytes rows stand for. It may be far more than their arrays hold, since views can share one value.

use std::ops::Range;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;
use brimful_memory::Result;

use crate::Batch;

fn bytes_of(array: &dyn Array, rows: Range<usize>) -> usize {
    let of_views = |views: &[u128]| views[rows.clone()].iter().map(|&view| view as u32 as usize + 1).sum();
    let span = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    match array.data_type() {
        DataType::BinaryView => of_views(array.as_binary_view().views()),
        DataType::Utf8View => of_views(array.as_string_view().views()),
        DataType::Binary => span(array.as_binary::<i32>().offsets()).len(),
        DataType::List(_) => {
            rows.len() + bytes_of(array.as_list::<i32>().values(), span(array.as_list::<i32>().offsets()))
        }
        DataType::Map(..) => rows.len() + bytes_of(array.as_map().entries(), span(array.as_map().offsets())),
        DataType::Struct(fields) => {
            // As text, every row repeats the names.
            let names: usize = fields.iter().map(|field| field.name().len()).sum();
            rows.len() * names + array.as_struct().columns().iter().map(|it| bytes_of(it, rows.clone())).sum::<usize>()
        }
        DataType::FixedSizeBinary(width) => rows.len() * *width as usize,
        other => rows.len() * other.primitive_width().unwrap_or(1),
    }
}

impl Batch {
    /// The bytes that its rows stand for.
    pub fn bytes(&self) -> usize {
        self.arrays.iter().map(|array| bytes_of(array, 0..self.len)).sum()
    }

    /// The bytes that one row stands for.
    pub fn row_bytes(&self, row: usize) -> usize {
        self.arrays.iter().map(|array| bytes_of(array, row..row + 1)).sum()
    }

    /// Lends the rows in batches that stand for up to `most` bytes or are one row, each with its bytes.
    pub fn each_bounded(&self, most: usize, visit: &mut dyn FnMut(&Self, usize) -> Result<()>) -> Result<()> {
        let bytes = self.bytes();
        if bytes <= most || self.len == 1 {
            return visit(self, bytes);
        }
        self.each_slice(self.len.div_ceil(bytes.div_ceil(most)), |slice| slice.each_bounded(most, visit))
    }
}
