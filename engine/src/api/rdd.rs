//! The transformations of an `Rdd`.

use brimful_memory::{BoxError, Error, Reservation, Result};
use brimful_operators::{GroupKey, Key, Record};
use brimful_storage::Spiller;

use crate::ops::Nothing;
use crate::{Broadcast, Consumer, Emitter, PairRdd, Position, Rdd, Shared, SortKey};

impl<T: ?Sized + 'static> Rdd<T> {
    /// One owned record for each. To keep a borrow, use [`map_ref`](Self::map_ref) or
    /// [`map_to_pair`](Self::map_to_pair).
    pub fn map<U: 'static>(&self, f: impl Fn(&T) -> U + Shared) -> Rdd<U> {
        Rdd(self.0.narrow("map", move |record, (), sink| sink(&f(record), &())))
    }

    /// A part of each record, such as `str::trim` gives.
    pub fn map_ref<U: ?Sized + 'static>(&self, f: impl Fn(&T) -> &U + Shared) -> Rdd<U> {
        Rdd(self.0.narrow("map", move |record, (), sink| sink(f(record), &())))
    }

    /// Like `map`. An error ends the job and reaches the action, with the file and the line if the record has them.
    pub fn try_map<U: 'static, E: Into<BoxError>>(&self, f: impl Fn(&T) -> Result<U, E> + Shared) -> Rdd<U> {
        Rdd(self.0.narrow("try_map", move |record, (), sink| sink(&f(record).map_err(Error::user)?, &())))
    }

    /// Like `map`, with a broadcast value.
    pub fn map_with<B: Record<Owned = B> + Send + Sync, U: 'static>(
        &self,
        broadcast: &Broadcast<B>,
        f: impl Fn(&B, &T) -> U + Shared,
    ) -> Rdd<U> {
        let broadcast = broadcast.clone();
        let id = self.0.ctx.runtime.next_step();
        Rdd(self.0.narrow_with("map_with", &[], move |input, sink| {
            let value = input.task.kept(id, || broadcast.value())?;
            input.each(|record, ()| sink(&f(&value, record), &()))
        }))
    }

    /// The records that `keep` is true of.
    pub fn filter(&self, keep: impl Fn(&T) -> bool + Shared) -> Self {
        Self(self.0.narrow("filter", move |record, (), sink| if keep(record) { sink(record, &()) } else { Ok(()) }))
    }

    /// Like `filter`, and it may fail.
    pub fn try_filter<E: Into<BoxError>>(&self, keep: impl Fn(&T) -> Result<bool, E> + Shared) -> Self {
        Self(self.0.narrow(
            "try_filter",
            move |record, (), sink| {
                if keep(record).map_err(Error::user)? { sink(record, &()) } else { Ok(()) }
            },
        ))
    }

    /// `map` and `filter` at once.
    pub fn filter_map<U: 'static>(&self, f: impl Fn(&T) -> Option<U> + Shared) -> Rdd<U> {
        self.flat_map_iter(f)
    }

    /// Any number of records for each, which may borrow from it.
    pub fn flat_map<U: ?Sized + 'static>(&self, f: impl Fn(&T, &mut Emitter<'_, U>) + Shared) -> Rdd<U> {
        Rdd(self.0.narrow("flat_map", move |record, (), sink| {
            Emitter::lend(sink, |out| {
                f(record, out);
                Ok(())
            })
        }))
    }

    /// Like `flat_map`, and it may fail.
    pub fn try_flat_map<U: ?Sized + 'static>(
        &self,
        f: impl Fn(&T, &mut Emitter<'_, U>) -> Result<(), BoxError> + Shared,
    ) -> Rdd<U> {
        Rdd(self.0.narrow("try_flat_map", move |record, (), sink| {
            Emitter::lend(sink, |out| f(record, out).map_err(Error::user))
        }))
    }

    /// Any number of owned records for each.
    pub fn flat_map_iter<I: IntoIterator<Item: 'static>>(&self, f: impl Fn(&T) -> I + Shared) -> Rdd<I::Item> {
        Rdd(self
            .0
            .narrow("flat_map", move |record, (), sink| f(record).into_iter().try_for_each(|item| sink(&item, &()))))
    }

    /// Like `try_flat_map`, with a state that `start` makes for each partition, such as a buffer or a connection.
    pub fn flat_map_with<S, U: ?Sized + 'static>(
        &self,
        start: impl Fn() -> S + Shared,
        each: impl Fn(&mut S, &T, &mut Emitter<'_, U>) -> Result<(), BoxError> + Shared,
    ) -> Rdd<U> {
        self.map_partitions(start, each, |_, _| Ok(()))
    }

    /// Like `flat_map_with`, and `end` may give more records from the state that a partition leaves.
    ///
    /// Unless you choose them, where partitions end after a shuffle depends on the budget.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let sums = ctx.range_in(0..6, 2).map_partitions(|| 0, |sum, n, _| Ok(*sum += n), |sum, out| Ok(out.push(&sum)));
    /// assert_eq!(sums.collect()?, [3, 12]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn map_partitions<S, U: ?Sized + 'static>(
        &self,
        start: impl Fn() -> S + Shared,
        each: impl Fn(&mut S, &T, &mut Emitter<'_, U>) -> Result<(), BoxError> + Shared,
        end: impl Fn(S, &mut Emitter<'_, U>) -> Result<(), BoxError> + Shared,
    ) -> Rdd<U> {
        Rdd(self.0.narrow_with("map_partitions", &[], move |input, sink| {
            let mut state = start();
            let found = input
                .each(|record, ()| Emitter::lend(sink, |out| each(&mut state, record, out).map_err(Error::user)))?;
            if found {
                Emitter::lend(sink, |out| end(state, out).map_err(Error::user))?;
            }
            Ok(found)
        }))
    }

    /// Runs each partition through a [`Consumer`] of your own, which `make` builds from its reservation and the disk.
    /// Up to `minimum` bytes are always granted to it.
    pub fn consume<C: Consumer<T>>(
        &self,
        name: &'static str,
        minimum: usize,
        make: impl Fn(Reservation, Spiller) -> C + Shared,
    ) -> Rdd<C::Output> {
        Rdd(self.0.consume(name, minimum, make))
    }

    /// A pair for each record, whose key is borrowed from it. For an owned key, use `map` and [`Rdd::pairs`].
    pub fn map_to_pair<K: ?Sized + 'static, V: 'static>(&self, f: impl Fn(&T) -> (&K, V) + Shared) -> PairRdd<K, V> {
        PairRdd(self.0.narrow("map_to_pair", move |record, (), sink| {
            let (key, value) = f(record);
            sink(key, &value)
        }))
    }

    /// Any number of pairs for each record, with a state that `start` makes for each partition.
    pub fn flat_map_to_pairs<S, K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        start: impl Fn() -> S + Shared,
        each: impl Fn(&mut S, &T, &mut Emitter<'_, K, V>) -> Result<(), BoxError> + Shared,
    ) -> PairRdd<K, V> {
        PairRdd(self.0.narrow_with("flat_map_to_pairs", &[], move |input, sink| {
            let mut state = start();
            input.each(|record, ()| Emitter::lend(sink, |out| each(&mut state, record, out).map_err(Error::user)))
        }))
    }

    /// Each record under an owned key.
    pub fn key_by<K: 'static>(&self, key: impl Fn(&T) -> K + Shared) -> PairRdd<K, T> {
        PairRdd(self.0.narrow("key_by", move |record, (), sink| sink(&key(record), record)))
    }

    /// Each record under a key that is a part of it.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let by_year = ctx.parallelize(["2024-05", "2024-06"]).key_by_ref(|month| &month[..4]);
    /// assert_eq!(by_year.count_by_key().collect()?, [("2024".to_owned(), 2)]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn key_by_ref<K: ?Sized + 'static>(&self, key: impl Fn(&T) -> &K + Shared) -> PairRdd<K, T> {
        PairRdd(self.0.narrow("key_by", move |record, (), sink| sink(key(record), record)))
    }

    /// Each record under its position, for finding the first or the last of something.
    #[doc(alias = "zip_with_unique_id")]
    pub fn with_positions(&self) -> PairRdd<Position, T> {
        PairRdd(self.0.narrow_with("with_positions", &[], |input, sink| {
            let mut position = Position::first_of(input.part);
            input.each(|record, ()| sink(&position.take(), record))
        }))
    }

    /// Each record with its number, from 0. As in Spark, that takes a first pass to count.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// assert_eq!(ctx.parallelize(['a', 'b']).zip_with_index().collect()?, [('a', 0), ('b', 1)]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn zip_with_index(&self) -> PairRdd<T, u64> {
        PairRdd(self.0.zip_with_index())
    }

    /// One of each set of equal records.
    pub fn distinct(&self) -> Self
    where
        T: GroupKey,
    {
        Self(self.0.combine("distinct", Nothing, |_, record, _, sink| sink(record, &())))
    }

    /// Each distinct record, with how often it occurs.
    pub fn count_by_value(&self) -> PairRdd<T, u64>
    where
        T: GroupKey,
    {
        PairRdd(self.0.clone()).count_by_key()
    }

    /// Sorts records that are their own keys.
    pub fn sort(&self) -> Self
    where
        T: GroupKey,
    {
        Self(self.0.sort_keys(None))
    }

    /// Sorts by an owned key. Ties keep their order. Wrap the key in `Reverse` to descend.
    pub fn sort_by<K: Key>(&self, key: impl Fn(&T) -> K + Shared) -> Self
    where
        T: Record,
    {
        self.sort_with(move |record, order| {
            order.push(key(record));
            Ok(())
        })
    }

    /// Sorts by a key that is made part by part, and so may borrow or fail. Ties keep their order.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let people = ctx.parallelize([("Ann".to_owned(), 30), ("Ann".to_owned(), 50)]);
    /// let sorted = people.sort_with(|(name, age), key| Ok(key.push((name, std::cmp::Reverse(age)))));
    /// assert_eq!(sorted.take(1)?, [("Ann".to_owned(), 50)]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn sort_with(&self, order: impl Fn(&T, &mut SortKey<'_>) -> Result<(), BoxError> + Shared) -> Self
    where
        T: Record,
    {
        Self(self.0.sort_with("sort", None, move |record, (), key| order(record, key).map_err(Error::user)))
    }

    /// The first `count` records of [`sort_with`](Self::sort_with), for which most of the others are never stored.
    #[doc(alias = "take_ordered")]
    pub fn least_with(&self, count: u64, order: impl Fn(&T, &mut SortKey<'_>) -> Result<(), BoxError> + Shared) -> Self
    where
        T: Record,
    {
        Self(self.0.sort_with("least", Some(count), move |record, (), key| order(record, key).map_err(Error::user)))
    }

    /// The first `count` records of [`sort`](Self::sort), in the same way.
    pub fn least(&self, count: u64) -> Self
    where
        T: GroupKey,
    {
        Self(self.0.sort_keys(Some(count)))
    }
}
