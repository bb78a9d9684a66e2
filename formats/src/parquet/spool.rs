//! Where a row group waits while it is made. Its pages are in a run, which may spill, so its size is free to choose.

use std::fmt;
use std::io::{self, Write};
use std::sync::Arc;

use brimful_memory::{Error, Result};
use brimful_storage::{Run, RunWriter, Spiller};
use bytes::Bytes;
use parking_lot::Mutex;
use parquet::arrow::arrow_writer::{PageKey, PageStore, PageStoreArgs, PageStoreFactory};
use parquet::errors::ParquetError;

/// The finished pages of all columns, in the order in which they were made. Each header and each body stands behind its
/// length, and its key says where. So the spool keeps nothing in memory for a page.
#[derive(Clone)]
pub(super) struct PageSpool(Arc<Mutex<Pages>>);

struct Pages {
    spiller: Spiller,
    run: Option<Arc<Run>>,
    /// The latest pages, while they are too few bytes to be worth a block.
    waiting: Vec<u8>,
    keys: usize,
}

/// A key is the position of a block, and in these low bits an offset in the bytes from there on.
const OFFSET_BITS: u32 = PageSpool::SHARED_BLOCK.next_power_of_two().ilog2();

impl PageSpool {
    /// The pages of a wide table are small, and share a block of up to this size. Reading one back reads all of that.
    pub const SHARED_BLOCK: usize = 28 << 10;

    pub fn new(spiller: &Spiller) -> Self {
        let pages = Pages { spiller: spiller.clone(), run: None, waiting: Vec::new(), keys: 0 };
        Self(Arc::new(Mutex::new(pages)))
    }

    /// How many pages it has been given.
    pub fn pages(&self) -> usize {
        self.0.lock().keys / 2
    }
}

impl Pages {
    fn end(&self) -> u64 {
        self.run.as_ref().map_or(0, |run| run.end())
    }

    fn put(&mut self, page: &[u8]) -> Result<u64> {
        let key = self.end() << OFFSET_BITS | self.waiting.len() as u64;
        self.keys += 1;
        self.waiting.extend((page.len() as u32).to_le_bytes());
        if self.waiting.len() + page.len() < PageSpool::SHARED_BLOCK {
            self.waiting.extend_from_slice(page);
        } else {
            let mut writer = match self.run.take() {
                Some(run) => RunWriter::new(run, self.spiller.memory()),
                None => self.spiller.short_lived_writer(),
            };
            writer.write(&self.waiting)?;
            writer.write(page)?;
            self.run = Some(writer.finish()?);
            self.waiting.clear();
        }
        Ok(key)
    }

    fn get(&self, key: u64) -> Result<Bytes> {
        let (position, offset) = (key >> OFFSET_BITS, (key % (1 << OFFSET_BITS)) as usize);
        let start = offset + size_of::<u32>();
        let len = |before: &[u8]| u32::from_le_bytes(*before.last_chunk().expect("it ends with a length")) as usize;
        let Some(run) = self.run.clone().filter(|_| position < self.end()) else {
            let (before, rest) = self.waiting.split_at(start);
            return Ok(Bytes::copy_from_slice(&rest[..len(before)]));
        };
        let mut reader = self.spiller.reader(run, position);
        let mut before = vec![0; start];
        reader.read_exact(&mut before)?;
        let mut page = vec![0; len(&before)];
        reader.read_exact(&mut page)?;
        Ok(page.into())
    }
}

fn external(error: Error) -> ParquetError {
    ParquetError::External(error.into())
}

impl fmt::Debug for PageSpool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("PageSpool")
    }
}

impl PageStoreFactory for PageSpool {
    fn create(&self, _: &PageStoreArgs<'_>) -> Result<Box<dyn PageStore>, ParquetError> {
        Ok(Box::new(self.clone()))
    }
}

impl PageStore for PageSpool {
    fn put(&mut self, page: Bytes) -> Result<PageKey, ParquetError> {
        self.0.lock().put(&page).map(PageKey::new).map_err(external)
    }

    fn take(&mut self, key: PageKey) -> Result<Bytes, ParquetError> {
        self.0.lock().get(key.get()).map_err(external)
    }
}

/// The bytes of a row group, column after column. It drops what comes before it is opened and after it is closed,
/// which is the start and the end of a file of its own.
#[derive(Default)]
pub(super) struct GroupBytes(pub Option<RunWriter>);

impl Write for GroupBytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.iter_mut().try_for_each(|run| run.write(bytes)).map_err(io::Error::other)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
