//! The files that a list of files and folders means.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use brimful_memory::{Error, Result};
use percent_encoding::percent_decode_str;
use walkdir::{DirEntry, WalkDir};

use crate::file_error;

/// A file to read.
pub struct Found {
    /// Its path.
    pub path: PathBuf,
    /// The `key=value` folders between it and the folder that was named.
    pub partition: Vec<(String, String)>,
}

/// A folder means the files below it, by name, except those that start with `.` or `_`. There may be up to `most`.
pub fn find_files(paths: &[PathBuf], most: usize) -> Result<Vec<Found>> {
    let visible =
        |entry: &DirEntry| entry.depth() == 0 || !matches!(entry.file_name().as_encoded_bytes(), [b'.' | b'_', ..]);
    let mut found = Vec::new();
    for root in paths {
        if let Some(pattern) = as_pattern(root) {
            find_matches(pattern, most.saturating_sub(found.len()), &mut found)?;
            continue;
        }
        if root == Path::new("-") || !root.is_dir() {
            found.push(Found { path: root.clone(), partition: Vec::new() });
            continue;
        }
        let before = found.len();
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(visible) {
            let entry = entry
                .map_err(|error| file_error("read", error.path().map_or(root.clone(), PathBuf::from), error.into()))?;
            if entry.file_type().is_file() {
                found.push(Found { partition: partition(root, entry.path()), path: entry.into_path() });
            }
            if found.len() > most {
                break;
            }
        }
        // Sorting the folder's own listing would hold all of it, however far past the limit it goes.
        found[before..].sort_unstable_by(|a, b| a.path.cmp(&b.path));
        if found.len() == before {
            return Err(file_error("read", root, std::io::Error::other("there are no files in that folder")));
        }
    }
    if found.len() > most {
        return Err(Error::data(format!("this budget allows {most} input files; use a larger one, or fewer files")));
    }
    Ok(found)
}

const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A path is a pattern only if nothing has that very name.
fn as_pattern(path: &Path) -> Option<&str> {
    path.to_str().filter(|text| text.contains(WILDCARDS) && path.symlink_metadata().is_err())
}

/// Adds the files that a pattern matches, and those below the folders that it matches, or one more than `most`.
fn find_matches(pattern: &str, most: usize, found: &mut Vec<Found>) -> Result<()> {
    let options = glob::MatchOptions { require_literal_leading_dot: true, ..Default::default() };
    let matches = glob::glob_with(pattern, options).map_err(|error| Error::setting(format!("{pattern}: {error}")))?;
    let is_literal = |part: &Component<'_>| !part.as_os_str().to_string_lossy().contains(WILDCARDS);
    let root: PathBuf = Path::new(pattern).components().take_while(is_literal).collect();
    let mut paths = BTreeSet::new();
    for path in matches {
        let path = path.map_err(|error| {
            let folder = error.path().to_owned();
            file_error("read", folder, error.into())
        })?;
        let is_marker = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"));
        if is_marker && !pattern.rsplit('/').next().is_some_and(|name| name.starts_with('_')) {
            continue;
        }
        paths.extend(find_files(&[path], most + 1)?.into_iter().map(|file| file.path));
        if paths.len() > most {
            break;
        }
    }
    if paths.is_empty() {
        return Err(file_error("read", pattern, std::io::Error::new(ErrorKind::NotFound, "no file matches it")));
    }
    found.extend(paths.into_iter().map(|path| Found { partition: partition(&root, &path), path }));
    Ok(())
}

/// Hive and Spark escape such names as URLs do, and have a word for null.
fn partition(root: &Path, file: &Path) -> Vec<(String, String)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = file.strip_prefix(root).ok().and_then(Path::parent).into_iter().flatten();
    (folders.filter_map(|folder| folder.to_str()?.split_once('=')))
        .map(|(key, value)| {
            (decoded(key), if value == "__HIVE_DEFAULT_PARTITION__" { String::new() } else { decoded(value) })
        })
        .collect()
}
