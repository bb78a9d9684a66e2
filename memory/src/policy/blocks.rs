//! The cached blocks, by name and by age.

use std::collections::BTreeMap;

use crate::BlockId;

pub(crate) struct Victim<B> {
    pub id: BlockId,
    pub bytes: u64,
    pub content: B,
}

struct Block<B> {
    bytes: u64,
    last_used: u64,
    pins: usize,
    /// Removed while pinned: it goes with its last pin.
    doomed: bool,
    content: B,
}

/// The blocks in storage memory.
pub(crate) struct Blocks<B> {
    by_id: BTreeMap<BlockId, Block<B>>,
    by_age: BTreeMap<u64, BlockId>,
    clock: u64,
    bytes: u64,
}

impl<B> Default for Blocks<B> {
    fn default() -> Self {
        Self { by_id: BTreeMap::new(), by_age: BTreeMap::new(), clock: 0, bytes: 0 }
    }
}

impl<B> Blocks<B> {
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn evictable_bytes(&self) -> u64 {
        self.by_id.values().filter(|block| block.pins == 0).map(|block| block.bytes).sum()
    }

    /// Adds a block whose bytes already count as used. A block of the same name stays, and this one is handed back.
    pub fn insert(&mut self, id: BlockId, bytes: u64, content: B) -> Result<(), B> {
        if self.by_id.contains_key(&id) {
            return Err(content);
        }
        self.clock += 1;
        self.by_age.insert(self.clock, id);
        self.by_id.insert(id, Block { bytes, last_used: self.clock, pins: 0, doomed: false, content });
        self.bytes += bytes;
        Ok(())
    }

    /// Pins a block and makes it the newest, if it is there.
    pub fn pin(&mut self, id: BlockId) -> bool {
        let Some(block) = self.by_id.get_mut(&id).filter(|block| !block.doomed) else { return false };
        self.by_age.remove(&block.last_used);
        self.clock += 1;
        self.by_age.insert(self.clock, id);
        block.last_used = self.clock;
        block.pins += 1;
        true
    }

    /// The oldest blocks that add up to `bytes`, or none if all that may go fall short.
    pub fn choose(&self, bytes: u64, protected: Option<u64>) -> Vec<BlockId> {
        let mut chosen = Vec::new();
        let mut total = 0;
        for id in self.by_age.values() {
            if total >= bytes {
                break;
            }
            let block = &self.by_id[id];
            if block.pins == 0 && Some(id.dataset) != protected {
                chosen.push(*id);
                total += block.bytes;
            }
        }
        if total >= bytes { chosen } else { Vec::new() }
    }

    /// Removes a block now, or with its last pin.
    pub fn remove(&mut self, id: BlockId) -> Option<Victim<B>> {
        let block = self.by_id.get_mut(&id)?;
        block.doomed = true;
        if block.pins > 0 {
            return None;
        }
        let Block { bytes, last_used, content, .. } = self.by_id.remove(&id)?;
        self.by_age.remove(&last_used);
        self.bytes -= bytes;
        Some(Victim { id, bytes, content })
    }

    /// Returns whether the block's removal is waiting.
    pub fn unpin(&mut self, id: BlockId) -> bool {
        let Some(block) = self.by_id.get_mut(&id) else { return false };
        block.pins -= 1;
        block.doomed
    }
}
