//! Steps that change which partition a record is in, and keep the order of the records.

use std::collections::BTreeMap;
use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{Cut, Key, KeyRange, Record};
use parking_lot::Mutex;

use crate::Context;
use crate::dataset::Dataset;
use crate::exec::unpack;
use crate::exec::{
    Exchange, Job, Partition, Pipeline, Position, Reads, Segment, Shuffled, Split, StepKind, check_partitions,
};

pub(crate) fn union<K: ?Sized + 'static, V: ?Sized + 'static>(ctx: &Context, all: Vec<Dataset<K, V>>) -> Dataset<K, V> {
    let steps: Vec<_> = all.iter().map(|dataset| dataset.step.clone()).collect();
    Dataset::new(ctx, "union", StepKind::Narrow, &Vec::from_iter(&steps), move |job, reads| {
        all.iter().map(|dataset| dataset.prepare(job, reads)).collect::<Result<_>>().map(Pipeline::union)
    })
}

/// Joins neighbouring partitions, with no shuffle.
fn coalesce<K: ?Sized + 'static, V: ?Sized + 'static>(
    pipeline: Pipeline<K, V>,
    total: u64,
    count: u32,
) -> Pipeline<K, V> {
    let count = total.min(count.into());
    let ends: Vec<u64> = (pipeline.properties.segments.iter())
        .scan(0, |end, segment| {
            *end += u64::from(segment.parts?);
            Some(*end)
        })
        .collect();
    let measured = pipeline.properties.segments.iter().any(|segment| segment.split == Split::Measured);
    let segment = Segment { parts: Some(count as u32), split: if measured { Split::Measured } else { Split::Chosen } };
    Pipeline::new(pipeline.properties.with_segments([segment]), move |task, part, sink| {
        let index = u64::from(part.index);
        for number in index * total / count..(index + 1) * total / count {
            let segment = ends.partition_point(|&end| end <= number);
            let index = number - ends[..segment].last().unwrap_or(&0);
            task.memory.check_cancelled()?;
            pipeline.compute(task, Partition { segment: segment as u32, index: index as u32 }, sink)?;
        }
        Ok(true)
    })
}

/// Shuffles by position, and cuts where the counts of records say.
fn repartition<K: Record + ?Sized, V: Record + ?Sized>(
    job: &Job,
    pipeline: Pipeline<K, V>,
    reads: Reads,
    count: u32,
) -> Result<Pipeline<K, V>> {
    let pipeline = pipeline.bundled();
    let sizes = Arc::new(Mutex::new(BTreeMap::new()));
    let measured = sizes.clone();
    let counted = Pipeline::new(pipeline.properties.then(&[]), move |task, part, sink| {
        let mut size = 0u64;
        let found = pipeline.compute(task, part, &mut |key, value| {
            size += 1;
            sink(key, value)
        })?;
        measured.lock().insert(part, size);
        Ok(found)
    });
    let runs = Exchange::new(job, "repartition", Cut::Anywhere).sort(counted, |key, value, frames| {
        frames.sorter.insert(frames.position.key_bytes(frames.key), frames.encoder.pack(key, value)?)
    })?;
    let mut firsts =
        (1..count).map(|i| (u128::from(runs.records()) * u128::from(i) / u128::from(count)) as u64).peekable();
    let mut bounds = Vec::new();
    let mut before = 0;
    for (&part, size) in &*sizes.lock() {
        while let Some(first) = firsts.next_if(|&first| first < before + size) {
            bounds.push(Position { partition: part, ordinal: first - before }.key_bytes(&mut Vec::new()).to_vec());
        }
        before += size;
    }
    bounds.resize(count as usize - 1, Vec::new());
    let shuffled =
        Shuffled { sides: [runs], ranges: KeyRange::between(bounds), cut: Cut::Anywhere, split: Split::Chosen };
    Ok(shuffled.pipeline("repartition", reads, &[], |task, [runs], range, sink| {
        runs.open(&task.memory, range)?.try_for_each(|_, value| unpack(value, sink))
    }))
}

impl<K: Record + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    pub fn repartition(&self, count: usize) -> Self {
        self.derive("repartition", StepKind::Shuffle, move |parent, job, reads| {
            job.deployment.require_all_data("repartition")?;
            let count = check_partitions(count)?;
            repartition(job, parent.prepare(job, Reads::Once)?, reads, count)
        })
    }

    /// A stream's partitions cannot be counted ahead, so it is shuffled.
    pub fn coalesce(&self, count: usize) -> Self {
        self.derive("coalesce", StepKind::Narrow, move |parent, job, reads| {
            job.deployment.require_all_data("coalesce")?;
            let count = check_partitions(count)?;
            let pipeline = parent.prepare(job, reads)?;
            match pipeline.properties.partitions() {
                Some(total) => Ok(coalesce(pipeline, total, count)),
                None => repartition(job, pipeline, reads, count),
            }
        })
    }
}
