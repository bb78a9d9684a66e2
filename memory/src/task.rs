//! One task's memory: its first grant, and the reservations through which it holds everything.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::account::{Account, TaskAccount};
use crate::large::{self, Copies};
use crate::manager::Requester;
use crate::spill;
use crate::{
    Cancel, Charge, Grant, MemoryEvent, MemoryManager, Page, PageKind, PagePool, Result, Sizing, Spill, TaskId,
};

/// The least memory that something works in. Admission adds it to a task's first grant, and
/// [`TaskMemory::reserve`] takes the same value to set it aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Need {
    /// What events and errors call it.
    pub name: &'static str,
    /// Its size.
    pub bytes: usize,
}

impl Need {
    /// A need of `bytes`.
    pub const fn new(name: &'static str, bytes: usize) -> Self {
        Self { name, bytes }
    }
}

/// A handle to one task's memory. The task ends when the last handle and reservation are dropped.
#[derive(Clone)]
pub struct TaskMemory(Arc<RunningTask>);

struct RunningTask {
    account: Arc<TaskAccount>,
    copies: Copies,
    /// See [`TaskMemory::with_heap`].
    idle_heap: Mutex<Option<Charge>>,
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        self.idle_heap.get_mut().take();
        self.copies.release(&self.account);
        self.account.end();
    }
}

impl TaskMemory {
    /// Starts a task once its `first_grant` can be given at once. That is the sum of the needs that it will reserve.
    pub fn admit(manager: &Arc<MemoryManager>, first_grant: Need, cancel: Cancel) -> Result<Self> {
        let mut who = Requester { task: manager.new_task_id(), admitted: false, cancel };
        manager.admit(&who, first_grant.name, first_grant.bytes as u64)?;
        who.admitted = true;
        Ok(Self::start(TaskAccount::new(manager, who, first_grant.bytes as u64)))
    }

    /// Starts a task as Spark does, with no first grant.
    pub fn without_admission(manager: &Arc<MemoryManager>, cancel: Cancel) -> Self {
        let who = Requester { task: manager.new_task_id(), admitted: false, cancel };
        Self::start(TaskAccount::new(manager, who, 0))
    }

    fn start(account: Arc<TaskAccount>) -> Self {
        Self(Arc::new(RunningTask { account, copies: Copies::default(), idle_heap: Mutex::default() }))
    }

    /// The task's name in events.
    pub fn id(&self) -> TaskId {
        self.0.account.who.task
    }

    /// The manager that grants this task's memory.
    pub fn manager(&self) -> &Arc<MemoryManager> {
        &self.0.account.manager
    }

    /// The sizes that operators work with.
    #[inline]
    pub fn sizing(&self) -> &Sizing {
        self.0.account.manager.sizing()
    }

    /// Fails if the task's job is cancelled.
    #[inline]
    pub fn check_cancelled(&self) -> Result<()> {
        self.0.account.who.cancel.check()
    }

    /// Opens a reservation that is never refused up to its `need`, which is set aside from the first grant.
    pub fn reserve(&self, need: Need) -> Result<Reservation> {
        self.reserve_in(need, self.manager().layout().page_kind)
    }

    /// The same in the pools for `kind`. Only those of the layout's own kind hold the first grant.
    pub fn reserve_in(&self, need: Need, kind: PageKind) -> Result<Reservation> {
        let open = || self.0.account.open(need.name, kind, need.bytes as u64);
        let opened = open().or_else(|_| {
            self.0.idle_heap.lock().take();
            open()
        });
        match opened {
            Ok(account) => Ok(Reservation { account, task: self.clone() }),
            Err(spare) => Err(self.sizing().too_small(need.name, need.bytes, spare as usize)),
        }
    }

    /// Reserves a `need` that is all heap, and charges it.
    pub fn charge(&self, need: Need) -> Result<Charge> {
        self.reserve(need)?.charge(need.bytes)
    }

    /// Runs `work`, which takes a `need` of heap and frees it. The charge stays until its memory is reserved for
    /// something else, so the next call finds the same pages in RSS, and need not fault them in again.
    pub fn with_heap<T>(&self, need: Need, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let idle = self.0.idle_heap.lock().take().filter(|idle| idle.bytes() >= need.bytes);
        let charge = idle.map_or_else(|| self.charge(need), Ok)?;
        let done = work();
        *self.0.idle_heap.lock() = Some(charge);
        done
    }

    /// Opens a reservation for work that is optional, and that was not admitted. Its [`Reservation::minimum`] is as
    /// much of `wish` as the task is granted now.
    pub fn reserve_up_to(&self, wish: Need) -> Result<Reservation> {
        let kind = self.manager().layout().page_kind;
        let granted = spill::acquire(&self.0.account.open_acquired(wish.name, kind, 0), wish.bytes as u64)?;
        Ok(Reservation { account: self.0.account.open_acquired(wish.name, kind, granted), task: self.clone() })
    }

