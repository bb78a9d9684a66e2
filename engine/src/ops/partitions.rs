//! Steps that change which partition a record is in, and keep the order of the records.

use std::collections::BTreeMap;
use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{Cut, Key, KeyRange, Record};
use parking_lot::Mutex;

use super::packing::{pack, unpack};
use crate::Context;
use crate::builder::check_partitions;
use crate::exec::{Dataset, Exchange, Feed, Job, Part, Position, Reads, Segment, Shape, Shuffled, Split, StepKind};

pub(crate) fn union<K: ?Sized + 'static, V: ?Sized + 'static>(ctx: &Context, all: Vec<Dataset<K, V>>) -> Dataset<K, V> {
    let steps: Vec<_> = all.iter().map(|dataset| dataset.step.clone()).collect();
    Dataset::new(ctx, "union", StepKind::Narrow, &Vec::from_iter(&steps), move |job, reads| {
        let mut shape = Shape { segments: [].into(), ..Shape::new("union", None, Split::Chosen, 0) };
        // Each feed, after the number of its first segment.
        let (mut feeds, mut segments, mut shuffles) = (Vec::new(), Vec::new(), Vec::new());
        for dataset in &all {
            let mut feed = dataset.prepare(job, reads)?;
            let part = std::mem::replace(&mut feed.shape, shape.clone());
            shape.memory = shape.memory.max(part.memory);
            shape.tables += part.tables;
            shape.largest_record = shape.largest_record.max(part.largest_record);
            shape.partition_bytes = shape.partition_bytes.max(part.partition_bytes);
            shape.depth = shape.depth.max(part.depth + 1);
            shuffles.extend_from_slice(&part.shuffles);
            shape.repeatable &= part.repeatable;
            feeds.push((segments.len() as u32, feed));
            segments.extend_from_slice(&part.segments);
        }
        Ok(Feed::new(
            Shape { segments: segments.into(), shuffles: shuffles.into(), ..shape },
            move |task, part, sink| {
                let (first, feed) = &feeds[feeds.partition_point(|(first, _)| *first <= part.segment) - 1];
                feed.compute(task, Part { segment: part.segment - first, ..part }, sink)
            },
        ))
    })
}

/// Joins neighbouring partitions, with no shuffle.
fn coalesce<K: ?Sized + 'static, V: ?Sized + 'static>(feed: Feed<K, V>, total: u64, count: u32) -> Feed<K, V> {
    let count = total.min(count.into());
    let ends: Vec<u64> = (feed.shape.segments.iter())
        .scan(0, |end, segment| {
            *end += u64::from(segment.parts?);
            Some(*end)
        })
        .collect();
    let measured = feed.shape.segments.iter().any(|segment| segment.split == Split::Measured);
    let segment = Segment { parts: Some(count as u32), split: if measured { Split::Measured } else { Split::Chosen } };
    Feed::new(Shape { segments: [segment].into(), ..feed.shape.then(0) }, move |task, part, sink| {
        let index = u64::from(part.index);
        for number in index * total / count..(index + 1) * total / count {
            let segment = ends.partition_point(|&end| end <= number);
            let index = number - ends[..segment].last().unwrap_or(&0);
            task.memory.check_cancelled()?;
            feed.compute(task, Part { segment: segment as u32, index: index as u32 }, sink)?;
        }
        Ok(true)
    })
}

/// Shuffles by position, and cuts where the counts of records say.
fn repartition<K: Record + ?Sized, V: Record + ?Sized>(
    job: &Job,
    feed: Feed<K, V>,
    reads: Reads,
    count: u32,
) -> Result<Feed<K, V>> {
    let feed = feed.bundled();
    let sizes = Arc::new(Mutex::new(BTreeMap::new()));
    let measured = sizes.clone();
    let counted = Feed::new(feed.shape.then(0), move |task, part, sink| {
        let mut size = 0u64;
        let found = feed.compute(task, part, &mut |key, value| {
            size += 1;
            sink(key, value)
        })?;
        measured.lock().insert(part, size);
        Ok(found)
    });
    let runs = Exchange::new(job, "repartition").sort(counted, |key, value, frames| {
        frames.sorter.insert(frames.position.key_bytes(frames.key), pack(key, value, frames.scratch)?)
    })?;
    let mut firsts =
        (1..count).map(|i| (u128::from(runs.records()) * u128::from(i) / u128::from(count)) as u64).peekable();
    let (mut bounds, mut before) = (Vec::new(), 0);
    for (&part, size) in &*sizes.lock() {
        while let Some(first) = firsts.next_if(|&first| first < before + size) {
            bounds.push(Position { part, ordinal: first - before }.key_bytes(&mut Vec::new()).to_vec());
        }
        before += size;
    }
    bounds.resize(count as usize - 1, Vec::new());
    let shuffled =
        Shuffled { sides: [runs], ranges: KeyRange::between(bounds), cut: Cut::Anywhere, split: Split::Chosen };
    Ok(shuffled.feed("repartition", reads, 0, |task, [runs], range, sink| {
        runs.open(&task.memory, range)?.try_for_each(|_, value| unpack(value, sink))
    }))
}

impl<K: Record + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    pub fn repartition(&self, count: usize) -> Self {
        self.derive("repartition", StepKind::Shuffle, move |parent, job, reads| {
            job.ctx.check_local("repartition")?;
            let count = check_partitions(count)?;
            repartition(job, parent.prepare(job, Reads::Once)?, reads, count)
        })
    }

    /// A stream's partitions cannot be counted ahead, so it is shuffled.
    pub fn coalesce(&self, count: usize) -> Self {
        self.derive("coalesce", StepKind::Narrow, move |parent, job, reads| {
            job.ctx.check_local("coalesce")?;
            let (count, feed) = (check_partitions(count)?, parent.prepare(job, reads)?);
            match feed.shape.partitions() {
                Some(total) => Ok(coalesce(feed, total, count)),
                None => repartition(job, feed, reads, count),
            }
        })
    }
}
