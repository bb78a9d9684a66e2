//! Memory as its users hold it. Each of these values gives its bytes back to their reservation when it is dropped.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use crate::account::Account;
use crate::page_pool::Resident;
use crate::{PageKind, PagePool, PoolPage, Result};

/// Bytes that a [`Reservation`](crate::Reservation) has granted, and that nothing occupies yet.
///
/// A grant may outlive its task. It then stays counted, outside the tasks' shares.
#[must_use = "a grant is given back when it is dropped"]
pub struct Grant {
    account: Arc<Account>,
    bytes: usize,
    is_oversize: bool,
}

impl Grant {
    pub(crate) fn of_share(account: &Arc<Account>, bytes: u64) -> Self {
        Self { account: account.clone(), bytes: bytes as usize, is_oversize: false }
    }

    pub(crate) fn of_allowance(account: &Arc<Account>, bytes: usize) -> Self {
        Self { account: account.clone(), bytes, is_oversize: true }
    }

    pub(crate) fn is_oversize(&self) -> bool {
        self.is_oversize
    }

    /// Its size.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Adds another grant from the same source: both from one reservation's share, or both from the allowance.
    pub fn merge(&mut self, mut other: Self) {
        if self.bytes == 0 {
            return *self = other;
        }
        let is_alike = match self.is_oversize {
            true => other.is_oversize && Arc::ptr_eq(&self.account.task, &other.account.task),
            false => !other.is_oversize && Arc::ptr_eq(&self.account, &other.account),
        };
        assert!(is_alike, "grants of different sources cannot be merged");
        self.bytes += std::mem::take(&mut other.bytes);
    }

    /// Takes up to `bytes` out of it.
    pub fn split(&mut self, bytes: usize) -> Self {
        let bytes = bytes.min(self.bytes);
        self.bytes -= bytes;
        Self { account: self.account.clone(), bytes, is_oversize: self.is_oversize }
    }

    /// Fills the grant with a page of arbitrary content. Its size must be [`PagePool::rounded`].
    pub fn into_page(self) -> Result<Page> {
        let kind = self.account.kind;
        self.into_page_of(kind)
    }

    /// The same with a page of another kind than the reservation's.
    pub fn into_page_of(self, kind: PageKind) -> Result<Page> {
        assert_eq!(self.bytes, PagePool::rounded(self.bytes), "a page would exceed its grant");
        let memory = self.account.task.manager.pages().allocate(kind, self.bytes)?;
        Ok(Page { memory, grant: self })
    }

    /// Fills the grant with memory that the caller allocates: on the heap, or by mapping a file.
    pub fn into_charge(self) -> Result<Charge> {
        let resident = self.account.task.manager.pages().charge(self.bytes)?;
        Ok(Charge { resident, grant: self })
    }
}

impl Drop for Grant {
    fn drop(&mut self) {
        match self.bytes as u64 {
            0 => {}
            bytes if self.is_oversize => self.account.credit_oversize(bytes),
            bytes => self.account.credit(bytes),
        }
    }
}

/// Bytes from the page pool, aligned to 8, with the grant that pays for them.
pub struct Page {
    // Fields drop in order, so the memory is free before its grant is.
    memory: PoolPage,
    grant: Grant,
}

impl Page {
    /// Frees the memory and keeps the grant.
    pub fn into_grant(self) -> Grant {
        self.grant
    }

    /// Parts the memory from its grant, which must be kept until the memory can be reclaimed.
    pub fn into_parts(self) -> (PoolPage, Grant) {
        (self.memory, self.grant)
    }
}

impl Deref for Page {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.memory
    }
}

impl DerefMut for Page {
    #[inline]
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.memory
    }
}

impl AsRef<[u8]> for Page {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Counts memory that is not a page as resident. Keep it beside what it pays for, and drop it after that.
#[must_use = "a charge ends when it is dropped"]
pub struct Charge {
    resident: Resident,
    grant: Grant,
}

impl Charge {
    /// Its size.
    pub fn bytes(&self) -> usize {
        self.grant.bytes
    }

    /// Gives back all but `bytes`.
    pub fn shrink_to(&mut self, bytes: usize) {
        let spare = self.grant.bytes.saturating_sub(bytes);
        self.resident.release(spare);
        drop(self.grant.split(spare));
    }

    /// Adds another charge from the same source: both from one reservation's need, or both from the allowance.
    pub fn merge(&mut self, other: Self) {
        self.grant.merge(other.grant);
        self.resident.merge(other.resident);
    }
}
