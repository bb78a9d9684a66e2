//! The text of one number or date.

mod date;
mod decimal;
mod digits;
pub(crate) mod spell;

pub use date::{Date, DateOrder, time_of_day};
pub use decimal::{POWERS, infinity, short_decimal, short_double, write_decimal};
pub(crate) use decimal::{quick_decimal, quick_digits};
pub use digits::Digits;

/// Whether a cell is one of the words that stand for a missing number: `NA`, `N/A`, `NaN`, `NULL` or `\N`, in any case.
pub fn is_missing_word(text: &[u8]) -> bool {
    ["NA", "N/A", "NaN", "NULL", r"\N"].iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text.trim_ascii()))
}

/// Whether a text is one of those that the user has listed as `nulls`.
#[inline(always)]
pub fn is_listed(nulls: &[String], text: &[u8]) -> bool {
    nulls.iter().any(|null| null.as_bytes() == text)
}
