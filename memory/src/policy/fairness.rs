//! With N tasks, each may hold 1/N of execution memory, and waits rather than make do with under 1/2N.

use super::pools::Pools;
use crate::TaskId;

#[derive(Debug, PartialEq)]
pub(crate) enum Answer {
    /// This much, which may be less than was asked for, or nothing.
    Granted(u64),
    Wait,
}

impl<B> Pools<B> {
    pub fn held(&self, task: TaskId) -> u64 {
        self.tasks.get(&task).copied().unwrap_or(0)
    }

    pub fn task_count(&self) -> usize {
        self.tasks.len()
    }

    /// What is free and is not the host's. Spark counts unmanaged memory only in each task's cap, so a newcomer can
    /// fill that memory while another task is still above its new cap.
    fn free_beside_unmanaged(&self) -> u64 {
        self.execution_free().min(self.execution_reach().saturating_sub(self.unmanaged + self.execution_used))
    }

    /// A task that was not `admitted` is treated exactly as Spark treats it.
    pub fn acquire_execution(&mut self, task: TaskId, bytes: u64, admitted: bool, may_wait: bool) -> Answer {
        let held = *self.tasks.entry(task).or_default();
        self.grow_execution(bytes, self.regions.storage);
        let tasks = self.tasks.len() as u64;
        let cap = self.execution_reach().saturating_sub(self.unmanaged + self.demanded + self.unshared) / tasks;
        // Spark's floor can exceed its cap once there is unmanaged memory, and the task then waits for ever.
        let floor = (self.execution_size() / (2 * tasks)).min(cap);
        let free = if admitted { self.free_beside_unmanaged() } else { self.execution_free() };
        let grant = bytes.min(cap.saturating_sub(held)).min(free);
        if may_wait && grant < bytes && held + grant < floor {
            return Answer::Wait;
        }
        self.charge(Some(task), grant);
        Answer::Granted(grant)
    }

    /// Grants all of `bytes` or nothing, to a task whatever its share, or else outside the shares. As a `last_resort`
    /// it evicts inside the storage region too and takes no notice of unmanaged memory, because a job must finish.
    pub fn demand_execution(&mut self, task: Option<TaskId>, bytes: u64, last_resort: bool) -> bool {
        self.grow_execution(bytes, if last_resort { 0 } else { self.regions.storage });
        let fits = bytes <= if last_resort { self.execution_free() } else { self.free_beside_unmanaged() };
        if fits {
            self.charge(task, bytes);
        }
        fits
    }

    fn charge(&mut self, task: Option<TaskId>, bytes: u64) {
        match task {
            Some(task) => *self.tasks.entry(task).or_default() += bytes,
            None => self.unshared += bytes,
        }
        self.execution_used += bytes;
        self.give_way_to_unmanaged();
    }

    /// Releases up to `bytes`.
    pub fn release_execution(&mut self, task: TaskId, bytes: u64) {
        let held = self.tasks.remove(&task).unwrap_or(0);
        if bytes < held {
            self.tasks.insert(task, held - bytes);
        }
        self.execution_used -= bytes.min(held);
    }

    /// Ends a task. The `kept` part of what it holds stays, outside the shares.
    pub fn end_task(&mut self, task: TaskId, kept: u64) {
        self.release_execution(task, u64::MAX);
        self.unshared += kept;
        self.execution_used += kept;
    }

    pub fn release_unshared(&mut self, bytes: u64) {
        self.unshared -= bytes;
        self.execution_used -= bytes;
    }
}
