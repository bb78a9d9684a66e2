//! Files as a source, and their lines.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brimful_formats::{Format, Found, Framing, Input, ReadOptions, RecordError, check_utf8, find_files, for_each_line};
use brimful_memory::{ByteSize, Error, Result};
use parking_lot::Mutex;

use super::bookkeeping::Bookkeeping;
use super::pieces::Pieces;
use super::presumed::Listing;
use super::text::Text;
use crate::dataset::Dataset;
use crate::event::Event;
use crate::exec::{Pipeline, Properties, Sink, StepKind, check_outside};
use crate::{Context, PairRdd, Rdd};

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
    /// All files of the table, if `files` are only some of them. See [`Context::presuming_columns`].
    pub(super) listing: Option<Arc<Listing>>,
    /// No more of the first rows than these are wanted.
    #[cfg_attr(not(feature = "parquet"), expect(dead_code, reason = "only Parquet is read in larger parts"))]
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
        let mut found = find_files(&paths.into_paths(), self.sizing().most_files())?;
        if options.skip_bad_rows {
            self.deployment.require_all_data("a job that lists its bad rows")?;
        }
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
        let source = match self.open_samples(&found, options)? {
            Some(samples) => samples,
            None => self.open_found(found, options)?,
        };
        self.note_pipes(&source);
        Ok(source)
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
        Ok(Source { ctx, files: files.into(), options, bookkeeping, listing: None, most_rows: u64::MAX })
    }

    /// The lines of UTF-8 text files, without their `\n` or `\r\n`. Compression and UTF-16 are decoded.
    pub fn text_file(&self, paths: impl IntoPaths) -> Rdd<str> {
        Rdd(self.lazily("text_file", paths, |source| Ok(source.text_lines()?.0)))
    }

    /// The same, each under the path of its file.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir()?);
    /// # std::fs::write(folder.path().join("a.log"), "up\ndown\n")?;
    /// let lines = ctx.text_by_file(folder.path().join("*.log")).count_by_key().collect()?;
    /// assert!(lines[0].0.ends_with("a.log") && lines[0].1 == 2);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn text_by_file(&self, paths: impl IntoPaths) -> PairRdd<str, str> {
        PairRdd(self.lazily("text_file", paths, |source| Ok(source.by_file(&source.text_lines()?))))
    }

    /// A dataset that `make` makes from files when a job first needs it, so that errors reach the action.
    pub(super) fn lazily<K: ?Sized + 'static, V: ?Sized + 'static>(
        &self,
        name: &str,
        paths: impl IntoPaths,
        make: impl Fn(&Source) -> Result<Dataset<K, V>> + Send + Sync + 'static,
    ) -> Dataset<K, V> {
        let paths = paths.into_paths();
        let size =
            |path: &PathBuf| path.metadata().ok().filter(|found| found.is_file()).map_or(u64::MAX, |file| file.len());
        let kind = StepKind::Source(paths.iter().map(size).fold(0, u64::saturating_add));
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

fn describe(mut names: impl ExactSizeIterator<Item = String>) -> String {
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

    fn typed_format(&self) -> Result<Option<Format>> {
        Ok(Format::of_content(&self.input.head(Format::MAGIC)?))
    }

    /// The file as lines, after those that the options skip.
    pub fn lines(&self, source: &Source) -> Result<Text> {
        if let Some(format) = self.typed_format()? {
            let advice = "read it as a table, or convert it to lines first";
            return Err(Error::data(format!("{} is {format}, and not text; {advice}", self.input.name())));
        }
        let options = &source.options;
        let mut wanted = 4096;
        let (head, start) = loop {
            let head = self.input.head(wanted)?;
            let start: usize = head.split_inclusive(|&byte| byte == b'\n').take(options.skip).map(<[u8]>::len).sum();
            if start < head.len() || head.len() < wanted {
                break (head, start as u64);
            }
            if wanted >= source.ctx.sizing().longest_head() {
                let message = format!("the skipped lines take over {}; use a larger budget", ByteSize(wanted as u64));
                return Err(RecordError::at(self.input.name(), 1, Error::data(message)));
            }
            wanted *= 2;
        };
        let uses_crlf = memchr::memchr(b'\n', &head).is_some_and(|end| head[..end].ends_with(b"\r"));
        let line_end: &[u8] = if uses_crlf { b"\r\n" } else { b"\n" };
        Ok(Text::new(&self.input, Framing::LINES, start, line_end))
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

    fn text_lines(&self) -> Result<Rdd<str>> {
        Ok(self.texts("text_file", self.line_texts()?, |_, bytes, at, sink| {
            let text = check_utf8(bytes, at)?;
            let mut start = 0;
            for_each_line(bytes, b'\n', at, |line| {
                let whole = &text[start..start + line.len()];
                start += line.len() + 1;
                sink(whole.strip_suffix('\r').unwrap_or(whole), &())
            })
        }))
    }

    /// The records of a scan that has a segment for each file, under their paths.
    pub(super) fn by_file<T: ?Sized + 'static>(&self, scan: &Rdd<T>) -> Dataset<str, T> {
        let files = self.files.clone();
        scan.0.narrow_with("by_file", &[], move |input, sink| {
            let path = files[input.part.segment as usize].input.name();
            input.each(|record, ()| sink(&path[..], record))
        })
    }

    fn line_texts(&self) -> Result<Vec<Arc<Text>>> {
        self.files.iter().map(|file| file.lines(self).map(Arc::new)).collect()
    }

    /// Some files as lines, of which those that fail a `check` are bad.
    pub(super) fn checked_lines(&self, files: &[&File], check: fn(&[u8]) -> Result<()>) -> Result<Vec<Arc<Text>>> {
        let checked = |file: &&File| {
            let mut text = file.lines(self)?;
            text.check = self.options.skip_bad_rows.then(|| Box::new(check) as _);
            Ok(Arc::new(text))
        };
        files.iter().map(checked).collect()
    }

    /// The lines, without their `\n`. They may hold any bytes.
    pub fn lines(&self) -> Result<Rdd<[u8]>> {
        let comment = self.options.comment;
        let source = self.whole()?;
        Ok(source.texts("lines", source.line_texts()?, move |_, bytes, at, sink| {
            for_each_line(bytes, b'\n', at, |line| match comment {
                Some(comment) if line.first() == Some(&comment) => Ok(()),
                _ => sink(line, &()),
            })
        }))
    }

    /// [`Source::texts`] of those that are `wanted` when a job prepares the scan.
    pub(super) fn texts_of<T: ?Sized + 'static>(
        &self,
        name: &str,
        texts: &[Arc<Text>],
        wanted: impl Fn() -> Vec<bool> + Send + Sync + 'static,
        parse: impl Fn(usize, &[u8], &mut usize, Sink<'_, T, ()>) -> Result<()> + Send + Sync + 'static,
    ) -> Rdd<T> {
        let step = format!("{name}({})", describe(texts.iter().map(|text| text.input.name())));
        let size = size_of_texts(texts);
        let (source, texts, parse) = (self.clone(), texts.to_vec(), Arc::new(parse));
        Rdd(Dataset::new(&self.ctx, step, StepKind::Source(size), &[], move |job, _| {
            let wanted = wanted();
            let (kept, skipped): (Vec<usize>, Vec<usize>) = (0..texts.len()).partition(|&text| wanted[text]);
            if !skipped.is_empty() {
                let bytes = skipped.iter().filter_map(|&text| texts[text].input.size()).sum();
                source.ctx.runtime.events.emit(Event::Skipped { files: skipped.len() as u64, row_groups: 0, bytes });
            }
            let texts: Arc<[_]> = kept.iter().map(|&text| texts[text].clone()).collect();
            let pieces = Pieces::new(&texts, &source.ctx)?;
            let needs = [&pieces.needs(job.sizing())[..], &[source.rejects_need()]].concat();
            let origin = describe(texts.iter().map(|text| text.input.name()));
            let mut properties = Properties::new(&origin, pieces.segments(), &needs);
            properties.source_bytes = size_of_texts(&texts);
            properties.repeatable = texts.iter().all(|text| text.input.size().is_some());
            let parse = parse.clone();
            let bookkeeping = source.bookkeeping.clone();
            Ok(Pipeline::new(properties, move |task, part, sink| {
                let _paid_while_the_pieces_live = &bookkeeping;
                pieces.read(task, part, |bytes, at| parse(kept[part.segment as usize], bytes, at, sink))
            }))
        }))
    }

    /// The dataset that `parse` makes of the pieces of `texts`. It is told which of them a piece is from.
    pub(super) fn texts<T: ?Sized + 'static>(
        &self,
        name: &str,
        texts: Vec<Arc<Text>>,
        parse: impl Fn(usize, &[u8], &mut usize, Sink<'_, T, ()>) -> Result<()> + Send + Sync + 'static,
    ) -> Rdd<T> {
        let count = texts.len();
        self.texts_of(name, &texts, move || vec![true; count], parse)
    }
}

/// A pipe counts as larger than any file.
fn size_of_texts(texts: &[Arc<Text>]) -> u64 {
    texts.iter().map(|text| text.input.size().unwrap_or(u64::MAX)).fold(0, u64::saturating_add)
}
