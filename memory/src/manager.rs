//! The lock and the waiting around the policy.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, PoisonError};
#[cfg(not(test))]
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Instant;

#[cfg(test)]
use shuttle::sync::{Condvar, Mutex, MutexGuard};

use crate::policy::{Answer, Pools};
use crate::{ErrorKind, Event, Events, Evict, Layout, PageKind, PagePool, Result, Side, Sizing, TaskId};

/// A flag that stops the tasks that share it. Raise it with [`MemoryManager::cancel`].
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Fails once the flag is raised.
    #[inline]
    pub fn check(&self) -> Result<()> {
        if self.0.load(Relaxed) { Err(ErrorKind::Cancelled.into()) } else { Ok(()) }
    }
}

/// The memory that is granted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Bytes held by tasks.
    pub execution: u64,
    /// Bytes held by blocks, whole or being unrolled.
    pub storage: u64,
    /// The number of blocks in storage memory.
    pub blocks: usize,
}

/// Grants memory to tasks and blocks. It runs no callback and touches no disk under its lock.
pub struct MemoryManager {
    layout: Layout,
    sizing: Sizing,
    events: Events,
    pages: PagePool,
    state: Mutex<State>,
    changed: Condvar,
    next_task: AtomicU64,
}

pub(crate) struct State {
    pub pools: [Pools<Arc<dyn Evict>>; 2],
    admitted_tasks: usize,
    admitted_bytes: u64,
    /// Admitted tasks that have blocked since the last wake-up, and so have nothing left to try.
    blocked_tasks: usize,
    wake_ups: u64,
    oversize_holder: Option<TaskId>,
}

impl State {
    fn usage(&self) -> Usage {
        Usage {
            execution: self.pools.iter().map(|pools| pools.execution_used).sum(),
            storage: self.pools.iter().map(|pools| pools.storage_used).sum(),
            blocks: self.pools.iter().map(|pools| pools.blocks.count()).sum(),
        }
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
    pub fn new(layout: Layout, slots: usize, events: Events) -> Arc<Self> {
        let sizing = layout.sizing(slots);
        let pools = [layout.pools, layout.off_heap].map(|regions| Pools::new(regions, layout.policy));
        let state =
            State { pools, admitted_tasks: 0, admitted_bytes: 0, blocked_tasks: 0, wake_ups: 0, oversize_holder: None };
        Arc::new(Self {
            pages: PagePool::new(layout.pools.unified + layout.off_heap.unified, sizing.page),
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
    pub fn events(&self) -> &Events {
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
            self.events.emit(Event::Evicted { block: victim.id, bytes: victim.bytes });
        }
        for (old, new) in boundaries.into_iter().zip(new_boundaries).filter(|(old, new)| old != new) {
            let by = if new > old { Side::Storage } else { Side::Execution };
            self.events.emit(Event::Borrowed { by, bytes: old.abs_diff(new) });
        }
        if new_usage != usage {
            self.events.emit(Event::Usage(new_usage));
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
                waiting_since.get_or_insert_with(|| {
                    self.events.emit(Event::Waiting { task: who.task });
                    Instant::now()
                });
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
            self.events.emit(Event::Waited { task: who.task, time: since.elapsed() });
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
        self.events.emit(Event::Granted { task: who.task, requested: bytes, granted, held });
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
        if granted? { Ok(()) } else { Err(self.layout.too_small(what, bytes, self.sizing.admission_limit)) }
    }

    /// A task's first grant. The task waits for it holding nothing.
    pub(crate) fn admit(&self, who: &Requester, bytes: u64) -> Result<()> {
        self.demand(who, "one task", bytes, |state, pool, _| {
            let alone = state.admitted_tasks == 0;
            let allowed = alone || state.admitted_bytes + bytes <= self.sizing.admission_limit;
            if allowed && state.pools[pool].demand_execution(who.task, bytes, alone) {
                state.admitted_tasks += 1;
                state.admitted_bytes += bytes;
                return Some(true);
            }
            alone.then_some(false)
        })?;
        self.events.emit(Event::Granted { task: who.task, requested: bytes, granted: bytes, held: bytes });
        Ok(())
    }

    /// Releases all that a task holds.
    pub(crate) fn finish(&self, who: &Requester, admitted_bytes: u64) {
        self.update(|state| {
            state.pools.iter_mut().for_each(|pools| _ = pools.release_execution(who.task, u64::MAX));
            state.admitted_tasks -= usize::from(who.admitted);
            state.admitted_bytes -= admitted_bytes;
        });
    }

    /// Adds `bytes` to the oversize allowance, which stands outside the shares and which one task holds at a time.
    /// Unless it `may_wait`, it answers at once whether that worked.
    pub(crate) fn acquire_oversize(&self, who: &Requester, bytes: u64, may_wait: bool) -> Result<bool> {
        let attempt = |state: &mut State, pool: usize, last_resort: bool| {
            let ours = state.oversize_holder.is_none_or(|holder| holder == who.task);
            let granted = ours && state.pools[pool].demand_execution(OVERSIZE, bytes, last_resort);
            if granted {
                state.oversize_holder = Some(who.task);
            }
            granted
        };
        if !may_wait {
            return Ok(self.update(|state| attempt(state, self.layout.pool_index(self.layout.page_kind), false)));
        }
        self.demand(who, "an oversized record, with its copies,", bytes, |state, pool, stuck| {
            let granted = attempt(state, pool, true);
            (granted || stuck).then_some(granted)
        })?;
        Ok(true)
    }

    pub(crate) fn release_oversize(&self) {
        self.update(|state| {
            state.oversize_holder = None;
            state.pools[self.layout.pool_index(self.layout.page_kind)].release_execution(OVERSIZE, u64::MAX);
        });
    }
}

/// The account of the oversize allowance.
const OVERSIZE: TaskId = TaskId::MAX;
