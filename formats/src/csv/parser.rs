//! Whole records of delimited text to rows.

use brimful_memory::Result;
use brimful_operators::Record;

use crate::framing::{BLOCK, QUOTE, positions};
use crate::row_sink::{RowSink, SHORT, ShortRow};
use crate::{Cell, CsvHead, Delimiter, Dialect, FormatError, Framing, Kind, Row, RowBuilder, ScanState, check_utf8};

/// How many rows were not as wide as the header, or had nothing in them.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Irregular {
    /// Rows whose missing last cells were taken as empty.
    pub short: u64,
    /// Rows whose extra cells were dropped.
    pub long: u64,
    /// Lines of nothing but delimiters, which were passed over.
    pub empty: u64,
}

impl std::ops::AddAssign for Irregular {
    fn add_assign(&mut self, more: Self) {
        *self = Self { short: self.short + more.short, long: self.long + more.long, empty: self.empty + more.empty };
    }
}

/// A record as it stands in the text.
pub(super) struct Raw<'a> {
    pub offset: usize,
    /// With the byte that follows its last cell.
    text: &'a [u8],
    /// Where in `text` each cell ends.
    ends: &'a [u32],
    quotes: u32,
}

/// The record at `*next`, which moves past it. `bytes` must end with a newline. Cells that `ends` has no room for are
/// taken as part of the last.
#[inline(always)]
fn next_record<'a>(framing: &Framing, bytes: &'a [u8], next: &mut usize, ends: &'a mut [u32]) -> Result<Raw<'a>> {
    let (offset, mut state, mut cells, mut quotes) = (*next, ScanState::START, 0, 0);
    let text = &bytes[offset..];
    for (number, block) in text.chunks(BLOCK).enumerate() {
        let marks = framing.scan(&mut state, block);
        let inside = !marks.newlines & marks.newlines.wrapping_sub(1);
        let mut delimiters = marks.delimiters & inside;
        while delimiters != 0 {
            ends[cells] = (number * BLOCK) as u32 + delimiters.trailing_zeros();
            cells = (cells + 1).min(ends.len() - 1);
            delimiters &= delimiters - 1;
        }
        quotes += (marks.quotes & inside).count_ones();
        if marks.newlines != 0 {
            let mut end = number * BLOCK + marks.newlines.trailing_zeros() as usize;
            *next += end + 1;
            while end > 0 && text[end - 1] == b'\r' {
                end -= 1;
            }
            ends[cells] = end as u32;
            return Ok(Raw { offset, text: &text[..=end], ends: &ends[..=cells], quotes });
        }
    }
    Err(FormatError::UnclosedQuote.into())
}

