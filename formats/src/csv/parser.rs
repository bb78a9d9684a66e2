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
    pub quotes: u32,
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

/// Lends each record that is no comment, with up to one cell more than `most_cells`, for as long as `visit` gives `true`.
pub(super) fn split(
    dialect: &Dialect,
    bytes: &[u8],
    most_cells: usize,
    mut visit: impl FnMut(Raw<'_>) -> Result<bool>,
) -> Result<()> {
    let (mut ends, mut next) = (vec![0; most_cells + 1], 0);
    while next < bytes.len() {
        let raw = next_record(&dialect.framing, bytes, &mut next, &mut ends)?;
        if Some(bytes[raw.offset]) != dialect.framing.comment && !visit(raw)? {
            break;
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

/// Makes the row for the usual record straight in its stored form. That is short, has `width` cells, and has no quotes
/// but around whole cells. Returns the lengths of the row and of the record.
#[inline(always)]
fn short_row(framing: &Framing, width: u8, text: &[u8; SHORT], row: &mut ShortRow) -> Option<(usize, usize)> {
    // Offsets are bytes, so a record that is too long overflows one, and no index needs a check.
    let mut read = 0u8;
    let mut written = width.checked_add(1)?;
    let mut cells = 1u8;
    row[0] = written;
    loop {
        let block = copy_block(text, read, row, written);
        let stops = positions(block, [framing.newline, QUOTE]);
        let mut delimiters = positions(block, [framing.delimiter]) & !stops & stops.wrapping_sub(1);
        let plain = stops.trailing_zeros() as u8;
        let start = written;
        read = read.checked_add(plain)?;
        written = written.checked_add(plain)?;
        let first_cell = cells;
        while delimiters != 0 {
            row[usize::from(cells)] = start + 1 + delimiters.trailing_zeros() as u8;
            cells = cells.wrapping_add(1);
            delimiters &= delimiters - 1;
        }
        if cells > width || cells < first_cell {
            return None;
        }
        if stops == 0 {
            continue;
        }
        if text[usize::from(read)] != QUOTE {
            let has_return = read > 0 && text[usize::from(read) - 1] == b'\r';
            let end = usize::from(read) - usize::from(has_return);
            // A record that is no longer than its delimiters may be an empty one.
            (end >= width.into() && text[end - 1] != b'\r').then_some(())?;
            written -= u8::from(has_return);
            break;
        }
        (framing.quotes && row[usize::from(cells) - 1] == written).then_some(())?;
        while text[usize::from(read)] == QUOTE {
            (read, written) = copy_quoted(text, read, row, written)?;
            if text[usize::from(read)] != framing.delimiter {
                let has_return = framing.newline != b'\r' && text[usize::from(read)] == b'\r';
                read = read.checked_add(has_return.into()).filter(|&end| text[usize::from(end)] == framing.newline)?;
                return end_row(width, cells, row, written).map(|len| (len, usize::from(read) + 1));
            }
            read = read.checked_add(1)?;
            written = written.checked_add(1).filter(|_| cells < width)?;
            row[usize::from(cells)] = written;
            cells += 1;
        }
    }
    end_row(width, cells, row, written).map(|len| (len, usize::from(read) + 1))
}

/// Copies a whole block, which is quicker than the exact length. What follows overwrites what is too much.
#[inline(always)]
fn copy_block<'a>(text: &'a [u8; SHORT], read: u8, row: &mut ShortRow, written: u8) -> &'a [u8; BLOCK] {
    let block = text[usize::from(read)..].first_chunk().expect("a block follows every offset");
    row[usize::from(written)..][..BLOCK].copy_from_slice(block);
    block
}

/// Copies what is between the quote at `read` and the next. That one is copied too, and marks the cell as text.
/// Returns the offset that follows it in the text, and its own in the row.
#[inline(always)]
fn copy_quoted(text: &[u8; SHORT], read: u8, row: &mut ShortRow, mut written: u8) -> Option<(u8, u8)> {
    let mut read = read.checked_add(1)?;
    loop {
        let quotes = positions(copy_block(text, read, row, written), [QUOTE]);
        read = read.checked_add(quotes.trailing_zeros() as u8)?;
        written = written.checked_add(quotes.trailing_zeros() as u8)?;
        if quotes != 0 {
            return Some((read.checked_add(1)?, written));
        }
    }
}

/// Ends a row whose last cell's text ends at `end`, if it has all its cells. Returns its length.
#[inline(always)]
fn end_row(width: u8, cells: u8, row: &mut ShortRow, end: u8) -> Option<usize> {
    let len = end.checked_add(1).filter(|_| cells == width)?;
    row[usize::from(width)] = len;
    Some(len.into())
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
    let mut quotes = memchr::memchr_iter(QUOTE, inner);
    let mut has_doubled = false;
    while let Some(first) = quotes.next() {
        (quotes.next()? == first + 1).then_some(())?;
        has_doubled = true;
    }
    Some((inner, has_doubled))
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
        Some((mut inner, true)) => {
            while let Some(quote) = memchr::memchr(QUOTE, inner) {
                out.extend_from_slice(&inner[..=quote]);
                inner = &inner[quote + 2..];
            }
            out.extend_from_slice(inner);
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
        let mut expects_short = true;
        while next < bytes.len() {
            *at = next;
            if let (Some(width), Some(text)) = (short_width, bytes[next..].first_chunk())
                && expects_short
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
            expects_short = self.width + raw.text.len() < u8::MAX.into();
            let is_regular = by_byte && raw.ends.len() == self.width && raw.text.len() > self.width;
            if is_regular && raw.quotes == 0 {
                rows.push(Row::assemble(&mut self.row, raw.text, raw.ends), *at)?;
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
