//! Sources in the program itself: collections, ranges and iterators.

use std::ops::Range;
use std::sync::Arc;

use brimful_memory::{Error, Result};
use brimful_operators::Record;
use brimful_storage::RunWriter;
use parking_lot::Mutex;

use super::stream::PIECE;
use super::stream::{Cutter, Piece, Streams};
use crate::dataset::Dataset;
use crate::exec::append_frame;
use crate::exec::for_each_frame;
use crate::exec::{Pipeline, Properties, Segment, Sink, Split, StepKind, check_partitions};
use crate::ops::union;
use crate::{Context, Rdd};

/// Enough for some slots even if each item is a lot of work, and the same at every budget.
fn usual_partitions(len: u64) -> usize {
    (len / 65_536).clamp(len.clamp(1, 16), 1024) as usize
}

impl Context {
    /// A dataset whose record number `i` is what `lend` makes of `i`.
    fn indexed<T: 'static>(
        &self,
        name: &'static str,
        len: u64,
        partitions: usize,
        lend: impl Fn(u64, Sink<'_, T, ()>) -> Result<()> + Send + Sync + 'static,
    ) -> Rdd<T> {
        let lend = Arc::new(lend);
        let bytes = len.saturating_mul(size_of::<T>() as u64);
        Rdd(Dataset::new(self, name, StepKind::Source(bytes), &[], move |_, _| {
            let lend = lend.clone();
            let count = check_partitions(partitions)?;
            Ok(Pipeline::new(Properties::chosen(name, count, &[]), move |task, part, sink| {
                let first = |index: u32| (u128::from(len) * u128::from(index) / u128::from(count)) as u64;
                for i in first(part.index)..first(part.index + 1) {
                    if i.is_multiple_of(4096) {
                        task.memory.check_cancelled()?;
                    }
                    lend(i, sink)?;
                }
                Ok(true)
            }))
        }))
    }

    /// The items of a collection, which stays the program's own memory.
    pub fn parallelize<T: Send + Sync + 'static>(&self, items: impl IntoIterator<Item = T>) -> Rdd<T> {
        let items = Vec::from_iter(items);
        let partitions = usual_partitions(items.len() as u64);
        self.parallelize_in(items, partitions)
    }

    /// The same, in this many partitions.
    pub fn parallelize_in<T: Send + Sync + 'static>(
        &self,
        items: impl IntoIterator<Item = T>,
        partitions: usize,
    ) -> Rdd<T> {
        let items = Vec::from_iter(items);
        self.indexed("parallelize", items.len() as u64, partitions, move |i, sink| sink(&items[i as usize], &()))
    }

    /// The numbers of a range.
    pub fn range(&self, range: Range<u64>) -> Rdd<u64> {
        self.range_in(range.clone(), usual_partitions(range.end.saturating_sub(range.start)))
    }

    /// The same, in this many partitions.
    pub fn range_in(&self, range: Range<u64>, partitions: usize) -> Rdd<u64> {
        self.indexed("range", range.end.saturating_sub(range.start), partitions, move |i, sink| {
            sink(&(range.start + i), &())
        })
    }

    /// The items of any iterator, taken as tasks need them. They can be read once, unless the dataset is persisted.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// assert_eq!(ctx.stream(0u64..).filter(|n| n % 2 == 1).take(3)?, [1, 3, 5]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn stream<T: Record>(&self, items: impl IntoIterator<Item = T, IntoIter: Send + 'static>) -> Rdd<T> {
        let items = Arc::new(Mutex::new(Some(items.into_iter())));
        Rdd(Dataset::new(self, "stream", StepKind::Source(u64::MAX), &[], move |job, _| {
            let items = items.clone();
            let streams = Streams::new(0, move |_| match items.lock().take() {
                Some(items) => Ok(Box::new(Items(items.fuse()))),
                None => Err(Error::misuse("an iterator can be read only once; persist the dataset to reuse it")),
            });
            let segment = Segment { parts: None, split: Split::Pieces };
            let mut properties = Properties::new("stream", [segment], &streams.needs(job.sizing()));
            properties.repeatable = false;
            Ok(Pipeline::new(properties, move |task, part, sink| {
                streams.read(task, part, |bytes, _| for_each_frame(bytes, sink))
            }))
        }))
    }

    /// The records of all `datasets`, one dataset after another.
    pub fn union<T: ?Sized + 'static>(&self, datasets: impl IntoIterator<Item = Rdd<T>>) -> Rdd<T> {
        Rdd(union(self, datasets.into_iter().map(|dataset| dataset.0).collect()))
    }
}

struct Items<I>(I);

impl<I: Iterator<Item: Record> + Send> Cutter for Items<I> {
    fn cut(&mut self, out: &mut RunWriter) -> Result<Piece> {
        const MOST_ITEMS: usize = 8192;
        let mut frame = Vec::new();
        let mut scratch = Vec::new();
        let mut piece = Piece::default();
        for item in self.0.by_ref().take(MOST_ITEMS) {
            frame.clear();
            append_frame(&mut frame, item.encode(&mut scratch)?, &[]);
            out.write(&frame)?;
            piece.len += frame.len();
            if piece.len >= PIECE {
                break;
            }
        }
        Ok(piece)
    }

    fn can_reopen(&self) -> bool {
        false
    }
}
