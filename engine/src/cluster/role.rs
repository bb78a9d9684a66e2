//! What one process does of a cluster's job.
//!
//! All processes prepare the last dataset as a local job would, and so meet the same shuffles in the same order. The
//! planner only notes each. A task passes over all but those that it reads, which it takes from the launcher, and the
//! one that it writes, after which it is done.

use std::collections::BTreeMap;
use std::io::Read;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use brimful_memory::{Error, ErrorKind, Result};
use brimful_operators::{Cut, Shuffle, stable_hash};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::blocks;
use super::channel::{Channel, Message, Order, Plan, PlannedStage, Routing};
use crate::builder::MOST_PARTITIONS;
use crate::exec::{Exchange, Job, Shape, Side, Split, Step};
use crate::{Builder, Context, host};

pub(crate) struct Role {
    pub(super) channel: Channel,
    /// `None` for the planner.
    order: Option<Order>,
    state: Mutex<State>,
    /// While it is set, jobs run in this process alone.
    is_local: AtomicBool,
}

#[derive(Default)]
struct State {
    /// As far as it has been met.
    plan: Plan,
    imported: BTreeMap<usize, Arc<Shuffle>>,
    has_begun: bool,
    is_done: bool,
}

/// The error for what cannot run on a cluster.
fn refusal(what: &str) -> Error {
    Error::setting(format!("{what} cannot run on a cluster"))
}

/// A hash of this program, and of the steps and the input sizes of its job.
fn fingerprint(last: &Step) -> Result<String> {
    let mut hash = stable_hash(last.source_bytes, last.explain().as_bytes());
    let mut add_program = || {
        let (mut program, mut chunk) = (std::fs::File::open(std::env::current_exe()?)?, Vec::new());
        while (&mut program).take(64 << 10).read_to_end(&mut chunk)? > 0 {
            hash = stable_hash(hash, &std::mem::take(&mut chunk));
        }
        Ok(format!("{hash:016x}"))
    };
    add_program().map_err(|error| Error::io("read", "this program", error))
}

impl Role {
    pub(super) fn new(channel: Channel, order: Option<Order>) -> Self {
        Self { channel, order, state: Mutex::default(), is_local: AtomicBool::new(false) }
    }

    /// Every task has the planner's budget. No join is broadcast, since that choice goes by measured sizes.
    pub(super) fn settings(self: &Arc<Self>, settings: Builder) -> Builder {
        let mut settings =
            self.order.iter().fold(settings, |it, order| it.memory(order.plan.budget).slots(order.slots));
        settings.role = Some(self.clone());
        settings.broadcast_limit(0)
    }

    /// Starts the one job.
    pub fn begin(&self, job: &Job, last: &Step) -> Result<()> {
        if std::mem::replace(&mut self.state.lock().has_begun, true) {
            return Err(refusal("any action but one save at the end"));
        }
        let (fingerprint, budget) = (fingerprint(last)?, job.ctx.layout().budget);
        let Some(order) = &self.order else {
            let plan = &mut self.state.lock().plan;
            (plan.fingerprint, plan.budget, plan.input_bytes) = (fingerprint, budget, last.source_bytes);
            return Ok(());
        };
        if fingerprint != order.plan.fingerprint {
            let causes = "the program or its input has changed, or it builds other datasets on each run";
            return Err(ErrorKind::Misuse(format!("a task's job differs from the plan: {causes}")).into());
        }
        let shuffles = blocks::import(job, &self.channel, order)?;
        self.state.lock().imported = order.plan.stages[order.stage].inputs.iter().copied().zip(shuffles).collect();
        Ok(())
    }

    /// Notes the next stage, and returns its number with the partitions of each segment that are this task's, if the
    /// stage is this task's.
    fn meet(&self, sink: &str, shape: &Shape) -> Result<(usize, Option<Vec<Range<u32>>>)> {
        if !shape.repeatable {
            return Err(refusal("a job that reads a pipe, standard input or an iterator"));
        }
        let (stages, mut inputs) = (&mut self.state.lock().plan.stages, shape.shuffles.to_vec());
        inputs.sort_unstable();
        inputs.dedup();
        stages.push(PlannedStage { name: format!("{} -> {sink}", shape.origin), inputs, routing: Routing::Single });
        let own = self.order.as_ref().filter(|order| order.stage + 1 == stages.len());
        Ok((stages.len() - 1, own.map(|order| share(shape, order.task, order.tasks))))
    }

