//! Files as one table, matched by column name.

use std::collections::HashMap;
use std::sync::Arc;

use brimful_formats::value::{CellRules, Survey};
use brimful_formats::{Cell, Column, Columns, Format, FormatError, Place, ReadOptions};
use brimful_formats::{RowBuf, RowBuilder, WriteOptions};
use brimful_memory::Result;

use super::arrangement::{Arranged, Arrangement, arrange};
use super::files::File;
use super::opened::{FIRST_BYTES, FIRST_ROWS, Scan, Wanted};
use super::{IntoPaths, Pruning, Source, arrow, csv, json, lines};
use crate::api::Table;
use crate::batches::{Batches, Premise};
use crate::notes::{Note, Notes};
use crate::{Context, Rdd};

/// Files whose columns are known, and whose rows have not been read.
///
/// ```
/// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
/// # let path = folder.path().join("prices.csv");
/// # std::fs::write(&path, "Item;Price\npen;2\n").unwrap();
/// let table = ctx.table(&path, &Default::default())?;
/// let item = table.columns().find("item")?;
/// let items = table.all().rows.map(move |row| row.get(item).map(String::from));
/// assert_eq!(items.collect()?, [Some("pen".into())]);
/// # Ok::<(), brimful::Error>(())
/// ```
pub struct TableSource {
    pub(super) source: Source,
    pub(super) columns: Arc<Columns>,
    has_all_columns: bool,
    conflicts: HashMap<usize, FormatError>,
    parts: Vec<Part>,
    first_rows: Vec<RowBuf>,
    style: WriteOptions,
    rows: Option<u64>,
    pub(super) notes: Arc<Notes>,
}

/// Neighbouring files of one format.
struct Part {
    arrangements: Arc<[Arrangement]>,
    scan: Box<Scan>,
}

impl Context {
    /// Opens files as one table. See [`Source::table`].
    pub fn table(&self, paths: impl IntoPaths, options: &ReadOptions) -> Result<TableSource> {
        self.open(paths, options)?.table()
    }
}

impl Source {
    /// Reads the files' headers. JSON Lines is read once through, since any line may bring a new key.
    pub fn table(&self) -> Result<TableSource> {
        self.open_table(true)
    }

    /// The same without that pass, so that JSON Lines may have more columns after those that are known.
    pub fn table_from_start(&self) -> Result<TableSource> {
        // The columns of other formats and of folders would come after keys that are not known yet.
        let is_plain_json =
            |file: &File| Ok(file.partition.is_empty() && file.table_format(&self.options)? == Format::Jsonl);
        self.open_table(!self.files.iter().map(is_plain_json).collect::<Result<Vec<_>>>()?.iter().all(|&plain| plain))
    }

    fn open_table(&self, has_all_columns: bool) -> Result<TableSource> {
        self.for_table()?.table_of_files(has_all_columns)
    }

    /// The table of the files that are open.
    pub(super) fn table_of_files(&self, has_all_columns: bool) -> Result<TableSource> {
        self.table_after(&[], &Arc::default(), has_all_columns)
    }

