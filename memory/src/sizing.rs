//! Every fraction of the budget, each with its reason. No other file divides the budget.

use std::sync::LazyLock;
use std::thread::available_parallelism;

use crate::{Error, MemoryError};

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// Looking them up reads several files, so it is done once, and not at all for one slot.
static CORES: LazyLock<usize> = LazyLock::new(|| available_parallelism().map_or(usize::MAX, usize::from));

/// Code, stacks, the engine's own lists and the allocator's slack. The last two grow with the budget.
pub(crate) fn reserved_memory(budget: u64) -> u64 {
    5 * MIB as u64 + budget / 24
}

/// A page on the heap straddles one more page of the operating system than it fills.
pub(crate) fn heap_page_slack(budget: u64) -> u64 {
    budget / 10
}

/// What closures may allocate without saying so: one record of the largest size that is promised to work.
pub(crate) fn user_memory(budget: u64) -> u64 {
    budget / 16
}

/// The sizes that follow from a budget and a number of slots, in bytes.
///
/// ```
/// let sizing = brimful_memory::Layout::from_budget(32 << 20)?.sizing(1);
/// assert_eq!((sizing.page, sizing.ordinary_record), (32 << 10, 256 << 10));
/// # Ok::<(), brimful_memory::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Sizing {
    /// How many tasks may run at once.
    pub slots: usize,
    /// How many of those have a core each.
    pub cores: usize,
    /// The size of a page, and so of a block.
    pub page: usize,
    /// Every admitted task has room for records up to this size. Larger ones need the oversize allowance.
    pub ordinary_record: usize,
    /// Records of an input that are longer than this are refused.
    pub largest_record: usize,
    /// First grants together stay under this, unless there is only one. The rest can always be freed by spilling.
    pub admission_limit: u64,
    budget: usize,
    /// The most that all tasks together can hold.
    execution: usize,
}

impl Sizing {
    /// Slots stay idle rather than have less than this each, which would only make more and shorter runs.
    pub const WORTHWHILE_SHARE: u64 = 8 * MIB as u64;

    pub(crate) fn usable_slots(execution: u64, slots: usize) -> usize {
        (slots as u64).min(execution / Self::WORTHWHILE_SHARE).max(1) as usize
    }

    /// The sizes for a `budget` of which tasks can hold `execution` bytes, when up to `slots` are asked for.
    pub fn new(budget: u64, execution: u64, slots: usize) -> Self {
        let slots = Self::usable_slots(execution, slots);
        let cores = if slots > 1 { slots.min(*CORES) } else { 1 };
        let execution = execution as usize;
        // A first grant holds about ten ordinary records, and must stay small beside a task's share.
        let ordinary_record = (execution / slots / 128).next_power_of_two().clamp(128 * KIB, 8 * MIB);
        // A merge holds a page of each of a few hundred runs, and no more merges than cores need run at once.
        let page = (execution / cores / 1024).next_power_of_two().clamp(32 * KIB, ordinary_record.min(MIB));
        Self {
            slots,
            cores,
            page,
            ordinary_record,
            // The record and its copies must fit in the oversize allowance.
            largest_record: (execution / 8).min(1 << 30),
            // What is left is the least that the oversize allowance can count on.
            admission_limit: execution as u64 * 2 / 5,
            budget: budget as usize,
            execution,
        }
    }

    /// The default budget. It leaves room for a pipeline of jobs that start together and see the same free memory.
    pub fn default_budget(free_memory: u64) -> u64 {
        (free_memory / 4 / MIB as u64).max(32) * MIB as u64
    }

    /// The limit on peak RSS.
    pub fn budget(&self) -> usize {
        self.budget
    }

    /// A program and a process that are smaller than this have their code in nobody's way. Taking it out of RSS would
    /// only slow a small job down.
    pub fn uncrowded(&self) -> u64 {
        self.budget as u64 / 4
    }

    /// Whether code should come into RSS in the smallest steps. That saves some 10 MiB, and takes as many milliseconds.
    pub(crate) fn spares_code(&self) -> bool {
        self.budget < 256 * MIB
    }

    /// With more code than this in RSS, each stage starts without that of the stages before it, although some comes back.
    pub fn most_code(&self) -> u64 {
        self.budget as u64 / 3
    }

