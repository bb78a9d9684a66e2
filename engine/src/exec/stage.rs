//! A stage: tasks that share out a feed's partitions.
//!
//! A task takes one partition after another into the same sorter or aggregate, so partitions can be small without
//! making runs short. The thread that called the action starts tasks, and does nothing else.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{
    AtomicU64, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};
use std::time::{Duration, Instant};

use brimful_memory::{Error, ErrorKind, Event, Result, TaskMemory};
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::job::Stopper;
use super::{Job, Part, Shape, Task};
use crate::Context;

/// The stack that one step of a pipeline may take.
const STACK_PER_STEP: usize = 1 << 10;
const TICK: Duration = Duration::from_millis(20);

pub(crate) struct Stage {
    ctx: Context,
    cancel: Arc<Stopper>,
    id: u64,
    /// A task's first grant.
    memory: usize,
    /// The part of that for records on the heap, and for the stack.
    in_flight: usize,
    /// The part of the first grant for the copies of a large record.
    copies: usize,
    most_tasks: usize,
    depth: usize,
    claims: Mutex<Claims>,
    /// No partition with this number or a higher one is begun.
    horizon: AtomicU64,
    running: AtomicUsize,
    /// The most telling error so far, with its rank; the lowest wins.
    failure: Mutex<Option<((u8, u64), Error)>>,
    wake: (Sender<()>, Receiver<()>),
}

/// The next partition to begin.
struct Claims {
    /// The partitions to compute, of each segment.
    segments: Vec<Range<u32>>,
    next: Part,
    /// How many have been begun.
    count: u64,
    /// How many may be.
    limit: u64,
}

impl Claims {
    /// Moves past segments that are used up, and returns whether a partition is left.
    fn settle(&mut self) -> bool {
        while let Some(segment) = self.segments.get(self.next.segment as usize) {
            self.next.index = self.next.index.max(segment.start);
            if self.next.index < segment.end {
                return true;
            }
            self.next = Part { segment: self.next.segment + 1, index: 0 };
        }
        false
    }
}

impl Stage {
    /// A stage from a feed of this `shape` to a sink that takes `memory`.
    pub fn new(job: &Job, sink: &str, shape: &Shape, memory: usize) -> Self {
        let ctx = job.ctx.clone();
        let id = ctx.0.next_stage.fetch_add(1, Relaxed);
        ctx.emit(Event::StageStarted {
            stage: id,
            name: format!("{} -> {sink}", shape.origin),
            partitions: shape.partitions(),
        });
        let usual = 4 * ctx.sizing().ordinary_record + shape.depth * STACK_PER_STEP / 2;
        let least = shape.memory + shape.tables + memory + usual;
        // The sink will ask for a page to put it in.
        let copies = ctx.layout().room_for_copies(shape.largest_record, 3, least + shape.largest_record);
        let segments = shape.segments.iter().map(|segment| 0..segment.parts.unwrap_or(u32::MAX)).collect();
        let claims = Claims { segments, next: Part::default(), count: 0, limit: u64::MAX };
        Self {
            ctx,
            cancel: job.cancel.clone(),
            id,
            memory: least + copies,
            in_flight: usual,
            copies,
            most_tasks: usize::MAX,
            depth: shape.depth,
            claims: Mutex::new(claims),
            horizon: AtomicU64::new(u64::MAX),
            running: AtomicUsize::new(0),
            failure: Mutex::new(None),
            wake: crossbeam_channel::bounded(1),
        }
    }

    /// Has every task answer for `bytes` of the heap that they share, since any of them may be the last to run.
    pub fn with_heap(mut self, bytes: usize) -> Self {
        self.memory += bytes;
        self.in_flight += bytes;
        self
    }

    /// Prepares for an ordered output, where each task but one holds a partition of this size until its turn. Tasks
    /// beyond the cores run only as far as those are cheap to hold.
    pub fn in_order(mut self, partition_bytes: u64) -> Self {
        let affordable = self.ctx.layout().execution_limit() / 8 / partition_bytes.max(1);
        self.most_tasks = self.ctx.sizing().cores.max(affordable as usize);
        self
    }

    /// Leaves out all but a `share` of each segment's partitions, if there is one.
    pub fn only(mut self, share: Option<Vec<Range<u32>>>) -> Self {
        share.into_iter().for_each(|share| self.claims.get_mut().segments = share);
        self
    }

    pub fn id(&self) -> u64 {
        self.id
    }

    pub fn ctx(&self) -> &Context {
        &self.ctx
    }

    /// How many partitions have been begun, which is the next one's number.
    pub fn begun(&self) -> u64 {
        self.claims.lock().count
    }

    pub fn is_exhausted(&self) -> bool {
        !self.claims.lock().settle()
    }

    /// Makes the next [`Stage::run`] stop after `count` more partitions.
    pub fn allow(&self, count: u64) {
        let mut claims = self.claims.lock();
        claims.limit = claims.count.saturating_add(count);
    }

    /// Holds back the partitions from this number on. Tasks end rather than wait for it, so they hold no memory.
    pub fn set_horizon(&self, number: u64) {
        self.horizon.store(number, Relaxed);
        if self.running.load(Relaxed) < self.width() {
            self.wake_driver();
        }
    }

