//! What decoding a column takes. A few bytes of a file can stand for millions of values, so where the page headers do
//! not bound a row, the pages are looked at first.

use std::sync::Arc;

use brimful_memory::{Reservation, Result};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::column::page::Page;
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::ByteArrayType;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use super::hybrid::Hybrid;
use super::pages::{Chunks, PageSizes};
use super::plain::Plain;
use super::read::guarded;
use crate::Input;

/// What reading one column of one row group takes, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// For its pages and their decoder.
    pub memory: usize,
    /// For each row of a batch, at most.
    pub per_row: usize,
}

/// What a decoder takes besides pages.
const DECODER: usize = 64 << 10;

impl Cost {
    /// That of a usual column that holds all its pages at once, for which the footer is enough.
    pub(super) fn declared(chunk: &ColumnChunkMetaData, plain: &Plain) -> Self {
        let [bytes, compressed, values] =
            [chunk.uncompressed_size(), chunk.compressed_size(), chunk.num_values()].map(|size| size.max(0) as usize);
        let parts = [bytes, compressed, plain.array_bytes(bytes, values)];
        Self { memory: parts.into_iter().fold(DECODER, usize::saturating_add), per_row: size_of::<u128>() + 4 }
    }

    /// Adds one leaf of the column. Looking at its pages is charged to `memory`.
    pub(super) fn add(
        &mut self,
        input: &Arc<Input>,
        chunk: &ColumnChunkMetaData,
        rows: usize,
        memory: &Reservation,
    ) -> Result<()> {
        let pages = guarded(input, || PageSizes::scan(input, chunk, rows))?;
        // A page is still held while the next is read, and a dictionary is decoded into a copy or into views.
        let held = if pages.largest * 3 / 2 < chunk.uncompressed_size().max(0) as usize { 2 } else { 1 };
        let leaf = chunk.column_descr();
        let is_bytes = leaf.physical_type() == PhysicalType::BYTE_ARRAY;
        let views = if is_bytes { size_of::<u128>() * pages.dictionary_values } else { 0 };
        let dictionary = pages.dictionary + pages.dictionary.max(views);
        let own = DECODER + dictionary + held * pages.largest + pages.largest_compressed;
        self.memory += own;

        let has_prefixes = is_bytes && chunk.encodings().any(|encoding| encoding == Encoding::DELTA_BYTE_ARRAY);
        let values = chunk.num_values().max(0) as usize;
        let has_lists = values > rows;
        let can_look = own <= memory.task().sizing().typed_reader();
        let _pages = memory.charge(if can_look && (has_prefixes || has_lists) { own } else { 0 })?;
        let reader = || SerializedPageReader::new(Arc::new(Chunks::new(input)), chunk, rows, None);
        let longest_row = match has_lists && can_look {
            true => guarded(input, || longest_row(reader()?, leaf.max_rep_level()))?.unwrap_or(values - rows + 1),
            false => 1,
        };
        let longest_value = match has_prefixes && can_look {
            true => {
                guarded(input, || longest_value(ColumnReaderImpl::new(chunk.column_descr_ptr(), Box::new(reader()?))))?
            }
            false => 0,
        };
        // Views keep their pages. Each level of nesting has an offset, and the levels themselves are two bytes each.
        let value = if is_bytes { 16 + pages.densest + longest_value } else { 16 + leaf.type_length().max(0) as usize };
        self.per_row =
            self.per_row.saturating_add(longest_row.saturating_mul(value + 4 + 4 * leaf.max_rep_level() as usize));
        Ok(())
    }
}

/// Values that share a prefix with the one before may be far longer than their page suggests.
fn longest_value(mut column: ColumnReaderImpl<ByteArrayType>) -> Result<usize, ParquetError> {
    let (mut definitions, mut repetitions, mut values) = (Vec::new(), Vec::new(), Vec::new());
    let mut longest = 0;
    while column.read_records(1, Some(&mut definitions), Some(&mut repetitions), &mut values)?.0 > 0 {
        longest = values.drain(..).map(|value| value.len()).fold(longest, usize::max);
        definitions.clear();
        repetitions.clear();
    }
    Ok(longest)
}

/// The most values that a row has, unless the repetition levels are in the encoding that Parquet has given up.
fn longest_row(pages: SerializedPageReader<Chunks>, max_level: i16) -> Result<Option<usize>, ParquetError> {
    let bits = i16::BITS - max_level.leading_zeros();
    let (mut longest, mut current) = (1, 0);
    for page in pages {
        let page = page?;
        let levels = match &page {
            Page::DictionaryPage { .. } => continue,
            Page::DataPage { buf, rep_level_encoding: Encoding::RLE, .. } => buf.slice(buf.len().min(4)..),
            Page::DataPage { .. } => return Ok(None),
            Page::DataPageV2 { buf, .. } => buf.clone(),
        };
        let visit = |level, len| {
            current = if level == 0 { 1 } else { current + len };
            longest = longest.max(current);
        };
        let runs = Hybrid::new(levels, bits as usize).and_then(|mut it| it.each_run(page.num_values() as usize, visit));
        runs.ok_or_else(|| ParquetError::General("its repetition levels are not valid".into()))?;
    }
    Ok(Some(longest))
}
