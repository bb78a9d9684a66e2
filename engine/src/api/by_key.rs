//! The operations that bring the values of a key together.

use std::mem::needs_drop;
use std::sync::Arc;

use brimful_memory::{BoxError, Error, Result};
use brimful_operators::{Aggregate, GroupKey, Key, Record, Reduce, copy_of, heap_bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ops::Count;
use crate::{PairRdd, Pairs, Shared, SortKey, Values};

impl<K: ?Sized + 'static, V: ?Sized + 'static> PairRdd<K, V> {
    /// Merges the values of each key. `merge` must be associative and commutative.
    pub fn reduce_by_key(&self, merge: impl Fn(V, V) -> V + Shared) -> Self
    where
        K: GroupKey,
        V: Sized + Serialize + DeserializeOwned,
    {
        const NAME: &str = "reduce_by_key";
        // A value with nothing on the heap is as quick to change in a page, and takes far less memory there.
        if !needs_drop::<V>() {
            return Self(self.0.combine(NAME, Reduce::new(merge), |_, key, state, sink| sink(key, &V::decode(state)?)));
        }
        let merge = Arc::new(merge);
        let own = merge.clone();
        let add = move |state: &mut Option<V>, value: &V| {
            *state = state.take().into_iter().chain([copy_of(value)?]).reduce(&*own);
            Ok(())
        };
        Self(self.0.fold_by_key(NAME, heap_bytes, add, move |a, b| merge(a, b)))
    }

    /// The same with a function that merges its second value into its first, which saves a copy of each.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let points = ctx.parallelize([('a', vec![1, 2]), ('a', vec![10, 20])]);
    /// let sums = points.reduce_by_key_mut(|sum, point| sum.iter_mut().zip(point).for_each(|(a, b)| *a += b));
    /// assert_eq!(sums.collect()?, [('a', vec![11, 22])]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn reduce_by_key_mut(&self, merge: impl Fn(&mut V, &V) + Shared) -> Self
    where
        K: GroupKey,
        V: Sized + Clone + Serialize + DeserializeOwned,
    {
        let merge = Arc::new(merge);
        let own = merge.clone();
        let add = move |state: &mut Option<V>, value: &V| {
            match state {
                Some(state) => own(state, value),
                None => *state = Some(value.clone()),
            }
            Ok(())
        };
        Self(self.0.fold_by_key("reduce_by_key", heap_bytes, add, move |mut state, other| {
            merge(&mut state, &other);
            state
        }))
    }

    /// Folds the values of each key into a state, as Spark does: `add` is given the running state, which starts as
    /// `zero`. A key gets a new state in each task and after each spill, and `merge` makes one of those in any order.
    /// So it must be associative and commutative, and `zero` must change nothing.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let delays = ctx.parallelize([('a', 5), ('a', 7)]);
    /// let totals = delays.aggregate_by_key((0, 0), |(n, sum), delay| (n + 1, sum + delay), |a, b| (a.0 + b.0, a.1 + b.1));
    /// assert_eq!(totals.collect()?, [('a', (2, 12))]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn aggregate_by_key<S: Clone + Serialize + DeserializeOwned + Shared>(
        &self,
        zero: S,
        add: impl Fn(S, &V) -> S + Shared,
        merge: impl Fn(S, S) -> S + Shared,
    ) -> PairRdd<K, S>
    where
        K: GroupKey,
    {
        let add = move |state: &mut Option<S>, value: &V| {
            *state = Some(add(state.take().unwrap_or_else(|| zero.clone()), value));
            Ok(())
        };
        PairRdd(self.0.fold_by_key("aggregate_by_key", size_of_val, add, merge))
    }

    /// The same with functions that change the state in place.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// use std::collections::BTreeSet;
    ///
    /// let visits = ctx.parallelize([('a', 5), ('a', 7), ('a', 5)]);
    /// let pages = visits.aggregate_by_key_mut(BTreeSet::new(), |set, &page| _ = set.insert(page), |set, other| set.extend(other));
    /// assert_eq!(pages.map_values(BTreeSet::len).collect()?, [('a', 2)]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn aggregate_by_key_mut<S: Clone + Serialize + DeserializeOwned + Shared>(
        &self,
        zero: S,
        add: impl Fn(&mut S, &V) + Shared,
        merge: impl Fn(&mut S, S) + Shared,
    ) -> PairRdd<K, S>
    where
        K: GroupKey,
        V: ToOwned,
    {
        let add = move |state: &mut Option<S>, value: &V| {
            add(state.get_or_insert_with(|| zero.clone()), value);
            Ok(())
        };
        PairRdd(self.0.fold_copies_by_key("aggregate_by_key", add, move |mut state, other| {
            merge(&mut state, other);
            state
        }))
    }

    /// The same pairs, with those of a key together and in their order. Once that is cached, a join does not shuffle
    /// it again. The same holds for the result of any other operation by key.
    #[doc(alias = "partition_by")]
    pub fn partition_by_key(&self) -> Self
    where
        K: GroupKey,
        V: Record,
    {
        Self(self.0.partition_by_key())
    }

    /// The state bytes that an [`Aggregate`] of your own makes of each key's values.
    pub fn combine_by_key(&self, aggregate: impl Aggregate<V>) -> PairRdd<K, [u8]>
    where
        K: GroupKey,
    {
        PairRdd(self.0.combine("combine_by_key", aggregate, |_, key, state, sink| sink(key, state)))
    }

    /// The number of values of each key. Unlike Spark's, it is a dataset, so there may be any number of keys.
    pub fn count_by_key(&self) -> PairRdd<K, u64>
    where
        K: GroupKey,
    {
        PairRdd(self.0.combine("count_by_key", Count, |_, key, state, sink| sink(key, &Count::read(state))))
    }

    /// The values of each key, in their order, as a stream.
    pub fn group_by_key(&self) -> PairRdd<K, Values<V>>
    where
        K: GroupKey,
        V: Record,
    {
        PairRdd(self.0.group(|_, _| Ok(())))
    }

    /// Like `group_by_key`, with each key's values sorted by the key that `order` makes.
    pub fn group_by_key_sorted(
        &self,
        order: impl Fn(&V, &mut SortKey<'_>) -> Result<(), BoxError> + Shared,
    ) -> PairRdd<K, Values<V>>
    where
        K: GroupKey,
        V: Record,
    {
        PairRdd(self.0.group(move |value, key| order(value, key).map_err(Error::user)))
    }

    /// For each key of either dataset, its values in both.
    pub fn cogroup<W: Record + ?Sized>(&self, other: &impl Pairs<K, W>) -> PairRdd<K, (Values<V>, Values<W>)>
    where
        K: GroupKey,
        V: Record,
    {
        PairRdd(self.0.cogroup(&other.to_pairs().0))
    }

    /// Sorts by key. Ties keep their order.
    pub fn sort_by_key(&self) -> Self
    where
        K: GroupKey,
        V: Record,
    {
        Self(self.0.sort_with("sort_by_key", None, |key, _, order| {
            order.push(key);
            Ok(())
        }))
    }

    /// Sorts by an owned key. Ties keep their order. Wrap the key in `Reverse` to descend.
    pub fn sort_by<S: Key>(&self, sort_key: impl Fn(&K, &V) -> S + Shared) -> Self
    where
        K: Record,
        V: Record,
    {
        Self(self.0.sort_with("sort", None, move |key, value, order| {
            order.push(sort_key(key, value));
            Ok(())
        }))
    }
}
