//! The join of two datasets of pairs.

use std::borrow::Borrow;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use brimful_memory::{Result, TaskMemory};
use brimful_operators::{BucketJoin, GroupKey, Record};

use super::held::SMALL_TABLE;
use super::{HeldSide, JoinKind, JoinedRows, Order, Router};
use crate::dataset::{Dataset, Partitioning};
use crate::exec::{Encoder, Job, Pipeline, Reads, Sink, StepKind, Task};
use crate::ops::group::shuffle_groups;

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
            // A side whose rows are given by themselves would keep the other from streaming.
            let left_looks_smaller = left.step.source_bytes < right.step.source_bytes;
            let holds_right = kind.gives_held_alone(0) || !left_looks_smaller && !kind.gives_held_alone(1);
            let left_stays = stays_in_place(job, &left)?;
            if left_stays || holds_right && (kind.is_filter() || !stays_in_place(job, &right)?) {
                return join_sides(job, reads, (kind, 1), &left, &right, move |memory| joiner(memory));
            }
            join_sides(job, reads, (kind, 0), &right, &left, move |memory| {
                let mut joiner = joiner(memory);
                move |key: &K, right: Option<&W>, left: Option<&V>, sink: Sink<'_, K2, V2>| {
                    joiner(key, left, right, sink)
                }
            })
        })
    }
}

/// Whether a side is cached in bucket order, and is too large for a table. Finding that out reads its first rows.
fn stays_in_place<K: Record + ?Sized, V: Record + ?Sized>(job: &Job, side: &Dataset<K, V>) -> Result<bool> {
    if side.partitioning != Partitioning::CachedBuckets || !job.deployment.keeps_blocks() {
        return Ok(false);
    }
    let pipeline = side.prepare(job, Reads::Often)?;
    let bytes = AtomicUsize::new(0);
    job.scheduler.stage("measure", &pipeline.properties, &[]).run(&|task| {
        task.each_partition(|partition| {
            let mut encoder = Encoder::new(&task.memory);
            let mut own = 0;
            let found = pipeline.drain(task, partition, |key, value| {
                if own <= SMALL_TABLE {
                    own += encoder.pair(key, value).map(|(key, value)| 1 + key.len() + value.len())?;
                }
                Ok(())
            })?;
            if bytes.fetch_add(own, Relaxed) + own > SMALL_TABLE {
                task.queue.end();
            }
            Ok(found)
        })
    })?;
    Ok(bytes.into_inner() > SMALL_TABLE)
}

/// The `joiner` takes the probing value and then the held one, which is that of the `side`.
fn join_sides<K, P, H, K2: ?Sized + 'static, V2: ?Sized + 'static, J: Joiner<K, P, H, K2, V2>>(
    job: &Job,
    reads: Reads,
    (kind, side): (JoinKind, usize),
    probing: &Dataset<K, P>,
    held: &Dataset<K, H>,
    joiner: impl Fn(TaskMemory) -> J + Send + Sync + 'static,
) -> Result<Pipeline<K2, V2>>
where
    K: GroupKey + ?Sized,
    P: Record + ?Sized,
    H: Record + ?Sized,
{
    let has_values = !kind.is_filter();
    let runs = shuffle_groups(HeldSide::exchange(job), held.prepare(job, Reads::Once)?, has_values, |_, _| Ok(()))?;
    let is_partitioned = probing.partitioning == Partitioning::CachedBuckets && job.deployment.keeps_blocks();
    let probing = probing.prepare(job, reads)?;
    let held = HeldSide::load(job, (kind, side), runs, &probing.properties, Order::Stable)?;
    if held.can_stream() {
        let (table, rule) = held.into_table();
        let mut properties = probing.properties.then_probing(table.nominal_bytes);
        properties.whole_tables = table.whole_tables(&probing.properties);
        return Ok(Pipeline::new(properties, move |task, part, sink| {
            let mut joiner = joiner(task.memory.clone());
            let mut scratch = Vec::new();
            probing.compute(task, part, &mut |key, value| {
                let matches = table.rows().find(key.key_bytes(&mut scratch)).expect("the table is whole");
                if matches.is_empty() && rule.lone_probe {
                    return joiner(key, Some(value), None, sink);
                }
                for held in matches.take(rule.matches as usize) {
                    let held = decode::<H>(has_values.then_some(held))?;
                    joiner(key, Some(value), held.as_ref().map(Borrow::borrow), sink)?;
                }
                Ok(())
            })
        }));
    }
    if let Some(buckets) = probing.properties.buckets.clone().filter(|_| is_partitioned && held.is_unloaded()) {
        return Ok(held.beside_buckets(job, reads, probing, buckets, move |task, join, probing, part, sink| {
            let mut joiner = joiner(task.memory.clone());
            let advance = |join: &mut BucketJoin, key: Option<&[u8]>, joiner: &mut J, sink: Sink<'_, K2, V2>| {
                join.advance(key, &mut |key, held| {
                    joiner(K::from_key(key)?.borrow(), None, Some(H::decode(held)?.borrow()), sink)
                })
            };
            let mut scratch = Vec::new();
            probing.compute(task, part, &mut |key, value| {
                let bytes = key.key_bytes(&mut scratch);
                advance(join, Some(bytes), &mut joiner, sink)?;
                join.probe(bytes, |held| {
                    let held = decode::<H>(held.filter(|_| has_values))?;
                    joiner(key, Some(value), held.as_ref().map(Borrow::borrow), sink)
                })
            })?;
            advance(join, None, &mut joiner, sink)
        }));
    }
    let route = |task: &Task<'_>, partition, router: &mut Router<'_>| {
        let mut encoder = Encoder::new(&task.memory);
        probing.drain(task, partition, |key, value| {
            let key = key.key_bytes(&mut encoder.key);
            router.push(key, value.encode(&mut encoder.value)?, router.table.find(key))
        })
    };
    let output = move |task: &Task<'_>, rows: JoinedRows<'_>, sink: Sink<'_, K2, V2>| {
        let mut joiner = joiner(task.memory.clone());
        rows(&mut |key, values| {
            let probing = decode::<P>(values[1 - side])?;
            let held = decode::<H>(values[side].filter(|_| has_values))?;
            let key = K::from_key(key)?;
            joiner(key.borrow(), probing.as_ref().map(Borrow::borrow), held.as_ref().map(Borrow::borrow), sink)
        })
    };
    held.route(job, reads, &probing.properties, route, output)
}
