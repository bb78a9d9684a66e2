//! What a context's jobs did, summed up from the stream of events in bounded memory.
//!
//! ```
//! let ctx = brimful::Context::builder().memory("32m").build()?;
//! ctx.range(0..1000).sort().count()?;
//! let metrics = ctx.metrics();
//! assert_eq!((metrics.stages.len(), metrics.spills), (2, 0));
//! # Ok::<(), brimful::Error>(())
//! ```

mod advice;
mod decisions;
mod diagnosis;
mod operators;
mod recorder;
#[cfg(feature = "report")]
mod report;
mod summary;

pub use diagnosis::Finding;
pub(crate) use operators::ActiveOperator;
pub use operators::Operator;
pub(crate) use recorder::Recorder;
use serde::Serialize;

/// A context's figures. Sizes are bytes, and times are seconds since the context was made.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// What was run, if the caller has put that here for the report.
    pub command: Option<String>,
    /// The limit on peak RSS.
    pub budget: u64,
    /// The pools that execution and storage share.
    pub unified: u64,
    /// The part of them in which cached blocks are safe.
    pub storage_region: u64,
    /// The most of them that tasks can hold.
    pub execution_limit: u64,
    /// The part of the budget for code, stacks and bookkeeping.
    pub reserved: u64,
    /// The slots asked for.
    pub slots: usize,
    /// Those of them that the budget lets run.
    pub usable_slots: usize,
    /// About the least budget at which no task would have spilled, if one did.
    pub advised_budget: Option<u64>,
    /// The process's peak RSS, where the system tells.
    pub peak_rss: u64,
    /// The most that was granted to tasks at once.
    pub peak_execution: u64,
    /// The same for blocks.
    pub peak_storage: u64,
    /// The most that the pools gave way to: what the host declared, and code beyond the reserve.
    pub peak_unmanaged: u64,
    /// What consumers gave up after short grants, as it was held.
    pub spilled_memory: u64,
    /// What was written to spill files.
    pub spilled_disk: u64,
    /// How often consumers spilled.
    pub spills: u64,
    /// How many blocks were evicted.
    pub evictions: u64,
    /// How many partitions were read from their blocks.
    pub cache_hits: u64,
    /// How many partitions of persisted datasets were computed.
    pub cache_misses: u64,
    /// How many of those had been computed before.
    pub recomputes: u64,
    /// The bytes of input that were read, after decompression.
    pub read: u64,
    /// The files that scans passed over for their folders.
    pub skipped_files: u64,
    /// The row groups of other files that they passed over for their statistics.
    pub skipped_row_groups: u64,
    /// The bytes that both take on disk.
    pub skipped_bytes: u64,
    /// The rows in the pages that scans passed over, in row groups that they read.
    pub skipped_page_rows: u64,
    /// The time so far.
    pub seconds: f64,
    /// The last few hundred stages, in the order in which they began.
    pub stages: Vec<Stage>,
    /// The operators of the latest queries. Each comes before its inputs.
    pub operators: Vec<Operator>,
    /// The last few hundred choices of adaptive execution, in words.
    pub decisions: Vec<String>,
    /// Those among them that say which join was chosen, and why.
    pub joins: Vec<String>,
    /// Memory over time. The longer the run, the further apart the samples are.
    pub timeline: Vec<Sample>,
}

/// One stage's figures.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Stage {
    /// Its number in the context.
    pub id: u64,
    /// Where its records come from and go to.
    pub name: String,
    /// When it began.
    pub start: f64,
    /// How long it took.
    pub seconds: f64,
    /// The sums over all its tasks.
    #[serde(flatten)]
    pub work: Work,
    /// The most that its tasks held at once.
    pub peak_execution: u64,
    /// The most that was cached meanwhile.
    pub peak_storage: u64,
    /// The most tasks that ran at once.
    pub tasks_at_once: usize,
    /// The time that its slowest partition took.
    pub slowest_partition: f64,
    /// The records of its largest partition.
    pub largest_partition: u64,
    /// The memory with which its hungriest task would not have spilled.
    pub wanted: u64,
    /// The number of its tasks.
    pub task_count: u64,
    /// Its tasks, or in a very long run the first of them.
    pub tasks: Vec<Task>,
    #[serde(skip)]
    demand: advice::Demand,
}

/// One task's figures.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// The slot that it ran on.
    pub slot: usize,
    /// When it began.
    pub start: f64,
    /// How long it took.
    pub seconds: f64,
    /// Its first grant.
    pub first_grant: u64,
    /// The most that it held.
    pub peak_execution: u64,
    /// What it did.
    #[serde(flatten)]
    pub work: Work,
}

/// What a task or a stage did.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Work {
    /// The partitions computed.
    pub partitions: u64,
    /// The records that reached the end of the stage.
    pub records: u64,
    /// How often a consumer spilled.
    pub spills: u64,
    /// What consumers gave up, as it was held.
    pub spilled_memory: u64,
    /// What was written to spill files.
    pub spilled_disk: u64,
    /// How often it waited for memory.
    pub waits: u64,
    /// For how long.
    pub wait_seconds: f64,
}

/// The peaks of a stretch of time, and what happened in it.
#[derive(Clone, Copy, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Sample {
    /// When it began.
    pub time: f64,
    /// Granted to tasks and blocks together.
    pub granted: u64,
    /// Granted to blocks.
    pub storage: u64,
    /// The process's RSS.
    pub rss: u64,
    /// How often consumers spilled.
    pub spills: u32,
    /// How many blocks were evicted.
    pub evictions: u32,
}

impl Metrics {
    /// All figures as a JSON object.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("numbers and strings always serialize")
    }
}
