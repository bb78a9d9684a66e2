//! Spark's sharing rules as a plain state machine: no locks, no waiting, no real memory.

mod borrowing;
mod eviction;
mod fairness;

use std::collections::BTreeMap;

pub use eviction::BlockId;
pub(crate) use eviction::{Blocks, Victim};
pub(crate) use fairness::Answer;

use crate::{Policy, Regions, TaskId};

/// One execution pool and one storage pool. `B` is what a cached block hands back when it is evicted.
///
/// Invariants: `storage_used <= storage_size` and `execution_used <= regions.unified - storage_size`.
pub(crate) struct Pools<B> {
    regions: Regions,
    policy: Policy,
    /// Where the boundary between the pools stands now.
    pub storage_size: u64,
    /// Blocks, and reservations for blocks being unrolled.
    pub storage_used: u64,
    /// The sum of `tasks`.
    pub execution_used: u64,
    /// A task enters on its first request, and leaves when a release brings it to zero.
    tasks: BTreeMap<TaskId, u64>,
    /// What the host holds outside the pools.
    pub unmanaged: u64,
    /// What waiting all-or-nothing requests ask for. Shares shrink by it, so that it comes free.
    pub demanded: u64,
    pub blocks: Blocks<B>,
    /// Blocks that no longer count, for the caller to dispose of once it has let go of its lock.
    pub victims: Vec<Victim<B>>,
}

impl<B> Pools<B> {
    pub fn new(regions: Regions, policy: Policy) -> Self {
        Self {
            regions,
            policy,
            storage_size: regions.storage,
            storage_used: 0,
            execution_used: 0,
            tasks: BTreeMap::new(),
            unmanaged: 0,
            demanded: 0,
            blocks: Blocks::default(),
            victims: Vec::new(),
        }
    }

    fn execution_size(&self) -> u64 {
        self.regions.unified - self.storage_size
    }

    fn execution_free(&self) -> u64 {
        self.execution_size() - self.execution_used
    }

    fn storage_free(&self) -> u64 {
        self.storage_size - self.storage_used
    }
}
