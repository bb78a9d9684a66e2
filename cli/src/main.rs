//! The `brimful` command.

use std::process::ExitCode;

use brimful_cli::args::Cli;
use clap::Parser;

fn main() -> ExitCode {
    brimful_cli::process::prepare();
    brimful_cli::conclude(brimful_cli::run(Cli::parse().command))
}
