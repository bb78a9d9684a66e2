//! Finding files, and opening them as a source.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brimful_formats::{Format, Found, Input, ReadOptions, find_files};
use brimful_memory::{Error, Result};
use parking_lot::Mutex;

use super::bookkeeping::Bookkeeping;
use super::presumed::Listing;
use crate::dataset::Dataset;
use crate::exec::{StepKind, check_outside};
use crate::{Context, Rdd};

/// One path, or several. A folder means the files below it, a pattern such as `logs/*.gz` those that it matches, and
/// `-` standard input.
pub trait IntoPaths {
    /// The paths.
    fn into_paths(self) -> Vec<PathBuf>;
}

macro_rules! one_path {
    ($($path:ty),*) => {$(
        impl IntoPaths for $path {
            fn into_paths(self) -> Vec<PathBuf> {
                vec![self.into()]
            }
        }
    )*};
}

one_path!(&str, String, &String, &Path, PathBuf, &PathBuf, std::ffi::OsString);

macro_rules! many_paths {
    ($($paths:ty $(where const $n:ident)?),*) => {$(
        impl<P: AsRef<Path> $(, const $n: usize)?> IntoPaths for $paths {
            fn into_paths(self) -> Vec<PathBuf> {
                self.iter().map(|path| path.as_ref().into()).collect()
            }
        }
    )*};
}

many_paths!(&[P], Vec<P>, &Vec<P>, [P; N] where const N);

/// Files that have been found and looked at, to be read as lines or as a table.
#[derive(Clone)]
pub struct Source {
    pub(super) ctx: Context,
    pub(super) files: Arc<[File]>,
    pub(super) options: ReadOptions,
    pub(super) bookkeeping: Arc<Bookkeeping>,
    #[cfg(feature = "parquet")]
    pub(super) footers: Arc<super::footers::Footers>,
    /// All files of the table, if `files` are only some of them. See [`Context::presuming_columns`].
    pub(super) listing: Option<Arc<Listing>>,
    /// Whether the keys of the first lines of JSON are taken for all, so that any other is an error.
    pub(super) presumes_keys: bool,
    /// No more of the first rows than these are wanted.
    pub(super) most_rows: u64,
}

#[derive(Clone)]
pub(super) struct File {
    pub input: Arc<Input>,
    pub partition: Vec<(String, String)>,
    pub is_from_folder: bool,
}

impl Context {
    /// Finds the files that `paths` mean, and looks at their first bytes.
    pub fn open(&self, paths: impl IntoPaths, options: &ReadOptions) -> Result<Source> {
        check_outside()?;
        if options.skip_bad_rows {
            self.deployment.require_all_data("a job that lists its bad rows")?;
        }
        let found = self.find(&paths.into_paths(), options)?;
        let source = match self.open_samples(&found, options)? {
            Some(samples) => samples,
            None => self.open_found(found, options)?,
        };
        self.note_pipes(&source);
        Ok(source)
    }

    /// The files that `paths` mean, each with the values that its path gives to columns.
    pub(super) fn find(&self, paths: &[PathBuf], options: &ReadOptions) -> Result<Vec<Found>> {
        let mut found = find_files(paths, self.sizing().most_files())?;
        if let Some(name) = &options.file_column {
            for file in &mut found {
                if file.partition.iter().any(|(key, _)| key.eq_ignore_ascii_case(name)) {
                    return Err(Error::setting(format!(
                        "{name:?} is a folder's column; give the file column another name"
                    )));
                }
                file.partition.push((name.clone(), file.path.display().to_string()));
            }
        }
        Ok(found)
    }

    pub(super) fn open_found(&self, found: Vec<Found>, options: &ReadOptions) -> Result<Source> {
        /// What a source and a job on it keep for a file, besides its path and its columns.
        const PER_FILE: usize = 900;
        let bookkeeping = Bookkeeping::new(&self.runtime);
        let mut files = Vec::with_capacity(found.len());
        for found in found {
            if found.path == Path::new("-") {
                self.deployment.require_all_data("a job that reads standard input")?;
            }
            // The values of `key=value` folders are kept twice more.
            let path = found.path.as_os_str().len();
            bookkeeping.add(PER_FILE + if found.partition.is_empty() { path } else { 3 * path })?;
            let encoding = options.encoding.as_deref();
            let input = Input::open(&found.path, encoding, self.sizing(), |need| self.runtime.retain(need))?;
            files.push(File { input: input.into(), partition: found.partition, is_from_folder: found.is_from_folder });
        }
        let (ctx, options) = (self.clone(), options.clone());
        Ok(Source {
            ctx,
            files: files.into(),
            options,
            bookkeeping,
            #[cfg(feature = "parquet")]
            footers: Arc::default(),
            listing: None,
            presumes_keys: false,
            most_rows: u64::MAX,
        })
    }

