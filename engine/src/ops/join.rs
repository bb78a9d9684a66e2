//! Choosing and running a join. The side that looks smaller is shuffled first; if it is small, it is broadcast.

use std::borrow::Borrow;
use std::sync::Arc;

use brimful_memory::{Result, TaskMemory};
use brimful_operators::{Cut, GroupKey, JoinRule, Lookup, Record, Runs, Spool, merge_join};

use super::group::shuffle_groups;
use crate::dataset::Dataset;
use crate::event::{Decision, Event};
use crate::exec::{Exchange, Job, Pipeline, Reads, ShuffleOutput, Shuffled, Sink, StepKind};

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Every pair of rows with equal keys.
    Inner,
    /// Those, and left rows that have no match.
    Left,
    /// Those, and right rows that have no match.
    Right,
    /// Those, and the rows of both sides that have no match.
    Full,
    /// Each left row that has a match, once and alone.
    Semi,
    /// Each left row that has none.
    Anti,
}

impl JoinKind {
    /// Whether the right side only filters the left.
    pub fn is_filter(self) -> bool {
        matches!(self, Self::Semi | Self::Anti)
    }

    /// `None` if the left side cannot be the one that is held.
    fn rule(self, holds_left: bool) -> Option<JoinRule> {
        let lone_left = matches!(self, Self::Left | Self::Full | Self::Anti);
        let lone_right = matches!(self, Self::Right | Self::Full);
        let (lone_probe, lone_build) = if holds_left { (lone_right, lone_left) } else { (lone_left, lone_right) };
        let matches = if self.is_filter() { u64::from(self == Self::Semi) } else { u64::MAX };
        (!(holds_left && self.is_filter())).then_some(JoinRule { matches, lone_probe, lone_build })
    }
}

/// Makes output from a key and its left and right values. One is made for each partition.
pub(crate) trait Joiner<K: ?Sized, V: ?Sized, W: ?Sized, K2: ?Sized, V2: ?Sized>:
    FnMut(&K, Option<&V>, Option<&W>, Sink<'_, K2, V2>) -> Result<()>
{
}

impl<K: ?Sized, V: ?Sized, W: ?Sized, K2: ?Sized, V2: ?Sized, F> Joiner<K, V, W, K2, V2> for F where
    F: FnMut(&K, Option<&V>, Option<&W>, Sink<'_, K2, V2>) -> Result<()>
{
}

#[inline(always)]
fn decode<V: Record + ?Sized>(bytes: Option<&[u8]>) -> Result<Option<V::Decoded<'_>>> {
    bytes.map(V::decode).transpose()
}

impl<K: GroupKey + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    pub fn join<W: Record + ?Sized, K2: ?Sized + 'static, V2: ?Sized + 'static, J: Joiner<K, V, W, K2, V2>>(
        &self,
        other: &Dataset<K, W>,
        kind: JoinKind,
        joiner: impl Fn(TaskMemory) -> J + Send + Sync + 'static,
    ) -> Dataset<K2, V2> {
        let (left, right) = (self.clone(), other.clone());
        let joiner = Arc::new(joiner);
        Dataset::new(&self.ctx, "join", StepKind::Shuffle, &[&self.step, &other.step], move |job, reads| {
            let joiner = joiner.clone();
            let keep_right = !kind.is_filter();
            let holding = |left| kind.rule(left).filter(|rule| !rule.lone_build);
            let left_looks_smaller = left.step.source_bytes < right.step.source_bytes;
            let sides = if let Some(rule) = holding(true).filter(|_| left_looks_smaller || holding(false).is_none()) {
                let held = shuffle_side(job, left.prepare(job, Reads::Once)?, true)?;
                let probing = right.prepare(job, if is_small(job, &held, 0) { reads } else { Reads::Once })?;
                if is_small(job, &held, probing.properties.kept()) {
                    return Ok(broadcast(job, probing, held, rule, move |memory| {
                        let mut joiner = joiner(memory);
                        move |key: &K, right: &W, left: Option<&[u8]>, sink: Sink<'_, K2, V2>| {
                            joiner(key, decode::<V>(left)?.as_ref().map(Borrow::borrow), Some(right), sink)
                        }
                    }));
                }
                [held, shuffle_side(job, probing, true)?]
            } else {
                let held = shuffle_side(job, right.prepare(job, Reads::Once)?, keep_right)?;
                let probing = left.prepare(job, if is_small(job, &held, 0) { reads } else { Reads::Once })?;
                if let Some(rule) = holding(false).filter(|_| is_small(job, &held, probing.properties.kept())) {
                    return Ok(broadcast(job, probing, held, rule, move |memory| {
                        let mut joiner = joiner(memory);
                        move |key: &K, left: &V, right: Option<&[u8]>, sink: Sink<'_, K2, V2>| {
                            let right = decode::<W>(right.filter(|_| keep_right))?;
                            joiner(key, Some(left), right.as_ref().map(Borrow::borrow), sink)
                        }
                    }));
                }
                [shuffle_side(job, probing, true)?, held]
            };
            Ok(partitioned(job, reads, kind, sides, move |memory| joiner(memory)))
        })
    }
}

