//! What the `brimful` and `brimful-sql` commands share. It is no API for other programs, and may change at any time.
//!
//! The commands use nothing but the libraries' public API.
#![expect(missing_docs, reason = "the comments on arguments are their help, and some have none")]

pub mod args;
mod commands;
mod console;
mod plan;
pub mod process;
mod progress;
pub mod session;
mod sql;
mod terminal;

use std::io;
use std::process::ExitCode;

use brimful::cause::FileError;
use brimful::{ErrorKind, Result};
use clap::CommandFactory;

use crate::args::{Cli, Command};
use crate::console::{explain, print, say};
use crate::session::Session;

pub fn run(command: Command) -> Result<()> {
    match command {
        Command::WordCount(args) => Session::run(&args.common, |session| commands::word_count(session, &args)),
        Command::GroupBy(args) => Session::run(&args.common, |session| commands::group_by(session, &args)),
        Command::Sort(args) => Session::run(&args.common, |session| commands::sort(session, &args)),
        Command::Distinct(args) => Session::run(&args.common, |session| commands::distinct(session, &args)),
        Command::Join(args) => Session::run_pruning(&args.common, |session| commands::join(session, &args)),
        Command::Head(args) => Session::run(&args.common, |session| commands::head(session, &args)),
        Command::Describe(args) => Session::run(&args.common, |session| commands::describe(session, &args)),
        Command::Convert(args) => Session::run(&args.common, |session| commands::convert(session, &args)),
        Command::Sql(_) => Err(sql::execute()),
        Command::Plan(args) => print(plan::plan(&args)?.as_bytes()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "brimful", &mut script);
            print(&script)
        }
    }
}

/// Tells the user of a failure, and gives the exit status.
pub fn conclude(outcome: Result<()>) -> ExitCode {
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    // The reader has all that it wants.
    if error.cause::<FileError>().is_some_and(|error| error.source.kind() == io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    say(explain(&error));
    ExitCode::from(if error.kind() == ErrorKind::Setting { 2 } else { 1 })
}