    /// Makes room for the copies of a record of `len` bytes, if it is not ordinary. A reservation does so by itself
    /// for a record that gets a page; this is for one that stays on the heap.
    #[inline]
    pub fn allow_record(&self, len: usize) -> Result<()> {
        if len > self.sizing().ordinary_record { self.0.copies.allow(&self.0.account, len) } else { Ok(()) }
    }

    /// Ends the room for copies of large records. Call it once the buffers that may hold them are freed.
    pub fn release_copies(&self) {
        self.0.copies.release(&self.0.account);
    }

    /// Lists a block that this task is unrolling. It is told to leave memory if a large record must wait for room.
    pub fn register_unroll<S: Spill + 'static>(&self, unroll: &Rc<RefCell<S>>) {
        spill::register_unroll(unroll);
    }

    /// Tells every consumer to spill. A task does so before it blocks on another, which may need the memory.
    pub fn spill_all(&self) -> Result<()> {
        spill::spill_all(&self.0.account)
    }
}

/// The one source of execution memory. What it gives is owned, and comes back to it when that is dropped.
///
/// A request is of one of two sorts. The `try_` forms are for memory that can be spilled, and may be refused. The
/// others are for what cannot be done without: they come from the reservation's [`Need`] or, for a record that is not
/// ordinary, from the oversize allowance.
#[derive(Clone)]
pub struct Reservation {
    account: Arc<Account>,
    task: TaskMemory,
}

impl Reservation {
    /// A reservation for a thread that is no task. It counts as a task of its own for as long as it lives.
    pub fn alone(manager: &Arc<MemoryManager>, need: Need, cancel: Cancel) -> Result<Self> {
        TaskMemory::admit(manager, need, cancel)?.reserve(need)
    }

    /// The task that this belongs to.
    #[inline]
    pub fn task(&self) -> &TaskMemory {
        &self.task
    }

    /// The bytes up to which it is never refused.
    pub fn minimum(&self) -> usize {
        self.account.minimum as usize
    }

    /// The bytes that are held through it, without those of the oversize allowance.
    pub fn bytes(&self) -> usize {
        self.account.used() as usize
    }

    /// Builds the consumer that owns this reservation. It is told to spill for others whenever it is not borrowed.
    pub fn into_consumer<S: Spill + 'static>(self, build: impl FnOnce(Self) -> S) -> Rc<RefCell<S>> {
        let account = self.account.clone();
        let consumer = Rc::new(RefCell::new(build(self)));
        spill::register(&account, &consumer);
        consumer
    }

    /// Spark's request: as much of `bytes` as the task may have. It may wait, and may spill other consumers.
    pub fn grant_up_to(&self, bytes: usize) -> Result<Grant> {
        let acquired = match self.account.shortfall(bytes as u64) {
            0 => 0,
            missing => spill::acquire(&self.account, missing)?,
        };
        Ok(Grant::of_share(&self.account, self.account.debit(bytes as u64, acquired)))
    }

    /// All of `bytes`, or `None`, which means: spill yourself, then ask again.
    pub fn try_grant(&self, bytes: usize) -> Result<Option<Grant>> {
        let grant = self.grant_up_to(bytes)?;
        if grant.bytes() == bytes {
            return Ok(Some(grant));
        }
        drop(grant);
        self.account.note_pressure();
        Ok(None)
    }

    /// A page of at least `len` bytes, or `None` as for [`try_grant`](Self::try_grant).
    pub fn try_page(&self, len: usize) -> Result<Option<Page>> {
        self.try_grant(PagePool::rounded(len))?.map(Grant::into_page).transpose()
    }

    /// `bytes` for records. If the need does not cover them, a record is large, and its copies get room as well.
    pub fn grant(&self, bytes: usize) -> Result<Grant> {
        let grant = large::grant(&self.account, bytes)?;
        if grant.is_oversize() {
            self.task.allow_record(bytes)?;
        }
        Ok(grant)
    }

    /// A page of at least `len` bytes, as for [`grant`](Self::grant).
    pub fn page(&self, len: usize) -> Result<Page> {
        self.grant(PagePool::rounded(len))?.into_page()
    }

    /// Counts `bytes` that the caller will take from the heap.
    pub fn charge(&self, bytes: usize) -> Result<Charge> {
        large::grant(&self.account, bytes)?.into_charge()
    }

    /// Reports a spill of what its owner has dropped since it was refused, or told to spill. Returns how much that is.
    pub fn spilled(&self) -> u64 {
        let bytes = self.account.take_spilled();
        self.emit(MemoryEvent::Spilled { task: self.task.id(), consumer: self.account.name, bytes });
        bytes
    }

    /// Reports the size at which its owner would not have spilled, and whether more tasks would each need less.
    pub fn report_wanted(&self, bytes: u64, shrinks_with_slots: bool) {
        self.emit(MemoryEvent::Wanted { task: self.task.id(), bytes, shrinks_with_slots });
    }

    fn emit(&self, event: MemoryEvent) {
        self.task.manager().events().emit(event);
    }
}
