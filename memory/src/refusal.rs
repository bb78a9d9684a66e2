//! Why a request for memory ends without it.

use std::io;

use crate::{ByteSize, Cause, ErrorKind};

/// The failures of the memory manager.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum MemoryError {
    /// Something indivisible does not fit in the budget.
    #[error("{what} needs {}, which a budget of {} cannot give; use a budget of {} or more",
        ByteSize(*needed), ByteSize(*budget), ByteSize(*enough))]
    BudgetTooSmall { what: String, needed: u64, budget: u64, enough: u64 },
    /// The operating system refused memory that the budget allows.
    #[error("the system refused {} of memory ({source}); use a smaller budget", ByteSize(*bytes))]
    Allocation { bytes: u64, source: io::Error },
    /// The task's job was cancelled.
    #[error("the job was cancelled")]
    Cancelled,
}

impl Cause for MemoryError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::BudgetTooSmall { .. } => ErrorKind::BudgetTooSmall,
            Self::Allocation { .. } => ErrorKind::Allocation,
            Self::Cancelled => ErrorKind::Cancelled,
        }
    }
}