    /// The same, whose first columns are the `known` ones.
    pub(super) fn table_after(
        &self,
        known: &[Column],
        notes: &Arc<Notes>,
        has_all_columns: bool,
    ) -> Result<TableSource> {
        let (source, passed_over) = self.without_notes();
        let source = source.rewritten()?.spooled(|file| {
            Ok(match file.table_format(&self.options)? {
                Format::Parquet | Format::Arrow => file.input.seekable_len().is_none(),
                format => format == Format::Jsonl && has_all_columns && file.input.size().is_none(),
            })
        })?;
        passed_over.iter().for_each(|name| notes.remark(format!("{name}: skipped, since it is no part of the table")));
        let files = source.files.iter().map(|file| Ok((file, file.table_format(&self.options)?)));
        let files = files.collect::<Result<Vec<_>>>()?;
        let mut opened = Vec::new();
        for alike in files.chunk_by(|a, b| a.1 == b.1) {
            let (files, format) = (Vec::from_iter(alike.iter().map(|(file, _)| *file)), alike[0].1);
            opened.push(match format {
                Format::Jsonl => json::open(&source, &files, has_all_columns)?,
                #[cfg(not(feature = "parquet"))]
                Format::Parquet => return Err(crate::error::no_parquet()),
                #[cfg(feature = "parquet")]
                Format::Parquet => super::parquet::open(&source, &files)?,
                Format::Csv | Format::Tsv => csv::open(&source, &files, format, notes)?,
                Format::Lines => lines::open(&source, &files)?,
                Format::Arrow => arrow::open(&source, &files)?,
            });
        }
        source.check_for_strays(&opened)?;
        let Arranged { columns, arrangements, conflicts } = arrange(&source, &opened, known)?;

        let style = opened.first().map_or(Format::Csv.into(), |part| part.style);
        let rows = opened.iter().try_fold(0u64, |sum, part| sum.checked_add(part.rows?));
        let mut arrangements = arrangements.into_iter();
        let mut builder = RowBuilder::default();
        let mut first_rows = Vec::new();
        let mut parts = Vec::new();
        for part in opened {
            let arrangements: Arc<[_]> = arrangements.by_ref().take(part.columns.len()).collect();
            let own = part.first_rows.iter().take(FIRST_ROWS - first_rows.len());
            first_rows.extend(own.map(|(file, row)| arrangements[*file].apply(row, &mut builder).to_owned()));
            parts.push(Part { arrangements, scan: part.scan });
        }
        Ok(TableSource {
            source,
            columns: columns.into(),
            has_all_columns,
            conflicts,
            parts,
            first_rows,
            style,
            rows,
            notes: notes.clone(),
        })
    }
}

impl TableSource {
    /// The columns.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// The same, to keep.
    pub fn shared_columns(&self) -> Arc<Columns> {
        self.columns.clone()
    }

    /// The size of its files, unless one is a pipe.
    pub fn bytes(&self) -> Option<u64> {
        self.source.listing.as_ref().map(|listing| listing.bytes()).or_else(|| self.opened_bytes())
    }

    fn opened_bytes(&self) -> Option<u64> {
        self.source.files.iter().map(|file| file.input.size()).sum()
    }

    /// How many rows it has, or for text a guess from the size of the first ones.
    pub fn estimated_rows(&self) -> u64 {
        let first_bytes: usize = self.first_rows.iter().map(|row| row.as_bytes().len()).sum();
        let row_bytes = (first_bytes / self.first_rows.len().max(1)).max(1) as u64;
        let bytes = self.bytes().unwrap_or(1 << 30);
        match (self.rows, self.opened_bytes()) {
            (Some(rows), Some(opened @ 1..)) => (u128::from(rows) * u128::from(bytes) / u128::from(opened)) as u64,
            _ => (bytes / row_bytes).max(self.first_rows.len() as u64),
        }
    }

    /// For each of some typed columns, its bounds in a few places of the first and the last file. They are a sample.
    #[cfg(feature = "parquet")]
    pub fn sampled_bounds(&self, columns: &[usize]) -> Result<Vec<Vec<brimful_formats::Bounds>>> {
        let mut sampled = Vec::from_iter(columns.iter().map(|_| Vec::new()));
        let ([part], Format::Parquet) = (&self.parts[..], self.style.format) else { return Ok(sampled) };
        let files = &self.source.files;
        for file in (0..files.len()).filter(|&file| !columns.is_empty() && (file == 0 || file + 1 == files.len())) {
            let stored = |column: usize| {
                Some((part.arrangements[file].own(column)?, self.columns[column].value_type()?.clone()))
            };
            let (numbers, wanted): (Vec<usize>, Vec<_>) =
                columns.iter().enumerate().filter_map(|(number, &column)| Some((number, stored(column)?))).unzip();
            let found = super::parquet::outer_bounds(&self.source, &files[file].input, &wanted)?;
            numbers.into_iter().zip(found).for_each(|(number, bounds)| sampled[number].extend(bounds));
        }
        Ok(sampled)
    }

