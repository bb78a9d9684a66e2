//! Files that lie in a table's folder and are no part of it.

use std::collections::HashSet;
use std::path::Path;

use brimful_formats::Format;
use brimful_memory::{Error, Result};

use super::Source;
use super::files::File;
use super::opened::Opened;

/// Whether the name is that of a description or a checksum.
pub(super) fn is_note(path: &Path) -> bool {
    const STEMS: [&str; 5] = ["readme", "license", "licence", "notice", "changelog"];
    const EXTENSIONS: [&str; 10] = ["md", "rst", "html", "pdf", "png", "yml", "yaml", "crc", "md5", "sha256"];
    const NAMES: [&str; 4] = ["manifest.json", "metadata.json", "schema.json", "datapackage.json"];
    let is_among = |part: Option<&std::ffi::OsStr>, names: &[&str]| {
        part.is_some_and(|part| names.iter().any(|name| part.eq_ignore_ascii_case(name)))
    };
    is_among(path.file_name(), &NAMES)
        || is_among(path.extension(), &EXTENSIONS)
        || is_among(path.file_stem(), &STEMS) && Format::of_path(path).is_none()
}

impl File {
    pub(super) fn is_note(&self) -> bool {
        self.is_from_folder && is_note(self.input.path())
    }
}

impl Source {
    /// The same without the notes that were found beside tables, and the names of those.
    pub(super) fn without_notes(&self) -> (Self, Vec<String>) {
        let is_table = |file: &File| !file.is_note() && file.input.named_format().is_some();
        if self.options.format == Some(Format::Lines)
            || !self.files.iter().any(File::is_note)
            || !self.files.iter().any(is_table)
        {
            return (self.clone(), Vec::new());
        }
        let files = self.files.iter().filter(|file| !file.is_note()).cloned().collect();
        let notes = self.files.iter().filter(|file| file.is_note()).map(|file| file.input.name());
        (Self { files, ..self.clone() }, notes.collect())
    }

    /// Refuses a file from a folder that has neither the format of the largest table there, nor any of its columns.
    pub(super) fn check_for_strays(&self, opened: &[Opened]) -> Result<()> {
        let files = || self.files.iter().zip(opened.iter().flat_map(|part| &part.columns));
        let tables = files().filter(|(file, _)| file.is_from_folder && file.input.named_format().is_some());
        let Some((largest, columns)) = tables.max_by_key(|(file, _)| file.input.size()) else { return Ok(()) };
        let names = HashSet::<String>::from_iter(columns.iter().map(|column| column.name.trim().to_lowercase()));
        for (file, own) in files().filter(|(file, own)| file.is_from_folder && !own.is_empty()) {
            let is_shared = || own.iter().any(|column| names.contains(&column.name.trim().to_lowercase()));
            if file.input.named_format() != largest.input.named_format() && !names.is_empty() && !is_shared() {
                let [stray, table] = [file, largest].map(|file| file.input.name());
                let remedy = "move it away, or name the files that you mean with a pattern";
                return Err(Error::data(format!("{stray} has neither the format nor any column of {table}; {remedy}")));
            }
        }
        Ok(())
    }
}
