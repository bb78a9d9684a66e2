//! A context's settings.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use brimful_memory::{Error, Events, Layout, MemoryManager, PageKind, Policy, Result, SparkConf, Unmanaged};
use brimful_storage::{Device, Disk, DiskSettings};

use crate::event::Event;
use crate::exec::{Deployment, Local, Runtime, Slots, check_partitions};
use crate::metrics::Recorder;
use crate::{Context, host};

impl Context {
    /// A context with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts the settings for a context.
    pub fn builder() -> Builder {
        Builder::default()
    }
}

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
    spill_dir: Option<PathBuf>,
    device: Option<Arc<dyn Device>>,
    max_spill: Option<u64>,
    partitions: Option<usize>,
    broadcast_limit: Option<u64>,
    result_limit: Option<u64>,
    events: Events<Event>,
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

    /// The most space that spill files take at any time, copies of pipes included.
    pub fn max_spill(self, bytes: u64) -> Self {
        Self { max_spill: Some(bytes), ..self }
    }

    /// Turns adaptive execution off: every shuffle has this many partitions, each partition is a task of its own,
    /// and no join is broadcast.
    pub fn partitions(self, count: usize) -> Self {
        Self { partitions: Some(count), ..self }
    }

    /// The most that a join holds in a hash table, which is never more than a third of execution memory.
    ///
    /// For an `Rdd` the default is 2 MiB at every budget, so that a join's rows come in the same order at every budget.
    /// If the order does not matter, `u64::MAX` is quicker. That is the default for tables.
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
        let budget = match &self.memory {
            Some(size) => host::parse_budget(size)?,
            None => host::default_budget(),
        };
        let fraction = match self.storage_fraction {
            Some(fraction) => fraction,
            None => spark.storage_fraction()?,
        };
        let policy = match self.policy {
            Some(policy) => policy,
            None => spark.policy()?,
        };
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
        self.build_for(Arc::new(Local))
    }

    pub(crate) fn build_for(mut self, deployment: Arc<dyn Deployment>) -> Result<Context> {
        self.partitions.map(check_partitions).transpose()?;
        let layout = self.layout()?;
        let slots = self.slot_count()?.min(host::slots_in_address_space(layout.budget));
        let recorder = Arc::new(Recorder::new(&layout, slots));
        let listener = recorder.clone();
        self.events.listen(move |event| listener.record(event));

        let manager = MemoryManager::new(layout, slots, self.events.tributary());
        let sizing = *manager.sizing();
        let folder = self.spill_dir.unwrap_or_else(host::default_spill_folder);
        let disk = DiskSettings { limit: self.max_spill, device: self.device, events: self.events.tributary() };
        let runtime = Runtime {
            disk: Disk::new(&manager, folder, disk),
            manager,
            slots: Slots::new(sizing.slots),
            events: self.events,
            unmanaged: Unmanaged::default(),
            partitions: self.partitions,
            broadcast_limit: self.broadcast_limit.map(|limit| limit.min(sizing.join_tables() as u64) as usize),
            result_limit: self.result_limit.unwrap_or(sizing.result_limit() as u64),
            stages: AtomicU64::new(0),
            steps: AtomicU64::new(0),
        };
        Ok(Context {
            notes: Arc::default(),
            rejects: Arc::default(),
            presumption: None,
            runtime: Arc::new(runtime),
            deployment,
            recorder,
        })
    }
}