    /// How its files are read.
    pub fn options(&self) -> &ReadOptions {
        &self.source.options
    }

    /// Whether no row has a column that it does not list. See [`Source::table_from_start`].
    pub fn has_all_columns(&self) -> bool {
        self.has_all_columns
    }

    /// The table with all its columns, if this one may lack some.
    pub fn completed(&self) -> Result<Option<Self>> {
        (!self.has_all_columns).then(|| self.source.table()).transpose()
    }

    /// The same without the pass, for a plan with a [`Premise`]. Its scans fail at a column that the first rows lack.
    pub fn presumed_complete(&self) -> Result<Option<Self>> {
        (!self.has_all_columns).then(|| Source { presumes_keys: true, ..self.source.clone() }.table()).transpose()
    }

    /// A premise of its rows, if they are text of which a scan passes over none, and if the job can start again.
    pub fn premise(&self) -> Option<Premise> {
        let Source { ctx, files, options, .. } = &self.source;
        let is_text = !self.style.format.is_typed() && self.columns.iter().all(|column| column.value_type().is_none());
        let is_read_whole = !options.skip_bad_rows && files.iter().all(|file| file.partition.is_empty());
        if is_text && is_read_whole { Premise::new(ctx) } else { None }
    }

    /// The table with copies of its pipes, if it has any, so that it can be read more than once.
    pub fn repeatable(&self) -> Result<Option<Self>> {
        let copied = || self.source.spooled(|file| Ok(file.input.size().is_none()))?.open_table(self.has_all_columns);
        (!self.source.is_repeatable()).then(copied).transpose()
    }

    /// Fails if files give a column types that have nothing in common. Its cells are then the values' spellings.
    pub fn check_type(&self, column: usize) -> Result<()> {
        self.conflicts.get(&column).map_or(Ok(()), |conflict| Err(conflict.clone().into()))
    }

    /// Up to a thousand rows from the start, for a look at the data, in which all but the `needed` cells may be absent.
    /// Reading them does not use up a pipe.
    pub fn first_rows(&self, needed: &[usize]) -> Result<Vec<RowBuf>> {
        if !self.style.format.is_typed() || needed.is_empty() {
            return Ok(self.first_rows.clone());
        }
        // Its pages may be large, so it takes a job to read them inside the budget.
        let table =
            self.table_of(needed.iter().copied(), |needed| self.scan(needed, Arc::new(Vec::new), FIRST_ROWS as u64));
        let short = table.rows.flat_map_with(RowBuilder::default, |builder, row, out| {
            row.cells().for_each(|cell| builder.push(if cell.text.len() > 100 { Cell::text("long") } else { cell }));
            out.push(builder.finish());
            Ok(())
        });
        Rdd(short.0.local()).take(FIRST_ROWS.min(FIRST_BYTES / (self.columns.len() + 1)))
    }

    /// How to write a file like the first one.
    pub fn style(&self) -> WriteOptions {
        self.style
    }

    /// The table.
    pub fn all(&self) -> Table {
        self.only(0..self.columns.len())
    }

    /// The table, in whose rows the cells of all but the `needed` columns may be absent, if that saves reading them.
    pub(super) fn only(&self, needed: impl IntoIterator<Item = usize>) -> Table {
        self.table_of(needed, |needed| self.batches(needed))
    }

    fn table_of(&self, needed: impl IntoIterator<Item = usize>, batches: impl FnOnce(&[usize]) -> Batches) -> Table {
        let width = self.columns.len();
        let needed = Vec::from_iter(needed.into_iter().filter(|&column| column < width));
        let mut batches = batches(&needed);
        // The rows of a scan have no cell where a column has values or is not read.
        let mut places = Vec::from_iter((0..width).map(|index| Place::Cell { array: 0, index, width }));
        needed.iter().zip(batches.places.drain(..)).for_each(|(&column, place)| places[column] = place);
        Table { columns: Columns::clone(&self.columns), rows: batches.with_places(places).rows() }
    }

