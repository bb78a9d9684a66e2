//! What the text of a cell means: a number, a date, or the type that all cells of its column have.

mod date;
mod decimal;
mod digits;
mod parse;
mod survey;

pub use date::{Date, DateOrder, time_of_day};
pub(crate) use decimal::quick_decimal;
pub use decimal::{POWERS, infinity, short_decimal, short_double, write_decimal};
pub use digits::Digits;
pub use parse::{CellRules, CellType};
pub use survey::Survey;
