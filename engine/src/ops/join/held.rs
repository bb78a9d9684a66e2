//! The held side of a join, and how much of it gets a table.

use std::sync::{Arc, OnceLock};

use brimful_memory::{Charge, Need, Result, TableRoom, TaskMemory};
use brimful_operators::{BucketJoin, Cut, JoinRule, JoinTable, KeyRange, Runs, Shard, ShardSize, Spool};

use super::JoinKind;
use crate::Shared;
use crate::event::{Decision, Event};
use crate::exec::{Exchange, Job, Partition, Pipeline, Properties, Reads, ShuffleOutput, Shuffled, Sink, Split, Task};

/// Tables of this size fit in the least budget.
pub(super) const SMALL_TABLE: usize = 2 << 20;

/// What is promised of the order of a join's rows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Order {
    /// It is the same at every budget, unless the user has set the broadcast limit.
    Stable,
    Any,
}

pub(crate) struct HeldSide {
    pub(super) kind: JoinKind,
    /// The left is 0, and the right is 1.
    pub(super) side: usize,
    pub(super) runs: ShuffleOutput,
    pub(super) table: Table,
}

/// A [`JoinTable`] with what pays for it.
pub(crate) struct Table {
    pub(super) rows: JoinTable,
    /// The lowest key that it does not cover, unless it covers all.
    pub(super) end: Option<Vec<u8>>,
    /// What it counts as against the limit of a stable order.
    pub nominal_bytes: usize,
    pub(super) bytes: usize,
    /// What it would take if it held all rows, unless no budget would make it do so.
    whole_bytes: Option<u64>,
    /// The share of all keys that it does not cover.
    pub(super) uncovered: f64,
    pub(super) limit: usize,
    _marks: Option<Charge>,
    _room: TableRoom,
}

impl Table {
    pub fn rows(&self) -> &JoinTable {
        &self.rows
    }

    /// The sizes of the whole tables that rows have passed once they are joined with this one.
    pub fn whole_tables(&self, probing: &Properties) -> Vec<u64> {
        probing.whole_tables.iter().copied().chain(self.whole_bytes).collect()
    }

    /// Whether a larger budget would let it hold more.
    pub(super) fn can_grow(&self) -> bool {
        self.whole_bytes.is_some() && self.end.is_some()
    }
}

/// No less than a table of `runs` takes. It depends on the data alone.
fn nominal_bytes(runs: &Runs) -> usize {
    /// The largest page of any operating system.
    const ROUNDING: usize = 64 << 10;
    let index = (2 * runs.records() as usize).next_power_of_two().max(1 << 14) * size_of::<u32>();
    (runs.bytes() as usize).max(1).next_multiple_of(ROUNDING) + index
}

