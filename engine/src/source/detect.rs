//! Finding out what a file holds, and which dialect of that.

use std::sync::Arc;

use brimful_formats::{CsvHead, Format, ReadOptions, Rewrite, json_check};
use brimful_memory::Result;

use super::files::File;
use super::{Source, csv};

impl File {
    pub(super) fn table_format(&self, options: &ReadOptions) -> Result<Format> {
        Ok(match self.format(options)? {
            Some(format) => format,
            None if self.input.head(4096)?.trim_ascii_start().starts_with(b"{") => Format::Jsonl,
            None if self.json_after_bracket()? == Some(b'{') => Format::Jsonl,
            None => Format::Csv,
        })
    }

    /// What follows the opening bracket, if it starts with one.
    fn json_after_bracket(&self) -> Result<Option<u8>> {
        let head = self.input.head(4096)?;
        Ok(head.trim_ascii_start().strip_prefix(b"[").and_then(|rest| rest.trim_ascii_start().first().copied()))
    }

    /// The change that it needs before the parser of its format can read it.
    fn rewrite(&self, source: &Source) -> Result<Option<Rewrite>> {
        Ok(match self.table_format(&source.options)? {
            _ if self.input.is_rewritten() => None,
            Format::Jsonl => self.json_after_bracket()?.filter(|next| b"{]".contains(next)).map(|_| Rewrite::JsonArray),
            format @ (Format::Csv | Format::Tsv) => csv::rewrite(source, self, format)?,
            Format::Lines | Format::Parquet | Format::Arrow => None,
        })
    }
}

impl Source {
    /// The same files, in the dialects that their parsers know.
    pub(super) fn rewritten(&self) -> Result<Self> {
        let mut source = self.clone();
        for file in Arc::make_mut(&mut source.files).iter_mut().filter(|file| !file.is_note()) {
            if let Some(rewrite) = file.rewrite(self)? {
                file.input = file.input.rewritten(rewrite)?.into();
            }
        }
        Ok(source)
    }

    /// The format of a table that the first lines of its first file look like, if any.
    pub fn apparent_format(&self) -> Result<Option<Format>> {
        let Some(file) = self.files.first() else { return Ok(None) };
        let head = file.input.head(4096)?;
        let lines = &head[..memchr::memrchr(b'\n', &head).map_or(0, |last| last + 1)];
        let is_json =
            lines.starts_with(b"{") && lines.split(|&byte| byte == b'\n').all(|line| json_check(line).is_ok());
        Ok(if is_json { Some(Format::Jsonl) } else { CsvHead::is_table(lines).then_some(Format::Csv) })
    }
}
