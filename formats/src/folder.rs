//! A folder of `key=value` folders that takes its place whole, and replaces only one that Brimful wrote.
//!
//! Such a folder holds an empty marker, whose name has a digest of all its other files. It is empty because some readers
//! refuse a folder in which a file of another format has content.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use brimful_memory::Result;
use brimful_operators::stable_hash;
use percent_encoding::percent_encode_byte;
use rayon::iter::{ParallelBridge, ParallelIterator};
use rustix::fs::{CWD, RenameFlags, renameat_with};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::draft::{HIDDEN, folder, follow_links};
use crate::file_error;

/// Hive's and Spark's name for a missing value.
pub(crate) const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";
const MARKER: &str = "_brimful-";

/// A folder that is being written under a hidden name. Dropped before it is published, it leaves nothing.
///
/// ```
/// # let parent = tempfile::tempdir().unwrap();
/// let path = parent.path().join("sales");
/// let draft = brimful_formats::FolderDraft::create(&path)?;
/// std::fs::write(draft.partition([("region", "a/b")])?.join("part.csv"), "qty\n1\n")?;
/// draft.publish()?;
/// assert!(path.join("region=a%2Fb/part.csv").exists());
/// # Ok::<(), brimful_memory::Error>(())
/// ```
pub struct FolderDraft {
    path: PathBuf,
    target: PathBuf,
    /// It holds the new folder, and at the end the old one.
    hidden: TempDir,
}

/// Escapes all of ASCII that could mean something to a file system or a reader. Spark would not decode the rest.
fn escape(text: &str, is_first_escaped: bool, name: &mut String) {
    for (offset, letter) in text.char_indices() {
        let is_plain = letter.is_ascii_alphanumeric() || "-_.".contains(letter);
        if letter.is_ascii() && (!is_plain || offset == 0 && is_first_escaped) {
            name.push_str(percent_encode_byte(letter as u8));
        } else {
            name.push(letter);
        }
    }
}

/// The name of the marker that `root` would have now, or `None` if there is nothing in it to mark.
fn marker_for(root: &Path) -> io::Result<Option<String>> {
    let mut digest = None;
    for entry in WalkDir::new(root).min_depth(1) {
        let entry = entry?;
        let metadata = entry.metadata()?;
        if entry.depth() == 1 && metadata.len() == 0 && entry.file_name().to_string_lossy().starts_with(MARKER) {
            continue;
        }
        let path = entry.path().strip_prefix(root).unwrap_or(entry.path());
        let content = if metadata.is_dir() { 0 } else { stable_hash(metadata.len(), &metadata.mtime().to_le_bytes()) };
        let hash = stable_hash(content, path.as_os_str().as_encoded_bytes());
        digest = Some(hash.wrapping_add(digest.unwrap_or(0)));
    }
    Ok(digest.map(|digest| format!("{MARKER}{digest:016x}")))
}

/// Whether there is a folder to replace. Fails if anything there is not Brimful's.
fn check_replaceable(target: &Path) -> io::Result<bool> {
    let is_ours = match target.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(false),
        found => found?.is_dir() && marker_for(target)?.is_none_or(|marker| target.join(marker).exists()),
    };
    let reason = "it holds something that Brimful did not write; remove it, or name another folder";
    if is_ours { Ok(true) } else { Err(io::Error::other(reason)) }
}

/// Each sync waits for the disk, and a file system commits those that wait together in one go.
fn sync_all_below(root: &Path) -> io::Result<()> {
    const AT_ONCE: usize = 8;
    // A pool of its own leaves rayon's global one for the host to set up.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(AT_ONCE).stack_size(256 << 10).build();
    let entries = WalkDir::new(root).into_iter().par_bridge();
    pool.map_err(io::Error::other)?.install(|| entries.try_for_each(|entry| File::open(entry?.path())?.sync_all()))
}

impl FolderDraft {
    /// Starts the folder for `path`.
    pub fn create(path: &Path) -> Result<Self> {
        let create = || {
            let target = follow_links(&path.components().collect::<PathBuf>())?;
            if target.file_name().is_none() {
                return Err(io::Error::other("it cannot be replaced; name a folder inside it"));
            }
            check_replaceable(&target)?;
            let hidden = tempfile::Builder::new().prefix(HIDDEN).tempdir_in(folder(&target))?;
            let draft = Self { path: path.into(), target, hidden };
            fs::create_dir(draft.root())?;
            Ok(draft)
        };
        create().map_err(|error| file_error("write", path, error))
    }

    fn root(&self) -> PathBuf {
        self.hidden.path().join("new")
    }

    /// Makes the folder for some keys with their values, unless it is there, and returns its path. An empty value is missing.
    pub fn partition<'a>(&self, keys: impl IntoIterator<Item = (&'a str, &'a str)>) -> Result<PathBuf> {
        let mut inner = String::new();
        for (key, value) in keys {
            escape(key, key.starts_with('.'), &mut inner);
            inner.push('=');
            let reads_as_null = value == NULL_FOLDER || value.eq_ignore_ascii_case("null");
            escape(if value.is_empty() { NULL_FOLDER } else { value }, reads_as_null, &mut inner);
            inner.push('/');
        }
        let path = self.root().join(&inner);
        fs::create_dir_all(&path)
            .map_err(|error| file_error("write", self.path.join(format!("{inner:.300}")), error))?;
        Ok(path)
    }

    /// Puts the folder in its place.
    pub fn publish(self) -> Result<()> {
        self.swap().map_err(|error| file_error("write", &self.path, error))
    }

    fn swap(&self) -> io::Result<()> {
        let new = self.root();
        File::create(new.join(marker_for(&new)?.unwrap_or(format!("{MARKER}empty"))))?;
        if !check_replaceable(&self.target)? {
            return fs::rename(new, &self.target);
        }
        fs::set_permissions(&new, self.target.metadata()?.permissions())?;
        // What is replaced may be the only copy of the input, so a crash must leave either that or all of this.
        sync_all_below(&new)?;
        // Not every file system can swap two names in one step.
        if renameat_with(CWD, &new, CWD, &self.target, RenameFlags::EXCHANGE).is_ok() {
            return Ok(());
        }
        let old = self.hidden.path().join("old");
        fs::rename(&self.target, &old)?;
        fs::rename(new, &self.target).inspect_err(|_| _ = fs::rename(old, &self.target))
    }
}
