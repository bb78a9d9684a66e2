//! Rows to text.

use std::ops::Range;

use arrow_array::BinaryArray;
use arrow_array::cast::AsArray;
use brimful_memory::Result;
use wide::u8x16;

use crate::batch::row_at;
use crate::framing::QUOTE;
use crate::{Batch, Cell, Column, Format, Kind, Place, Row, RowBuilder, Spelling, WriteOptions, json, unique_names};

/// Cells are copied and searched so many bytes at a time, which is quicker than their exact length.
const STRIDE: usize = 32;

/// Renders rows as delimited text, JSON Lines or plain lines.
///
/// ```
/// use brimful_formats::{Cell, Column, Format, RowBuilder, RowWriter};
///
/// let (mut row, mut out) = (RowBuilder::default(), Vec::new());
/// row.push(Cell::text("007"));
/// RowWriter::new(&[Column::text("id")], Format::Jsonl.into()).write(row.finish(), &mut out)?;
/// assert_eq!(out, b"{\"id\":\"007\"}\n");
/// # Ok::<(), brimful_memory::Error>(())
/// ```
pub struct RowWriter {
    options: WriteOptions,
    names: Vec<String>,
    /// For each byte, whether a cell that holds it is quoted.
    special: [bool; 256],
    /// For each byte, whether it is a delimiter, a quote or a line break.
    is_marked: [bool; 256],
    /// The delimiter in every lane.
    delimiters: u8x16,
}

impl RowWriter {
    /// A writer for rows with these columns.
    pub fn new(columns: &[Column], options: WriteOptions) -> Self {
        let names = match options.format {
            Format::Jsonl => {
                unique_names(columns).into_iter().map(|name| serde_json::Value::from(name).to_string() + ":").collect()
            }
            _ => columns.iter().map(|column| column.name.clone()).collect(),
        };
        let mut special = [false; 256];
        if options.format != Format::Lines {
            [options.delimiter, b'\r', b'\n'].iter().for_each(|&byte| special[usize::from(byte)] = true);
            // Readers of TSV mostly take no notice of quotes, so it has them only where it must.
            special[usize::from(QUOTE)] = options.quotes && options.delimiter != b'\t';
        }
        let is_marked = std::array::from_fn(|byte| [options.delimiter, QUOTE, b'\r', b'\n'].contains(&(byte as u8)));
        Self { options, names, special, is_marked, delimiters: u8x16::splat(options.delimiter) }
    }

    /// What goes above the rows.
    pub fn header(&self) -> Result<Vec<u8>> {
        let (mut row, mut out) = (RowBuilder::default(), Vec::new());
        if self.options.header && matches!(self.options.format, Format::Csv | Format::Tsv) && !self.names.is_empty() {
            self.names.iter().for_each(|name| row.push(Cell::text(name)));
            self.write(row.finish(), &mut out)?;
        }
        Ok(out)
    }

    /// Appends a row and its newline.
    #[inline]
    pub fn write(&self, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        let start = self.begin_line(out);
        self.write_cells((row, row.as_bytes()), 0..row.len(), 0, out)?;
        self.end_line(start, row.len(), out);
        Ok(())
    }

