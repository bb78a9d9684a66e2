//! A join whose probing side needs a stage of its own: the table holds only a part of the other side, or that side's
//! rows are wanted by whether they found a match.
//!
//! What the table settles goes to a stash. The other rows are shuffled, and merged with the rest of the held side. So
//! the cost grows with the part that does not fit, and no key's rows have to fit.

use std::cell::RefCell;
use std::sync::Arc;

use brimful_formats::{put_value, take_value};
use brimful_memory::Result;
use brimful_operators::{Cut, GroupedKey, JoinRule, JoinTable, Key, Matches, Sorter, Spool, merge_join};
use brimful_storage::Spiller;

use super::{HeldSide, JoinKind};
use crate::event::{Decision, Event};
use crate::exec::{
    Job, Partition, Pipeline, Position, Properties, Reads, ShuffleOutput, Shuffled, Sink, Stash, StashWriter, Task,
};

/// Takes a key with its left and its right value.
type Emit<'a> = &'a mut dyn FnMut(&[u8], [Option<&[u8]>; 2]) -> Result<()>;

/// Lends the joined rows of one partition.
pub(crate) type JoinedRows<'a> = &'a mut dyn FnMut(Emit<'_>) -> Result<()>;

/// Puts a probing and a `held` value in the order of the sides.
#[inline(always)]
fn in_order<T>(held_side: usize, probing: T, held: T) -> [T; 2] {
    if held_side == 0 { [held, probing] } else { [probing, held] }
}

/// One task's way of sending probing rows on.
pub(crate) struct Router<'a> {
    pub table: &'a JoinTable,
    rule: JoinRule,
    held_side: usize,
    position: Position,
    sorter: &'a RefCell<Sorter>,
    /// Unless there is no table.
    stash: Option<StashWriter<'a>>,
    scratch: Vec<u8>,
}

impl Router<'_> {
    /// Whether a row for which the table has `found` this needs to be pushed.
    #[inline(always)]
    pub fn wants(&self, found: Option<Matches<'_>>) -> bool {
        found.is_none_or(|matches| if matches.is_empty() { self.rule.lone_probe } else { self.rule.matches > 0 })
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8], value: &[u8], found: Option<Matches<'_>>) -> Result<()> {
        let Some(matches) = found else {
            GroupedKey::start(&mut self.scratch, key);
            self.position.take().write_key(&mut self.scratch, true);
            return self.sorter.borrow_mut().insert(&self.scratch, value);
        };
        if matches.is_empty() && self.rule.lone_probe {
            return self.stash(key, Some(value), None);
        }
        matches.take(self.rule.matches as usize).try_for_each(|held| self.stash(key, Some(value), Some(held)))
    }

    #[inline(always)]
    fn stash(&mut self, key: &[u8], probing: Option<&[u8]>, held: Option<&[u8]>) -> Result<()> {
        let stash = self.stash.as_mut().expect("a table has a stash");
        stash_row(stash, &mut self.scratch, key, in_order(self.held_side, probing, held))
    }
}

#[inline(always)]
fn stash_row(stash: &mut StashWriter<'_>, both: &mut Vec<u8>, key: &[u8], sides: [Option<&[u8]>; 2]) -> Result<()> {
    both.clear();
    sides.into_iter().for_each(|side| put_value(side, both));
    stash.push(key, both)
}

impl HeldSide {
    /// Runs the probing side, each of whose partitions `route` pushes to a router. Returns the pipeline of what
    /// `output` makes of the joined rows.
    pub fn route<K: ?Sized + 'static, V: ?Sized + 'static>(
        self,
        job: &Job,
        reads: Reads,
        probing: &Properties,
        route: impl Fn(&Task<'_>, Partition, &mut Router<'_>) -> Result<bool> + Sync,
        output: impl Fn(&Task<'_>, JoinedRows<'_>, Sink<'_, K, V>) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Pipeline<K, V>> {
        let stash = Stash::default();
        let unsettled = self.probe(job, probing, &stash, route)?;
        self.stash_marked(job, &stash)?;
        let Self { kind, side, runs, mut table } = self;
        let whole_tables = table.whole_tables(probing);
        let (end, bytes, limit) = (table.end.take(), table.bytes as u64, table.limit as u64);
        drop(table);

        let output = Arc::new(output);
        let mut pipelines = Vec::new();
        if end.is_none() || !stash.is_empty() {
            let stashed = stash.into_pipeline(job, "join", reads);
            let output = output.clone();
            pipelines.push(Pipeline::new(stashed.properties.clone(), move |task, part, sink| {
                let rows = &mut |emit: Emit<'_>| {
                    let split = &mut |key: &[u8], mut both: &[u8]| emit(key, [(); 2].map(|()| take_value(&mut both)));
                    stashed.compute(task, part, split).map(drop)
                };
                output(task, rows, sink).map(|()| true)
            }));
        }
        if let Some(start) = end {
            let held_bytes = runs.bytes();
            let sides = in_order(side, unsettled, runs);
            let [left_bytes, right_bytes] = sides.each_ref().map(|side| side.bytes());
            job.runtime().events.emit(Event::Adapted(match bytes {
                0 => Decision::PartitionedJoin { left_bytes, right_bytes },
                _ => Decision::HybridJoin { bytes: held_bytes, table_bytes: bytes, limit },
            }));
            pipelines.push(merged(job, reads, kind, sides, &start, move |task, rows, sink| output(task, rows, sink)));
        }
        let mut joined = if pipelines.len() == 1 { pipelines.remove(0) } else { Pipeline::union(pipelines) };
        joined.properties.whole_tables = whole_tables;
        Ok(joined)
    }

