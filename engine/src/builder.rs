//! A context's settings.

use std::path::PathBuf;
use std::sync::Arc;

use brimful_memory::{Error, Event, Events, Layout, PageKind, Policy, Result, SparkConf};
use brimful_storage::Device;

use crate::cluster::Role;
use crate::{Context, host};

/// The most partitions that can be asked for.
pub(crate) const MOST_PARTITIONS: usize = 65_536;

/// Settings for a [`Context`]. All have defaults.
///
/// ```
/// let ctx = brimful::Context::builder().memory("256m").slots(4).max_spill(10 << 30).build()?;
/// assert_eq!(ctx.layout().budget, 256 << 20);
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Builder {
    memory: Option<String>,
    spark: Vec<(String, String)>,
    page_kind: Option<PageKind>,
    policy: Option<Policy>,
    storage_fraction: Option<f64>,
    slots: Option<usize>,
    pub(crate) spill_dir: Option<PathBuf>,
    pub(crate) device: Option<Arc<dyn Device>>,
    pub(crate) max_spill: Option<u64>,
    pub(crate) partitions: Option<usize>,
    pub(crate) broadcast_limit: Option<u64>,
    pub(crate) result_limit: Option<u64>,
    pub(crate) events: Events,
    pub(crate) role: Option<Arc<Role>>,
}

impl Builder {
    /// The limit on the process's peak RSS: `"256m"`, `"1.5GiB"`, `"25%"` or a number of bytes. The default is a
    /// quarter of what the machine or container has free.
    pub fn memory(self, size: impl ToString) -> Self {
        Self { memory: Some(size.to_string()), ..self }
    }

    /// A setting under Spark's name. `spark.executor.memory` replaces [`memory`](Self::memory) with Spark's own
    /// layout, and `spark.executor.cores` replaces [`slots`](Self::slots).
    pub fn conf(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.spark.push((key.into(), value.into()));
        self
    }

    /// Where pages come from. Under a budget the default is off-heap.
    pub fn page_kind(self, kind: PageKind) -> Self {
        Self { page_kind: Some(kind), ..self }
    }

    /// How execution and storage share a budget. The default is unified.
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy: Some(policy), ..self }
    }

    /// The part of a budget's pool in which cached blocks are safe from execution. The default is a half.
    pub fn storage_fraction(self, fraction: f64) -> Self {
        Self { storage_fraction: Some(fraction), ..self }
    }

    /// How many tasks run at once, at most. The default is the number of cores that the process may use.
    pub fn slots(self, slots: usize) -> Self {
        Self { slots: Some(slots), ..self }
    }

    /// Where spill files go. The default is the folder for temporary files, or another if that one is in RAM.
    pub fn spill_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self { spill_dir: Some(folder.into()), ..self }
    }

    /// Sends the reads and writes of spill files through `device`, to test what a program does when they fail.
    pub fn spill_device(self, device: Arc<dyn Device>) -> Self {
        Self { device: Some(device), ..self }
    }

    /// The most bytes in spill files at any time.
    pub fn max_spill(self, bytes: u64) -> Self {
        Self { max_spill: Some(bytes), ..self }
    }

    /// Turns adaptive execution off: every shuffle has this many partitions, each partition is a task of its own,
    /// and no join is broadcast.
    pub fn partitions(self, count: usize) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// The largest side of a join that is broadcast. The default is 2 MiB at every budget, so that a join's rows come
    /// in the same order at every budget.
    pub fn broadcast_limit(self, bytes: u64) -> Self {
        Self { broadcast_limit: Some(bytes), ..self }
    }

    /// The most that `collect` returns, like Spark's `maxResultSize`. The default is a quarter of the budget.
    pub fn result_limit(self, bytes: u64) -> Self {
        Self { result_limit: Some(bytes), ..self }
    }

    /// Calls `listener` for every event, on the thread where it happens.
    pub fn listen(mut self, listener: impl Fn(&Event) + Send + Sync + 'static) -> Self {
        self.events.listen(listener);
        self
    }

    fn spark(&self) -> SparkConf {
        self.spark.iter().cloned().collect()
    }

    /// How these settings divide memory.
    pub fn layout(&self) -> Result<Layout> {
        let spark = self.spark();
        if spark.sets_layout() {
            return Layout::from_spark(&spark);
        }
        let budget = self.memory.as_deref().map_or_else(|| Ok(host::default_budget()), host::parse_budget)?;
        let fraction = self.storage_fraction.map_or_else(|| spark.storage_fraction(), Ok)?;
        let policy = self.policy.map_or_else(|| spark.policy(), Ok)?;
        Layout::from_budget_with(budget, self.page_kind.unwrap_or(PageKind::OffHeap), policy, fraction)
    }

    /// How many slots these settings ask for.
    pub fn slot_count(&self) -> Result<usize> {
        match self.spark().cores()?.or(self.slots) {
            Some(0) => Err(Error::setting("there must be at least one slot")),
            slots => Ok(slots.unwrap_or_else(host::default_slots)),
        }
    }

    /// Makes the context. It takes no memory and starts no thread until a job needs them.
    pub fn build(self) -> Result<Context> {
        self.partitions.map(check_partitions).transpose()?;
        Context::with(self.layout()?, self.slot_count()?, self)
    }
}

pub(crate) fn check_partitions(count: usize) -> Result<u32> {
    match count {
        1..=MOST_PARTITIONS => Ok(count as u32),
        _ => Err(Error::setting(format!("the number of partitions must be from 1 to {MOST_PARTITIONS}, not {count}"))),
    }
}
