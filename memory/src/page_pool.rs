//! The count of resident bytes, beneath the policy's count of grants.

use std::collections::BTreeMap;
use std::ops::{Deref, DerefMut};
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::raw::{HUGE_PAGE, RawMemory, os_page};
use crate::{MemoryError, PageKind, Result, Sizing, allocator, process_status};

/// Holds pages that no grant covers, and can move them to disk.
pub trait Reclaim: Send + Sync {
    /// Frees some pages. Returns `false` if there were none.
    fn reclaim(&self) -> Result<bool>;
}

/// Keeps all that is resident under the size of the pools.
///
/// Only a [`Grant`](crate::Grant) can allocate. Grants fit the pools, so the rest is idle or reclaimable, and room can be made.
#[derive(Clone)]
pub struct PagePool(Arc<Pool>);

struct Pool {
    limit: usize,
    page: usize,
    /// What a thread may leave with the allocator after a charge, since the user share covers it.
    tolerated_heap: usize,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    /// Pages and charges in use, and idle pages.
    resident: usize,
    unmanaged: usize,
    /// Kept free for the copies that are made of a large record before anything has seen its size.
    headroom: usize,
    /// By length and kind. No list is empty.
    idle: BTreeMap<(usize, PageKind), Vec<RawMemory>>,
    /// The last is reclaimed first.
    reclaimable: BTreeMap<u64, Weak<dyn Reclaim>>,
    arrivals: u64,
}

impl State {
    /// What idle and reclaimable pages give way to.
    fn outside(&self) -> usize {
        self.unmanaged + self.headroom
    }

    fn take_idle(&mut self, class: (usize, PageKind)) -> Option<RawMemory> {
        let list = self.idle.get_mut(&class)?;
        let memory = list.pop();
        if list.is_empty() {
            self.idle.remove(&class);
        }
        memory
    }
}

impl PagePool {
    pub(crate) fn new(limit: u64, sizing: &Sizing) -> Self {
        let limit = usize::try_from(limit).unwrap_or(usize::MAX);
        Self(Arc::new(Pool {
            limit,
            page: sizing.page,
            tolerated_heap: 2 * sizing.in_flight(),
            state: Mutex::default(),
            freed: Condvar::new(),
        }))
    }

    /// The length of the page that a request for `len` bytes gets, and so the size of the grant that it needs.
    pub fn rounded(len: usize) -> usize {
        len.max(1).next_multiple_of(os_page())
    }

    /// The bytes in use, without idle pages.
    pub fn in_use(&self) -> usize {
        let state = self.0.state.lock();
        state.resident - state.idle.iter().map(|((len, _), list)| len * list.len()).sum::<usize>()
    }

    /// Whether `len` bytes can be had without writing to disk.
    pub fn has_room(&self, len: usize) -> bool {
        let outside = self.0.state.lock().outside();
        self.in_use() + outside + len <= self.0.limit
    }

    /// A page of at least `len` bytes, with arbitrary content. Only pages of the usual size are ever on the heap.
    pub(crate) fn allocate(&self, kind: PageKind, len: usize) -> Result<PoolPage> {
        let len = Self::rounded(len);
        let kind = if len == self.0.page { kind } else { PageKind::OffHeap };
        let memory = match self.make_room(len, Some(kind))? {
            Some(recycled) => recycled,
            None => self.fresh(kind, len).map_err(|source| {
                self.uncharge(len);
                MemoryError::Allocation { bytes: len as u64, source }
            })?,
        };
        Ok(PoolPage { memory, kind, pool: self.clone() })
    }

    /// Counts memory that is not a page, such as a mapped window, as resident.
    pub(crate) fn charge(&self, bytes: usize) -> Result<Resident> {
        self.make_room(bytes, None)?;
        Ok(Resident { bytes, pool: self.clone() })
    }

    /// Lists a holder of reclaimable pages until [`PagePool::withdraw`] is called with the returned ticket.
    /// Pages that are `needed_soon` are the last to be taken.
    pub fn offer(&self, holder: Weak<dyn Reclaim>, needed_soon: bool) -> u64 {
        let mut state = self.0.state.lock();
        state.arrivals += 1;
        let ticket = state.arrivals | u64::from(!needed_soon) << 62;
        state.reclaimable.insert(ticket, holder);
        self.0.freed.notify_all();
        ticket
    }

    /// Takes a holder off the list.
    pub fn withdraw(&self, ticket: u64) {
        self.0.state.lock().reclaimable.remove(&ticket);
    }

    /// Makes room for memory that the host holds, as far as idle and reclaimable pages go.
    pub(crate) fn set_unmanaged(&self, bytes: u64) -> Result<()> {
        self.0.state.lock().unmanaged = usize::try_from(bytes).unwrap_or(usize::MAX).min(self.0.limit);
        self.make_room(0, None).map(drop)
    }

    pub(crate) fn headroom(&self) -> usize {
        self.0.state.lock().headroom
    }

