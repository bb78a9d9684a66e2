//! Cuts a shuffle into partitions of about equal size, by its runs' indexes.

use brimful_memory::ShufflePointer;

use crate::bucket::{BUCKET_BYTES, bucket_bytes};
use crate::{GroupedKey, Runs};

/// The keys from `start` up to, but without, `end`. The default is all keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyRange {
    /// The lowest key in the range.
    pub start: Vec<u8>,
    /// The lowest key above the range, if there is one.
    pub end: Option<Vec<u8>>,
}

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
    /// The ranges that ascending `bounds` cut all keys into.
    pub fn between(bounds: impl IntoIterator<Item = Vec<u8>>) -> Vec<Self> {
        let mut ranges = Vec::new();
        let mut start = Vec::new();
        for bound in bounds {
            ranges.push(Self { start: std::mem::replace(&mut start, bound.clone()), end: Some(bound) });
        }
        ranges.push(Self { start, end: None });
        ranges
    }

    /// `count` equal ranges of buckets.
    pub fn of_buckets(count: usize) -> Vec<Self> {
        let first_bucket = |i: u64| (i << ShufflePointer::BUCKET_BITS) / count as u64;
        Self::between((1..count as u64).map(|i| bucket_bytes(first_bucket(i) as u32).into()))
    }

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
        let (mut bounds, mut below, mut reached) = (Vec::<Vec<u8>>::new(), 0, 0);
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

    /// The group that this range's start cuts in two, if it was cut by [`Cut::HotGroups`].
    pub fn split_group(&self) -> Option<&[u8]> {
        hot_group(&self.start)
    }

    /// The least range of whole groups that covers this one.
    pub fn of_whole_groups(&self) -> Self {
        // What follows a group is a position, and none starts with this byte.
        let above = |end: &Vec<u8>| hot_group(end).map_or_else(|| end.clone(), |group| [group, &[u8::MAX]].concat());
        Self { start: self.split_group().unwrap_or(&self.start).into(), end: self.end.as_ref().map(above) }
    }
}

/// A separator is only longer than its group if that group has records on both sides of it.
pub(crate) fn hot_group(separator: &[u8]) -> Option<&[u8]> {
    GroupedKey::parse(separator).map(|key| key.group).filter(|group| group.len() < separator.len())
}
