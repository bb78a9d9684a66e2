//! What is known of a file once its start has been read.

use crate::{Delimiter, Framing};

/// How one file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// What separates cells.
    pub delimiter: Delimiter,
    /// Where its records end.
    pub framing: Framing,
}

/// All above a file's first row.
#[derive(Clone, Debug)]
pub struct CsvHead {
    /// How the file is written.
    pub dialect: Dialect,
    /// The columns' names. An empty file has none.
    pub names: Vec<String>,
    /// The offset of the first row.
    pub start: usize,
    /// The lines that were passed over as a title, counted from 1.
    pub titles: Vec<u64>,
    pub(super) width: usize,
    pub(super) ragged: bool,
    pub(super) keep_empty_rows: bool,
}
