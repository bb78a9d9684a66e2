//! The files that a list of files and folders means.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};

use brimful_memory::{Error, Result};
use percent_encoding::percent_decode_str;
use walkdir::{DirEntry, WalkDir};

use crate::file_error;
use crate::folder::NULL_FOLDER;

/// A file to read.
#[derive(Clone)]
pub struct Found {
    /// Its path.
    pub path: PathBuf,
    /// The `key=value` folders between it and the folder that was named, or that all named files are in.
    pub partition: Vec<(String, String)>,
    /// Whether it was found in a folder, and not named.
    pub is_from_folder: bool,
}

/// Whether the name is that of a marker, such as `_SUCCESS`, or of a file that is still being written.
fn is_hidden(name: &OsStr, is_folder: bool) -> bool {
    const UNFINISHED: [&str; 7] =
        ["._COPYING_", ".crdownload", ".download", ".inprogress", ".partial", ".part", ".tmp"];
    let name = name.to_string_lossy();
    let is_partition = is_folder && name.contains('=');
    name.starts_with('.')
        || name.starts_with('_') && !name.contains('=')
        || !is_partition && UNFINISHED.iter().any(|end| name.ends_with(end))
}

/// Refuses the folder of a table whose log says which of its files count.
fn check_not_logged(folder: &Path) -> Result<()> {
    let is_iceberg = || {
        let mut entries = folder.join("metadata").read_dir().into_iter().flatten().flatten();
        entries.any(|entry| entry.file_name().to_string_lossy().ends_with(".metadata.json"))
    };
    let kind = match () {
        () if folder.join("_delta_log").is_dir() => "a Delta",
        () if folder.join(".hoodie").is_dir() => "a Hudi",
        () if is_iceberg() => "an Iceberg",
        () => return Ok(()),
    };
    let reason = format!("it is {kind} table, whose files may hold deleted rows; export it to plain Parquet");
    Err(file_error("read", folder, std::io::Error::other(reason)))
}

/// The deepest folder that holds all `files`.
fn common_folder<'a>(mut files: impl Iterator<Item = &'a PathBuf>) -> PathBuf {
    let first = files.next().and_then(|file| file.parent()).unwrap_or(Path::new(""));
    files
        .fold(first, |folder, file| folder.ancestors().find(|folder| file.starts_with(folder)).unwrap_or(Path::new("")))
        .into()
}

/// A folder means the files below it, by name, except markers and unfinished files. There may be up to `most`.
pub fn find_files(paths: &[PathBuf], most: usize) -> Result<Vec<Found>> {
    let visible = |entry: &DirEntry| entry.depth() == 0 || !is_hidden(entry.file_name(), entry.file_type().is_dir());
    let common = common_folder(paths.iter());
    let mut found = Vec::new();
    for root in paths {
        if let Some(pattern) = as_pattern(root) {
            find_matches(pattern, most.saturating_sub(found.len()), &mut found)?;
            continue;
        }
        if root == Path::new("-") || !root.is_dir() {
            found.push(Found { path: root.clone(), partition: partition(&common, root), is_from_folder: false });
            continue;
        }
        let before = found.len();
        for entry in WalkDir::new(root).follow_links(true).into_iter().filter_entry(visible) {
            let entry = entry
                .map_err(|error| file_error("read", error.path().map_or(root.clone(), PathBuf::from), error.into()))?;
            if entry.file_type().is_file() {
                let partition = partition(root, entry.path());
                found.push(Found { partition, path: entry.into_path(), is_from_folder: true });
            } else if entry.file_type().is_dir() {
                check_not_logged(entry.path())?;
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
    root.is_dir().then(|| check_not_logged(&root)).transpose()?;
    let wants_hidden =
        Path::new(pattern).components().skip_while(is_literal).any(|it| is_hidden(it.as_os_str(), false));
    let mut checked: Option<PathBuf> = None;
    let mut paths = BTreeMap::new();
    for path in matches {
        let path = path.map_err(|error| {
            let folder = error.path().to_owned();
            file_error("read", folder, error.into())
        })?;
        let folders = || path.ancestors().skip(1).take_while(|folder| folder.starts_with(&root) && *folder != root);
        let hides = |path: &Path, is_folder| path.file_name().is_some_and(|name| is_hidden(name, is_folder));
        if !wants_hidden && (hides(&path, path.is_dir()) || folders().any(|folder| hides(folder, true))) {
            continue;
        }
        if path.parent() != checked.as_deref() {
            folders().try_for_each(check_not_logged)?;
            checked = path.parent().map(PathBuf::from);
        }
        paths.extend(find_files(&[path], most + 1)?.into_iter().map(|file| (file.path, file.is_from_folder)));
        if paths.len() > most {
            break;
        }
    }
    if paths.is_empty() {
        return Err(file_error("read", pattern, std::io::Error::new(ErrorKind::NotFound, "no file matches it")));
    }
    found.extend(paths.into_iter().map(|(path, is_from_folder)| Found {
        partition: partition(&root, &path),
        path,
        is_from_folder,
    }));
    Ok(())
}

/// Hive and Spark escape such names as URLs do, and have a word for null.
fn partition(root: &Path, file: &Path) -> Vec<(String, String)> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let folders = file.strip_prefix(root).ok().and_then(Path::parent).into_iter().flatten();
    (folders.filter_map(|folder| folder.to_str()?.split_once('=')))
        .map(|(key, value)| (decoded(key), if value == NULL_FOLDER { String::new() } else { decoded(value) }))
        .collect()
}
