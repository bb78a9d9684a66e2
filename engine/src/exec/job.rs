//! One attempt at an action.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use brimful_memory::{Cancel, Charge, Need, Result, Sizing};
use parking_lot::Mutex;

use super::cancel::CancelHandle;
use super::{Deployment, Pipeline, Runtime, Scheduler, Step, check_outside};

/// How often a pipeline's partitions may be computed. What is read once is freed as it is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reads {
    Once,
    Often,
}

pub(crate) struct Job {
    pub scheduler: Scheduler,
    pub deployment: Arc<dyn Deployment>,
    /// The steps that several read.
    shared: Mutex<BTreeMap<u64, SharedStep>>,
    has_effects: AtomicBool,
    retained: Mutex<Vec<Charge>>,
    /// What is left for the end, while the job writes a draft that nobody sees.
    late_checks: Mutex<Option<Vec<Check>>>,
}

type Check = Box<dyn FnOnce() -> Result<()> + Send>;

struct SharedStep {
    /// How many have yet to read it.
    readers: usize,
    pipeline: Option<Box<dyn Any + Send>>,
}

impl Job {
    pub fn new(runtime: &Arc<Runtime>, deployment: &Arc<dyn Deployment>, last: &Step) -> Result<Self> {
        check_outside()?;
        let cancel = Arc::new(CancelHandle { manager: runtime.manager.clone(), flag: Cancel::default() });
        last.cancellers.iter().for_each(|canceller| canceller.watch(&cancel));
        let mut shared = BTreeMap::new();
        for (step, readers) in last.lineage().into_values() {
            if readers > 1 {
                shared.insert(step.id, SharedStep { readers, pipeline: None });
            }
        }
        Ok(Self {
            scheduler: Scheduler { runtime: runtime.clone(), cancel },
            deployment: deployment.clone(),
            shared: Mutex::new(shared),
            has_effects: AtomicBool::new(false),
            retained: Mutex::default(),
            late_checks: Mutex::default(),
        })
    }

    pub fn runtime(&self) -> &Arc<Runtime> {
        &self.scheduler.runtime
    }

    pub fn sizing(&self) -> &Sizing {
        self.runtime().sizing()
    }

    /// Prepares a step for its first reader, and keeps the pipeline until its last reader has it.
    pub fn once<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        step: &Step,
        reads: Reads,
        prepare: impl FnOnce(Reads) -> Result<Pipeline<K, V>>,
    ) -> Result<Pipeline<K, V>> {
        let Some(SharedStep { readers, pipeline }) = self.shared.lock().remove(&step.id) else { return prepare(reads) };
        let pipeline = match pipeline.map(|pipeline| pipeline.downcast()) {
            Some(Ok(pipeline)) => *pipeline,
            _ => prepare(Reads::Often)?,
        };
        if readers > 1 {
            let kept = SharedStep { readers: readers - 1, pipeline: Some(Box::new(pipeline.clone())) };
            self.shared.lock().insert(step.id, kept);
        }
        Ok(pipeline)
    }

    /// Pays for heap that no task owns, until the job ends.
    pub fn retain(&self, need: Need) -> Result<()> {
        let charge = self.runtime().retain(need)?;
        self.retained.lock().extend(charge);
        Ok(())
    }

    /// Makes a `check` that must pass before any of the job's output is seen. That is now, unless it writes a draft.
    pub fn check_before_output(&self, check: impl FnOnce() -> Result<()> + Send + 'static) -> Result<()> {
        if let Some(late) = &mut *self.late_checks.lock() {
            late.push(Box::new(check));
            return Ok(());
        }
        check()
    }

    /// Runs `write`, whose output nobody sees before this has returned.
    pub fn drafting(&self, write: impl FnOnce() -> Result<()>) -> Result<()> {
        *self.late_checks.lock() = Some(Vec::new());
        write()?;
        let checks = self.late_checks.lock().take();
        checks.into_iter().flatten().try_for_each(|check| check())
    }

    /// Notes that a closure has acted on records, so that the job cannot start again.
    pub fn note_effects(&self) {
        self.has_effects.store(true, Relaxed);
    }

    pub fn has_effects(&self) -> bool {
        self.has_effects.load(Relaxed)
    }
}
