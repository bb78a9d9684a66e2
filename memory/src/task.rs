//! One task's memory: its first grant, its consumers, and the order in which they spill for each other.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use crate::manager::Requester;
use crate::{Cancel, Charge, Event, MemoryManager, Page, PageKind, Result, Sizing, TaskId};

/// A consumer that can give up its memory when another consumer of the same task needs it.
pub trait Spill {
    /// Frees what it can and shrinks its [`Reservation`] to match. It must not ask for memory.
    fn spill(&mut self) -> Result<()>;
}

/// A handle to one task's memory. The task ends when the last handle and reservation are dropped.
#[derive(Clone)]
pub struct TaskMemory(Rc<Task>);

struct Task {
    manager: Arc<MemoryManager>,
    who: Requester,
    admitted: u64,
    /// The part of the first grant that is no consumer's minimum.
    spare: Cell<u64>,
    /// The part of the first grant that is for the copies of large records.
    copies: Cell<usize>,
    accounts: RefCell<BTreeMap<u64, Account>>,
    /// For each user of the oversize allowance, the charge for the largest copy that it has made.
    oversize: RefCell<BTreeMap<&'static str, (usize, Vec<Charge>)>>,
}

/// The manager has granted the greater of `minimum` and `used`.
struct Account {
    name: &'static str,
    kind: PageKind,
    minimum: u64,
    used: u64,
    consumer: Option<Weak<RefCell<dyn Spill>>>,
}

impl Account {
    fn releasable(&self) -> u64 {
        self.used.saturating_sub(self.minimum)
    }
}

impl TaskMemory {
    /// Starts a task once `bytes` can be granted at once: the sum of the minimums that its consumers will reserve.
    pub fn admit(manager: &Arc<MemoryManager>, bytes: u64, cancel: Cancel) -> Result<Self> {
        let mut who = Requester { task: manager.new_task_id(), admitted: false, cancel };
        manager.admit(&who, bytes)?;
        who.admitted = true;
        Ok(Self::start(manager, who, bytes))
    }

    /// Starts a task as Spark does, with no first grant.
    pub fn without_admission(manager: &Arc<MemoryManager>, cancel: Cancel) -> Self {
        Self::start(manager, Requester { task: manager.new_task_id(), admitted: false, cancel }, 0)
    }

    fn start(manager: &Arc<MemoryManager>, who: Requester, admitted: u64) -> Self {
        let (copies, accounts, oversize) = Default::default();
        Self(Rc::new(Task {
            manager: manager.clone(),
            who,
            admitted,
            spare: Cell::new(admitted),
            copies,
            accounts,
            oversize,
        }))
    }

    /// The task's name in events.
    pub fn id(&self) -> TaskId {
        self.0.who.task
    }

    /// The manager that grants this task's memory.
    pub fn manager(&self) -> &Arc<MemoryManager> {
        &self.0.manager
    }

    /// The sizes that operators work with.
    #[inline]
    pub fn sizing(&self) -> &Sizing {
        self.0.manager.sizing()
    }

