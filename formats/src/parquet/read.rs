//! Reading a row group, some columns at a time.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use brimful_memory::{Need, Result, Sizing};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ProjectionMask, parquet_to_arrow_schema};
use parquet::basic::Type as PhysicalType;
use parquet::file::metadata::{ParquetMetaDataOptions, ParquetMetaDataReader, ParquetStatisticsPolicy};

use super::cells::{Cells, encoder_options};
use super::pages::{Chunks, PageSizes};
use super::schema::map_leaves;
use crate::column::Stored;
use crate::{Column, FormatError, Input, Row, RowBuilder};

/// A file whose footer has been read.
pub struct ParquetFile {
    input: Arc<Input>,
    metadata: ArrowReaderMetadata,
    columns: Vec<Column>,
}

/// What reading one column of one row group takes, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// For its pages and their decoder.
    pub memory: usize,
    per_row: usize,
}

/// Runs a step of the `parquet` crate, which panics on some damaged files.
fn guarded<T, E: std::fmt::Display>(input: &Input, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
    let reason = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(done)) => return Ok(done),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "its content is not valid".into(),
    };
    Err(input.error(std::io::Error::other(format!("{reason}; it may be cut short, damaged or not Parquet"))))
}

impl ParquetFile {
    /// The memory for one batch of decoded values, besides the columns' [`Cost`].
    pub const BATCH_MEMORY: usize = 1 << 20;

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

    /// Reads the footer of a seekable input.
    pub fn open(input: &Arc<Input>) -> Result<Self> {
        guarded(input, || {
            let options = ParquetMetaDataOptions::new().with_column_stats_policy(ParquetStatisticsPolicy::SkipAll);
            let footer = ParquetMetaDataReader::new()
                .with_metadata_options(Some(options))
                .parse_and_finish(&Chunks::new(input))?;
            let (file, mut columns) = (footer.file_metadata(), Vec::new());
            let plain = parquet_to_arrow_schema(file.schema_descr(), None)?;
            let hinted = parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata())
                .unwrap_or_else(|_| plain.clone());
            let mut leaves = file.schema_descr().columns().iter().map(|leaf| leaf.physical_type());
            let mut read = Vec::new();
            for (field, hinted) in plain.fields().iter().zip(hinted.fields()) {
                let mut has_int96 = false;
                let kind = map_leaves(field.data_type(), &mut |leaf| match (leaf, leaves.next()) {
                    // In nanoseconds, Spark's timestamps after 2262 would wrap round.
                    (_, Some(PhysicalType::INT96)) => {
                        has_int96 = true;
                        DataType::Timestamp(TimeUnit::Microsecond, None)
                    }
                    (DataType::Timestamp(unit, Some(_)), _) => DataType::Timestamp(*unit, Some("+00:00".into())),
                    _ => leaf.clone(),
                });
                let plain = Field::clone(field).with_data_type(kind.clone());
                // Views share the pages' bytes, so a dictionary's strings are not copied for each row.
                read.push(plain.clone().with_data_type(if kind == DataType::Utf8 { DataType::Utf8View } else { kind }));
                let stored = Stored { hinted: if has_int96 { plain.clone() } else { Field::clone(hinted) }, plain };
                columns.push(Column { stored: Some(stored.into()), ..Column::typed(field.name()) });
            }
            let options = ArrowReaderOptions::new().with_schema(Schema::new(read).into());
            ArrowReaderMetadata::try_new(footer.into(), options).map(|metadata| Self {
                input: input.clone(),
                metadata,
                columns,
            })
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
        self.metadata.metadata().memory_size() + 1024 * self.columns.len()
    }

    /// What reading each of these columns takes. They must be in ascending order.
    pub fn costs(&self, group: usize, columns: &[usize]) -> Result<Vec<Cost>> {
        const DECODER: usize = 64 << 10;
        let (mut costs, rows) = (vec![Cost::default(); columns.len()], self.rows(group) as usize);
        for (leaf, chunk) in self.metadata.metadata().row_group(group).columns().iter().enumerate() {
            let Ok(at) = columns.binary_search(&self.metadata.parquet_schema().get_column_root_idx(leaf)) else {
                continue;
            };
            let pages = guarded(&self.input, || PageSizes::scan(&self.input, chunk, rows))?;
            // A page is still held while the next is read, and a dictionary is decoded into a copy or into views.
            let held = if pages.largest * 3 / 2 < chunk.uncompressed_size().max(0) as usize { 2 } else { 1 };
            costs[at].memory += DECODER + 2 * pages.dictionary + held * pages.largest + pages.largest_compressed;
            let values = (chunk.num_values().max(0) as usize).div_ceil(rows.max(1));
            let unencoded =
                chunk.unencoded_byte_array_data_bytes().map_or(0, |bytes| bytes.max(0) as usize / rows.max(1));
            costs[at].per_row += (values * (pages.densest + 24)).max(unencoded);
        }
        Ok(costs)
    }

    /// Lends the rows of a row group with only these columns, whose `costs` are known.
    pub fn read(
        &self,
        group: usize,
        (columns, costs): (&[usize], &[Cost]),
        mut emit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        let (mut builder, mut scratch, options) = (RowBuilder::default(), Vec::new(), encoder_options());
        let per_row = costs.iter().map(|cost| cost.per_row).sum::<usize>().max(1);
        let mut batches = guarded(&self.input, || {
            ParquetRecordBatchReaderBuilder::new_with_metadata(Chunks::new(&self.input), self.metadata.clone())
                .with_row_groups(vec![group])
                .with_projection(ProjectionMask::roots(self.metadata.parquet_schema(), columns.iter().copied()))
                .with_batch_size((Self::BATCH_MEMORY / 2 / per_row).clamp(1, 1024))
                .build()
        })?;
        while let Some(batch) = guarded(&self.input, || batches.next().transpose())? {
            let arrays = batch.schema_ref().fields().iter().zip(batch.columns());
            let cells = arrays.map(|(field, array)| {
                Cells::new(field, array, &options).map_err(|error| {
                    let (column, file) = (field.name().clone(), self.input.name());
                    FormatError::UnreadableColumn { column, file, reason: error.to_string() }.into()
                })
            });
            let mut cells = cells.collect::<Result<Vec<_>>>()?;
            for row in 0..batch.num_rows() {
                cells.iter_mut().try_for_each(|cells| cells.push(row, &mut builder, &mut scratch))?;
                emit(builder.finish())?;
            }
        }
        Ok(())
    }
}
