//! What the memory manager reports, and how any layer's events reach their listeners.

use std::sync::Arc;
use std::time::Duration;

/// Names a task for as long as its memory manager lives.
pub type TaskId = u64;

/// Names a cached block.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId {
    /// The persisted dataset or broadcast value.
    pub dataset: u64,
    /// Its partition.
    pub partition: u64,
}

/// One of the two users of unified memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// Sorting, aggregating, joining and I/O buffers.
    Execution,
    /// Cached and broadcast blocks.
    Storage,
}

/// The memory that is granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Bytes held by tasks, and by what outlives them.
    pub execution: u64,
    /// Bytes held by blocks, whole or being unrolled.
    pub storage: u64,
    /// The number of blocks in storage memory.
    pub blocks: usize,
}

/// Something that happened to memory. Sizes are bytes.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum MemoryEvent {
    /// A task asked for execution memory, and now holds `held`.
    Granted { task: TaskId, requested: u64, granted: u64, held: u64 },
    /// The memory in use changed.
    Usage(Usage),
    /// The boundary between the pools moved in favour of one side.
    Borrowed { by: Side, bytes: u64 },
    /// A task is about to block until memory is freed.
    Waiting { task: TaskId },
    /// A task's wait ended.
    Waited { task: TaskId, time: Duration },
    /// A consumer gave up memory after a short grant.
    Spilled { task: TaskId, consumer: &'static str, bytes: u64 },
    /// A block entered storage memory.
    Cached { block: BlockId, bytes: u64 },
    /// A block lost its storage memory.
    Evicted { block: BlockId, bytes: u64 },
    /// A consumer has finished, and would not have spilled with this many bytes.
    Wanted { task: TaskId, bytes: u64, shrinks_with_slots: bool },
    /// A poll found this much held outside the pools, and they gave way to it.
    Unmanaged { bytes: u64 },
}

type Listener<E> = Arc<dyn Fn(&E) + Send + Sync>;

/// The listeners to a stream of events. Each runs on the thread where the event happens, outside the manager's lock.
#[derive(Clone)]
pub struct Events<E>(Vec<Listener<E>>);

impl<E> Default for Events<E> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<E> Events<E> {
    /// Adds a listener.
    pub fn listen(&mut self, listener: impl Fn(&E) + Send + Sync + 'static) {
        self.0.push(Arc::new(listener));
    }

    /// Tells every listener.
    pub fn emit(&self, event: E) {
        for listener in &self.0 {
            listener(&event);
        }
    }

    /// A stream for a lower layer, whose events join this one.
    pub fn tributary<L: Clone>(&self) -> Events<L>
    where
        E: Clone + From<L> + 'static,
    {
        let upper = self.clone();
        Events(vec![Arc::new(move |event: &L| upper.emit(event.clone().into()))])
    }
}
