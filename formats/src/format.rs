//! The formats, and the options that settle what a file leaves open.

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use brimful_memory::{Error, Result};

use crate::compression::Compression;

/// What the file form of Arrow IPC starts with.
pub(crate) const ARROW_MAGIC: &[u8] = b"ARROW1\0\0";

/// A file format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Lines of any bytes.
    Lines,
    /// Delimited text; with commas, unless the file shows otherwise.
    Csv,
    /// Text with tabs.
    Tsv,
    /// A JSON object on each line.
    Jsonl,
    /// Apache Parquet.
    Parquet,
    /// Arrow IPC. A file is written in its file form, and standard output or a file named `.arrows` as a stream.
    Arrow,
}

impl Format {
    /// The usual extension.
    pub fn extension(self) -> &'static str {
        ["txt", "csv", "tsv", "jsonl", "parquet", "arrow"][self as usize]
    }

    /// Whether its columns have types of their own, and are not text.
    pub fn is_typed(self) -> bool {
        matches!(self, Self::Parquet | Self::Arrow)
    }

    /// How many bytes [`Format::of_content`] looks at.
    pub const MAGIC: usize = 8;

    /// The typed format that starts with these bytes.
    pub fn of_content(start: &[u8]) -> Option<Self> {
        match start {
            [b'P', b'A', b'R', b'1', 0x15, ..] => Some(Self::Parquet),
            [0xFF, 0xFF, 0xFF, 0xFF, _, _, _, 0, ..] => Some(Self::Arrow),
            _ => start.starts_with(ARROW_MAGIC).then_some(Self::Arrow),
        }
    }

    /// The format that a file's extension names, looking past one such as `.gz`. `.txt` names none.
    pub fn of_path(path: &Path) -> Option<Self> {
        Some(match inner_extension(path)?.to_str()?.to_ascii_lowercase().as_str() {
            "csv" | "psv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "jsonl" | "ndjson" | "json" => Self::Jsonl,
            "parquet" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            _ => return None,
        })
    }
}

/// The extension that says what a file holds, looking past one such as `.gz`.
pub(crate) fn inner_extension(path: &Path) -> Option<&std::ffi::OsStr> {
    if Compression::of_path(path).is_some() { Path::new(path.file_stem()?).extension() } else { path.extension() }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["lines", "CSV", "TSV", "JSON", "Parquet", "Arrow IPC"][*self as usize])
    }
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let format = Self::of_path(Path::new(&format!("x.{name}")));
        (format.or(name.eq_ignore_ascii_case("lines").then_some(Self::Lines)))
            .ok_or_else(|| Error::setting("the formats are lines, csv, tsv, jsonl, parquet and arrow"))
    }
}

/// What separates cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delimiter {
    /// One ASCII character.
    Byte(u8),
    /// Any run of spaces and tabs. Quotes are ordinary characters.
    Whitespace,
}

impl FromStr for Delimiter {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.as_bytes() {
            b"whitespace" => Ok(Self::Whitespace),
            b"tab" | br"\t" => Ok(Self::Byte(b'\t')),
            &[byte] if !b"\0\"\r\n".contains(&byte) => Ok(Self::Byte(byte)),
            _ => Err(Error::setting("a delimiter is `tab`, `whitespace`, or one ASCII character that is not a quote")),
        }
    }
}

/// How to read a table. By default, all is taken from the file.
///
/// ```
/// let options = brimful_formats::ReadOptions { no_header: true, comment: Some(b'#'), ..Default::default() };
/// ```
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// The format, whatever the extension says.
    pub format: Option<Format>,
    /// What separates cells.
    pub delimiter: Option<Delimiter>,
    /// Whether quotes enclose cells.
    pub quotes: Option<bool>,
    /// What hides a quote inside a quoted cell, besides a second quote.
    pub escape: Option<u8>,
    /// The first row is data, and the columns are named 1, 2, 3 and so on.
    pub no_header: bool,
    /// How many lines of each file to pass over first.
    pub skip: usize,
    /// What starts a line that is to be passed over.
    pub comment: Option<u8>,
    /// Drop cells beyond the header's, where they would be an error.
    pub ragged: bool,
    /// Take a line of nothing but delimiters as a row, and not as a spreadsheet's empty line.
    pub keep_empty_rows: bool,
    /// Cells that count as missing, besides the empty one.
    pub nulls: Vec<String>,
    /// The text encoding, by its name on the web. A byte order mark overrides it.
    pub encoding: Option<String>,
    /// The name of one more column, which holds the path of each row's file.
    pub file_column: Option<String>,
    /// Go on past bad rows, which the context then lists as its rejects.
    pub skip_bad_rows: bool,
}

/// How to write a table.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WriteOptions {
    /// The format. As lines, cells are separated by tabs, and there is no header.
    pub format: Format,
    /// What separates cells in delimited text.
    pub delimiter: u8,
    /// The decimal mark of number cells in delimited text.
    pub decimal: u8,
    /// Whether a quote is a reason to quote a cell. A delimiter or a line break always is.
    pub quotes: bool,
    /// Whether delimited text starts with the names of its columns.
    pub header: bool,
}

impl From<Format> for WriteOptions {
    fn from(format: Format) -> Self {
        let delimiter = if format == Format::Csv { b',' } else { b'\t' };
        Self { format, delimiter, decimal: b'.', quotes: true, header: true }
    }
}
