//! The memory store: runs kept under storage memory, and what becomes of them when they are evicted.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use brimful_memory::{BlockId, Evict, PageKind, Pin, Reservation, Result, Spill, StorageGrant};
use parking_lot::Mutex;

use crate::run::Residence;
use crate::{Disk, Run, RunWriter};

/// Where a persisted dataset is kept. Blocks are always encoded, as in Spark's `_SER` levels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StorageLevel {
    /// In memory. What is evicted or does not fit is computed again.
    MemoryOnly,
    /// In memory. What is evicted or does not fit goes to disk.
    MemoryAndDisk,
    /// On disk.
    DiskOnly,
    /// Like `MemoryAndDisk`, in off-heap pages, and in the off-heap pools if there are any.
    OffHeap,
}

/// The blocks of one dataset. They are freed on drop.
pub struct Cache {
    disk: Arc<Disk>,
    dataset: u64,
    level: StorageLevel,
    blocks: Mutex<BTreeMap<u64, Entry>>,
}

enum Entry {
    /// Storage memory owns the run, so eviction frees it.
    Droppable(Weak<Run>),
    /// Eviction only lets the run move to disk.
    Kept(Arc<Run>),
}

/// A block that cannot be evicted while this lives.
pub struct CachedRun {
    /// The block's content.
    pub run: Arc<Run>,
    _pin: Option<Pin>,
}

/// The content of a memory-only block. Dropping it is all that eviction takes.
struct Droppable {
    _run: Arc<Run>,
}

impl Evict for Droppable {
    fn evict(&self) {}
}

impl Cache {
    /// An empty cache for `dataset`, a number that no other cache of this disk's manager has.
    pub fn new(disk: &Arc<Disk>, dataset: u64, level: StorageLevel) -> Self {
        Self { disk: disk.clone(), dataset, level, blocks: Mutex::default() }
    }

    /// The name of a partition's block.
    pub fn id(&self, partition: u64) -> BlockId {
        BlockId { dataset: self.dataset, partition }
    }

    fn page_kind(&self) -> PageKind {
        let layout = self.disk.manager().layout();
        match self.level {
            StorageLevel::OffHeap => PageKind::OffHeap,
            // With two pairs of pools, Spark keeps every other level on the heap.
            _ if layout.off_heap.unified > 0 => PageKind::OnHeap,
            _ => layout.page_kind,
        }
    }

    /// A partition's block, from memory or disk.
    pub fn get(&self, partition: u64) -> Option<CachedRun> {
        let pin = self.disk.manager().pin(self.id(partition));
        let run = match self.blocks.lock().get(&partition)? {
            Entry::Droppable(run) => pin.as_ref().and_then(|_| run.upgrade())?,
            Entry::Kept(run) => run.clone(),
        };
        Some(CachedRun { run, _pin: pin })
    }

    fn new_run(&self) -> Arc<Run> {
        Run::with(&self.disk, Residence::Granted, self.page_kind())
    }

    /// Starts a block of unknown size. `memory` pays for the page being filled, and storage memory for the others.
    pub fn unroll(&self, partition: u64, memory: &Reservation) -> Unroll<'_> {
        /// Spark's `spark.storage.unrollMemoryThreshold`.
        const FIRST_RESERVATION: u64 = 1 << 20;
        let mut grant = StorageGrant::new(self.disk.manager(), self.id(partition), self.page_kind());
        let granted = self.level != StorageLevel::DiskOnly && grant.try_unroll(FIRST_RESERVATION);
        let writer = RunWriter::new(self.new_run(), memory);
        let is_droppable = self.level == StorageLevel::MemoryOnly;
        let stored = Rc::new(RefCell::new(Stored { run: writer.run().clone(), grant: Some(grant), is_droppable }));
        memory.task().register_unroll(&stored);
        if !granted {
            stored.borrow_mut().leave_memory();
        }
        let writer = (granted || !is_droppable).then_some(writer);
        Unroll { cache: self, partition, writer, stored, pages: 0 }
    }

    /// Stores a block of known size in memory, if all of it can be granted. Only then is `fill` called.
    pub fn put(&self, partition: u64, bytes: u64, fill: impl FnOnce(Arc<Run>) -> Result<()>) -> Result<bool> {
        let mut grant = StorageGrant::new(self.disk.manager(), self.id(partition), self.page_kind());
        if !grant.try_grow(bytes) {
            return Ok(false);
        }
        let run = self.new_run();
        fill(run.clone())?;
        self.insert(partition, run, Some((grant, bytes)));
        Ok(true)
    }

    fn insert(&self, partition: u64, run: Arc<Run>, grant: Option<(StorageGrant, u64)>) {
        let (entry, content): (_, Arc<dyn Evict>) = match self.level {
            StorageLevel::MemoryOnly => (Entry::Droppable(Arc::downgrade(&run)), Arc::new(Droppable { _run: run })),
            _ => (Entry::Kept(run.clone()), run),
        };
        self.blocks.lock().insert(partition, entry);
        if let Some((grant, bytes)) = grant {
            grant.into_block(bytes, content);
        }
    }

    /// Frees a partition's block, as soon as nobody reads it.
    pub fn remove(&self, partition: u64) {
        self.blocks.lock().remove(&partition);
        self.disk.manager().remove_block(self.id(partition));
    }
}

