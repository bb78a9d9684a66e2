//! The operations that bring the values of a key together.

use brimful_memory::{BoxError, Error, Result};
use brimful_operators::{Aggregate, Combine, GroupKey, Key, Record};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ops::Count;
use crate::{PairRdd, Rdd, Shared, SortKey, Values};

impl<K: ?Sized + 'static, V: ?Sized + 'static> PairRdd<K, V> {
    /// Merges the values of each key. `merge` must be associative and commutative.
    pub fn reduce_by_key(&self, merge: impl Fn(V, V) -> V + Shared) -> Self
    where
        K: GroupKey,
        V: Sized + Serialize + DeserializeOwned,
    {
        let combine = Combine::new(|value: &V, store| store(value), merge);
        Self(self.0.combine("reduce_by_key", combine, |combine, key, state, sink| sink(key, &combine.finish(state)?)))
    }

    /// Folds the values of each key into a state of any size. Each value is added to a `zero` of its own and the
    /// states are merged, so `merge` must be associative and commutative, and `zero` must change nothing.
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
        let combine = Combine::new(move |value: &V, store| store(&add(zero.clone(), value)), merge);
        PairRdd(
            self.0.combine("aggregate_by_key", combine, |combine, key, state, sink| sink(key, &combine.finish(state)?)),
        )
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
    pub fn cogroup<W: Record + ?Sized>(&self, other: &PairRdd<K, W>) -> PairRdd<K, (Values<V>, Values<W>)>
    where
        K: GroupKey,
        V: Record,
    {
        PairRdd(self.0.cogroup(&other.0))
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

/// As in Spark, a dataset of tuples has the operations by key. [`Rdd::pairs`] leads to the rest.
impl<K: 'static, V: 'static> Rdd<(K, V)> {
    /// See [`PairRdd::reduce_by_key`].
    pub fn reduce_by_key(&self, merge: impl Fn(V, V) -> V + Shared) -> PairRdd<K, V>
    where
        K: GroupKey,
        V: Serialize + DeserializeOwned,
    {
        self.pairs().reduce_by_key(merge)
    }

    /// See [`PairRdd::aggregate_by_key`].
    pub fn aggregate_by_key<S: Clone + Serialize + DeserializeOwned + Shared>(
        &self,
        zero: S,
        add: impl Fn(S, &V) -> S + Shared,
        merge: impl Fn(S, S) -> S + Shared,
    ) -> PairRdd<K, S>
    where
        K: GroupKey,
    {
        self.pairs().aggregate_by_key(zero, add, merge)
    }

    /// See [`PairRdd::count_by_key`].
    pub fn count_by_key(&self) -> PairRdd<K, u64>
    where
        K: GroupKey,
    {
        self.pairs().count_by_key()
    }

    /// See [`PairRdd::group_by_key`].
    pub fn group_by_key(&self) -> PairRdd<K, Values<V>>
    where
        K: GroupKey,
        V: Record,
    {
        self.pairs().group_by_key()
    }

    /// See [`PairRdd::sort_by_key`].
    pub fn sort_by_key(&self) -> PairRdd<K, V>
    where
        K: GroupKey,
        V: Record,
    {
        self.pairs().sort_by_key()
    }
}
