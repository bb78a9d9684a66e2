//! What the start of a file says about the rest: its dialect, its title and its header.

use std::cmp::Reverse;

use brimful_memory::Result;

use super::parser::{quoted_content, split, unquote};
use crate::column::too_many_columns;
use crate::framing::QUOTE;
use crate::{
    CsvHead, Delimiter, Dialect, Format, FormatError, Framing, MOST_COLUMNS, ReadOptions, Rewrite, check_utf8,
};

const SAMPLE_ROWS: usize = 200;
const MOST_TITLES: usize = 10;

/// The shape of a record.
#[derive(Default)]
struct Line {
    start: usize,
    cells: usize,
    filled: usize,
    numbers: usize,
    starts_filled: bool,
    starts_quoted: bool,
    quoted: usize,
}

/// The sample as one dialect reads it.
struct Reading {
    dialect: Dialect,
    /// Those with anything in them.
    lines: Vec<Line>,
    titles: usize,
    quoted_cells: usize,
    /// Whether a cell starts with a quote that does not enclose it.
    broken_quote: bool,
    /// Whether quotes hide a delimiter or a newline, and could be ordinary text that happens to pair up.
    hiding_quote: bool,
}

fn looks_numeric(cell: &[u8]) -> bool {
    cell.iter().all(|&byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b',' | b' ' | QUOTE))
        && cell.iter().any(u8::is_ascii_digit)
}

impl Reading {
    fn new(dialect: Dialect, text: &[u8], complete: bool, options: &ReadOptions) -> Self {
        let mut reading =
            Self { dialect, lines: Vec::new(), titles: 0, quoted_cells: 0, broken_quote: false, hiding_quote: false };
        let Framing { delimiter, newline, .. } = dialect.framing;
        let last_quote = memchr::memrchr(QUOTE, text);
        let unclosed = split(&dialect, text, MOST_COLUMNS, |raw| {
            // Of the later records, only the quotes count.
            if reading.lines.len() == SAMPLE_ROWS && raw.quotes == 0 {
                return Ok(last_quote > Some(raw.offset));
            }
            let mut line = Line { start: raw.offset, ..Line::default() };
            raw.cells(dialect.delimiter, |cell| {
                let (content, has_doubled) = quoted_content(cell).unzip();
                let filled = !content.unwrap_or(cell).trim_ascii().is_empty();
                line.starts_filled |= filled && line.cells == 0;
                line.starts_quoted |= content.is_some() && line.cells == 0;
                line.quoted += usize::from(content.is_some());
                line.cells += 1;
                line.filled += usize::from(filled);
                line.numbers += usize::from(looks_numeric(cell));
                reading.quoted_cells += usize::from(content.is_some());
                reading.broken_quote |= content.is_none() && cell.first() == Some(&QUOTE);
                reading.hiding_quote |=
                    has_doubled != Some(true) && memchr::memchr2(delimiter, newline, cell).is_some();
                Ok(())
            })?;
            if reading.lines.len() < SAMPLE_ROWS && line.filled > 0 {
                reading.lines.push(line);
            }
            Ok(true)
        });
        reading.broken_quote |= unclosed.is_err() && complete;
        if !options.no_header {
            reading.titles = reading.count_titles();
        }
        reading
    }

    /// A title has only its first cell filled, and stands above a wider table with a header of its own.
    fn count_titles(&self) -> usize {
        let count = self.lines.iter().take_while(|line| line.filled == 1 && line.starts_filled).count();
        let Some((header, rows)) = self.lines.get(count..).and_then(<[Line]>::split_first) else { return 0 };
        // `name,` above `a,1` is a header that lacks a name, and `price` above `1,50` is a table of one column.
        let padded = self.lines[0].cells == header.cells;
        let is_header = header.numbers == 0 || header.numbers < header.filled && (!padded || header.cells > 2);
        let is_table =
            rows.iter().filter(|row| row.cells > 1).count() * 2 >= rows.len() + usize::from(padded || count > 1);
        if count <= MOST_TITLES && header.filled > 1 && is_header && is_table { count } else { 0 }
    }

    fn width(&self) -> usize {
        self.lines.get(self.titles).map_or(0, |header| header.cells)
    }

    /// R writes a quoted name before each row, and has no cell above those in its quoted header.
    fn has_row_names(&self) -> bool {
        let [header, rows @ ..] = &self.lines[self.titles..] else { return false };
        let is_named = |row: &Line| row.starts_quoted && row.cells == header.cells + 1;
        let is_last_used = rows.iter().any(|row| row.filled == row.cells);
        header.quoted == header.cells && rows.iter().all(is_named) && is_last_used
    }

