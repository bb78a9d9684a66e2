//! One action's run.

use std::any::Any;
use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use brimful_formats::Output;
use brimful_memory::{Cancel, MemoryManager, Result};
use parking_lot::Mutex;

use super::{Dataset, Feed, Retries, Step, StepKind, task};
use crate::Context;

/// How often a feed's partitions may be computed. What is read once is freed as it is read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Reads {
    Once,
    Often,
}

pub(crate) struct Job {
    pub ctx: Context,
    pub cancel: Arc<Stopper>,
    /// For each step that several read: how many have yet to, and its feed.
    shared: Mutex<BTreeMap<u64, SharedStep>>,
    has_effects: AtomicBool,
}

struct SharedStep {
    readers: usize,
    feed: Option<Box<dyn Any + Send>>,
}

pub(crate) struct Stopper {
    manager: Arc<MemoryManager>,
    pub flag: Cancel,
}

impl Stopper {
    pub fn stop(&self) {
        self.manager.cancel(&self.flag);
    }
}

/// Cancels jobs from any thread. A job that is cancelled fails with [`Cancelled`](crate::ErrorKind::Cancelled),
/// and frees all it held.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let canceller = brimful::Canceller::default();
/// let numbers = ctx.range(0..u64::MAX).cancelled_by(&canceller);
/// std::thread::spawn(move || canceller.cancel());
/// assert!(numbers.count().is_err());
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Canceller(Arc<Mutex<Watched>>);

#[derive(Default)]
struct Watched {
    cancelled: bool,
    jobs: Vec<Weak<Stopper>>,
}

impl Canceller {
    /// Cancels the jobs that depend on this, both running and later ones.
    pub fn cancel(&self) {
        let mut watched = self.0.lock();
        watched.cancelled = true;
        watched.jobs.drain(..).filter_map(|job| job.upgrade()).for_each(|job| job.stop());
    }

    fn watch(&self, job: &Arc<Stopper>) {
        let mut watched = self.0.lock();
        if watched.cancelled {
            return job.stop();
        }
        watched.jobs.retain(|job| job.strong_count() > 0);
        watched.jobs.push(Arc::downgrade(job));
    }
}

impl Job {
    pub fn new(ctx: &Context, last: &Step) -> Result<Self> {
        task::check_outside()?;
        let cancel = Arc::new(Stopper { manager: ctx.0.manager.clone(), flag: Cancel::default() });
        let mut shared = BTreeMap::new();
        for (step, readers) in last.lineage().into_values() {
            if let StepKind::Cancel(canceller) = &step.kind {
                canceller.watch(&cancel);
            }
            if readers > 1 {
                shared.insert(step.id, SharedStep { readers, feed: None });
            }
        }
        Ok(Self { ctx: ctx.clone(), cancel, shared: Mutex::new(shared), has_effects: AtomicBool::new(false) })
    }

    /// Prepares a step for its first reader, and keeps the feed until its last reader has it.
    pub(super) fn once<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        step: &Step,
        reads: Reads,
        prepare: impl FnOnce(Reads) -> Result<Feed<K, V>>,
    ) -> Result<Feed<K, V>> {
        let Some(SharedStep { readers, feed }) = self.shared.lock().remove(&step.id) else { return prepare(reads) };
        let feed = match feed.and_then(|feed| feed.downcast().ok()) {
            Some(feed) => *feed,
            None => prepare(Reads::Often)?,
        };
        if readers > 1 {
            self.shared.lock().insert(step.id, SharedStep { readers: readers - 1, feed: Some(Box::new(feed.clone())) });
        }
        Ok(feed)
    }

    /// Notes that a closure has acted on records, so that the job cannot start again.
    pub fn note_effects(&self) {
        self.has_effects.store(true, Relaxed);
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Dataset<K, V> {
    /// A job for this dataset that runs in this process.
    pub fn local_job(&self) -> Result<Job> {
        self.ctx.check_local("any action but one save at the end")?;
        Job::new(&self.ctx, &self.step)
    }

    /// Runs an action. If a block comes back from disk damaged, it runs again from the sources, where that is safe.
    pub fn run<T>(&self, mut action: impl FnMut(&Job) -> Result<T>) -> Result<T> {
        let mut retries = Retries::default();
        loop {
            let job = self.local_job()?;
            match action(&job) {
                Err(error) if !job.has_effects.load(Relaxed) => retries.allow(error)?,
                outcome => return outcome,
            }
        }
    }

    /// Runs a job that saves. `write` is given the output, the feed, and the partitions to write if those are not all.
    pub fn run_save(
        &self,
        path: &Path,
        extension: &str,
        write: impl Fn(&Job, &mut Output, Feed<K, V>, Option<Vec<Range<u32>>>) -> Result<()>,
    ) -> Result<()> {
        let Some(role) = self.ctx.role() else {
            // The output is opened first, so that a path that cannot be written costs no work.
            let mut output = Output::create(path)?;
            self.run(|job| {
                output.restart()?;
                write(job, &mut output, self.prepare(job, Reads::Once)?, None)
            })?;
            return output.finish();
        };
        let job = Job::new(&self.ctx, &self.step)?;
        role.begin(&job, &self.step)?;
        let feed = self.prepare(&job, Reads::Once)?;
        let Some((part, share)) = role.save(path, extension, &feed.shape)? else { return Ok(()) };
        let mut output = Output::create(&part)?;
        write(&job, &mut output, feed, Some(share))?;
        output.finish()
    }
}
