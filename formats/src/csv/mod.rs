//! Delimited text.

mod head;
mod parser;
mod sniff;

pub use head::{CsvHead, Dialect};
pub use parser::{CsvParser, Irregular};
