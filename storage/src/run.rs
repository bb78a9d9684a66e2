//! A sequence of blocks whose start may be on disk and whose end may be in memory.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use brimful_memory::{ErrorKind, Evict, Page, PagePool, Reclaim, Result};
use bytes::Bytes;
use parking_lot::Mutex;

use crate::block::{self, HEADER};
use crate::extents::Extents;
use crate::{Disk, window};

/// Blocks that are written once, by a [`RunWriter`](crate::RunWriter). A block's position is the same in memory and
/// on disk. Memory and disk space are freed on drop.
///
/// Unless a grant covers the run, the page pool moves its blocks to disk whenever it needs the room.
pub struct Run {
    disk: Arc<Disk>,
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
pub(crate) struct Lease {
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

struct Resident {
    position: u64,
    len: usize,
    page: Bytes,
}

impl Run {
    pub(crate) fn new(disk: &Arc<Disk>, residence: Residence) -> Arc<Self> {
        let state = Mutex::new(State { residence, ..State::default() });
        Arc::new_cyclic(|this| Self { disk: disk.clone(), this: this.clone(), state })
    }

    pub(crate) fn disk(&self) -> &Arc<Disk> {
        &self.disk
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

    /// The memory that a reader of this run must have reserved.
    pub fn reader_memory(&self) -> usize {
        self.state.lock().largest_block
    }

    /// The bytes of the pages that hold blocks now.
    pub fn resident_bytes(&self) -> u64 {
        self.state.lock().resident.iter().map(|block| block.page.len() as u64).sum()
    }

    /// Adds the block that fills the first `len` bytes of `page`, header included.
    pub(crate) fn push(&self, page: Page, len: usize) {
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

    /// The payload of the block at `position`, and the position of the next.
    pub(crate) fn block_at(self: &Arc<Self>, position: u64, reserved: bool) -> Result<Option<(Bytes, u64)>> {
        let mut state = self.state.lock();
        if position >= state.len {
            return Ok(None);
        }
        if let Ok(i) = state.resident.binary_search_by_key(&position, |block| block.position) {
            let Resident { len, page, .. } = &state.resident[i];
            let payload = match reserved {
                true => page.slice(HEADER..*len),
                false => Bytes::copy_from_slice(&page[HEADER..*len]),
            };
            return Ok(Some((payload, position + *len as u64)));
        }
        let released = || ErrorKind::Misuse("a block was read after it was released".into());
        let (file, offset, available) = state.on_disk.locate(position).ok_or_else(released)?;
        let largest = state.largest_block;
        state.leases.push(position);
        drop(state);
        let lease = Arc::new(Lease { run: self.clone(), position });

        let damaged = || self.disk.damaged();
        let read = |len: usize| {
            window::read(&self.disk, &file, offset, len.min(available as usize), reserved.then_some(len), &lease)
        };
        // Nearly every block fills one page, so one read gets its header and its payload.
        let mut bytes = read(largest.min(self.disk.manager().sizing().page))?;
        let len = block::len(&bytes).filter(|&len| len <= largest.min(available as usize)).ok_or_else(damaged)?;
        if len > bytes.len() {
            drop(bytes);
            bytes = read(len)?;
        }
        if !block::is_intact(&bytes[..len]) {
            return Err(damaged());
        }
        Ok(Some((bytes.slice(HEADER..len), position + len as u64)))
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
