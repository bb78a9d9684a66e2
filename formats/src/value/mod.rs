//! What the text of a cell means: a number, a date, or the type that all cells of its column have.

mod parse;
mod survey;

pub use parse::{CellRules, CellType};
pub use survey::Survey;

pub use crate::scalar::{
    Date, DateOrder, Digits, POWERS, infinity, short_decimal, short_double, time_of_day, write_decimal,
};
