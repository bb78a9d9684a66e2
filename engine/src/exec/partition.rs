//! Partitions, and the positions of records in them.

use std::ops::Range;

use brimful_memory::{Error, Result};
use brimful_operators::{Compact, Key, ReadKey};
use serde::{Deserialize, Serialize};

/// The most partitions that can be asked for.
pub(crate) const MOST_PARTITIONS: usize = 65_536;

pub(crate) fn check_partitions(count: usize) -> Result<u32> {
    match count {
        1..=MOST_PARTITIONS => Ok(count as u32),
        _ => Err(Error::setting(format!("the number of partitions must be from 1 to {MOST_PARTITIONS}, not {count}"))),
    }
}

/// Some of a pipeline's partitions: a range for each segment.
pub(crate) type Share = Vec<Range<u32>>;

/// Consecutive partitions from one file, shuffle or collection.
#[derive(Clone, Copy)]
pub(crate) struct Segment {
    /// Not known for a stream.
    pub parts: Option<u32>,
    pub split: Split,
}

/// What decided where a segment's partitions end.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Split {
    /// The engine cut an input into small pieces, the same at every budget.
    Pieces,
    /// It put such pieces together, and [`Task::piece`](super::Task::piece) says which one a record is from.
    Bundles,
    /// The user or the data did.
    Chosen,
    /// The engine measured a shuffle, so it depends on the budget.
    Measured,
}

/// A partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Partition {
    pub segment: u32,
    pub index: u32,
}

impl Partition {
    pub fn number(self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.index)
    }
}

/// A record's place in a dataset. Positions order as the records do, at every budget; they are not consecutive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub(crate) partition: Partition,
    pub(crate) ordinal: u64,
}

impl Position {
    pub(crate) fn first_of(partition: Partition) -> Self {
        Self { partition, ordinal: 0 }
    }

    /// Returns this position, and moves on.
    #[inline(always)]
    pub(crate) fn take(&mut self) -> Self {
        self.ordinal += 1;
        Self { ordinal: self.ordinal - 1, ..*self }
    }

    /// The position as a number that orders the same.
    #[inline]
    pub fn to_bits(self) -> u128 {
        u128::from(self.partition.number()) << 64 | u128::from(self.ordinal)
    }
}

impl Key for Position {
    #[inline(always)]
    fn write_key(&self, out: &mut Vec<u8>, last: bool) {
        (Compact(self.partition.segment.into()), Compact(self.partition.index.into()), Compact(self.ordinal))
            .write_key(out, last);
    }
}

impl ReadKey for Position {
    fn read_key(bytes: &mut &[u8], last: bool) -> Option<Self> {
        let (Compact(segment), Compact(index), Compact(ordinal)) = ReadKey::read_key(bytes, last)?;
        Some(Self {
            partition: Partition { segment: segment.try_into().ok()?, index: index.try_into().ok()? },
            ordinal,
        })
    }
}
