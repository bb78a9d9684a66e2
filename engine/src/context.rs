//! The owner of the budget.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use brimful_memory::{Error, Layout, Result, Sizing, Usage};
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::exec::{Deployment, Local, Runtime};
use crate::host;
use crate::metrics::{Metrics, Recorder};
use crate::notes::Notes;
use crate::reject_log::RejectLog;

type NamedNotes = (String, Arc<Notes>);

/// A memory budget, task slots and a spill folder. It is cheap to clone, and any number of threads may run jobs on it.
///
/// The budget is for the whole process, so a program has one context.
#[derive(Clone)]
pub struct Context {
    /// Those of the latest sources of records, each after its name.
    pub(crate) notes: Arc<Mutex<Vec<NamedNotes>>>,
    pub(crate) rejects: Arc<RejectLog>,
    /// Set inside [`Context::presuming_columns`].
    pub(crate) presumption: Option<Arc<Presumption>>,
    pub(crate) runtime: Arc<Runtime>,
    pub(crate) deployment: Arc<dyn Deployment>,
    pub(crate) recorder: Arc<Recorder>,
}

/// What has happened in one call of [`Context::presuming_columns`].
#[derive(Default)]
pub(crate) struct Presumption {
    /// A job that reads a pipe cannot start again.
    pub has_pipe: AtomicBool,
    pub is_used: AtomicBool,
    pub is_refuted: AtomicBool,
    pub allows_premises: bool,
    /// Whether the plan rests on a [`Premise`](crate::batches::Premise) that may yet turn out false.
    pub has_open_premises: AtomicBool,
    /// Under the first file of each rehearsed table, the numbers of those that the job wants.
    pub wanted: Mutex<HashMap<PathBuf, Vec<usize>>>,
}

/// All that a context holds. With no job running and nothing open, persisted or broadcast, it is the default.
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
    /// How the budget is divided.
    pub fn layout(&self) -> &Layout {
        self.runtime.manager.layout()
    }

    /// The sizes that follow from the budget and the slots.
    pub fn sizing(&self) -> &Sizing {
        self.runtime.manager.sizing()
    }

    /// What has happened so far.
    pub fn metrics(&self) -> Metrics {
        self.recorder.snapshot()
    }

    /// What is held now.
    pub fn holdings(&self) -> Holdings {
        let Runtime { manager, disk, .. } = &*self.runtime;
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
        self.runtime.unmanaged.register(name, self.layout().page_kind, probe);
    }

    /// Takes back a declaration.
    pub fn unregister_unmanaged(&self, name: &str) {
        self.runtime.unmanaged.unregister(name);
    }

    /// Asks the probes now, gives way, and returns their total. Call it before the host allocates between jobs.
    pub fn poll_unmanaged(&self) -> Result<u64> {
        self.runtime.poll_unmanaged()
    }

    /// Takes the code that has run so far out of RSS, if the process is large for its budget. What is needed again comes
    /// back. A context does this once by itself, so call it only after a step with much code, such as parsing arguments.
    pub fn forget_code(&self) {
        host::forget_finished_code(&self.runtime.manager);
    }

    /// The same context, whose jobs run in this process alone.
    pub(crate) fn local(&self) -> Self {
        Self { deployment: Arc::new(Local), ..self.clone() }
    }

    /// What `find` finds. On a cluster it runs in one process, and the others are told.
    pub(crate) fn find_once<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        find: impl Fn() -> Result<T>,
    ) -> Result<T> {
        self.precompute(name, &find)?.map_or_else(find, Ok)
    }

    /// See [`Deployment::precompute`].
    pub(crate) fn precompute<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        find: impl Fn() -> Result<T>,
    ) -> Result<Option<T>> {
        let found = self.deployment.precompute(name, &|| serde_json::to_value(find()?).map_err(Error::user))?;
        found.map(serde_json::from_value).transpose().map_err(Error::user)
    }
}
