//! The spilling combiners: for states that are bytes in pages, and for those that are live values.

use std::borrow::Borrow;
use std::marker::PhantomData;
use std::mem::needs_drop;
use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{
    Aggregate, Cut, Fold, GroupKey, HashAggregate, LiveAggregate, merge_live_states, merge_states,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Shared;
use crate::dataset::Dataset;
use crate::exec::{Exchange, Reads, Shuffled, Sink, StepKind};

type Finish<A, K, W> = fn(&A, &K, &[u8], Sink<'_, K, W>) -> Result<()>;

impl<K: GroupKey + ?Sized, V: ?Sized + 'static> Dataset<K, V> {
    /// Folds each key's values into a state, which `finish` passes on.
    pub fn combine<A: Aggregate<V>, W: ?Sized + 'static>(
        &self,
        name: &'static str,
        aggregate: A,
        finish: Finish<A, K, W>,
    ) -> Dataset<K, W> {
        let aggregate = Arc::new(aggregate);
        self.derive(name, StepKind::Shuffle, move |parent, job, reads| {
            let pipeline = parent.prepare(job, Reads::Once)?;
            let aggregate = aggregate.clone();
            let needs = HashAggregate::<V, A>::needs(job.sizing());
            let runs = Exchange::new(job, name, Cut::Buckets).run(&pipeline.properties, &needs, &|task, shuffle| {
                let table = HashAggregate::new(&task.memory, shuffle, &aggregate)?;
                task.each_partition(|part| {
                    pipeline.drain(task, part, |key, value| table.borrow_mut().insert(key, value))
                })?;
                table.borrow_mut().finish()
            })?;
            Ok(Shuffled::by_buckets(job, [runs]).pipeline(name, reads, &[], move |task, [runs], range, sink| {
                merge_states(&task.memory, &*aggregate, runs.open(&task.memory, range)?, false, |key, state| {
                    finish(&aggregate, K::from_key(key)?.borrow(), state, sink)
                })
            }))
        })
        .in_bucket_order()
    }

    /// Folds each key's values into a live state. `add` is given `None` with the first, and must leave a state.
    /// `weigh` gives the bytes of a value, as far as they are known.
    pub fn fold_by_key<S: Serialize + DeserializeOwned + 'static>(
        &self,
        name: &'static str,
        weigh: impl Fn(&V) -> usize + Shared,
        add: impl Fn(&mut Option<S>, &V) -> Result<()> + Shared,
        merge: impl Fn(S, S) -> S + Shared,
    ) -> Dataset<K, S> {
        let copy = |_: &V| None::<Box<V>>;
        self.fold_live(name, weigh, Arc::new(Closures { copy, add, merge, state: PhantomData }))
    }

    /// The same for values that can be copied.
    pub fn fold_copies_by_key<S: Serialize + DeserializeOwned + 'static>(
        &self,
        name: &'static str,
        add: impl Fn(&mut Option<S>, &V) -> Result<()> + Shared,
        merge: impl Fn(S, S) -> S + Shared,
    ) -> Dataset<K, S>
    where
        V: ToOwned,
    {
        // Only a state on the heap is large enough to miss the cache by itself.
        let is_worthwhile = || needs_drop::<S>() && !needs_drop::<V::Owned>() && size_of::<V::Owned>() <= 32;
        let copy = move |value: &V| is_worthwhile().then(|| value.to_owned());
        self.fold_live(name, size_of_val, Arc::new(Closures { copy, add, merge, state: PhantomData }))
    }

    fn fold_live<F: Fold<V>>(
        &self,
        name: &'static str,
        weigh: impl Fn(&V) -> usize + Shared,
        fold: Arc<F>,
    ) -> Dataset<K, F::State> {
        self.derive(name, StepKind::Shuffle, move |parent, job, reads| {
            let pipeline = parent.prepare(job, Reads::Once)?;
            let needs = LiveAggregate::<V, F>::needs(job.sizing());
            let runs = Exchange::new(job, name, Cut::Buckets).run(&pipeline.properties, &needs, &|task, shuffle| {
                let table = LiveAggregate::new(&task.memory, shuffle, &fold)?;
                task.each_partition(|part| {
                    pipeline.drain(task, part, |key, value| {
                        let weight = weigh(value);
                        // The table is not borrowed yet, so it can spill to make the room.
                        task.memory.allow_record(weight)?;
                        table.borrow_mut().insert(key, value, weight)
                    })
                })?;
                table.borrow_mut().finish()
            })?;
            let fold = fold.clone();
            let shuffled = Shuffled::by_buckets(job, [runs]);
            Ok(shuffled.pipeline(name, reads, &[], move |task, [runs], range, sink| {
                merge_live_states(&task.memory, &*fold, runs.open(&task.memory, range)?, |key, state| {
                    sink(K::from_key(key)?.borrow(), state)
                })
            }))
        })
        .in_bucket_order()
    }
}