impl Drop for Cache {
    fn drop(&mut self) {
        for &partition in self.blocks.lock().keys() {
            self.disk.manager().remove_block(self.id(partition));
        }
    }
}

/// A block being made. It asks for storage memory as it grows, and goes to disk or is given up when refused.
///
/// The caller must be the only one to unroll this partition.
pub struct Unroll<'a> {
    cache: &'a Cache,
    partition: u64,
    /// `None` once the block is given up.
    writer: Option<RunWriter>,
    stored: Rc<RefCell<Stored>>,
    pages: u64,
}

/// The finished pages of an [`Unroll`].
struct Stored {
    run: Arc<Run>,
    /// `None` once the block has left memory. Otherwise it covers the pages.
    grant: Option<StorageGrant>,
    is_droppable: bool,
}

impl Stored {
    fn leave_memory(&mut self) {
        if self.is_droppable {
            self.run.release_before(u64::MAX);
        } else {
            self.run.evict();
        }
        self.grant = None;
    }

    fn is_given_up(&self) -> bool {
        self.is_droppable && self.grant.is_none()
    }
}

impl Spill for Stored {
    fn spill(&mut self) -> Result<()> {
        self.leave_memory();
        Ok(())
    }
}

impl Unroll<'_> {
    /// Whether the block has not been given up.
    #[inline]
    pub fn is_wanted(&self) -> bool {
        self.writer.is_some()
    }

    /// Space for a record, unless the block is given up.
    #[inline]
    pub fn append(&mut self, len: usize) -> Result<Option<&mut [u8]>> {
        if self.writer.as_ref().is_some_and(|writer| !writer.has_room(len)) {
            self.prepare_block(len)?;
        }
        self.writer.as_mut().map(|writer| writer.append(len)).transpose()
    }

    #[cold]
    fn prepare_block(&mut self, len: usize) -> Result<()> {
        let Some(writer) = &mut self.writer else { return Ok(()) };
        let stored = &mut *self.stored.borrow_mut();
        self.pages += writer.page_for(len) as u64;
        if let Some(grant) = &mut stored.grant {
            // Spark's growth factor of 1.5. Sizes are exact here, so a refusal is followed by a request for just enough.
            let ample = (self.pages * 3 / 2).saturating_sub(grant.bytes());
            let enough = self.pages.saturating_sub(grant.bytes());
            writer.end_block();
            if enough > 0 && !grant.try_unroll(ample) && !grant.try_unroll(enough) {
                stored.leave_memory();
            }
        } else if !stored.is_droppable {
            writer.end_block();
            stored.run.move_to_disk()?;
        }
        if stored.is_given_up() {
            self.writer = None;
        }
        Ok(())
    }

    /// Stores the block, and returns whether there was one to store.
    pub fn finish(self) -> Result<bool> {
        let Some(writer) = self.writer else { return Ok(false) };
        let run = writer.finish()?;
        if self.stored.borrow().is_given_up() {
            return Ok(false);
        }
        let grant = self.stored.borrow_mut().grant.take();
        if grant.is_none() {
            run.move_to_disk()?;
        }
        let bytes = run.resident_bytes();
        self.cache.insert(self.partition, run, grant.map(|grant| (grant, bytes)));
        Ok(true)
    }
}
