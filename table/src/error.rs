//! Cells that cannot be used as they stand.

use brimful::ErrorKind;
use brimful::cause::Cause;

/// A cell that cannot be compared or added without a guess, where one of the options for reading is the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what the variant and its fields mean")]
pub enum ValueError {
    #[error("column {column:?} holds {what}; name the decimal mark, or use {column}:text")]
    UnsureMark { column: String, what: String },
    #[error("column {column:?} holds {cell:?}, which is no number; if it means that there is none, list it as missing")]
    NotNumber { column: String, cell: String },
    #[error(
        "column {column:?} holds {cell:?}, which is no date in that order; check :dmy and :mdy, or list it as missing"
    )]
    NotDate { column: String, cell: String },
}

impl Cause for ValueError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Data
    }
}

/// The start of a cell, for a message.
pub(crate) fn shown(text: &[u8]) -> String {
    bstr::ByteSlice::chars(text).take(60).collect()
}
