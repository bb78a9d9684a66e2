//! The shuffles of batches.

use std::cell::RefCell;
use std::sync::Arc;

use brimful_formats::Batch;
use brimful_memory::{Result, Sizing};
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

/// Takes the rows of one batch into their groups. A group has a state, and may have a list that is too long for one.
pub struct Groups<'a, A> {
    /// The position of the batch's first row.
    pub first: Position,
    /// The task's table. While it is borrowed it cannot spill, so nothing may be listed meanwhile.
    pub table: &'a RefCell<HashAggregate<[u8], A>>,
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

    /// The key and the merged state of each group, followed by its list if they may have `lists`. No key may start with
    /// another. Each task gives its batches to a closure that `start` makes, and last of all one without rows.
    pub fn group<A, F>(
        &self,
        aggregate: Arc<A>,
        lists: bool,
        start: impl Fn(&Sizing) -> F + Shared,
    ) -> PairRdd<[u8], [u8]>
    where
        A: Aggregate<[u8]>,
        F: FnMut(&Batch, &mut Groups<'_, A>) -> Result<()>,
    {
        const NAME: &str = "combine_by_key";
        PairRdd(self.rdd().0.derive(NAME, StepKind::Shuffle, move |parent, job, reads| {
            let pipeline = parent.prepare(job, Reads::Once)?;
            let mut needs = Vec::from(HashAggregate::<[u8], A>::needs(job.sizing()));
            needs.extend(Sorter::needs(job.sizing()).into_iter().filter(|_| lists));
            let runs = Exchange::new(job, NAME, Cut::Buckets).run(&pipeline.properties, &needs, &|task, shuffle| {
                let table = HashAggregate::new(&task.memory, shuffle, &aggregate)?;
                let sorter = lists.then(|| Sorter::new(&task.memory, shuffle)).transpose()?;
                let mut insert = start(job.sizing());
                task.each_partition(|partition| {
                    let first = Position::first_of(partition);
                    let groups = &mut Groups { first, table: &table, lists: sorter.as_deref(), key: &mut Vec::new() };
                    pipeline.drain_batches(task, partition, |batch| {
                        insert(batch, groups)?;
                        groups.first = groups.first.plus(batch.len);
                        Ok(())
                    })
                })?;
                let (first, key) = (Position::default(), &mut Vec::new());
                insert(
                    &Batch::new(0, Vec::new()),
                    &mut Groups { first, table: &table, lists: sorter.as_deref(), key },
                )?;
                table.borrow_mut().finish()?;
                sorter.map_or(Ok(()), |sorter| sorter.borrow_mut().finish())
            })?;
            let aggregate = aggregate.clone();
            Ok(Shuffled::new(job.runtime(), [runs], Cut::Buckets).pipeline(
                NAME,
                reads,
                &[],
                move |task, [runs], range, sink| {
                    let states = runs.open(&task.memory, range)?;
                    merge_states(&task.memory, &*aggregate, states, lists, |key, state| sink(key, state))
                },
            ))
        }))
    }

    /// The same batches, and then one that has no rows and no arrays. So a step after them runs even if there are none.
    pub fn never_empty(&self) -> Self {
        let last = self.context().range(0..1).map(|_| Batch::new(0, Vec::new()));
        Self::new(self.rdd().union(&last), self.arrays + self.derived.len(), self.places.clone())
    }
}
