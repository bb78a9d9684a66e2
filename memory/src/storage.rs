//! Storage memory as its users hold it: grants that become blocks, and pins that keep blocks in place.

use std::sync::Arc;

use crate::{BlockId, Evict, MemoryEvent, MemoryManager, PageKind};

/// Storage memory for a block that is being made. It cannot be evicted, and is released on drop.
pub struct StorageGrant {
    manager: Arc<MemoryManager>,
    block: BlockId,
    pool: usize,
    bytes: u64,
}

impl StorageGrant {
    /// An empty grant for `block`, in the pools for `kind`.
    pub fn new(manager: &Arc<MemoryManager>, block: BlockId, kind: PageKind) -> Self {
        Self { manager: manager.clone(), block, pool: manager.layout().pool_index(kind), bytes: 0 }
    }

    /// The bytes granted.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Asks for all of a block of known size. It may evict other datasets' blocks, and never waits.
    pub fn try_grow(&mut self, bytes: u64) -> bool {
        self.request(bytes, false)
    }

    /// Asks for more of a block of unknown size, in the same way.
    pub fn try_unroll(&mut self, bytes: u64) -> bool {
        self.request(bytes, true)
    }

    fn request(&mut self, bytes: u64, unrolling: bool) -> bool {
        let dataset = self.block.dataset;
        let granted = self.manager.update(|state| state.pools[self.pool].acquire_storage(dataset, bytes, unrolling));
        if granted {
            self.bytes += bytes;
        }
        granted
    }

    /// Exchanges the grant for a block of `bytes`, which it must cover. If the block is already there, `content`
    /// is evicted at once.
    pub fn into_block(mut self, bytes: u64, content: Arc<dyn Evict>) {
        assert!(bytes <= self.bytes, "a block of {bytes} bytes under a grant of {}", self.bytes);
        match self.manager.update(|state| state.pools[self.pool].blocks.insert(self.block, bytes, content)) {
            Ok(()) => {
                self.bytes -= bytes;
                self.manager.events().emit(MemoryEvent::Cached { block: self.block, bytes });
            }
            Err(content) => content.evict(),
        }
    }
}

impl Drop for StorageGrant {
    fn drop(&mut self) {
        self.manager.update(|state| state.pools[self.pool].release_storage(self.bytes));
    }
}

/// Keeps a block from being evicted.
pub struct Pin {
    manager: Arc<MemoryManager>,
    block: BlockId,
    pool: usize,
}

impl Drop for Pin {
    fn drop(&mut self) {
        if let Some(removed) = self.manager.update(|state| state.pools[self.pool].unpin_block(self.block)) {
            removed.content.evict();
        }
    }
}

impl MemoryManager {
    /// Pins a block, if it is in storage memory, and makes it the last to be evicted.
    pub fn pin(self: &Arc<Self>, block: BlockId) -> Option<Pin> {
        let pool = self.update(|state| state.pools.iter_mut().position(|pools| pools.blocks.pin(block)))?;
        Some(Pin { manager: self.clone(), block, pool })
    }

    /// Takes a block out of storage memory, as soon as it is not pinned.
    pub fn remove_block(&self, block: BlockId) {
        if let Some(removed) = self.update(|state| state.pools.iter_mut().find_map(|pools| pools.remove_block(block))) {
            removed.content.evict();
        }
    }
}
