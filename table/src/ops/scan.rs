//! Files as the start of a plan.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow_buffer::BooleanBuffer;
use brimful::batch::value::{CellRules, CellType, Survey};
use brimful::batch::{Batches, Cells, Place};
use brimful::table::{Column, Columns, Note, ReadOptions, RowBuf, RowBuilder, Source, TableSource, WriteOptions};
use brimful::{Context, Error, IntoPaths, Result};
use parking_lot::Mutex;

use crate::DataFrame;
use crate::names::parse_list;
use crate::plan::{Plan, Sample};
use crate::pruning::Hint;
use crate::value::{Conventions, Notation};

/// What the text of cells means. By default, all is taken from the cells.
#[derive(Clone, Debug, Default)]
pub struct ScanOptions {
    /// The decimal mark, `.` or `,`.
    pub decimal: Option<u8>,
    /// Lists of `COL:TYPE`, where a [`CellType`] is named as in `price:decimal(12,2)`. A plain `text` keeps all other
    /// text from getting a type on its way to Parquet or JSON.
    pub types: Vec<String>,
}

pub struct Scan {
    /// It is replaced when more of it must be known, or when a pipe must be kept.
    table: Mutex<Arc<TableSource>>,
    columns: Mutex<Arc<Columns>>,
    first_rows: Vec<RowBuf>,
    pub conventions: Arc<Conventions>,
    declared: HashMap<usize, CellType>,
    pub keeps_text: bool,
}

impl DataFrame {
    /// The table in CSV, TSV, JSON, Parquet or Arrow IPC files. A folder means the files below it.
    pub fn read(ctx: &Context, paths: impl IntoPaths) -> Result<Self> {
        Self::scan(&ctx.open(paths, &ReadOptions::default())?, &ScanOptions::default())
    }

    /// The same with options: those that [`Context::open`] took for the files, and these for their cells.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let path = folder.path().join("codes.csv");
    /// # std::fs::write(&path, "code\n007\n-\n").unwrap();
    /// use brimful::table::ReadOptions;
    /// use brimful_table::{DataFrame, ScanOptions};
    ///
    /// let files = ctx.open(&path, &ReadOptions { nulls: vec!["-".into()], ..Default::default() })?;
    /// let codes = DataFrame::scan(&files, &ScanOptions { types: vec!["code:integer".into()], decimal: None })?;
    /// assert_eq!(codes.batches()?.next().unwrap()?.column(0).null_count(), 1);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn scan(source: &Source, options: &ScanOptions) -> Result<Self> {
        Ok(Self::scan_each(std::slice::from_ref(source), options)?.remove(0))
    }

    /// The same for several tables, such as the sides of a join. A type goes to each that has the column.
    pub fn scan_each(sources: &[Source], options: &ScanOptions) -> Result<Vec<Self>> {
        let names_columns = options.types.iter().any(|list| list.contains(':'));
        let tables =
            sources.iter().map(|source| if names_columns { source.table() } else { source.table_from_start() });
        let tables = tables.collect::<Result<Vec<_>>>()?;
        let mut keeps_text = false;
        let mut declared = vec![HashMap::new(); tables.len()];
        parse_list(&options.types, |spec| {
            let Some((name, cell_type)) = spec.rsplit_once(':') else {
                let is_text = spec.trim().eq_ignore_ascii_case("text");
                keeps_text |= is_text;
                let forms = "COL:TYPE, or as text for all columns";
                return if is_text {
                    Ok(())
                } else {
                    Err(Error::setting(format!("a type is given as {forms}; not {spec:?}")))
                };
            };
            let cell_type: CellType = cell_type.parse()?;
            let found = Vec::from_iter(tables.iter().map(|table| table.columns().find(name)));
            for (declared, column) in declared.iter_mut().zip(&found) {
                declared.extend(column.iter().map(|&column| (column, cell_type)));
            }
            let is_excused = tables.iter().any(|table| table.columns().is_empty());
            found.into_iter().reduce(Result::or).filter(|_| !is_excused).transpose().map(drop)
        })?;
        let frame = |(table, declared): (TableSource, _)| {
            let first_rows = table.first_rows(&[])?;
            let conventions =
                Conventions::new(&table.options().nulls, options.decimal, table.style().delimiter, &first_rows);
            let style = WriteOptions { decimal: conventions.usual_mark(), ..table.style() };
            let scan = Scan {
                table: Mutex::new(table.into()),
                columns: Mutex::default(),
                first_rows,
                conventions,
                declared,
                keeps_text,
            };
            scan.update(|_| Ok(None))?;
            Ok(Self { plan: Plan::Scan(scan.into(), Arc::default()), style })
        };
        tables.into_iter().zip(declared).map(frame).collect()
    }
}

impl Scan {
    pub fn table(&self) -> Arc<TableSource> {
        self.table.lock().clone()
    }

    fn update(&self, change: fn(&TableSource) -> Result<Option<TableSource>>) -> Result<()> {
        let mut table = self.table.lock();
        if let Some(changed) = change(&table)? {
            *table = changed.into();
        }
        let mut columns = self.columns.lock();
        if self.declared.is_empty() {
            *columns = table.shared_columns();
        } else if columns.len() != table.columns().len() {
            let declared = |(index, own): (usize, &Column)| {
                self.parsed_as(index, own).map_or(own.clone(), |it| it.column(&own.name))
            };
            *columns = Arc::new(table.columns().iter().enumerate().map(declared).collect());
        }
        Ok(())
    }