fn shuffle_side<K: GroupKey + ?Sized, V: Record + ?Sized>(
    job: &Job,
    pipeline: Pipeline<K, V>,
    keep_values: bool,
) -> Result<ShuffleOutput> {
    shuffle_groups(
        Exchange { sides: 2, ..Exchange::new(job, "join", Cut::HotGroups) },
        pipeline,
        keep_values,
        |_, _| Ok(()),
    )
}

/// Whether a task can hold `side` besides the `tables` that its pipeline holds already.
fn is_small(job: &Job, side: &Runs, tables: usize) -> bool {
    job.runtime().partitions.is_none() && Lookup::need(side).bytes + tables <= job.runtime().broadcast_limit
}

/// Each task builds a table of `held`, and the partitions of `probing` flow past it.
fn broadcast<K: GroupKey + ?Sized, V: ?Sized + 'static, K2: ?Sized, V2: ?Sized, J>(
    job: &Job,
    probing: Pipeline<K, V>,
    held: ShuffleOutput,
    rule: JoinRule,
    joiner: impl Fn(TaskMemory) -> J + Send + Sync + 'static,
) -> Pipeline<K2, V2>
where
    J: FnMut(&K, &V, Option<&[u8]>, Sink<'_, K2, V2>) -> Result<()>,
{
    job.runtime().events.emit(Event::Adapted(Decision::BroadcastJoin { bytes: held.bytes() }));
    let properties = probing.properties.then_keeping(Lookup::need(&held), held.need());
    let id = job.runtime().next_step();
    Pipeline::new(properties, move |task, part, sink| {
        let table = task.kept(id, || Lookup::new(&task.memory, &held))?;
        let mut joiner = joiner(task.memory.clone());
        let mut scratch = Vec::new();
        probing.compute(task, part, &mut |key, value| {
            table.probe(rule, key.key_bytes(&mut scratch), |held| joiner(key, value, held, sink))
        })
    })
}

/// The side with more rows probes, so that it is the one whose hot keys are split.
fn partitioned<K, V, W, K2: ?Sized, V2: ?Sized, J: Joiner<K, V, W, K2, V2>>(
    job: &Job,
    reads: Reads,
    kind: JoinKind,
    [left, right]: [ShuffleOutput; 2],
    joiner: impl Fn(TaskMemory) -> J + Send + Sync + 'static,
) -> Pipeline<K2, V2>
where
    K: GroupKey + ?Sized,
    V: Record + ?Sized,
    W: Record + ?Sized,
{
    job.runtime()
        .events
        .emit(Event::Adapted(Decision::PartitionedJoin { left_bytes: left.bytes(), right_bytes: right.bytes() }));
    let holds_left = left.records() < right.records() && !kind.is_filter();
    let rule = kind.rule(holds_left).expect("only a filter cannot hold its left side");
    let sides = if holds_left { [right, left] } else { [left, right] };
    let needs = Spool::needs(job.sizing());
    Shuffled::new(job.runtime(), sides, Cut::HotGroups).pipeline(
        "join",
        reads,
        &needs,
        move |task, [probing, held], range, sink| {
            let probe = probing.open(&task.memory, range)?;
            let build = held.open(&task.memory, &range.of_whole_groups())?;
            let spool = Spool::new(&task.memory, &task.runtime.disk)?;
            let mut joiner = joiner(task.memory.clone());
            merge_join(rule, range, probe, build, spool, |key, probing, held| {
                let (left, right) = if holds_left { (held, probing) } else { (probing, held) };
                let (left, right) = (decode::<V>(left)?, decode::<W>(right.filter(|_| !kind.is_filter()))?);
                let (left, right) = (left.as_ref().map(Borrow::borrow), right.as_ref().map(Borrow::borrow));
                joiner(K::from_key(key)?.borrow(), left, right, sink)
            })
        },
    )
}
