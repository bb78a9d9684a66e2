//! The actions, which run a job.

use std::cmp::Reverse;
use std::fmt::Display;
use std::io::Write;
use std::path::Path;

use brimful_formats::RecordWriter;
use brimful_memory::{BoxError, Error, Result};
use brimful_operators::{Key, Record};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Table;
use crate::{Iter, PairRdd, Rdd, Shared};

fn record<T: Record + ?Sized>(bytes: &[u8], _: &[u8]) -> Result<T::Owned> {
    T::decode_owned(bytes)
}

fn pair<K: Record + ?Sized, V: Record + ?Sized>(key: &[u8], value: &[u8]) -> Result<(K::Owned, V::Owned)> {
    Ok((K::decode_owned(key)?, V::decode_owned(value)?))
}

// The owned type is a parameter so that, for a type that is no `Record`, the compiler gives that trait's advice.
impl<T: ?Sized + 'static> Rdd<T> {
    /// All records, in order. Past the context's result limit that is an error: use [`iter`](Self::iter).
    pub fn collect<Owned>(&self) -> Result<Vec<Owned>>
    where
        T: Record<Owned = Owned>,
    {
        self.0.collect(record::<T>)
    }

    /// All records, in order, as a stream of any length.
    #[doc(alias = "to_local_iterator")]
    pub fn iter<Owned>(&self) -> Result<Iter<Owned>>
    where
        T: Record<Owned = Owned>,
    {
        self.0.iter(u64::MAX, record::<T>)
    }

    /// The first `count` records. It computes little more than those.
    pub fn take<Owned>(&self, count: usize) -> Result<Vec<Owned>>
    where
        T: Record<Owned = Owned>,
    {
        self.0.take(count, record::<T>)
    }

    /// The `count` greatest records, greatest first.
    pub fn top(&self, count: usize) -> Result<Vec<T::Owned>>
    where
        T: Record + Key,
    {
        let least = self.least_with(count as u64, |record, order| {
            order.push(Reverse(record));
            Ok(())
        });
        least.collect()
    }

    /// The `count` records with the greatest keys, greatest first. Ties keep their order.
    pub fn top_by<K: Key>(&self, count: usize, key: impl Fn(&T) -> K + Shared) -> Result<Vec<T::Owned>>
    where
        T: Record,
    {
        let least = self.least_with(count as u64, move |record, order| {
            order.push(Reverse(key(record)));
            Ok(())
        });
        least.collect()
    }

    /// Folds all records into one state. Each task starts from `zero`, so that must change nothing, and `merge` must
    /// be associative and commutative.
    pub fn aggregate<S: Clone + Send + Sync>(
        &self,
        zero: S,
        add: impl Fn(S, &T) -> S + Sync,
        merge: impl Fn(S, S) -> S + Sync,
    ) -> Result<S> {
        let add = |state: &mut Option<S>, record: &T, (): &()| {
            *state = Some(add(state.take().unwrap_or_else(|| zero.clone()), record));
            Ok(())
        };
        let total = self.0.fold("aggregate", |_| None, add, |a, b| a.into_iter().chain(b).reduce(&merge))?;
        Ok(total.flatten().unwrap_or(zero))
    }

    /// Merges all records, if there are any. `merge` must be associative and commutative.
    pub fn reduce(&self, merge: impl Fn(T::Owned, T::Owned) -> T::Owned + Sync) -> Result<Option<T::Owned>>
    where
        T: ToOwned<Owned: Send>,
    {
        let both = |a: Option<T::Owned>, b: Option<T::Owned>| a.into_iter().chain(b).reduce(&merge);
        let add = |state: &mut Option<T::Owned>, record: &T, (): &()| {
            *state = both(state.take(), Some(record.to_owned()));
            Ok(())
        };
        Ok(self.0.fold("reduce", |_| None, add, both)?.flatten())
    }

    /// Like `reduce`, with `zero` merged in once.
    pub fn fold(&self, zero: T::Owned, merge: impl Fn(T::Owned, T::Owned) -> T::Owned + Sync) -> Result<T::Owned>
    where
        T: ToOwned<Owned: Send>,
    {
        Ok(self.reduce(&merge)?.into_iter().fold(zero, merge))
    }

    /// Calls `visit` once for each record, on all slots at once.
    pub fn for_each(&self, visit: impl Fn(&T) + Sync) -> Result<()> {
        self.0.try_for_each(|record, ()| {
            visit(record);
            Ok(())
        })
    }

    /// Like `for_each`, and it may fail.
    pub fn try_for_each<E: Into<BoxError>>(&self, visit: impl Fn(&T) -> Result<(), E> + Sync) -> Result<()> {
        self.0.try_for_each(|record, ()| visit(record).map_err(Error::user))
    }

    /// Writes one file with a line for each record. It appears whole or not at all, `.gz` and `.zst` are compressed,
    /// and the path `-` is standard output.
    pub fn save_as_text_file(&self, path: impl AsRef<Path>) -> Result<()>
    where
        T: Display,
    {
        self.0.save(path.as_ref(), "txt", &[], |record, (), out| writeln!(out, "{record}").map_err(Error::user))
    }

    /// Like `save_as_text_file`, for lines of any bytes.
    pub fn save_lines(&self, path: impl AsRef<Path>) -> Result<()>
    where
        T: AsRef<[u8]>,
    {
        self.0.save(path.as_ref(), "txt", &[], |record, (), out| {
            out.extend_from_slice(record.as_ref());
            out.push(b'\n');
            Ok(())
        })
    }
}

