//! The actions, which run a job.

use std::cmp::Reverse;
use std::fmt::Display;
use std::io::Write;
use std::iter::Sum;
use std::path::Path;

use brimful_formats::{Columns, Format, Place, RecordSchema, RecordWriter};
use brimful_memory::{BoxError, Error, Result};
use brimful_operators::{Key, Record};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Table;
use crate::batches::Batches;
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

    /// The first `count` records, within the same limit. It computes little more than those.
    pub fn take<Owned>(&self, count: usize) -> Result<Vec<Owned>>
    where
        T: Record<Owned = Owned>,
    {
        self.0.take(count, record::<T>)
    }

    /// The first record, if there is one.
    pub fn first<Owned>(&self) -> Result<Option<Owned>>
    where
        T: Record<Owned = Owned>,
    {
        Ok(self.take(1)?.pop())
    }

    /// The sum of the records. Integers that overflow do what `+` does.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let numbers = ctx.parallelize([2.5, -1.0]);
    /// assert_eq!((numbers.sum()?, numbers.min()?, numbers.max()?), (1.5, Some(-1.0), Some(2.5)));
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn sum(&self) -> Result<T>
    where
        T: Sized + Clone + Send + Sum,
    {
        Ok(self.reduce(|a, b| [a, b].into_iter().sum())?.into_iter().sum())
    }

    /// The least record in the order of [`sort`](Self::sort), if there is one.
    pub fn min(&self) -> Result<Option<T::Owned>>
    where
        T: Record + Key,
    {
        let least = self.least_with(1, |record, order| {
            order.push(record);
            Ok(())
        });
        least.first()
    }

    /// The greatest.
    pub fn max(&self) -> Result<Option<T::Owned>>
    where
        T: Record + Key,
    {
        Ok(self.top(1)?.pop())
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
        self.0.save(path.as_ref(), |record, (), out| writeln!(out, "{record}").map_err(Error::user))
    }

    /// Like `save_as_text_file`, for lines of any bytes.
    pub fn save_lines(&self, path: impl AsRef<Path>) -> Result<()>
    where
        T: AsRef<[u8]>,
    {
        self.0.save(path.as_ref(), |record, (), out| {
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

    /// The records as typed batches with their columns, unless `T` does not say what types its fields have.
    pub fn to_batches(&self) -> Option<(Columns, Batches)> {
        let schema = RecordSchema::of::<T>()?;
        let columns = schema.columns().clone();
        let types = columns.iter().filter_map(|column| column.value_type().cloned());
        let places = Vec::from_iter(types.enumerate().map(|(array, own)| Place::Values(array, own)));
        let batches = self.0.narrow_with("serialize", &[], move |input, sink| {
            let memory = &input.task.memory;
            let mut batcher = schema.batcher(memory.sizing())?;
            let found = input.each(|record, ()| batcher.push(record, memory, &mut |batch| sink(batch, &())))?;
            batcher.flush(&mut |batch| sink(batch, &())).map(|()| found)
        });
        Some((columns, Batches::new(Rdd(batches), places.len(), places)))
    }

    /// Writes a CSV, TSV, JSON Lines, Parquet or Arrow IPC file, by the extension of `path`. See [`Table::save`]. The
    /// columns of the last two have the types of the fields of `T`.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let format = Format::of_path(path.as_ref()).unwrap_or(Format::Csv);
        match self.to_batches().filter(|(columns, _)| format.is_typed() || RecordSchema::spells_as_json(columns)) {
            Some((columns, batches)) => batches.save(&columns, path.as_ref(), format.into()),
            None => self.to_table().save(path),
        }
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

    /// See [`Rdd::first`].
    pub fn first<OwnedK, OwnedV>(&self) -> Result<Option<(OwnedK, OwnedV)>>
    where
        K: Record<Owned = OwnedK>,
        V: Record<Owned = OwnedV>,
    {
        Ok(self.take(1)?.pop())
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