    fn is_even(&self) -> bool {
        self.lines[self.titles..].iter().all(|line| line.cells == self.width())
    }

    /// How well the dialect fits; the greatest is best.
    fn fit(&self) -> impl Ord + use<> {
        let (width, rows) = (self.width(), self.lines.get(self.titles + 1..).unwrap_or_default());
        let points = |row: &Line| usize::from(row.cells == width) + usize::from(row.cells > 1 && row.cells <= width);
        let share = (10 * rows.iter().map(points).sum::<usize>()).checked_div(rows.len()).unwrap_or(1);
        let is_wide = width > 1;
        (is_wide, share, !self.broken_quote, Reverse(self.titles), width)
    }

    /// Plain TSV has no quoting, but spreadsheets, R and pandas write it with. The sample tells which this is.
    fn with_best_quoting(delimiter: Delimiter, text: &[u8], complete: bool, options: &ReadOptions) -> Self {
        let newline = if text.last() == Some(&b'\r') { b'\r' } else { b'\n' };
        let byte = if let Delimiter::Byte(byte) = delimiter { byte } else { newline };
        let read = |quotes| {
            let framing = Framing { newline, delimiter: byte, quotes, comment: options.comment };
            Self::new(Dialect { delimiter, framing }, text, complete, options)
        };
        match (delimiter, options.quotes) {
            (Delimiter::Whitespace, _) => read(false),
            (_, Some(quotes)) => read(quotes),
            (Delimiter::Byte(b'\t'), None) => {
                let (quoted, plain) = (read(true), read(false));
                let expected = quoted.quoted_cells > 0 || options.format != Some(Format::Tsv);
                if expected && !quoted.broken_quote && !(quoted.hiding_quote && plain.is_even()) {
                    quoted
                } else {
                    plain
                }
            }
            (_, None) => read(true),
        }
    }

    fn best(text: &[u8], complete: bool, options: &ReadOptions) -> Result<Self> {
        let usual = if options.format == Some(Format::Tsv) { *b"\t,;|" } else { *b",;\t|" };
        let read = |delimiter| Self::with_best_quoting(delimiter, text, complete, options);
        if let Some(delimiter) = options.delimiter {
            return Ok(read(delimiter));
        }
        let mut readings = Vec::from(usual.map(Delimiter::Byte).map(read));
        if usual[0] == b'\t' && readings[0].width() > 1 {
            readings.truncate(1);
        }
        readings.sort_by_cached_key(|reading| Reverse(reading.fit()));
        match &readings[..] {
            [a, b, ..] if a.width() > 1 && a.fit() == b.fit() => {
                let [a, b] = [a, b].map(|reading| char::from(reading.dialect.framing.delimiter));
                Err(FormatError::AmbiguousDelimiter(a, b).into())
            }
            _ => Ok(readings.swap_remove(0)),
        }
    }
}

impl CsvHead {
    /// Reads the start of a file, which is all of it if `complete`. `None` asks for more, which unless the
    /// sample `is_final` it does until it has seen a row below the header.
    pub fn sniff(sample: &[u8], complete: bool, is_final: bool, options: &ReadOptions) -> Result<Option<Self>> {
        let newline = if sample.contains(&b'\r') && !has_line_feed_outside_quotes(sample) { b'\r' } else { b'\n' };
        let mut text = sample.to_vec();
        if !complete {
            text.truncate(memchr::memrchr(newline, sample).map_or(0, |last| last + 1));
        } else if text.last() != Some(&newline) {
            text.push(newline);
        }
        let skipped: usize = text.split_inclusive(|&byte| byte == newline).take(options.skip).map(<[u8]>::len).sum();
        let reading = Reading::best(&text[skipped..], complete, options)?;
        if !complete && reading.lines.len() < reading.titles + if is_final { 1 } else { 2 } {
            return Ok(None);
        }
        let line_of = |offset: usize| 1 + memchr::memchr_iter(newline, &text[..offset]).count() as u64;
        let titles = reading.lines[..reading.titles].iter().map(|line| line_of(skipped + line.start)).collect();
        let mut head = Self {
            dialect: reading.dialect,
            names: Vec::new(),
            start: skipped,
            titles,
            width: reading.width(),
            ragged: options.ragged,
            keep_empty_rows: options.keep_empty_rows,
        };
        if options.no_header && options.ragged {
            head.width = reading.lines.iter().map(|line| line.cells).max().unwrap_or(0);
        }
        // Without a header, nothing but blank lines is a column of empty cells.
        head.width = head.width.max(usize::from(options.no_header && skipped < sample.len()));
        if head.width > MOST_COLUMNS {
            return Err(too_many_columns());
        }
        match reading.lines.get(reading.titles) {
            Some(header) if !options.no_header => head.read_header(&text, skipped + header.start)?,
            _ => head.names = (1..=head.width).map(|position| position.to_string()).collect(),
        }
        if !options.no_header && !options.ragged && reading.has_row_names() {
            head.names.insert(0, "row_name".into());
            head.width += 1;
        }
        head.start = head.start.min(sample.len());
        Ok(Some(head))
    }

