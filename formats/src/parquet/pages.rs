//! Reading a file's pages, and finding their sizes first. The footer does not have them, and the reader allocates
//! whatever a page's header declares.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use parquet::basic::Compression;
use parquet::column::page::{Page, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};
use parquet::file::serialized_reader::SerializedPageReader;

use super::snappy;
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
#[inline(always)]
pub(super) fn varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= usize::from(byte & 0x7F) << shift;
        if byte < 0x80 {
            break;
        }
    }
    Some(number)
}

/// A header starts with its type and its two sizes, each a field marker and a zigzag varint in Thrift's compact form.
fn declared_sizes(mut header: &[u8]) -> Option<[usize; 2]> {
    let mut field = || (*header.split_off_first()? == 0x15).then(|| varint(&mut header).map(|zigzag| zigzag / 2))?;
    field().and(Some([field()?, field()?]))
}

/// What the header of a page says.
pub(super) struct Header {
    /// How many values and nulls it has, unless it is a dictionary.
    pub levels: Option<usize>,
    pub plain: usize,
    pub compressed: usize,
}

/// The pages of one column in one row group.
pub(super) struct Pages {
    chunks: Arc<Chunks>,
    reader: SerializedPageReader<Chunks>,
    /// Whether the reader gives them as they are stored, for [`snappy`] to decompress.
    is_snappy: bool,
}

fn invalid(what: &str) -> ParquetError {
    ParquetError::General(format!("{what} is not valid"))
}

impl Pages {
    pub fn new(input: &Arc<Input>, column: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let chunks = Arc::new(Chunks::new(input));
        let is_snappy = column.compression() == Compression::SNAPPY;
        let stored =
            is_snappy.then(|| column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build());
        let reader =
            SerializedPageReader::new(chunks.clone(), stored.transpose()?.as_ref().unwrap_or(column), rows, None)?;
        Ok(Self { chunks, reader, is_snappy })
    }

    /// The header of the next page, which must then be skipped or read.
    pub fn next_header(&mut self) -> Result<Option<Header>> {
        let Some(page) = self.reader.peek_next_page()? else { return Ok(None) };
        let [plain, compressed] = self.chunks.last_sizes.lock().ok_or_else(|| invalid("a page header"))?;
        Ok(Some(Header { levels: page.num_levels, plain, compressed }))
    }

    pub fn skip(&mut self) -> Result<()> {
        self.reader.skip_next_page()
    }

    pub fn read(&mut self, header: &Header) -> Result<Page> {
        let mut page = self.reader.get_next_page()?.ok_or_else(|| invalid("a page header"))?;
        // The levels of the second kind of data page are never compressed.
        let (bytes, levels) = match &mut page {
            Page::DictionaryPage { buf, .. } | Page::DataPage { buf, .. } => (buf, 0),
            Page::DataPageV2 { buf, is_compressed: true, rep_levels_byte_len, def_levels_byte_len, .. } => {
                (buf, *rep_levels_byte_len as usize + *def_levels_byte_len as usize)
            }
            Page::DataPageV2 { .. } => return Ok(page),
        };
        if self.is_snappy {
            let plain =
                bytes.get(..levels).and_then(|head| snappy::decompress(head, &bytes.slice(levels..), header.plain));
            *bytes = plain.ok_or_else(|| invalid("the Snappy of a page"))?;
        }
        Ok(page)
    }
}

impl PageSizes {
    pub fn scan(input: &Arc<Input>, column: &ColumnChunkMetaData, rows: usize) -> Result<Self> {
        let mut pages = Pages::new(input, column, rows)?;
        let mut sizes = Self::default();
        while let Some(Header { levels, plain, compressed }) = pages.next_header()? {
            sizes.largest_compressed = sizes.largest_compressed.max(compressed);
            if let Some(levels) = levels {
                sizes.largest = sizes.largest.max(plain);
                sizes.densest = sizes.densest.max(plain / levels.max(1));
            } else {
                sizes.dictionary = plain;
                // No value takes less than four bytes, and none is there without a row that has it.
                sizes.dictionary_values = (plain / 4).min(column.num_values().max(0) as usize);
            }
            pages.skip()?;
        }
        Ok(sizes)
    }
}
