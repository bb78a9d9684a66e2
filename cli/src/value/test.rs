//! A comparison of a column with a value.

use std::cmp::Ordering;

use brimful::Result;
use brimful::table::Row;

use super::{Field, Literal};

#[derive(Clone)]
pub struct Test {
    pub field: Field,
    pub accepted: &'static [Ordering],
    pub value: Literal,
}

impl Test {
    pub fn column(&self) -> usize {
        self.field.index
    }

    pub fn passes(&self, row: &Row, scratch: &mut Vec<u8>) -> Result<bool> {
        Ok(self.field.compare(row, &self.value, scratch)?.is_some_and(|order| self.accepted.contains(&order)))
    }
}
