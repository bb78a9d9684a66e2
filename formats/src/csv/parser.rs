//! Whole records of delimited text to rows.

use brimful_memory::{Error, Result};

use crate::framing::{BLOCK, QUOTE};
use crate::{Cell, CsvHead, Delimiter, Dialect, Kind, Place, Row, RowBuilder, check_utf8};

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
    has_quote: bool,
}

/// Lends each record. `bytes` must end with a newline. No more than `most_cells` ends are kept, and one more.
#[inline(always)]
pub(super) fn split(
    dialect: &Dialect,
    bytes: &[u8],
    most_cells: usize,
    at: &mut usize,
    mut visit: impl FnMut(Raw<'_>) -> Result<()>,
) -> Result<()> {
    let mut ends = vec![0u32; most_cells + 2];
    let (mut place, mut start, mut cells) = (Place::START, 0, 0);
    let mut earlier_quote = false;
    *at = 0;
    for (number, block) in bytes.chunks(BLOCK).enumerate() {
        let marks = dialect.framing.scan(&mut place, block);
        let (mut separators, mut quotes) = (marks.delimiters | marks.newlines, marks.quotes);
        while separators != 0 {
            let bit = separators & separators.wrapping_neg();
            let mut end = number * BLOCK + separators.trailing_zeros() as usize;
            separators ^= bit;
            if marks.newlines & bit == 0 {
                ends[cells] = (end - start) as u32;
                cells = (cells + 1).min(most_cells + 1);
                continue;
            }
            let next = end + 1;
            while end > start && bytes[end - 1] == b'\r' {
                end -= 1;
            }
            ends[cells] = (end - start) as u32;
            if Some(bytes[start]) != dialect.framing.comment {
                let has_quote = earlier_quote || quotes & (bit - 1) != 0;
                visit(Raw { offset: start, text: &bytes[start..=end], ends: &ends[..=cells], has_quote })?;
            }
            (start, cells, earlier_quote, quotes) = (next, 0, false, quotes & !(bit - 1));
            *at = start;
        }
        earlier_quote |= quotes != 0;
    }
    if start < bytes.len() {
        return Err(Error::data("a quote is never closed; close it, or read quotes as text with --quotes no"));
    }
    Ok(())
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
    if !inner.contains(&QUOTE) {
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
        None => {
            let remedy = "double the quotes inside a cell, or read quotes as text with --quotes no";
            return Err(Error::data(format!("a quoted cell goes on after its closing quote; {remedy}")));
        }
    }
    Ok(())
}

/// Turns pieces of one file into rows as wide as its header.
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
    #[inline]
    pub fn parse(&mut self, bytes: &[u8], at: &mut usize, mut emit: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        check_utf8(bytes, at)?;
        let dialect = self.dialect;
        let by_byte = dialect.delimiter != Delimiter::Whitespace;
        split(&dialect, bytes, self.width, at, |raw| {
            if by_byte && !raw.has_quote && raw.ends.len() == self.width && raw.text.len() > self.width {
                return emit(Row::assemble(&mut self.row, raw.text, raw.ends, dialect.framing.delimiter));
            }
            self.cell_by_cell(&raw)?.map_or(Ok(()), &mut emit)
        })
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
            return Err(Error::data(format!(
                "this row has more cells than the {} of the first; quote cells that hold the delimiter, pass over \
                lines above the header with --skip, or drop extra cells with --ragged",
                self.width
            )));
        }
        self.irregular.long += u64::from(cells > self.width);
        self.irregular.short += u64::from(cells < self.width);
        (cells..self.width).for_each(|_| self.builder.push(Cell::text("")));
        Ok(Some(self.builder.finish()))
    }
}
