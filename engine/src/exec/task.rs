//! One admitted task, on one slot.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use brimful_memory::{ErrorKind, Event, PagePool, Result, TaskMemory};
use brimful_storage::Disk;

use super::{Feed, Part, Stage};
use crate::Context;

/// How long a task keeps its slot from another job's.
const TIME_SLICE: Duration = Duration::from_millis(50);

thread_local!(static IN_TASK: Cell<bool> = const { Cell::new(false) });

/// An action in a task would wait for the slot and the memory that the task holds.
pub(crate) fn check_outside() -> Result<()> {
    let advice = "an action cannot run inside a task; run it first and broadcast its result, or use a join";
    if IN_TASK.get() { Err(ErrorKind::Misuse(advice.into()).into()) } else { Ok(()) }
}

pub(crate) struct Task<'a> {
    /// What steps keep from one partition to the next, by step.
    kept: RefCell<BTreeMap<u64, Rc<dyn Any>>>,
    pub memory: TaskMemory,
    pub stage: &'a Stage,
    started: Instant,
    partition: Cell<u64>,
    records: Cell<u64>,
}

impl<'a> Task<'a> {
    pub(super) fn start(stage: &'a Stage, slot: usize, memory: TaskMemory) -> Self {
        IN_TASK.set(true);
        stage.ctx().emit(Event::TaskStarted { task: memory.id(), stage: stage.id(), slot });
        let (kept, records) = Default::default();
        Self { kept, memory, stage, started: Instant::now(), partition: Cell::new(u64::MAX), records }
    }

    pub fn ctx(&self) -> &Context {
        self.stage.ctx()
    }

    pub fn disk(&self) -> &Arc<Disk> {
        &self.ctx().0.disk
    }

    /// The number of the partition in hand, counted in the order of the feed.
    pub fn partition(&self) -> u64 {
        self.partition.get()
    }

    /// Takes partitions for as long as there are some and no other job needs the slot. `compute` returns whether its
    /// partition was there.
    pub fn each_part(&self, mut compute: impl FnMut(Part) -> Result<bool>) -> Result<()> {
        let shared = &self.ctx().0;
        while let Some((part, number)) = self.stage.claim() {
            self.partition.set(number);
            self.memory.check_cancelled()?;
            let started = Instant::now();
            if compute(part)? {
                let (task, records) = (self.memory.id(), self.records.take());
                self.ctx().emit(Event::PartitionEnded { task, records, time: started.elapsed() });
            } else {
                self.stage.end_segment(part);
            }
            self.memory.end_oversize();
            if shared.partitions.is_some() || shared.slots.are_wanted() && self.started.elapsed() > TIME_SLICE {
                break;
            }
        }
        if self.stage.has_failed() { Err(ErrorKind::Cancelled.into()) } else { Ok(()) }
    }

    /// Computes a partition into the stage's sink.
    #[inline]
    pub fn drain<K: ?Sized, V: ?Sized>(
        &self,
        feed: &Feed<K, V>,
        part: Part,
        mut sink: impl FnMut(&K, &V) -> Result<()>,
    ) -> Result<bool> {
        let mut records = 0u64;
        let found = feed.compute(self, part, &mut |key, value| {
            records += 1;
            if records.is_multiple_of(4096) {
                self.memory.check_cancelled()?;
            }
            sink(key, value)
        });
        self.records.set(records);
        found
    }

    /// What `step` keeps in this task, made on first use.
    pub fn kept<T: 'static>(&self, step: u64, make: impl FnOnce() -> Result<T>) -> Result<Rc<T>> {
        if let Some(kept) = self.kept.borrow().get(&step).and_then(|kept| kept.clone().downcast().ok()) {
            return Ok(kept);
        }
        let made = Rc::new(make()?);
        self.kept.borrow_mut().insert(step, made.clone());
        Ok(made)
    }

    /// Makes room for a buffer of `len` bytes that holds records which are not ordinary, and for their copies.
    pub fn allow_large(&self, user: &'static str, len: usize) -> Result<()> {
        self.memory.allow_record(user, PagePool::rounded(len), len)
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        IN_TASK.set(false);
        self.ctx().emit(Event::TaskEnded { task: self.memory.id() });
    }
}
