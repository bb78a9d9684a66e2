//! The listener that turns events into [`Metrics`].

use std::collections::HashMap;
use std::thread::{self, ThreadId};
use std::time::Instant;

use brimful_memory::{Layout, TaskId, Usage};
use parking_lot::Mutex;

use super::advice::Overhead;
use super::decisions::describe;
use super::{ActiveOperator, Metrics, Sample, Stage, Task, Work, operators};
use crate::event::{Decision, Event};
use crate::host;

const MOST_STAGES: usize = 256;
const MOST_TASKS: usize = 2048;
const MOST_SAMPLES: usize = 1024;

pub(crate) struct Recorder {
    started: Instant,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    metrics: Metrics,
    usage: Usage,
    /// A thread runs one task at a time, and its events happen on it.
    running: HashMap<ThreadId, Running>,
    open_stages: Vec<u64>,
    kept_tasks: usize,
    /// The length of a sample, in seconds.
    interval: f64,
}

#[derive(Default)]
struct Running {
    /// `None` while it waits for admission.
    stage: Option<u64>,
    id: TaskId,
    /// What its consumers wanted: for data that more tasks would share out, and for the rest.
    shared: u64,
    own: u64,
    task: Task,
}

impl Work {
    fn add(&mut self, more: &Self) {
        self.partitions += more.partitions;
        self.records += more.records;
        self.spills += more.spills;
        self.spilled_memory += more.spilled_memory;
        self.spilled_disk += more.spilled_disk;
        self.waits += more.waits;
        self.wait_seconds += more.wait_seconds;
    }
}

impl Sample {
    fn absorb(&mut self, later: &Self) {
        self.granted = self.granted.max(later.granted);
        self.storage = self.storage.max(later.storage);
        self.rss = self.rss.max(later.rss);
        self.spills += later.spills;
        self.evictions += later.evictions;
    }
}

impl Recorder {
    pub fn new(layout: &Layout, slots: usize) -> Self {
        let metrics = Metrics {
            budget: layout.budget,
            unified: layout.pools.unified + layout.off_heap.unified,
            storage_region: layout.pools.storage + layout.off_heap.storage,
            execution_limit: layout.execution_limit(),
            reserved: layout.reserved,
            slots,
            usable_slots: layout.usable_slots(slots),
            ..Metrics::default()
        };
        Self { started: Instant::now(), state: Mutex::new(State { metrics, interval: 0.004, ..State::default() }) }
    }

    pub fn snapshot(&self) -> Metrics {
        let metrics = self.state.lock().metrics.clone();
        Metrics {
            advised_budget: metrics.advise_budget(),
            peak_rss: host::rss().1,
            seconds: self.started.elapsed().as_secs_f64(),
            ..metrics
        }
    }

    pub fn record(&self, event: &Event) {
        let state = &mut *self.state.lock();
        let now = self.started.elapsed().as_secs_f64();
        state.count(event);
        state.follow_stages(event, now);
        state.follow_operators(event);
        state.follow_task(event, now);
        state.sample(event, now);
    }
}

impl State {
    fn count(&mut self, event: &Event) {
        let metrics = &mut self.metrics;
        match event {
            &Event::Usage(usage) => {
                self.usage = usage;
                metrics.peak_execution = metrics.peak_execution.max(usage.execution);
                metrics.peak_storage = metrics.peak_storage.max(usage.storage);
            }
            Event::Spilled { bytes, .. } => {
                metrics.spills += 1;
                metrics.spilled_memory += bytes;
            }
            Event::WroteToDisk { bytes } => metrics.spilled_disk += bytes,
            &Event::Unmanaged { bytes } => metrics.peak_unmanaged = metrics.peak_unmanaged.max(bytes),
            Event::Skipped { files, row_groups, bytes } => {
                metrics.skipped_files += files;
                metrics.skipped_row_groups += row_groups;
                metrics.skipped_bytes += bytes;
            }
            Event::SkippedPages { rows } => metrics.skipped_page_rows += rows,
            Event::Read { bytes } => metrics.read += bytes,
            Event::Evicted { .. } => metrics.evictions += 1,
            Event::CacheHit { .. } => metrics.cache_hits += 1,
            &Event::CacheMiss { again, .. } => {
                metrics.cache_misses += 1;
                metrics.recomputes += u64::from(again);
            }
            Event::Adapted(decision) => {
                let is_join = !matches!(decision, Decision::Coalesced { .. } | Decision::SplitSkew { .. });
                if is_join {
                    push_latest(&mut metrics.joins, describe(decision));
                }
                push_latest(&mut metrics.decisions, describe(decision));
            }
            _ => {}
        }
    }

    fn stage(stages: &mut [Stage], id: Option<u64>) -> Option<&mut Stage> {
        stages.iter_mut().rev().find(|stage| Some(stage.id) == id)
    }

    fn follow_stages(&mut self, event: &Event, now: f64) {
        let stages = &mut self.metrics.stages;
        match event {
            Event::StageStarted { stage, name, .. } => {
                if stages.len() == MOST_STAGES {
                    self.kept_tasks -= stages.remove(0).tasks.len();
                }
                stages.push(Stage { id: *stage, name: name.clone(), start: now, ..Stage::default() });
                self.open_stages.push(*stage);
            }
            &Event::StageOverhead { stage, merges, retained, ref tables, unsettled } => {
                if let Some(stage) = Self::stage(stages, Some(stage)) {
                    stage.demand.overhead = Overhead { merges, retained, tables: tables.clone(), unsettled };
                }
            }
            &Event::StageEnded { stage } => {
                self.open_stages.retain(|&open| open != stage);
                if let Some(stage) = Self::stage(stages, Some(stage)) {
                    stage.seconds = now - stage.start;
                }
            }
            Event::Usage(usage) => {
                for &open in &self.open_stages {
                    let Some(stage) = Self::stage(stages, Some(open)) else { continue };
                    stage.peak_execution = stage.peak_execution.max(usage.execution);
                    stage.peak_storage = stage.peak_storage.max(usage.storage);
                }
            }
            _ => {}
        }
    }

