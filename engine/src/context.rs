//! The owner of the budget.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful_memory::{Event, Layout, MemoryManager, PageKind, Result, Sizing, Unmanaged, Usage};
use brimful_storage::{Disk, SystemDevice};

use crate::cluster::Role;
use crate::exec::Slots;
use crate::metrics::{Metrics, Recorder};
use crate::{Builder, host};

/// A memory budget, task slots and a spill folder. It is cheap to clone, and any number of threads may run jobs on it.
///
/// The budget is for the whole process, so a program has one context.
#[derive(Clone)]
pub struct Context(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub manager: Arc<MemoryManager>,
    pub disk: Arc<Disk>,
    pub slots: Slots,
    pub unmanaged: Unmanaged,
    /// Set when adaptive execution is off.
    pub partitions: Option<usize>,
    pub broadcast_limit: usize,
    pub result_limit: u64,
    /// Set in a process that a cluster started.
    pub role: Option<Arc<Role>>,
    pub next_stage: AtomicU64,
    next_step: AtomicU64,
    recorder: Arc<Recorder>,
}

/// All that a context holds. With no job running and nothing persisted or broadcast, it is the default.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Holdings {
    /// What is granted.
    pub granted: Usage,
    /// The bytes of the pages in use.
    pub pages: usize,
    /// The bytes in spill files.
    pub disk: u64,
    /// The number of spill files.
    pub files: usize,
}

impl Context {
    /// A context with the default settings.
    pub fn new() -> Result<Self> {
        Self::builder().build()
    }

    /// Starts the settings for a context.
    pub fn builder() -> Builder {
        Builder::default()
    }

    pub(crate) fn with(layout: Layout, slots: usize, mut settings: Builder) -> Result<Self> {
        let recorder = Arc::new(Recorder::new(&layout, slots));
        let listener = recorder.clone();
        settings.events.listen(move |event| listener.record(event));
        let manager = MemoryManager::new(layout, slots, settings.events);
        let (layout, sizing) = (manager.layout(), manager.sizing());
        let folder = settings.spill_dir.unwrap_or_else(host::default_spill_folder);
        let broadcast_limit =
            settings.broadcast_limit.unwrap_or(2 << 20).min(layout.execution_limit() / 2).min(1 << 30);
        Ok(Self(Arc::new(Shared {
            disk: Disk::on(
                settings.device.unwrap_or_else(|| Arc::new(SystemDevice)),
                &manager,
                folder,
                settings.max_spill,
            ),
            slots: Slots::new(sizing.slots)?,
            unmanaged: Unmanaged::default(),
            partitions: settings.partitions,
            broadcast_limit: broadcast_limit as usize,
            result_limit: settings.result_limit.unwrap_or(layout.budget / 4),
            role: settings.role,
            next_stage: AtomicU64::new(0),
            next_step: AtomicU64::new(0),
            recorder,
            manager,
        })))
    }

    /// How the budget is divided.
    pub fn layout(&self) -> &Layout {
        self.0.manager.layout()
    }

    /// The sizes that follow from the budget and the slots.
    pub fn sizing(&self) -> &Sizing {
        self.0.manager.sizing()
    }

    /// What has happened so far.
    pub fn metrics(&self) -> Metrics {
        self.0.recorder.snapshot()
    }

    /// What is held now.
    pub fn holdings(&self) -> Holdings {
        let Shared { manager, disk, .. } = &*self.0;
        Holdings {
            granted: manager.usage(),
            pages: manager.pages().in_use(),
            disk: disk.used(),
            files: disk.open_files(),
        }
    }

    /// Declares memory that the host holds outside the pools. While a job runs, `probe` is asked for its size some
    /// fifty times a second, and the engine gives way: it grants less, evicts and spills. `None` unregisters it.
    ///
    /// ```
    /// let ctx = brimful::Context::builder().memory("64m").build()?;
    /// ctx.register_unmanaged("index", || Some(20 << 20));
    /// assert_eq!(ctx.poll_unmanaged()?, 20 << 20);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn register_unmanaged(&self, name: &str, probe: impl Fn() -> Option<u64> + Send + Sync + 'static) {
        let kind: PageKind = self.layout().page_kind;
        self.0.unmanaged.register(name, kind, probe);
    }

    /// Takes back a declaration.
    pub fn unregister_unmanaged(&self, name: &str) {
        self.0.unmanaged.unregister(name);
    }

    /// Asks the probes now, gives way, and returns their total. Call it before the host allocates between jobs.
    pub fn poll_unmanaged(&self) -> Result<u64> {
        self.0.unmanaged.poll(&self.0.manager, host::code_beyond(self.layout().reserved))
    }

    /// A step's number is greater than its parents'.
    pub(crate) fn next_step(&self) -> u64 {
        self.0.next_step.fetch_add(1, Relaxed)
    }

    pub(crate) fn emit(&self, event: Event) {
        self.0.manager.events().emit(event);
    }
}
