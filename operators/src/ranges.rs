//! Ranges of keys, which are the partitions of a shuffle.

use brimful_memory::ShufflePointer;

use crate::GroupedKey;
use crate::bucket::bucket_bytes;

/// The keys from `start` up to, but without, `end`. The default is all keys.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KeyRange {
    /// The lowest key in the range.
    pub start: Vec<u8>,
    /// The lowest key above the range, if there is one.
    pub end: Option<Vec<u8>>,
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

    /// The group that this range's start cuts in two, if it was cut by [`Cut::HotGroups`](crate::Cut::HotGroups).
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
