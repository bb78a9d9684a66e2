//! How a budget is divided.

use std::thread::available_parallelism;

use crate::{ByteSize, Error, ErrorKind, Result};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;

/// Where pages come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PageKind {
    /// A `Box<[u64]>` from the global allocator, like Spark's `long[]`.
    OnHeap,
    /// Memory mapped straight from the operating system.
    OffHeap,
}

/// How execution and storage share memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// Either side borrows what the other leaves free, and execution can take its part back.
    #[default]
    Unified,
    /// Spark before 1.6: two pools of fixed size.
    Static,
}

/// The sizes of one pair of pools.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Regions {
    /// Execution and storage together.
    pub unified: u64,
    /// The part in which cached blocks are safe from execution.
    pub storage: u64,
}

impl Regions {
    pub(crate) fn split(unified: u64, storage_fraction: f64) -> Result<Self> {
        if !(0.0..1.0).contains(&storage_fraction) {
            return Err(Error::setting(format!(
                "the storage fraction must be at least 0 and below 1, not {storage_fraction}"
            )));
        }
        Ok(Self { unified, storage: (unified as f64 * storage_fraction) as u64 })
    }
}

/// The parts of a budget, in bytes. See also [`Layout::from_spark`].
///
/// ```
/// let layout = brimful_memory::Layout::from_budget(256 << 20)?;
/// assert_eq!(layout.reserved + layout.user + layout.pools.unified, layout.budget);
/// # Ok::<(), brimful_memory::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// The limit on the process's peak RSS.
    pub budget: u64,
    /// Code, stacks, bookkeeping and the allocator's slack.
    pub reserved: u64,
    /// Records on their way through closures.
    pub user: u64,
    /// The pools; under Spark's settings, the on-heap pair.
    pub pools: Regions,
    /// Spark's second pair of pools. Under a budget there is none, and both page kinds count in `pools`.
    pub off_heap: Regions,
    /// What Spark adds to the container for the JVM itself.
    pub overhead: u64,
    /// What Spark adds to the container for Python.
    pub python: u64,
    /// The kind of page that operators use.
    pub page_kind: PageKind,
    /// How execution and storage share the pools.
    pub policy: Policy,
}

impl Layout {
    /// The smallest budget.
    pub const MIN_BUDGET: u64 = 16 * MIB;

    /// Divides a budget for off-heap pages and the unified policy, with half the pool as the storage region.
    pub fn from_budget(budget: u64) -> Result<Self> {
        Self::from_budget_with(budget, PageKind::OffHeap, Policy::Unified, 0.5)
    }

    /// Divides a budget.
    pub fn from_budget_with(budget: u64, page_kind: PageKind, policy: Policy, storage_fraction: f64) -> Result<Self> {
        if budget < Self::MIN_BUDGET {
            let (budget, least) = (ByteSize(budget), ByteSize(Self::MIN_BUDGET));
            return Err(Error::setting(format!("a budget of {budget} is too small; the least is {least}")));
        }
        // A heap page straddles one more page of the operating system than it fills.
        let allocator_slack = if page_kind == PageKind::OnHeap { budget / 10 } else { 0 };
        let reserved = 5 * MIB + budget / 24 + allocator_slack;
        let user = budget / 16;
        let pools = Regions::split(budget - reserved - user, storage_fraction)?;
        Ok(Self {
            budget,
            reserved,
            user,
            pools,
            off_heap: Regions::default(),
            overhead: 0,
            python: 0,
            page_kind,
            policy,
        })
    }

    /// What a cluster manager must set aside for the process.
    pub fn container(&self) -> u64 {
        self.budget + self.overhead + self.python
    }

    /// The pools that count memory of this kind.
    pub fn regions(&self, kind: PageKind) -> Regions {
        [self.pools, self.off_heap][self.pool_index(kind)]
    }

    pub(crate) fn pool_index(&self, kind: PageKind) -> usize {
        usize::from(kind == PageKind::OffHeap && self.off_heap.unified > 0)
    }

    /// The most that all tasks together can hold.
    pub fn execution_limit(&self) -> u64 {
        let regions = self.regions(self.page_kind);
        match self.policy {
            Policy::Unified => regions.unified,
            Policy::Static => regions.unified - regions.storage,
        }
    }

    /// How many tasks may run at once when up to `slots` are asked for.
    ///
    /// ```
    /// assert_eq!(brimful_memory::Layout::from_budget(32 << 20)?.usable_slots(64), 2);
    /// # Ok::<(), brimful_memory::Error>(())
    /// ```
    pub fn usable_slots(&self, slots: usize) -> usize {
        (slots as u64).min(self.execution_limit() / Sizing::WORTHWHILE_SHARE).max(1) as usize
    }

    /// The sizes that follow from this layout when up to `slots` tasks are asked for on this machine.
    pub fn sizing(&self, slots: usize) -> Sizing {
        let execution = self.execution_limit();
        let slots = self.usable_slots(slots) as u64;
        // Looking up the cores reads several files, so one slot does without.
        let cores =
            if slots > 1 { available_parallelism().map_or(slots, |cores| slots.min(cores.get() as u64)) } else { 1 };
        let ordinary_record = (execution / slots / 128).next_power_of_two().clamp(128 * KIB, 8 * MIB);
        Sizing {
            slots: slots as usize,
            cores: cores as usize,
            // A merge holds a page of each run, and no more merges than cores need run at once.
            page: (execution / cores / 1024).next_power_of_two().clamp(32 * KIB, ordinary_record.min(MIB)) as usize,
            ordinary_record: ordinary_record as usize,
            largest_record: (execution / 8).min(1 << 30) as usize,
            admission_limit: execution * 2 / 5,
        }
    }

    /// The heap to set aside for a record of `len` bytes on its way down a pipeline: up to `copies` of it, as far as
    /// the budget can spare beside `other` bytes.
    pub fn room_for_copies(&self, len: usize, copies: usize, other: usize) -> usize {
        let limit = self.execution_limit() as usize;
        (copies * len).min(limit * 9 / 20).min((limit * 7 / 8).saturating_sub(other)).max(3 * len / 2)
    }

    /// The error for something indivisible that needs `needed` bytes where this layout gives it `available`.
    pub fn too_small(&self, what: impl Into<String>, needed: u64, available: u64) -> Error {
        let factor = (needed as f64 / available.max(1) as f64).max(1.5);
        let enough = ((self.budget as f64 * factor) as u64).next_multiple_of(16 * MIB);
        ErrorKind::BudgetTooSmall { what: what.into(), needed, budget: self.budget, enough }.into()
    }
}

/// The sizes that operators work with.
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
}

impl Sizing {
    /// Slots stay idle rather than have less than this each, which would only make more and shorter runs.
    pub const WORTHWHILE_SHARE: u64 = 8 * MIB;
}
