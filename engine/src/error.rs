//! The failures that only the engine can know of.

use brimful_memory::{ByteSize, Cause, ErrorKind};

/// Why a job failed, if no lower layer and no closure's own error is the cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum JobError {
    /// An action would bring more to the caller than the result limit allows.
    #[error("the result is over the limit of {}; stream it with `iter()`, save it to a file, or raise `result_limit`",
        ByteSize(*limit))]
    ResultTooLarge { limit: u64 },
    /// A task panicked with this message.
    #[error("a task panicked: {0}")]
    Panic(String),
}

impl Cause for JobError {
    fn kind(&self) -> ErrorKind {
        match self {
            Self::ResultTooLarge { .. } => ErrorKind::ResultTooLarge,
            Self::Panic(_) => ErrorKind::Panic,
        }
    }
}

#[cfg(not(feature = "parquet"))]
pub(crate) fn no_parquet() -> brimful_memory::Error {
    brimful_memory::Error::setting("this build has no Parquet; turn on the `parquet` feature")
}