    /// The room that the copy of a pipe leaves for the code that follows it, such as the planner of a query.
    pub fn new_code(&self) -> u64 {
        self.most_code().min(48 * MIB as u64)
    }

    /// The error for something indivisible that needs `needed` bytes where this budget gives it `available`.
    pub fn too_small(&self, what: impl Into<String>, needed: usize, available: usize) -> Error {
        let factor = (needed as f64 / available.max(1) as f64).max(1.5);
        let enough = ((self.budget as f64 * factor) as u64).next_multiple_of(16 * MIB as u64);
        let (needed, budget) = (needed as u64, self.budget as u64);
        MemoryError::BudgetTooSmall { what: what.into(), needed, budget, enough }.into()
    }
}

/// Records.
impl Sizing {
    /// The heap of one task's records on their way: a row, its key, its stored form and its output.
    pub fn in_flight(&self) -> usize {
        4 * self.ordinary_record
    }

    /// The bytes of a batch of rows. The few that a task has on their way fit in [`Sizing::in_flight`].
    pub fn batch(&self) -> usize {
        (self.ordinary_record / 2).min(512 * KIB)
    }

    /// The bytes of a batch of text rows. Each step reads all of it, so it should stay in the processor's cache.
    pub fn cached_batch(&self) -> usize {
        self.batch().min(64 * KIB)
    }

    /// The values that expressions make for one batch. A function builds them in a buffer that doubles, and they are
    /// copied again on their way to a page.
    pub fn computed_values(&self) -> usize {
        self.in_flight() / 8
    }

    /// The best rows of one group, which are one state. Two such states, and what they merge to, are ordinary records.
    pub fn best_rows(&self) -> usize {
        self.ordinary_record / 4
    }

    /// The longest stored record with its key. A join holds one of each side, and a third for its output.
    pub fn largest_frame(&self) -> usize {
        (self.execution * 3 / 10).min(u32::MAX as usize / 2)
    }

    /// The heap for the copies that a pipeline makes of a large record, beside memory that cannot be spilled.
    pub fn room_for_copies(&self, record: usize, unspillable: usize) -> usize {
        // The record may be in three pages besides: where it comes from, in the cache, and where it goes.
        let spare = (self.execution * 7 / 8).saturating_sub(3 * record + unspillable);
        // The commands make up to eight copies. The cap leaves room for those pages beside other tasks' first grants.
        let wanted = (8 * record).min(self.execution * 9 / 20);
        // At the least there is room for one and a half, with what every task has for records in flight.
        wanted.min(spare).max((record * 3 / 2).saturating_sub(self.in_flight()))
    }

    /// The heap that all tasks may take for a large record and its stored form, before they ask for room for it.
    pub(crate) fn unseen_copies(&self, record: usize) -> usize {
        (2 * self.slots * record).min(self.execution / 3)
    }

    /// The most for all first grants where records are known to be up to this long, beside `unmanaged` memory.
    pub fn admission_beside(&self, record: usize, unmanaged: usize) -> usize {
        if record <= self.ordinary_record {
            return self.admission_limit as usize;
        }
        let oversize = 3 * record + self.room_for_copies(record, 0);
        self.execution.saturating_sub(oversize + unmanaged).min(self.admission_limit as usize)
    }
}

/// Shuffles, joins and results.
impl Sizing {
    /// The blocks of one merge. More readers than cores would cost a pass over the runs and gain nothing, and the
    /// rest of a first grant is for the pipeline that the merge feeds.
    pub fn merge(&self) -> usize {
        self.admission_limit as usize / self.cores * 5 / 8
    }

    /// The blocks of a merge that a writer makes on the side, while all slots may be doing the same.
    pub fn compaction(&self) -> usize {
        self.admission_limit as usize / self.slots
    }

    /// The heap for the groups that a task keeps in front of its hash aggregate. It is little beside the task's share,
    /// and more would not stay in the processor's cache.
    pub fn cached_groups(&self) -> usize {
        (self.execution / self.slots / 32).min(8 * MIB)
    }

