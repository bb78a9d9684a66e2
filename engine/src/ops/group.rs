//! Grouping. A group is a stream, never a `Vec`.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::marker::PhantomData;
use std::sync::Arc;

use brimful_memory::{Error, Result};
use brimful_operators::{Cut, GroupKey, GroupedKey, Key, Record, Spool};

use crate::SortKey;
use crate::dataset::Dataset;
use crate::exec::{Exchange, Frames, Pipeline, Reads, ShuffleOutput, Shuffled, StepKind, Task};

/// The values of one key, in their order. They need not fit in memory, and can be read any number of times.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let means = (ctx.parallelize([('a', 1.0), ('a', 2.0)]).group_by_key())
///     .map_values(|values| values.iter().sum::<f64>() / values.len() as f64);
/// assert_eq!(means.collect()?, [('a', 1.5)]);
/// # Ok::<(), brimful::Error>(())
/// ```
pub struct Values<V: ?Sized> {
    spool: Spool,
    /// What ended an iterator early. It fails the job once the closure returns.
    failure: RefCell<Option<Error>>,
    value: PhantomData<fn(&V)>,
}

impl<V: Record + ?Sized> Values<V> {
    fn new(task: &Task<'_>) -> Result<Self> {
        Ok(Self {
            spool: Spool::new(&task.memory, &task.runtime.disk)?,
            failure: RefCell::default(),
            value: PhantomData,
        })
    }

    fn check(&self) -> Result<()> {
        self.failure.take().map_or(Ok(()), Err)
    }

    /// The number of values.
    pub fn len(&self) -> u64 {
        self.spool.len()
    }

    /// Whether there are none, as on one side of a `cogroup`.
    pub fn is_empty(&self) -> bool {
        self.spool.is_empty()
    }

    /// The values, each of its own.
    pub fn iter(&self) -> impl Iterator<Item = V::Owned> {
        let mut reader = self.spool.reader();
        std::iter::from_fn(move || {
            let next = reader.next_value().transpose()?.and_then(V::decode_owned);
            next.map_err(|error| self.failure.replace(Some(error))).ok()
        })
        .fuse()
    }

    /// Lends each value, which for `str`, `[u8]` and `Row` allocates nothing.
    pub fn try_for_each(&self, mut visit: impl FnMut(&V) -> Result<()>) -> Result<()> {
        let mut reader = self.spool.reader();
        while let Some(value) = reader.next_value()? {
            visit(V::decode(value)?.borrow())?;
        }
        Ok(())
    }
}

/// Shuffles by hash. Within a key, values sort by what `order` makes and then by position.
pub(super) fn shuffle_groups<K: GroupKey + ?Sized, V: Record + ?Sized>(
    exchange: Exchange<'_>,
    pipeline: Pipeline<K, V>,
    keep_values: bool,
    order: impl Fn(&V, &mut SortKey<'_>) -> Result<()> + Sync,
) -> Result<ShuffleOutput> {
    exchange.sort(pipeline, |key, value, frames| {
        let Frames { key: grouped, encoder, position, sorter } = frames;
        GroupedKey::start(grouped, key.key_bytes(&mut encoder.key));
        order(value, &mut SortKey(grouped))?;
        position.write_key(grouped, true);
        sorter.insert(grouped, if keep_values { value.encode(&mut encoder.value)? } else { &[] })
    })
}

impl<K: GroupKey + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    pub fn group(
        &self,
        order: impl Fn(&V, &mut SortKey<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Dataset<K, Values<V>> {
        let name = "group_by_key";
        let order = Arc::new(order);
        self.derive(name, StepKind::Shuffle, move |parent, job, reads| {
            let runs = shuffle_groups(
                Exchange::new(job, name, Cut::Buckets),
                parent.prepare(job, Reads::Once)?,
                true,
                &*order,
            )?;
            let needs = Spool::needs(job.sizing());
            Ok(Shuffled::by_buckets(job, [runs]).pipeline(name, reads, &needs, |task, [runs], range, sink| {
                let mut merge = runs.open(&task.memory, range)?;
                let mut values = Values::new(task)?;
                let mut group = Vec::new();
                while values.spool.fill_next(&mut merge, &mut group)? {
                    let passed = sink(K::from_key(GroupedKey::of(&group).key)?.borrow(), &values);
                    values.check().and(passed)?;
                }
                Ok(())
            }))
        })
        .in_bucket_order()
    }

    pub fn partition_by_key(&self) -> Self {
        let name = "partition_by_key";
        self.derive(name, StepKind::Shuffle, move |parent, job, reads| {
            let exchange = Exchange::new(job, name, Cut::Buckets);
            let runs = shuffle_groups(exchange, parent.prepare(job, Reads::Once)?, true, |_, _| Ok(()))?;
            Ok(Shuffled::by_buckets(job, [runs]).pipeline(name, reads, &[], |task, [runs], range, sink| {
                runs.open(&task.memory, range)?.try_for_each(|key, value| {
                    sink(K::from_key(GroupedKey::of(key).key)?.borrow(), V::decode(value)?.borrow())
                })
            }))
        })
        .in_bucket_order()
    }

    pub fn cogroup<W: Record + ?Sized>(&self, other: &Dataset<K, W>) -> Dataset<K, (Values<V>, Values<W>)> {
        let name = "cogroup";
        let (left, right) = (self.clone(), other.clone());
        Dataset::new(&self.ctx, name, StepKind::Shuffle, &[&self.step, &other.step], move |job, reads| {
            let exchange = Exchange { sides: 2, ..Exchange::new(job, name, Cut::Buckets) };
            let sides = [
                shuffle_groups(exchange, left.prepare(job, Reads::Once)?, true, |_, _| Ok(()))?,
                shuffle_groups(exchange, right.prepare(job, Reads::Once)?, true, |_, _| Ok(()))?,
            ];
            let needs = Spool::needs(job.sizing()).repeat(2);
            Ok(Shuffled::by_buckets(job, sides).pipeline(name, reads, &needs, |task, [left, right], range, sink| {
                let mut values = (Values::new(task)?, Values::new(task)?);
                let mut merges = [left.open(&task.memory, range)?, right.open(&task.memory, range)?];
                let mut group = Vec::new();
                while let Some((key, _)) = merges.iter().filter_map(|merge| merge.current()).min_by_key(|(key, _)| *key)
                {
                    GroupedKey::of(key).group.clone_into(&mut group);
                    values.0.spool.fill(&mut merges[0], &group)?;
                    values.1.spool.fill(&mut merges[1], &group)?;
                    let passed = sink(K::from_key(GroupedKey::of(&group).key)?.borrow(), &values);
                    values.0.check().and(values.1.check()).and(passed)?;
                }
                Ok(())
            }))
        })
        .in_bucket_order()
    }
}
