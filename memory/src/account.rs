//! The books of one task: what the manager has granted it, and how much of that each reservation has in use.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::manager::Requester;
use crate::{MemoryManager, PageKind};

/// A task as the manager knows it. Grants keep it alive after the task has ended.
pub(crate) struct TaskAccount {
    pub manager: Arc<MemoryManager>,
    pub who: Requester,
    pub first_grant: u64,
    state: Mutex<TaskState>,
}

struct TaskState {
    /// The part of the first grant that is no reservation's minimum.
    spare: u64,
    /// The bytes of live grants in each pair of pools, without those of the oversize allowance.
    in_use: [u64; 2],
    has_ended: bool,
}

impl TaskAccount {
    pub fn new(manager: &Arc<MemoryManager>, who: Requester, first_grant: u64) -> Arc<Self> {
        let state = Mutex::new(TaskState { spare: first_grant, in_use: [0; 2], has_ended: false });
        Arc::new(Self { manager: manager.clone(), who, first_grant, state })
    }

    /// Opens an account whose `minimum` is set aside from the first grant, or else returns how little is left of that.
    pub fn open(self: &Arc<Self>, name: &'static str, kind: PageKind, minimum: u64) -> Result<Arc<Account>, u64> {
        let mut state = self.state.lock();
        state.spare = state.spare.checked_sub(minimum).ok_or(state.spare)?;
        Ok(self.account(name, kind, minimum, false))
    }

    /// Opens an account whose `minimum` the task has acquired on top of its first grant.
    pub fn open_acquired(self: &Arc<Self>, name: &'static str, kind: PageKind, minimum: u64) -> Arc<Account> {
        self.account(name, kind, minimum, true)
    }

    fn account(self: &Arc<Self>, name: &'static str, kind: PageKind, minimum: u64, is_acquired: bool) -> Arc<Account> {
        Arc::new(Account { task: self.clone(), name, kind, minimum, is_acquired, balance: Mutex::default() })
    }

    /// Gives back all but the grants that are still alive.
    pub fn end(&self) {
        // The lock is held throughout, so that a grant which another thread drops meanwhile is released exactly once.
        let mut state = self.state.lock();
        state.has_ended = true;
        self.manager.end_task(&self.who, self.first_grant, state.in_use);
    }
}

/// One reservation's part of its task.
pub(crate) struct Account {
    pub task: Arc<TaskAccount>,
    pub name: &'static str,
    pub kind: PageKind,
    pub minimum: u64,
    /// Whether the minimum goes back to the manager, and not to the first grant.
    is_acquired: bool,
    balance: Mutex<Balance>,
}

/// Invariant: `acquired` is what `used` exceeds the minimum by.
#[derive(Default)]
struct Balance {
    used: u64,
    acquired: u64,
    /// What was in use when the owner was last refused, or told to spill.
    used_under_pressure: u64,
}

impl Account {
    fn pool(&self) -> usize {
        self.task.manager.layout().pool_index(self.kind)
    }

    pub fn used(&self) -> u64 {
        self.balance.lock().used
    }

    /// What a spill would give back to the manager.
    pub fn releasable(&self) -> u64 {
        self.balance.lock().acquired
    }

    /// How much of `bytes` the minimum does not cover.
    pub fn shortfall(&self, bytes: u64) -> u64 {
        bytes.saturating_sub(self.minimum.saturating_sub(self.used()))
    }

    /// Takes up to `bytes` into use, from the minimum and from what has just been `acquired`. Returns how much.
    pub fn debit(&self, bytes: u64, acquired: u64) -> u64 {
        let mut task = self.task.state.lock();
        let mut balance = self.balance.lock();
        balance.acquired += acquired;
        let granted = bytes.min(self.minimum + balance.acquired - balance.used);
        balance.used += granted;
        task.in_use[self.pool()] += granted;
        granted
    }

    /// Ends the use of `bytes`.
    pub fn credit(&self, bytes: u64) {
        let mut task = self.task.state.lock();
        task.in_use[self.pool()] -= bytes;
        if task.has_ended {
            return self.task.manager.release_retained(self.kind, bytes);
        }
        let mut balance = self.balance.lock();
        balance.used -= bytes;
        let surplus = balance.acquired.saturating_sub(balance.used.saturating_sub(self.minimum));
        balance.acquired -= surplus;
        drop(balance);
        if surplus > 0 {
            self.task.manager.release(self.task.who.task, self.kind, surplus);
        }
    }

    /// Ends the use of `bytes` of the oversize allowance.
    pub fn credit_oversize(&self, bytes: u64) {
        let manager = &self.task.manager;
        let task = self.task.state.lock();
        if task.has_ended {
            manager.release_retained(manager.layout().page_kind, bytes);
        } else {
            manager.release_oversize(bytes);
        }
    }

    pub fn note_pressure(&self) {
        let mut balance = self.balance.lock();
        balance.used_under_pressure = balance.used;
    }

    /// What has been given up since the last pressure.
    pub fn take_spilled(&self) -> u64 {
        let mut balance = self.balance.lock();
        std::mem::take(&mut balance.used_under_pressure).saturating_sub(balance.used)
    }
}

impl Drop for Account {
    fn drop(&mut self) {
        let mut task = self.task.state.lock();
        if !self.is_acquired {
            task.spare += self.minimum;
        } else if self.minimum > 0 && !task.has_ended {
            self.task.manager.release(self.task.who.task, self.kind, self.minimum);
        }
    }
}
