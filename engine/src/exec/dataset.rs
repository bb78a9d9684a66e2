//! A lazy dataset of pairs, which both `Rdd` and `PairRdd` are.

use std::sync::Arc;

use brimful_memory::{ErrorKind, Result};

use super::deep::{Deep, with_stack};
use super::{Feed, Job, Part, Reads, Sink, Step, StepKind, Task};
use crate::Context;

type Prepare<K, V> = dyn Fn(&Job, Reads) -> Result<Feed<K, V>> + Send + Sync;

pub(crate) struct Dataset<K: ?Sized, V: ?Sized> {
    pub ctx: Context,
    pub step: Arc<Step>,
    prepare: Deep<Arc<Prepare<K, V>>>,
    /// Frees the blocks, if this very dataset is persisted.
    pub unpersist: Option<Arc<dyn Fn() + Send + Sync>>,
}

/// One partition of a narrow step's parent.
pub(crate) struct Input<'a, K: ?Sized, V: ?Sized> {
    pub task: &'a Task<'a>,
    pub part: Part,
    feed: &'a Feed<K, V>,
}

impl<K: ?Sized, V: ?Sized> Input<'_, K, V> {
    /// Lends each record, and returns whether there is such a partition.
    #[inline]
    pub fn each(&self, mut visit: impl FnMut(&K, &V) -> Result<()>) -> Result<bool> {
        self.feed.compute(self.task, self.part, &mut visit)
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Dataset<K, V> {
    pub fn new(
        ctx: &Context,
        name: impl Into<String>,
        kind: StepKind,
        parents: &[&Arc<Step>],
        prepare: impl Fn(&Job, Reads) -> Result<Feed<K, V>> + Send + Sync + 'static,
    ) -> Self {
        let prepare = (Arc::new(prepare) as Arc<Prepare<K, V>>).into();
        Self { ctx: ctx.clone(), step: Step::new(ctx, name, kind, parents), prepare, unpersist: None }
    }

    /// Runs the stages beneath this dataset, once in a job however many steps read it.
    pub fn prepare(&self, job: &Job, reads: Reads) -> Result<Feed<K, V>> {
        if !Arc::ptr_eq(&self.ctx.0, &job.ctx.0) {
            return Err(ErrorKind::Misuse("datasets of different contexts cannot be combined".into()).into());
        }
        with_stack(|| job.once(&self.step, reads, |reads| (self.prepare)(job, reads)))
    }

    /// A step with this dataset as its one parent.
    pub fn derive<K2: ?Sized + 'static, V2: ?Sized + 'static>(
        &self,
        name: &str,
        kind: StepKind,
        prepare: impl Fn(&Self, &Job, Reads) -> Result<Feed<K2, V2>> + Send + Sync + 'static,
    ) -> Dataset<K2, V2> {
        let parent = self.clone();
        Dataset::new(&self.ctx, name, kind, &[&self.step], move |job, reads| prepare(&parent, job, reads))
    }

    /// A step that computes each partition from the same one of this dataset, with `memory` from the first grant.
    pub fn narrow_with<K2: ?Sized + 'static, V2: ?Sized + 'static>(
        &self,
        name: &str,
        memory: usize,
        compute: impl Fn(Input<'_, K, V>, Sink<'_, K2, V2>) -> Result<bool> + Send + Sync + 'static,
    ) -> Dataset<K2, V2> {
        let compute = Arc::new(compute);
        self.derive(name, StepKind::Narrow, move |parent, job, reads| {
            let (feed, compute) = (parent.prepare(job, reads)?, compute.clone());
            Ok(Feed::new(feed.shape.then(memory), move |task, part, sink| {
                compute(Input { task, part, feed: &feed }, sink)
            }))
        })
    }

    /// A step that looks at one record at a time.
    pub fn narrow<K2: ?Sized + 'static, V2: ?Sized + 'static>(
        &self,
        name: &str,
        visit: impl Fn(&K, &V, Sink<'_, K2, V2>) -> Result<()> + Send + Sync + 'static,
    ) -> Dataset<K2, V2> {
        self.narrow_with(name, 0, move |input, sink| input.each(|key, value| visit(key, value, sink)))
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Dataset<K, V> {
    fn clone(&self) -> Self {
        let Self { ctx, step, prepare, unpersist } = self;
        Self { ctx: ctx.clone(), step: step.clone(), prepare: prepare.clone(), unpersist: unpersist.clone() }
    }
}
