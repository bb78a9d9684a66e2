//! Where a job runs: all in this process, or in part, with other processes doing the rest.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{Cut, Shuffle};
use serde_json::Value;

use super::partition::Share;
use super::properties::Properties;
use super::stage::Scheduler;
use super::step::Step;

/// A stage that ends in a shuffle.
pub(crate) struct ShuffleStage<'a> {
    pub name: &'a str,
    pub input: &'a Properties,
    /// Where its output may be cut, or `None` if one reader takes it all.
    pub cut: Option<Cut>,
    /// Runs it on some partitions.
    pub write: &'a dyn Fn(Share) -> Result<Arc<Shuffle>>,
}

/// All that differs between a local job and a cluster's. Operators ask it, and never which one it is.
pub(crate) trait Deployment: Send + Sync {
    /// Fails if `what` needs all the data in one process, and this one does not have it.
    fn require_all_data(&self, what: &str) -> Result<()>;

    /// Whether a block that is cached in one stage is still there in the next.
    fn keeps_blocks(&self) -> bool;

    /// What `find` finds, if processes share that work. `None` leaves it to each, as far as it needs it.
    fn precompute(&self, name: &str, find: &dyn Fn() -> Result<Value>) -> Result<Option<Value>>;

    /// Starts a save, and returns the file that this process writes, if it writes one.
    fn output(&self, path: &Path, extension: &str) -> Result<Option<PathBuf>>;

    /// Starts an attempt at that save.
    fn begin(&self, scheduler: &Scheduler, last: &Step) -> Result<()>;

    /// This process's part of a stage's output, and a number by which later stages name that.
    fn shuffle(&self, scheduler: &Scheduler, stage: ShuffleStage<'_>) -> Result<(Arc<Shuffle>, usize)>;

    /// This process's partitions of the stage that saves.
    fn last_stage(&self, input: &Properties) -> Result<Share>;
}

/// One process does everything.
pub(crate) struct Local;

impl Deployment for Local {
    fn require_all_data(&self, _: &str) -> Result<()> {
        Ok(())
    }

    fn keeps_blocks(&self) -> bool {
        true
    }

    fn precompute(&self, _: &str, _: &dyn Fn() -> Result<Value>) -> Result<Option<Value>> {
        Ok(None)
    }

    fn output(&self, path: &Path, _: &str) -> Result<Option<PathBuf>> {
        Ok(Some(path.into()))
    }

    fn begin(&self, _: &Scheduler, _: &Step) -> Result<()> {
        Ok(())
    }

    fn shuffle(&self, _: &Scheduler, stage: ShuffleStage<'_>) -> Result<(Arc<Shuffle>, usize)> {
        Ok(((stage.write)(stage.input.all_partitions())?, 0))
    }

    fn last_stage(&self, input: &Properties) -> Result<Share> {
        Ok(input.all_partitions())
    }
}
