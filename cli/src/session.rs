//! What every job does around its own work: the context, the input, the output and the figures.

use std::cell::RefCell;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use brimful::cause::FileError;
use brimful::memory::Event;
use brimful::table::{Format, Note, ReadOptions, Source, WriteOptions};
use brimful::{Context, Error, Rdd, Result, cluster};
use brimful_table::{DataFrame, ScanOptions};

use crate::args::Common;
use crate::console::{explain_note, say};
use crate::plan;
use crate::progress::Progress;

pub struct Session<'a> {
    pub ctx: Context,
    pub args: &'a Common,
    /// What to tell the user once the job has succeeded.
    notes: RefCell<Vec<Note>>,
}

impl<'a> Session<'a> {
    /// Runs `job`. Its figures are written even if it fails.
    pub fn run(args: &'a Common, job: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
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
        let output = &args.output;
        if cluster::is_member() && (output.stats || output.metrics.is_some() || output.report.is_some()) {
            return Err(Error::setting(
                "--stats, --metrics and --report cannot run on a cluster; Spark's own pages show its stages",
            ));
        }
        cluster::run(builder, |ctx| {
            let session = Self { ctx: ctx.clone(), args, notes: RefCell::default() };
            let outcome = job(&session);
            progress.clear();
            session.notes.take().iter().map(explain_note).for_each(say);
            let written = session.write_figures(outcome.as_ref().err());
            outcome.and(written)
        })
    }

    fn write_figures(&self, failure: Option<&Error>) -> Result<()> {
        let output = &self.args.output;
        let write = |path: &PathBuf, text: String| {
            std::fs::write(path, text)
                .map_err(|error| FileError { action: "write", path: path.clone(), source: error }.into())
        };
        let report = output.report.as_ref().map_or(Ok(()), |path| write(path, self.ctx.metrics().to_html(failure)));
        if output.stats {
            _ = write!(io::stderr(), "{}", self.ctx.metrics());
        }
        output.metrics.as_ref().map_or(Ok(()), |path| write(path, self.ctx.metrics().to_json() + "\n")).and(report)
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
        }
    }

    /// The same as [`Session::open`] with another encoding than the call's.
    pub fn open_in(&self, encoding: Option<&str>, files: &[PathBuf], names_columns: bool) -> Result<Source> {
        let input = &self.args.input;
        let options = ReadOptions { encoding: encoding.map(Into::into), ..self.read_options() };
        let source = if files.is_empty() { self.ctx.open("-", &options)? } else { self.ctx.open(files, &options)? };
        let is_table =
            names_columns || self.filters_or_selects() || input.delimiter.is_some() || source.format()?.is_some();
        Ok(if is_table { source } else { source.with_format(Format::Lines) })
    }

    fn filters_or_selects(&self) -> bool {
        !self.args.input.tests.is_empty() || !self.args.output.select.is_empty()
    }

    /// The lines of `source`, if lines are what is read and what is written, so that they may hold any bytes.
    pub fn plain_lines(&self, source: &Source) -> Result<Option<Rdd<[u8]>>> {
        let stays_lines = self.style(Format::Lines.into()).format == Format::Lines && !self.filters_or_selects();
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

    pub fn path(&self) -> &Path {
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
        if style.format == Format::Parquet && self.path() == "-" && io::stdout().is_terminal() {
            return Err(Error::setting("a terminal cannot show Parquet; add --to csv, or name a file with --output"));
        }
        // The code that parses and plans is most of the program, and is not needed again.
        brimful::memory::forget_code();
        table.save_as(self.path(), style)?;
        self.notes.replace(table.notes());
        Ok(())
    }
}
