//! The first cells of a column.

use std::sync::Arc;

use brimful::batch::value::{CellRules, Survey};
use brimful::table::{Cell, RowBuf};

use super::Conventions;

/// The first cells of a column, by which its text is judged.
#[derive(Default)]
pub struct Sample {
    /// Rows of one cell.
    pub rows: Vec<RowBuf>,
    /// Which of them pass the plan's tests, if that is known.
    pub kept: Option<Arc<[bool]>>,
    pub conventions: Arc<Conventions>,
}

impl Sample {
    pub fn new(rows: Vec<RowBuf>, conventions: Arc<Conventions>) -> Self {
        Self { rows, kept: None, conventions }
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'_>> + Clone {
        self.rows.iter().map(|row| row.cell(0))
    }

    pub fn survey(&self, rules: &CellRules) -> Survey {
        let mut survey = Survey::default();
        self.cells().for_each(|cell| survey.add(cell, rules));
        survey
    }

    /// Those of the rows that pass the plan's tests, or all if none does.
    pub fn kept_cells(&self) -> impl Iterator<Item = Cell<'_>> + Clone {
        let kept = self.kept.as_deref().filter(|kept| kept.contains(&true)).unwrap_or_default();
        self.cells().enumerate().filter(move |(row, _)| kept.get(*row) != Some(&false)).map(|(_, cell)| cell)
    }
}
