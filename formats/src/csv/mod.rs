//! Delimited text.

mod parser;
mod sniff;

pub use parser::{CsvParser, Irregular};
pub use sniff::CsvHead;

use crate::{Delimiter, Framing};

/// How one file is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Dialect {
    /// What separates cells.
    pub delimiter: Delimiter,
    /// Where its records end.
    pub framing: Framing,
}
