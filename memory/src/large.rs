//! Records that are larger than a first grant allows for.
//!
//! Whatever exceeds its reservation's need comes from the oversize allowance, which stands outside the shares and
//! which one task holds at a time. So every task can be admitted for ordinary records alone.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::account::{Account, TaskAccount};
use crate::{Charge, Grant, Result, allocator, spill};

/// All of `bytes`: from the account's minimum if that covers them, and else from the allowance.
pub(crate) fn grant(account: &Arc<Account>, bytes: usize) -> Result<Grant> {
    if account.shortfall(bytes as u64) == 0 {
        let grant = Grant::of_share(account, account.debit(bytes as u64, 0));
        if grant.bytes() == bytes {
            return Ok(grant);
        }
    }
    let task = &account.task;
    if !task.manager.try_acquire_oversize(&task.who, bytes as u64) {
        // The task that has the allowance may be waiting for our memory.
        spill::spill_all(task)?;
        spill::spill_unrolls()?;
        task.manager.acquire_oversize(&task.who, bytes as u64)?;
    }
    Ok(Grant::of_allowance(account, bytes))
}

/// Room on the heap for the copies of the largest record so far. Buffers keep their size, so it only grows.
#[derive(Default)]
pub(crate) struct Copies(Mutex<Option<Charge>>);

impl Copies {
    #[cold]
    pub fn allow(&self, task: &Arc<TaskAccount>, record: usize) -> Result<()> {
        let unspillable = task.first_grant + task.manager.retained_bytes();
        let room = task.manager.sizing().room_for_copies(record, unspillable as usize);
        task.manager.note_large_record(record);
        // The holes that earlier copies left may be too small for this record's, and would stay in RSS beside them.
        allocator::release_free_heap(room / 2);
        let held = self.0.lock().as_ref().map_or(0, Charge::bytes);
        if room > held {
            let account = task.open_acquired("copies", task.manager.layout().page_kind, 0);
            let more = grant(&account, room - held)?.into_charge()?;
            match &mut *self.0.lock() {
                Some(charge) => charge.merge(more),
                empty => *empty = Some(more),
            }
        }
        Ok(())
    }

    pub fn release(&self, task: &TaskAccount) {
        let charge = self.0.lock().take();
        if charge.is_none() {
            // Large records that this task never asked room for may have passed through its arena too.
            allocator::release_free_heap(task.manager.pages().headroom());
        }
        drop(charge);
    }
}
