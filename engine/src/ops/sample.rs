//! Numbering records, and sampling them by position, so that the same are drawn at every budget.

use std::collections::BTreeMap;

use brimful_memory::{Error, Result};
use brimful_operators::stable_hash;
use parking_lot::Mutex;

use crate::dataset::Dataset;
use crate::exec::{Job, Partition, Pipeline, Position, Properties, Reads, Segment, Split, StepKind};

impl<K: ?Sized + 'static> Dataset<K, ()> {
    /// Each record with its number. A first pass counts those of each partition.
    pub fn zip_with_index(&self) -> Dataset<K, u64> {
        self.derive("zip_with_index", StepKind::Narrow, |parent, job, _| {
            job.deployment.require_all_data("zip_with_index")?;
            let pipeline = parent.prepare(job, Reads::Often)?.bundled();
            if !pipeline.properties.repeatable {
                return Err(Error::misuse("zip_with_index reads its input twice; persist a pipe or an iterator first"));
            }
            let mut firsts = count_records(job, &pipeline, &pipeline.properties)?;
            let mut next = 0;
            for size in firsts.values_mut() {
                next += std::mem::replace(size, next);
            }
            Ok(Pipeline::new(pipeline.properties.then(&[]), move |task, part, sink| {
                let mut index = firsts.get(&part).copied().unwrap_or(next);
                pipeline.compute(task, part, &mut |record, ()| {
                    index += 1;
                    sink(record, &(index - 1))
                })
            }))
        })
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Dataset<K, V> {
    pub fn sample(&self, fraction: f64, seed: u64) -> Self {
        self.derive("sample", StepKind::Narrow, move |parent, job, _| {
            if !(0.0..=1.0).contains(&fraction) {
                return Err(Error::setting(format!("a sample's fraction must be from 0 to 1, not {fraction}")));
            }
            let pipeline = parent.prepare(job, Reads::Often)?;
            let offsets = measured_offsets(job, &pipeline)?;
            let threshold = (fraction * 2f64.powi(64)) as u128;
            Ok(Pipeline::new(pipeline.properties.then(&[]), move |task, part, sink| {
                let mut position = match offsets.get(&part) {
                    Some(&ordinal) => Position { partition: Partition { index: 0, ..part }, ordinal },
                    None => Position::first_of(part),
                };
                // A cache takes pieces in bundles, which must not change what is drawn.
                let is_bundle = pipeline.properties.segments[part.segment as usize].split == Split::Bundles;
                pipeline.compute(task, part, &mut |key, value| {
                    if is_bundle && position.partition.index != task.piece.get() {
                        position = Position::first_of(Partition { index: task.piece.get(), ..part });
                    }
                    let draw = stable_hash(seed, &position.take().to_bits().to_le_bytes());
                    if u128::from(draw) < threshold { sink(key, value) } else { Ok(()) }
                })
            }))
        })
    }
}

/// Where a shuffle's partitions end depends on the budget, so a first pass finds each one's offset in its segment.
fn measured_offsets<K: ?Sized, V: ?Sized>(job: &Job, pipeline: &Pipeline<K, V>) -> Result<BTreeMap<Partition, u64>> {
    let measured_only = |&segment: &Segment| match segment.split {
        Split::Measured => segment,
        _ => Segment { parts: Some(0), ..segment },
    };
    let properties = pipeline.properties.with_segments(pipeline.properties.segments.iter().map(measured_only));
    if properties.partitions() == Some(0) {
        return Ok(BTreeMap::new());
    }
    job.deployment.require_all_data("a sample after a shuffle")?;
    let mut offsets = count_records(job, pipeline, &properties)?;
    let mut next = 0;
    for (part, size) in &mut offsets {
        let offset = if part.index == 0 { 0 } else { next };
        next = offset + std::mem::replace(size, offset);
    }
    Ok(offsets)
}

/// The number of records in each of the pipeline's partitions that these `properties` have.
fn count_records<K: ?Sized, V: ?Sized>(
    job: &Job,
    pipeline: &Pipeline<K, V>,
    properties: &Properties,
) -> Result<BTreeMap<Partition, u64>> {
    let sizes = Mutex::new(BTreeMap::new());
    job.scheduler.stage("count", properties, &[]).run(&|task| {
        task.each_partition(|part| {
            let mut size = 0;
            let found = pipeline.drain(task, part, |_, _| {
                size += 1;
                Ok(())
            })?;
            sizes.lock().insert(part, size);
            Ok(found)
        })
    })?;
    Ok(sizes.into_inner())
}
