//! From the text of a query to a table.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use brimful::Context;
use brimful::table::ReadOptions;
use brimful_table::relation::{Files, Relation};
use brimful_table::{DataFrame, ScanOptions, type_name};
use datafusion_common::DFSchema;
use datafusion_sql::sqlparser::ast::{Ident, Statement};

use crate::error::{Failure, QueryError, Result};
use crate::lower::Lowering;
use crate::optimize::optimize;
use crate::provider::Provider;
use crate::syntax::{Spellings, Syntax, Verb, folded, unused};
use crate::tables::Table;

/// The planner recurses, and only the part of a stack that is touched takes memory.
const PLANNER_STACK: usize = 64 << 20;

/// The tables that queries may name, and how their files are read.
#[derive(Clone, Debug)]
pub struct Catalog {
    ctx: Context,
    tables: Vec<(String, PathBuf)>,
    read: ReadOptions,
    scan: ScanOptions,
    writes_text: bool,
}

impl Catalog {
    /// The least budget in which queries are known to work.
    pub const LEAST_BUDGET: usize = 64 << 20;
    /// The most bytes that a query may have.
    pub const LONGEST_QUERY: usize = crate::syntax::LONGEST_QUERY;

    /// A catalog with no names. A query can still read a path in single quotes.
    pub fn new(ctx: &Context) -> Self {
        let (read, scan) = Default::default();
        Self { ctx: ctx.clone(), tables: Vec::new(), read, scan, writes_text: false }
    }

    /// Gives a name to a file or a folder. Paths with the same name make one table.
    #[must_use]
    pub fn with_table(mut self, name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        self.tables.push((name.into(), path.into()));
        self
    }

    /// Sets how all files are read, and what the text of their cells means.
    #[must_use]
    pub fn with_options(self, read: ReadOptions, scan: ScanOptions) -> Self {
        Self { read, scan, ..self }
    }

    /// Says whether results will be written as CSV or the like. If so, a column of text that a query only passes on
    /// stays as it is written, which saves the pass that finds its type.
    #[must_use]
    pub fn writing_text(self, writes_text: bool) -> Self {
        Self { writes_text, ..self }
    }

    /// Plans a query. This reads text files to find their types, and runs the subqueries that stand for one value.
    /// The rest runs when the result is saved or read. A wrong query fails with a [`QueryError`] as its cause.
    pub fn query(&self, text: &str) -> brimful::Result<DataFrame> {
        let sizing = self.ctx.sizing();
        if sizing.budget() < Self::LEAST_BUDGET {
            let message = format!("a query needs a budget of at least {}m", Self::LEAST_BUDGET >> 20);
            return Err(brimful::Error::setting(message));
        }
        let planned = stacker::grow(PLANNER_STACK, || catch_unwind(AssertUnwindSafe(|| self.plan(text))));
        let gave_up = |_| Err(QueryError::new("the planner failed on this query; try another way to write it").into());
        planned.unwrap_or_else(gave_up).map_err(|failure| match failure {
            Failure::Query(error) => error.placed_in(text).into(),
            Failure::Job(error) => error,
        })
    }

    /// For each of a table's `columns`, whether a query may read its values. Whoever sends the table down a pipe can
    /// send nulls for the others.
    ///
    /// ```
    /// let columns = ["id".into(), "Qty".into()];
    /// assert_eq!(brimful_sql::Catalog::may_read("SELECT sum(qty) FROM t", &columns), [false, true]);
    /// ```
    pub fn may_read(text: &str, columns: &[String]) -> Vec<bool> {
        let names = Spellings::default().spell_all(columns.iter().map(String::as_str));
        stacker::grow(PLANNER_STACK, || {
            let syntax = Syntax::new(text).ok();
            let is_used = |name: &String| syntax.as_ref().is_none_or(|syntax| syntax.uses(name, false));
            columns.iter().zip(&names).map(|(own, spelt)| is_used(own) || is_used(spelt)).collect()
        })
    }

    fn plan(&self, text: &str) -> Result<DataFrame> {
        let syntax = Syntax::new(text)?;
        let mut spellings = Spellings::default();
        let (provider, files) = self.open(&syntax, &mut spellings)?;
        let verb = syntax.verb;
        let (query, names) = syntax.respelt(&mut spellings, text)?;
        let plan = provider.bind(Statement::Query(query))?;
        let names = result_names(plan.schema(), &names, &spellings);
        if verb == Verb::Describe {
            let types = plan.schema().fields().iter().map(|field| type_name(field.data_type()));
            return self.listing([("column_name", names), ("column_type", types.collect())]);
        }
        let plan = optimize(plan, provider.config())?;

        // The first time no subquery runs, so that what is not supported is refused before any work.
        let mut lowering = Lowering::new(&self.ctx, provider.config(), &plan)?;
        let mut lowered = lowering.lower(&plan)?;
        if verb == Verb::Explain {
            return self.listing([("plan", lowering.explain(&lowered))]);
        }
        if lowering.start_running_subqueries() {
            lowered = lowering.lower(&plan)?;
        }
        Ok(lowering.printable(&lowered)?.proving(&files).named(&names))
    }

