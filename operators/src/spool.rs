//! The values of one group, held so that they can be read any number of times.

use std::sync::Arc;

use brimful_memory::{Need, Page, Result, Sizing, TaskMemory};
use brimful_storage::{Disk, Run, RunReader, RunWriter, Spiller};
use bytes::Bytes;

use crate::{GroupedKey, Merge, frame, short};

/// A page of values, and a run for those that do not fit in it. One key's values may exceed the budget.
pub struct Spool {
    page: Page,
    filled: usize,
    overflow: Option<Arc<Run>>,
    len: u64,
    spiller: Spiller,
}

impl Spool {
    /// What [`Spool::new`] reserves.
    pub fn needs(sizing: &Sizing) -> [Need; 2] {
        [Self::need(sizing), Spiller::need(sizing)]
    }

    fn need(sizing: &Sizing) -> Need {
        Need::new("group", sizing.page)
    }

    /// An empty spool.
    pub fn new(task: &TaskMemory, disk: &Arc<Disk>) -> Result<Self> {
        let need = Self::need(task.sizing());
        let page = task.reserve(need)?.page(need.bytes)?;
        Ok(Self { page, filled: 0, overflow: None, len: 0, spiller: Spiller::new(task, disk)? })
    }

    /// Replaces the content with the values of `group` at the front of `merge`, which it passes.
    #[inline]
    pub fn fill(&mut self, merge: &mut Merge, group: &[u8]) -> Result<()> {
        self.fill_with(merge, group, |_| &[])
    }

    /// The same for whichever group is next, whose keys are [`GroupedKey`]s. Returns `false` if there is none, and
    /// else makes `group` the start of those keys.
    #[inline]
    pub fn fill_next(&mut self, merge: &mut Merge, group: &mut Vec<u8>) -> Result<bool> {
        let Some((key, _)) = merge.current() else { return Ok(false) };
        GroupedKey::of(key).group.clone_into(group);
        self.fill(merge, group).map(|()| true)
    }

    /// [`Spool::fill`], in which each value keeps the part of its key that `kept` gives.
    #[inline]
    pub(crate) fn fill_with(&mut self, merge: &mut Merge, group: &[u8], kept: impl Fn(&[u8]) -> &[u8]) -> Result<()> {
        self.filled = 0;
        self.overflow = None;
        self.len = 0;
        let mut overflow = None;
        while let Some((key, value)) = merge.current().filter(|(key, _)| short::starts_with(key, group)) {
            let key = kept(key);
            let len = frame::len(key.len(), value.len());
            let room = match self.page.get_mut(self.filled..self.filled + len) {
                Some(room) if overflow.is_none() => {
                    self.filled += len;
                    room
                }
                _ => overflow.get_or_insert_with(|| self.spiller.short_lived_writer()).append(len)?,
            };
            frame::write(room, key, value);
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
        self.read_with(|run| self.spiller.reader(run, 0))
    }

    #[inline]
    fn read_with(&self, open: impl FnOnce(Arc<Run>) -> RunReader) -> SpoolReader<'_> {
        SpoolReader {
            first: &self.page[..self.filled],
            overflow: self.overflow.clone().map(|run| (open(run), Bytes::new(), 0)),
        }
    }
}

/// A place in a [`Spool`].
#[derive(Clone)]
pub struct SpoolReader<'a> {
    first: &'a [u8],
    /// With the current block, and how much of it has been read.
    overflow: Option<(RunReader, Bytes, usize)>,
}

impl SpoolReader<'_> {
    /// Lends the next value.
    #[inline]
    pub fn next_value(&mut self) -> Result<Option<&[u8]>> {
        Ok(self.next_frame()?.map(|(_, value)| value))
    }

    #[inline]
    pub(crate) fn next_frame(&mut self) -> Result<Option<(&[u8], &[u8])>> {
        if let Some(frame) = frame::take(&mut self.first) {
            return Ok(Some(frame));
        }
        let Some((reader, block, read)) = &mut self.overflow else { return Ok(None) };
        if *read == block.len() {
            *block = Bytes::new();
            *block = reader.next_block()?.unwrap_or_default();
            *read = 0;
        }
        let mut rest = &block[*read..];
        let frame = frame::take(&mut rest);
        *read = block.len() - rest.len();
        Ok(frame)
    }
}
