//! The lock and the waiting around the policy.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError};
#[cfg(not(test))]
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Instant;

#[cfg(test)]
use shuttle::sync::{Condvar, Mutex, MutexGuard};

use crate::policy::{Answer, Pools};
use crate::{Events, Layout, MemoryError, MemoryEvent, PageKind, PagePool, Result, Side, Sizing, TaskId, Usage};

/// A flag that stops the tasks that share it. Raise it with [`MemoryManager::cancel`].
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Fails once the flag is raised.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) { Err(MemoryError::Cancelled.into()) } else { Ok(()) }
    }
}

/// The content of a cached block.
pub trait Evict: Send + Sync {
    /// The block has lost its grant, and must free its pages or let the page pool reclaim them.
    fn evict(&self);
}

/// Grants memory to tasks and blocks. It runs no callback and touches no disk under its lock.
pub struct MemoryManager {
    layout: Layout,
    sizing: Sizing,
    events: Events<MemoryEvent>,
    pages: PagePool,
    state: Mutex<State>,
    changed: Condvar,
    next_task: AtomicU64,
}

pub(crate) struct State {
    pub pools: [Pools<Arc<dyn Evict>>; 2],
    admitted_tasks: usize,
    /// The first grants of those tasks.
    admitted_bytes: u64,
    /// What has outlived its task. No spill frees it, so it counts against the admission limit as first grants do.
    retained_bytes: u64,
    /// The part of that for the tables of joins, which have a limit of their own.
    table_bytes: u64,
    /// Admitted tasks that have blocked since the last wake-up, and so have nothing left to try.
    blocked_tasks: usize,
    wake_ups: u64,
    /// The task that has the oversize allowance, and how much it has.
    oversize: Option<(TaskId, u64)>,
    /// The largest record that has needed it.
    largest_record: usize,
}

/// Room for a join's table. Grants that outlive their tasks do not count against the admission limit as far as it goes.
pub struct TableRoom {
    manager: Arc<MemoryManager>,
    bytes: usize,
}

impl TableRoom {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.bytes.saturating_sub(bytes);
        self.bytes -= spare;
        self.manager.update(|state| state.table_bytes -= spare as u64);
    }
}

impl Drop for TableRoom {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

impl State {
    fn retained_beside_tables(&self) -> u64 {
        self.retained_bytes.saturating_sub(self.table_bytes)
    }

    fn usage(&self) -> Usage {
        Usage {
            execution: self.pools.iter().map(|pools| pools.execution_used).sum(),
            storage: self.pools.iter().map(|pools| pools.storage_used).sum(),
            blocks: self.pools.iter().map(|pools| pools.blocks.count()).sum(),
        }
    }

    /// The allowance stands outside the shares, and one task holds it at a time.
    fn grant_oversize(&mut self, task: TaskId, pool: usize, bytes: u64, last_resort: bool) -> bool {
        let (holder, held) = self.oversize.unwrap_or((task, 0));
        let granted = holder == task && self.pools[pool].demand_execution(None, bytes, last_resort);
        if granted {
            self.oversize = Some((task, held + bytes));
        }
        granted
    }

    /// What waiting tasks' answers depend on, besides pins.
    fn summary(&self) -> (Usage, [u64; 2], usize) {
        let tasks = self.pools.iter().map(Pools::task_count).sum();
        (self.usage(), self.pools.each_ref().map(|pools| pools.storage_size), tasks)
    }
}

/// The task on whose behalf the manager may block.
pub(crate) struct Requester {
    pub task: TaskId,
    pub admitted: bool,
    pub cancel: Cancel,
}

impl MemoryManager {
    /// A manager for up to `slots` tasks at once.
    pub fn new(layout: Layout, slots: usize, events: Events<MemoryEvent>) -> Arc<Self> {
        let sizing = layout.sizing(slots);
        crate::allocator::reuse_blocks(sizing.reused_heap_block());
        let pools = [layout.pools, layout.off_heap].map(|regions| Pools::new(regions, layout.policy));
        let state = State {
            pools,
            admitted_tasks: 0,
            admitted_bytes: 0,
            blocked_tasks: 0,
            retained_bytes: 0,
            table_bytes: 0,
            wake_ups: 0,
            oversize: None,
            largest_record: 0,
        };
        Arc::new(Self {
            pages: PagePool::new(layout.pools.unified + layout.off_heap.unified, &sizing),
            layout,
            sizing,
            events,
            state: Mutex::new(state),
            changed: Condvar::new(),
            next_task: AtomicU64::new(0),
        })
    }

    /// How the budget is divided.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }

