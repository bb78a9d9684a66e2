//! One admitted task, on one slot.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use brimful_memory::{Error, MemoryError, Result, TaskMemory};
use brimful_storage::Spiller;

use super::partition::Partition;
use super::queue::PartitionQueue;
use super::runtime::Runtime;
use crate::event::Event;

/// How long a task keeps its slot from another job's.
const TIME_SLICE: Duration = Duration::from_millis(50);

thread_local!(static IN_TASK: Cell<bool> = const { Cell::new(false) });

/// An action in a task would wait for the slot and the memory that the task holds.
pub(crate) fn check_outside() -> Result<()> {
    let advice = "an action cannot run inside a task; run it first and broadcast its result, or use a join";
    if IN_TASK.get() { Err(Error::misuse(advice)) } else { Ok(()) }
}

pub(crate) struct Task<'a> {
    /// What steps keep from one partition to the next, by step.
    kept: RefCell<BTreeMap<u64, Rc<dyn Any>>>,
    pub memory: TaskMemory,
    pub runtime: &'a Runtime,
    pub stage: u64,
    pub queue: &'a PartitionQueue,
    started: Instant,
    partition_number: Cell<u64>,
    /// How many records of the partition in hand reached the stage's sink.
    pub records: Cell<u64>,
    /// The piece in hand, where the partition is a bundle.
    pub piece: Cell<u32>,
    /// The origins of the rows that a step has dropped as bad, each with its reason, until their source lists them.
    pub rejected: RefCell<Vec<(u32, String)>>,
}

impl<'a> Task<'a> {
    pub(super) fn start(
        runtime: &'a Runtime,
        stage: u64,
        queue: &'a PartitionQueue,
        slot: usize,
        memory: TaskMemory,
    ) -> Self {
        IN_TASK.set(true);
        runtime.events.emit(Event::TaskStarted { task: memory.id(), stage, slot });
        Self {
            kept: RefCell::default(),
            memory,
            runtime,
            stage,
            queue,
            started: Instant::now(),
            partition_number: Cell::new(u64::MAX),
            records: Cell::new(0),
            piece: Cell::new(0),
            rejected: RefCell::default(),
        }
    }

    /// Reserves a [`Spiller::need`].
    pub fn spiller(&self) -> Result<Spiller> {
        Spiller::new(&self.memory, &self.runtime.disk)
    }

    /// The number of the partition in hand, counted in the order of the pipeline.
    pub fn partition_number(&self) -> u64 {
        self.partition_number.get()
    }

    /// Takes partitions for as long as there are some and no other job needs the slot. `compute` returns whether its
    /// partition was there.
    pub fn each_partition(&self, mut compute: impl FnMut(Partition) -> Result<bool>) -> Result<()> {
        while let Some((partition, number)) = self.queue.claim() {
            self.partition_number.set(number);
            self.memory.check_cancelled()?;
            let started = Instant::now();
            if compute(partition)? {
                let (task, records) = (self.memory.id(), self.records.take());
                self.runtime.events.emit(Event::PartitionEnded { task, records, time: started.elapsed() });
            } else {
                self.queue.end_segment(partition);
            }
            self.memory.release_copies();
            let must_yield = self.runtime.slots.are_wanted() && self.started.elapsed() > TIME_SLICE;
            if must_yield || self.runtime.partitions.is_some() {
                break;
            }
        }
        if self.queue.is_closed() { Err(MemoryError::Cancelled.into()) } else { Ok(()) }
    }

    /// What `step` keeps in this task, made on first use.
    pub fn kept<T: 'static>(&self, step: u64, make: impl FnOnce() -> Result<T>) -> Result<Rc<T>> {
        if let Some(kept) = self.kept.borrow().get(&step)
            && let Ok(kept) = kept.clone().downcast()
        {
            return Ok(kept);
        }
        let made = Rc::new(make()?);
        self.kept.borrow_mut().insert(step, made.clone());
        Ok(made)
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        IN_TASK.set(false);
        self.runtime.events.emit(Event::TaskEnded { task: self.memory.id() });
    }
}