    /// Fails if the task's job is cancelled.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        self.0.who.cancel.check()
    }

    /// Allocates a page that one of this task's reservations covers.
    pub fn page(&self, len: usize) -> Result<Page> {
        self.0.manager.pages().allocate(self.0.manager.layout().page_kind, len)
    }

    /// Opens a reservation that can always grow to `minimum`, which is set aside from the first grant.
    pub fn reserve(&self, name: &'static str, minimum: u64) -> Result<Reservation> {
        let layout = self.0.manager.layout();
        let Some(spare) = self.0.spare.get().checked_sub(minimum) else {
            return Err(layout.too_small(name, minimum, self.0.spare.get()));
        };
        self.0.spare.set(spare);
        Ok(self.open(Account { name, kind: layout.page_kind, minimum, used: 0, consumer: None }))
    }

    /// Opens a reservation that holds all of `bytes` from the first grant, for buffers of a fixed size.
    pub fn set_aside(&self, name: &'static str, bytes: usize) -> Result<Reservation> {
        let mut reservation = self.reserve(name, bytes as u64)?;
        reservation.grow_up_to(bytes as u64)?;
        Ok(reservation)
    }

    /// The same, for memory that the caller takes from the heap and not from the page pool.
    pub fn set_aside_heap(&self, name: &'static str, bytes: usize) -> Result<(Charge, Reservation)> {
        let reservation = self.set_aside(name, bytes)?;
        Ok((self.0.manager.pages().charge(bytes)?, reservation))
    }

    /// Opens a reservation with no minimum, in the pools for `kind`.
    pub fn reserve_in(&self, name: &'static str, kind: PageKind) -> Reservation {
        self.open(Account { name, kind, minimum: 0, used: 0, consumer: None })
    }

    fn open(&self, account: Account) -> Reservation {
        let mut accounts = self.0.accounts.borrow_mut();
        let id = accounts.last_key_value().map_or(0, |(last, _)| last + 1);
        accounts.insert(id, account);
        Reservation { task: self.clone(), id }
    }

    /// Makes room for a record that is not ordinary, until [`TaskMemory::end_oversize`]: `pages` bytes that `user`
    /// will take from the page pool, and `heap` bytes that it will allocate itself.
    pub fn allow_oversize(&self, user: &'static str, pages: usize, heap: usize) -> Result<()> {
        let allowed = self.0.oversize.borrow().get(user).map_or(0, |(bytes, _)| *bytes);
        let Some(more) = (pages + heap).checked_sub(allowed).filter(|&more| more > 0) else { return Ok(()) };
        if !self.0.manager.acquire_oversize(&self.0.who, more as u64, false)? {
            self.spill_all()?;
            self.0.manager.acquire_oversize(&self.0.who, more as u64, true)?;
        }
        let mut oversize = self.0.oversize.borrow_mut();
        let (allowed, charges) = oversize.entry(user).or_default();
        *allowed += more;
        let charged: usize = charges.iter().map(Charge::bytes).sum();
        charges.push(self.0.manager.pages().charge(heap.saturating_sub(charged).min(more))?);
        Ok(())
    }

    /// Sets aside heap for the copies of large records, where their size is known ahead.
    pub fn set_aside_copies(&self, bytes: usize) -> Result<(Charge, Reservation)> {
        self.0.copies.set(bytes);
        self.set_aside_heap("copies of large records", bytes)
    }

    /// Makes room for a large record of `len` bytes: the `pages` that `user` puts it in, and the copies that a pipeline
    /// makes of it. Sources and sinks both call it, since a closure between them may make a record large.
    pub fn allow_record(&self, user: &'static str, pages: usize, len: usize) -> Result<()> {
        self.allow_oversize(user, pages, 0)?;
        let (admitted, copies) = (self.0.admitted as usize, self.0.copies.get());
        // It may be in three pages besides: where it comes from, in the cache, and where it goes.
        let room = self.0.manager.layout().room_for_copies(len, 8, 3 * len + admitted - copies);
        self.allow_oversize("copies", 0, room.saturating_sub(copies))
    }

    /// Hands the oversize allowance back, if this task has it.
    pub fn end_oversize(&self) {
        self.0.end_oversize();
    }

    /// Tells every consumer to spill. A task does so before it blocks on another, which may need the memory.
    pub fn spill_all(&self) -> Result<()> {
        let ids: Vec<u64> = self.0.accounts.borrow().keys().copied().collect();
        ids.into_iter().try_for_each(|id| self.spill(id).map(drop))
    }

    /// Tells a consumer to spill, unless it is busy, and returns whether that released anything.
    fn spill(&self, id: u64) -> Result<bool> {
        let releasable = || self.0.accounts.borrow().get(&id).map_or(0, Account::releasable);
        let before = releasable();
        let consumer = self.0.accounts.borrow().get(&id).and_then(|account| account.consumer.as_ref()?.upgrade());
        if let Some(consumer) = consumer.filter(|_| before > 0)
            && let Ok(mut consumer) = consumer.try_borrow_mut()
        {
            consumer.spill()?;
        }
        Ok(releasable() < before)
    }

    /// Asks the manager, then has the other consumers spill: the smallest that covers the shortfall, else the largest.
    fn acquire(&self, requester: u64, kind: PageKind, bytes: u64) -> Result<u64> {
        let (manager, who) = (&self.0.manager, &self.0.who);
        let mut granted = manager.acquire(who, kind, bytes)?;
        if granted == bytes {
            return Ok(granted);
        }
        let mut ranked: Vec<(u64, u64)> = (self.0.accounts.borrow().iter())
            .filter(|&(&id, account)| id != requester && account.kind == kind && account.releasable() > 0)
            .map(|(&id, account)| (account.releasable(), id))
            .collect();
        ranked.sort_unstable();
        while granted < bytes && !ranked.is_empty() {
            let chosen = ranked.partition_point(|&(held, _)| held < bytes - granted).min(ranked.len() - 1);
            match self
                .spill(ranked[chosen].1)
                .and_then(|freed| if freed { manager.acquire(who, kind, bytes - granted).map(Some) } else { Ok(None) })
            {
                Ok(Some(more)) => granted += more,
                Ok(None) => _ = ranked.remove(chosen),
                Err(error) => {
                    manager.release(who.task, kind, granted);
                    return Err(error);
                }
            }
        }
        Ok(granted)
    }
}

