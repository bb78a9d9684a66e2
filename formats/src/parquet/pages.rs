//! Reading a file's pages, and finding their sizes first. The footer does not have them, and the reader allocates
//! whatever a page's header declares.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::column::page::PageReader;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use crate::Input;

/// Positional reads, so that tasks share no offset.
pub(super) struct Chunks {
    input: Arc<Input>,
    /// The [`declared_sizes`] of the last header that was read.
    last_sizes: Mutex<Option<[usize; 2]>>,
    _file: Option<Arc<File>>,
}

pub(super) struct Tail(Arc<Input>, u64);

impl Read for Tail {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.seekable_len().unwrap_or(0).saturating_sub(self.1).min(buffer.len() as u64);
        self.0.read_at(&mut buffer[..len as usize], self.1).map_err(io::Error::other)?;
        self.1 += len;
        Ok(len as usize)
    }
}

impl Chunks {
    pub fn new(input: &Arc<Input>) -> Self {
        Self { input: input.clone(), last_sizes: Mutex::default(), _file: input.keep_open() }
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.input.seekable_len().unwrap_or(0)
    }
}

impl ChunkReader for Chunks {
    type T = BufReader<Tail>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut reader = BufReader::with_capacity(512, Tail(self.input.clone(), start));
        *self.last_sizes.lock() = declared_sizes(reader.fill_buf()?);
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, len: usize) -> Result<Bytes> {
        if start.saturating_add(len as u64) > self.len() {
            return Err(ParquetError::EOF("a page goes past the end of the file".into()));
        }
        let mut bytes = vec![0; len];
        Tail(self.input.clone(), start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// The sizes of one column's pages in one row group, in bytes.
#[derive(Default)]
pub(super) struct PageSizes {
    pub dictionary: usize,
    /// How many values the dictionary has.
    pub dictionary_values: usize,
    pub largest: usize,
    pub largest_compressed: usize,
    /// For each value, in the page where values are longest.
    pub densest: usize,
}

/// Takes an unsigned number of up to 35 bits, seven to a byte.
pub(super) fn varint(bytes: &mut impl Iterator<Item = u8>) -> Option<usize> {
    let mut number = 0;
    for shift in (0..35).step_by(7) {
        let byte = bytes.next()?;
        number |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Some(number)
}

/// A header starts with its type and its two sizes, each a field marker and a zigzag varint in Thrift's compact form.
fn declared_sizes(header: &[u8]) -> Option<[usize; 2]> {
    let mut bytes = header.iter().copied();
    let mut field = || (bytes.next()? == 0x15).then(|| varint(&mut bytes).map(|zigzag| zigzag / 2))?;
    field().and(Some([field()?, field()?]))
}

impl PageSizes {
    pub fn scan(input: &Arc<Input>, column: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let (chunks, mut sizes) = (Arc::new(Chunks::new(input)), Self::default());
        let mut pages = SerializedPageReader::new(chunks.clone(), column, rows, None)?;
        while let Some(page) = pages.peek_next_page()? {
            let declared = *chunks.last_sizes.lock();
            let [plain, compressed] =
                declared.ok_or_else(|| ParquetError::General("a page header is not valid".into()))?;
            sizes.largest_compressed = sizes.largest_compressed.max(compressed);
            if page.is_dict {
                sizes.dictionary = plain;
                // No value takes less than four bytes, and none is there without a row that has it.
                sizes.dictionary_values = (plain / 4).min(column.num_values().max(0) as usize);
            } else {
                sizes.largest = sizes.largest.max(plain);
                sizes.densest = sizes.densest.max(plain / page.num_levels.unwrap_or(1).max(1));
            }
            pages.skip_next_page()?;
        }
        Ok(sizes)
    }
}
