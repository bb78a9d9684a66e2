//! A prepared dataset: partitions, and how to compute one.

use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{Compact, Key, ReadKey};
use serde::{Deserialize, Serialize};

use super::Task;
use super::deep::Deep;

/// Where records go. Those of an `Rdd<T>` are keys whose value is `()`.
pub(crate) type Sink<'a, K, V> = &'a mut dyn FnMut(&K, &V) -> Result<()>;

type Compute<K, V> = dyn Fn(&Task<'_>, Part, Sink<'_, K, V>) -> Result<bool> + Send + Sync;

pub(crate) struct Feed<K: ?Sized, V: ?Sized> {
    pub shape: Shape,
    compute: Deep<Arc<Compute<K, V>>>,
}

/// What a stage must know of a feed.
#[derive(Clone)]
pub(crate) struct Shape {
    /// Where the records come from.
    pub origin: Arc<str>,
    pub segments: Arc<[Segment]>,
    /// What computing a partition takes from a task's first grant.
    pub memory: usize,
    /// The same for the tables of broadcast joins, which a task keeps from one partition to the next.
    pub tables: usize,
    /// The largest record that a shuffle gives. Its copies take from the first grant too.
    pub largest_record: usize,
    /// The usual size of a partition, if it has been measured.
    pub partition_bytes: u64,
    /// The number of steps that a record passes.
    pub depth: usize,
    /// Whether a partition can be computed twice.
    pub repeatable: bool,
    /// The numbers of the shuffles that it reads, on a cluster.
    pub shuffles: Arc<[usize]>,
}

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
    /// The user or the data did.
    Chosen,
    /// The engine measured a shuffle, so it depends on the budget.
    Measured,
}

/// A partition.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Part {
    pub segment: u32,
    pub index: u32,
}

impl Part {
    pub fn number(self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.index)
    }
}

/// A record's place in a dataset. Positions order as the records do, at every budget; they are not consecutive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    pub(crate) part: Part,
    pub(crate) ordinal: u64,
}

impl Position {
    pub(crate) fn first_of(part: Part) -> Self {
        Self { part, ordinal: 0 }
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
        u128::from(self.part.number()) << 64 | u128::from(self.ordinal)
    }
}

impl Key for Position {
    #[inline(always)]
    fn write_key(&self, out: &mut Vec<u8>, last: bool) {
        (Compact(self.part.segment.into()), Compact(self.part.index.into()), Compact(self.ordinal))
            .write_key(out, last);
    }
}

impl ReadKey for Position {
    fn read_key(bytes: &mut &[u8], last: bool) -> Option<Self> {
        let (Compact(segment), Compact(index), Compact(ordinal)) = ReadKey::read_key(bytes, last)?;
        Some(Self { part: Part { segment: segment.try_into().ok()?, index: index.try_into().ok()? }, ordinal })
    }
}

impl Shape {
    /// The shape of a source or a shuffle with one segment.
    pub fn new(origin: &str, parts: Option<u32>, split: Split, memory: usize) -> Self {
        let segments = [Segment { parts, split }].into();
        Self {
            origin: origin.into(),
            segments,
            memory,
            tables: 0,
            largest_record: 0,
            partition_bytes: 0,
            depth: 1,
            repeatable: true,
            shuffles: [].into(),
        }
    }

    /// The shape after a step that takes `memory`.
    pub fn then(&self, memory: usize) -> Self {
        Self { memory: self.memory + memory, depth: self.depth + 1, ..self.clone() }
    }

    pub fn partitions(&self) -> Option<u64> {
        self.segments.iter().map(|segment| segment.parts.map(u64::from)).sum()
    }
}

impl<K: ?Sized, V: ?Sized> Feed<K, V> {
    pub fn new(
        shape: Shape,
        compute: impl Fn(&Task<'_>, Part, Sink<'_, K, V>) -> Result<bool> + Send + Sync + 'static,
    ) -> Self {
        Self { shape, compute: (Arc::new(compute) as Arc<Compute<K, V>>).into() }
    }

    /// Pushes a partition's records to `sink`. Returns `false` if the partition is past the end of a stream.
    #[inline]
    pub fn compute(&self, task: &Task<'_>, part: Part, sink: Sink<'_, K, V>) -> Result<bool> {
        (self.compute)(task, part, sink)
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Feed<K, V> {
    fn clone(&self) -> Self {
        Self { shape: self.shape.clone(), compute: self.compute.clone() }
    }
}
