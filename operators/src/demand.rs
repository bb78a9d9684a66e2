//! How much memory an aggregate would have needed never to spill.
//!
//! The sum of its spills says little, since a key may be in every one. So the distinct keys are estimated from the
//! lowest hashes, which a run has at its front.

use crate::hash_index::HashIndex;
use crate::key_hash;

/// The estimate's error is about one over the root of this.
const HASHES_KEPT: usize = 2048;

#[derive(Default)]
pub(crate) struct Demand {
    /// In ascending order.
    lowest_hashes: Vec<u64>,
    entries: u64,
    /// The memory of all runs.
    held: u64,
    /// The part of it for states that grew, which one table would have had to hold too.
    grown: u64,
}

impl Demand {
    /// Notes a run that was held in this many bytes, and whose keys are in bucket order.
    pub fn add_run<'a>(&mut self, held: u64, keys: impl ExactSizeIterator<Item = &'a [u8]>) {
        self.entries += keys.len() as u64;
        self.held += held;
        let highest = self.lowest_hashes.get(HASHES_KEPT - 1).copied().unwrap_or(u64::MAX);
        self.lowest_hashes.extend(keys.take(HASHES_KEPT).map(key_hash).take_while(|&hash| hash <= highest));
        self.lowest_hashes.sort();
        self.lowest_hashes.dedup();
        self.lowest_hashes.truncate(HASHES_KEPT);
    }

    pub fn add_growth(&mut self, bytes: usize) {
        self.grown += bytes as u64;
    }

    fn keys(&self) -> u64 {
        let Some(&highest) = self.lowest_hashes.get(HASHES_KEPT - 1) else { return self.lowest_hashes.len() as u64 };
        let estimate = u64::MAX / (highest / HASHES_KEPT as u64).max(1);
        // An estimate this near to the entries is within its own error of them.
        if estimate * 20 > self.entries * 19 { self.entries } else { estimate }
    }

    /// Whether few keys came back after a spill, so that a task with half the input would need half the memory.
    pub fn keys_are_unique(&self) -> bool {
        self.keys() * 10 > self.entries * 9
    }

    /// What one state for each key takes.
    pub fn states(&self) -> u64 {
        let grown = self.grown.min(self.held);
        grown + ((self.held - grown) as f64 * self.keys() as f64 / self.entries.max(1) as f64) as u64
    }

    /// The same with a [`HashIndex`]. That doubles when it is half full, or else is filled to three quarters.
    pub fn indexed_states(&self, slots: usize) -> u64 {
        let keys = self.keys().max(1);
        // The estimate has its error, and of keys that tasks share out this one may get more next time.
        let likely_most = keys + keys / if slots > 1 && self.keys_are_unique() { 8 } else { 25 };
        let bits =
            (likely_most * 4 / 3).next_power_of_two().ilog2().clamp(HashIndex::FEWEST_BITS, HashIndex::MOST_BITS);
        let index = HashIndex::memory(bits) as u64;
        let states_at_load =
            |load: f64| (self.states() as f64 * (load * (1u64 << bits) as f64 / keys as f64).min(1.0)) as u64;
        let states = states_at_load(0.75);
        let least = (states + index).max(states_at_load(0.25) + index * 3 / 2);
        // With room to double once more, it does so, and then needs room for its other states beside the larger index.
        let doubling = states_at_load(0.5) + 3 * index;
        if bits < HashIndex::MOST_BITS && doubling < least + least / 8 { states + 2 * index } else { least }
    }
}
