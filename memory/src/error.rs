//! The one error type that all of Brimful's crates return.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use crate::ByteSize;

/// A result whose error is Brimful's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a user's closure may return.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What failed, where, and what to do about it. Match on [`Error::kind`].
///
/// It is one pointer wide, because every record's way through a pipeline returns a `Result`.
pub struct Error(Box<ErrorKind>);

/// The kinds of failure.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum ErrorKind {
    /// A setting or an argument is not valid.
    #[error("{0}")]
    Setting(String),
    /// Something indivisible does not fit in the budget.
    #[error("{what} needs {}, which a budget of {} cannot give; use a budget of {} or more",
        ByteSize(*needed), ByteSize(*budget), ByteSize(*enough))]
    BudgetTooSmall { what: String, needed: u64, budget: u64, enough: u64 },
    /// The operating system refused memory that the budget allows.
    #[error("the system refused {} of memory ({source}); use a smaller budget", ByteSize(*bytes))]
    Allocation { bytes: u64, source: io::Error },
    /// A file could not be read or written.
    #[error("cannot {action} {}: {source}", path.display())]
    Io { action: &'static str, path: PathBuf, source: io::Error },
    /// Spilled data did not come back as written, and could not be computed again.
    #[error("a block came back damaged from {}; check that disk, or choose another spill folder", folder.display())]
    Damaged { folder: PathBuf },
    /// Spilled data could not be written or read.
    #[error("cannot spill to {}: {source}; choose a spill folder with more room", folder.display())]
    Spill { folder: PathBuf, source: io::Error },
    /// A record of an input is not valid, or a closure failed on it.
    #[error("{file}, line {line}: {source}")]
    Input { file: String, line: u64, source: Error },
    /// Data is not what its format or its use requires.
    #[error("{0}")]
    Data(String),
    /// A type's values cannot be stored and read back.
    #[error("cannot store a {type_name}: {reason}")]
    Encoding { type_name: &'static str, reason: String },
    /// An action would bring more to the caller than the result limit allows.
    #[error("the result is over the limit of {}; stream it with `iter()`, save it to a file, or raise `result_limit`",
        ByteSize(*limit))]
    ResultTooLarge { limit: u64 },
    /// The library was used in a way that cannot work.
    #[error("{0}")]
    Misuse(String),
    /// A user's closure returned this error.
    #[error(transparent)]
    User(BoxError),
    /// A task panicked with this message.
    #[error("a task panicked: {0}")]
    Panic(String),
    /// The job was cancelled.
    #[error("the job was cancelled")]
    Cancelled,
}

impl Error {
    /// What kind of failure this is.
    pub fn kind(&self) -> &ErrorKind {
        &self.0
    }

    /// An [`ErrorKind::Setting`].
    pub fn setting(message: impl Into<String>) -> Self {
        ErrorKind::Setting(message.into()).into()
    }

    /// An [`ErrorKind::Data`]. A file source adds the file and the line.
    pub fn data(message: impl Into<String>) -> Self {
        ErrorKind::Data(message.into()).into()
    }

    /// An [`ErrorKind::Io`].
    pub fn io(action: &'static str, path: impl AsRef<Path>, source: io::Error) -> Self {
        ErrorKind::Io { action, path: path.as_ref().into(), source }.into()
    }

    /// Wraps a closure's error, unless it is one of Brimful's own.
    pub fn user(error: impl Into<BoxError>) -> Self {
        error.into().downcast().map_or_else(|other| ErrorKind::User(other).into(), |ours| *ours)
    }

    /// Whether one record is at fault, so that its place in the input is worth naming.
    pub fn blames_record(&self) -> bool {
        matches!(self.kind(), ErrorKind::Data(_) | ErrorKind::User(_) | ErrorKind::BudgetTooSmall { .. })
    }

    /// Adds the place of the record at fault.
    pub fn at(self, file: impl Into<String>, line: u64) -> Self {
        ErrorKind::Input { file: file.into(), line, source: self }.into()
    }
}

impl From<ErrorKind> for Error {
    #[cold]
    fn from(kind: ErrorKind) -> Self {
        Self(Box::new(kind))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Shows the message, since this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source()
    }
}
