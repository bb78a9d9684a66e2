//! The state that the rules act on.

use std::collections::BTreeMap;

use super::blocks::{Blocks, Victim};
use crate::{Policy, Regions, TaskId};

/// One execution pool and one storage pool. `B` is what a cached block hands back when it is evicted.
///
/// Invariants: `storage_used <= storage_size` and `execution_used <= regions.unified - storage_size`.
pub(crate) struct Pools<B> {
    pub(super) regions: Regions,
    pub(super) policy: Policy,
    /// Where the boundary between the pools stands now.
    pub storage_size: u64,
    /// Blocks, and reservations for blocks being unrolled.
    pub storage_used: u64,
    /// The sum of `tasks` and `unshared`.
    pub execution_used: u64,
    /// A task enters on its first request, and leaves when a release brings it to zero.
    pub(super) tasks: BTreeMap<TaskId, u64>,
    /// What is held outside the shares: the oversize allowance, and grants that have outlived their tasks.
    pub(super) unshared: u64,
    /// What the host holds outside the pools.
    pub unmanaged: u64,
    /// What blocks leave free besides, for the copies that are made of a large record before its size is seen.
    pub headroom: u64,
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
            unshared: 0,
            unmanaged: 0,
            headroom: 0,
            demanded: 0,
            blocks: Blocks::default(),
            victims: Vec::new(),
        }
    }

    pub(super) fn execution_size(&self) -> u64 {
        self.regions.unified - self.storage_size
    }

    pub(super) fn execution_free(&self) -> u64 {
        self.execution_size() - self.execution_used
    }

    pub(super) fn storage_free(&self) -> u64 {
        self.storage_size - self.storage_used
    }
}