    /// A writer for the rows of a batch, whose columns are at `places`.
    pub fn batch<'a>(&'a self, batch: &'a Batch, places: &'a [Place]) -> Result<BatchWriter<'a>> {
        let has_plain_marks = self.options.decimal == b'.' && b",;|\t ".contains(&self.options.delimiter);
        let mut parts = Vec::new();
        for (column, place) in places.iter().enumerate() {
            match (place, parts.last_mut()) {
                (&Place::Cell { array, index, .. }, Some((_, Part::Cells(_, cells))))
                    if places[column - 1].array() == array && cells.end == index =>
                {
                    cells.end += 1;
                }
                (&Place::Cell { array, index, .. }, _) => {
                    parts.push((column, Part::Cells(batch.arrays[array].as_binary(), index..index + 1)));
                }
                (Place::Values(array, value_type), _) => {
                    let spelling = Spelling::new(value_type, &batch.arrays[*array])?;
                    parts.push((column, Part::Values { is_plain: has_plain_marks && spelling.is_plain(), spelling }));
                }
            }
        }
        Ok(BatchWriter { writer: self, parts, width: places.len(), scratch: Vec::new() })
    }

    #[inline(always)]
    fn is_json(&self) -> bool {
        self.options.format == Format::Jsonl
    }

    #[inline(always)]
    fn begin_line(&self, out: &mut Vec<u8>) -> usize {
        if self.is_json() {
            out.push(b'{');
        }
        out.len()
    }

    /// Every cell since `start` is followed by a separator, and the last one's gives way to the end of the line.
    #[inline(always)]
    fn end_line(&self, start: usize, width: usize, out: &mut Vec<u8>) {
        out.truncate(start.max(out.len().saturating_sub(1)));
        if self.is_json() {
            out.push(b'}');
        } else if out.len() - start + 1 == width && self.marks_empty_rows(width) {
            // Without quotes, a row of empty cells would be read back as an empty line.
            out.splice(start..start, [QUOTE; 2]);
        }
        out.push(b'\n');
    }

    /// TSV of one column does not, since a blank line is a row there.
    fn marks_empty_rows(&self, width: usize) -> bool {
        self.special[usize::from(QUOTE)] || width > 1 && self.options.quotes && self.options.format != Format::Lines
    }

    /// Appends some `cells` of a row, of which the first is the output's column `first`. The row comes with all
    /// that may be read from its start on.
    #[inline(always)]
    fn write_cells(
        &self,
        (row, rest): (&Row, &[u8]),
        cells: Range<usize>,
        first: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        if self.is_json() {
            return self.write_members(row, cells, first, out);
        }
        if !(row.is_dense_to(cells.end) && self.write_plain(row, rest, cells.clone(), out)) {
            self.write_unusual(row, cells, out);
        }
        Ok(())
    }

    fn write_unusual(&self, row: &Row, cells: Range<usize>, out: &mut Vec<u8>) {
        let mut next = cells.start;
        row.each_stretch(cells.clone(), |column, row, stored| {
            out.extend(std::iter::repeat_n(self.options.delimiter, column - next));
            next = column + stored.len();
            stored.for_each(|i| self.write_cell(row.cell(i), out));
        });
        out.extend(std::iter::repeat_n(self.options.delimiter, cells.end - next));
    }

    /// Copies cells that need no quotes in one piece, and returns whether they were such. `rest` is all that may be
    /// read from the start of the row on.
    #[inline(always)]
    fn write_plain(&self, row: &Row, rest: &[u8], cells: Range<usize>, out: &mut Vec<u8>) -> bool {
        let WriteOptions { delimiter, decimal, .. } = self.options;
        let start = out.len();
        let text = row.offset(cells.start)..row.offset(cells.end);
        let mut specials = 0;
        for offset in text.clone().step_by(STRIDE) {
            let padded;
            let block = match rest[offset..].first_chunk() {
                Some(block) => block,
                None => {
                    padded = padded_block(&rest[offset..]);
                    &padded
                }
            };
            let beyond = (offset + STRIDE).saturating_sub(text.end);
            specials += (self.marked(block) << beyond).count_ones();
            out.extend_from_slice(block);
        }
        let line = &mut out[start..];
        let mut has_number = false;
        row.each_end(cells, |end| {
            let kind = rest[end];
            specials -= u32::from(self.is_marked[usize::from(kind)]);
            has_number |= kind == Kind::Number as u8;
            line[end - text.start] = delimiter;
        });
        let is_plain = specials == 0 && !(has_number && decimal != b'.');
        out.truncate(start + if is_plain { text.len() } else { 0 });
        is_plain
    }

    /// A bit for each byte that [is marked](Self::is_marked).
    #[inline(always)]
    fn marked(&self, block: &[u8; STRIDE]) -> u32 {
        block.as_chunks().0.iter().rfold(0, |bits, &lane| bits << 16 | self.marked_lanes(lane).to_bitmask())
    }

    #[inline(always)]
    fn marked_lanes(&self, lane: [u8; 16]) -> u8x16 {
        let is = |other: u8x16| u8x16::from_array(lane).simd_eq(other);
        is(self.delimiters) | is(u8x16::splat(QUOTE)) | is(u8x16::splat(b'\r')) | is(u8x16::splat(b'\n'))
    }

    /// Whether the end of `out` has no delimiter, quote or line break.
    #[inline(always)]
    fn is_plain_from(&self, start: usize, out: &mut Vec<u8>) -> bool {
        const LANE: usize = 16;
        out.extend_from_slice(&[0; LANE]);
        let lanes = out[start..].as_chunks::<LANE>().0.iter();
        let specials = lanes.fold(u8x16::splat(0), |found, &lane| found | self.marked_lanes(lane));
        out.truncate(out.len() - LANE);
        specials.to_bitmask() == 0
    }

    #[inline(always)]
    fn write_cell(&self, cell: Cell<'_>, out: &mut Vec<u8>) {
        if cell.kind == Kind::Number && self.options.decimal != b'.' {
            let marked = cell.text.iter().map(|&byte| if byte == b'.' { self.options.decimal } else { byte });
            self.write_text(&marked.collect::<Vec<u8>>(), out);
        } else {
            self.write_text(cell.text, out);
        }
        out.push(self.options.delimiter);
    }

    #[inline(always)]
    fn write_text(&self, text: &[u8], out: &mut Vec<u8>) {
        let opens_quote = text.first() == Some(&QUOTE) && self.options.quotes && self.options.format != Format::Lines;
        if !text.iter().fold(opens_quote, |special, &byte| special | self.special[usize::from(byte)]) {
            return out.extend_from_slice(text);
        }
        out.push(QUOTE);
        for part in text.split_inclusive(|&byte| byte == QUOTE) {
            out.extend_from_slice(part);
            out.extend(part.last().filter(|&&last| last == QUOTE));
        }
        out.push(QUOTE);
    }

    fn write_members(&self, row: &Row, cells: Range<usize>, first: usize, out: &mut Vec<u8>) -> Result<()> {
        let mut outcome = Ok(());
        row.each_stretch(cells.clone(), |column, row, stored| {
            let names = self.names.get(first + column - cells.start..).unwrap_or_default();
            for (name, cell) in names.iter().zip(stored.map(|i| row.cell(i))).filter(|(_, it)| it.kind != Kind::Absent)
            {
                out.extend_from_slice(name.as_bytes());
                if let Err(error) = json::write_value(cell, out) {
                    outcome = Err(error);
                }
                out.push(b',');
            }
        });
        outcome
    }
}

