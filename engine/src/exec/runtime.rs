//! What all jobs of a context share.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful_memory::{Cancel, Charge, Events, MemoryManager, Need, Reservation, Result, Sizing, Unmanaged};
use brimful_storage::{Disk, Spiller};

use super::slots::Slots;
use crate::event::Event;
use crate::host;

pub(crate) struct Runtime {
    pub manager: Arc<MemoryManager>,
    pub disk: Arc<Disk>,
    pub slots: Slots,
    pub events: Events<Event>,
    pub unmanaged: Unmanaged,
    /// Set when adaptive execution is off.
    pub partitions: Option<usize>,
    /// Unless it is left to the engine.
    pub broadcast_limit: Option<usize>,
    pub result_limit: u64,
    pub stages: AtomicU64,
    pub steps: AtomicU64,
}

impl Runtime {
    pub fn sizing(&self) -> &Sizing {
        self.manager.sizing()
    }

    /// A step's number is greater than its parents'.
    pub fn next_step(&self) -> u64 {
        self.steps.fetch_add(1, Relaxed)
    }

    pub fn poll_unmanaged(&self) -> Result<u64> {
        self.unmanaged.poll(&self.manager, host::code_beyond(&self.manager))
    }

    /// A spiller for a caller that is no task. It may fill the pool, which no running stage is watching meanwhile.
    pub fn spiller(&self) -> Result<Spiller> {
        self.poll_unmanaged()?;
        Spiller::alone(&self.disk)
    }

    /// The same for the copy of an input. It leaves room for the code that plans the job, which has yet to run.
    pub fn spiller_for_input(&self) -> Result<Spiller> {
        self.unmanaged.poll(&self.manager, host::code_beyond(&self.manager) + host::code_to_come(&self.manager))?;
        Spiller::alone(&self.disk)
    }

    /// Pays for the heap that `work` takes, for a caller that is no task. Tasks that lack that memory wait for it.
    pub fn with_heap<T>(&self, need: Need, work: impl FnOnce(&Reservation) -> Result<T>) -> Result<T> {
        let memory = Reservation::alone(&self.manager, need, Cancel::default())?;
        let _heap = memory.charge(need.bytes)?;
        work(&memory)
    }

    /// Pays for heap that no one task owns and that lives long, unless there is none. The caller must not be a task.
    pub fn retain(&self, need: Need) -> Result<Option<Charge>> {
        if need.bytes == 0 {
            return Ok(None);
        }
        Reservation::alone(&self.manager, need, Cancel::default())?.charge(need.bytes).map(Some)
    }
}
