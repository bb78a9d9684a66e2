//! Files as lines, and as the pieces that the parsers of text formats are given.

use std::sync::Arc;

use brimful_formats::{Cell, Column, Format, Framing, RecordError, RowBuilder, RowSink, check_utf8, for_each_line};
use brimful_memory::{ByteSize, Error, Result};

use super::arrangement::Arrangement;
use super::files::{File, describe};
use super::opened::{Opened, Wanted};
use super::pieces::Pieces;
use super::text::Text;
use super::{IntoPaths, Source};
use crate::dataset::Dataset;
use crate::event::Event;
use crate::exec::{Pipeline, Properties, Sink, StepKind};
use crate::{Context, PairRdd, Rdd};

impl Context {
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
}

impl File {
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

/// Lines are a table of one column, `line`.
pub(super) fn open(source: &Source, files: &[&File]) -> Result<Opened> {
    let texts = source.checked_lines(files, |lines| check_utf8(lines, &mut 0).map(drop))?;
    let (source, columns) = (source.clone(), vec![Arc::from([Column::text("line")]); files.len()]);
    let scan = move |arrangements: Arc<[Arrangement]>, wanted: &Arc<Wanted>| {
        let (wanted, sizing, comment) = (wanted.clone(), *source.ctx.sizing(), source.options.comment);
        source.texts_of("lines", &texts, wanted.files(&arrangements), move |file, bytes, at, sink| {
            check_utf8(bytes, at)?;
            let mut row = RowBuilder::default();
            wanted.read_piece((&sizing, &arrangements[file]), at, sink, |at, rows| {
                for_each_line(bytes, b'\n', at, |line| {
                    if comment.is_some() && line.first() == comment.as_ref() {
                        return Ok(());
                    }
                    row.push(Cell::text(line.strip_suffix(b"\r").unwrap_or(line)));
                    rows.push(row.finish(), line.as_ptr().addr() - bytes.as_ptr().addr())
                })
            })
        })
    };
    Ok(Opened { columns, first_rows: Vec::new(), style: Format::Lines.into(), rows: None, scan: Box::new(scan) })
}
