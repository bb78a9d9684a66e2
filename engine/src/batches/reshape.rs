//! Steps that give other rows than they take, for the operators of a query.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use brimful_formats::{Batch, Packing, Place};
use brimful_memory::{Need, Result, TaskMemory};
use brimful_operators::{Cut, Key, Merge, Sorter, Spool};
use brimful_storage::Spiller;

use super::{Batches, RowSorter, arrays_need};
use crate::exec::{Enough, Exchange, Position, Reads, Shuffled, Stash, StepKind};
use crate::ops::read_sorted;
use crate::{PairRdd, Rdd, Shared};

/// Takes the batches that a step makes.
pub type BatchSink<'a> = &'a mut dyn FnMut(&Batch) -> Result<()>;

/// The groups of one partition, one after another.
pub struct GroupReader {
    merge: Merge,
    spool: Spool,
    group: Vec<u8>,
}

impl GroupReader {
    /// The values of the next group, in order.
    pub fn next_group(&mut self) -> Result<Option<&Spool>> {
        Ok(self.spool.fill_next(&mut self.merge, &mut self.group)?.then_some(&self.spool))
    }
}

impl Batches {
    /// The batches, of so many `arrays`, that `step` makes of each of these.
    pub fn flat_map(
        &self,
        name: &str,
        (arrays, places): (usize, Vec<Place>),
        step: impl Fn(&Batch, &TaskMemory, BatchSink<'_>) -> Result<()> + Shared,
    ) -> Self {
        let need = arrays_need(arrays);
        let made = self.rdd().0.narrow_with(name, &[need], move |input, sink| {
            let memory = &input.task.memory;
            let _arrays = memory.charge(need)?;
            input.each(|batch, ()| {
                memory.check_cancelled()?;
                step(batch, memory, &mut |batch| sink(batch, &()))
            })
        });
        Self::new(Rdd(made), arrays, places)
    }

    /// Up to `count` rows after the first `skip`. No more of the input is begun once that many have been read.
    pub fn limit(&self, skip: u64, count: u64) -> Self {
        let packing = Packing::new(&self.places);
        let (rows, limit) = (packing.clone(), skip.saturating_add(count).min(u64::MAX / 4));
        let first = self.rdd().0.derive("limit", StepKind::Shuffle, move |parent, job, reads| {
            let pipeline = parent.prepare(job, Reads::Once)?;
            let exchange = Exchange { limit: Some(limit), ..Exchange::new(job, "limit", Cut::Anywhere) };
            let read = AtomicU64::new(0);
            let runs = exchange.run(&pipeline.properties, &Sorter::needs(job.sizing()), &|task, shuffle| {
                let sorter = Sorter::new(&task.memory, shuffle)?;
                task.each_partition(|partition| {
                    let mut position = Position::first_of(partition);
                    let mut key = Vec::new();
                    let found = pipeline.drain_batches(task, partition, |batch| {
                        let mut packer = rows.packer(batch)?;
                        for row in 0..batch.len.min((limit - position.ordinal) as usize) {
                            sorter.borrow_mut().insert(position.take().key_bytes(&mut key), packer.row(row))?;
                        }
                        // Partitions begin in order, so all that may have an earlier row have begun.
                        if read.fetch_add(batch.len as u64, Relaxed) + batch.len as u64 >= limit {
                            task.queue.end();
                        }
                        if position.ordinal == limit { Err(Enough.into()) } else { Ok(()) }
                    });
                    Enough::catch(found)
                })?;
                sorter.borrow_mut().finish()
            })?;
            Ok(read_sorted(exchange, runs, reads, |key, value, sink| sink(key, value)))
        });
        // They are one partition.
        let rest = first.narrow_with("offset", &[], move |input, sink| {
            let mut seen = 0;
            input.each(|key: &[u8], value: &[u8]| {
                seen += 1;
                if seen > skip { sink(key, value) } else { Ok(()) }
            })
        });
        Self::unpack(&PairRdd(rest), &packing)
    }

    /// The same rows in any order, computed once in a job however many steps read them.
    pub fn stashed(&self) -> Self {
        let packing = Packing::new(&self.places);
        let rows = self.pack(&packing).0.derive("stash", StepKind::Shuffle, |parent, job, reads| {
            job.deployment.require_all_data("an outer, semi or anti join with a test beside its keys")?;
            let pipeline = parent.prepare(job, Reads::Once)?;
            let stash = Stash::default();
            job.scheduler.stage("stash", &pipeline.properties, &[Spiller::need(job.sizing())]).run(&|task| {
                let mut writer = stash.writer(task)?;
                task.each_partition(|partition| pipeline.drain(task, partition, |key, value| writer.push(key, value)))?;
                writer.finish()
            })?;
            Ok(stash.into_pipeline(job, "stash", reads))
        });
        Self::unpack(&PairRdd(rows), &packing)
    }

    /// The batches that `read` makes of groups of any size. `insert` gives the sorter frames whose keys start as a
    /// [`GroupedKey`](brimful_operators::GroupedKey)'s do. `read` may hold so many `pages` of heap, one for each reader of a group among them.
    pub fn sort_groups(
        &self,
        (arrays, places): (usize, Vec<Place>),
        insert: impl Fn(&Batch, RowSorter<'_>) -> Result<()> + Shared,
        pages: usize,
        read: impl Fn(&mut GroupReader, &TaskMemory, BatchSink<'_>) -> Result<()> + Shared,
    ) -> Self {
        const NAME: &str = "window";
        let read = std::sync::Arc::new(read);
        let made = self.rdd().0.derive(NAME, StepKind::Shuffle, move |parent, job, reads| {
            let runs =
                Exchange::new(job, NAME, Cut::Buckets).sort_batches(parent.prepare(job, Reads::Once)?, &insert)?;
            let heap = Need::new("the readers of a group", pages * job.sizing().page + arrays_need(arrays).bytes);
            let needs = [&Spool::needs(job.sizing())[..], &[heap]].concat();
            let read = read.clone();
            let shuffled = Shuffled::by_buckets(job, [runs]);
            Ok(shuffled.pipeline(NAME, reads, &needs, move |task, [runs], range, sink| {
                let _heap = task.memory.charge(heap)?;
                let merge = runs.open(&task.memory, range)?;
                let spool = Spool::new(&task.memory, &task.runtime.disk)?;
                read(&mut GroupReader { merge, spool, group: Vec::new() }, &task.memory, &mut |batch| sink(batch, &()))
            }))
        });
        Self::new(Rdd(made), arrays, places)
    }
}
