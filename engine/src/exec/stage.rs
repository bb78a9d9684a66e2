//! A stage: tasks that share out a pipeline's partitions.
//!
//! A task takes one partition after another into the same sorter or aggregate, so partitions can be small without
//! making runs short. The thread that called the action starts tasks, and does nothing else.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use brimful_memory::{Error, ErrorKind, Need, Result, TaskMemory};
use parking_lot::Mutex;

use super::cancel::CancelHandle;
use super::partition::Share;
use super::properties::Properties;
use super::queue::PartitionQueue;
use super::runtime::Runtime;
use super::task::Task;
use crate::error::JobError;
use crate::event::Event;
use crate::host;
use crate::metrics::ActiveOperator;

/// The stack that one step of a pipeline may take.
const STACK_PER_STEP: usize = 1 << 10;
const TICK: Duration = Duration::from_millis(20);

/// One task's work, which calls [`Task::each_partition`].
type Work<'a> = dyn Fn(&Task<'_>) -> Result<()> + Sync + 'a;

/// What one job runs its stages with.
#[derive(Clone)]
pub(crate) struct Scheduler {
    pub runtime: Arc<Runtime>,
    pub(super) cancel: Arc<CancelHandle>,
}

pub(crate) struct Stage {
    scheduler: Scheduler,
    id: u64,
    first_grant: Need,
    /// The part of the first grant for records on the heap, and for the stack.
    in_flight: Need,
    depth: usize,
    /// The operator of a query that it was set up for.
    operator: Option<u64>,
    pub queue: PartitionQueue,
    /// The most telling error so far, with its rank; the lowest wins.
    failure: Mutex<Option<((u8, u64), Error)>>,
}

impl Scheduler {
    /// A stage from a pipeline with these `properties` to a sink with these `needs`.
    pub fn stage(&self, sink: &str, properties: &Properties, needs: &[Need]) -> Stage {
        let runtime = &self.runtime;
        let id = runtime.stages.fetch_add(1, Relaxed);
        let name = format!("{} -> {sink}", properties.origin);
        runtime.events.emit(Event::StageStarted { stage: id, name, partitions: properties.partitions() });

        let sizing = runtime.sizing();
        let in_flight = Need::new("records in flight", sizing.in_flight() + properties.depth * STACK_PER_STEP / 2);
        let first_grant = properties.then(needs).then(&[in_flight]).first_grant();
        let retained = runtime.manager.retained_beside_tables() as usize;
        runtime.events.emit(Event::StageOverhead {
            stage: id,
            merges: properties.merges as u64,
            retained: retained as u64,
            tables: properties.whole_tables.clone(),
            unsettled: properties.unsettled,
        });
        let most_tasks =
            sizing.admission_beside(properties.largest_record, 0).saturating_sub(retained) / first_grant.bytes;
        Stage {
            scheduler: self.clone(),
            id,
            first_grant,
            in_flight,
            depth: properties.depth,
            operator: ActiveOperator::current(),
            queue: PartitionQueue::new(runtime, properties.all_partitions(), most_tasks),
            failure: Mutex::new(None),
        }
    }
}

fn panic_message(panic: Box<dyn Any + Send>) -> String {
    match panic.downcast_ref::<&str>() {
        Some(&text) => text.into(),
        None => panic.downcast_ref().cloned().unwrap_or_default(),
    }
}

impl Stage {
    /// Prepares for an ordered output, where each task but one holds a partition of this size until its turn. Tasks
    /// beyond the cores run only as far as those are cheap to hold.
    pub fn in_order(mut self, partition_bytes: u64) -> Self {
        let sizing = self.runtime().sizing();
        let affordable = (sizing.waiting_output() / partition_bytes.max(1) as usize).max(sizing.cores);
        self.queue.most_tasks = self.queue.most_tasks.min(affordable);
        self
    }

    /// Leaves out all partitions but those of `share`.
    pub fn only(mut self, share: Share) -> Self {
        self.queue.set_share(share);
        self
    }

    pub fn runtime(&self) -> &Runtime {
        &self.scheduler.runtime
    }

    /// Runs tasks until no partition is left to begin.
    pub fn run(&self, work: &Work<'_>) -> Result<()> {
        host::forget_code_of_stages(&self.runtime().manager);
        let slots = &self.runtime().slots;
        slots.scope(|scope| {
            let mut last_tick = None;
            let mut next_at_last_spawn = None;
            loop {
                self.tick(&mut last_tick);
                // Read first: once no task runs, nothing else changes what may be claimed.
                let running = self.queue.running();
                let next = self.queue.claimable();
                // A task is added only once the last one has begun, so a small job starts one thread.
                let has_room = running < self.queue.width() && next != next_at_last_spawn;
                if next.is_some() && (running == 0 || has_room) {
                    next_at_last_spawn = next;
                    self.queue.task_started();
                    if let Err(error) = slots.spawn(scope, |slot| self.run_task(slot, work), || self.queue.task_ended())
                    {
                        self.queue.task_ended();
                        self.fail(u64::MAX, error);
                    }
                } else if running == 0 {
                    return;
                } else {
                    self.queue.wait(TICK);
                }
            }
        });
        match self.failure.lock().take() {
            Some((_, error)) => Err(error),
            None => Ok(()),
        }
    }

    fn tick(&self, last: &mut Option<Instant>) {
        if last.is_some_and(|last| last.elapsed() < TICK) {
            return;
        }
        *last = Some(Instant::now());
        self.runtime().events.emit(Event::Tick);
        if let Err(error) = self.runtime().poll_unmanaged() {
            self.fail(u64::MAX, error);
        }
    }

    fn run_task(&self, slot: usize, work: &Work<'_>) {
        let mut partition = u64::MAX;
        let admitted = || {
            let cancel = self.scheduler.cancel.flag.clone();
            cancel.check()?;
            let memory = TaskMemory::admit(&self.runtime().manager, self.first_grant, cancel)?;
            let _in_flight = memory.reserve(self.in_flight)?.charge(self.in_flight.bytes)?;
            let _operator = ActiveOperator::enter(self.operator);
            let task = Task::start(self.runtime(), self.id, &self.queue, slot, memory.clone());
            let stack = (4 << 20) + 2 * self.depth * STACK_PER_STEP;
            stacker::maybe_grow(stack, stack, || work(&task)).inspect_err(|_| partition = task.partition_number())
        };
        match catch_unwind(AssertUnwindSafe(admitted)) {
            Ok(Ok(())) => {}
            Ok(Err(error)) => self.fail(partition, error),
            Err(panic) => self.fail(u64::MAX, JobError::Panic(panic_message(panic)).into()),
        }
    }

    /// After a bad record, earlier partitions run on, so that the first bad line is the one that is reported.
    fn fail(&self, partition: u64, error: Error) {
        self.queue.close();
        if !matches!(error.kind(), ErrorKind::Input | ErrorKind::Cancelled) {
            self.scheduler.cancel.cancel();
        }
        // One task's failure cancels the others, and may use up a piece of a stream that they wanted too.
        let rank = match error.kind() {
            ErrorKind::Cancelled => (2, partition),
            ErrorKind::Misuse => (1, partition),
            _ => (0, partition),
        };
        let mut failure = self.failure.lock();
        if failure.as_ref().is_none_or(|(earlier, _)| rank < *earlier) {
            *failure = Some((rank, error));
        }
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.runtime().events.emit(Event::StageEnded { stage: self.id });
    }
}
