//! The `brimful` command. It uses nothing but the library's public API.

mod aggregate;
mod args;
mod commands;
mod filter;
mod parts;
mod plan;
mod process;
mod progress;
mod projection;
mod session;
mod sheet;
mod value;

use std::io::{self, Write};
use std::process::ExitCode;

use brimful::{Error, ErrorKind, Result};
use clap::{CommandFactory, Parser};

use crate::args::{Cli, Command};
use crate::session::Session;

/// Writes a line to standard error, which may be closed.
fn say(message: impl std::fmt::Display) {
    _ = writeln!(io::stderr(), "brimful: {message}");
}

fn print(text: &[u8]) -> Result<()> {
    io::stdout().write_all(text).map_err(|error| Error::io("write", "standard output", error))
}

fn run(command: Command) -> Result<()> {
    match command {
        Command::WordCount(args) => Session::run(&args.common, |session| commands::word_count(session, &args)),
        Command::GroupBy(args) => Session::run(&args.common, |session| commands::group_by(session, &args)),
        Command::Sort(args) => Session::run(&args.common, |session| commands::sort(session, &args)),
        Command::Distinct(args) => Session::run(&args.common, |session| commands::distinct(session, &args)),
        Command::Join(args) => Session::run(&args.common, |session| commands::join(session, &args)),
        Command::Convert(args) => Session::run(&args.common, |session| commands::convert(session, &args)),
        Command::Plan(args) => print(plan::plan(&args)?.as_bytes()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "brimful", &mut script);
            print(&script)
        }
    }
}

fn main() -> ExitCode {
    process::prepare();
    let Err(error) = run(Cli::parse().command) else { return ExitCode::SUCCESS };
    match error.kind() {
        // The reader has all that it wants.
        ErrorKind::Io { source, .. } if source.kind() == io::ErrorKind::BrokenPipe => ExitCode::SUCCESS,
        kind => {
            say(&error);
            ExitCode::from(if matches!(kind, ErrorKind::Setting(_)) { 2 } else { 1 })
        }
    }
}
