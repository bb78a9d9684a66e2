//! The files beneath a plan, with what is known of them so far.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use brimful::Result;
use brimful::batch::value::{CellRules, CellType, Survey};
use brimful::batch::{Batches, Cells, Place};
use brimful::table::{Column, Columns, Note, RowBuf, RowBuilder, TableSource};
use parking_lot::Mutex;

use crate::pruning::Hint;
use crate::value::{Conventions, Notation, Sample};

pub struct Scan {
    /// It is replaced when more of it must be known, or when a pipe must be kept.
    table: Mutex<Arc<TableSource>>,
    columns: Mutex<Arc<Columns>>,
    first_rows: Vec<RowBuf>,
    pub conventions: Arc<Conventions>,
    declared: HashMap<usize, CellType>,
    pub keeps_text: bool,
}

impl Scan {
    pub fn new(
        table: TableSource,
        decimal: Option<u8>,
        declared: HashMap<usize, CellType>,
        keeps_text: bool,
    ) -> Result<Self> {
        let first_rows = table.first_rows(&[])?;
        let conventions = Conventions::new(&table.options().nulls, decimal, table.style().delimiter, &first_rows);
        let table = Mutex::new(table.into());
        let scan = Self { table, columns: Mutex::default(), first_rows, conventions, declared, keeps_text };
        scan.update(|_| Ok(None))?;
        Ok(scan)
    }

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

    /// Takes the columns that are known for all, so that a scan fails at any other.
    pub fn presume_columns(&self) -> Result<()> {
        self.update(TableSource::presumed_complete)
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

    /// What the first cells of some columns are.
    pub fn first_surveys(&self, columns: &[usize]) -> Result<Vec<(Survey, CellRules)>> {
        let table = self.table();
        let survey = |&column: &usize| {
            let (rules, sample) = self.rules(column, &table.columns()[column])?;
            Ok((sample.survey(&rules), rules))
        };
        columns.iter().map(survey).collect()
    }

    /// What all cells of some columns are. It reads the input, unless the first rows show that they are all text.
    pub fn survey(&self, columns: &[usize]) -> Result<Vec<(Survey, CellRules)>> {
        let mut surveys = self.first_surveys(columns)?;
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
        let mut batches = table.pruned_batches(needed, Arc::new(move || hints.iter().map(Hint::test).collect()));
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
