//! A task's consumers, and the order in which they spill for each other.

use std::cell::RefCell;
use std::rc::{self, Rc};
use std::sync::{Arc, Weak};

use crate::Result;
use crate::account::{Account, TaskAccount};

/// A consumer that can give up its memory when another consumer of the same task needs it.
pub trait Spill {
    /// Drops the pages that it can, and calls [`Reservation::spilled`](crate::Reservation::spilled). It must not ask
    /// that reservation for memory.
    fn spill(&mut self) -> Result<()>;
}

#[derive(Clone)]
struct Consumer {
    account: Weak<Account>,
    owner: rc::Weak<RefCell<dyn Spill>>,
}

// Consumers never leave their task's thread. Listing them there lets reservations and grants go anywhere.
thread_local!(static CONSUMERS: RefCell<Vec<Consumer>> = const { RefCell::new(Vec::new()) });

pub(crate) fn register<S: Spill + 'static>(account: &Arc<Account>, owner: &Rc<RefCell<S>>) {
    let consumer = Consumer { account: Arc::downgrade(account), owner: Rc::<RefCell<S>>::downgrade(owner) };
    CONSUMERS.with_borrow_mut(|consumers| {
        consumers.retain(|other| other.owner.strong_count() > 0);
        consumers.push(consumer);
    });
}

// What holds storage memory that cannot be evicted, because this thread's task is still unrolling it.
thread_local!(static UNROLLS: RefCell<Vec<rc::Weak<RefCell<dyn Spill>>>> = const { RefCell::new(Vec::new()) });

pub(crate) fn register_unroll<S: Spill + 'static>(unroll: &Rc<RefCell<S>>) {
    UNROLLS.with_borrow_mut(|unrolls| {
        unrolls.retain(|other| other.strong_count() > 0);
        unrolls.push(Rc::<RefCell<S>>::downgrade(unroll));
    });
}

pub(crate) fn spill_unrolls() -> Result<()> {
    let unrolls: Vec<_> = UNROLLS.with_borrow(|unrolls| unrolls.iter().filter_map(rc::Weak::upgrade).collect());
    unrolls.iter().try_for_each(|unroll| unroll.borrow_mut().spill())
}

/// A live consumer with its account.
struct Candidate(Arc<Account>, Rc<RefCell<dyn Spill>>);

impl Candidate {
    /// The task's consumers that hold more than their minimum, oldest first.
    fn all(task: &Arc<TaskAccount>) -> Vec<Self> {
        let live = |consumer: &Consumer| Some(Self(consumer.account.upgrade()?, consumer.owner.upgrade()?));
        let mut all: Vec<Self> = CONSUMERS.with_borrow(|consumers| consumers.iter().filter_map(live).collect());
        all.retain(|Self(account, _)| Arc::ptr_eq(&account.task, task) && account.releasable() > 0);
        all
    }

    /// Tells it to spill, unless it is busy, and returns whether that released anything.
    fn spill(&self) -> Result<bool> {
        let Self(account, owner) = self;
        let before = account.releasable();
        if before > 0
            && let Ok(mut owner) = owner.try_borrow_mut()
        {
            account.note_pressure();
            owner.spill()?;
        }
        Ok(account.releasable() < before)
    }
}

pub(crate) fn spill_all(task: &Arc<TaskAccount>) -> Result<()> {
    for candidate in Candidate::all(task) {
        candidate.spill()?;
    }
    Ok(())
}

/// Asks the manager for `bytes`, and has the task's other consumers spill for what is missing. Returns what it got.
pub(crate) fn acquire(requester: &Arc<Account>, bytes: u64) -> Result<u64> {
    let task = &requester.task;
    let mut granted = task.manager.acquire(&task.who, requester.kind, bytes)?;
    if granted < bytes
        && let Err(error) = spill_for(requester, bytes, &mut granted)
    {
        task.manager.release(task.who.task, requester.kind, granted);
        return Err(error);
    }
    Ok(granted)
}

/// Spark's order: the smallest consumer that covers the shortfall, or else the largest.
fn spill_for(requester: &Arc<Account>, bytes: u64, granted: &mut u64) -> Result<()> {
    let task = &requester.task;
    let others = Candidate::all(task).into_iter();
    let others = others.filter(|other| !Arc::ptr_eq(&other.0, requester) && other.0.kind == requester.kind);
    let mut ranked = Vec::from_iter(others.map(|other| (other.0.releasable(), other)));
    ranked.sort_by_key(|(held, _)| *held);
    while *granted < bytes && !ranked.is_empty() {
        let missing = bytes - *granted;
        let chosen = ranked.partition_point(|(held, _)| *held < missing).min(ranked.len() - 1);
        if ranked[chosen].1.spill()? {
            *granted += task.manager.acquire(&task.who, requester.kind, missing)?;
        } else {
            ranked.remove(chosen);
        }
    }
    Ok(())
}
