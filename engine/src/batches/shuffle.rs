//! The shuffles of batches.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use brimful_formats::Batch;
use brimful_memory::{Need, Result, Sizing};
use brimful_operators::{Aggregate, Cut, HashAggregate, Key, Sorter, merge_states, start_listed_key};

use super::Batches;
use crate::exec::{Exchange, Pipeline, Reads, ShuffleOutput, Shuffled, StepKind};
use crate::ops::read_sorted;
use crate::{PairRdd, Position, Shared};

/// Takes the rows of one batch into a sort.
pub struct RowSorter<'a> {
    /// The position of the batch's first row, by which a key can keep the order of ties.
    pub first: Position,
    /// The task's sorter.
    pub sorter: &'a mut Sorter,
}

/// What a grouping takes besides its states.
#[derive(Clone, Copy, Default)]
pub struct Grouping {
    /// Whether its groups may have lists.
    pub has_lists: bool,
    /// The heap that each task holds while it makes groups, and again while it reads their lists.
    pub heap: usize,
}

/// Takes the rows of one batch into their groups. A group has a state, and may have a list that is too long for one.
pub struct Groups<'a, A> {
    /// The position of the batch's first row.
    pub first: Position,
    /// The task's table. While it is borrowed it cannot spill, so nothing may be listed meanwhile.
    pub table: &'a RefCell<HashAggregate<[u8], A>>,
    /// This task's part of the [heap](Grouping::heap) of the one that reads a list, which all tasks have added to.
    pub share_of_reader: usize,
    lists: Option<&'a RefCell<Sorter>>,
    key: &'a mut Vec<u8>,
}

impl<A> Groups<'_, A> {
    /// Adds an entry to the list of a `group`, which must also be given a state. It is read back after that state,
    /// in the order of the entries' keys, and under the group's key followed by its own.
    #[inline(always)]
    pub fn list(&mut self, group: &[u8], key: &(impl Key + ?Sized), value: &[u8]) -> Result<()> {
        start_listed_key(self.key, group);
        key.write_key(self.key, true);
        self.lists.expect("lists were announced").borrow_mut().insert(self.key, value)
    }
}

impl Position {
    /// The position of a later record of the same partition.
    #[inline(always)]
    pub fn plus(self, records: usize) -> Self {
        Self { ordinal: self.ordinal + records as u64, ..self }
    }
}

impl Exchange<'_> {
    /// What [`Exchange::sort`] is to records.
    pub(super) fn sort_batches(
        self,
        pipeline: Pipeline<Batch, ()>,
        insert: impl Fn(&Batch, RowSorter<'_>) -> Result<()> + Sync,
    ) -> Result<ShuffleOutput> {
        self.run(&pipeline.properties, &Sorter::needs(self.job.sizing()), &|task, shuffle| {
            let sorter = Sorter::new(&task.memory, shuffle)?;
            task.each_partition(|partition| {
                let mut first = Position::first_of(partition);
                pipeline.drain_batches(task, partition, |batch| {
                    insert(batch, RowSorter { first, sorter: &mut sorter.borrow_mut() })?;
                    first = first.plus(batch.len);
                    Ok(())
                })
            })?;
            sorter.borrow_mut().finish()
        })
    }
}

impl Batches {
    /// The frames that `insert` makes of the batches, in the order of their keys, or the first `limit` of them.
    pub fn sort(
        &self,
        limit: Option<u64>,
        insert: impl Fn(&Batch, RowSorter<'_>) -> Result<()> + Shared,
    ) -> PairRdd<[u8], [u8]> {
        PairRdd(self.rdd().0.derive("sort", StepKind::Shuffle, move |parent, job, reads| {
            let pipeline = parent.prepare(job, Reads::Once)?;
            let exchange = Exchange { limit, ..Exchange::new(job, "sort", Cut::Anywhere) };
            let runs = exchange.sort_batches(pipeline, &insert)?;
            Ok(read_sorted(exchange, runs, reads, |key, value, sink| sink(key, value)))
        }))
    }

    /// The key and the merged state of each group, followed by its list if it has one. No key may start with
    /// another. Each task gives its batches to a closure that `start` makes, and last of all one without rows.
    pub fn group<A, F>(
        &self,
        aggregate: Arc<A>,
        Grouping { has_lists, heap }: Grouping,
        start: impl Fn(&Sizing) -> F + Shared,
    ) -> PairRdd<[u8], [u8]>
    where
        A: Aggregate<[u8]>,
        F: FnMut(&Batch, &mut Groups<'_, A>) -> Result<()>,
    {
        const NAME: &str = "combine_by_key";
        PairRdd(self.rdd().0.derive(NAME, StepKind::Shuffle, move |parent, job, reads| {
            let pipeline = parent.prepare(job, Reads::Once)?;
            let heap = Need::new("the groups of a task", heap);
            let mut needs = [&HashAggregate::<[u8], A>::needs(job.sizing())[..], &[heap]].concat();
            needs.extend(Sorter::needs(job.sizing()).into_iter().filter(|_| has_lists));
            // On a cluster nobody knows how many tasks there are.
            let slots = job.sizing().slots;
            let shares_taken = AtomicUsize::new(if job.deployment.require_all_data(NAME).is_ok() { 0 } else { slots });
            let runs = Exchange::new(job, NAME, Cut::Buckets).run(&pipeline.properties, &needs, &|task, shuffle| {
                let _heap = task.memory.charge(heap)?;
                let table = HashAggregate::new(&task.memory, shuffle, &aggregate)?;
                let sorter = has_lists.then(|| Sorter::new(&task.memory, shuffle)).transpose()?;
                let groups = &mut Groups {
                    first: Position::default(),
                    table: &table,
                    share_of_reader: if shares_taken.fetch_add(1, Relaxed) < slots { heap.bytes / slots } else { 0 },
                    lists: sorter.as_deref(),
                    key: &mut Vec::new(),
                };
                let mut insert = start(job.sizing());
                task.each_partition(|partition| {
                    groups.first = Position::first_of(partition);
                    *groups.key = Vec::new();
                    pipeline.drain_batches(task, partition, |batch| {
                        insert(batch, groups)?;
                        groups.first = groups.first.plus(batch.len);
                        Ok(())
                    })
                })?;
                insert(&Batch::new(0, Vec::new()), groups)?;
                table.borrow_mut().finish()?;
                sorter.as_ref().map_or(Ok(()), |sorter| sorter.borrow_mut().finish())
            })?;
            let aggregate = aggregate.clone();
            let heap = Need::new("the list of a group", if has_lists { heap.bytes } else { 0 });
            let shuffled = Shuffled::by_buckets(job, [runs]);
            Ok(shuffled.pipeline(NAME, reads, &[heap], move |task, [runs], range, sink| {
                let _heap = task.memory.charge(heap)?;
                let states = runs.open(&task.memory, range)?;
                merge_states(&task.memory, &*aggregate, states, has_lists, |key, state| sink(key, state))
            }))
        }))
    }

    /// The same batches, and then one that has no rows and no arrays. So a step after them runs even if there are none.
    pub fn never_empty(&self) -> Self {
        let last = self.context().range(0..1).map(|_| Batch::new(0, Vec::new()));
        Self::new(self.rdd().union(&last), self.arrays + self.derived.len(), self.places.clone())
    }
}
