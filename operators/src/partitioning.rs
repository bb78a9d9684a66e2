//! Cuts a shuffle into partitions of about equal size, by its runs' indexes.

use crate::bucket::BUCKET_BYTES;
use crate::ranges::hot_group;
use crate::{KeyRange, Runs};

/// Where a shuffle may be cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// Between any two keys.
    Anywhere,
    /// Between buckets, so that groups stay whole.
    Buckets,
    /// Also inside a group of the first shuffle, which is the side of a join that probes.
    HotGroups,
}

impl KeyRange {
    /// How many partitions suit `shuffles`: enough for `slots`, and long enough that seeking to them costs little.
    pub fn suitable_count(shuffles: &[&Runs], slots: usize) -> usize {
        const SMALLEST: u64 = 256 << 10;
        const MOST: u64 = 2048;
        let runs = || shuffles.iter().flat_map(|runs| &runs.runs);
        let total: u64 = runs().map(|sorted| sorted.bytes).sum();
        let seeking: u64 = runs().map(|sorted| sorted.bytes / (sorted.index.iter().len() as u64 + 1)).sum();
        let size = (12 * seeking).min(total / (2 * slots as u64)).max(SMALLEST);
        total.div_ceil(size).clamp(1, MOST) as usize
    }

    /// Up to `count` ranges that hold about equal parts of `shuffles` together.
    pub fn measure(shuffles: &[&Runs], count: usize, cut: Cut) -> Vec<Self> {
        // Each separator, with the bytes between it and the one before in its run.
        let mut samples: Vec<(&[u8], u64)> = Vec::new();
        let mut total = 0;
        for (side, sorted) in
            shuffles.iter().enumerate().flat_map(|(i, runs)| runs.runs.iter().map(move |run| (i, run)))
        {
            let mut previous = 0;
            for (separator, position) in sorted.index.iter() {
                let whole =
                    cut == Cut::Anywhere || cut == Cut::HotGroups && side == 0 && hot_group(separator).is_some();
                let len = if whole { separator.len() } else { separator.len().min(BUCKET_BYTES) };
                samples.push((&separator[..len], position - previous));
                previous = position;
            }
            total += sorted.run.end();
        }
        samples.sort_unstable();
        let mut bounds: Vec<Vec<u8>> = Vec::new();
        let mut below = 0;
        let mut reached = 0;
        for (separator, bytes) in samples {
            below += bytes;
            let part = u128::from(below) * count as u128 / u128::from(total);
            if part > reached && separator > bounds.last().map_or(&[][..], |last| last) {
                bounds.push(separator.into());
                reached = part;
            }
        }
        Self::between(bounds)
    }
}
