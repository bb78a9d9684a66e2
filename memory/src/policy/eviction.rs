//! Blocks are evicted oldest first and all or nothing. Pinned blocks, and those of the dataset being cached, are safe.

use super::blocks::Victim;
use super::pools::Pools;
use crate::BlockId;

impl<B> Pools<B> {
    /// Evicts at least `bytes`, or nothing, and returns how much it was.
    pub(super) fn evict(&mut self, bytes: u64, protected: Option<u64>) -> u64 {
        let before = self.storage_used;
        for id in self.blocks.choose(bytes, protected) {
            let victim = self.remove_block(id);
            self.victims.extend(victim);
        }
        before - self.storage_used
    }

    /// Removes a block now, or with its last pin.
    pub fn remove_block(&mut self, id: BlockId) -> Option<Victim<B>> {
        let victim = self.blocks.remove(id)?;
        self.release_storage(victim.bytes);
        Some(victim)
    }

    /// Returns the block if its removal was waiting for this.
    pub fn unpin_block(&mut self, id: BlockId) -> Option<Victim<B>> {
        if self.blocks.unpin(id) { self.remove_block(id) } else { None }
    }
}
