//! A sequence of blocks whose start may be on disk and whose end may be in memory.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use brimful_memory::{Error, Evict, Grant, Page, PageKind, PagePool, Reclaim, Reservation, Result};
use bytes::Bytes;
use parking_lot::Mutex;

use crate::Disk;
use crate::block::{self, HEADER};
use crate::extents::Extents;
use crate::window::FileRange;

/// Blocks that are written once, by a [`RunWriter`](crate::RunWriter). A block's position is the same in memory and
/// on disk. Memory and disk space are freed on drop.
///
/// Unless a grant covers the run, the page pool moves its blocks to disk whenever it needs the room.
pub struct Run {
    disk: Arc<Disk>,
    page_kind: PageKind,
    this: Weak<Run>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    len: u64,
    largest_block: usize,
    on_disk: Extents,
    /// The last blocks, in order.
    resident: VecDeque<Resident>,
    /// Set while the page pool lists this run.
    ticket: Option<u64>,
    residence: Residence,
    /// The position of each [`Lease`].
    leases: Vec<u64>,
}

/// Keeps a block's bytes on disk as they are, whatever is released or dropped meanwhile.
struct Lease {
    run: Arc<Run>,
    position: u64,
}

impl Drop for Lease {
    fn drop(&mut self) {
        let leases = &mut self.run.state.lock().leases;
        if let Some(found) = leases.iter().position(|&position| position == self.position) {
            leases.swap_remove(found);
        }
    }
}

/// How readily a run's blocks go to disk.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Residence {
    /// Never, since a grant covers them.
    Granted,
    /// Only when nothing else can.
    NeededSoon,
    /// Whenever the room is needed.
    #[default]
    Spare,
}

#[derive(Clone)]
struct Resident {
    position: u64,
    len: usize,
    page: Bytes,
}

/// A reader's hold on a resident block. The run may let go of the page meanwhile, so the reader pays for all of it.
struct SharedPage {
    page: Bytes,
    _grant: Grant,
}

impl AsRef<[u8]> for SharedPage {
    fn as_ref(&self) -> &[u8] {
        &self.page
    }
}

impl State {
    fn resident_at(&self, position: u64) -> Option<&Resident> {
        self.resident.get(self.resident.binary_search_by_key(&position, |block| block.position).ok()?)
    }
}

impl Run {
    /// An empty run that stays in free memory while there is some.
    pub fn new(disk: &Arc<Disk>) -> Arc<Self> {
        Self::with(disk, Residence::Spare, disk.manager().layout().page_kind)
    }

    /// An empty run that will be read soon, so that other runs go to disk before it.
    pub fn short_lived(disk: &Arc<Disk>) -> Arc<Self> {
        Self::with(disk, Residence::NeededSoon, disk.manager().layout().page_kind)
    }

    pub(crate) fn with(disk: &Arc<Disk>, residence: Residence, page_kind: PageKind) -> Arc<Self> {
        let state = Mutex::new(State { residence, ..State::default() });
        Arc::new_cyclic(|this| Self { disk: disk.clone(), page_kind, this: this.clone(), state })
    }

    pub(crate) fn page_kind(&self) -> PageKind {
        self.page_kind
    }

    fn pages(&self) -> &PagePool {
        self.disk.manager().pages()
    }

    pub(crate) fn residence(&self) -> Residence {
        self.state.lock().residence
    }

    /// The position after the last block.
    pub fn end(&self) -> u64 {
        self.state.lock().len
    }

    /// The page of its largest block, which is the most that a reader holds.
    pub fn largest_block(&self) -> usize {
        self.state.lock().largest_block
    }

    /// The bytes of the pages that hold blocks now.
    pub fn resident_bytes(&self) -> u64 {
        self.state.lock().resident.iter().map(|block| block.page.len() as u64).sum()
    }

    /// Adds the block that fills the first `len` bytes of `page`, header included.
    pub(crate) fn push(&self, page: Page, len: usize) {
        let (page, _grant) = page.into_parts();
        let mut state = self.state.lock();
        let position = state.len;
        state.len += len as u64;
        state.largest_block = state.largest_block.max(page.len());
        state.resident.push_back(Resident { position, len, page: Bytes::from_owner(page) });
        self.update_listing(&mut state);
    }

    /// The page pool lists exactly the reclaimable runs that have pages.
    fn update_listing(&self, state: &mut State) {
        let needed_soon = state.residence == Residence::NeededSoon;
        match (state.residence != Residence::Granted && !state.resident.is_empty(), state.ticket) {
            (true, None) => state.ticket = Some(self.pages().offer(self.this.clone(), needed_soon)),
            (false, Some(ticket)) => {
                self.pages().withdraw(ticket);
                state.ticket = None;
                // The empty list would be most of the heap that a run on disk takes.
                state.resident.shrink_to_fit();
            }
            _ => {}
        }
    }

    /// Writes out the first resident block, and returns whether there was one.
    fn write_block(&self) -> Result<bool> {
        let state = &mut *self.state.lock();
        let Some(Resident { position, len, page }) = state.resident.front() else { return Ok(false) };
        let header = block::header(&page[HEADER..*len]);
        state.on_disk.append(&self.disk, *position, [&header, &page[HEADER..*len]], state.len)?;
        state.resident.pop_front();
        self.update_listing(state);
        Ok(true)
    }