    /// Returns the shuffle of the rows that the table does not settle.
    fn probe(
        &self,
        job: &Job,
        probing: &Properties,
        stash: &Stash,
        route: impl Fn(&Task<'_>, Partition, &mut Router<'_>) -> Result<bool> + Sync,
    ) -> Result<ShuffleOutput> {
        let has_table = self.table.rows.shards() > 0;
        let mut needs = Vec::from(Sorter::needs(job.sizing()));
        needs.extend(has_table.then(|| Spiller::need(job.sizing())));
        let mut probing = probing.clone();
        probing.whole_tables = self.table.whole_tables(&probing);
        probing.unsettled = self.table.can_grow().then_some(self.table.uncovered);
        Self::exchange(job).run(&probing, &needs, &|task, shuffle| {
            let sorter = Sorter::new(&task.memory, shuffle)?;
            let mut router = Router {
                table: &self.table.rows,
                rule: self.kind.rule(self.side),
                held_side: self.side,
                position: Position::default(),
                sorter: &sorter,
                stash: has_table.then(|| stash.writer(task)).transpose()?,
                scratch: Vec::new(),
            };
            task.each_partition(|partition| {
                router.position = Position::first_of(partition);
                let found = route(task, partition, &mut router);
                router.scratch = Vec::new();
                found
            })?;
            router.stash.map_or(Ok(()), StashWriter::finish)?;
            sorter.borrow_mut().finish()
        })
    }

    /// Stashes the table's rows that are given by themselves.
    fn stash_marked(&self, job: &Job, stash: &Stash) -> Result<()> {
        let table = &self.table.rows;
        if table.shards() == 0 || !self.kind.gives_held_alone(self.side) {
            return Ok(());
        }
        let shards = Properties::chosen("hash table", table.shards() as u32, &[Spiller::need(job.sizing())]);
        job.scheduler.stage("join", &shards, &[]).run(&|task| {
            let mut writer = stash.writer(task)?;
            let mut both = Vec::new();
            task.each_partition(|shard| {
                table.each_marked(shard.index as usize, self.kind == JoinKind::Semi, |key, value| {
                    stash_row(&mut writer, &mut both, key, in_order(self.side, None, Some(value)))
                })?;
                Ok(true)
            })?;
            writer.finish()
        })
    }
}

/// Merges the keys from `start` on. The side with more rows probes, so that it is the one whose hot keys are split.
fn merged<K: ?Sized, V: ?Sized>(
    job: &Job,
    reads: Reads,
    kind: JoinKind,
    [left, right]: [ShuffleOutput; 2],
    start: &[u8],
    output: impl Fn(&Task<'_>, JoinedRows<'_>, Sink<'_, K, V>) -> Result<()> + Send + Sync + 'static,
) -> Pipeline<K, V> {
    let held_side = usize::from(left.records() >= right.records() || kind.is_filter());
    let sides = if held_side == 0 { [right, left] } else { [left, right] };
    let mut shuffled = Shuffled::new(job.runtime(), sides, Cut::HotGroups);
    shuffled.ranges.retain(|range| range.end.as_deref().is_none_or(|end| end > start));
    shuffled.ranges[0].start = start.into();
    shuffled.pipeline("join", reads, &Spool::needs(job.sizing()), move |task, [probing, held], range, sink| {
        let rows = &mut |emit: Emit<'_>| {
            let probe = probing.open(&task.memory, range)?;
            let build = held.open(&task.memory, &range.of_whole_groups())?;
            let spool = Spool::new(&task.memory, &task.runtime.disk)?;
            merge_join(kind.rule(held_side), range, probe, build, spool, |key, probing, held| {
                emit(key, in_order(held_side, probing, held))
            })
        };
        output(task, rows, sink)
    })
}
