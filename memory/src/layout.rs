//! How a budget is divided.

use crate::sizing::{heap_page_slack, reserved_memory, user_memory};
use crate::{ByteSize, Error, Result, Sizing};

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
    pub const MIN_BUDGET: u64 = 16 << 20;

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
        let slack = if page_kind == PageKind::OnHeap { heap_page_slack(budget) } else { 0 };
        let reserved = reserved_memory(budget) + slack;
        let user = user_memory(budget);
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

    /// What a cluster manager must set aside for the process. Spark counts whole MiB of off-heap memory.
    pub fn container(&self) -> u64 {
        self.budget - self.off_heap.unified % (1 << 20) + self.overhead + self.python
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
        Sizing::usable_slots(self.execution_limit(), slots)
    }

    /// The sizes that follow from this layout when up to `slots` tasks are asked for on this machine.
    pub fn sizing(&self, slots: usize) -> Sizing {
        Sizing::new(self.budget, self.execution_limit(), slots)
    }
}