    /// The paths of what stands where a table may, unless it is no file.
    fn paths(&self, name: &Ident) -> Option<Vec<PathBuf>> {
        let named = self.tables.iter().filter(|(own, _)| folded(own) == folded(&name.value));
        let paths = Vec::from_iter(named.map(|(_, path)| path.clone()));
        let is_path = name.quote_style == Some('\'') || name.quote_style.is_some() && name.value.contains(['.', '/']);
        if paths.is_empty() { is_path.then(|| vec![name.value.clone().into()]) } else { Some(paths) }
    }

    fn open(&self, syntax: &Syntax, spellings: &mut Spellings) -> Result<(Provider, Vec<Files>)> {
        // Each list of paths is opened once, since it may be a pipe.
        let mut lists: Vec<Vec<PathBuf>> = Vec::new();
        let mut numbers = Vec::new();
        for name in &syntax.relations {
            let Some(paths) = self.paths(name) else { continue };
            let number = lists.iter().position(|other| *other == paths).unwrap_or(lists.len());
            lists.extend((number == lists.len()).then_some(paths));
            numbers.push((name, number));
        }
        let sources = lists.iter().map(|paths| self.ctx.open(&paths[..], &self.read));
        let frames = DataFrame::scan_each(&sources.collect::<brimful::Result<Vec<_>>>()?, &self.scan)?;
        // Only a query that runs reads the rows that would refute a presumed type.
        let files_of = if syntax.verb == Verb::Run { Files::presumed } else { Files::of };
        let files = frames.iter().map(files_of).collect::<brimful::Result<Vec<_>>>()?;
        let mut tables = Vec::new();
        for (number, (files, paths)) in files.iter().zip(&lists).enumerate() {
            let columns = files.columns();
            if columns.is_empty() {
                let message = format!("{} is empty, so its columns are not known", paths[0].display());
                return Err(QueryError::new(message).into());
            }
            let is_used = |column: usize, name: &str| syntax.uses(name, self.writes_text && columns[column].is_text);
            // Estimates matter only to joins.
            let is_estimated = |column: usize| syntax.relations.len() > 1 && syntax.mentions(&columns[column].name) > 0;
            tables.push(Arc::new(Table::of_files(files, number, is_used, is_estimated, spellings)?));
        }
        let spell = |name: &Ident, spellings: &mut Spellings| match name.quote_style {
            Some('\'') => name.value.clone(),
            _ => spellings.spell(&name.value),
        };
        let tables = numbers.into_iter().map(|(name, number)| (spell(name, spellings), tables[number].clone()));
        let known = self.tables.iter().map(|(name, _)| name.clone()).collect();
        Ok((Provider::new(&self.ctx, tables.collect(), files.clone(), known), files))
    }

    /// A table of text.
    fn listing<const N: usize>(&self, columns: [(&str, Vec<String>); N]) -> Result<DataFrame> {
        let columns = columns.map(|(name, cells)| (name, Arc::new(StringArray::from(cells)) as ArrayRef));
        let batch = RecordBatch::try_from_iter(columns)?;
        let schema = batch.schema();
        let batches = self.ctx.range(0..1).map(move |_| batch.clone());
        let names = Vec::from_iter(schema.fields().iter().map(|field| field.name()));
        Ok(Relation::of_batches(&schema, &batches)?.named(&names))
    }
}

/// The names of a result's columns, which all differ.
fn result_names(schema: &DFSchema, written: &HashMap<String, String>, spellings: &Spellings) -> Vec<String> {
    let mut taken = HashSet::new();
    let mut name = |own: &String| {
        // The binder calls a member `t.route[origin]`.
        let member = own.strip_suffix(']').and_then(|path| path.rsplit_once('[')).map(|(_, member)| member);
        let is_plain = |member: &&str| own.contains('.') && !member.contains(' ') && !spellings.knows(own);
        let name = written.get(own).map_or(member.filter(is_plain).unwrap_or(own), String::as_str);
        let name = unused(name, |name| taken.contains(name));
        taken.insert(name.clone());
        name
    };
    schema.fields().iter().map(|field| name(field.name())).collect()
}
