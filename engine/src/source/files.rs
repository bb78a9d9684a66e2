//! Files as a source, and their lines.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use brimful_formats::{Format, Framing, Input, ReadOptions, check_utf8, find_files, for_each_line};
use brimful_memory::{ByteSize, Error, Result};

use super::pieces::{Pieces, Text};
use crate::exec::{Dataset, Feed, Shape, Sink, Split, StepKind};
use crate::{Context, Rdd};

/// One path, or several. A folder means the files below it, and `-` means standard input.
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
}

pub(super) struct File {
    pub input: Arc<Input>,
    pub partition: Vec<(String, String)>,
}

impl Context {
    /// Finds the files that `paths` mean, and looks at their first bytes.
    pub fn open(&self, paths: impl IntoPaths, options: &ReadOptions) -> Result<Source> {
        /// A file costs about a tenth of this outside the pools.
        const BUDGET_PER_FILE: u64 = 6 << 10;
        let found = find_files(&paths.into_paths(), (self.layout().budget / BUDGET_PER_FILE) as usize)?;
        let files = found.into_iter().map(|found| {
            if found.path == Path::new("-") {
                self.check_local("a job that reads standard input")?;
            }
            let input = Input::open(&found.path, options.encoding.as_deref(), self.layout())?;
            Ok(File { input: input.into(), partition: found.partition })
        });
        Ok(Source { ctx: self.clone(), files: files.collect::<Result<_>>()?, options: options.clone() })
    }

    /// The lines of UTF-8 text files, without their `\n` or `\r\n`. gzip, zstd and UTF-16 are decoded.
    pub fn text_file(&self, paths: impl IntoPaths) -> Rdd<str> {
        self.lazily("text_file", paths, |source| {
            Ok(source.texts("text_file", source.line_texts()?, |_, bytes, at, sink| {
                let text = check_utf8(bytes, at)?;
                let mut start = 0;
                for_each_line(bytes, b'\n', at, |line| {
                    let whole = &text[start..start + line.len()];
                    start += line.len() + 1;
                    sink(whole.strip_suffix('\r').unwrap_or(whole), &())
                })
            }))
        })
    }

    /// A dataset that `make` makes from files when a job first needs it, so that errors reach the action.
    pub(super) fn lazily<T: ?Sized + 'static>(
        &self,
        name: &str,
        paths: impl IntoPaths,
        make: impl Fn(&Source) -> Result<Rdd<T>> + Send + Sync + 'static,
    ) -> Rdd<T> {
        let paths = paths.into_paths();
        let size =
            |path: &PathBuf| path.metadata().ok().filter(|found| found.is_file()).map_or(u64::MAX, |file| file.len());
        let kind = StepKind::Source(paths.iter().map(size).fold(0, u64::saturating_add));
        let name = format!("{name}({})", describe(paths.iter().map(|path| path.display().to_string())));
        // Files are looked at anew for each job, but a pipe can be opened only once.
        let pipe: parking_lot::Mutex<Option<Rdd<T>>> = Default::default();
        Rdd(Dataset::new(self, name, kind, &[], move |job, reads| {
            let kept = pipe.lock().clone();
            let dataset = kept.map(Ok).unwrap_or_else(|| {
                let source = job.ctx.open(&paths, &ReadOptions::default())?;
                let dataset = make(&source)?;
                *pipe.lock() = (!source.is_repeatable()).then(|| dataset.clone());
                Ok::<_, Error>(dataset)
            })?;
            dataset.0.prepare(job, reads)
        }))
    }
}

fn describe(mut names: impl ExactSizeIterator<Item = String>) -> String {
    match (names.next(), names.len()) {
        (first, 0) => first.unwrap_or_default(),
        (first, more) => format!("{} and {more} more", first.unwrap_or_default()),
    }
}

impl File {
    /// The format that the options, the extension or Parquet's first bytes give.
    pub fn format(&self, options: &ReadOptions) -> Result<Option<Format>> {
        match options.format.or_else(|| Format::of_path(self.input.path())) {
            None if self.starts_as_parquet()? => Ok(Some(Format::Parquet)),
            format => Ok(format),
        }
    }

    fn starts_as_parquet(&self) -> Result<bool> {
        Ok(self.input.head(5)?.starts_with(b"PAR1\x15"))
    }

