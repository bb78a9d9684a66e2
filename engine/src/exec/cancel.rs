//! Stopping jobs.

use std::sync::{Arc, Weak};

use brimful_memory::{Cancel, MemoryManager};
use parking_lot::Mutex;

/// Stops one job.
pub(super) struct CancelHandle {
    pub manager: Arc<MemoryManager>,
    pub flag: Cancel,
}

impl CancelHandle {
    pub fn cancel(&self) {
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
    jobs: Vec<Weak<CancelHandle>>,
}

impl Canceller {
    /// Cancels the jobs that depend on this, both running and later ones.
    pub fn cancel(&self) {
        let mut watched = self.0.lock();
        watched.cancelled = true;
        for job in watched.jobs.drain(..).filter_map(|job| job.upgrade()) {
            job.cancel();
        }
    }

    pub(super) fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(super) fn watch(&self, job: &Arc<CancelHandle>) {
        let mut watched = self.0.lock();
        if watched.cancelled {
            return job.cancel();
        }
        watched.jobs.retain(|job| job.strong_count() > 0);
        watched.jobs.push(Arc::downgrade(job));
    }
}
