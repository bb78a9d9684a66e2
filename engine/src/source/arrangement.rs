//! How the columns of each file, and those of its `key=value` folders, stand among the table's.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use brimful_formats::value::{CellRules, CellType, Survey};
use brimful_formats::{Cell, Class, Column, ColumnUnion, Columns, Format, FormatError, Row, RowBuilder, ValueType};
use brimful_memory::{Error, Result};

use super::Source;
use super::opened::Opened;

/// How a file's row becomes the table's.
#[derive(Clone)]
pub(super) struct Arrangement {
    /// Neighbouring columns of the file, after the table's column that the first of them is, in the order of those.
    stretches: Arc<[(usize, Range<usize>)]>,
    /// The table's columns that come from folders, in order.
    constants: Vec<(usize, String)>,
    /// The table's columns in which this file's empty cells must become nulls, since others have empty strings there.
    nullified: Arc<[usize]>,
    width: usize,
    pub is_identity: bool,
}

impl Arrangement {
    /// The file's column that is the table's `column`.
    pub fn own(&self, column: usize) -> Option<usize> {
        let (first, own) = self.stretches[..self.stretches.partition_point(|(first, _)| *first <= column)].last()?;
        own.clone().nth(column - first)
    }

    /// Whether the file has no columns, and so no rows.
    pub fn is_empty(&self) -> bool {
        self.stretches.is_empty()
    }

    /// The value that a folder gives a column. It is empty for a null.
    pub fn constant(&self, column: usize) -> Option<&str> {
        self.constants.iter().find(|(own, _)| *own == column).map(|(_, value)| &**value)
    }

    /// The number of the table's columns.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The table's row for one of the file's.
    #[inline(always)]
    pub fn apply<'a>(&self, row: &'a Row, builder: &'a mut RowBuilder) -> &'a Row {
        if self.is_identity { row } else { self.rebuild(row, builder) }
    }

    fn rebuild<'a>(&self, row: &Row, builder: &'a mut RowBuilder) -> &'a Row {
        let mut constants = self.constants.iter().peekable();
        for (first, own) in self.stretches.iter().chain([&(self.width, 0..0)]) {
            while let Some((column, value)) = constants.next_if(|(column, _)| column < first) {
                builder.skip_to(*column);
                builder.push(Cell::text(value));
            }
            builder.skip_to(*first);
            if self.nullified.is_empty() {
                builder.extend_from(row, own.clone());
                continue;
            }
            for (column, cell) in (*first..).zip(own.clone().map(|own| row.cell(own))) {
                let is_null = cell.text.is_empty() && self.nullified.binary_search(&column).is_ok();
                builder.push(if is_null { Cell::NULL } else { cell });
            }
        }
        builder.finish()
    }
}

pub(super) struct Arranged {
    /// Those of all files, and then those of their folders.
    pub columns: Columns,
    /// One for each file.
    pub arrangements: Vec<Arrangement>,
    pub conflicts: HashMap<usize, FormatError>,
}

/// The table starts with the `known` columns.
pub(super) fn arrange(source: &Source, opened: &[Opened], known: &[Column]) -> Result<Arranged> {
    let own = Vec::from_iter(opened.iter().flat_map(|part| &part.columns));
    let alike = Vec::from_iter(own.chunk_by(|a, b| Arc::ptr_eq(a, b)));
    let mut union = ColumnUnion::default();
    union.add(known)?;
    let places = alike.iter().map(|files| union.add(files[0])).collect::<Result<Vec<_>>>()?;
    let is_typed = match source.rehearsed() {
        Some(listing) => Format::of_path(&listing.first().path).is_some_and(Format::is_typed),
        None => opened.iter().all(|part| part.style.format.is_typed()),
    };
    let constants = add_folders(source, &own, is_typed, &mut union)?;
    let columns = union.columns;

    let mut constants = constants.into_iter();
    let mut arrangements = Vec::new();
    let mut conflicts = HashMap::new();
    let mut first_seen = HashMap::new();
    for (files, places) in alike.iter().zip(places) {
        let mut pairs = Vec::from_iter(places.into_iter().zip(0..));
        pairs.sort_unstable();
        let stretches =
            pairs.chunk_by(|a, b| (a.0 + 1, a.1 + 1) == *b).map(|run| (run[0].0, run[0].1..run[0].1 + run.len()));
        let stretches: Arc<[_]> = stretches.collect();
        source.bookkeeping.add(size_of_val(&*stretches))?;
        let nullified = pairs.iter().filter(|&&(column, own)| files[0][own].is_text && !columns[column].is_text);
        let nullified: Arc<[usize]> = nullified.map(|(column, _)| *column).collect();
        let is_identity = nullified.is_empty() && *stretches == [(0, 0..columns.len())];

        let file = arrangements.len();
        for &(column, own) in pairs.iter().filter(|(column, _)| columns[*column].value_type().is_none()) {
            let own = (file, &files[0][own]);
            let first = *first_seen.entry(column).or_insert(own);
            conflicts.extend(conflict(source, [first, own]).map(|conflict| (column, conflict)));
        }
        for constants in constants.by_ref().take(files.len()) {
            let (stretches, nullified) = (stretches.clone(), nullified.clone());
            arrangements.push(Arrangement { stretches, constants, nullified, width: columns.len(), is_identity });
        }
    }
    Ok(Arranged { columns, arrangements, conflicts })
}