    /// A dataset that `make` makes from files when a job first needs it, so that errors reach the action.
    pub(super) fn lazily<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        name: &str,
        paths: impl IntoPaths,
        make: impl Fn(&Source) -> Result<Dataset<K, V>> + Send + Sync + 'static,
    ) -> Dataset<K, V> {
        let paths = paths.into_paths();
        // A pipe counts as larger than any file, and so does what is not there yet.
        let size = |file: &Found| file.path.metadata().ok().filter(|it| it.is_file()).map_or(u64::MAX, |it| it.len());
        let found = find_files(&paths, self.sizing().most_files());
        let kind =
            StepKind::Source(found.map_or(u64::MAX, |files| files.iter().map(size).fold(0, u64::saturating_add)));
        let name = format!("{name}({})", describe(paths.iter().map(|path| path.display().to_string())));
        // Files are looked at anew for each job, but a pipe can be opened only once.
        let pipe: Mutex<Option<Dataset<K, V>>> = Mutex::default();
        let ctx = self.clone();
        Dataset::new(self, name, kind, &[], move |job, reads| {
            let kept = pipe.lock().clone();
            if let Some(dataset) = kept {
                return dataset.prepare(job, reads);
            }
            let source = ctx.open(&paths, &ReadOptions::default())?.whole()?;
            let dataset = make(&source)?;
            if !source.is_repeatable() {
                *pipe.lock() = Some(dataset.clone());
            }
            dataset.prepare(job, reads)
        })
    }
}

pub(super) fn describe(mut names: impl ExactSizeIterator<Item = String>) -> String {
    match (names.next(), names.len()) {
        (first, 0) => first.unwrap_or_default(),
        (first, more) => format!("{} and {more} more", first.unwrap_or_default()),
    }
}

impl File {
    /// The format that the options, the extension or the first bytes give.
    pub fn format(&self, options: &ReadOptions) -> Result<Option<Format>> {
        match options.format.or_else(|| self.input.named_format()) {
            None => self.typed_format(),
            format => Ok(format),
        }
    }

    pub fn typed_format(&self) -> Result<Option<Format>> {
        Ok(Format::of_content(&self.input.head(Format::MAGIC)?))
    }
}

impl Source {
    /// The format of the first file, if anything but its text tells.
    pub fn format(&self) -> Result<Option<Format>> {
        self.without_notes().0.files.first().map_or(Ok(None), |file| file.format(&self.options))
    }

    /// The same files, read in this format.
    pub fn with_format(mut self, format: Format) -> Self {
        self.options.format = Some(format);
        self
    }

    pub(super) fn is_repeatable(&self) -> bool {
        self.files.iter().all(|file| file.input.size().is_some())
    }

    pub(super) fn name(&self) -> String {
        describe(self.files.iter().map(|file| file.input.name()))
    }

    /// The same files, with copies that can be read again and at any offset in place of the `chosen` ones.
    pub(super) fn spooled(&self, chosen: impl Fn(&File) -> Result<bool>) -> Result<Self> {
        let mut source = self.clone();
        for (number, file) in self.files.iter().enumerate() {
            if chosen(file)? {
                self.ctx
                    .deployment
                    .require_all_data("a job that reads a pipe or a compressed Parquet or Arrow file")?;
                let copy = file.input.copied(self.ctx.runtime.spiller_for_input()?.writer(), |_| None)?;
                Arc::make_mut(&mut source.files)[number].input = copy.into();
            }
        }
        Ok(source)
    }

    /// The records of a scan that has a segment for each file, under their paths.
    pub(super) fn by_file<T: ?Sized + 'static>(&self, scan: &Rdd<T>) -> Dataset<str, T> {
        let files = self.files.clone();
        scan.0.narrow_with("by_file", &[], move |input, sink| {
            let path = files[input.part.segment as usize].input.name();
            input.each(|record, ()| sink(&path[..], record))
        })
    }
}
