//! A row of a table whose columns are known only at run time.
//!
//! The bytes are the offset of each cell and of the end, and then the cells. An offset is one byte; a row too long for
//! that starts with a 0 and has `u32` offsets. Each cell is followed by one byte that gives its [`Kind`]. For text that
//! is any ASCII byte, so a CSV line without quotes is a row's cells as it stands.

use std::borrow::Borrow;
use std::fmt;
use std::ops::{Deref, Range};

use brimful_memory::Result;
use brimful_operators::Record;
use bytemuck::TransparentWrapper;

const LONG: u8 = 0;
/// A builder holds a longer row only once.
const COPIED: usize = 64 << 10;

/// What a cell holds. All cells of a CSV file are text; JSON and Parquet have the other kinds too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A string.
    Text = b',',
    /// A number as JSON writes it.
    Number = 0xF8,
    /// Other JSON: `true`, `false`, an array or an object.
    Json,
    /// A null, whose text is empty.
    Null,
    /// Nothing: the row has no such key. Its text is empty.
    Absent,
}

/// One value of a [`Row`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cell<'a> {
    /// What it holds.
    pub kind: Kind,
    /// Its text, as UTF-8.
    pub text: &'a [u8],
}

impl<'a> Cell<'a> {
    /// A cell that is not there.
    pub const ABSENT: Self = Self { kind: Kind::Absent, text: b"" };
    /// A null.
    pub const NULL: Self = Self { kind: Kind::Null, text: b"" };

    /// A text cell.
    pub fn text(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { kind: Kind::Text, text: text.as_ref() }
    }

    /// A number cell.
    pub fn number(text: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { kind: Kind::Number, text: text.as_ref() }
    }
}

impl Kind {
    /// The kind that is stored as `byte`.
    #[inline(always)]
    pub fn from_byte(byte: u8) -> Self {
        match byte {
            0xF8 => Self::Number,
            0xF9 => Self::Json,
            0xFA => Self::Null,
            0xFB => Self::Absent,
            _ => Self::Text,
        }
    }
}

/// A row, lent like a `str`. A [`RowBuilder`] makes one, and a [`RowBuf`] owns one.
///
/// ```
/// use brimful_formats::{Cell, RowBuilder};
///
/// let mut builder = RowBuilder::default();
/// builder.push(Cell::text("007"));
/// builder.push(Cell::number("1.50"));
/// let row = builder.finish();
/// assert_eq!((row.len(), row.get(0), row.get(2)), (2, Some("007"), None));
/// ```
#[derive(TransparentWrapper)]
#[repr(transparent)]
pub struct Row([u8]);

impl Row {
    /// Writes the row for `text`, in which the byte at each of `ends` follows a cell.
    #[inline(always)]
    pub(crate) fn assemble<'a>(out: &'a mut Vec<u8>, text: &[u8], ends: &[u32]) -> &'a Self {
        Self::write_offsets(out, text.len(), ends);
        out.extend_from_slice(text);
        Self::wrap_ref(out)
    }

    #[inline(always)]
    fn write_offsets(out: &mut Vec<u8>, text_len: usize, ends: &[u32]) {
        out.clear();
        let first = ends.len() + 1;
        if first + text_len <= u8::MAX.into() {
            out.push(first as u8);
            return out.extend(ends.iter().map(|&end| (first + 1) as u8 + end as u8));
        }
        let first = 1 + 4 * first as u32;
        out.resize(first as usize, LONG);
        let offsets = out[1..].as_chunks_mut().0;
        offsets[0] = first.to_le_bytes();
        offsets[1..].iter_mut().zip(ends).for_each(|(offset, end)| *offset = (first + 1 + end).to_le_bytes());
    }

    /// Where cell `i` starts.
    #[inline(always)]
    pub(crate) fn offset(&self, i: usize) -> usize {
        if self.0[0] == LONG { u32::from_le_bytes(self.0[1..].as_chunks().0[i]) as usize } else { self.0[i].into() }
    }

    /// Visits the offset of the byte that follows each of `cells`.
    #[inline(always)]
    pub(crate) fn each_end(&self, cells: Range<usize>, mut visit: impl FnMut(usize)) {
        if self.0[0] == LONG {
            return cells.for_each(|i| visit(self.offset(i + 1) - 1));
        }
        for &next in &self.0[cells.start + 1..=cells.end] {
            visit(usize::from(next) - 1);
        }
    }

    /// The stored form, which [`Record::decode`] reads.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The number of cells.
    #[inline(always)]
    pub fn len(&self) -> usize {
        if self.0[0] == LONG { self.offset(0) / 4 - 1 } else { self.offset(0) - 1 }
    }

    /// Whether there are no cells.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Cell `i`, counted from 0. Past the end, cells are absent.
    #[inline(always)]
    pub fn cell(&self, i: usize) -> Cell<'_> {
        let text = match self.short_cell(i) {
            Some(text) => text,
            None if i < self.len() => self.offset(i)..self.offset(i + 1) - 1,
            None => return Cell::ABSENT,
        };
        Cell { kind: Kind::from_byte(self.0[text.end]), text: &self.0[text] }
    }

    /// Where the text of cell `i` is, if the row has one and its offsets are bytes.
    #[inline(always)]
    pub(crate) fn short_cell(&self, i: usize) -> Option<Range<usize>> {
        let &[start, next] = self.0.get(i..usize::from(*self.0.first()?))?.first_chunk()?;
        Some(start.into()..usize::from(next).wrapping_sub(1))
    }

    /// The text of cell `i`, if there is one.
    pub fn get(&self, i: usize) -> Option<&str> {
        (i < self.len()).then(|| str::from_utf8(self.cell(i).text).ok())?
    }

    /// The cells in order.
    #[inline]
    pub fn cells(&self) -> impl ExactSizeIterator<Item = Cell<'_>> {
        (0..self.len()).map(|i| self.cell(i))
    }
}

