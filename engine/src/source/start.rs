//! The first rows of a source, as a source that has little else.

use std::sync::Arc;

use brimful_formats::{CsvHead, Format, Framing, ScanState};
use brimful_memory::Result;

use super::files::File;
use super::{Source, csv};

/// Counts the records of a text as it passes.
struct RowCounter {
    framing: Framing,
    comment: Option<u8>,
    /// Whether a record of nothing but delimiters and white space is sure to be a row.
    counts_blanks: bool,
    /// The bytes before the first record that have not passed yet.
    skipped: usize,
    missing: u64,
    state: ScanState,
    is_comment: bool,
    is_filled: bool,
}

impl RowCounter {
    /// After how many of the next `bytes` no more rows are missing.
    fn ends_at(&mut self, bytes: &[u8]) -> Option<usize> {
        let mut len = self.skipped.min(bytes.len());
        self.skipped -= len;
        for line in bytes[len..].split_inclusive(|&byte| byte == self.framing.newline) {
            if self.state == ScanState::START {
                self.is_comment = line.first() == self.comment.as_ref();
                self.is_filled = self.counts_blanks;
            }
            self.is_filled |= line.iter().any(|&byte| byte != self.framing.delimiter && !byte.is_ascii_whitespace());
            self.state = self.framing.advance(self.state, line);
            len += line.len();
            if self.state == ScanState::START && self.is_filled && !self.is_comment {
                self.missing -= 1;
                if self.missing == 0 {
                    return Some(len);
                }
            }
        }
        None
    }

    /// How many rows are missing once the text has ended. Its last row may lack a newline.
    fn missing_at_end(&self) -> u64 {
        self.missing.saturating_sub((self.state != ScanState::START && self.is_filled && !self.is_comment).into())
    }
}

impl Source {
    /// A source that starts with the same `rows` as this one, and has few others, or for lines none. Its columns and their
    /// types come from those rows alone, so a job on it reads no further. A pipe of Parquet or Arrow IPC is read whole.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let path = folder.path().join("t.jsonl");
    /// # std::fs::write(&path, "{\"a\": 1}\n{\"b\": 2}\n").unwrap();
    /// assert_eq!(ctx.open(&path, &Default::default())?.start(1)?.table()?.columns().len(), 1);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn start(&self, rows: u64) -> Result<Self> {
        self.ctx.deployment.require_all_data("a job on the first rows")?;
        let mut source = self.whole()?.without_notes().0;
        let mut missing = rows.max(1);
        let mut files = Vec::new();
        for file in source.files.clone().iter() {
            let mut own = Self { files: Arc::new([file.clone()]), ..source.clone() }.rewritten()?;
            let format = own.files[0].table_format(&own.options)?;
            let file = if format.is_typed() {
                let table = own.table()?;
                missing = missing.saturating_sub(table.estimated_rows());
                table.source.files[0].clone()
            } else {
                let mut counter = own.row_counter(format, missing)?;
                let writer = self.ctx.runtime.spiller_for_input()?.writer();
                let copy = own.files[0].input.copied(writer, |bytes| counter.ends_at(bytes))?;
                missing = counter.missing_at_end();
                File { input: copy.into(), ..file.clone() }
            };
            files.push(file);
            if missing == 0 && files.len() == 1 {
                source.options = own.options;
            }
            if missing == 0 {
                break;
            }
        }
        Ok(Self { files: files.into(), most_rows: rows, ..source })
    }

    /// A counter for its one file. The options take that file's dialect, which a few rows might not show.
    fn row_counter(&mut self, format: Format, missing: u64) -> Result<RowCounter> {
        let (framing, skipped, comment) = if matches!(format, Format::Csv | Format::Tsv) {
            let (CsvHead { dialect, start, .. }, _) = csv::sniff(self, &self.files[0], format)?;
            self.options.delimiter = Some(dialect.delimiter);
            self.options.quotes = Some(dialect.framing.quotes);
            (dialect.framing, start, self.options.comment)
        } else {
            (Framing::LINES, self.files[0].lines(self)?.start as usize, self.options.comment)
        };
        let counts_blanks = format == Format::Lines;
        let state = ScanState::START;
        Ok(RowCounter { framing, comment, counts_blanks, skipped, missing, state, is_comment: false, is_filled: false })
    }
}
