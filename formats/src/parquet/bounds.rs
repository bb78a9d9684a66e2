//! What a footer's statistics say of a column, as far as they can be trusted.

use arrow_schema::Field;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::basic::{SortOrder, Type as PhysicalType};
use parquet::file::metadata::ParquetMetaData;

use crate::Bounds;

/// The bounds of a top-level `column`, which is read as `field`, in one row group.
pub(super) fn bounds(footer: &ParquetMetaData, group: usize, column: usize, field: &Field) -> Option<Bounds> {
    let schema = footer.file_metadata().schema_descr();
    let leaf = (0..schema.num_columns()).find(|&leaf| schema.get_column_root_idx(leaf) == column)?;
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
        let ends = [converter.row_group_mins([group]).ok()?, converter.row_group_maxes([group]).ok()?];
        arrow_select::concat::concat(&[&ends[0], &ends[1]]).ok().filter(|ends| ends.null_count() == 0)
    };
    let nulls = statistics.null_count_opt();
    Some(Bounds {
        range: is_trusted.then(range).flatten(),
        has_nulls: nulls != Some(0),
        has_values: nulls != Some(group.num_rows() as u64),
    })
}
