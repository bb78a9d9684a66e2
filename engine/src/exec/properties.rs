//! What a stage must know of a pipeline.

use std::sync::Arc;

use brimful_memory::Need;
use brimful_operators::KeyRange;

use super::partition::{Segment, Share, Split};

#[derive(Clone)]
pub(crate) struct Properties {
    /// Where the records come from.
    pub origin: Arc<str>,
    pub segments: Arc<[Segment]>,
    /// The sum of the needs that computing a partition reserves.
    needs: usize,
    /// The part of them for the blocks of merges.
    pub merges: usize,
    /// The part that operators of a query have counted as their own.
    pub measured_needs: usize,
    /// The size of the join tables that it probes.
    pub tables: usize,
    /// For each join that its records have passed and that a large budget would stream, the size of its whole table.
    pub whole_tables: Vec<u64>,
    /// If its stage probes the last of those, the share of its rows that the table does not settle.
    pub unsettled: Option<f64>,
    /// The largest record that a shuffle gives.
    pub largest_record: usize,
    /// The usual size of a partition, if it has been measured.
    pub partition_bytes: u64,
    /// About how many bytes the files have that it reads, where it reads no shuffle.
    pub source_bytes: u64,
    /// The number of steps that a record passes.
    pub depth: usize,
    /// Whether a partition can be computed twice.
    pub repeatable: bool,
    /// The shuffles that it reads, by the numbers that the deployment gave them.
    pub shuffles: Arc<[usize]>,
    /// The range of buckets that each partition is read from, if it reads one shuffle that is cut so.
    pub buckets: Option<Arc<[KeyRange]>>,
}

fn total(needs: &[Need]) -> usize {
    needs.iter().map(|need| need.bytes).sum()
}

impl Properties {
    /// Those of a source or a shuffle that reserves `needs`.
    pub fn new(origin: &str, segments: impl IntoIterator<Item = Segment>, needs: &[Need]) -> Self {
        Self {
            origin: origin.into(),
            segments: segments.into_iter().collect(),
            needs: total(needs),
            merges: 0,
            measured_needs: 0,
            tables: 0,
            whole_tables: Vec::new(),
            unsettled: None,
            largest_record: 0,
            partition_bytes: 0,
            source_bytes: 0,
            depth: 1,
            repeatable: true,
            shuffles: [].into(),
            buckets: None,
        }
    }

    /// The same with one segment of `count` partitions that do not depend on the budget.
    pub fn chosen(origin: &str, count: u32, needs: &[Need]) -> Self {
        Self::new(origin, [Segment { parts: Some(count), split: Split::Chosen }], needs)
    }

    /// Those after a step that reserves `needs`.
    pub fn then(&self, needs: &[Need]) -> Self {
        Self { needs: self.needs + total(needs), depth: self.depth + 1, ..self.clone() }
    }

    /// Those after a step that probes a join's table, which counts as so many `bytes`.
    pub fn then_probing(&self, bytes: usize) -> Self {
        Self { tables: self.tables + bytes, ..self.then(&[]) }
    }

    /// Those of pipelines that follow each other. A task is in one at a time.
    pub fn union(all: &[Self]) -> Self {
        let most = |of: fn(&Self) -> usize| all.iter().map(of).max().unwrap_or(0);
        Self {
            origin: "union".into(),
            segments: all.iter().flat_map(|one| one.segments.iter().copied()).collect(),
            needs: most(|one| one.needs),
            merges: most(|one| one.merges),
            measured_needs: most(|one| one.measured_needs),
            tables: all.iter().map(|one| one.tables).sum(),
            whole_tables: all.iter().flat_map(|one| one.whole_tables.iter().copied()).collect(),
            unsettled: None,
            largest_record: most(|one| one.largest_record),
            partition_bytes: most(|one| one.partition_bytes as usize) as u64,
            source_bytes: all.iter().map(|one| one.source_bytes).fold(0, u64::saturating_add),
            depth: most(|one| one.depth) + 1,
            repeatable: all.iter().all(|one| one.repeatable),
            shuffles: all.iter().flat_map(|one| one.shuffles.iter().copied()).collect(),
            buckets: None,
        }
    }

    pub fn with_segments(&self, segments: impl IntoIterator<Item = Segment>) -> Self {
        Self { segments: segments.into_iter().collect(), ..self.then(&[]) }
    }

    pub fn first_grant(&self) -> Need {
        Need::new("one task", self.needs)
    }

    pub fn partitions(&self) -> Option<u64> {
        self.segments.iter().map(|segment| segment.parts.map(u64::from)).sum()
    }

    pub fn all_partitions(&self) -> Share {
        self.segments.iter().map(|segment| 0..segment.parts.unwrap_or(u32::MAX)).collect()
    }
}
