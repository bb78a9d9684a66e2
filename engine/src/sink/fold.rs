//! Actions that keep one value for each task.

use brimful_memory::Result;
use parking_lot::Mutex;

use crate::dataset::Dataset;
use crate::exec::{Job, Reads};

impl<K: ?Sized + 'static, V: ?Sized + 'static> Dataset<K, V> {
    /// Each task folds its records into a value from `start`, and those are merged as tasks end.
    pub fn fold<A: Send>(
        &self,
        name: &str,
        start: impl Fn(&Job) -> A + Sync,
        add: impl Fn(&mut A, &K, &V) -> Result<()> + Sync,
        merge: impl Fn(A, A) -> A + Sync,
    ) -> Result<Option<A>> {
        self.check_action()?;
        self.run(|job| {
            let pipeline = self.prepare(job, Reads::Once)?;
            let total = Mutex::new(None);
            job.scheduler.stage(name, &pipeline.properties, &[]).run(&|task| {
                let mut own = start(job);
                task.each_partition(|part| pipeline.drain(task, part, |key, value| add(&mut own, key, value)))?;
                let mut total = total.lock();
                *total = Some(match total.take() {
                    Some(others) => merge(others, own),
                    None => own,
                });
                Ok(())
            })?;
            Ok(total.into_inner())
        })
    }

    pub fn count(&self) -> Result<u64> {
        let add = |count: &mut u64, _: &K, _: &V| {
            *count += 1;
            Ok(())
        };
        Ok(self.fold("count", |_| 0, add, |a, b| a + b)?.unwrap_or(0))
    }

    pub fn try_for_each(&self, visit: impl Fn(&K, &V) -> Result<()> + Sync) -> Result<()> {
        self.fold("for_each", Job::note_effects, |(), key, value| visit(key, value), |(), ()| ()).map(drop)
    }
}
