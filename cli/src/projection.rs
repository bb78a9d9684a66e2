//! Choosing columns.

use std::ops::Range;

use brimful::Rdd;
use brimful::table::{Cell, Row, RowBuilder};

/// Some of a row's cells, as runs of neighbours, each of which takes one copy.
#[derive(Clone)]
pub struct Projection(Vec<Range<usize>>);

impl Projection {
    pub fn new(columns: impl IntoIterator<Item = usize>) -> Self {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for column in columns {
            match runs.last_mut() {
                Some(run) if run.end == column => run.end += 1,
                _ => runs.push(column..column + 1),
            }
        }
        Self(runs)
    }

    fn keeps_all(&self, width: usize) -> bool {
        matches!(&self.0[..], [only] if *only == (0..width))
    }

    /// Adds the chosen cells of `row`, or a null for each.
    #[inline]
    pub fn append(&self, row: Option<&Row>, builder: &mut RowBuilder) {
        for run in &self.0 {
            match row {
                Some(row) => builder.extend_from(row, run.clone()),
                None => run.clone().for_each(|_| builder.push(Cell::NULL)),
            }
        }
    }

    /// The chosen cells of `row`, which is not copied if they are all.
    #[inline]
    pub fn of<'a>(&self, row: &'a Row, builder: &'a mut RowBuilder) -> &'a Row {
        if self.keeps_all(row.len()) {
            return row;
        }
        self.append(Some(row), builder);
        builder.finish()
    }

    /// The chosen cells of rows that have `width`.
    pub fn apply(self, rows: &Rdd<Row>, width: usize) -> Rdd<Row> {
        if self.keeps_all(width) {
            return rows.clone();
        }
        rows.flat_map_with(RowBuilder::default, move |builder, row, out| {
            out.push(self.of(row, builder));
            Ok(())
        })
    }
}

/// The columns that a step needs of a wider table, in the order in which they are first asked for.
#[derive(Default)]
pub struct Needed(pub Vec<usize>);

impl Needed {
    /// Where `column` is in a row of the needed ones.
    pub fn place(&mut self, column: usize) -> usize {
        self.0.iter().position(|&needed| needed == column).unwrap_or_else(|| {
            self.0.push(column);
            self.0.len() - 1
        })
    }
}
