//! What the statistics of a row group, and of its pages, say of a column, as far as they can be trusted.

use std::ops::Range;

use arrow_array::{Array, ArrayRef};
use arrow_schema::Field;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type as PhysicalType};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::metadata::page_index::PageIndexBuilder;
use parquet::file::page_index::index_reader::{decode_column_index, decode_offset_index};

use crate::{Bounds, Input};

/// A longer index of pages is not read, since its memory is not reserved.
const LONGEST_INDEX: u64 = 32 << 10;

fn first_leaf(footer: &ParquetMetaData, column: usize) -> Option<usize> {
    let schema = footer.file_metadata().schema_descr();
    (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == column)
}

fn range(least: &dyn Array, greatest: &dyn Array) -> Option<ArrayRef> {
    arrow_select::concat::concat(&[least, greatest]).ok().filter(|ends| ends.null_count() == 0)
}

/// The bounds of a top-level `column`, which is read as `field`, in one row group.
pub(super) fn bounds(footer: &ParquetMetaData, group: usize, column: usize, field: &Field) -> Option<Bounds> {
    let schema = footer.file_metadata().schema_descr();
    let leaf = first_leaf(footer, column)?;
    let group = footer.row_group(group);
    let statistics = group.column(leaf).statistics().filter(|_| !field.data_type().is_nested())?;
    // Old writers ordered everything as signed, and bytes one by one, which is right only for plain numbers.
    let is_trusted = match schema.column(leaf).physical_type() {
        PhysicalType::INT96 => false,
        _ if !statistics.is_min_max_deprecated() => true,
        PhysicalType::BYTE_ARRAY | PhysicalType::FIXED_LEN_BYTE_ARRAY => false,
        _ => schema.column(leaf).sort_order() != SortOrder::UNSIGNED,
    };
    let range = || {
        let converter = StatisticsConverter::from_column_index(leaf, field, schema).ok()?;
        range(&converter.row_group_mins([group]).ok()?, &converter.row_group_maxes([group]).ok()?)
    };
    let nulls = statistics.null_count_opt();
    Some(Bounds {
        range: is_trusted.then(range).flatten(),
        has_nulls: nulls != Some(0),
        has_values: nulls != Some(group.num_rows() as u64),
    })
}

/// The rows and the bounds of each page of that column, if the file has an index of them.
pub(super) fn page_bounds(
    input: &Input,
    footer: &ParquetMetaData,
    group: usize,
    column: usize,
    field: &Field,
) -> Option<Vec<(Range<usize>, Bounds)>> {
    let leaf = first_leaf(footer, column).filter(|_| !field.data_type().is_nested())?;
    let chunk = Some(footer.row_group(group).column(leaf)).filter(|it| it.column_type() != PhysicalType::INT96)?;
    let read = |range: Range<u64>| {
        let mut bytes = vec![0; range.end.checked_sub(range.start).filter(|&len| len <= LONGEST_INDEX)? as usize];
        input.read_at(&mut bytes, range.start).ok().map(|_| bytes)
    };
    let values = decode_column_index(&read(chunk.column_index_range()?)?, chunk.column_type()).ok()?;
    let offsets = decode_offset_index(&read(chunk.offset_index_range()?)?).ok()?;
    let firsts = offsets.page_locations().iter().map(|page| page.first_row_index as usize);
    let edges = Vec::from_iter(firsts.chain([footer.row_group(group).num_rows() as usize]));
    if edges[0] != 0 || !edges.is_sorted() || values.num_pages() as usize != edges.len() - 1 {
        return None;
    }
    let nulls = Vec::from_iter((0..edges.len() - 1).map(|page| (values.null_count(page), values.is_null_page(page))));

    let schema = footer.file_metadata().schema_descr();
    let mut index = PageIndexBuilder::new(1, schema.num_columns());
    index.try_put_column_index(values, 0, leaf).ok()?;
    index.try_put_offset_index(offsets, 0, leaf).ok()?;
    let index = index.build();
    let converter = StatisticsConverter::from_column_index(leaf, field, schema).ok()?;
    let least = converter.data_page_mins(&index, &[0]).ok()?;
    let greatest = converter.data_page_maxes(&index, &[0]).ok()?;
    let mut pages = Vec::new();
    for (page, (nulls, is_all_nulls)) in nulls.into_iter().enumerate() {
        let range = range(&least.slice(page, 1), &greatest.slice(page, 1));
        let bounds = Bounds { range, has_nulls: nulls != Some(0), has_values: !is_all_nulls };
        pages.push((edges[page]..edges[page + 1], bounds));
    }
    Some(pages)
}
