//! Records on their way into the hash aggregate. They wait for each other, so that their cache misses overlap.

use brimful_memory::{PageTable, Result};

use crate::fetch::{LOOK_AHEAD, fetch_group};
use crate::hash_index::HashIndex;
use crate::short;

/// A batch of short keys stays in the processor's first cache.
const MOST_RECORDS: usize = 512;
const MOST_BYTES: usize = 24 << 10;

#[derive(Default)]
pub(crate) struct Batch {
    /// The keys and first states, one after the other.
    bytes: Vec<u8>,
    records: Vec<Waiting>,
}

struct Waiting {
    bucket: u32,
    key: usize,
    state: usize,
}

impl Batch {
    /// Adds a record whose state `start` appends.
    #[inline(always)]
    pub fn push(&mut self, bucket: u32, key: &[u8], start: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        short::append(&mut self.bytes, key);
        let filled = self.bytes.len();
        start(&mut self.bytes)?;
        self.records.push(Waiting { bucket, key: key.len(), state: self.bytes.len() - filled });
        Ok(())
    }

    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.records.len() == MOST_RECORDS || self.bytes.len() > MOST_BYTES
    }

    /// Starts loading the slots of the records from `far` on, and the frames that nearer ones' slots, which are loaded
    /// by now, point to.
    #[inline(never)]
    pub fn fetch(&self, far: usize, index: &HashIndex, pages: &PageTable) {
        let from = |first: usize| self.records.get(first..).unwrap_or_default();
        let near = from(far.wrapping_sub(LOOK_AHEAD));
        let len = near.first().map_or(0, |record| record.key + record.state + 8);
        fetch_group(near, |record| pages.locate(index.likely(record.bucket).address()), len);
        fetch_group(from(far), |record| index.locate(record.bucket), HashIndex::LIKELY_BYTES - 1);
    }

    /// Each record's bucket, key and state.
    #[inline(always)]
    pub fn records(&self) -> impl Iterator<Item = (u32, &[u8], &[u8])> {
        let mut rest = &self.bytes[..];
        self.records.iter().map(move |record| {
            let (key, state);
            (key, rest) = rest.split_at(record.key);
            (state, rest) = rest.split_at(record.state);
            (record.bucket, key, state)
        })
    }

    pub fn clear(&mut self) {
        self.records.clear();
        self.bytes.clear();
        self.bytes.shrink_to(2 * MOST_BYTES);
    }
}
