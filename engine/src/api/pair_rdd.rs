//! The transformations of a `PairRdd` that look at one pair at a time.

use brimful_memory::{BoxError, Error, Result};

use crate::{Emitter, PairRdd, Rdd, Shared};

impl<K: ?Sized + 'static, V: ?Sized + 'static> PairRdd<K, V> {
    /// The keys.
    pub fn keys(&self) -> Rdd<K> {
        Rdd(self.0.narrow("keys", |key, _, sink| sink(key, &())))
    }

    /// The values.
    pub fn values(&self) -> Rdd<V> {
        Rdd(self.0.narrow("values", |_, value, sink| sink(value, &())))
    }

    /// The pairs the other way round.
    pub fn swap(&self) -> PairRdd<V, K> {
        PairRdd(self.0.narrow("swap", |key, value, sink| sink(value, key)))
    }

    /// One record for each pair.
    pub fn map<U: 'static>(&self, f: impl Fn(&K, &V) -> U + Shared) -> Rdd<U> {
        Rdd(self.0.narrow("map", move |key, value, sink| sink(&f(key, value), &())))
    }

    /// A new value under each key.
    pub fn map_values<W: 'static>(&self, f: impl Fn(&V) -> W + Shared) -> PairRdd<K, W> {
        PairRdd(self.0.narrow("map_values", move |key, value, sink| sink(key, &f(value))).with_keys_of(&self.0))
    }

    /// Like `map_values`, and it may fail.
    pub fn try_map_values<W: 'static, E: Into<BoxError>>(
        &self,
        f: impl Fn(&V) -> Result<W, E> + Shared,
    ) -> PairRdd<K, W> {
        PairRdd(
            self.0
                .narrow("try_map_values", move |key, value, sink| sink(key, &f(value).map_err(Error::user)?))
                .with_keys_of(&self.0),
        )
    }

    /// The pairs that `keep` is true of.
    pub fn filter(&self, keep: impl Fn(&K, &V) -> bool + Shared) -> Self {
        Self(
            self.0
                .narrow("filter", move |key, value, sink| if keep(key, value) { sink(key, value) } else { Ok(()) })
                .with_keys_of(&self.0),
        )
    }

    /// Any number of records for each pair, which may borrow from it.
    pub fn flat_map<U: ?Sized + 'static>(&self, f: impl Fn(&K, &V, &mut Emitter<'_, U>) + Shared) -> Rdd<U> {
        Rdd(self.0.narrow("flat_map", move |key, value, sink| {
            Emitter::lend(sink, |out| {
                f(key, value, out);
                Ok(())
            })
        }))
    }

    /// Like `flat_map`, with a state that `start` makes for each partition. It may fail.
    pub fn flat_map_with<S, U: ?Sized + 'static>(
        &self,
        start: impl Fn() -> S + Shared,
        each: impl Fn(&mut S, &K, &V, &mut Emitter<'_, U>) -> Result<(), BoxError> + Shared,
    ) -> Rdd<U> {
        Rdd(self.flat_map_to_pairs(start, each).0)
    }

    /// Like `flat_map_with`, giving pairs.
    pub fn flat_map_to_pairs<S, K2: ?Sized + 'static, V2: ?Sized + 'static>(
        &self,
        start: impl Fn() -> S + Shared,
        each: impl Fn(&mut S, &K, &V, &mut Emitter<'_, K2, V2>) -> Result<(), BoxError> + Shared,
    ) -> PairRdd<K2, V2> {
        PairRdd(self.0.narrow_with("flat_map", &[], move |input, sink| {
            let mut state = start();
            input.each(|key, value| Emitter::lend(sink, |out| each(&mut state, key, value, out).map_err(Error::user)))
        }))
    }
}
