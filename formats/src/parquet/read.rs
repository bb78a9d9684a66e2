//! What the footer of a file says.

use std::ops::Range;
use std::sync::Arc;

use brimful_memory::{Need, Reservation, Result, Sizing};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::file::metadata::{
    ColumnChunkMetaData, FileMetaData, ParquetMetaData, ParquetMetaDataOptions, ParquetMetaDataReader,
    ParquetStatisticsPolicy,
};

use super::Cost;
use super::bounds::{bounds, page_bounds};
use super::flat::usual_form;
use super::pages::Chunks;
use super::schema::{columns, without_intervals};
use crate::{Bounds, Column, Format, Input, ValueType};

/// A file whose footer has been read.
pub struct ParquetFile {
    pub(super) input: Arc<Input>,
    pub(super) metadata: ArrowReaderMetadata,
    columns: Vec<Column>,
    memory: usize,
}

/// Runs a step of the `parquet` crate, which panics on some damaged files.
pub(super) fn guarded<T, E: std::fmt::Display>(input: &Input, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
    input.guarded(Format::Parquet, step)
}

/// Some writers give the file no rows, and the reader would believe that over its row groups.
fn with_rows_of_groups(footer: ParquetMetaData) -> ParquetMetaData {
    let rows = footer.row_groups().iter().map(|group| group.num_rows()).fold(0, i64::saturating_add);
    let file = footer.file_metadata();
    let file = FileMetaData::new(
        file.version(),
        rows,
        file.created_by().map(Into::into),
        file.key_value_metadata().cloned(),
        file.schema_descr_ptr(),
        file.column_orders().cloned(),
    );
    ParquetMetaData::new(file, footer.into_builder().take_row_groups())
}

impl ParquetFile {
    /// What [`ParquetFile::open`] takes at most, going by the footer's length.
    pub fn footer_need(input: &Input, sizing: &Sizing) -> Result<Need> {
        /// How much larger a footer is once it is decoded.
        const EXPANSION: usize = 6;
        let mut end = [0; 8];
        let len = input.seekable_len().unwrap_or(0);
        if len >= 8 {
            input.read_at(&mut end, len - 8)?;
        }
        let footer = u32::from_le_bytes([end[0], end[1], end[2], end[3]]);
        let is_valid = end.ends_with(b"PAR1") && u64::from(footer) < len;
        let bytes = if is_valid { footer as usize * EXPANSION } else { 0 };
        if bytes > sizing.parquet_footer() {
            return Err(sizing.too_small(format!("the footer of {}", input.name()), bytes, sizing.parquet_footer()));
        }
        Ok(Need::new("a Parquet footer", bytes))
    }

    /// Reads the footer of a seekable input. Its [`ParquetFile::bounds`] are kept only `with_statistics`.
    pub fn open(input: &Arc<Input>, with_statistics: bool) -> Result<Self> {
        let statistics =
            if with_statistics { ParquetStatisticsPolicy::KeepAll } else { ParquetStatisticsPolicy::SkipAll };
        guarded(input, || {
            let options = ParquetMetaDataOptions::new()
                .with_column_stats_policy(statistics)
                .with_encoding_stats_policy(ParquetStatisticsPolicy::SkipAll)
                .with_size_stats_policy(ParquetStatisticsPolicy::SkipAll);
            let parse = |options| {
                ParquetMetaDataReader::new().with_metadata_options(Some(options)).parse_and_finish(&Chunks::new(input))
            };
            let mut footer = parse(options.clone())?;
            let original = footer.file_metadata().schema_descr_ptr();
            if let Some(schema) = without_intervals(&original)? {
                drop(footer);
                footer = parse(options.with_schema(schema.into()))?;
            }
            let footer = with_rows_of_groups(footer);
            let (columns, schema) = columns(footer.file_metadata(), &original)?;
            let memory = footer.memory_size() + 1024 * columns.len();
            let metadata =
                ArrowReaderMetadata::try_new(footer.into(), ArrowReaderOptions::new().with_schema(schema.into()));
            metadata.map(|metadata| Self { input: input.clone(), metadata, columns, memory })
        })
    }

    /// The columns.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The number of row groups.
    pub fn row_groups(&self) -> usize {
        self.metadata.metadata().num_row_groups()
    }

    /// The number of rows in a row group.
    pub fn rows(&self, group: usize) -> u64 {
        self.metadata.metadata().row_group(group).num_rows().max(0) as u64
    }

    /// The memory that the footer takes.
    pub fn memory(&self) -> usize {
        self.memory
    }

    /// What reading each of these columns takes. They must be in ascending order. Finding out may take a look at the
    /// pages, which is charged to `memory`.
    pub fn costs(&self, group: usize, columns: &[usize], memory: &Reservation) -> Result<Vec<Cost>> {
        let _file = self.input.keep_open();
        let mut costs = vec![Cost::default(); columns.len()];
        for (number, chunk) in self.chunks(group, columns) {
            costs[number].add(&self.input, chunk, self.rows(group) as usize, memory)?;
        }
        Ok(costs)
    }

    /// The same by the footer alone, if all the columns are usual ones. These costs are higher, but take no reading.
    pub fn declared_costs(&self, group: usize, columns: &[usize]) -> Option<Vec<Cost>> {
        let cost = |(number, chunk)| Some(Cost::declared(chunk, &usual_form(chunk, self.value_type(columns[number]))?));
        self.chunks(group, columns).map(cost).collect::<Option<Vec<_>>>().filter(|costs| costs.len() == columns.len())
    }

    pub(super) fn value_type(&self, column: usize) -> &ValueType {
        self.columns[column].value_type().expect("Parquet's columns have types")
    }

    /// The leaves of some columns in a row group, each after the number of its column among those.
    pub(super) fn chunks(
        &self,
        group: usize,
        columns: &[usize],
    ) -> impl Iterator<Item = (usize, &ColumnChunkMetaData)> {
        let number = |leaf| columns.binary_search(&self.metadata.parquet_schema().get_column_root_idx(leaf)).ok();
        let chunks = self.metadata.metadata().row_group(group).columns().iter().enumerate();
        chunks.filter_map(move |(leaf, chunk)| Some((number(leaf)?, chunk)))
    }

    /// What the footer says of a column's values in a row group, as values of the type `wanted`.
    pub fn bounds(&self, group: usize, column: usize, wanted: &ValueType) -> Option<Bounds> {
        let field = self.metadata.schema().field(column);
        let found =
            guarded(&self.input, || Ok::<_, String>(bounds(self.metadata.metadata(), group, column, field))).ok()??;
        Some(found.of_type(wanted))
    }

    /// The same for each page, after the rows that it holds. Not every file has such an index.
    pub fn page_bounds(&self, group: usize, column: usize, wanted: &ValueType) -> Option<Vec<(Range<usize>, Bounds)>> {
        let field = self.metadata.schema().field(column);
        let find = || Ok::<_, String>(page_bounds(&self.input, self.metadata.metadata(), group, column, field));
        let pages = guarded(&self.input, find).ok()??;
        Some(pages.into_iter().map(|(rows, bounds)| (rows, bounds.of_type(wanted))).collect())
    }

    /// The bytes that a row group takes in the file.
    pub fn stored_bytes(&self, group: usize) -> u64 {
        self.metadata.metadata().row_group(group).compressed_size().max(0) as u64
    }

    /// The uncompressed bytes of a row group.
    pub fn bytes(&self, group: usize) -> u64 {
        self.metadata.metadata().row_group(group).total_byte_size().max(0) as u64
    }
}
