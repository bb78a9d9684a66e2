//! The join of two datasets of pairs.

use std::borrow::Borrow;
use std::sync::Arc;

use brimful_memory::{Result, TaskMemory};
use brimful_operators::{GroupKey, Record};

use super::{HeldSide, JoinKind, JoinedRows, Order, Router};
use crate::dataset::Dataset;
use crate::exec::{Job, Pipeline, Reads, Sink, StepKind, Task};
use crate::ops::Encoder;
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
            if kind.gives_held_alone(0) || !left_looks_smaller && !kind.gives_held_alone(1) {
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
    let probing = probing.prepare(job, reads)?;
    let held = HeldSide::load(job, (kind, side), runs, &probing.properties, Order::Stable)?;
    if held.can_stream() {
        let (table, rule) = held.into_table();
        return Ok(Pipeline::new(probing.properties.then_probing(table.nominal_bytes), move |task, part, sink| {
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