    /// The file as lines, after those that the options skip.
    pub fn lines(&self, source: &Source) -> Result<Text> {
        if self.starts_as_parquet()? {
            let advice = "read it as a table, or convert it to lines first";
            return Err(Error::data(format!("{} is Parquet, and not text; {advice}", self.input.name())));
        }
        let (options, mut wanted) = (&source.options, 4096);
        let (head, start) = loop {
            let head = self.input.head(wanted)?;
            let start: usize = head.split_inclusive(|&byte| byte == b'\n').take(options.skip).map(<[u8]>::len).sum();
            if start < head.len() || head.len() < wanted {
                break (head, start as u64);
            }
            if wanted >= source.longest_head() {
                let message = format!("the skipped lines take over {}; use a larger budget", ByteSize(wanted as u64));
                return Err(Error::data(message).at(self.input.name(), 1));
            }
            wanted *= 2;
        };
        let uses_crlf = memchr::memchr(b'\n', &head).is_some_and(|end| head[..end].ends_with(b"\r"));
        let line_end: &[u8] = if uses_crlf { b"\r\n" } else { b"\n" };
        Ok(Text { input: self.input.clone(), framing: Framing::LINES, start, line_end })
    }
}

impl Source {
    /// The format of the first file, if anything but its text tells.
    pub fn format(&self) -> Result<Option<Format>> {
        self.files.first().map_or(Ok(None), |file| file.format(&self.options))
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

    /// A copy of `input` that can be read again, and at any offset.
    pub(super) fn spool(&self, input: &Input) -> Result<Arc<Input>> {
        self.ctx.check_local("a job that reads a pipe or a compressed Parquet file")?;
        let disk = &self.ctx.0.disk;
        input.spooled(|text| disk.spool(|buffer| text.read(buffer).map_err(|error| input.error(error)))).map(Arc::new)
    }

    /// The most that is held of a file's start, to find its first record.
    pub(super) fn longest_head(&self) -> usize {
        self.ctx.layout().budget as usize / 64
    }

    fn line_texts(&self) -> Result<Vec<Arc<Text>>> {
        self.files.iter().map(|file| file.lines(self).map(Arc::new)).collect()
    }

    /// The lines, without their `\n`. They may hold any bytes.
    pub fn lines(&self) -> Result<Rdd<[u8]>> {
        let comment = self.options.comment;
        Ok(self.texts("lines", self.line_texts()?, move |_, bytes, at, sink| {
            for_each_line(bytes, b'\n', at, |line| match comment {
                Some(comment) if line.first() == Some(&comment) => Ok(()),
                _ => sink(line, &()),
            })
        }))
    }

    /// The dataset that `parse` makes of the pieces of `texts`. It is told which of them a piece is from.
    pub(super) fn texts<T: ?Sized + 'static>(
        &self,
        name: &str,
        texts: Vec<Arc<Text>>,
        parse: impl Fn(usize, &[u8], &mut usize, Sink<'_, T, ()>) -> Result<()> + Send + Sync + 'static,
    ) -> Rdd<T> {
        let size = texts.iter().map(|text| text.input.size().unwrap_or(u64::MAX)).fold(0, u64::saturating_add);
        let (origin, parse) = (describe(texts.iter().map(|text| text.input.name())), Arc::new(parse));
        let name = format!("{name}({origin})");
        Rdd(Dataset::new(&self.ctx, name, StepKind::Source(size), &[], move |job, _| {
            let (sizing, parse) = (job.ctx.sizing(), parse.clone());
            let pieces: Vec<Pieces> = texts.iter().map(|text| Pieces::new(text, &job.ctx)).collect::<Result<_>>()?;
            let shape = Shape {
                segments: pieces.iter().map(Pieces::segment).collect(),
                repeatable: texts.iter().all(|text| text.input.size().is_some()),
                ..Shape::new(&origin, None, Split::Pieces, pieces.iter().map(|it| it.memory(sizing)).max().unwrap_or(0))
            };
            Ok(Feed::new(shape, move |task, part, sink| {
                let file = part.segment as usize;
                pieces[file].read(task, part.index, |bytes, at| parse(file, bytes, at, sink))
            }))
        }))
    }
}