    fn follow_operators(&mut self, event: &Event) {
        if ActiveOperator::current().is_none()
            && !matches!(event, Event::OperatorStarted { .. } | Event::OperatorRan { .. })
        {
            return;
        }
        let stage = self.running.get(&thread::current().id()).and_then(|running| running.stage);
        let tasks = Self::stage(&mut self.metrics.stages, stage).map_or(1, |stage| stage.tasks_at_once);
        operators::record(&mut self.metrics.operators, event, tasks);
    }

    fn follow_task(&mut self, event: &Event, now: f64) {
        let thread = thread::current().id();
        // Waiting and the first grant come before a task has started.
        if let &(Event::Waited { task, .. } | Event::Granted { task, .. }) = event
            && self.running.get(&thread).is_none_or(|running| running.id != task)
        {
            self.running
                .retain(|other, running| *other != thread && (running.stage.is_some() || running.id + 1024 > task));
            self.running.insert(thread, Running { id: task, ..Running::default() });
        }
        let Some(Running { stage: id, shared, own, task, .. }) = self.running.get_mut(&thread) else { return };
        let stages = &mut self.metrics.stages;
        match *event {
            Event::Granted { held, .. } => task.peak_execution = task.peak_execution.max(held),
            Event::Waited { time, .. } => {
                task.work.add(&Work { waits: 1, wait_seconds: time.as_secs_f64(), ..Work::default() })
            }
            Event::Spilled { bytes, .. } => {
                task.work.add(&Work { spills: 1, spilled_memory: bytes, ..Work::default() })
            }
            Event::WroteToDisk { bytes } => task.work.spilled_disk += bytes,
            Event::Wanted { bytes, shrinks_with_slots, .. } => {
                *if shrinks_with_slots { shared } else { own } += bytes;
            }
            Event::PartitionEnded { records, time, .. } => {
                task.work.add(&Work { partitions: 1, records, ..Work::default() });
                let Some(stage) = Self::stage(stages, *id) else { return };
                stage.largest_partition = stage.largest_partition.max(records);
                stage.slowest_partition = stage.slowest_partition.max(time.as_secs_f64());
            }
            Event::TaskStarted { stage, slot, .. } => {
                *id = Some(stage);
                task.slot = slot;
                task.start = now;
                task.first_grant = task.peak_execution;
                let at_once = self.running.values().filter(|running| running.stage == Some(stage)).count();
                let Some(stage) = Self::stage(stages, Some(stage)) else { return };
                stage.tasks_at_once = stage.tasks_at_once.max(at_once);
            }
            Event::TaskEnded { .. } => {
                if let Some(stage) = Self::stage(stages, *id) {
                    if *shared + *own == 0 && task.work.spills > 0 {
                        // A user's consumer does not say what it wanted.
                        *own = task.work.spilled_memory + task.peak_execution - task.first_grant;
                    }
                    stage.demand.shared += *shared;
                    stage.demand.own = stage.demand.own.max(*own);
                    stage.demand.hungriest = stage.demand.hungriest.max(*shared + *own);
                    stage.demand.first_grant = task.first_grant;
                    stage.wanted = stage.wanted.max((*shared + *own + task.first_grant).max(task.peak_execution));
                    if let Some(operator) = operators::find(&mut self.metrics.operators, ActiveOperator::current()) {
                        operator.seconds += now - task.start;
                        operator.peak_execution = operator.peak_execution.max(stage.peak_execution);
                    }
                    stage.work.add(&task.work);
                    stage.task_count += 1;
                    if self.kept_tasks < MOST_TASKS || stage.tasks.is_empty() {
                        stage.tasks.push(Task { seconds: now - task.start, ..task.clone() });
                        self.kept_tasks += 1;
                    }
                }
                self.running.remove(&thread);
            }
            _ => {}
        }
    }

    fn sample(&mut self, event: &Event, now: f64) {
        let timeline = &mut self.metrics.timeline;
        let mut sample = Sample {
            time: now,
            granted: self.usage.execution + self.usage.storage,
            storage: self.usage.storage,
            rss: 0,
            spills: matches!(event, Event::Spilled { .. }).into(),
            evictions: matches!(event, Event::Evicted { .. }).into(),
        };
        if let Some(last) = timeline.last_mut().filter(|last| now < last.time + self.interval) {
            return last.absorb(&sample);
        }
        sample.rss = host::rss().0;
        if timeline.len() == MOST_SAMPLES {
            self.interval *= 2.0;
            let halved = timeline.chunks(2).map(|pair| {
                let mut both = pair[0];
                both.absorb(&pair[1]);
                both
            });
            *timeline = halved.collect();
        }
        timeline.push(sample);
    }
}

fn push_latest(list: &mut Vec<String>, item: String) {
    if list.len() == MOST_STAGES {
        list.remove(0);
    }
    list.push(item);
}
