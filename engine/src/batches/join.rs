//! The join of batches. A probing batch that streams past the table is never packed.

use std::sync::Arc;

use brimful_formats::{Batch, Packing, Place, Unpacker};
use brimful_memory::{Result, Sizing};
use brimful_operators::{GroupedKey, JoinRule, JoinTable, Key, Matches};

use super::{Batches, RowSorter, arrays_need};
use crate::dataset::Dataset;
use crate::exec::{Job, Pipeline, Reads, ShuffleOutput, Sink, StepKind, Task};
use crate::ops::{HeldSide, JoinedRows, Order, Router};
use crate::{JoinKind, Rdd};

/// Lends the key of each row of a batch. Rows match if their keys have the same bytes.
pub type RowKeys = dyn Fn(&Batch, &mut dyn FnMut(&[&[u8]]) -> Result<()>) -> Result<()> + Send + Sync;

/// One side of a join of batches.
pub struct JoinSide {
    /// Its places are those of the columns that the join passes on.
    pub batches: Batches,
    /// Its keys.
    pub keys: Arc<RowKeys>,
}

impl JoinSide {
    /// For the left and the right side, the key of a row that can match nothing. No other row may have either.
    pub const NO_KEY: [&[u8]; 2] = [&[u8::MAX, 0], &[u8::MAX, 1]];
}

struct Side {
    rows: Dataset<Batch, ()>,
    keys: Arc<RowKeys>,
    packing: Packing,
}

/// The sides of a join, left and right, and which of them is held.
struct Join {
    sides: [Side; 2],
    kind: JoinKind,
    held: usize,
    /// It is told how many rows of each batch that is given have a match, and how many have none.
    count: Box<dyn Fn(usize, usize) + Send + Sync>,
}

impl Batches {
    /// Joins the left and the right side, and returns the places of both, in that order. The side that is `held`,
    /// 0 or 1, is read first, and should be the smaller. `count` hears of the rows given with a match and without.
    pub fn join(
        sides: [JoinSide; 2],
        kind: JoinKind,
        held: usize,
        count: impl Fn(usize, usize) + Send + Sync + 'static,
    ) -> Self {
        let sides = sides.map(|JoinSide { batches, keys }| Side {
            rows: batches.rdd().0,
            packing: Packing::new(&batches.places),
            keys,
        });
        let [left, right] = &sides;
        let right_places = right.packing.places.iter().map(|place| place.clone().after(left.packing.arrays()));
        let places: Vec<Place> = left.packing.places.iter().cloned().chain(right_places).collect();
        let arrays = left.packing.arrays() + right.packing.arrays();
        let (ctx, steps) = (left.rows.ctx.clone(), [left.rows.step.clone(), right.rows.step.clone()]);
        let join = Arc::new(Join { sides, kind, held, count: Box::new(count) });
        let prepare = move |job: &Job, reads| join.clone().prepare(job, reads, arrays);
        Self::new(Rdd(Dataset::new(&ctx, "join", StepKind::Shuffle, &steps.each_ref(), prepare)), arrays, places)
    }
}

