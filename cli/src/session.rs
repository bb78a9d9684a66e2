//! What every job does around its own work: the context, the input, the output and the figures.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use brimful::cause::FileError;
use brimful::memory::Event;
use brimful::table::{Format, Note, Output, ReadOptions, Source, WriteOptions};
use brimful::{Context, Error, Rdd, Result, StorageLevel, cluster};
use brimful_table::{DataFrame, ScanOptions};

use crate::args::Common;
use crate::console::{command_line, explain_note, print, say};
use crate::progress::Progress;
use crate::{plan, terminal};

#[derive(Clone)]
pub struct Session<'a> {
    pub ctx: Context,
    pub args: &'a Common,
    /// What to tell the user once the job has succeeded.
    notes: &'a RefCell<Vec<Note>>,
    progress: &'a Progress,
    /// How many rows the user has asked for, which a terminal shows however many they are.
    pub asked_rows: Cell<u64>,
}

impl Session<'_> {
    /// Runs `job`. Its figures are written even if it fails.
    pub fn run(args: &Common, job: impl Fn(&Session<'_>) -> Result<()>) -> Result<()> {
        Self::start(args, !args.input.tests.is_empty(), job)
    }

    /// The same for a job that may rule out folders even without `--where`.
    pub fn run_pruning(args: &Common, job: impl Fn(&Session<'_>) -> Result<()>) -> Result<()> {
        Self::start(args, true, job)
    }

    fn start(args: &Common, prunes: bool, job: impl Fn(&Session<'_>) -> Result<()>) -> Result<()> {
        let mut builder = plan::builder(&args.memory, false)?;
        if let Some(folder) = &args.spill_dir {
            builder = builder.spill_dir(folder);
        }
        if let Some(bytes) = args.max_spill {
            builder = builder.max_spill(bytes);
        }
        let progress = Progress::new();
        if !args.output.quiet && progress.is_visible() {
            let (bar, shares_terminal) = (progress.clone(), args.output.output.is_none() && io::stdout().is_terminal());
            builder = builder.listen(move |event| match event {
                Event::StageStarted { name, .. } if shares_terminal && name.ends_with("save") => bar.clear(),
                _ => bar.observe(event),
            });
        }
        if cluster::is_member() && args.output.wants_figures() {
            return Err(Error::setting(
                "--stats, --metrics and --report cannot run on a cluster; Spark's own pages show its stages",
            ));
        }
        cluster::run(builder, |ctx| {
            // The process ends with the job, and its end frees the pages far sooner than a call for each would.
            std::mem::forget(ctx.clone());
            ctx.forget_code();
            let notes = RefCell::default();
            let session = Session { ctx: ctx.clone(), args, notes: &notes, progress: &progress, asked_rows: 0.into() };
            session.check_rejects_file()?;
            let outcome = if prunes {
                ctx.presuming_columns(|ctx| job(&Session { ctx: ctx.clone(), ..session.clone() }))
            } else {
                job(&session)
            };
            progress.clear();
            notes.take().iter().map(explain_note).for_each(say);
            let outcome = outcome.and_then(|()| session.write_rejects());
            let written = session.write_figures(outcome.as_ref().err());
            outcome.and(written)
        })
    }

    /// A file of rejects that cannot be written, or would replace the result, is refused before any work.
    fn check_rejects_file(&self) -> Result<()> {
        let Some(path) = &self.args.input.rejects else { return Ok(()) };
        if std::path::absolute(path).ok() == std::path::absolute(self.path()).ok() {
            return Err(Error::setting("the rejects need another file than the result"));
        }
        Output::create(path).map(drop)
    }

    fn write_rejects(&self) -> Result<()> {
        let Some(path) = &self.args.input.rejects else { return Ok(()) };
        let rejects = self.ctx.take_rejects().persist(StorageLevel::MemoryAndDisk);
        rejects.save(path)?;
        let count = rejects.count()?;
        say(format_args!("{count} bad row{} written to {}", if count == 1 { "" } else { "s" }, path.display()));
        Ok(())
    }

    fn write_figures(&self, failure: Option<&Error>) -> Result<()> {
        let output = &self.args.output;
        let write = |path: &PathBuf, text: String| {
            std::fs::write(path, text)
                .map_err(|error| FileError { action: "write", path: path.clone(), source: error }.into())
        };
        if !output.wants_figures() {
            return Ok(());
        }
        let mut metrics = self.ctx.metrics();
        metrics.command = Some(command_line());
        metrics.advised_budget = metrics.advised_budget.filter(|_| failure.is_none());
        let report = output.report.as_ref().map_or(Ok(()), |path| write(path, metrics.to_html(failure)));
        if output.stats {
            _ = write!(io::stderr(), "{metrics}");
        }
        output.metrics.as_ref().map_or(Ok(()), |path| write(path, metrics.to_json() + "\n")).and(report)
    }

    /// Finds the files. With no format of their own, they are a table if the call `names_columns`, and else lines.
    pub fn open(&self, files: &[PathBuf], names_columns: bool) -> Result<Source> {
        self.open_in(self.args.input.encoding.as_deref(), files, names_columns)
    }

    pub fn read_options(&self) -> ReadOptions {
        let input = &self.args.input;
        ReadOptions {
            format: input.format,
            delimiter: input.delimiter,
            quotes: input.quotes,
            escape: input.escape,
            no_header: input.no_header,
            skip: input.skip,
            comment: input.comment,
            ragged: input.ragged,
            keep_empty_rows: input.keep_empty_rows,
            nulls: input.null.clone(),
            encoding: input.encoding.clone(),
            file_column: input.file_column.clone(),
            skip_bad_rows: input.rejects.is_some(),
        }
    }

    /// The same as [`Session::open`] with another encoding than the call's.
    pub fn open_in(&self, encoding: Option<&str>, files: &[PathBuf], names_columns: bool) -> Result<Source> {
        let input = &self.args.input;
        let options = ReadOptions { encoding: encoding.map(Into::into), ..self.read_options() };
        if !input.tests.is_empty() {
            self.rehearse(&[files], |tables| Ok(tables[0].clone()));
        }
        let source = if files.is_empty() { self.ctx.open("-", &options)? } else { self.ctx.open(files, &options)? };
        let is_table = names_columns || self.uses_columns() || input.delimiter.is_some() || source.format()?.is_some();
        if is_table {
            return Ok(source);
        }
        if files.iter().all(|path| path == "-")
            && let Some(format) = source.apparent_format()?
        {
            let option = format.extension();
            let hint = format!(
                "standard input was read as lines, but looks like a table; add --format {option} to read it as one"
            );
            self.notes.borrow_mut().push(Note::Remark(hint));
        }
        Ok(source.with_format(Format::Lines))
    }

    /// Learns which folders `--where` leaves of what `combine` makes of some tables, so that no others are opened.
    pub fn rehearse(&self, tables: &[&[PathBuf]], combine: impl Fn(&[DataFrame]) -> Result<DataFrame>) {
        self.ctx.rehearse(tables, &self.read_options(), |sources| {
            let table = combine(&DataFrame::scan_each(sources, &ScanOptions::default())?)?;
            // A test of a column that is not a folder's cannot be made yet.
            let table = self.args.input.tests.iter().fold(table, |table, test| table.filter(test).unwrap_or(table));
            table.count().map(drop)
        });
    }

    /// The files as lines, whatever they hold.
    pub fn lines(&self, files: &[PathBuf]) -> Result<Rdd<[u8]>> {
        self.open(files, true)?.lines()
    }

    fn uses_columns(&self) -> bool {
        let Common { input, output, .. } = self.args;
        !(input.tests.is_empty() && output.select.is_empty() && output.partition_by.is_empty())
    }

    /// The lines of `source`, if lines are what is read and what is written, so that they may hold any bytes.
    pub fn plain_lines(&self, source: &Source) -> Result<Option<Rdd<[u8]>>> {
        let stays_lines = self.style(Format::Lines.into()).format == Format::Lines
            && !self.uses_columns()
            && self.args.input.file_column.is_none();
        (stays_lines && source.format()? == Some(Format::Lines)).then(|| source.lines()).transpose()
    }

    pub fn scan_options(&self) -> ScanOptions {
        ScanOptions { decimal: self.args.input.decimal, types: self.args.input.types.clone() }
    }

    pub fn scan(&self, source: &Source) -> Result<DataFrame> {
        DataFrame::scan(source, &self.scan_options())
    }

    /// The two sides of a join. A type is given to the column of that name on either.
    pub fn scan_sides(&self, sources: [Source; 2]) -> Result<[DataFrame; 2]> {
        let sides = DataFrame::scan_each(&sources, &self.scan_options())?;
        Ok([sides[0].clone(), sides[1].clone()])
    }

    /// The rows that pass `--where`.
    pub fn filtered(&self, table: DataFrame) -> Result<DataFrame> {
        self.args.input.tests.iter().try_fold(table, |table, test| table.filter(test))
    }

    /// How to write, given how the input is written.
    pub fn style(&self, like: WriteOptions) -> WriteOptions {
        let output = &self.args.output;
        match (output.to, output.output.as_deref().and_then(Format::of_path)) {
            (None, None) => like,
            (None, Some(format)) if format == like.format => like,
            (Some(format), _) | (None, Some(format)) => WriteOptions { header: like.header, ..format.into() },
        }
    }

    fn path(&self) -> &Path {
        self.args.output.output.as_deref().unwrap_or(Path::new("-"))
    }

    /// Writes the columns that `--select` names.
    pub fn save(&self, table: &DataFrame) -> Result<()> {
        self.save_columns(table, &self.args.output.select)
    }

    /// Writes these columns, or all if there are none.
    pub fn save_columns(&self, table: &DataFrame, columns: &[String]) -> Result<()> {
        let table = if columns.is_empty() { table.clone() } else { table.select(columns)? };
        let style = self.style(table.style());
        let Common { output, .. } = self.args;
        let is_seen = self.is_on_terminal();
        if is_seen && style.format.is_typed() && output.to.is_some() {
            return Err(Error::setting(format!("a terminal cannot show {}; name a file with --output", style.format)));
        }
        // The code that parses and plans is most of the program, and is not needed again.
        self.ctx.forget_code();
        if !output.partition_by.is_empty() {
            if self.path() == "-" {
                return Err(Error::setting("--partition-by writes a folder; name one with --output"));
            }
            table.save_partitioned(self.path(), &output.partition_by, style)?;
        } else if is_seen && output.to.is_none() {
            let text = terminal::render(&table, self.asked_rows.get())?;
            self.progress.clear();
            print(text.as_bytes())?;
        } else {
            table.save_as(self.path(), style)?;
        }
        self.keep_notes(&table);
        Ok(())
    }

    /// Keeps what reading a table has had to say.
    pub fn keep_notes(&self, table: &DataFrame) {
        self.notes.borrow_mut().extend(table.notes());
    }

    fn is_on_terminal(&self) -> bool {
        self.path() == "-" && io::stdout().is_terminal()
    }

    pub fn save_lines(&self, lines: &Rdd<[u8]>) -> Result<()> {
        if self.is_on_terminal() && self.args.output.to.is_none() {
            return lines.map(terminal::harmless_line).save_lines(self.path());
        }
        lines.save_lines(self.path())
    }
}
