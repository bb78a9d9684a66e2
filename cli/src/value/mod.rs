//! What a cell means. A cell keeps its text, and is read as a number or a date only to compare or add it.

mod date;
mod digits;
mod exact;
mod field;
mod notation;

pub use digits::{Digits, plain_number};
pub use exact::{Exact, write_double};
pub use field::{Field, Literal, Modifiers, Order, write_equality_key};
pub use notation::Conventions;