impl Task {
    fn end_oversize(&self) {
        if !self.oversize.take().is_empty() {
            self.manager.release_oversize();
        }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.end_oversize();
        self.manager.finish(&self.who, self.admitted);
    }
}

/// A named amount of execution memory, released on drop. Grow it before allocating, and free before shrinking it.
pub struct Reservation {
    task: TaskMemory,
    id: u64,
}

impl Reservation {
    fn account<T>(&self, visit: impl FnOnce(&mut Account) -> T) -> T {
        visit(self.task.0.accounts.borrow_mut().get_mut(&self.id).expect("an account lives as long as its reservation"))
    }

    /// The task that this belongs to.
    #[inline]
    pub fn task(&self) -> &TaskMemory {
        &self.task
    }

    /// The bytes in use.
    pub fn bytes(&self) -> u64 {
        self.account(|account| account.used)
    }

    /// Builds the consumer that owns this reservation. It is told to spill for others whenever it is not borrowed.
    pub fn into_consumer<S: Spill + 'static>(self, build: impl FnOnce(Self) -> S) -> Rc<RefCell<S>> {
        Rc::new_cyclic(|consumer: &Weak<RefCell<S>>| {
            self.account(|account| account.consumer = Some(consumer.clone()));
            RefCell::new(build(self))
        })
    }

    /// Grows by up to `bytes`, and returns by how much. It may wait, and may spill the task's other consumers.
    pub fn grow_up_to(&mut self, bytes: u64) -> Result<u64> {
        let (kind, prepaid) = self.account(|account| (account.kind, account.minimum.saturating_sub(account.used)));
        let granted =
            if bytes > prepaid { prepaid + self.task.acquire(self.id, kind, bytes - prepaid)? } else { bytes };
        self.account(|account| account.used += granted);
        Ok(granted)
    }

    /// Grows by all of `bytes`, or not at all. `false` means: spill yourself, then ask again.
    pub fn try_grow(&mut self, bytes: u64) -> Result<bool> {
        let granted = self.grow_up_to(bytes)?;
        if granted < bytes {
            self.shrink(granted);
        }
        Ok(granted == bytes)
    }

    /// Gives back up to `bytes`.
    pub fn shrink(&mut self, bytes: u64) {
        let (kind, released) = self.account(|account| {
            let before = account.releasable();
            account.used = account.used.saturating_sub(bytes);
            (account.kind, before - account.releasable())
        });
        if released > 0 {
            self.task.0.manager.release(self.task.id(), kind, released);
        }
    }

    /// Reports the size at which its owner would not have spilled, and whether more tasks would each need less.
    pub fn report_wanted(&self, bytes: u64, shrinks_with_slots: bool) {
        self.task.0.manager.events().emit(Event::Wanted { task: self.task.id(), bytes, shrinks_with_slots });
    }

    /// Gives everything back, and reports it as a spill.
    pub fn spilled(&mut self) {
        self.spilled_except(0);
    }

    /// The same, but for `kept` bytes that its owner will use again.
    pub fn spilled_except(&mut self, kept: u64) {
        let (consumer, bytes) = self.account(|account| (account.name, account.used.saturating_sub(kept)));
        self.shrink(bytes);
        self.task.0.manager.events().emit(Event::Spilled { task: self.task.id(), consumer, bytes });
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink(u64::MAX);
        let task = &self.task.0;
        task.spare.set(task.spare.get() + self.account(|account| account.minimum));
        task.accounts.borrow_mut().remove(&self.id);
    }
}