/// Two kinds of numbers, of instants or of nested values are no conflict. As cells, they all keep what they mean.
fn conflict(source: &Source, [(first_file, first), (file, other)]: [(usize, &Column); 2]) -> Option<FormatError> {
    let types = [first.value_type()?, other.value_type()?];
    let are_both = |is: fn(&ValueType) -> bool| types.into_iter().all(is);
    let are_akin = are_both(|it| it.array_type().is_numeric())
        || are_both(|it| matches!(it.class(), Class::Instant(_)))
        || are_both(|it| it.array_type().is_nested())
        || types.iter().any(|it| it.class() == Class::Json);
    (!are_akin && first.widened(other).value_type().is_none()).then(|| FormatError::TypeConflict {
        column: first.name.clone(),
        types: types.map(ToString::to_string),
        files: [first_file, file].map(|file| source.files[file].input.name()),
    })
}

/// Adds the columns of folders, and returns their values for each file. Beside typed columns they are typed too, as
/// far as that keeps their spelling.
fn add_folders(
    source: &Source,
    own: &[&Arc<[Column]>],
    is_typed: bool,
    union: &mut ColumnUnion,
) -> Result<Vec<Vec<(usize, String)>>> {
    let rules = CellRules::of_text(None);
    let file_column = source.options.file_column.as_deref();
    let mut surveys: HashMap<&str, Survey> = HashMap::new();
    let listed = source.listing.iter().flat_map(|listing| &listing.files).flat_map(|(file, _)| &file.partition);
    for (key, value) in source.files.iter().flat_map(|file| &file.partition).chain(listed) {
        let is_usual = !value.contains(['/', ' ']) && (value.len() == 10 || !value.chars().skip(1).any(|c| c == '-'));
        surveys.entry(key).or_default().add(Cell::text(if is_usual { value.as_str() } else { "text" }), &rules);
    }
    let column = |key: &str| match surveys[key].cell_type(&rules) {
        _ if !is_typed => Column::text(key),
        kept @ (CellType::Integer | CellType::Date(_)) if Some(key) != file_column => kept.column(key),
        _ => CellType::Text.column(key),
    };
    if let Some(listing) = source.rehearsed() {
        union.add(&Vec::from_iter(listing.first().partition.iter().map(|(key, _)| column(key))))?;
    }
    let constants = source.files.iter().zip(own).map(|(file, own)| {
        let is_new = |key: &str| own.iter().all(|column| !column.name.eq_ignore_ascii_case(key));
        if let Some(name) = file_column.filter(|name| !is_new(name)) {
            let file = file.input.name();
            return Err(Error::setting(format!(
                "{file} has a column {name:?} already; give the file column another name"
            )));
        }
        let folders = file.partition.iter().filter(|(key, _)| is_new(key));
        let places = union.add(&Vec::from_iter(folders.clone().map(|(key, _)| column(key))))?;
        let mut constants = Vec::from_iter(places.into_iter().zip(folders.map(|(_, value)| value.clone())));
        constants.sort();
        Ok(constants)
    });
    constants.collect()
}