    /// Adds a block of the usual size by writing it out compressed, if that pays. Returns whether it did.
    pub(crate) fn push_compressed(&self, payload: &[u8]) -> Result<bool> {
        let Some(compressed) = self.disk.compressor.compress(payload) else { return Ok(false) };
        self.move_to_disk()?;
        let state = &mut *self.state.lock();
        let end = state.len + (HEADER + compressed.len()) as u64;
        state.on_disk.append(&self.disk, state.len, [&block::compressed_header(&compressed), &compressed], end)?;
        state.len = end;
        state.largest_block = state.largest_block.max(self.disk.manager().sizing().page);
        Ok(true)
    }

    /// Writes out every block that is still in memory.
    pub fn move_to_disk(&self) -> Result<()> {
        while self.write_block()? {}
        Ok(())
    }

    /// Frees the blocks before `position`, which nobody will read again.
    pub fn release_before(&self, position: u64) {
        let mut state = self.state.lock();
        while state.resident.pop_front_if(|block| block.position < position).is_some() {}
        let unleased = state.leases.iter().copied().fold(position, u64::min);
        state.on_disk.release_before(&self.disk, unleased);
        self.update_listing(&mut state);
    }

    /// The payload of the block at `position`, and the position of the next. Without `memory`, it is a copy.
    pub(crate) fn block_at(
        self: &Arc<Self>,
        position: u64,
        memory: Option<&Reservation>,
    ) -> Result<Option<(Bytes, u64)>> {
        if position >= self.end() {
            return Ok(None);
        }
        let (payload, is_compressed) = match self.resident_payload(position, memory)? {
            Some(payload) => (payload, false),
            None => self.stored_block(position, memory).map(|it| (it.slice(HEADER..), block::is_compressed(&it)))?,
        };
        let next = position + (HEADER + payload.len()) as u64;
        Ok(Some((if is_compressed { self.decompress(payload, memory)? } else { payload }, next)))
    }

    fn decompress(&self, stored: Bytes, memory: Option<&Reservation>) -> Result<Bytes> {
        let page = self.disk.manager().sizing().page;
        let Some(memory) = memory else {
            return lz4_flex::decompress(&stored, page).map(Bytes::from).map_err(|_| self.disk.damaged());
        };
        // A reader has paid for one page, so the compressed bytes wait among the task's records in flight.
        let compressed = stored.to_vec();
        drop(stored);
        let mut plain = memory.grant(page)?.into_page()?;
        let len = lz4_flex::decompress_into(&compressed, &mut plain).map_err(|_| self.disk.damaged())?;
        Ok(Bytes::from_owner(plain).slice(..len))
    }

    fn resident_payload(&self, position: u64, memory: Option<&Reservation>) -> Result<Option<Bytes>> {
        let state = self.state.lock();
        let Some(block) = state.resident_at(position) else { return Ok(None) };
        let Some(memory) = memory else { return Ok(Some(Bytes::copy_from_slice(&block.page[HEADER..block.len]))) };
        let size = block.page.len();
        // A grant may take a wait, during which the block must be free to go to disk.
        drop(state);
        let grant = memory.grant(size)?;
        let Some(Resident { len, page, .. }) = self.state.lock().resident_at(position).cloned() else {
            return Ok(None);
        };
        Ok(Some(Bytes::from_owner(SharedPage { page, _grant: grant }).slice(HEADER..len)))
    }

    /// The block at `position` as it is on disk, with its header.
    fn stored_block(self: &Arc<Self>, position: u64, memory: Option<&Reservation>) -> Result<Bytes> {
        let mut state = self.state.lock();
        let Some((file, offset, available)) = state.on_disk.locate(position) else {
            return Err(Error::misuse("a block was read after it was released"));
        };
        let largest = state.largest_block;
        state.leases.push(position);
        drop(state);
        let lease = Arc::new(Lease { run: self.clone(), position });

        let read = |capacity: usize| {
            let range = FileRange { disk: &self.disk, file: &file, offset, len: capacity.min(available as usize) };
            match memory {
                Some(memory) => range.read(memory, capacity, lease.clone()),
                None => range.copy(),
            }
        };
        // Nearly every block fills one page, so one read gets its header and its payload.
        let mut bytes = read(largest.min(self.disk.manager().sizing().page))?;
        let Some(len) = block::len(&bytes).filter(|&len| len <= largest.min(available as usize)) else {
            return Err(self.disk.damaged());
        };
        if len > bytes.len() {
            drop(bytes);
            bytes = read(len)?;
        }
        if !block::is_intact(&bytes[..len]) {
            return Err(self.disk.damaged());
        }
        Ok(bytes.slice(..len))
    }

    /// Reads from `offset` of a run that holds one stream, so that all its blocks but the last are full. Returns how
    /// much of `buffer` it filled, which is nothing only at the end.
    pub fn read_at(self: &Arc<Self>, buffer: &mut [u8], offset: u64) -> Result<usize> {
        let page = self.disk.manager().sizing().page as u64;
        let capacity = page - HEADER as u64;
        let position = offset / capacity * page;
        let mut copy = |payload: &[u8]| {
            let wanted = payload.get((offset % capacity) as usize..).unwrap_or_default();
            let len = wanted.len().min(buffer.len());
            buffer[..len].copy_from_slice(&wanted[..len]);
            len
        };
        if position >= self.end() {
            return Ok(0);
        }
        if let Some(block) = self.state.lock().resident_at(position) {
            return Ok(copy(&block.page[HEADER..block.len]));
        }
        Ok(copy(&self.stored_block(position, None)?[HEADER..]))
    }
}

impl Reclaim for Run {
    fn reclaim(&self) -> Result<bool> {
        self.write_block()
    }
}

impl Evict for Run {
    fn evict(&self) {
        let mut state = self.state.lock();
        state.residence = Residence::Spare;
        self.update_listing(&mut state);
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.release_before(u64::MAX);
    }
}
