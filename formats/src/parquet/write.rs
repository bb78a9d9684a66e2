//! Writing a file whose row groups are encoded side by side. Each is made as if it were the first, and the footer moves
//! its offsets to where it came to stand.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field, Schema, SchemaRef};
use brimful_memory::{Error, Need, Result, Sizing};
use brimful_storage::{Run, Spiller};
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::metadata::{FileMetaData, ParquetMetaData, ParquetMetaDataWriter, RowGroupMetaData};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::{SchemaDescPtr, SchemaDescriptor};

use super::schema::to_parquet;
use super::spool::{GroupBytes, PageSpool};
use crate::{Column, Output, arrow_error, file_error, unique_names};

/// The cost of one column in one row group, which stays in memory until the footer is written.
const FOOTER_ENTRY: usize = 640;
/// The state of one column's encoder, besides its page and its dictionary.
const ENCODER: usize = 12 << 10;
const LARGEST_GROUP: usize = 128 << 20;
const PAGE_ROWS: usize = 20_000;

/// What the row groups of one file have in common.
pub struct ParquetWriter {
    /// The types of a batch's arrays.
    arrays: SchemaRef,
    /// Those that Arrow programs are to see.
    declared: Schema,
    schema: SchemaDescPtr,
    properties: WriterProperties,
    /// Those of a row group with large values.
    sparing_properties: WriterProperties,
    sizing: Sizing,
    path: PathBuf,
}

/// Encodes one row group.
pub struct RowGroupWriter<'a> {
    file: &'a ParquetWriter,
    writer: ArrowWriter<GroupBytes>,
    spool: PageSpool,
    spiller: &'a Spiller,
}

/// What the footer is to say of a row group.
pub struct RowGroup {
    metadata: RowGroupMetaData,
    len: usize,
}

/// The row groups of a file so far, each with a number that orders as they stand in it.
#[derive(Default)]
pub struct ParquetFooter(Vec<(u64, RowGroup)>);

fn failure(path: &Path, error: ParquetError) -> Error {
    let ParquetError::External(source) = error else { return file_error("write", path, io::Error::other(error)) };
    match source.downcast::<io::Error>() {
        Ok(io) => io.downcast().unwrap_or_else(|io| file_error("write", path, io)),
        Err(other) => Error::user(other),
    }
}

impl ParquetWriter {
    /// What a file starts with.
    pub const MAGIC: &[u8] = b"PAR1";

    /// A writer for columns that all have a [`Column::value_type`].
    pub fn new(columns: &[Column], path: &Path, sizing: &Sizing) -> Result<Self> {
        let names = unique_names(columns);
        let types = columns.iter().map(|column| &**column.stored.as_ref().expect("cells were given a type"));
        let columns = Vec::from_iter(names.iter().zip(types));
        let schema = to_parquet(&columns).map_err(|error| failure(path, error))?;
        let page = (sizing.parquet_encoder() / 5 / schema.num_columns().max(1)).clamp(2 << 10, 1 << 20);
        // A dictionary and a Snappy encoder each keep a table for every column, which a wide file has no room for.
        // gzip is no way out: it allocates an aligned state for every page, and glibc cannot reuse the space of those.
        let is_roomy = page >= 16 << 10;
        // A dictionary keeps eight bytes for each row of the open page.
        let page_rows = if is_roomy { (page / 8).min(PAGE_ROWS) } else { PAGE_ROWS };
        let properties = WriterProperties::builder()
            .set_compression(if is_roomy { Compression::SNAPPY } else { Compression::LZ4_RAW })
            .set_dictionary_enabled(is_roomy)
            .set_dictionary_page_size_limit(page / 2)
            .set_data_page_size_limit(page)
            .set_data_page_row_count_limit(page_rows)
            .set_write_batch_size((page / 64).min(1024))
            .set_max_row_group_row_count(None)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        // Dictionaries and statistics keep copies of a value. So does compression, which only a wide file must give up.
        let sparing_properties = (properties.clone().into_builder())
            .set_compression(if is_roomy { Compression::SNAPPY } else { Compression::UNCOMPRESSED })
            .set_dictionary_enabled(false)
            .set_statistics_enabled(EnabledStatistics::None)
            .build();
        let arrays =
            columns.iter().map(|(name, stored)| Field::new(*name, stored.value_type.array_type().clone(), true));
        let declared = columns.iter().map(|(name, stored)| stored.declared.clone().with_name(*name));
        Ok(Self {
            arrays: Schema::new(Vec::from_iter(arrays)).into(),
            declared: Schema::new(Vec::from_iter(declared)),
            schema: schema.into(),
            properties,
            sparing_properties,
            sizing: *sizing,
            path: path.into(),
        })
    }

    /// The heap of one [`RowGroupWriter`].
    pub fn encoder_need(&self) -> Need {
        let columns = self.sizing.parquet_encoder() + self.schema.num_columns() * ENCODER;
        Need::new("the Parquet encoder", columns + 2 * PageSpool::SHARED_BLOCK)
    }

    /// The heap of the [`ParquetFooter`].
    pub fn footer_need(&self) -> Need {
        Need::new("the Parquet footer", self.most_groups() * self.group_entry())
    }

