//! What the command tells its user, in terms of its own options.

use std::fmt::Display;
use std::io::{self, Write};

use brimful::cause::{FileError, FormatError, SpillError};
use brimful::table::Note;
use brimful::{Error, Result};
use brimful_table::ValueError;

/// Writes a line to standard error, which may be closed.
pub fn say(message: impl Display) {
    _ = writeln!(io::stderr(), "brimful: {message}");
}

pub fn print(text: &[u8]) -> Result<()> {
    io::stdout()
        .write_all(text)
        .map_err(|source| FileError { action: "write", path: "standard output".into(), source }.into())
}

/// The options that carry out the remedy which the library describes.
fn options_for(error: &Error) -> Option<&'static str> {
    if let Some(error) = error.cause::<SpillError>() {
        return Some(if let SpillError::LimitReached { .. } = error { "--max-spill, --memory" } else { "--spill-dir" });
    }
    if let Some(error) = error.cause::<ValueError>() {
        return Some(if let ValueError::UnsureMark { .. } = error { "--decimal . or --decimal ," } else { "--null" });
    }
    Some(match error.cause::<FormatError>()? {
        FormatError::UnclosedQuote | FormatError::LongQuote { .. } | FormatError::TextAfterQuote => {
            "--quotes no, --escape"
        }
        FormatError::ExtraCells { .. } => "--skip, --ragged, --escape",
        FormatError::AmbiguousDelimiter(..) => "--delimiter",
        FormatError::ZeroInHeader => "--encoding utf-16le",
        FormatError::NotUtf8(_) => "--encoding windows-1252, or for one side of a join --encoding utf-8,windows-1252",
        FormatError::TooManyColumns { .. } => "--format lines",
        FormatError::TypeConflict { .. } => "--types COL:text",
        FormatError::NotOfType { .. } => "--types, --null",
        _ => return None,
    })
}

pub fn explain(error: &Error) -> String {
    match options_for(error) {
        Some(options) => format!("{error} ({options})"),
        None => error.to_string(),
    }
}

pub fn explain_note(note: &Note) -> String {
    match note {
        Note::EmptyRows { .. } => format!("{note}; --keep-empty-rows keeps them"),
        _ => note.to_string(),
    }
}

/// The call of this process, as a shell would take it.
pub fn command_line() -> String {
    let words = Vec::from_iter(std::env::args_os().map(|word| word.to_string_lossy().into_owned()));
    shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
}
