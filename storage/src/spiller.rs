//! A disk, with the memory for using it.

use std::sync::Arc;

use brimful_memory::{Need, PagePool, Reservation, Result, Sizing, TaskMemory};

use crate::{Disk, Run, RunReader, RunWriter};

/// Writes and reads runs, one block at a time, in memory of its own. So spilling never has to ask for any.
#[derive(Clone)]
pub struct Spiller {
    disk: Arc<Disk>,
    memory: Reservation,
}

impl Spiller {
    /// A block of one ordinary record, or else a page and the half page that a run's last block is copied to.
    pub fn need(sizing: &Sizing) -> Need {
        /// The headers of a block and of a record.
        const HEADERS: usize = 64;
        Need::new("spiller", PagePool::rounded(sizing.ordinary_record + HEADERS).max(sizing.page * 3 / 2))
    }

    /// Reserves its [`need`](Self::need).
    pub fn new(task: &TaskMemory, disk: &Arc<Disk>) -> Result<Self> {
        Ok(Self { disk: disk.clone(), memory: task.reserve(Self::need(task.sizing()))? })
    }

    /// A spiller for a thread that is no task. See [`Reservation::alone`].
    pub fn alone(disk: &Arc<Disk>) -> Result<Self> {
        let need = Self::need(disk.manager().sizing());
        Ok(Self { disk: disk.clone(), memory: Reservation::alone(disk.manager(), need, Default::default())? })
    }

    /// The reservation that pays for its blocks.
    pub fn memory(&self) -> &Reservation {
        &self.memory
    }

    /// Starts a [`Run::new`].
    pub fn writer(&self) -> RunWriter {
        RunWriter::new(Run::new(&self.disk), &self.memory)
    }

    /// Starts a [`Run::short_lived`].
    pub fn short_lived_writer(&self) -> RunWriter {
        RunWriter::new(Run::short_lived(&self.disk), &self.memory)
    }

    /// Reads a run from the block at `position`.
    pub fn reader(&self, run: Arc<Run>, position: u64) -> RunReader {
        RunReader::new(run, position, &self.memory)
    }

    /// Adds a block with this `payload` to a run.
    pub fn append(&self, run: &Arc<Run>, payload: &[u8]) -> Result<()> {
        let mut writer = RunWriter::new(run.clone(), self.memory());
        writer.append(payload.len())?.copy_from_slice(payload);
        writer.finish().map(drop)
    }
}
