//! What one process does of a cluster's job.
//!
//! All processes prepare the last dataset as a local job would, and so meet the same stages in the same order. The
//! planner only notes each. A task runs one of them, and takes the shuffles that this one reads from the launcher. All
//! other shuffles look empty to it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brimful_formats::{Output, file_error};
use brimful_memory::{Error, Result};
use brimful_operators::{Cut, Shuffle, stable_hash};
use parking_lot::Mutex;
use serde_json::Value;

use super::blocks;
use super::channel::{Channel, Message, Order, PlannedStage, Routing, StageGraph};
use crate::api::accumulators_exist;
use crate::exec::{
    Deployment, MOST_PARTITIONS, Properties, Scheduler, Share, ShuffleStage, Split, Step, merge_until_few,
};
use crate::{Builder, host};

pub(super) struct Member {
    pub channel: Channel,
    /// `None` for the planner.
    order: Option<Order>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// As far as it has been met.
    plan: StageGraph,
    imported: BTreeMap<usize, Arc<Shuffle>>,
    progress: Progress,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Progress {
    #[default]
    NoSave,
    SaveCalled,
    Running,
    LastStageMet,
}

/// The error for what cannot run on a cluster.
fn refusal(what: &str) -> Error {
    Error::setting(format!("{what} cannot run on a cluster"))
}

/// A hash of this program, and of the steps and the input sizes of its job.
fn fingerprint(last: &Step) -> io::Result<String> {
    let mut hash = stable_hash(last.source_bytes, last.explain().as_bytes());
    let mut program = File::open(std::env::current_exe()?)?;
    let mut chunk = Vec::new();
    while (&mut program).take(64 << 10).read_to_end(&mut chunk)? > 0 {
        hash = stable_hash(hash, &chunk);
        chunk.clear();
    }
    Ok(format!("{hash:016x}"))
}

impl Member {
    pub fn new(channel: Channel, order: Option<Order>) -> Self {
        Self { channel, order, state: Mutex::default() }
    }

    /// Every task has the planner's budget. No join is broadcast, since that choice goes by measured sizes.
    pub fn settings(&self, settings: Builder) -> Builder {
        let settings = settings.broadcast_limit(0);
        match &self.order {
            Some(order) => settings.memory(order.plan.budget).slots(order.slots),
            None => settings,
        }
    }

    /// Notes the next stage, and returns its number, with this task's order if the stage is this task's.
    fn meet(&self, sink: &str, input: &Properties, routing: Routing) -> Result<(usize, Option<&Order>)> {
        if !input.repeatable {
            return Err(refusal("a job that reads a pipe, standard input or an iterator"));
        }
        let mut inputs = input.shuffles.to_vec();
        inputs.sort_unstable();
        inputs.dedup();
        let stages = &mut self.state.lock().plan.stages;
        let number = stages.len();
        stages.push(PlannedStage { name: format!("{} -> {sink}", input.origin), inputs, routing });
        Ok((number, self.order.as_ref().filter(|order| order.stage == number)))
    }

    /// What to tell the launcher once the job has succeeded.
    pub fn report(&self) -> Result<Message> {
        check_no_accumulators()?;
        let state = &mut *self.state.lock();
        if state.progress != Progress::LastStageMet {
            return Err(refusal("a job that saves nothing"));
        }
        Ok(match self.order {
            Some(_) => Message::Done { peak_rss: host::rss().1 },
            None => Message::Planned(std::mem::take(&mut state.plan)),
        })
    }
}

/// Each process would have a total of its own.
fn check_no_accumulators() -> Result<()> {
    if accumulators_exist() { Err(refusal("a program with an accumulator")) } else { Ok(()) }
}

impl Deployment for Member {
    fn require_all_data(&self, what: &str) -> Result<()> {
        Err(refusal(what))
    }

    fn keeps_blocks(&self) -> bool {
        false
    }

    /// The planner finds it, and the tasks are told.
    fn precompute(&self, name: &str, find: &dyn Fn() -> Result<Value>) -> Result<Option<Value>> {
        if let Some(told) = self.order.as_ref().and_then(|order| order.plan.settled.get(name)) {
            return Ok(Some(told.clone()));
        }
        let found = find()?;
        self.state.lock().plan.settled.insert(name.into(), found.clone());
        Ok(Some(found))
    }