/// Lends each record that is no comment, with up to one cell more than `most_cells`.
pub(super) fn split(
    dialect: &Dialect,
    bytes: &[u8],
    most_cells: usize,
    mut visit: impl FnMut(Raw<'_>) -> Result<()>,
) -> Result<()> {
    let (mut ends, mut next) = (vec![0; most_cells + 1], 0);
    while next < bytes.len() {
        let raw = next_record(&dialect.framing, bytes, &mut next, &mut ends)?;
        if Some(bytes[raw.offset]) != dialect.framing.comment {
            visit(raw)?;
        }
    }
    Ok(())
}

struct Lend<F>(ShortRow, F);

impl<F: FnMut(&Row) -> Result<()>> RowSink for Lend<F> {
    fn room(&mut self) -> &mut ShortRow {
        &mut self.0
    }

    fn keep(&mut self, len: usize, _: usize) -> Result<()> {
        self.1(Row::decode(&self.0[..len])?)
    }

    fn push(&mut self, row: &Row, _: usize) -> Result<()> {
        self.1(row)
    }
}

/// Makes the row for the usual line, which is short, has `width` cells and no quote, straight in its stored form.
/// Returns the lengths of the row and of the line.
#[inline(always)]
fn short_row(framing: &Framing, width: u8, text: &[u8; SHORT], row: &mut ShortRow) -> Option<(usize, usize)> {
    let (first, mut cells) = (usize::from(width) + 1, 1u8);
    for (number, block) in text.as_chunks::<BLOCK>().0.iter().enumerate() {
        let (start, stops) = (first + number * BLOCK, positions(block, [framing.newline, QUOTE]));
        let mut delimiters = positions(block, [framing.delimiter]) & !stops & stops.wrapping_sub(1);
        row[start..start + BLOCK].copy_from_slice(block);
        while delimiters != 0 {
            row[usize::from(cells)] = (start + 1 + delimiters.trailing_zeros() as usize) as u8;
            (cells, delimiters) = (cells.wrapping_add(1), delimiters & (delimiters - 1));
        }
        if stops != 0 {
            let newline = number * BLOCK + stops.trailing_zeros() as usize;
            let end = newline - usize::from(text[newline.saturating_sub(1)] == b'\r' && newline > 0);
            let len = first + end + 1;
            (row[0], row[usize::from(width)]) = (first as u8, len as u8);
            let is_usual = cells == width && text[newline] != QUOTE && end >= width.into() && len <= u8::MAX.into();
            return (is_usual && text[end - 1] != b'\r').then_some((len, newline + 1));
        }
    }
    None
}

/// The same for a short record whose only quotes enclose whole cells. `text` is all from its start on.
#[inline(always)]
fn short_quoted_row(raw: &Raw<'_>, text: &[u8], row: &mut ShortRow) -> Option<usize> {
    const STRIDE: usize = 16;
    let (mut len, mut start, mut quotes) = (raw.ends.len() + 1, 0, raw.quotes);
    (len + raw.text.len() <= u8::MAX.into() && raw.text.len() + STRIDE < text.len()).then_some(())?;
    row[0] = len as u8;
    for (number, &end) in (1..=u8::MAX).zip(raw.ends) {
        let end = end as usize;
        let is_quoted = matches!(text[start..end], [QUOTE, .., QUOTE]);
        let (mut from, to) = (start + usize::from(is_quoted), end - usize::from(is_quoted));
        let cell_end = len + to - from;
        // Whole strides are quicker to copy than the exact length, and the next cell overwrites what is too much.
        while len < cell_end {
            row[len..len + STRIDE].copy_from_slice(&text[from..from + STRIDE]);
            (len, from) = (len + STRIDE, from + STRIDE);
        }
        (len, start, quotes) = (cell_end + 1, end + 1, quotes - 2 * u32::from(is_quoted));
        (row[cell_end], row[usize::from(number)]) = (Kind::Text as u8, len as u8);
    }
    (quotes == 0).then_some(len)
}

impl Raw<'_> {
    pub fn is_blank(&self) -> bool {
        self.ends.len() == 1 && self.text[..self.text.len() - 1].trim_ascii().is_empty()
    }

    /// Lends each cell as it stands, quotes included.
    #[inline(always)]
    pub fn cells(&self, delimiter: Delimiter, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if delimiter == Delimiter::Whitespace {
            return self.text.split(u8::is_ascii_whitespace).filter(|cell| !cell.is_empty()).try_for_each(visit);
        }
        let mut start = 0;
        self.ends.iter().try_for_each(|&end| {
            let cell = &self.text[start..end as usize];
            start = end as usize + 1;
            visit(cell)
        })
    }
}

/// What is between a cell's quotes, if they enclose all of it and those inside are doubled.
#[inline(always)]
pub(super) fn quoted_content(cell: &[u8]) -> Option<(&[u8], bool)> {
    let inner = cell.trim_ascii_end().strip_prefix(b"\"")?.strip_suffix(b"\"")?;
    if memchr::memchr(QUOTE, inner).is_none() {
        return Some((inner, false));
    }
    let mut runs = inner.chunk_by(|a, b| a == b).filter(|run| run[0] == QUOTE);
    runs.all(|run| run.len() % 2 == 0).then_some((inner, true))
}

