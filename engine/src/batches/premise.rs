//! What a plan takes for granted of all rows of a table, having seen only the first.
//!
//! The job's own scans test the premise, which saves a pass. If a row refutes it, the job is planned again without one.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use brimful_formats::Batch;
use brimful_memory::{Error, Result};
use parking_lot::Mutex;

use super::Batches;
use crate::exec::{Partition, Pipeline, Segment, StepKind};
use crate::{Context, Rdd, Shared};

/// Something that is presumed of every row of a table. See [`Context::presuming_columns`].
#[derive(Clone, Default)]
pub struct Premise {
    /// One for each scan that has tested it.
    scans: Arc<Mutex<Vec<Coverage>>>,
}

/// The partitions of a pipeline that have been read to their end.
struct Coverage {
    /// For each segment, its first partition that has not, and how many it has at most.
    segments: Vec<(u32, u32)>,
    /// Those that come after such a first one.
    ahead: BTreeSet<Partition>,
}

impl Coverage {
    fn new(segments: &[Segment]) -> Self {
        let segments = segments.iter().map(|segment| (0, segment.parts.unwrap_or(u32::MAX))).collect();
        Self { segments, ahead: BTreeSet::new() }
    }

    /// Notes a partition that has been read, or that was not `found` since its stream had ended.
    fn add(&mut self, part: Partition, found: bool) {
        let (next, end) = &mut self.segments[part.segment as usize];
        if !found {
            *end = part.index.min(*end);
        } else if part.index >= *next {
            self.ahead.insert(part);
        }
        while self.ahead.remove(&Partition { index: *next, ..part }) {
            *next += 1;
        }
    }

    fn is_whole(&self) -> bool {
        self.segments.iter().all(|(next, end)| next >= end)
    }
}

impl Premise {
    /// There is none unless the job can start again.
    pub(crate) fn new(ctx: &Context) -> Option<Self> {
        let presumption = ctx.presumption.as_ref().filter(|it| it.allows_premises && !it.has_pipe.load(Relaxed))?;
        presumption.has_open_premises.store(true, Relaxed);
        Some(Self::default())
    }

    /// Whether a scan has tested every row.
    pub fn is_proved(&self) -> bool {
        self.scans.lock().iter().any(Coverage::is_whole)
    }
}

impl Batches {
    /// The same batches, which must have all rows of a table. The job fails at the first of which `holds` is false.
    pub fn testing(&self, premise: &Premise, holds: impl Fn(&Batch) -> bool + Shared) -> Self {
        let (premise, holds) = (premise.clone(), Arc::new(holds));
        let tested = self.rdd().0.derive("test", StepKind::Narrow, move |parent, job, reads| {
            let input = parent.prepare(job, reads)?;
            let (scans, holds) = (premise.scans.clone(), holds.clone());
            let scan = {
                let mut scans = scans.lock();
                scans.push(Coverage::new(&input.properties.segments));
                scans.len() - 1
            };
            Ok(Pipeline::new(input.properties.then(&[]), move |task, part, sink| {
                let found = input.compute(task, part, &mut |batch, ()| match holds(batch) {
                    true => sink(batch, &()),
                    false => Err(Error::data("a column has another type than its first rows showed")),
                })?;
                scans.lock()[scan].add(part, found);
                Ok(found)
            }))
        });
        Self::new(Rdd(tested), self.arrays(), self.places.clone())
    }

    /// Makes these the batches of a result, of which none is seen before `prove` has proved all premises of its plan.
    /// That is called as late as can be: before the last stage, or after it if that writes a file.
    pub fn after_proof(&mut self, prove: impl Fn() -> Result<()> + Shared) {
        let prove = Arc::new(prove);
        self.source = Rdd(self.source.0.derive("proof", StepKind::Narrow, move |parent, job, reads| {
            let pipeline = parent.prepare(job, reads)?;
            let (prove, presumption) = (prove.clone(), parent.ctx.presumption.clone());
            job.check_before_output(move || {
                prove()?;
                presumption.iter().for_each(|it| it.has_open_premises.store(false, Relaxed));
                Ok(())
            })?;
            Ok(pipeline)
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::Split;

    #[test]
    fn coverage_is_whole_only_without_a_gap() {
        let mut coverage = Coverage::new(&[Some(3), None].map(|parts| Segment { parts, split: Split::Pieces }));
        let reads = [(0, 2, true), (0, 0, true), (0, 0, true), (1, 1, false), (1, 0, true), (0, 1, true)];
        for (segment, index, found) in reads {
            assert!(!coverage.is_whole());
            coverage.add(Partition { segment, index }, found);
        }
        assert!(coverage.is_whole());
    }
}