    /// Whether whole lines have a header and rows below it, all with the same number of cells and with more than one.
    pub fn is_table(lines: &[u8]) -> bool {
        let reading = Reading::best(lines, false, &ReadOptions::default());
        reading.is_ok_and(|reading| reading.width() > 1 && reading.lines.len() > 1 && reading.is_even())
    }

    /// The change that makes the file's quoting the usual one, if it needs any. `sample` is what was sniffed.
    pub fn rewrite(&self, sample: &[u8], options: &ReadOptions) -> Option<Rewrite> {
        let Framing { delimiter, quotes, .. } = self.dialect.framing;
        let is_padded = || match &self.names[..] {
            [_, rest @ ..] if !options.no_header => !rest.is_empty() && rest.iter().all(|name| name.starts_with(' ')),
            _ => sample.windows(4).any(|bytes| bytes == [QUOTE, delimiter, b' ', QUOTE]),
        };
        (options.escape.is_some() || quotes && is_padded()).then_some(Rewrite::Quoting {
            delimiter,
            escape: options.escape,
            comment: options.comment,
        })
    }

    /// Whether it is TSV whose `sample` does not show how it is quoted.
    pub fn may_be_quoted(&self, sample: &[u8], options: &ReadOptions) -> bool {
        let is_plain_tsv = self.dialect.delimiter == Delimiter::Byte(b'\t') && !self.dialect.framing.quotes;
        is_plain_tsv && options.quotes.is_none() && Self::first_quoted_line(sample).is_none()
    }

    /// The offset of the first line of TSV in which a cell starts with a quote.
    pub fn first_quoted_line(text: &[u8]) -> Option<usize> {
        let opens = |&at: &usize| at > 0 && matches!(text[at - 1], b'\t' | b'\n');
        let quote = memchr::memchr_iter(QUOTE, text).find(opens)?;
        Some(memchr::memrchr(b'\n', &text[..quote]).map_or(0, |end| end + 1))
    }

    /// Takes the quoting that some later `lines` show.
    pub fn settle_quoting(&mut self, lines: &[u8], complete: bool, options: &ReadOptions) {
        let whole = memchr::memrchr(b'\n', lines).map_or(0, |end| end + 1);
        let options = ReadOptions { no_header: true, ..options.clone() };
        let reading = Reading::with_best_quoting(self.dialect.delimiter, &lines[..whole], complete, &options);
        self.dialect.framing.quotes = reading.dialect.framing.quotes;
    }

    fn read_header(&mut self, text: &[u8], start: usize) -> Result<()> {
        let framing = self.dialect.framing;
        let rest =
            framing.next_start(framing.advance(crate::ScanState::START, &text[start..=start]), &text[start + 1..]);
        self.start = start + 1 + rest.unwrap_or(0);
        let header = &text[start..self.start];
        check_utf8(header, &mut 0)?;
        if header.contains(&0) {
            return Err(FormatError::ZeroInHeader.into());
        }
        split(&self.dialect, header, self.width, |raw| {
            raw.cells(self.dialect.delimiter, |cell| {
                let mut name = Vec::new();
                unquote(&self.dialect, cell, &mut name)?;
                self.names.push(String::from_utf8_lossy(&name).into());
                Ok(())
            })?;
            Ok(true)
        })
    }
}

/// A file whose lines end in a lone CR may still have line feeds inside its cells.
fn has_line_feed_outside_quotes(sample: &[u8]) -> bool {
    let first_break = memchr::memchr2(b'\r', b'\n', sample).map(|at| &sample[at..]).unwrap_or_default();
    first_break.starts_with(b"\r\n") || sample.split(|&byte| byte == QUOTE).step_by(2).any(|part| part.contains(&b'\n'))
}