    /// Stands in for a shuffle. `write` runs its stage on some partitions.
    pub fn exchange(
        &self,
        exchange: Exchange<'_>,
        shape: &Shape,
        write: impl FnOnce(Vec<Range<u32>>) -> Result<Arc<Shuffle>>,
    ) -> Result<Side> {
        let (stage, share) = self.meet(exchange.name, shape)?;
        if let Some((share, order)) = share.zip(self.order.as_ref()) {
            blocks::export(exchange.job, &self.channel, &exchange.shorten(&*write(share)?)?, order.tasks)?;
            self.state.lock().is_done = true;
            return Err(ErrorKind::Cancelled.into());
        }
        let imported = self.state.lock().imported.remove(&stage);
        Ok(Side { runs: imported.map(|shuffle| exchange.shorten(&shuffle)).transpose()?.unwrap_or_default(), stage })
    }

    /// Notes how the shuffle of a stage may be cut.
    pub fn route(&self, stage: usize, cut: Cut) {
        self.state.lock().plan.stages[stage].routing =
            if cut == Cut::Anywhere { Routing::Range } else { Routing::Hash };
    }

    /// Stands in for the last stage. A task gets its file and its partitions.
    pub fn save(&self, path: &Path, extension: &str, shape: &Shape) -> Result<Option<(PathBuf, Vec<Range<u32>>)>> {
        if path == "-" {
            return Err(refusal("a job without an --output folder"));
        }
        if shape.segments.len() > 1 && !shape.shuffles.is_empty() {
            return Err(refusal("a save of a union with a shuffled dataset, with no shuffle after it,"));
        }
        let (share, state) = (self.meet("save", shape)?.1, &mut *self.state.lock());
        (state.plan.output, state.plan.extension, state.is_done) = (path.into(), extension.into(), true);
        Ok(self.order.as_ref().map(|order| order.part.clone()).zip(share))
    }

    /// What to tell the launcher. A task that has written its shuffle leaves its job by cancelling it.
    pub(super) fn conclude(&self, outcome: Result<()>) -> Result<Message> {
        let state = &mut *self.state.lock();
        match outcome {
            Err(error) if !(state.is_done && matches!(error.kind(), ErrorKind::Cancelled)) => Err(error),
            _ if !state.is_done => Err(refusal("a job that saves nothing")),
            _ if self.order.is_none() => Ok(Message::Planned(std::mem::take(&mut state.plan))),
            _ => Ok(Message::Done { peak_rss: host::rss().1 }),
        }
    }
}

/// A task has all that was sent to it of a shuffle, and an equal stretch of all other partitions. A stream is one.
fn share(shape: &Shape, task: u32, tasks: u32) -> Vec<Range<u32>> {
    let units = |parts: Option<u32>| u64::from(parts.unwrap_or(1));
    let total: u64 = shape.segments.iter().filter(|it| it.split != Split::Measured).map(|it| units(it.parts)).sum();
    let (own, mut before) = ([task, task + 1].map(|task| total * u64::from(task) / u64::from(tasks)), 0);
    let ranges = shape.segments.iter().map(|segment| {
        if segment.split == Split::Measured {
            // Numbered apart from other tasks', so that positions order across the cluster.
            let first = task * MOST_PARTITIONS as u32;
            return first..first + segment.parts.unwrap_or(0);
        }
        let [start, end] = own.map(|edge| edge.saturating_sub(before).min(units(segment.parts)) as u32);
        before += units(segment.parts);
        if segment.parts.is_none() && start < end { 0..u32::MAX } else { start..end }
    });
    ranges.collect()
}

impl Context {
    /// This process's role, if its jobs are a cluster's.
    pub(crate) fn role(&self) -> Option<&Role> {
        self.0.role.as_deref().filter(|role| !role.is_local.load(Relaxed))
    }

    /// Fails on a cluster.
    pub(crate) fn check_local(&self, what: &str) -> Result<()> {
        self.role().map_or(Ok(()), |_| Err(refusal(what)))
    }

    /// Runs jobs in this process alone.
    pub(crate) fn locally<T>(&self, work: impl FnOnce() -> T) -> T {
        let Some(role) = self.role() else { return work() };
        role.is_local.store(true, Relaxed);
        let result = work();
        role.is_local.store(false, Relaxed);
        result
    }

    /// What `find` finds. On a cluster the planner finds it, and the tasks are told.
    pub(crate) fn settled<T: Serialize + DeserializeOwned>(
        &self,
        name: String,
        find: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let Some(role) = self.role() else { return find() };
        if let Some(told) = role.order.as_ref().and_then(|order| order.plan.settled.get(&name)) {
            return T::deserialize(told).map_err(Error::user);
        }
        let found = self.locally(find)?;
        role.state.lock().plan.settled.insert(name, serde_json::to_value(&found).map_err(Error::user)?);
        Ok(found)
    }
}