/// Appends a cell's text.
#[inline(always)]
pub(super) fn unquote(dialect: &Dialect, cell: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let framing = &dialect.framing;
    if !framing.quotes || cell.first() != Some(&QUOTE) {
        out.extend_from_slice(cell);
        return Ok(());
    }
    match quoted_content(cell) {
        Some((inner, false)) => out.extend_from_slice(inner),
        Some((inner, true)) => {
            let mut odd = false;
            out.extend(inner.iter().filter(|&&byte| {
                odd ^= byte == QUOTE;
                !odd
            }));
        }
        // Its quotes hid nothing, so they are part of the text, as in `"Weird Al" Yankovic`.
        None if memchr::memchr2(framing.delimiter, framing.newline, cell).is_none() => out.extend_from_slice(cell),
        None => return Err(FormatError::TextAfterQuote.into()),
    }
    Ok(())
}

/// Turns pieces of one file into rows as wide as its header.
#[derive(Clone)]
pub struct CsvParser {
    dialect: Dialect,
    width: usize,
    ragged: bool,
    keep_empty_rows: bool,
    builder: RowBuilder,
    row: Vec<u8>,
    /// The count so far.
    pub irregular: Irregular,
}

impl CsvParser {
    /// A parser for what follows `head`.
    pub fn new(head: &CsvHead) -> Self {
        let CsvHead { dialect, width, ragged, keep_empty_rows, .. } = *head;
        let (builder, row, irregular) = Default::default();
        Self { dialect, width, ragged, keep_empty_rows, builder, row, irregular }
    }

    /// Lends the rows of whole records, of which the last ends with a newline too. It keeps `at` on the start of the
    /// record in hand, so that an error can be given its line.
    pub fn parse(&mut self, bytes: &[u8], at: &mut usize, emit: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        self.parse_into(bytes, at, &mut Lend([0; _], emit))
    }

    /// The same into a sink.
    #[inline]
    pub fn parse_into(&mut self, bytes: &[u8], at: &mut usize, rows: &mut impl RowSink) -> Result<()> {
        check_utf8(bytes, at)?;
        let (framing, by_byte) = (self.dialect.framing, self.dialect.delimiter != Delimiter::Whitespace);
        let short_width =
            u8::try_from(self.width).ok().filter(|&width| by_byte && width > 0 && framing.comment.is_none());
        let (mut ends, mut next) = (vec![0; self.width + 1], 0);
        while next < bytes.len() {
            *at = next;
            if let (Some(width), Some(text)) = (short_width, bytes[next..].first_chunk())
                && bytes[next] != QUOTE
                && let Some((len, line)) = short_row(&framing, width, text, rows.room())
            {
                next += line;
                rows.keep(len, *at)?;
                continue;
            }
            let raw = next_record(&framing, bytes, &mut next, &mut ends)?;
            if Some(bytes[raw.offset]) == framing.comment {
                continue;
            }
            let is_regular = by_byte && raw.ends.len() == self.width && raw.text.len() > self.width;
            if is_regular && raw.quotes == 0 {
                rows.push(Row::assemble(&mut self.row, raw.text, raw.ends), *at)?;
            } else if is_regular
                && framing.quotes
                && let Some(len) = short_quoted_row(&raw, &bytes[raw.offset..], rows.room())
            {
                rows.keep(len, *at)?;
            } else if let Some(row) = self.cell_by_cell(&raw)? {
                rows.push(row, *at)?;
            }
        }
        Ok(())
    }

    fn cell_by_cell(&mut self, raw: &Raw<'_>) -> Result<Option<&Row>> {
        if self.width != 1 && raw.is_blank() {
            return Ok(None);
        }
        let delimiter = self.dialect.framing.delimiter;
        if self.width > 1
            && !self.keep_empty_rows
            && raw.text[..raw.text.len() - 1].iter().all(|&byte| byte == delimiter)
        {
            self.irregular.empty += 1;
            return Ok(None);
        }
        let mut cells = 0;
        raw.cells(self.dialect.delimiter, |cell| {
            cells += 1;
            if cells > self.width {
                return Ok(());
            }
            self.builder.push_with(Kind::Text, |text| unquote(&self.dialect, cell, text))
        })?;
        if cells > self.width && !self.ragged {
            return Err(FormatError::ExtraCells { width: self.width }.into());
        }
        self.irregular.long += u64::from(cells > self.width);
        self.irregular.short += u64::from(cells < self.width);
        (cells..self.width).for_each(|_| self.builder.push(Cell::text("")));
        Ok(Some(self.builder.finish()))
    }
}
