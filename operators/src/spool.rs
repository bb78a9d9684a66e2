//! The values of one group, held so that they can be read any number of times.

use std::sync::Arc;

use brimful_memory::{Page, Reservation, Result, Sizing, TaskMemory};
use brimful_storage::{Disk, Run, RunReader, RunWriter};
use bytes::Bytes;

use crate::{Merge, Runs, frame, short};

/// A page of values, and a run for those that do not fit in it. One key's values may exceed the budget.
pub struct Spool {
    disk: Arc<Disk>,
    page: Page,
    filled: usize,
    overflow: Option<Arc<Run>>,
    len: u64,
    _memory: Reservation,
}

impl Spool {
    /// What a spool for the groups of `runs` takes from its task's first grant.
    pub fn memory(sizing: &Sizing, runs: &Runs) -> usize {
        sizing.page + RunWriter::memory(sizing.page, runs.largest_frame())
    }

    /// An empty spool for the groups of `runs`.
    pub fn new(task: &TaskMemory, disk: &Arc<Disk>, runs: &Runs) -> Result<Self> {
        let memory = task.set_aside("group", Self::memory(task.sizing(), runs))?;
        let page = task.page(task.sizing().page)?;
        Ok(Self { disk: disk.clone(), page, filled: 0, overflow: None, len: 0, _memory: memory })
    }

    /// Replaces the content with the values of `group` at the front of `merge`, which it passes.
    #[inline]
    pub fn fill(&mut self, merge: &mut Merge, group: &[u8]) -> Result<()> {
        (self.filled, self.overflow, self.len) = (0, None, 0);
        let mut overflow = None;
        while let Some((_, value)) = merge.current().filter(|(key, _)| short::starts_with(key, group)) {
            let len = frame::len(0, value.len());
            let room = match self.page.get_mut(self.filled..self.filled + len) {
                Some(room) if overflow.is_none() => {
                    self.filled += len;
                    room
                }
                _ => overflow.get_or_insert_with(|| RunWriter::short_lived(&self.disk)).append(len)?,
            };
            frame::write(room, &[], value);
            self.len += 1;
            merge.advance()?;
        }
        self.overflow = overflow.map(RunWriter::finish).transpose()?;
        Ok(())
    }

    /// The number of values.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are no values.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Reads the values from the first. Callers may keep several readers, so each copies its block to the heap.
    #[inline]
    pub fn reader(&self) -> SpoolReader<'_> {
        self.read_with(RunReader::unreserved)
    }

    /// The same for the only reader, whose block the spool's memory covers.
    #[inline]
    pub(crate) fn sole_reader(&mut self) -> SpoolReader<'_> {
        self.read_with(RunReader::new)
    }

    #[inline]
    fn read_with(&self, open: fn(Arc<Run>) -> RunReader) -> SpoolReader<'_> {
        SpoolReader {
            first: &self.page[..self.filled],
            overflow: self.overflow.clone().map(|run| (open(run), Bytes::new(), 0)),
        }
    }
}

/// A place in a [`Spool`].
pub struct SpoolReader<'a> {
    first: &'a [u8],
    /// With the current block, and how much of it has been read.
    overflow: Option<(RunReader, Bytes, usize)>,
}

impl SpoolReader<'_> {
    /// Lends the next value.
    #[inline]
    pub fn next_value(&mut self) -> Result<Option<&[u8]>> {
        if let Some((_, value)) = frame::take(&mut self.first) {
            return Ok(Some(value));
        }
        let Some((reader, block, read)) = &mut self.overflow else { return Ok(None) };
        if *read == block.len() {
            *block = Bytes::new();
            (*block, *read) = (reader.next_block()?.unwrap_or_default(), 0);
        }
        let mut rest = &block[*read..];
        let value = frame::take(&mut rest).map(|(_, value)| value);
        *read = block.len() - rest.len();
        Ok(value)
    }
}
