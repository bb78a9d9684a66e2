//! A lazy dataset of pairs, which both `Rdd` and `PairRdd` are.

use std::sync::Arc;

use brimful_memory::{Error, Need, Result};

use crate::Context;
use crate::exec::{Job, Partition, Pipeline, Reads, Retries, Sink, StackSafe, Step, StepKind, Task, with_stack};

type Prepare<K, V> = dyn Fn(&Job, Reads) -> Result<Pipeline<K, V>> + Send + Sync;

pub(crate) struct Dataset<K: ?Sized, V: ?Sized> {
    pub ctx: Context,
    pub step: Arc<Step>,
    prepare: StackSafe<Arc<Prepare<K, V>>>,
    /// Frees the blocks, if this very dataset is persisted.
    pub unpersist: Option<Arc<dyn Fn() + Send + Sync>>,
    pub partitioning: Partitioning,
}

/// What is known of where a dataset's keys are.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Partitioning {
    Unknown,
    /// Its partitions are the [`buckets`](crate::exec::Properties::buckets) of its pipeline, each in bucket order.
    Buckets,
    /// The same, and they are cached.
    CachedBuckets,
}

/// One partition of a narrow step's parent.
pub(crate) struct Input<'a, K: ?Sized, V: ?Sized> {
    pub task: &'a Task<'a>,
    pub part: Partition,
    pipeline: &'a Pipeline<K, V>,
}

impl<K: ?Sized, V: ?Sized> Input<'_, K, V> {
    /// Lends each record, and returns whether there is such a partition.
    #[inline]
    pub fn each(&self, mut visit: impl FnMut(&K, &V) -> Result<()>) -> Result<bool> {
        self.pipeline.compute(self.task, self.part, &mut visit)
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Dataset<K, V> {
    pub fn new(
        ctx: &Context,
        name: impl Into<String>,
        kind: StepKind,
        parents: &[&Arc<Step>],
        prepare: impl Fn(&Job, Reads) -> Result<Pipeline<K, V>> + Send + Sync + 'static,
    ) -> Self {
        let prepare = (Arc::new(prepare) as Arc<Prepare<K, V>>).into();
        Self {
            ctx: ctx.clone(),
            step: Step::new(ctx.runtime.next_step(), name, kind, parents),
            prepare,
            unpersist: None,
            partitioning: Partitioning::Unknown,
        }
    }

    /// Runs the stages beneath this dataset, once in a job however many steps read it.
    pub fn prepare(&self, job: &Job, reads: Reads) -> Result<Pipeline<K, V>> {
        if !Arc::ptr_eq(&self.ctx.runtime, job.runtime()) {
            return Err(Error::misuse("datasets of different contexts cannot be combined"));
        }
        with_stack(|| job.once(&self.step, reads, |reads| (self.prepare)(job, reads)))
    }

    /// Notes that it reads a shuffle by the hash of its keys.
    pub fn in_bucket_order(self) -> Self {
        Self { partitioning: Partitioning::Buckets, ..self }
    }

    /// Notes that it has no other keys than `parent`, and has them in the same places.
    pub fn with_keys_of<W: ?Sized>(self, parent: &Dataset<K, W>) -> Self {
        Self { partitioning: parent.partitioning, ..self }
    }

    /// The same dataset, whose actions run in this process alone.
    pub fn local(&self) -> Self {
        Self { ctx: self.ctx.local(), ..self.clone() }
    }

    /// Fails unless this process can run an action that brings results to the caller.
    pub fn check_action(&self) -> Result<()> {
        self.ctx.deployment.require_all_data("any action but one save at the end")
    }

    pub fn job(&self) -> Result<Job> {
        Job::new(&self.ctx.runtime, &self.ctx.deployment, &self.step)
    }

    /// Runs an action. If a block comes back from disk damaged, it runs again from the sources, where that is safe.
    pub fn run<T>(&self, mut action: impl FnMut(&Job) -> Result<T>) -> Result<T> {
        let mut retries = Retries::default();
        loop {
            let job = self.job()?;
            match action(&job) {
                Err(error) if !job.has_effects() => retries.allow(error)?,
                outcome => return outcome,
            }
        }
    }

    /// A step with this dataset as its one parent.
    pub fn derive<K2: ?Sized + 'static, V2: ?Sized + 'static>(
        &self,
        name: &str,
        kind: StepKind,
        prepare: impl Fn(&Self, &Job, Reads) -> Result<Pipeline<K2, V2>> + Send + Sync + 'static,
    ) -> Dataset<K2, V2> {
        let parent = self.clone();
        Dataset::new(&self.ctx, name, kind, &[&self.step], move |job, reads| prepare(&parent, job, reads))
    }

    /// A step that computes each partition from the same one of this dataset, and reserves `needs`.
    pub fn narrow_with<K2: ?Sized + 'static, V2: ?Sized + 'static>(
        &self,
        name: &str,
        needs: &[Need],
        compute: impl Fn(Input<'_, K, V>, Sink<'_, K2, V2>) -> Result<bool> + Send + Sync + 'static,
    ) -> Dataset<K2, V2> {
        let compute = Arc::new(compute);
        let needs = needs.to_vec();
        self.derive(name, StepKind::Narrow, move |parent, job, reads| {
            let pipeline = parent.prepare(job, reads)?;
            let compute = compute.clone();
            Ok(Pipeline::new(pipeline.properties.then(&needs), move |task, part, sink| {
                compute(Input { task, part, pipeline: &pipeline }, sink)
            }))
        })
    }

    /// A step that looks at one record at a time.
    pub fn narrow<K2: ?Sized + 'static, V2: ?Sized + 'static>(
        &self,
        name: &str,
        visit: impl Fn(&K, &V, Sink<'_, K2, V2>) -> Result<()> + Send + Sync + 'static,
    ) -> Dataset<K2, V2> {
        self.narrow_with(name, &[], move |input, sink| input.each(|key, value| visit(key, value, sink)))
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Dataset<K, V> {
    fn clone(&self) -> Self {
        let Self { ctx, step, prepare, unpersist, .. } = self;
        Self { ctx: ctx.clone(), step: step.clone(), prepare: prepare.clone(), unpersist: unpersist.clone(), ..*self }
    }
}
