//! The sorted runs of a shuffle, for reading.

use std::sync::Arc;

use brimful_memory::{Need, Reservation, Result, TaskMemory};

use crate::overflow::Overflow;
use crate::sorted_run::SortedRun;
use crate::{KeyRange, Merge};

/// Sorted runs that are read as one. Their memory and disk space are freed on drop.
#[derive(Default)]
pub struct Runs {
    pub(crate) runs: Vec<SortedRun>,
    pub(crate) large: Option<LargeRecords>,
}

/// What a shuffle keeps outside its runs.
#[derive(Clone)]
pub(crate) struct LargeRecords {
    pub overflow: Arc<Overflow>,
    pub bytes: u64,
    pub longest: usize,
    /// The memory for the two blocks of it that a merge may hold.
    pub blocks: usize,
}

impl Runs {
    /// The number of runs.
    pub fn count(&self) -> usize {
        self.runs.len()
    }

    /// The size of all records as frames. It depends on the data alone.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(|sorted| sorted.bytes).sum::<u64>() + self.large.as_ref().map_or(0, |large| large.bytes)
    }

    /// The number of records.
    pub fn records(&self) -> u64 {
        self.runs.iter().map(|sorted| sorted.records).sum()
    }

    /// The size of the largest record as a frame.
    pub fn largest_record(&self) -> usize {
        let frames = self.runs.iter().map(|sorted| sorted.largest_frame);
        frames.chain(self.large.as_ref().map(|large| large.longest)).max().unwrap_or(0)
    }

    pub(crate) fn largest_block(&self) -> usize {
        self.runs.iter().map(|sorted| sorted.run.largest_block()).max().unwrap_or(0)
    }

    /// What [`Runs::open`] reserves: a block for each run.
    pub fn need(&self) -> Need {
        let blocks: usize = self.runs.iter().map(|sorted| sorted.run.largest_block()).sum();
        Need::new("merge", blocks + self.large.as_ref().map_or(0, |large| large.blocks))
    }

    /// Starts reading a range of keys.
    pub fn open(&self, task: &TaskMemory, range: &KeyRange) -> Result<Merge> {
        let mut merge = self.open_frames(task.reserve(self.need())?, range)?;
        merge.load_large()?;
        Ok(merge)
    }

    pub(crate) fn open_frames(&self, memory: Reservation, range: &KeyRange) -> Result<Merge> {
        Merge::of_frames(memory, &self.runs, self.large.as_ref().map(|large| large.overflow.clone()), range)
    }

    /// Frees the blocks that hold only keys below `key`, which nobody will read again.
    pub fn release_below(&self, key: &[u8]) {
        for sorted in &self.runs {
            sorted.run.release_before(sorted.index.seek(key));
        }
    }
}
