//! The batches of a file whose columns have types, as those of the table that it is part of.

use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, StringViewArray};
use brimful_formats::{Batch, Cell, Column, Input, RecordError, RowBuilder, RowsBuilder, Sieve, Spelling, ValueType};
use brimful_memory::{Charge, Result};

use super::ColumnTest;
use super::arrangement::Arrangement;
use super::opened::Wanted;
use crate::batches::arrays_need;
use crate::exec::{Sink, Task};
use crate::reject_log::{Reject, RejectLog};

/// Where a file has the values of one of the table's columns.
enum Origin<'a> {
    /// Among the arrays that are read.
    Array(usize, &'a ValueType),
    Folder(&'a str),
    Nowhere,
}

impl Wanted {
    /// The file's columns that are wanted, in ascending order.
    pub fn own_columns(&self, arrangement: &Arrangement) -> Vec<usize> {
        let wanted = self.cells.iter().chain(self.typed.iter().map(|(column, _)| column));
        let mut own = Vec::from_iter(wanted.filter_map(|&column| arrangement.own(column)));
        own.sort_unstable();
        own
    }

    /// Applies the `tests` to batches of those columns.
    pub fn sieve<'a>(&'a self, arrangement: &Arrangement, tests: &'a [Box<dyn ColumnTest>]) -> Sieve<'a> {
        let own = self.own_columns(arrangement);
        let mut sieve = Sieve::default();
        for (column, value_type) in &self.typed {
            let tests = Vec::from_iter(tests.iter().filter(|test| test.column() == *column));
            let Some(stored) = arrangement.own(*column).filter(|_| !tests.is_empty()) else { continue };
            sieve.add(own.partition_point(|&other| other < stored), move |values| {
                let values = value_type.adopt(values).ok()?;
                tests.iter().filter_map(|test| test.passing(&values)).reduce(|a, b| &a & &b)
            });
        }
        sieve
    }
}

/// One task's way from batches of a file's [`own_columns`](Wanted::own_columns) to the scan's.
pub(super) struct TypedRows<'a> {
    task: &'a Task<'a>,
    input: &'a Input,
    rejects: &'a RejectLog,
    width: usize,
    cells: Vec<(usize, Origin<'a>)>,
    /// Each with the array for all rows, if the file has none.
    typed: Vec<(Origin<'a>, &'a ValueType, Option<ArrayRef>)>,
    most_rows: usize,
    /// How many rows of the file come before those that the origins of the batches count.
    pub before: u64,
    /// The bytes that the batches so far stood for.
    pub bytes: u64,
    _arrays: Charge,
}

impl<'a> TypedRows<'a> {
    /// It reserves an [`arrays_need`] for the typed columns.
    pub fn new(
        task: &'a Task<'a>,
        (input, columns): (&'a Input, &'a [Column]),
        (wanted, arrangement): (&'a Wanted, &'a Arrangement),
        rejects: &'a RejectLog,
    ) -> Result<Self> {
        let own = wanted.own_columns(arrangement);
        let origin = |column: usize| {
            let array =
                arrangement.own(column).and_then(|it| Some((own.binary_search(&it).ok()?, columns[it].value_type()?)));
            match (array, arrangement.constant(column)) {
                (Some((array, own)), _) => Origin::Array(array, own),
                (None, Some(value)) if !value.is_empty() => Origin::Folder(value),
                _ => Origin::Nowhere,
            }
        };
        let need = arrays_need(wanted.typed.len());
        let _arrays = task.memory.charge(need)?;
        let cells = wanted.cells.iter().map(|&column| (column, origin(column))).collect();
        // The columns that the file lacks would make a batch larger than it was planned.
        let lacking = wanted.typed.iter().filter(|(column, _)| !matches!(origin(*column), Origin::Array(..))).count();
        let most_rows = (task.memory.sizing().batch() / size_of::<u128>() / lacking.max(1)).clamp(16, Batch::MOST_ROWS);
        let mut typed = Vec::new();
        for (column, value_type) in &wanted.typed {
            let constant = match origin(*column) {
                Origin::Array(..) => None,
                Origin::Nowhere => Some(value_type.nulls(most_rows)),
                Origin::Folder(value) => {
                    let one = value_type.adopt(&(Arc::new(StringViewArray::from(vec![value])) as ArrayRef))?;
                    Some(value_type.repeat(&one, most_rows)?)
                }
            };
            typed.push((origin(*column), value_type, constant));
        }
        Ok(Self {
            task,
            input,
            rejects,
            width: arrangement.width(),
            cells,
            typed,
            most_rows,
            before: 0,
            bytes: 0,
            _arrays,
        })
    }

    /// Passes on a batch from a [`Sieve`], which stands for so many `bytes`.
    pub fn push(&mut self, batch: &Batch, bytes: usize, sink: Sink<'_, Batch, ()>) -> Result<()> {
        self.bytes += bytes as u64;
        batch.each_slice(self.most_rows, |batch| {
            let mut arrays = vec![spell(batch, &self.cells, self.width)?];
            for (origin, value_type, constant) in &self.typed {
                arrays.extend(constant.as_ref().map(|constant| constant.slice(0, batch.len)));
                if let Origin::Array(array, _) = origin {
                    arrays.push(value_type.adopt(&batch.arrays[*array])?);
                }
            }
            let batch = batch.with_arrays(arrays);
            let line = |row: u32| self.before + u64::from(row) + 1;
            sink(&batch, &()).map_err(|error| match batch.blamed().filter(|_| RecordError::applies_to(&error)) {
                Some(row) => RecordError::at(self.input.name(), line(row), error),
                None => error,
            })?;
            let reject =
                |(row, reason)| Reject { file: self.input.name(), line: line(row), reason, text: String::new() };
            self.rejects.add(self.task, self.task.rejected.take().into_iter().map(reject))
        })
    }
}

/// Lends the rows in bounded batches. A row may stand for far more than it holds, so it gets its room before anything
/// copies it.
pub(super) fn each_bounded(
    task: &Task<'_>,
    batch: &Batch,
    visit: &mut dyn FnMut(&Batch, usize) -> Result<()>,
) -> Result<()> {
    let sizing = task.memory.sizing();
    batch.each_bounded(sizing.batch(), &mut |batch, bytes| {
        if bytes > sizing.largest_record {
            return Err(sizing.too_small("one row of a file", bytes, sizing.largest_record / 2));
        }
        task.memory.allow_record(bytes)?;
        visit(batch, bytes)
    })
}

/// The rows for the table's columns that have `cells`, since they are text in other files or have no common type.
fn spell<'a>(batch: &'a Batch, cells: &[(usize, Origin<'a>)], width: usize) -> Result<ArrayRef> {
    if cells.is_empty() {
        return Ok(Arc::new(NullArray::new(batch.len)));
    }
    let spelling = |(_, origin): &(usize, Origin<'a>)| match *origin {
        Origin::Array(array, own) => Spelling::new(own, &batch.arrays[array]).map(Some),
        _ => Ok(None),
    };
    let spellings = cells.iter().map(spelling).collect::<Result<Vec<_>>>()?;
    let (mut rows, mut builder) = (RowsBuilder::default(), RowBuilder::default());
    for row in 0..batch.len {
        for ((column, origin), spelling) in cells.iter().zip(&spellings) {
            if let Some(spelling) = spelling {
                builder.skip_to(*column);
                spelling.push(row, &mut builder)?;
            } else if let Origin::Folder(value) = origin {
                builder.skip_to(*column);
                builder.push(Cell::text(*value));
            }
        }
        builder.skip_to(width);
        rows.push(builder.finish().as_bytes());
    }
    Ok(rows.finish())
}
