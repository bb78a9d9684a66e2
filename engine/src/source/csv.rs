//! Delimited text as a table.

use std::io::Read;
use std::sync::Arc;

use brimful_formats::{Column, CsvHead, CsvParser, Delimiter, Format, ReadOptions, RecordError, Rewrite, WriteOptions};
use brimful_memory::{ByteSize, Error, Result};

use super::Source;
use super::arrangement::Arrangement;
use super::files::File;
use super::opened::{FIRST_BYTES, FIRST_ROWS, Opened, Wanted, push_columns};
use super::text::Text;
use crate::notes::Notes;

/// A file's head, and the sample that it was found in, cut to whole lines.
pub(super) fn sniff(source: &Source, file: &File, format: Format) -> Result<(CsvHead, Vec<u8>)> {
    let options = ReadOptions { format: Some(format), ..source.options.clone() };
    let limit = source.ctx.sizing().longest_head();
    let mut wanted = FIRST_BYTES;
    loop {
        let mut sample = file.input.head(wanted)?;
        let is_whole = sample.len() < wanted;
        // With a long first row, the header has to be enough.
        let head = CsvHead::sniff(&sample, is_whole, wanted >= limit, &options)
            .map_err(|error| RecordError::at(file.input.name(), 1, error))?;
        if let Some(head) = head {
            let newline = head.dialect.framing.newline;
            sample.extend(is_whole.then_some(newline).filter(|newline| sample.last() != Some(newline)));
            sample.truncate(memchr::memrchr(newline, &sample).map_or(0, |last| last + 1).max(head.start));
            return Ok((head, sample));
        }
        if wanted >= limit {
            let message = format!(
                "the first row does not end within {}; close its quote, or use a larger budget",
                ByteSize(wanted as u64)
            );
            return Err(RecordError::at(file.input.name(), 1, Error::data(message)));
        }
        wanted *= 2;
    }
}

/// The change that makes a file's quoting the usual one, if it needs any.
pub(super) fn rewrite(source: &Source, file: &File, format: Format) -> Result<Option<Rewrite>> {
    // Most files need none, and this tells so for less than a sniff.
    let start = file.input.head(4096)?;
    let has_padding = start.windows(2).any(|pair| b",;|".contains(&pair[0]) && pair[1] == b' ');
    if source.options.escape.is_none() && !has_padding {
        return Ok(None);
    }
    let (head, sample) = sniff(source, file, format)?;
    Ok(head.rewrite(&sample, &source.options))
}

/// The text from the first line of TSV in which a cell starts with a quote, and whether that reaches the end.
fn first_quoted_lines(file: &File) -> Result<Option<(Vec<u8>, bool)>> {
    let mut text = file.input.stream()?;
    let mut fill = |window: &mut Vec<u8>| {
        let len =
            text.by_ref().take(FIRST_BYTES as u64).read_to_end(window).map_err(|error| file.input.error(error))?;
        Ok::<_, Error>(len < FIRST_BYTES)
    };
    let mut window = Vec::new();
    loop {
        let mut is_complete = fill(&mut window)?;
        if let Some(start) = CsvHead::first_quoted_line(&window) {
            window.drain(..start);
            is_complete |= fill(&mut window)?;
            window.extend((is_complete && !window.ends_with(b"\n")).then_some(b'\n'));
            return Ok(Some((window, is_complete)));
        }
        if is_complete {
            return Ok(None);
        }
        // The last line is not whole yet, and a quote may follow its last byte.
        let last_line = memchr::memrchr(b'\n', &window).unwrap_or(0);
        window.drain(..last_line.max(window.len().saturating_sub(FIRST_BYTES)));
    }
}

pub(super) fn open(source: &Source, files: &[&File], format: Format, notes: &Arc<Notes>) -> Result<Opened> {
    let (mut columns, mut first_rows) = (Vec::<Arc<[Column]>>::new(), Vec::new());
    let (mut texts, mut heads, mut sampled) = (Vec::new(), Vec::new(), 0);
    for (number, file) in files.iter().enumerate() {
        let (mut head, sample) = sniff(source, file, format)?;
        if head.may_be_quoted(&sample, &source.options)
            && file.input.size().is_some()
            && let Some((lines, is_complete)) = first_quoted_lines(file)?
        {
            head.settle_quoting(&lines, is_complete, &source.options);
        }
        if sampled < FIRST_BYTES {
            sampled += sample.len();
            let whole_rows = sample.utf8_chunks().next().map_or(0, |chunk| chunk.valid().len()).max(head.start);
            // What is wrong with a row is reported when the job reaches it.
            _ = CsvParser::new(&head).parse(&sample[head.start..whole_rows], &mut 0, |row| {
                first_rows.extend((first_rows.len() < FIRST_ROWS).then(|| (number, row.to_owned())));
                Ok(())
            });
        }
        for line in std::mem::take(&mut head.titles) {
            let (first, count) = &mut *notes.titles.lock();
            if *count == 0 {
                *first = format!("{}, line {line}", file.input.name());
            }
            *count += 1;
        }
        let own = Vec::from_iter(std::mem::take(&mut head.names).into_iter().map(Column::text));
        push_columns(&mut columns, &own, &source.bookkeeping)?;
        let framing = head.dialect.framing;
        let line_end: &[u8] = if framing.newline == b'\r' { b"\r" } else { b"\n" };
        let mut text = Text::new(&file.input, framing, head.start as u64, line_end);
        if source.options.skip_bad_rows {
            let parser = CsvParser::new(&head);
            text.check = Some(Box::new(move |records| parser.clone().parse(records, &mut 0, |_| Ok(()))));
        }
        texts.push(Arc::new(text));
        heads.push(head);
    }
    let dialect = heads[0].dialect;
    let style = WriteOptions {
        delimiter: if let Delimiter::Byte(byte) = dialect.delimiter { byte } else { b' ' },
        quotes: dialect.framing.quotes,
        header: !source.options.no_header,
        ..format.into()
    };
    let (source, heads, notes) = (source.clone(), Arc::<[CsvHead]>::from(heads), notes.clone());
    let scan = move |arrangements: Arc<[Arrangement]>, wanted: &Arc<Wanted>| {
        let (heads, notes, wanted, sizing) = (heads.clone(), notes.clone(), wanted.clone(), *source.ctx.sizing());
        source.texts_of("csv", &texts, wanted.files(&arrangements), move |file, bytes, at, sink| {
            let mut parser = CsvParser::new(&heads[file]);
            wanted
                .read_piece((&sizing, &arrangements[file]), at, sink, |at, rows| parser.parse_into(bytes, at, rows))?;
            *notes.irregular.lock() += parser.irregular;
            Ok(())
        })
    };
    Ok(Opened { columns, first_rows, style, rows: None, scan: Box::new(scan) })
}
