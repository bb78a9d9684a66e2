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

/// The finished pages of all columns, in the order in which they were made.
#[derive(Clone)]
pub(super) struct PageSpool(Arc<Mutex<Pages>>);

struct Pages {
    spiller: Spiller,
    run: Option<Arc<Run>>,
    /// For each key, the position of its first block and its length.
    places: Vec<(u64, usize)>,
}

impl PageSpool {
    pub fn new(spiller: &Spiller) -> Self {
        Self(Arc::new(Mutex::new(Pages { spiller: spiller.clone(), run: None, places: Vec::new() })))
    }
}

impl Pages {
    fn put(&mut self, page: &[u8]) -> Result<u64> {
        let mut writer = match self.run.take() {
            Some(run) => RunWriter::new(run, self.spiller.memory()),
            None => self.spiller.short_lived_writer(),
        };
        self.places.push((writer.run().end(), page.len()));
        writer.write(page)?;
        self.run = Some(writer.finish()?);
        Ok(self.places.len() as u64 - 1)
    }

    fn get(&self, key: u64) -> Result<Vec<u8>> {
        let (position, len) = self.places[key as usize];
        let mut page = vec![0; len];
        self.spiller.reader(self.run.clone().expect("a page was put"), position).read_exact(&mut page)?;
        Ok(page)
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
        self.0.lock().get(key.get()).map(Bytes::from).map_err(external)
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