    /// The type that a column is read as, where that is not the one that it has.
    fn parsed_as(&self, index: usize, own: &Column) -> Option<CellType> {
        self.declared.get(&index).copied().filter(|&declared| !(declared == CellType::Text && own.is_text))
    }

    pub fn columns(&self, all: bool) -> Result<Arc<Columns>> {
        if all {
            self.update(TableSource::completed)?;
        }
        Ok(self.columns.lock().clone())
    }

    pub fn prepare_to_repeat(&self) -> Result<()> {
        self.update(TableSource::repeatable)
    }

    /// The size of its files. A pipe counts as larger than any.
    pub fn bytes(&self) -> u64 {
        self.table().bytes().unwrap_or(u64::MAX)
    }

    pub fn skips_bad_rows(&self) -> bool {
        self.table().options().skip_bad_rows
    }

    pub fn notes(&self) -> Vec<Note> {
        self.table().notes()
    }

    pub fn nulls(&self) -> Arc<[String]> {
        self.conventions.nulls.clone()
    }

    pub fn sample(&self, column: usize) -> Result<Sample> {
        let table = self.table();
        let read = table.style().format.is_typed().then(|| table.first_rows(&[column])).transpose()?;
        let mut builder = RowBuilder::default();
        let rows = read.as_ref().unwrap_or(&self.first_rows).iter().map(|row| {
            builder.push(row.cell(column));
            builder.finish().to_owned()
        });
        Ok(Sample::new(rows.collect(), self.conventions.clone()))
    }

    /// Whether a column gets its type from a [`Scan::survey`].
    pub fn finds_type_of(&self, column: usize) -> bool {
        let table = self.table();
        let own = &table.columns()[column];
        own.value_type().is_none() && !self.declared.contains_key(&column) && !(self.keeps_text && own.is_text)
    }

    /// The rules for a column's cells, and its first cells.
    fn rules(&self, column: usize, own: &Column) -> Result<(CellRules, Sample)> {
        let sample = if own.value_type().is_some() { Sample::default() } else { self.sample(column)? };
        let mut rules =
            CellRules { is_text: own.is_text, mark: None, reads_words: !self.keeps_text, nulls: self.nulls() };
        if own.is_text || self.declared.contains_key(&column) {
            rules.mark =
                Notation::new(sample.cells().filter(|&cell| !rules.is_missing(cell)), &self.conventions).sure_mark();
        }
        Ok((rules, sample))
    }

    /// What all cells of some columns are. It reads the input, unless the first rows show that they are all text.
    pub fn survey(&self, columns: &[usize]) -> Result<Vec<(Survey, CellRules)>> {
        let table = self.table();
        let mut surveys = Vec::new();
        for &column in columns {
            let (rules, sample) = self.rules(column, &table.columns()[column])?;
            let mut survey = Survey::default();
            sample.cells().for_each(|cell| survey.add(cell, &rules));
            surveys.push((survey, rules));
        }
        let open = Vec::from_iter((0..columns.len()).filter(|&i| !surveys[i].0.is_settled(&surveys[i].1)));
        if !open.is_empty() {
            self.prepare_to_repeat()?;
            let (columns, rules): (Vec<_>, Vec<_>) = open.iter().map(|&i| (columns[i], surveys[i].1.clone())).unzip();
            open.into_iter().zip(self.table().survey(&columns, &rules)?).for_each(|(i, survey)| surveys[i].0 = survey);
        }
        Ok(surveys)
    }

    pub fn batches(&self, needed: &[usize], hints: &[Hint]) -> Result<Batches> {
        let table = self.table();
        // The files know nothing of a type that was declared.
        let is_as_stored =
            |hint: &&Hint| hint.operand().index().is_some_and(|column| !self.declared.contains_key(&column));
        let hints = Vec::from_iter(hints.iter().filter(is_as_stored).cloned());
        let key_filters = Vec::from_iter(hints.iter().filter_map(|hint| match hint {
            Hint::Keys(field, keys) => {
                Some((needed.iter().position(|&it| Some(it) == field.operand.index())?, keys.clone()))
            }
            Hint::Test(_) => None,
        }));
        let tests = move || hints.iter().flat_map(Hint::tests).map(|test| Box::new(test) as _).collect();
        let mut batches = table.pruned_batches(needed, Arc::new(tests));
        for (column, keys) in key_filters {
            if let Place::Values(array, _) = batches.places[column] {
                batches = batches.filter(move |batch| {
                    Ok(keys.mask(&batch.arrays[array]).unwrap_or_else(|| BooleanBuffer::new_set(batch.len)).into())
                });
            }
        }
        let mut parsed: HashMap<usize, Place> = HashMap::new();
        for (i, &column) in needed.iter().enumerate() {
            let own = &table.columns()[column];
            let Some(cell_type) = self.parsed_as(column, own) else {
                if !self.keeps_text {
                    table.check_type(column)?;
                }
                continue;
            };
            if let Entry::Vacant(entry) = parsed.entry(column) {
                let cells = batches.spelled(&batches.places[i].clone());
                let rules = self.rules(column, own)?.0;
                if self.skips_bad_rows() {
                    let (cells, typed, rules) = (cells.clone(), cell_type.column(&own.name), rules.clone());
                    batches = batches
                        .sift(move |batch| cell_type.parse(batch, Cells::of(batch, &cells), &typed, &rules).map(drop));
                }
                entry.insert(batches.parse(&cells, &own.name, cell_type, rules).1);
            }
            batches.places[i] = parsed[&column].clone();
        }
        Ok(batches)
    }
}
