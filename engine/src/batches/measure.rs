//! The step that counts what an operator of a query does.

use std::time::{Duration, Instant};

use super::Batches;
use crate::Rdd;
use crate::event::Event;
use crate::exec::{Pipeline, StepKind};
use crate::metrics::ActiveOperator;

impl Batches {
    /// The same batches. All work for them since the last such step appears under `name` in
    /// [`Metrics::operators`](crate::metrics::Metrics::operators).
    pub fn measured(&self, name: &str) -> Self {
        let name = name.to_owned();
        let measured = self.rdd().0.derive("measure", StepKind::Narrow, move |parent, job, reads| {
            let operator = job.runtime().next_step();
            job.runtime().events.emit(Event::OperatorStarted { operator, name: name.clone() });
            let _preparing = ActiveOperator::enter(Some(operator));
            let input = parent.prepare(job, reads)?;
            let mut properties = input.properties.then(&[]);
            let needs = properties.first_grant().bytes;
            let need = (needs - std::mem::replace(&mut properties.measured_needs, needs)) as u64;
            Ok(Pipeline::new(properties, move |task, part, sink| {
                let consumer = ActiveOperator::current();
                let started = Instant::now();
                let mut in_consumer = Duration::ZERO;
                let mut rows = 0;
                let computing = ActiveOperator::enter(Some(operator));
                let found = input.compute(task, part, &mut |batch, ()| {
                    let _consuming = ActiveOperator::enter(consumer);
                    let handed_over = Instant::now();
                    rows += batch.len as u64;
                    let taken = sink(batch, &());
                    in_consumer += handed_over.elapsed();
                    taken
                });
                drop(computing);
                let time = started.elapsed().saturating_sub(in_consumer);
                task.runtime.events.emit(Event::OperatorRan { operator, rows, time, need });
                found
            }))
        });
        Self::new(Rdd(measured), self.arrays(), self.places.clone())
    }
}