impl Join {
    fn prepare(self: Arc<Self>, job: &Job, reads: Reads, arrays: usize) -> Result<Pipeline<Batch, ()>> {
        let runs = self.shuffle_held(job)?;
        let probing = self.sides[1 - self.held].rows.prepare(job, reads)?;
        let held = HeldSide::load(job, (self.kind, self.held), runs, &probing.properties, Order::Any)?;
        let need = arrays_need(arrays);
        if held.can_stream() {
            let (table, rule) = held.into_table();
            let mut properties = probing.properties.then(&[need]);
            properties.whole_tables = table.whole_tables(&probing.properties);
            return Ok(Pipeline::new(properties, move |task, part, sink| {
                let _arrays = task.memory.charge(need)?;
                let mut stream = Stream::new(&self, table.rows(), rule, task.memory.sizing())?;
                probing.compute(task, part, &mut |batch, ()| stream.probe(batch, sink))
            }));
        }
        let route = |task: &Task<'_>, partition, router: &mut Router<'_>| {
            let side = &self.sides[1 - self.held];
            probing.drain_batches(task, partition, |batch| {
                let mut packer = side.packing.packer(batch)?;
                (side.keys)(batch, &mut |keys| {
                    router.table.find_all(keys, |row, found| {
                        let is_wanted = router.wants(found) && !self.is_dropped(1 - self.held, keys[row]);
                        if is_wanted { router.push(keys[row], packer.row(row), found) } else { Ok(()) }
                    })
                })
            })
        };
        let join = self.clone();
        let output = move |task: &Task<'_>, rows: JoinedRows<'_>, sink: Sink<'_, Batch, ()>| {
            let _arrays = task.memory.charge(need)?;
            join.unpack(task.memory.sizing(), rows, sink)
        };
        let mut joined = held.route(job, reads, &probing.properties, route, output)?;
        joined.properties = joined.properties.then(&[need]);
        Ok(joined)
    }

    #[inline(always)]
    fn is_dropped(&self, side: usize, key: &[u8]) -> bool {
        key.len() == 2 && key == JoinSide::NO_KEY[side] && !self.kind.keeps_lone(side)
    }

    fn shuffle_held(&self, job: &Job) -> Result<ShuffleOutput> {
        let side = &self.sides[self.held];
        HeldSide::exchange(job).sort_batches(
            side.rows.prepare(job, Reads::Once)?,
            |batch, RowSorter { first, sorter }| {
                let mut packer = side.packing.packer(batch)?;
                let mut grouped = Vec::new();
                (side.keys)(batch, &mut |keys| {
                    batch.each_row(|row| {
                        if self.is_dropped(self.held, keys[row]) {
                            return Ok(());
                        }
                        GroupedKey::start(&mut grouped, keys[row]);
                        first.plus(row).write_key(&mut grouped, true);
                        sorter.insert(&grouped, packer.row(row))
                    })
                })
            },
        )
    }

    /// Makes batches of packed rows. A side that is missing is all nulls.
    fn unpack(&self, sizing: &Sizing, rows: JoinedRows<'_>, sink: Sink<'_, Batch, ()>) -> Result<()> {
        let mut sides = [self.sides[0].packing.unpacker(sizing)?, self.sides[1].packing.unpacker(sizing)?];
        let mut matched = 0;
        let mut flush = |[left, right]: &mut [Unpacker; 2], matched: usize| {
            let mut batch = left.finish()?;
            batch.arrays.extend(right.finish()?.arrays);
            (self.count)(matched, batch.len - matched);
            if batch.len > 0 { sink(&batch, &()) } else { Ok(()) }
        };
        rows(&mut |_, [left, right]| {
            matched += usize::from(self.kind == JoinKind::Semi || left.is_some() && right.is_some());
            sides[0].push(left.unwrap_or_default());
            sides[1].push(right.unwrap_or_default());
            if sides.iter().any(Unpacker::is_full) { flush(&mut sides, std::mem::take(&mut matched)) } else { Ok(()) }
        })?;
        flush(&mut sides, matched)
    }
}

/// One partition's way past a whole table.
struct Stream<'a> {
    join: &'a Join,
    table: &'a JoinTable,
    rule: JoinRule,
    most_bytes: usize,
    /// For each row that is to be given, the number of its probing row, and its held row.
    rows: Vec<u32>,
    held: Unpacker,
    lone: usize,
    /// What the probing rows that come more than once add.
    repeated_bytes: usize,
}

impl<'a> Stream<'a> {
    fn new(join: &'a Join, table: &'a JoinTable, rule: JoinRule, sizing: &Sizing) -> Result<Self> {
        let held = join.sides[join.held].packing.unpacker(sizing)?;
        Ok(Self { join, table, rule, most_bytes: sizing.batch(), rows: Vec::new(), held, lone: 0, repeated_bytes: 0 })
    }

    fn probe(&mut self, batch: &Batch, sink: Sink<'_, Batch, ()>) -> Result<()> {
        let side = &self.join.sides[1 - self.join.held];
        let carried = batch.with_arrays(side.packing.select(batch)?);
        (side.keys)(batch, &mut |keys| {
            self.table.find_all(keys, |row, found| self.push(&carried, row, found.unwrap_or(Matches::NONE), sink))
        })?;
        self.flush(&carried, sink)
    }

    #[inline(always)]
    fn push(&mut self, batch: &Batch, row: usize, matches: Matches<'_>, sink: Sink<'_, Batch, ()>) -> Result<()> {
        let is_lone = matches.is_empty() && self.rule.lone_probe;
        let most = self.rule.matches as usize;
        let bytes = if matches.are_several() && most > 1 { batch.row_bytes(row) } else { 0 };
        self.lone += usize::from(is_lone);
        let mut push = |held: &[u8]| {
            self.rows.push(row as u32);
            self.held.push(held);
            self.repeated_bytes += bytes;
            if self.held.is_full() || self.repeated_bytes > self.most_bytes { self.flush(batch, sink) } else { Ok(()) }
        };
        if is_lone {
            return push(&[]);
        }
        matches.take(most).try_for_each(push)
    }

    fn flush(&mut self, batch: &Batch, sink: Sink<'_, Batch, ()>) -> Result<()> {
        if self.rows.is_empty() {
            return Ok(());
        }
        let mut joined = batch.take(&self.rows)?;
        let at = if self.join.held == 0 { 0 } else { joined.arrays.len() };
        joined.arrays.splice(at..at, self.held.finish()?.arrays);
        (self.join.count)(joined.len - self.lone, self.lone);
        self.rows.clear();
        self.lone = 0;
        self.repeated_bytes = 0;
        sink(&joined, &())
    }
}
