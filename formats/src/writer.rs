//! Rows to text.

use brimful_memory::Result;
use wide::u8x16;

use crate::framing::QUOTE;
use crate::{Cell, Column, Format, Kind, Row, RowBuilder, WriteOptions, json, unique_names};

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
}

impl RowWriter {
    /// A writer for rows with these columns.
    pub fn new(columns: &[Column], options: WriteOptions) -> Self {
        let names = match options.format {
            Format::Jsonl => {
                unique_names(columns).into_iter().map(|name| serde_json::Value::from(name).to_string()).collect()
            }
            _ => columns.iter().map(|column| column.name.clone()).collect(),
        };
        let mut special = [false; 256];
        if options.format != Format::Lines {
            [options.delimiter, b'\r', b'\n'].iter().for_each(|&byte| special[usize::from(byte)] = true);
            // Readers of TSV mostly take no notice of quotes, so it has them only where it must.
            special[usize::from(QUOTE)] = options.quotes && options.delimiter != b'\t';
        }
        Self { options, names, special }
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
        let start = out.len();
        if self.options.format == Format::Jsonl {
            self.write_object(row, out)?;
        } else if !self.write_plain(row, out) {
            row.cells().for_each(|cell| self.write_cell(cell, out));
            out.truncate(start.max(out.len().saturating_sub(1)));
        }
        // Without quotes, a row of empty cells would be read back as an empty line.
        if out.len() - start + 1 == row.len() && self.special[usize::from(QUOTE)] {
            out.splice(start..start, [QUOTE; 2]);
        }
        out.push(b'\n');
        Ok(())
    }

    /// Copies a row that needs no quotes in one piece, and returns whether it was one.
    #[inline(always)]
    fn write_plain(&self, row: &Row, out: &mut Vec<u8>) -> bool {
        const LANE: usize = 16;
        let (start, first, WriteOptions { delimiter, decimal, .. }) = (out.len(), row.offset(0), self.options);
        let text = &row.as_bytes()[first..];
        out.extend_from_slice(text);
        out.extend_from_slice(&[0; LANE]);
        let (line, mut has_number) = (&mut out[start..], false);
        row.each_end(0..row.len(), |end| has_number |= std::mem::take(&mut line[end - first]) == Kind::Number as u8);
        let specials = line.as_chunks::<LANE>().0.iter().fold(u8x16::splat(0), |found, &lane| {
            let is = |byte| u8x16::from_array(lane).simd_eq(u8x16::splat(byte));
            found | is(delimiter) | is(QUOTE) | is(b'\r') | is(b'\n')
        });
        row.each_end(0..row.len(), |end| line[end - first] = delimiter);
        let is_plain = specials.to_bitmask() == 0 && !(has_number && decimal != b'.');
        out.truncate(start + if is_plain { text.len().saturating_sub(1) } else { 0 });
        is_plain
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

    fn write_object(&self, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        out.push(b'{');
        for (i, (name, cell)) in
            self.names.iter().zip(row.cells()).filter(|(_, cell)| cell.kind != Kind::Absent).enumerate()
        {
            out.extend((i > 0).then_some(b','));
            out.extend_from_slice(name.as_bytes());
            out.push(b':');
            json::write_value(cell, out)?;
        }
        out.push(b'}');
        Ok(())
    }
}