    /// How many partitions tasks should be let run ahead of an ordered output.
    pub fn lead(&self) -> u64 {
        2 * self.width() as u64 + 1
    }

    fn wake_driver(&self) {
        _ = self.wake.0.try_send(());
    }

    fn may_claim(&self, claims: &mut Claims) -> bool {
        claims.settle() && claims.count < claims.limit.min(self.horizon.load(Relaxed))
    }

    /// The next partition, with its number.
    pub(super) fn claim(&self) -> Option<(Part, u64)> {
        let mut claims = self.claims.lock();
        let claim = self.may_claim(&mut claims).then_some((claims.next, claims.count))?;
        claims.next.index += 1;
        claims.count += 1;
        if self.running.load(Relaxed) < self.width() && self.may_claim(&mut claims) {
            self.wake_driver();
        }
        Some(claim)
    }

    /// Notes that a stream has no such partition.
    pub(super) fn end_segment(&self, part: Part) {
        let mut claims = self.claims.lock();
        claims.next = claims.next.max(Part { segment: part.segment + 1, index: 0 });
    }

    /// How many tasks may run at once.
    fn width(&self) -> usize {
        let admitted = self.ctx.sizing().admission_limit as usize / self.memory;
        self.ctx.0.slots.fair_share().min(admitted).min(self.most_tasks).max(1)
    }

    /// Runs tasks until no partition is left to begin. `work` is one task, which calls [`Task::each_part`].
    pub fn run(&self, work: &(dyn Fn(&Task<'_>) -> Result<()> + Sync)) -> Result<()> {
        let slots = &self.ctx.0.slots;
        slots.scope(|scope| {
            let (mut ticked, mut begun_at_spawn) = (None, None);
            loop {
                if ticked.is_none_or(|ticked: Instant| ticked.elapsed() >= TICK) {
                    ticked = Some(Instant::now());
                    self.ctx.emit(Event::Tick);
                    self.ctx.poll_unmanaged().err().into_iter().for_each(|error| self.fail(u64::MAX, error));
                }
                // Read first: once no task runs, nothing else changes what may be claimed.
                let running = self.running.load(Acquire);
                let (may_claim, begun) = {
                    let mut claims = self.claims.lock();
                    (self.may_claim(&mut claims), Some(claims.count))
                };
                // A task is added only once the last one has begun, so a small job starts one thread.
                if may_claim && (running == 0 || running < self.width() && begun != begun_at_spawn) {
                    begun_at_spawn = begun;
                    self.running.fetch_add(1, Relaxed);
                    let ended = || {
                        self.running.fetch_sub(1, Release);
                        self.wake_driver();
                    };
                    if let Err(error) = slots.spawn(scope, |slot| self.run_task(slot, work), ended) {
                        ended();
                        self.fail(u64::MAX, error);
                    }
                } else if running == 0 {
                    return;
                } else {
                    _ = self.wake.1.recv_timeout(TICK);
                }
            }
        });
        self.failure.lock().take().map_or(Ok(()), |(_, error)| Err(error))
    }

    fn run_task(&self, slot: usize, work: &(dyn Fn(&Task<'_>) -> Result<()> + Sync)) {
        let mut partition = u64::MAX;
        let admitted = || {
            self.cancel.flag.check()?;
            let memory = TaskMemory::admit(&self.ctx.0.manager, self.memory as u64, self.cancel.flag.clone())?;
            let _in_flight = memory.set_aside_heap("records in flight", self.in_flight)?;
            let _copies = memory.set_aside_copies(self.copies)?;
            let task = Task::start(self, slot, memory);
            let stack = (4 << 20) + 2 * self.depth * STACK_PER_STEP;
            stacker::maybe_grow(stack, stack, || work(&task)).inspect_err(|_| partition = task.partition())
        };
        let outcome = catch_unwind(AssertUnwindSafe(admitted)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<&str>().map(|&text| text.into()).or(panic.downcast_ref().cloned());
            Err(ErrorKind::Panic(message.unwrap_or_default()).into())
        });
        if let Err(error) = outcome {
            self.fail(partition, error);
        }
    }

    /// After a bad record, earlier partitions run on, so that the first bad line is the one that is reported.
    fn fail(&self, partition: u64, error: Error) {
        self.claims.lock().limit = 0;
        if !matches!(error.kind(), ErrorKind::Input { .. } | ErrorKind::Cancelled) {
            self.cancel.stop();
        }
        // One task's failure cancels the others, and may use up a piece of a stream that they wanted too.
        let rank = match error.kind() {
            ErrorKind::Cancelled => (2, partition),
            ErrorKind::Misuse(_) => (1, partition),
            _ => (0, partition),
        };
        let mut failure = self.failure.lock();
        if failure.as_ref().is_none_or(|(earlier, _)| rank < *earlier) {
            *failure = Some((rank, error));
        }
    }

    pub(super) fn has_failed(&self) -> bool {
        self.claims.lock().limit == 0
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.ctx.emit(Event::StageEnded { stage: self.id });
    }
}
