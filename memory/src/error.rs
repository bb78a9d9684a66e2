//! The carrier of every crate's errors.
//!
//! Callbacks pass errors through lower layers, so there is one [`Error`] type. What it holds is a [`Cause`], which each
//! layer defines for the failures that it understands.

use std::error::Error as StdError;
use std::fmt;

/// A result whose error is Brimful's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any error that a user's closure may return.
pub type BoxError = Box<dyn StdError + Send + Sync>;

/// What failed, where, and what to do about it. [`Error::kind`] classifies it, and [`Error::cause`] has the details.
///
/// It is one pointer wide, because every record's way through a pipeline returns a `Result`.
pub struct Error(Box<Box<dyn Cause>>);

/// A layer's own account of a failure.
pub trait Cause: StdError + Send + Sync + 'static {
    /// The class that it belongs to.
    fn kind(&self) -> ErrorKind;
}

/// The classes of failure, by what a caller can do about them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting or an argument is not valid.
    Setting,
    /// Something indivisible does not fit in the budget.
    BudgetTooSmall,
    /// The operating system refused memory that the budget allows.
    Allocation,
    /// A file could not be read or written.
    Io,
    /// Spilled data did not come back as written, and could not be computed again.
    Damaged,
    /// Spilled data could not be written or read.
    Spill,
    /// A record at a known place in an input is not valid, or a closure failed on it.
    Input,
    /// Data is not what its format or its use requires.
    Data,
    /// A type's values cannot be stored and read back.
    Encoding,
    /// An action would bring more to the caller than the result limit allows.
    ResultTooLarge,
    /// The library was used in a way that cannot work.
    Misuse,
    /// A user's closure returned an error.
    User,
    /// A task panicked.
    Panic,
    /// The job was cancelled.
    Cancelled,
}

/// A failure that has nothing to it but its words.
#[derive(Debug, thiserror::Error)]
#[error("{1}")]
struct Message(ErrorKind, String);

impl Cause for Message {
    fn kind(&self) -> ErrorKind {
        self.0
    }
}

/// So that `?` works on it, in a function that returns a [`Result`].
impl Cause for std::io::Error {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Io
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UserError(#[source] BoxError);

impl Cause for UserError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::User
    }
}

impl Error {
    /// The class of this failure.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind()
    }

    /// The first error of type `C` in the chain of causes. That may be a layer's own, or one that a closure returned.
    ///
    /// ```
    /// let error = brimful_memory::Error::user("x".parse::<u8>().unwrap_err());
    /// assert!(error.cause::<std::num::ParseIntError>().is_some());
    /// ```
    pub fn cause<C: StdError + 'static>(&self) -> Option<&C> {
        let mut link: &dyn StdError = &**self.0;
        loop {
            if let Some(found) = link.downcast_ref() {
                return Some(found);
            }
            link = match link.downcast_ref::<Self>() {
                Some(inner) => &**inner.0,
                None => link.source()?,
            };
        }
    }

    /// An error of the kind [`ErrorKind::Setting`].
    pub fn setting(message: impl Into<String>) -> Self {
        Message(ErrorKind::Setting, message.into()).into()
    }

    /// An error of the kind [`ErrorKind::Data`]. A file source adds the file and the line.
    pub fn data(message: impl Into<String>) -> Self {
        Message(ErrorKind::Data, message.into()).into()
    }

    /// An error of the kind [`ErrorKind::Misuse`].
    pub fn misuse(message: impl Into<String>) -> Self {
        Message(ErrorKind::Misuse, message.into()).into()
    }

    /// Wraps a closure's error, unless it is one of Brimful's own.
    pub fn user(error: impl Into<BoxError>) -> Self {
        match error.into().downcast() {
            Ok(ours) => *ours,
            Err(other) => UserError(other).into(),
        }
    }
}

impl<C: Cause> From<C> for Error {
    #[cold]
    fn from(cause: C) -> Self {
        Self(Box::new(Box::new(cause)))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// Shows the message, since this is what a `main` that returns the error prints.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source()
    }
}
