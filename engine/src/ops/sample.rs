//! Sampling by position, so that the same records are drawn at every budget.

use std::collections::BTreeMap;

use brimful_memory::{Error, Result};
use brimful_operators::stable_hash;
use parking_lot::Mutex;

use crate::dataset::Dataset;
use crate::exec::{Job, Partition, Pipeline, Position, Reads, Segment, Split, StepKind};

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
                pipeline.compute(task, part, &mut |key, value| {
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
    let sizes = Mutex::new(BTreeMap::new());
    if properties.partitions() != Some(0) {
        job.deployment.require_all_data("a sample after a shuffle")?;
        job.scheduler.stage("count for sample", &properties, &[]).run(&|task| {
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
    }
    let mut offsets = sizes.into_inner();
    let mut next = 0;
    for (part, size) in &mut offsets {
        let offset = if part.index == 0 { 0 } else { next };
        next = offset + std::mem::replace(size, offset);
    }
    Ok(offsets)
}