    /// The sparse index of a shuffle's next run. Indexes get shorter as runs get more, so that together they take
    /// about a hundredth of the budget, out of the reserve.
    pub fn run_index(&self, runs: usize) -> usize {
        (self.budget / 256 / (16 + runs)).min(MIB)
    }

    /// What a context writes to disk before it tries compression. The page cache mostly has room for that much.
    pub fn uncompressed_spill(&self) -> u64 {
        4 * self.budget as u64
    }

    /// What tasks beyond the cores may hold while they wait for their turn at an ordered output. More would push the
    /// shuffle that they read to disk.
    pub fn waiting_output(&self) -> usize {
        self.execution / 8
    }

    /// The most for the tables of all hash joins at once. They cannot be spilled, and beside them and the first grants
    /// there must be room for a large record.
    pub fn join_tables(&self) -> usize {
        (self.execution / 3).min(2 << 30)
    }

    /// The same beside a task whose first grant and retained memory are this large, with a sink still to be added.
    pub fn join_tables_beside(&self, unspillable: usize) -> usize {
        (self.execution * 2 / 3).saturating_sub(unspillable).min(self.join_tables())
    }

    /// The most for one Bloom filter of a join's keys, a power of two. A query may have a dozen.
    pub fn join_filter(&self) -> usize {
        1 << (self.execution / 64).min(32 * MIB).ilog2()
    }

    /// The most for all those filters, which count against the first grants.
    pub fn join_filters(&self) -> usize {
        self.admission_limit as usize / 6
    }

    /// What the oversize allowance can give to one key's live state, beside the stored part that is merged into it.
    pub fn largest_state(&self) -> usize {
        self.execution * 2 / 5
    }

    /// The default limit on a collected result, which leaves the budget once it is returned.
    pub fn result_limit(&self) -> usize {
        self.budget / 4
    }
}

/// Files.
impl Sizing {
    /// The most input files. With paths of a usual length, their bookkeeping is then a sixth of the budget.
    pub fn most_files(&self) -> usize {
        self.budget / (6 * KIB)
    }

    /// The most for the bookkeeping of one source's files. Tasks need the rest.
    pub fn bookkeeping(&self) -> usize {
        self.execution * 2 / 5
    }

    /// The most that is read of a file's start to find its first record. Sniffing makes a few copies of it, in the
    /// user share.
    pub fn longest_head(&self) -> usize {
        self.budget / 64
    }

    /// The most for a decompressor, which leaves room for a task beside it.
    pub fn largest_decoder(&self) -> usize {
        self.execution / 2
    }

    /// The window that later zstd frames may have, since only the first is seen before the decoder is reserved.
    pub fn later_zstd_window(&self) -> usize {
        self.budget / 16
    }

    /// Parquet footers are kept between their uses only while all that is retained stays under this. They only save time.
    pub fn kept_footers(&self) -> usize {
        self.budget / 16
    }

    /// The most for a decoded Parquet footer, which leaves room for the pages that it describes.
    pub fn parquet_footer(&self) -> usize {
        self.budget / 4
    }

    /// The most for the footer of an Arrow IPC file, or for the header of one message. It is held in the user share.
    pub fn arrow_metadata(&self) -> usize {
        self.budget / 16
    }

    /// The Parquet pages that one task decodes side by side, such that all slots can be admitted.
    pub fn parquet_band(&self) -> usize {
        self.admission_limit as usize / self.slots / 2
    }

    /// The most for reading one Parquet row group or Arrow batch, by a task that runs alone and has a sink to feed.
    pub fn typed_reader(&self) -> usize {
        self.execution * 3 / 4
    }

    /// The pages and dictionaries of one task that encodes Parquet, such that all slots can be admitted.
    pub fn parquet_encoder(&self) -> usize {
        (self.admission_limit as usize / self.slots / 4).min(64 * MIB)
    }

    /// The most for the footer of a Parquet file that is being written.
    pub fn parquet_output_footer(&self) -> usize {
        (self.execution / 16).min(64 * MIB)
    }

    /// The blocks that a tuned allocator keeps for reuse. Parquet's pages are among them, unless the budget is tight.
    pub(crate) fn reused_heap_block(&self) -> usize {
        if self.budget < 128 * MIB { 0 } else { (self.budget / 64).min(16 * MIB) }
    }
}