/// Runs `work` for each number below `count`, side by side.
fn for_each<T: Send + Sync>(
    job: &Job,
    name: &str,
    count: usize,
    needs: &[Need],
    work: impl Fn(&TaskMemory, usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let results = Vec::from_iter((0..count).map(|_| OnceLock::new()));
    if count > 0 {
        job.scheduler.stage(name, &Properties::chosen("held side", count as u32, needs), &[]).run(&|task| {
            task.each_partition(|partition| {
                let number = partition.index as usize;
                _ = results[number].set(work(&task.memory, number)?);
                Ok(true)
            })
        })?;
    }
    Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
}

impl HeldSide {
    /// The shuffle of either side.
    pub fn exchange(job: &Job) -> Exchange<'_> {
        Exchange { sides: 2, ..Exchange::new(job, "join", Cut::HotGroups) }
    }

    /// Loads what fits of the `runs` of a `side`, beside the pipeline that will probe it.
    pub fn load(
        job: &Job,
        (kind, side): (JoinKind, usize),
        runs: ShuffleOutput,
        probing: &Properties,
        order: Order,
    ) -> Result<Self> {
        let runtime = job.runtime();
        let nominal_bytes = nominal_bytes(&runs);
        let has_marks = kind.gives_held_alone(side);
        let unspillable = probing.first_grant().bytes + runtime.manager.retained_beside_tables() as usize;
        let most = job.sizing().join_tables_beside(unspillable);
        let mut room = match (runtime.broadcast_limit, order) {
            _ if runtime.partitions.is_some() => runtime.manager.table_room(0, 0),
            (None, Order::Stable) => {
                let is_small = !has_marks && nominal_bytes + probing.tables <= SMALL_TABLE;
                runtime.manager.table_room(if is_small { SMALL_TABLE } else { 0 }, 0)
            }
            // A merge loads large records one at a time, and a table would have them all.
            _ if runs.largest_record() > job.sizing().ordinary_record => runtime.manager.table_room(0, 0),
            (limit, _) => runtime.manager.table_room(0, most.min(limit.unwrap_or(most))),
        };
        let limit = room.bytes();

        let count = match nominal_bytes {
            ..=SMALL_TABLE => 1,
            _ => (16 * runs.bytes() as usize / limit.max(1)).clamp(4, 4096).next_power_of_two(),
        };
        let ranges = KeyRange::of_buckets(count);
        let marks = |bytes: usize| if has_marks { bytes / JoinTable::BYTES_PER_MARK } else { 0 };
        // A shuffled key has a bucket and a position, which a table does without.
        let likely_bytes = (runs.bytes().saturating_sub(8 * runs.records()) as usize / count).max(1);
        let candidates = limit.div_ceil(likely_bytes).min(count);
        let measure = |task: &_, shard: usize| ShardSize::measure(task, &runs, &ranges[shard]);
        let mut sizes = for_each(job, "measure", candidates, &[runs.need()], measure)?;
        let total = |sizes: &[ShardSize]| sizes.iter().map(|size| size.bytes(count)).sum::<usize>();
        let whole_bytes = (total(&sizes) * count).checked_div(sizes.len()).unwrap_or(nominal_bytes);
        let follows_budget = order == Order::Any && runtime.broadcast_limit.is_none() && runtime.partitions.is_none();
        while total(&sizes) + marks(total(&sizes)) > limit {
            sizes.pop();
        }

        let need = Need::new("join table", sizes.iter().map(|size| size.bytes(count)).max().unwrap_or(0));
        // A small table is sure of its memory, so that the order does not depend on what else is running.
        let need = if count == 1 && order == Order::Stable { need } else { Need { bytes: 0, ..need } };
        let load = |task: &TaskMemory, shard: usize| {
            Shard::load(&task.reserve(need)?, &runs, &ranges[shard], sizes[shard], count)
        };
        let shards = for_each(job, "hash table", sizes.len(), &[runs.need(), need], load)?;
        let shards = Vec::from_iter(shards.into_iter().map_while(|shard| shard));
        let bytes = total(&sizes[..shards.len()]);
        room.shrink_to(bytes + marks(bytes));
        let end = ranges.get(shards.len()).map(|range| range.start.clone());
        let _marks = runtime.retain(Need::new("the marks of a join", marks(bytes)))?;
        let whole_bytes = (follows_budget || end.is_none()).then(|| (whole_bytes + marks(whole_bytes)) as u64);
        let uncovered = 1.0 - shards.len() as f64 / count as f64;
        let rows = JoinTable::new(shards, count, has_marks);
        let table = Table { rows, end, nominal_bytes, bytes, whole_bytes, uncovered, limit, _marks, _room: room };
        match &table.end {
            Some(end) => runs.release_below(end),
            None => {
                runs.release_below(&[u8::MAX; 16]);
                runtime.events.emit(Event::Adapted(Decision::BroadcastJoin { bytes: runs.bytes() }));
            }
        }
        Ok(Self { kind, side, runs, table })
    }

    /// Whether the other side can stream past the table, with no stage of its own.
    pub fn can_stream(&self) -> bool {
        self.table.end.is_none() && !self.kind.gives_held_alone(self.side)
    }

    /// Whether the table holds nothing of it.
    pub fn is_unloaded(&self) -> bool {
        self.table.rows.shards() == 0
    }

    /// The pipeline whose partitions are those of `probing`, which are these `buckets`. For each, `join` is given the
    /// held rows of the same buckets.
    pub fn beside_buckets<K: ?Sized + 'static, V: ?Sized + 'static, K2: ?Sized, V2: ?Sized>(
        self,
        job: &Job,
        reads: Reads,
        probing: Pipeline<K, V>,
        buckets: Arc<[KeyRange]>,
        join: impl Fn(&Task<'_>, &mut BucketJoin, &Pipeline<K, V>, Partition, Sink<'_, K2, V2>) -> Result<()> + Shared,
    ) -> Pipeline<K2, V2> {
        job.runtime().events.emit(Event::Adapted(Decision::CopartitionedJoin { bytes: self.runs.bytes() }));
        let rule = self.kind.rule(self.side);
        let needs = [&Spool::needs(job.sizing())[..], &[probing.properties.first_grant()]].concat();
        let (largest_record, depth) = (probing.properties.largest_record, probing.properties.depth);
        let shuffled =
            Shuffled { sides: [self.runs], ranges: buckets.to_vec(), cut: Cut::Buckets, split: Split::Measured };
        let mut joined = shuffled.pipeline("join", reads, &needs, move |task, [runs], range, sink| {
            let index = buckets.partition_point(|other| other.start < range.start) as u32;
            let spool = Spool::new(&task.memory, &task.runtime.disk)?;
            let held = &mut BucketJoin::new(rule, runs.open(&task.memory, range)?, spool);
            join(task, held, &probing, Partition { segment: 0, index }, sink)
        });
        joined.properties.largest_record += largest_record;
        joined.properties.depth += depth;
        joined
    }

    pub fn into_table(self) -> (Table, JoinRule) {
        (self.table, self.kind.rule(self.side))
    }
}
