//! `--where`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use brimful::table::Row;
use brimful::{Error, Result};

use crate::sheet::Sheet;
use crate::value::{Field, Literal};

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

#[derive(Clone)]
pub struct Test {
    field: Field,
    accepted: &'static [Ordering],
    value: Literal,
}

impl Test {
    /// A column's name may hold an operator too, so each is tried until what is before it names a column.
    pub fn parse(test: &str, sheet: &Sheet) -> Result<Self> {
        let mut failure = None;
        for (at, _) in test.char_indices() {
            let Some(&(operator, accepted)) = OPERATORS.iter().find(|(it, _)| test[at..].starts_with(it)) else {
                continue;
            };
            match sheet.field(test[..at].trim()) {
                Ok(field) => {
                    let is_ordering = accepted.contains(&Less) != accepted.contains(&Greater);
                    return Ok(Self {
                        value: field.literal(test[at + operator.len()..].trim(), is_ordering)?,
                        field,
                        accepted,
                    });
                }
                Err(error) => _ = failure.get_or_insert(error),
            }
        }
        Err(failure.unwrap_or_else(|| Error::setting(format!("{test:?} is not 'COL OP VALUE', as 'price >= 10' is"))))
    }

    pub fn column(&self) -> usize {
        self.field.index
    }

    pub fn passes(&self, row: &Row, scratch: &mut Vec<u8>) -> Result<bool> {
        Ok(self.field.compare(row, &self.value, scratch)?.is_some_and(|order| self.accepted.contains(&order)))
    }
}
