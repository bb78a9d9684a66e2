//! What can go wrong with a file, and where.

use std::io;
use std::path::{Path, PathBuf};

use brimful_memory::{ByteSize, Cause, Error, ErrorKind};

/// A file could not be read or written.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {source}", path.display())]
pub struct FileError {
    /// What was tried, such as "read".
    pub action: &'static str,
    /// The file, or a name for what has no path.
    pub path: PathBuf,
    /// Why it failed.
    pub source: io::Error,
}

impl Cause for FileError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Io
    }
}

/// A [`FileError`].
pub fn file_error(action: &'static str, path: impl AsRef<Path>, source: io::Error) -> Error {
    FileError { action, path: path.as_ref().into(), source }.into()
}

/// A record of an input is not valid, or a closure failed on it.
#[derive(Debug, thiserror::Error)]
#[error("{file}, line {line}: {source}")]
pub struct RecordError {
    /// The input's name.
    pub file: String,
    /// The line on which the record starts, or its row in a Parquet file, from 1.
    pub line: u64,
    /// What was wrong.
    pub source: Error,
}

impl Cause for RecordError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Input
    }
}

impl RecordError {
    /// Whether one record is at fault, so that its place in the input is worth naming.
    pub fn applies_to(error: &Error) -> bool {
        matches!(error.kind(), ErrorKind::Data | ErrorKind::User | ErrorKind::BudgetTooSmall)
    }

    /// Adds the place of the record at fault.
    pub fn at(file: impl Into<String>, line: u64, source: Error) -> Error {
        Self { file: file.into(), line, source }.into()
    }
}

/// Text that does not follow its format, where one of the options for reading may be the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what the variant and its fields mean")]
pub enum FormatError {
    #[error("a quote is never closed; close it, or read quotes as text")]
    UnclosedQuote,
    #[error("a quote is not closed within {}; close it, use a larger budget, or read quotes as text", ByteSize(*limit))]
    LongQuote { limit: u64 },
    #[error("a quoted cell goes on after its closing quote; double the quotes inside a cell, or read quotes as text")]
    TextAfterQuote,
    #[error(
        "this row has more cells than the {width} of the first; quote cells that hold the delimiter, skip the lines \
         above the header, or drop extra cells"
    )]
    ExtraCells { width: usize },
    #[error("the delimiter could be {0:?} or {1:?}; name it")]
    AmbiguousDelimiter(char, char),
    #[error("the header holds zero bytes; if this is UTF-16 text, name that encoding")]
    ZeroInHeader,
    #[error("byte 0x{0:02X} is not UTF-8; name the file's encoding")]
    NotUtf8(u8),
    #[error("a table may have {most} columns at most; read this one as lines")]
    TooManyColumns { most: usize },
    #[error("column {column:?} is {} in {} and {} in {}; read it as text", types[0], files[0], types[1], files[1])]
    TypeConflict { column: String, types: [String; 2], files: [String; 2] },
    #[error("column {column:?} holds {cell:?}, which is no {expected}; give it another type, or list that as missing")]
    NotOfType { column: String, cell: String, expected: String },
}

impl Cause for FormatError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Data
    }
}

/// An error of an Arrow kernel, which only the data can have caused.
pub fn arrow_error(error: arrow_schema::ArrowError) -> Error {
    Error::data(error.to_string())
}
