//! Writing a file in bounded memory. A row group's finished pages wait on a [`Shelf`], so its size is free to choose.

use std::fmt;
use std::sync::Arc;

use arrow_json::ReaderBuilder;
use arrow_json::reader::Decoder;
use brimful_memory::{Error, Need, Result, Sizing};
use bytes::Bytes;
use parquet::arrow::arrow_writer::{ArrowWriterOptions, PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::arrow::{ArrowWriter, add_encoded_arrow_schema_to_metadata};
use parquet::basic::Compression;
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use super::ParquetSchema;
use crate::{Output, file_error};

/// Keeps bytes outside the heap.
pub trait Shelf: Send + Sync + 'static {
    /// Keeps `bytes`, and returns a ticket for them.
    fn put(&self, bytes: &[u8]) -> Result<u64>;

    /// Gives bytes back, once.
    fn take(&self, ticket: u64) -> Result<Vec<u8>>;
}

#[derive(Clone)]
struct Pages(Arc<dyn Shelf>);

impl fmt::Debug for Pages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Pages")
    }
}

impl PageStoreFactory for Pages {
    fn create(&self, _: &PageStoreArgs<'_>) -> parquet::errors::Result<Box<dyn PageStore>> {
        Ok(Box::new(self.clone()))
    }
}

impl PageStore for Pages {
    fn put(&mut self, page: Bytes) -> parquet::errors::Result<PageKey> {
        self.0.put(&page).map(PageKey::new).map_err(|error| ParquetError::External(error.into()))
    }

    fn take(&mut self, key: PageKey) -> parquet::errors::Result<Bytes> {
        self.0.take(key.get()).map(Bytes::from).map_err(|error| ParquetError::External(error.into()))
    }
}

/// Turns rendered rows into a Parquet file.
pub struct ParquetWriter<'a> {
    writer: ArrowWriter<&'a mut Output>,
    decoder: Decoder,
    /// The bytes of rows in the decoder, and how many make a batch.
    undecoded: usize,
    batch: usize,
    sizing: Sizing,
    path: std::path::PathBuf,
}

/// The cost of one column in one row group, which stays in memory until the footer is written.
const FOOTER_ENTRY: usize = 640;
const ROW_GROUP: usize = 128 << 20;

fn failure(path: &std::path::Path, error: ParquetError) -> Error {
    let ParquetError::External(source) = error else { return file_error("write", path, std::io::Error::other(error)) };
    match source.downcast::<std::io::Error>() {
        Ok(io) => io.downcast().unwrap_or_else(|io| file_error("write", path, io)),
        Err(other) => Error::user(other),
    }
}

impl<'a> ParquetWriter<'a> {
    /// The memory that writing takes: pages and dictionaries, half as much for the footer, and each column's state.
    pub fn need(schema: &ParquetSchema, sizing: &Sizing) -> Need {
        let columns = schema.plain.flattened_fields().len() * (12 << 10);
        Need::new("the Parquet writer", sizing.parquet_writer() * 3 / 2 + columns)
    }

    /// Starts a file.
    pub fn new(output: &'a mut Output, schema: &ParquetSchema, shelf: Arc<dyn Shelf>, sizing: &Sizing) -> Result<Self> {
        let allowance = sizing.parquet_writer();
        let fields = schema.plain.flattened_fields().len().max(1);
        let page = (allowance / 8 / fields).clamp(2 << 10, 1 << 20);
        // A dictionary and a Snappy encoder each keep a table for every column, which a wide file has no room for.
        let is_roomy = page >= 32 << 10;
        let mut properties = WriterProperties::builder()
            .set_compression(if is_roomy { Compression::SNAPPY } else { Compression::LZ4_RAW })
            .set_dictionary_enabled(is_roomy)
            .set_dictionary_page_size_limit(page / 2)
            .set_data_page_size_limit(page)
            .set_data_page_row_count_limit((page / 8).min(20_000))
            .set_write_batch_size(128)
            .set_statistics_enabled(EnabledStatistics::Chunk)
            .set_offset_index_disabled(true)
            .build();
        add_encoded_arrow_schema_to_metadata(&schema.hinted, &mut properties);
        let options = ArrowWriterOptions::new()
            .with_properties(properties)
            .with_skip_arrow_metadata(true)
            .with_page_store_factory(Arc::new(Pages(shelf)));
        let (path, batch) = (output.path().to_owned(), (allowance / 16).min(1 << 20));
        let failed = |error| failure(&path, error);
        let decoder =
            ReaderBuilder::new(schema.plain.clone()).with_batch_size((batch / 24 / fields).max(1)).build_decoder();
        let decoder = decoder.map_err(|error| failed(error.into()))?;
        let writer = ArrowWriter::try_new_with_options(output, schema.plain.clone(), options).map_err(failed)?;
        Ok(Self { writer, decoder, undecoded: 0, batch, sizing: *sizing, path })
    }

    /// Takes whole rows, as [`ParquetSchema::render`] makes them.
    pub fn write(&mut self, mut rows: &[u8]) -> Result<()> {
        while !rows.is_empty() {
            let taken = self.decoder.decode(rows).map_err(|error| failure(&self.path, error.into()))?;
            (self.undecoded, rows) = (self.undecoded + taken, &rows[taken..]);
            if !rows.is_empty() || self.undecoded > self.batch {
                self.encode()?;
            }
        }
        Ok(())
    }

    fn encode(&mut self) -> Result<()> {
        self.undecoded = 0;
        let mut encode = || {
            self.decoder.flush()?.iter().try_for_each(|batch| self.writer.write(batch))?;
            if self.writer.in_progress_size() > ROW_GROUP { self.writer.flush() } else { Ok(()) }
        };
        encode().map_err(|error| failure(&self.path, error))?;
        let groups = self.writer.flushed_row_groups();
        let footer = groups.len() * groups.first().map_or(0, |group| group.num_columns()) * FOOTER_ENTRY;
        let room = self.sizing.parquet_writer() / 2;
        if footer > room {
            return Err(self.sizing.too_small("the Parquet footer", footer, room));
        }
        Ok(())
    }

    /// Writes the footer.
    pub fn finish(mut self) -> Result<()> {
        self.encode()?;
        self.writer.into_inner().map(drop).map_err(|error| failure(&self.path, error))
    }
}
