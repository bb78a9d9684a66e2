//! What each format's reader makes of its files, for the table that they are part of.

use std::sync::Arc;

use brimful_formats::{Cell, Column, Row, RowBuf, RowBuilder, WriteOptions};
use brimful_memory::Result;

use super::bookkeeping::Bookkeeping;
use crate::Rdd;
use crate::exec::Sink;

/// How many of a table's first rows are kept, and how many bytes of it are looked at for them.
pub(super) const FIRST_ROWS: usize = 1000;
pub(super) const FIRST_BYTES: usize = 128 << 10;

/// Neighbouring files of one format, as that format's reader has opened them.
pub(super) struct Opened {
    /// For each file, its columns. Files that have the same share them.
    pub columns: Vec<Arc<[Column]>>,
    /// With the file that each is from.
    pub first_rows: Vec<(usize, RowBuf)>,
    pub style: WriteOptions,
    pub rows: Box<MakeRows>,
}

/// Adds a file's columns to a list, in which they are shared with the last file's if they are the same.
pub(super) fn push_columns(list: &mut Vec<Arc<[Column]>>, own: &[Column], bookkeeping: &Bookkeeping) -> Result<()> {
    /// What a column takes besides its name, with its Parquet types if it has any.
    const PER_COLUMN: [usize; 2] = [80, 400];
    match list.last() {
        Some(last) if **last == *own => list.push(last.clone()),
        _ => {
            bookkeeping
                .add(own.iter().map(|column| column.name.len() + PER_COLUMN[usize::from(!column.is_text)]).sum())?;
            list.push(own.into());
        }
    }
    Ok(())
}

/// Makes the dataset, given how to arrange each file's rows and which of the table's columns are needed.
pub(super) type MakeRows = dyn Fn(Arc<[Arrangement]>, &[bool]) -> Rdd<Row> + Send + Sync;

/// How a file's row becomes the table's.
#[derive(Clone)]
pub(super) struct Arrangement {
    /// For each of the table's columns, the file's. `None` if they are the same.
    pub cells: Option<Arc<[Option<usize>]>>,
    /// The table's columns that come from `key=value` folders.
    pub constants: Vec<(usize, String)>,
}

impl Arrangement {
    #[inline(always)]
    pub fn pass(&self, row: &Row, builder: &mut RowBuilder, sink: Sink<'_, Row, ()>) -> Result<()> {
        let Some(cells) = &self.cells else { return sink(row, &()) };
        for (column, cell) in cells.iter().enumerate() {
            let constant = || self.constants.iter().find(|(at, _)| *at == column).map(|(_, value)| Cell::text(value));
            builder.push(cell.map(|i| row.cell(i)).or_else(constant).unwrap_or(Cell::ABSENT));
        }
        sink(builder.finish(), &())
    }
}