impl fmt::Debug for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.cells().map(|cell| String::from_utf8_lossy(cell.text))).finish()
    }
}

impl Record for Row {
    type Decoded<'a> = &'a Row;
    type Owned = RowBuf;

    #[inline]
    fn encode<'a>(&'a self, _: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        Ok(&self.0)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&Row> {
        Ok(Self::wrap_ref(bytes))
    }

    fn decode_owned(bytes: &[u8]) -> Result<RowBuf> {
        Ok(RowBuf(bytes.into()))
    }
}

/// A [`Row`] of its own.
#[derive(Clone)]
pub struct RowBuf(Box<[u8]>);

impl Deref for RowBuf {
    type Target = Row;

    fn deref(&self) -> &Row {
        Row::wrap_ref(&self.0)
    }
}

impl Borrow<Row> for RowBuf {
    fn borrow(&self) -> &Row {
        self
    }
}

impl ToOwned for Row {
    type Owned = RowBuf;

    fn to_owned(&self) -> RowBuf {
        RowBuf(self.0.into())
    }
}

impl fmt::Debug for RowBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Row::fmt(self, f)
    }
}

/// Makes one row after another in the same buffers.
#[derive(Clone, Default)]
pub struct RowBuilder {
    text: Vec<u8>,
    ends: Vec<u32>,
    row: Vec<u8>,
}

impl RowBuilder {
    /// Adds a cell.
    #[inline(always)]
    pub fn push(&mut self, cell: Cell<'_>) {
        self.push_with(cell.kind, |text| text.extend_from_slice(cell.text));
    }

    /// Adds a cell whose text `write` appends.
    #[inline(always)]
    pub fn push_with<T>(&mut self, kind: Kind, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        self.drop_long_row();
        let result = write(&mut self.text);
        self.ends.push(self.text.len() as u32);
        self.text.push(kind as u8);
        result
    }

    /// Adds neighbouring cells of `row`, with one copy.
    #[inline]
    pub fn extend_from(&mut self, row: &Row, cells: Range<usize>) {
        if cells.end > row.len() || cells.is_empty() {
            return cells.for_each(|i| self.push(row.cell(i)));
        }
        self.drop_long_row();
        let (start, base) = (row.offset(cells.start), self.text.len());
        self.text.extend_from_slice(&row.0[start..row.offset(cells.end)]);
        row.each_end(cells, |end| self.ends.push((end - start + base) as u32));
    }

    #[inline(always)]
    fn drop_long_row(&mut self) {
        if self.row.len() > COPIED {
            self.row = Vec::new();
        }
    }

    /// Lends the row of the cells added since the last call.
    #[inline(always)]
    pub fn finish(&mut self) -> &Row {
        Row::write_offsets(&mut self.row, self.text.len(), &self.ends);
        if self.text.len() <= COPIED {
            self.row.extend_from_slice(&self.text);
        } else {
            self.text.splice(0..0, self.row.drain(..));
            self.row = std::mem::take(&mut self.text);
        }
        self.clear();
        Row::wrap_ref(&self.row)
    }

    /// Forgets the cells added since the last row.
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }
}