struct Closures<S, Copier, Add, Merge> {
    copy: Copier,
    add: Add,
    merge: Merge,
    state: PhantomData<fn(S) -> S>,
}

impl<V: ?Sized, S, C, Copier, Add, Merge> Fold<V> for Closures<S, Copier, Add, Merge>
where
    C: Borrow<V>,
    Copier: Fn(&V) -> Option<C> + Shared,
    S: Serialize + DeserializeOwned + 'static,
    Add: Fn(&mut Option<S>, &V) -> Result<()> + Shared,
    Merge: Fn(S, S) -> S + Shared,
{
    type State = S;
    type Copy = C;

    #[inline(always)]
    fn copy(&self, value: &V) -> Option<C> {
        (self.copy)(value)
    }

    #[inline(always)]
    fn add(&self, state: &mut Option<S>, value: &V) -> Result<()> {
        (self.add)(state, value)
    }

    fn merge(&self, state: S, other: S) -> S {
        (self.merge)(state, other)
    }
}

/// Counts values, in place. A state is a `u32` until it outgrows that, so that more keys fit in a run.
pub(crate) struct Count;

impl Count {
    #[inline(always)]
    pub fn read(state: &[u8]) -> u64 {
        match state.try_into() {
            Ok(short) => u32::from_le_bytes(short).into(),
            Err(_) => state.try_into().map_or(0, u64::from_le_bytes),
        }
    }

    /// Returns `false`, and changes nothing, if the state has no room for `count`.
    #[inline(always)]
    fn write(state: &mut [u8], count: u64) -> bool {
        match (<&mut [u8; 4]>::try_from(&mut *state), u32::try_from(count)) {
            (Ok(short), Ok(count)) => *short = count.to_le_bytes(),
            (Ok(_), Err(_)) => return false,
            (Err(_), _) => state.copy_from_slice(&count.to_le_bytes()),
        }
        true
    }
}

impl<V: ?Sized> Aggregate<V> for Count {
    const UPDATES: bool = true;

    #[inline(always)]
    fn update(&self, state: &mut [u8], _: &V) -> bool {
        Self::write(state, Self::read(state) + 1)
    }

    #[inline(always)]
    fn start(&self, _: &V, state: &mut Vec<u8>) -> Result<()> {
        state.extend_from_slice(&1u32.to_le_bytes());
        Ok(())
    }

    #[inline(always)]
    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        let sum = Self::read(state) + Self::read(other);
        if Self::write(state, sum) {
            return Ok(state.len());
        }
        tail.extend_from_slice(&sum.to_le_bytes());
        Ok(0)
    }
}

/// Keeps only the keys.
pub(crate) struct Nothing;

impl<V: ?Sized> Aggregate<V> for Nothing {
    fn start(&self, _: &V, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn merge(&self, _: &mut [u8], _: &[u8], _: &mut Vec<u8>) -> Result<usize> {
        Ok(0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_outgrows_its_short_state() {
        let (mut state, mut tail) = (u32::MAX.to_le_bytes(), Vec::new());
        assert!(!Count.update(&mut state, &()));
        assert_eq!(Aggregate::<()>::merge(&Count, &mut state, &2u32.to_le_bytes(), &mut tail).unwrap(), 0);
        assert!(Count.update(&mut tail, &()));
        assert_eq!(Count::read(&tail), u64::from(u32::MAX) + 3);
    }
}