#[inline]
fn padded_block(bytes: &[u8]) -> [u8; STRIDE] {
    let mut block = [0; STRIDE];
    block[..bytes.len()].copy_from_slice(bytes);
    block
}

/// Renders the rows of one batch.
pub struct BatchWriter<'a> {
    writer: &'a RowWriter,
    /// Each with its first column.
    parts: Vec<(usize, Part<'a>)>,
    width: usize,
    scratch: Vec<u8>,
}

enum Part<'a> {
    Cells(&'a BinaryArray, Range<usize>),
    Values { spelling: Spelling<'a>, is_plain: bool },
}

impl BatchWriter<'_> {
    /// Appends a row and its newline.
    #[inline(always)]
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let writer = self.writer;
        let line = writer.begin_line(out);
        for (column, part) in &self.parts {
            match part {
                Part::Cells(rows, cells) => {
                    let rest = &rows.value_data()[rows.value_offsets()[row] as usize..];
                    writer.write_cells((row_at(rows, row), rest), cells.clone(), *column, out)?;
                }
                Part::Values { spelling, .. } if writer.is_json() => {
                    out.extend_from_slice(writer.names[*column].as_bytes());
                    spelling.write_json(row, out)?;
                    out.push(b',');
                }
                Part::Values { spelling, is_plain: false }
                    if let Some((text, len)) = spelling.short_text(row)
                        && writer.marked_lanes(text).to_bitmask() == 0 =>
                {
                    out.extend_from_slice(&text);
                    out.truncate(out.len() - text.len() + len);
                    out.push(writer.options.delimiter);
                }
                Part::Values { spelling, is_plain } => {
                    let start = out.len();
                    let kind = spelling.write(row, out)?;
                    let has_mark = kind == Kind::Number && writer.options.decimal != b'.';
                    if *is_plain || !has_mark && writer.is_plain_from(start, out) {
                        out.push(writer.options.delimiter);
                    } else {
                        self.scratch.clear();
                        self.scratch.extend(out.drain(start..));
                        writer.write_cell(Cell { kind, text: &self.scratch }, out);
                    }
                }
            }
        }
        writer.end_line(line, self.width, out);
        Ok(())
    }
}