    /// Notes the first file that lacks one of the `needed` columns, whose name may only be spelt in another way.
    fn note_lacking(&self, needed: &[usize]) {
        let files = self.source.files.iter().zip(self.parts.iter().flat_map(|part| &*part.arrangements));
        let mut files = files.filter(|(_, arrangement)| !arrangement.is_identity && !arrangement.is_empty());
        let lacking = files.find_map(|(file, arrangement)| {
            let lacks = |&&column: &&usize| arrangement.own(column).is_none() && arrangement.constant(column).is_none();
            Some((file.input.name(), &self.columns.get(*needed.iter().find(lacks)?)?.name))
        });
        if let Some((file, column)) = lacking {
            self.notes.remark(format!("{file} has no column {column:?}, so its values there are missing"));
        }
    }

    /// The batches, with a place for each of the `needed` columns.
    pub fn batches(&self, needed: &[usize]) -> Batches {
        self.pruned_batches(needed, Arc::new(Vec::new))
    }

    /// The same without the files and row groups that `pruning` rules out.
    pub fn pruned_batches(&self, needed: &[usize], pruning: Pruning) -> Batches {
        let opened = self.opened_batches(needed, pruning.clone());
        match &self.source.listing {
            Some(listing) => {
                Batches::new(self.listed_batches(listing, needed, pruning), opened.arrays(), opened.places)
            }
            None => opened,
        }
    }

    /// The columns that the first file has from its folders. Without a file, there are no others.
    pub(super) fn folder_columns(&self) -> Vec<usize> {
        let first = self.parts.first().and_then(|part| part.arrangements.first());
        (0..self.columns.len()).filter(|&column| first.is_none_or(|it| it.constant(column).is_some())).collect()
    }

    /// The batches of the files that are open.
    pub(super) fn opened_batches(&self, needed: &[usize], pruning: Pruning) -> Batches {
        self.scan(needed, pruning, self.source.most_rows)
    }

    /// The same, which may end once it has given `most_rows`.
    fn scan(&self, needed: &[usize], pruning: Pruning, most_rows: u64) -> Batches {
        self.note_lacking(needed);
        let mut distinct = needed.to_vec();
        distinct.sort_unstable();
        distinct.dedup();
        let value_type = |column: usize| self.columns[column].value_type().cloned();
        let typed = Vec::from_iter(distinct.iter().filter_map(|&column| Some((column, value_type(column)?))));
        distinct.retain(|&column| self.columns[column].value_type().is_none());
        let place = |&column: &usize| match typed.binary_search_by_key(&column, |(column, _)| *column) {
            Ok(number) => Place::Values(1 + number, typed[number].1.clone()),
            Err(_) => Place::Cell { array: 0, index: column, width: self.columns.len() },
        };
        let places = needed.iter().map(place).collect();
        let wanted = Arc::new(Wanted { cells: distinct, typed, pruning, most_rows });
        let mut scans = Vec::from_iter(self.parts.iter().map(|part| (part.scan)(part.arrangements.clone(), &wanted)));
        let all = if scans.len() == 1 { scans.remove(0) } else { self.source.ctx.union(scans) };
        Batches::new(all, 1 + wanted.typed.len(), places)
    }

    /// Looks at every cell of some columns, each with its rules. The table must be [`repeatable`](Self::repeatable).
    pub fn survey(&self, columns: &[usize], rules: &[CellRules]) -> Result<Vec<Survey>> {
        let name = format!("types of {columns:?} in {} with {:?}", self.source.name(), (self.options(), rules));
        self.extra_pass(|| self.source.ctx.find_once(&name, || self.batches(columns).local().survey(rules)))
    }

    /// Runs a `pass` over the table that is not the job's own, so that the [notes](Self::notes) count no row twice.
    pub fn extra_pass<T>(&self, pass: impl FnOnce() -> T) -> T {
        let irregular = *self.notes.irregular.lock();
        let outcome = pass();
        *self.notes.irregular.lock() = irregular;
        outcome
    }

    /// What reading has passed over or filled in so far.
    pub fn notes(&self) -> Vec<Note> {
        self.notes.list(&self.source.name())
    }
}
