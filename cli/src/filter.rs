//! `--where`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use brimful::{Error, Result};

use crate::sheet::Sheet;
use crate::value::{Field, Test, unquote};

/// Longer operators come before those that they start with.
const OPERATORS: [(&str, &[Ordering]); 8] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("!=", &[Less, Greater]),
    ("<>", &[Less, Greater]),
    ("==", &[Equal]),
    ("=", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

/// A column's name may hold an operator too, so each is tried until what is before it names a column.
fn split<'a>(test: &'a str, sheet: &Sheet) -> Result<(Field, &'static [Ordering], &'a str)> {
    let mut failure = None;
    for (at, _) in test.char_indices() {
        let Some(&(operator, accepted)) = OPERATORS.iter().find(|(it, _)| test[at..].starts_with(it)) else { continue };
        match sheet.field(test[..at].trim()) {
            Ok(field) => return Ok((field, accepted, test[at + operator.len()..].trim())),
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    Err(failure.unwrap_or_else(|| Error::setting(format!("{test:?} is not 'COL OP VALUE', as 'price >= 10' is"))))
}

/// Refuses what would pass for text, but is likelier to be a second test or another column.
fn check_is_value(value: &str, field: &Field, sheet: &Sheet) -> Result<()> {
    let lower = value.to_ascii_lowercase();
    let mut tails = [" and ", " or ", "&&", "||"].iter().flat_map(|word| lower.match_indices(word));
    let mistake = if tails.any(|(at, word)| split(&value[at + word.len()..], sheet).is_ok()) {
        "--where takes one test; repeat it for \"and\""
    } else if value.starts_with(char::is_alphabetic) && sheet.columns.iter().any(|column| column.name == value) {
        "--where compares with a value, and not with another column"
    } else {
        return Ok(());
    };
    let is_one_text = unquote(value).is_some_and(|inner| !inner.contains(&value[..1]));
    if is_one_text || sheet.first_rows(&[Some(field.index)])?.iter().any(|row| row.cell(0).text == value.as_bytes()) {
        return Ok(());
    }
    Err(Error::setting(format!("{mistake}; if {value:?} is meant as text, put it in quotes")))
}

impl Test {
    pub fn parse(test: &str, sheet: &Sheet) -> Result<Self> {
        let (field, accepted, value) = split(test, sheet)?;
        check_is_value(value, &field, sheet)?;
        let is_ordering = accepted.contains(&Less) != accepted.contains(&Greater);
        Ok(Self { value: field.literal(value, is_ordering)?, field, accepted })
    }
}

impl Sheet {
    /// Keeps only the rows that pass `--where`.
    pub fn filtered(mut self, tests: &[String]) -> Result<Self> {
        self.tests = tests.iter().map(|test| Test::parse(test, &self)).collect::<Result<_>>()?;
        Ok(self)
    }
}