    /// The sizes that operators work with.
    pub fn sizing(&self) -> &Sizing {
        &self.sizing
    }

    /// The event stream.
    pub fn events(&self) -> &Events<MemoryEvent> {
        &self.events
    }

    /// The real memory beneath the grants.
    pub fn pages(&self) -> &PagePool {
        &self.pages
    }

    /// What is granted now.
    pub fn usage(&self) -> Usage {
        self.lock().usage()
    }

    /// What is held by grants that have outlived their tasks.
    pub fn retained_bytes(&self) -> u64 {
        self.lock().retained_bytes
    }

    /// The same without the tables of joins.
    pub fn retained_beside_tables(&self) -> u64 {
        self.lock().retained_beside_tables()
    }

    /// What other tables have left of `most`, and no less than `least`.
    pub fn table_room(self: &Arc<Self>, least: usize, most: usize) -> TableRoom {
        let mut state = self.lock();
        let bytes = most.saturating_sub(state.table_bytes as usize).max(least);
        state.table_bytes += bytes as u64;
        TableRoom { manager: self.clone(), bytes }
    }

    /// Raises `flag`, and ends the waits of the tasks that share it.
    pub fn cancel(&self, flag: &Cancel) {
        flag.0.store(true, Relaxed);
        self.update(|_| ());
    }

    pub(crate) fn new_task_id(&self) -> TaskId {
        self.next_task.fetch_add(1, Relaxed)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the state and wakes all waiting tasks.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.lock();
        let before = state.summary();
        let result = change(&mut state);
        self.publish(state, before);
        result
    }

    /// Wakes all waiting tasks, unlocks, and only then disposes of victims and tells the listeners.
    fn publish(&self, mut state: MutexGuard<'_, State>, (usage, boundaries, _): (Usage, [u64; 2], usize)) {
        let (new_usage, new_boundaries, _) = state.summary();
        let victims: Vec<_> = state.pools.iter_mut().flat_map(|pools| pools.victims.drain(..)).collect();
        state.blocked_tasks = 0;
        state.wake_ups += 1;
        drop(state);
        self.changed.notify_all();
        for victim in victims {
            victim.content.evict();
            self.events.emit(MemoryEvent::Evicted { block: victim.id, bytes: victim.bytes });
        }
        for (old, new) in boundaries.into_iter().zip(new_boundaries).filter(|(old, new)| old != new) {
            let by = if new > old { Side::Storage } else { Side::Execution };
            self.events.emit(MemoryEvent::Borrowed { by, bytes: old.abs_diff(new) });
        }
        if new_usage != usage {
            self.events.emit(MemoryEvent::Usage(new_usage));
        }
    }

    /// Repeats `attempt` until it gives an answer, blocking in between.
    ///
    /// `attempt` is told when every other admitted task is blocked too, so that nobody would wake this one. It must
    /// then answer. That is why tasks cannot deadlock on memory.
    fn wait_for<T>(&self, who: &Requester, mut attempt: impl FnMut(&mut State, bool) -> Option<T>) -> Result<T> {
        let mut waiting_since = None;
        let mut state = self.lock();
        let answer = loop {
            if let Err(cancelled) = who.cancel.check() {
                drop(state);
                break Err(cancelled);
            }
            let before = state.summary();
            let stuck = who.admitted && state.blocked_tasks + 1 == state.admitted_tasks;
            if let Some(answer) = attempt(&mut state, stuck) {
                self.publish(state, before);
                break Ok(answer);
            }
            if waiting_since.is_none() || state.summary() != before {
                self.publish(state, before);
                if waiting_since.is_none() {
                    self.events.emit(MemoryEvent::Waiting { task: who.task });
                    waiting_since = Some(Instant::now());
                }
                state = self.lock();
            } else {
                state.blocked_tasks += usize::from(who.admitted);
                let seen = state.wake_ups;
                state = self
                    .changed
                    .wait_while(state, |state| state.wake_ups == seen)
                    .unwrap_or_else(PoisonError::into_inner);
            }
        };
        if let Some(since) = waiting_since {
            self.events.emit(MemoryEvent::Waited { task: who.task, time: since.elapsed() });
        }
        answer
    }

    /// Spark's request for execution memory: it may wait, and may be granted in part.
    pub(crate) fn acquire(&self, who: &Requester, kind: PageKind, bytes: u64) -> Result<u64> {
        let (granted, held) = self.wait_for(who, |state, stuck| {
            let pools = &mut state.pools[self.layout.pool_index(kind)];
            match pools.acquire_execution(who.task, bytes, who.admitted, !stuck) {
                Answer::Granted(granted) => Some((granted, pools.held(who.task))),
                Answer::Wait => None,
            }
        })?;
        self.events.emit(MemoryEvent::Granted { task: who.task, requested: bytes, granted, held });
        Ok(granted)
    }