    fn output(&self, path: &Path, extension: &str) -> Result<Option<PathBuf>> {
        check_no_accumulators()?;
        let state = &mut *self.state.lock();
        if state.progress != Progress::NoSave {
            return Err(refusal("any action but one save at the end"));
        }
        if path == "-" {
            return Err(refusal("a job that saves to standard output, and not to a folder,"));
        }
        state.progress = Progress::SaveCalled;
        state.plan.output = path.into();
        state.plan.extension = format!("{extension}{}", Output::compression_suffix(path));
        let last_task = self.order.as_ref().filter(|order| order.stage + 1 == order.plan.stages.len());
        Ok(last_task.map(|order| order.part.clone()))
    }

    fn begin(&self, scheduler: &Scheduler, last: &Step) -> Result<()> {
        if std::mem::replace(&mut self.state.lock().progress, Progress::Running) != Progress::SaveCalled {
            return Err(Error::misuse("a task's blocks can be read only once"));
        }
        let fingerprint = fingerprint(last).map_err(|error| file_error("read", "this program", error))?;
        let Some(order) = &self.order else {
            let plan = &mut self.state.lock().plan;
            plan.fingerprint = fingerprint;
            plan.budget = scheduler.runtime.manager.layout().budget;
            plan.input_bytes = last.source_bytes;
            return Ok(());
        };
        if fingerprint != order.plan.fingerprint {
            let causes = "the program or its input has changed, or it builds other datasets on each run";
            return Err(Error::misuse(format!("a task's job differs from the plan: {causes}")));
        }
        let shuffles = blocks::import(scheduler, &self.channel, order)?;
        self.state.lock().imported = order.plan.stages[order.stage].inputs.iter().copied().zip(shuffles).collect();
        Ok(())
    }

    fn shuffle(&self, scheduler: &Scheduler, stage: ShuffleStage<'_>) -> Result<(Arc<Shuffle>, usize)> {
        let routing = match stage.cut {
            Some(Cut::Anywhere) => Routing::Range,
            Some(Cut::Buckets | Cut::HotGroups) => Routing::Hash,
            None => Routing::Single,
        };
        let (number, order) = self.meet(stage.name, stage.input, routing)?;
        if let Some(order) = order {
            let written = (stage.write)(share(stage.input, order))?;
            blocks::export(scheduler, &self.channel, &merge_until_few(scheduler, &written, 1)?, order.tasks)?;
        }
        let imported = self.state.lock().imported.remove(&number);
        Ok((imported.unwrap_or_else(|| Shuffle::new(&scheduler.runtime.disk, None)), number))
    }

    fn last_stage(&self, input: &Properties) -> Result<Share> {
        if input.segments.len() > 1 && !input.shuffles.is_empty() {
            return Err(refusal("a save of a union with a shuffled dataset, with no shuffle after it,"));
        }
        let (_, order) = self.meet("save", input, Routing::Single)?;
        self.state.lock().progress = Progress::LastStageMet;
        Ok(order.map_or_else(Share::new, |order| share(input, order)))
    }
}

/// A task has all that was sent to it of a shuffle, and an equal stretch of all other partitions. A stream is one.
fn share(input: &Properties, order: &Order) -> Share {
    let units = |parts: Option<u32>| u64::from(parts.unwrap_or(1));
    let unshuffled = input.segments.iter().filter(|segment| segment.split != Split::Measured);
    let total: u64 = unshuffled.map(|segment| units(segment.parts)).sum();
    let own = [order.task, order.task + 1].map(|task| total * u64::from(task) / u64::from(order.tasks));
    let mut before = 0;
    let ranges = input.segments.iter().map(|segment| {
        if segment.split == Split::Measured {
            // Numbered apart from other tasks', so that positions order across the cluster.
            let first = order.task * MOST_PARTITIONS as u32;
            return first..first + segment.parts.unwrap_or(0);
        }
        let [start, end] = own.map(|edge| edge.saturating_sub(before).min(units(segment.parts)) as u32);
        before += units(segment.parts);
        if segment.parts.is_none() && start < end { 0..u32::MAX } else { start..end }
    });
    ranges.collect()
}
