//! A run of frames in key order, with a sparse index.

use std::sync::Arc;

use brimful_memory::Result;
use brimful_storage::{Run, RunWriter};

use crate::frame;
use crate::short;

/// Keys that share more than this are not told apart by the index, so one task merges them.
pub(crate) const LONGEST_SEPARATOR: usize = 1024;

pub(crate) struct SortedRun {
    pub run: Arc<Run>,
    pub index: Index,
    /// The sum of the frames' lengths, which does not depend on the page size.
    pub bytes: u64,
    pub records: u64,
    pub largest_frame: usize,
}

/// Some of a run's blocks, each with a separator: no key before the block is above it, and none in it is below it.
#[derive(Default)]
pub(crate) struct Index {
    separators: Vec<u8>,
    entries: Vec<IndexEntry>,
}

#[derive(Clone, Copy)]
struct IndexEntry {
    position: u64,
    start: u32,
    end: u32,
}

impl Index {
    fn push(&mut self, separator: &[u8], position: u64) {
        let start = self.separators.len() as u32;
        self.separators.extend_from_slice(separator);
        self.entries.push(IndexEntry { position, start, end: self.separators.len() as u32 });
    }

    fn separator(&self, entry: &IndexEntry) -> &[u8] {
        &self.separators[entry.start as usize..entry.end as usize]
    }

    /// The separators, each with the position of its block.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&[u8], u64)> {
        self.entries.iter().map(|entry| (self.separator(entry), entry.position))
    }

    /// The position of a block before which all keys are below `key`.
    pub fn seek(&self, key: &[u8]) -> u64 {
        let below = self.entries.partition_point(|entry| self.separator(entry) < key);
        self.entries[..below].last().map_or(0, |entry| entry.position)
    }

    fn memory(&self) -> usize {
        self.separators.len() + size_of_val(&self.entries[..])
    }

    fn thinned(&self) -> Self {
        let mut half = Self::default();
        for (separator, position) in self.iter().skip(1).step_by(2) {
            half.push(separator, position);
        }
        half
    }
}

/// Takes frames in key order.
pub(crate) struct SortedWriter {
    writer: RunWriter,
    sorted: SortedRun,
    index_limit: usize,
    blocks: u64,
    /// One block in this many is indexed.
    stride: u64,
    last_frame: usize,
}

impl SortedWriter {
    pub fn new(writer: RunWriter, index_limit: usize) -> Self {
        let run = writer.run().clone();
        let sorted = SortedRun { run, index: Index::default(), bytes: 0, records: 0, largest_frame: 0 };
        Self { writer, sorted, index_limit, blocks: 0, stride: 1, last_frame: 0 }
    }

    /// Adds a frame whose key is `head` and then `key`.
    #[inline(always)]
    pub fn push<const N: usize>(&mut self, head: [u8; N], key: &[u8], value: &[u8]) -> Result<()> {
        let room = self.room(frame::len(N + key.len(), value.len()), &head, key)?;
        let (key_room, value_room) = frame::start(room, N + key.len(), value.len());
        key_room[..N].copy_from_slice(&head);
        short::copy(&mut key_room[N..], key);
        short::copy(value_room, value);
        Ok(())
    }

    /// Adds the frame that starts `bytes`.
    #[inline(always)]
    pub fn copy(&mut self, bytes: &[u8]) -> Result<()> {
        let bounds = frame::Bounds::of(bytes);
        short::copy(self.room(bounds.end, &[], &bytes[bounds.key..bounds.value])?, &bytes[..bounds.end]);
        Ok(())
    }

    #[inline(always)]
    fn room(&mut self, len: usize, head: &[u8], key: &[u8]) -> Result<&mut [u8]> {
        if !self.writer.has_room(len) {
            self.end_block(head, key)?;
        }
        self.last_frame = len;
        self.sorted.bytes += len as u64;
        self.sorted.records += 1;
        self.sorted.largest_frame = self.sorted.largest_frame.max(len);
        self.writer.append(len)
    }

    #[cold]
    fn end_block(&mut self, head: &[u8], key: &[u8]) -> Result<()> {
        let block = self.writer.block();
        if block.is_empty() {
            return Ok(());
        }
        let previous = frame::read(&block[block.len() - self.last_frame..]).0;
        let mut separator = [head, &key[..key.len().min(LONGEST_SEPARATOR + 1)]].concat();
        separator.truncate(short::common_prefix(previous, &separator) + 1);
        self.writer.end_compressible_block()?;
        self.blocks += 1;
        if self.blocks.is_multiple_of(self.stride) && separator.len() <= LONGEST_SEPARATOR {
            self.sorted.index.push(&separator, self.sorted.run.end());
            if self.sorted.index.memory() > self.index_limit {
                self.sorted.index = self.sorted.index.thinned();
                self.stride *= 2;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<SortedRun> {
        self.writer.finish()?;
        self.sorted.index.separators.shrink_to_fit();
        self.sorted.index.entries.shrink_to_fit();
        Ok(self.sorted)
    }
}
