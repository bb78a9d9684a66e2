//! A dataset of tuples is a dataset of pairs, as in Spark, and has all their operations.

use brimful_memory::{BoxError, Result};
use brimful_operators::{Aggregate, GroupKey, Record};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::joins::Either;
use crate::{Emitter, JoinKind, PairRdd, Rdd, Shared, SortKey, Values};

/// A [`PairRdd<K, V>`] or an [`Rdd<(K, V)>`](Rdd). Whatever takes a dataset of pairs takes either.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let (prices, counts) = (ctx.parallelize([('a', 2.5)]), ctx.parallelize(['a', 'a']).count_by_value());
/// assert_eq!(prices.join(&counts).values().collect()?, [(2.5, 2)]);
/// assert_eq!(counts.join(&prices).tuples().collect()?, [('a', (2, 2.5))]);
/// # Ok::<(), brimful::Error>(())
/// ```
pub trait Pairs<K: ?Sized, V: ?Sized> {
    /// The keys and the values.
    fn to_pairs(&self) -> PairRdd<K, V>;
}

impl<K: ?Sized, V: ?Sized> Pairs<K, V> for PairRdd<K, V> {
    fn to_pairs(&self) -> Self {
        self.clone()
    }
}

impl<K: 'static, V: 'static> Pairs<K, V> for Rdd<(K, V)> {
    fn to_pairs(&self) -> PairRdd<K, V> {
        self.pairs()
    }
}

macro_rules! behind {
    ($($pointer:ty),*) => {$(
        impl<K: ?Sized, V: ?Sized, P: Pairs<K, V>> Pairs<K, V> for $pointer {
            fn to_pairs(&self) -> PairRdd<K, V> {
                P::to_pairs(self)
            }
        }
    )*};
}

behind!(&P, &mut P, Box<P>, std::rc::Rc<P>, std::sync::Arc<P>);

impl<K: ToOwned + ?Sized + 'static, V: ToOwned + ?Sized + 'static> PairRdd<K, V> {
    /// A tuple for each pair, for what only an [`Rdd`] has, such as `save`.
    pub fn tuples(&self) -> Rdd<(K::Owned, V::Owned)> {
        self.map(|key, value| (key.to_owned(), value.to_owned()))
    }
}

macro_rules! of_pairs {
    ($(fn $name:ident[$($generics:tt)*]($($argument:ident: $type:ty),*) -> $result:ty, where [$($bounds:tt)*];)*) => {$(
        #[doc = concat!("See [`PairRdd::", stringify!($name), "`].")]
        pub fn $name<$($generics)*>(&self, $($argument: $type),*) -> $result
        where
            $($bounds)*
        {
            self.pairs().$name($($argument),*)
        }
    )*};
}

macro_rules! joins_of_pairs {
    ($($name:ident -> $value:ty;)*) => {
        of_pairs! {$(
            fn $name[W: Record + ?Sized](other: &impl Pairs<K, W>) -> PairRdd<K, $value>, where [K: GroupKey, V: Record];
        )*}
    };
}

impl<K: 'static, V: 'static> Rdd<(K, V)> {
    /// The tuples as keys and values, whose closures take the two apart.
    pub fn pairs(&self) -> PairRdd<K, V> {
        PairRdd(self.0.narrow("pairs", |(key, value), (), sink| sink(key, value)))
    }

    of_pairs! {
        fn keys[]() -> Rdd<K>, where [];
        fn values[]() -> Rdd<V>, where [];
        fn swap[]() -> PairRdd<V, K>, where [];
        fn map_values[W: 'static](f: impl Fn(&V) -> W + Shared) -> PairRdd<K, W>, where [];
        fn try_map_values[W: 'static, E: Into<BoxError>](f: impl Fn(&V) -> Result<W, E> + Shared) -> PairRdd<K, W>, where [];
        fn reduce_by_key[](merge: impl Fn(V, V) -> V + Shared) -> PairRdd<K, V>,
            where [K: GroupKey, V: Serialize + DeserializeOwned];
        fn reduce_by_key_mut[](merge: impl Fn(&mut V, &V) + Shared) -> PairRdd<K, V>,
            where [K: GroupKey, V: Clone + Serialize + DeserializeOwned];
        fn aggregate_by_key[S: Clone + Serialize + DeserializeOwned + Shared](
            zero: S, add: impl Fn(S, &V) -> S + Shared, merge: impl Fn(S, S) -> S + Shared
        ) -> PairRdd<K, S>, where [K: GroupKey];
        fn aggregate_by_key_mut[S: Clone + Serialize + DeserializeOwned + Shared](
            zero: S, add: impl Fn(&mut S, &V) + Shared, merge: impl Fn(&mut S, S) + Shared
        ) -> PairRdd<K, S>, where [K: GroupKey, V: ToOwned];
        fn combine_by_key[](aggregate: impl Aggregate<V>) -> PairRdd<K, [u8]>, where [K: GroupKey];
        fn count_by_key[]() -> PairRdd<K, u64>, where [K: GroupKey];
        fn partition_by_key[]() -> PairRdd<K, V>, where [K: GroupKey, V: Record];
        fn sort_by_key[]() -> PairRdd<K, V>, where [K: GroupKey, V: Record];
        fn group_by_key[]() -> PairRdd<K, Values<V>>, where [K: GroupKey, V: Record];
        fn group_by_key_sorted[](order: impl Fn(&V, &mut SortKey<'_>) -> Result<(), BoxError> + Shared)
            -> PairRdd<K, Values<V>>, where [K: GroupKey, V: Record];
        fn join_where[W: Record + ?Sized](
            other: &impl Pairs<K, W>, kind: JoinKind, test: impl Fn(&V, &W) -> bool + Shared
        ) -> Either<K, V, W>, where [K: GroupKey, V: Record];
        fn join_with[W: Record + ?Sized, S, U: ?Sized + 'static](
            other: &impl Pairs<K, W>,
            kind: JoinKind,
            start: impl Fn() -> S + Shared,
            each: impl Fn(&mut S, Option<&V>, Option<&W>, &mut Emitter<'_, U>) -> Result<(), BoxError> + Shared
        ) -> Rdd<U>, where [K: GroupKey, V: Record];
    }

    joins_of_pairs! {
        cogroup -> (Values<V>, Values<W>);
        join -> (V::Owned, W::Owned);
        left_outer_join -> (V::Owned, Option<W::Owned>);
        right_outer_join -> (Option<V::Owned>, W::Owned);
        full_outer_join -> (Option<V::Owned>, Option<W::Owned>);
        semi_join -> V;
        anti_join -> V;
    }
}
