//! Borrowing is asymmetric: either side takes what the other leaves free, but only execution takes memory back.

use super::pools::Pools;
use crate::Policy;

/// Under the static policy, unrolling may evict only this part of the storage pool.
const STATIC_UNROLL_FRACTION: f64 = 0.2;

impl<B> Pools<B> {
    /// Grants all of `bytes` to a block of `dataset`, or nothing. A refusal does not move the boundary back.
    pub fn acquire_storage(&mut self, dataset: u64, bytes: u64, unrolling: bool) -> bool {
        let may_evict = match self.policy {
            Policy::Unified => {
                if bytes > (self.regions.unified - self.execution_used).saturating_sub(self.unmanaged) {
                    return false;
                }
                self.storage_size += bytes.saturating_sub(self.storage_free()).min(self.execution_free());
                u64::MAX
            }
            Policy::Static if bytes > self.storage_size => return false,
            Policy::Static if unrolling => {
                let unroll_limit = (self.storage_size as f64 * STATIC_UNROLL_FRACTION) as u64;
                unroll_limit.saturating_sub(self.storage_used - self.blocks.bytes() + self.storage_free())
            }
            Policy::Static => u64::MAX,
        };
        self.evict(bytes.saturating_sub(self.storage_free()).min(may_evict), Some(dataset));
        let fits = bytes <= self.storage_free() && self.make_room_beside_unmanaged(bytes, dataset);
        if fits {
            self.storage_used += bytes;
        }
        fits
    }

    pub fn release_storage(&mut self, bytes: u64) {
        self.storage_used = self.storage_used.saturating_sub(bytes);
    }

    /// Moves the boundary so that `bytes` are free for execution, evicting what is cached beyond `protected`.
    pub(super) fn grow_execution(&mut self, bytes: u64, protected: u64) {
        if self.policy == Policy::Static {
            return;
        }
        let reclaimable = self.storage_free().max(self.storage_size.saturating_sub(protected));
        let wanted = bytes.saturating_sub(self.execution_free()).min(reclaimable);
        let free = wanted.min(self.storage_free());
        let evicted = self.evict(wanted - free, None);
        self.storage_size -= free + evicted;
    }

    /// The size that the execution pool could reach.
    pub(super) fn execution_reach(&self) -> u64 {
        match self.policy {
            Policy::Unified => self.regions.unified - self.storage_used.min(self.regions.storage),
            Policy::Static => self.execution_size(),
        }
    }

    /// Evicts what no longer fits beside the host's own memory. Spark leaves it, and overruns its container.
    pub fn give_way_to_unmanaged(&mut self) {
        if self.excess(0) > 0 {
            self.evict(self.excess(0).min(self.blocks.evictable_bytes()), None);
        }
    }

    /// Spark tests each request alone against unmanaged memory, so small blocks can still fill its pool.
    fn make_room_beside_unmanaged(&mut self, bytes: u64, dataset: u64) -> bool {
        self.evict(self.excess(bytes), Some(dataset));
        self.excess(bytes) == 0
    }

    fn excess(&self, more: u64) -> u64 {
        (self.execution_used + self.storage_used + self.unmanaged + self.headroom + more)
            .saturating_sub(self.regions.unified)
    }
}
