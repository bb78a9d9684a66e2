//! `sql` is a program of its own, so that the other commands stay small and quick to build.

use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use brimful::Error;
use brimful::cause::FileError;

const PROGRAM: &str = "brimful-sql";

/// Replaces this process with that program, from beside this one or else from `PATH`. It returns only if that fails.
pub fn execute() -> Error {
    let beside = std::env::current_exe().ok().map(|own| own.with_file_name(PROGRAM)).filter(|path| path.is_file());
    let path = beside.unwrap_or(PathBuf::from(PROGRAM));
    let source = Command::new(&path).args(std::env::args_os().skip(2)).exec();
    if source.kind() == ErrorKind::NotFound {
        return Error::misuse(format!(
            "{PROGRAM} is not installed; in Brimful's folder, run: cargo install --locked --path sql"
        ));
    }
    FileError { action: "run", path, source }.into()
}
