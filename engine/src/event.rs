//! The stream of everything observable. Statistics and progress derive from it alone.
//!
//! The memory manager and the spill folder report their own events, which join those of the engine here.

use std::time::Duration;

use brimful_memory::{BlockId, MemoryEvent, Side, TaskId, Usage};
use brimful_storage::DiskEvent;

/// Something that happened. Sizes are bytes.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Event {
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
    /// Blocks were written to a spill file.
    WroteToDisk { bytes: u64 },
    /// A block entered storage memory.
    Cached { block: BlockId, bytes: u64 },
    /// A block lost its storage memory.
    Evicted { block: BlockId, bytes: u64 },
    /// A partition of a persisted dataset was read from its block.
    CacheHit { block: BlockId },
    /// A partition of a persisted dataset was computed, `again` if it had been before.
    CacheMiss { block: BlockId, again: bool },
    /// A consumer has finished, and would not have spilled with this many bytes.
    Wanted { task: TaskId, bytes: u64, shrinks_with_slots: bool },
    /// A poll found this much held outside the pools, and they gave way to it.
    Unmanaged { bytes: u64 },
    /// A piece of an input was read.
    Read { bytes: u64 },
    /// A scan passes over whole files, and row groups of others, which have no row that is wanted.
    Skipped { files: u64, row_groups: u64, bytes: u64 },
    /// A scan passes over the pages that hold so many rows of a row group.
    SkippedPages { rows: u64 },
    /// A job is running. This comes some fifty times a second, when nothing else does.
    Tick,
    /// A stage began. A stream's number of partitions is not known.
    StageStarted { stage: u64, name: String, partitions: Option<u64> },
    /// What a stage that has just begun holds beside its sorters and aggregates: the `merges` in each first grant, the
    /// memory that is `retained` apart from joins' tables, and the size that the table of each join above its source
    /// would have if it were whole. If it probes the last of those, it shuffles the `unsettled` share of its rows.
    StageOverhead { stage: u64, merges: u64, retained: u64, tables: Vec<u64>, unsettled: Option<f64> },
    /// A stage's last task ended.
    StageEnded { stage: u64 },
    /// A task was admitted and began on a slot.
    TaskStarted { task: TaskId, stage: u64, slot: usize },
    /// A task passed the `records` of one partition to the end of its stage.
    PartitionEnded { task: TaskId, records: u64, time: Duration },
    /// A task ended.
    TaskEnded { task: TaskId },
    /// An operator of a query is being set up. Its inputs come next.
    OperatorStarted { operator: u64, name: String },
    /// An operator gave `rows` for one partition. The `time` includes that of its inputs in the same stage, and the
    /// `need` is its own part of the first grant.
    OperatorRan { operator: u64, rows: u64, time: Duration, need: u64 },
    /// The engine chose how to go on from the measured size of a shuffle.
    Adapted(Decision),
}

/// A choice of adaptive execution.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Decision {
    /// A shuffle of `bytes` in `runs` is read as this many partitions of about equal size.
    Coalesced { bytes: u64, runs: usize, partitions: usize },
    /// The rows of one hot key are shared among this many partitions.
    SplitSkew { pieces: usize },
    /// One side of a join, of this size, is held whole, and the other side is not shuffled.
    BroadcastJoin { bytes: u64 },
    /// One side of a join, of this size, is too large for a table within the `limit`. A table of `table_bytes` holds
    /// some of its keys, and only the rows with other keys are shuffled.
    HybridJoin { bytes: u64, table_bytes: u64, limit: u64 },
    /// One side of a join is cached by key already, so only the other, of this size, is shuffled.
    CopartitionedJoin { bytes: u64 },
    /// Both sides of a join are shuffled.
    PartitionedJoin { left_bytes: u64, right_bytes: u64 },
}

impl From<MemoryEvent> for Event {
    fn from(event: MemoryEvent) -> Self {
        match event {
            MemoryEvent::Granted { task, requested, granted, held } => Self::Granted { task, requested, granted, held },
            MemoryEvent::Usage(usage) => Self::Usage(usage),
            MemoryEvent::Borrowed { by, bytes } => Self::Borrowed { by, bytes },
            MemoryEvent::Waiting { task } => Self::Waiting { task },
            MemoryEvent::Waited { task, time } => Self::Waited { task, time },
            MemoryEvent::Spilled { task, consumer, bytes } => Self::Spilled { task, consumer, bytes },
            MemoryEvent::Cached { block, bytes } => Self::Cached { block, bytes },
            MemoryEvent::Evicted { block, bytes } => Self::Evicted { block, bytes },
            MemoryEvent::Wanted { task, bytes, shrinks_with_slots } => Self::Wanted { task, bytes, shrinks_with_slots },
            MemoryEvent::Unmanaged { bytes } => Self::Unmanaged { bytes },
        }
    }
}

impl From<DiskEvent> for Event {
    fn from(DiskEvent::Wrote { bytes }: DiskEvent) -> Self {
        Self::WroteToDisk { bytes }
    }
}
