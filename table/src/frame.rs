//! The public face of a plan. Each operator adds its own methods.

use std::fmt;
use std::sync::Arc;

use brimful::Result;
use brimful::table::{Columns, Note, WriteOptions};

use crate::plan::Plan;

/// A lazy table. Nothing but headers and first rows is read until it is saved or its batches are asked for.
///
/// Where a method takes columns, each string may be a comma-separated list. A column is named by its header, by its
/// position from 1, or by a path such as `route.origin`, and may have modifiers such as `:desc` or `:nocase`.
#[derive(Clone)]
pub struct DataFrame {
    pub(crate) plan: Plan,
    pub(crate) style: WriteOptions,
}

impl DataFrame {
    pub(crate) fn with(&self, plan: Plan) -> Self {
        Self { plan, style: self.style }
    }

    /// The columns. For JSON Lines, finding them takes a pass over the input.
    pub fn columns(&self) -> Result<Arc<Columns>> {
        self.plan.columns(true)
    }

    /// The number of rows. Only the columns that decide it are read.
    pub fn count(&self) -> Result<u64> {
        self.plan.batches([])?.rdd().map(|batch| batch.len as u64).sum()
    }

    /// How to write a file like the first input, with its delimiter and its decimal mark.
    pub fn style(&self) -> WriteOptions {
        self.style
    }

    /// What the jobs so far have passed over or filled in, and what else the user may want to know of their result.
    pub fn notes(&self) -> Vec<Note> {
        self.plan.notes()
    }
}

impl fmt::Debug for DataFrame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let columns = self.plan.columns(false).unwrap_or_default();
        let names = Vec::from_iter(columns.iter().map(|column| &column.name));
        f.debug_struct("DataFrame").field("columns", &names).finish_non_exhaustive()
    }
}