    pub(crate) fn release(&self, task: TaskId, kind: PageKind, bytes: u64) {
        self.update(|state| state.pools[self.layout.pool_index(kind)].release_execution(task, bytes));
    }

    /// Waits for an all-or-nothing grant, while the shares of running tasks shrink to make room for it.
    fn demand(
        &self,
        who: &Requester,
        what: &str,
        bytes: u64,
        mut attempt: impl FnMut(&mut State, usize, bool) -> Option<bool>,
    ) -> Result<()> {
        let pool = self.layout.pool_index(self.layout.page_kind);
        let mut demanded = 0;
        let granted = self.wait_for(who, |state, stuck| {
            let answer = attempt(state, pool, stuck);
            if answer.is_none() && demanded == 0 {
                demanded = bytes;
                state.pools[pool].demanded += bytes;
            }
            answer
        });
        if demanded > 0 {
            self.update(|state| state.pools[pool].demanded -= demanded);
        }
        if !granted? {
            return Err(self.sizing.too_small(what, bytes as usize, self.sizing.admission_limit as usize));
        }
        Ok(())
    }

    /// A task's first grant. The task waits for it holding nothing.
    pub(crate) fn admit(&self, who: &Requester, what: &str, bytes: u64) -> Result<()> {
        self.demand(who, what, bytes, |state, pool, _| {
            let alone = state.admitted_tasks == 0;
            let unmanaged = state.pools[pool].unmanaged + state.table_bytes;
            let limit = self.sizing.admission_beside(state.largest_record, unmanaged as usize);
            let allowed = alone || state.admitted_bytes + state.retained_beside_tables() + bytes <= limit as u64;
            if allowed && state.pools[pool].demand_execution(Some(who.task), bytes, alone) {
                state.admitted_tasks += 1;
                state.admitted_bytes += bytes;
                return Some(true);
            }
            alone.then_some(false)
        })?;
        self.events.emit(MemoryEvent::Granted { task: who.task, requested: bytes, granted: bytes, held: bytes });
        Ok(())
    }

    /// Ends a task. What it still has in use, in each pair of pools and of the oversize allowance, is retained.
    pub(crate) fn end_task(&self, who: &Requester, first_grant: u64, in_use: [u64; 2]) {
        self.update(|state| {
            for (pools, kept) in state.pools.iter_mut().zip(in_use) {
                pools.end_task(who.task, kept);
                state.retained_bytes += kept;
            }
            if let Some((_, kept)) = state.oversize.take_if(|(holder, _)| *holder == who.task) {
                state.retained_bytes += kept;
            }
            state.admitted_tasks -= usize::from(who.admitted);
            state.admitted_bytes -= first_grant;
        });
    }

    pub(crate) fn release_retained(&self, kind: PageKind, bytes: u64) {
        self.update(|state| {
            state.retained_bytes -= bytes;
            state.pools[self.layout.pool_index(kind)].release_unshared(bytes);
        });
    }

    /// Expects more records of this size from now on.
    pub(crate) fn note_large_record(&self, len: usize) {
        let mut state = self.lock();
        state.largest_record = state.largest_record.max(len);
        let headroom = self.sizing.unseen_copies(state.largest_record);
        state.pools[self.layout.pool_index(self.layout.page_kind)].headroom = headroom as u64;
        drop(state);
        self.pages.keep_headroom(headroom);
    }

    /// Adds `bytes` to the oversize allowance if that can be done at once.
    pub(crate) fn try_acquire_oversize(&self, who: &Requester, bytes: u64) -> bool {
        let pool = self.layout.pool_index(self.layout.page_kind);
        self.update(|state| state.grant_oversize(who.task, pool, bytes, false))
    }

    /// The same, waiting for the task that has the allowance and for others to spill.
    pub(crate) fn acquire_oversize(&self, who: &Requester, bytes: u64) -> Result<()> {
        self.demand(who, "an oversized record, with its copies,", bytes, |state, pool, stuck| {
            let granted = state.grant_oversize(who.task, pool, bytes, true);
            (granted || stuck).then_some(granted)
        })
    }

    pub(crate) fn release_oversize(&self, bytes: u64) {
        self.update(|state| {
            state.oversize = state.oversize.map(|(task, held)| (task, held - bytes)).filter(|&(_, held)| held > 0);
            state.pools[self.layout.pool_index(self.layout.page_kind)].release_unshared(bytes);
        });
    }
}