impl<T: Serialize + DeserializeOwned + 'static> Rdd<T> {
    /// The records as a table, with a column for each field.
    pub fn to_table(&self) -> Table {
        let writer = RecordWriter::new::<T>();
        let columns = writer.columns().clone();
        let rows = self.0.narrow_with("serialize", &[], move |input, sink| {
            let mut writer = writer.clone();
            input.each(|record, ()| sink(writer.row(record)?, &()))
        });
        Table { columns, rows: Rdd(rows) }
    }

    /// Writes a CSV, TSV, JSON Lines or Parquet file, by the extension of `path`. See [`Table::save`].
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.to_table().save(path)
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> PairRdd<K, V> {
    /// See [`Rdd::collect`].
    pub fn collect<OwnedK, OwnedV>(&self) -> Result<Vec<(OwnedK, OwnedV)>>
    where
        K: Record<Owned = OwnedK>,
        V: Record<Owned = OwnedV>,
    {
        self.0.collect(pair::<K, V>)
    }

    /// See [`Rdd::iter`].
    pub fn iter<OwnedK, OwnedV>(&self) -> Result<Iter<(OwnedK, OwnedV)>>
    where
        K: Record<Owned = OwnedK>,
        V: Record<Owned = OwnedV>,
    {
        self.0.iter(u64::MAX, pair::<K, V>)
    }

    /// See [`Rdd::take`].
    pub fn take<OwnedK, OwnedV>(&self, count: usize) -> Result<Vec<(OwnedK, OwnedV)>>
    where
        K: Record<Owned = OwnedK>,
        V: Record<Owned = OwnedV>,
    {
        self.0.take(count, pair::<K, V>)
    }

    /// See [`Rdd::top_by`].
    pub fn top_by<S: Key>(&self, count: usize, rank: impl Fn(&K, &V) -> S + Shared) -> Result<Vec<(K::Owned, V::Owned)>>
    where
        K: Record,
        V: Record,
    {
        let least = self.0.sort_with("least", Some(count as u64), move |key, value, order| {
            order.push(Reverse(rank(key, value)));
            Ok(())
        });
        least.collect(pair::<K, V>)
    }

    /// See [`Rdd::for_each`].
    pub fn for_each(&self, visit: impl Fn(&K, &V) + Sync) -> Result<()> {
        self.0.try_for_each(|key, value| {
            visit(key, value);
            Ok(())
        })
    }
}