    fn group_entry(&self) -> usize {
        (self.schema.num_columns() + 1) * FOOTER_ENTRY
    }

    /// How many row groups that holds.
    pub fn most_groups(&self) -> usize {
        (self.sizing.parquet_output_footer() / self.group_entry()).max(2)
    }

    /// Starts a row group, which holds a block of each of two spillers. One for `large_values` makes as few copies
    /// of them as it can.
    pub fn row_group<'a>(&'a self, [pages, bytes]: &'a [Spiller; 2], large_values: bool) -> Result<RowGroupWriter<'a>> {
        let properties = if large_values { &self.sparing_properties } else { &self.properties };
        let spool = PageSpool::new(pages);
        let options = ArrowWriterOptions::new()
            .with_properties(properties.clone())
            .with_parquet_schema(SchemaDescriptor::clone(&self.schema))
            .with_skip_arrow_metadata(true)
            .with_page_store_factory(Arc::new(spool.clone()));
        let writer = ArrowWriter::try_new_with_options(GroupBytes::default(), self.arrays.clone(), options);
        let writer = writer.map_err(|error| failure(&self.path, error))?;
        Ok(RowGroupWriter { file: self, writer, spool, spiller: bytes })
    }

    /// Notes a row group, whose bytes follow those of all with a lower `number` or that were noted earlier.
    pub fn note(&self, footer: &mut ParquetFooter, number: u64, group: RowGroup) -> Result<()> {
        footer.0.push((number, group));
        if footer.0.len() > self.most_groups() {
            let Need { name, bytes } = self.footer_need();
            return Err(self.sizing.too_small(name, 2 * bytes, bytes));
        }
        Ok(())
    }

    /// Ends the file. It takes a second [`ParquetWriter::footer_need`] meanwhile.
    pub fn finish(&self, mut footer: ParquetFooter, output: &mut Output) -> Result<()> {
        footer.0.sort_by_key(|(number, _)| *number);
        let mut shift = 0;
        let groups = footer.0.into_iter().zip(0..).map(|((_, RowGroup { metadata, len }), ordinal)| {
            let moved = moved(metadata, ordinal, shift);
            shift += len as i64;
            moved
        });
        let write = || {
            let groups: Vec<RowGroupMetaData> = groups.collect::<Result<_, _>>()?;
            let mut properties = self.properties.clone();
            add_encoded_arrow_schema_to_metadata(&self.declared, &mut properties);
            let file = FileMetaData::new(
                properties.writer_version().as_num(),
                groups.iter().map(RowGroupMetaData::num_rows).sum(),
                Some(properties.created_by().into()),
                properties.key_value_metadata().cloned(),
                self.schema.clone(),
                None,
            );
            let mut bytes = Vec::new();
            ParquetMetaDataWriter::new(&mut bytes, &ParquetMetaData::new(file, groups)).finish().map(|()| bytes)
        };
        output.put(&write().map_err(|error| failure(&self.path, error))?)
    }
}

fn moved(group: RowGroupMetaData, ordinal: i32, shift: i64) -> Result<RowGroupMetaData, ParquetError> {
    let start = shift + ParquetWriter::MAGIC.len() as i64;
    let mut group = group.into_builder().set_ordinal(ordinal).set_file_offset(start);
    let columns = group.take_columns().into_iter().map(|column| {
        let data = column.data_page_offset() + shift;
        let dictionary = column.dictionary_page_offset().map(|offset| offset + shift);
        column.into_builder().set_data_page_offset(data).set_dictionary_page_offset(dictionary).build()
    });
    let columns = columns.collect::<Result<_, _>>()?;
    group.set_column_metadata(columns).build()
}

impl RowGroupWriter<'_> {
    /// Adds rows, as an array for each column.
    pub fn write(&mut self, arrays: Vec<ArrayRef>) -> Result<()> {
        let options = RecordBatchOptions::new().with_match_field_names(false);
        let batch =
            RecordBatch::try_new_with_options(self.file.arrays.clone(), arrays, &options).map_err(arrow_error)?;
        self.writer.write(&batch).map_err(|error| failure(&self.file.path, error))
    }

    /// Whether it is as large as a row group should get.
    pub fn is_full(&self) -> bool {
        // The encoder keeps 16 bytes for each finished page. These may take the room of two open pages in each column.
        let most_pages = self.file.schema.num_columns() * self.file.properties.data_page_size_limit() / 8;
        self.writer.in_progress_size() > LARGEST_GROUP || self.spool.pages() > most_pages
    }

    /// The row group and its bytes. It must have a row.
    pub fn finish(mut self) -> Result<(RowGroup, Arc<Run>)> {
        let mut encode = || {
            self.writer.sync()?;
            self.writer.inner_mut().0 = Some(self.spiller.short_lived_writer());
            self.writer.flush()?;
            Ok(self.writer.sync()?)
        };
        encode().map_err(|error| failure(&self.file.path, error))?;
        let bytes = self.writer.inner_mut().0.take().expect("it was just opened").finish()?;
        let len = self.writer.bytes_written() - ParquetWriter::MAGIC.len();
        Ok((RowGroup { metadata: self.writer.flushed_row_groups()[0].clone(), len }, bytes))
    }
}
