//! How much memory a hash aggregate would have needed never to spill.
//!
//! The sum of its spills says little, since a key may be in every one. So the distinct keys are estimated from the
//! lowest hashes, which a run has at its front.

use std::collections::BTreeSet;

use crate::hash_index::HashIndex;
use crate::key_hash;

/// The estimate's error is about one over the root of this.
const HASHES_KEPT: usize = 512;

#[derive(Default)]
pub(crate) struct Demand {
    lowest_hashes: BTreeSet<u64>,
    entries: u64,
    /// The pages of all runs.
    held: u64,
    /// The part of them for states that grew, which one table would have had to hold too.
    grown: u64,
}

impl Demand {
    /// Notes a run that was held in this many bytes of pages, and whose keys are in bucket order.
    pub fn add_run<'a>(&mut self, held: u64, keys: impl ExactSizeIterator<Item = &'a [u8]>) {
        self.entries += keys.len() as u64;
        self.held += held;
        self.lowest_hashes.extend(keys.take(HASHES_KEPT).map(key_hash));
        while self.lowest_hashes.len() > HASHES_KEPT {
            self.lowest_hashes.pop_last();
        }
    }

    pub fn add_growth(&mut self, state: usize) {
        self.grown += state.next_power_of_two() as u64;
    }

    fn keys(&self) -> u64 {
        match self.lowest_hashes.last() {
            Some(&highest) if self.lowest_hashes.len() == HASHES_KEPT => {
                (u64::MAX / (highest / HASHES_KEPT as u64).max(1)).min(self.entries)
            }
            _ => self.lowest_hashes.len() as u64,
        }
    }

    /// Whether few keys came back after a spill, so that a task with half the input would need half the memory.
    pub fn keys_are_unique(&self) -> bool {
        self.keys() * 10 > self.entries * 9
    }

    pub fn bytes(&self) -> u64 {
        let grown = self.grown.min(self.held);
        let frames = (self.held - grown) as f64 * self.keys() as f64 / self.entries.max(1) as f64;
        let bits = (2 * self.keys()).next_power_of_two().ilog2().clamp(HashIndex::FEWEST_BITS, HashIndex::MOST_BITS);
        frames as u64 + grown + HashIndex::memory(bits) as u64
    }
}
