//! A column that an operator reads.

use std::sync::Arc;

use brimful::table::{Column, Columns};

/// A column, or a member of the nested values in it. It is small, since a wide table has many.
#[derive(Clone)]
pub struct Operand {
    columns: Arc<Columns>,
    index: u32,
    member: Option<Arc<Member>>,
}

struct Member {
    path: Arc<[String]>,
    column: Column,
}

impl Operand {
    pub fn new(columns: &Arc<Columns>, index: usize) -> Self {
        Self { columns: columns.clone(), index: index as u32, member: None }
    }

    /// What `path` leads to in this column, under a name of its own.
    pub fn member(&self, name: &str, path: Arc<[String]>) -> Self {
        Self { member: Some(Member { path, column: Column::typed(name) }.into()), ..self.clone() }
    }

    /// The column that it is in.
    pub fn whole(&self) -> Self {
        Self { member: None, ..self.clone() }
    }

    /// `None` in a table that has no columns, and so no rows either.
    pub fn index(&self) -> Option<usize> {
        Some(self.index as usize).filter(|&index| index < self.columns.len())
    }

    pub fn path(&self) -> Option<&Arc<[String]>> {
        self.member.as_ref().map(|member| &member.path)
    }

    pub fn column(&self) -> &Column {
        self.member.as_ref().map_or_else(|| &self.columns[self.index as usize], |member| &member.column)
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.index, self.path()) == (other.index, other.path())
    }
}
