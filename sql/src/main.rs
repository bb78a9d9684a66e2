//! The `brimful-sql` command, which `brimful sql` executes.

use std::fs::File;
use std::io::{self, Read, Write};
use std::process::ExitCode;

use brimful::cause::FileError;
use brimful::table::Format;
use brimful::{Error, Result};
use brimful_cli::args::Sql;
use brimful_cli::process;
use brimful_cli::session::Session;
use brimful_sql::Catalog;
use clap::{CommandFactory, FromArgMatches};

fn query_text(args: &Sql) -> Result<String> {
    let Some(path) = &args.file else { return Ok(args.query.clone().unwrap_or_default()) };
    let mut bytes = Vec::new();
    // A little more than the limit is enough to be refused.
    let read = File::open(path).and_then(|file| file.take(Catalog::LONGEST_QUERY as u64 + 4).read_to_end(&mut bytes));
    read.map_err(|source| FileError { action: "read", path: path.clone(), source })?;
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').into())
}

/// Reads the column names of some tables from standard input, and writes a line that says which the query may read.
fn answer_for_columns(query: &str) -> Result<()> {
    let invalid = |error| Error::setting(format!("--ask-columns takes JSON lists of names: {error}"));
    let tables: Vec<Vec<String>> = serde_json::from_reader(io::stdin().lock()).map_err(invalid)?;
    let answer = serde_json::Value::from_iter(tables.iter().map(|columns| Catalog::may_read(query, columns)));
    let written = writeln!(io::stdout(), "{answer}");
    written.map_err(|source| FileError { action: "write", path: "standard output".into(), source }.into())
}

fn run(session: &Session<'_>, args: &Sql, query: &str) -> Result<()> {
    let writes_text = matches!(session.style(Format::Csv.into()).format, Format::Csv | Format::Tsv | Format::Lines);
    let catalog = Catalog::new(&session.ctx)
        .with_options(session.read_options(), session.scan_options())
        .writing_text(writes_text && args.common.input.tests.is_empty());
    let catalog = args.table.iter().fold(catalog, |catalog, (name, path)| catalog.with_table(name, path));
    let result = catalog.query(query)?;
    session.save(&session.filtered(result)?)
}

fn main() -> ExitCode {
    process::prepare();
    let matches = Sql::command().bin_name("brimful sql").get_matches();
    let args = Sql::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let job = |query: String| {
        if args.ask_columns {
            answer_for_columns(&query)?;
        }
        Session::run_pruning(&args.common, |session| run(session, &args, &query))
    };
    brimful_cli::conclude(query_text(&args).and_then(job))
}