    /// Keeps at least `bytes` free from now on, as far as idle and reclaimable pages go.
    pub(crate) fn keep_headroom(&self, bytes: usize) {
        let mut state = self.0.state.lock();
        state.headroom = state.headroom.max(bytes);
    }

    /// Counts `len` more bytes as resident, or returns an idle page of that length and `kind`.
    fn make_room(&self, len: usize, kind: Option<PageKind>) -> Result<Option<RawMemory>> {
        // Between losing its grant and being freed, a page is neither idle nor reclaimable, but only for a moment.
        const PATIENCE: u32 = 3000;
        let mut waits = 0;
        let mut state = self.0.state.lock();
        loop {
            if state.resident + state.outside() <= self.0.limit
                && let Some(recycled) = kind.and_then(|kind| state.take_idle((len, kind)))
            {
                return Ok(Some(recycled));
            }
            if state.resident + state.outside() + len <= self.0.limit {
                break;
            }
            if let Some(memory) = state.idle.keys().next_back().copied().and_then(|class| state.take_idle(class)) {
                let freed = memory.bytes().len();
                drop(memory);
                state.resident -= freed;
                continue;
            }
            if parking_lot::MutexGuard::unlocked(&mut state, || self.reclaim())? || !state.idle.is_empty() {
                continue;
            }
            // Unmanaged memory shrinks later grants, but one that is already made is honoured.
            if state.resident + len <= self.0.limit {
                break;
            }
            waits += u32::from(self.0.freed.wait_for(&mut state, Duration::from_millis(10)).timed_out());
            assert!(waits < PATIENCE, "{len} bytes were allocated without a grant; {} are resident", state.resident);
        }
        state.resident += len;
        Ok(None)
    }

    /// Takes from the newest holder, whose pages are the likeliest to be in the processor's cache.
    fn reclaim(&self) -> Result<bool> {
        let mut below = u64::MAX;
        loop {
            let next = self.0.state.lock().reclaimable.range(..below).next_back().map(|(&t, weak)| (t, weak.clone()));
            let Some((ticket, holder)) = next else { return Ok(false) };
            if holder.upgrade().map_or(Ok(false), |holder| holder.reclaim())? {
                return Ok(true);
            }
            below = ticket;
        }
    }

    /// Gets `len` bytes that are already counted. Usual pages are cut from a huge page, which faults in far faster.
    fn fresh(&self, kind: PageKind, len: usize) -> std::io::Result<RawMemory> {
        if kind == PageKind::OnHeap {
            return RawMemory::on_heap(len);
        }
        let mut state = self.0.state.lock();
        let room = self.0.limit.saturating_sub(state.resident + state.outside());
        if len != self.0.page || room < HUGE_PAGE || state.resident < HUGE_PAGE {
            drop(state);
            return RawMemory::map(len);
        }
        let mut first = RawMemory::map(HUGE_PAGE)?;
        state.resident += HUGE_PAGE - len;
        let others = (1..HUGE_PAGE / len).rev().map(|i| first.split_off(i * len));
        state.idle.entry((len, kind)).or_default().extend(others);
        Ok(first)
    }

    fn uncharge(&self, bytes: usize) {
        self.0.state.lock().resident -= bytes;
        self.0.freed.notify_all();
    }
}

/// Bytes from the [`PagePool`], aligned to 8. They return to it on drop.
///
/// This is a [`Page`](crate::Page) without its grant. Its holder must let the pool [`Reclaim`] it, or cover it with
/// storage memory.
pub struct PoolPage {
    memory: RawMemory,
    kind: PageKind,
    pool: PagePool,
}

impl Deref for PoolPage {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        self.memory.bytes()
    }
}

impl DerefMut for PoolPage {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        self.memory.bytes_mut()
    }
}

impl AsRef<[u8]> for PoolPage {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for PoolPage {
    fn drop(&mut self) {
        let len = self.len();
        let memory = std::mem::replace(&mut self.memory, RawMemory::EMPTY);
        // Odd sizes are seldom asked for twice, and would fill the budget for nothing.
        if len.is_power_of_two() {
            self.pool.0.state.lock().idle.entry((len, self.kind)).or_default().push(memory);
            self.pool.0.freed.notify_all();
        } else {
            drop(memory);
            self.pool.uncharge(len);
        }
    }
}

/// Resident bytes that are not a page. They stop counting on drop.
pub(crate) struct Resident {
    bytes: usize,
    pool: PagePool,
}

impl Resident {
    pub fn release(&mut self, bytes: usize) {
        self.bytes -= bytes;
        drop(Self { bytes, pool: self.pool.clone() });
    }

    pub fn merge(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }
}

impl Drop for Resident {
    fn drop(&mut self) {
        let tolerated = self.pool.0.tolerated_heap;
        // A small job in a large budget has used next to nothing of what it was charged.
        let whole_heap_is_tolerated = || (1..=tolerated as u64).contains(&process_status(["RssAnon:"])[0]);
        if self.bytes > tolerated && !whole_heap_is_tolerated() {
            allocator::release_free_heap(self.bytes);
        }
        self.pool.uncharge(self.bytes);
    }
}
