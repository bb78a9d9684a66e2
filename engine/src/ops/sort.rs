//! Sorting. A record's key ends with its position, which makes the sort stable and lets equal keys be split.

use std::borrow::Borrow;
use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{Cut, GroupKey, Key, KeyRange, Record};

use crate::dataset::Dataset;
use crate::exec::{Exchange, Pipeline, Reads, ShuffleOutput, Shuffled, Sink, Split, StepKind, unpack};

/// A sort key that is made part by part. The parts may borrow from the record.
pub struct SortKey<'a>(pub(crate) &'a mut Vec<u8>);

impl SortKey<'_> {
    /// Adds a part, which settles what the earlier ones leave tied. Wrap it in `Reverse` to descend.
    #[inline(always)]
    pub fn push(&mut self, part: impl Key) {
        part.write_key(self.0, false);
    }
}

/// The pipeline of sorted `runs`, or of their first `limit` frames as one partition.
pub(crate) fn read_sorted<K: ?Sized, V: ?Sized>(
    Exchange { job, name, limit, .. }: Exchange<'_>,
    runs: ShuffleOutput,
    reads: Reads,
    read: impl Fn(&[u8], &[u8], Sink<'_, K, V>) -> Result<()> + Send + Sync + 'static,
) -> Pipeline<K, V> {
    let shuffled = match limit {
        Some(_) => {
            Shuffled { sides: [runs], ranges: KeyRange::between([]), cut: Cut::Anywhere, split: Split::Measured }
        }
        None => Shuffled::new(job.runtime(), [runs], Cut::Anywhere),
    };
    shuffled.pipeline(name, reads, &[], move |task, [runs], range, sink| {
        let mut merge = runs.open(&task.memory, range)?;
        for _ in 0..limit.unwrap_or(u64::MAX) {
            let Some((key, value)) = merge.current() else { break };
            read(key, value, sink)?;
            merge.advance()?;
        }
        Ok(())
    })
}

impl<K: Record + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    /// Sorts by the key that `order` makes. With a `limit`, records that are past it are dropped early.
    pub fn sort_with(
        &self,
        name: &'static str,
        limit: Option<u64>,
        order: impl Fn(&K, &V, &mut SortKey<'_>) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        let order = Arc::new(order);
        self.derive(name, StepKind::Shuffle, move |parent, job, reads| {
            let exchange = Exchange { limit, ..Exchange::new(job, name, Cut::Anywhere) };
            let runs = exchange.sort(parent.prepare(job, Reads::Once)?, |key, value, frames| {
                frames.key.clear();
                order(key, value, &mut SortKey(frames.key))?;
                frames.position.write_key(frames.key, true);
                if frames.sorter.is_past_limit(frames.key) {
                    return Ok(());
                }
                frames.sorter.insert(frames.key, frames.encoder.pack(key, value)?)
            })?;
            Ok(read_sorted(exchange, runs, reads, |_, value, sink| unpack(value, sink)))
        })
    }
}

impl<T: GroupKey + ?Sized> Dataset<T, ()> {
    /// Sorts records that are their own keys, so nothing else is stored.
    pub fn sort_keys(&self, limit: Option<u64>) -> Self {
        self.derive("sort", StepKind::Shuffle, move |parent, job, reads| {
            let exchange = Exchange { limit, ..Exchange::new(job, "sort", Cut::Anywhere) };
            let runs = exchange.sort(parent.prepare(job, Reads::Once)?, |record, (), frames| {
                frames.sorter.insert(record.key_bytes(frames.key), &[])
            })?;
            Ok(read_sorted(exchange, runs, reads, |key, _, sink| sink(T::from_key(key)?.borrow(), &())))
        })
    }
}
