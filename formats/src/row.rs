//! A row of a table whose columns are known only at run time.
//!
//! The bytes are the offset of each cell and of the end, and then the cells. An offset is one byte; a row too long for
//! that starts with a 0 and has `u32` offsets. Each cell is followed by one byte that gives its [`Kind`]. For text that
//! is any ASCII byte, so a CSV line without quotes is a row's cells as it stands.
//!
//! A row with long gaps of absent cells is sparse, so that it costs what it holds. It starts with a 255, the number of
//! its [`Stretch`]es and those, and goes on with a row of the cells that are in them.

use std::borrow::Borrow;
use std::fmt;
use std::ops::{Deref, Range};

use brimful_memory::Result;
use brimful_operators::Record;
use bytemuck::{Pod, TransparentWrapper, Zeroable};

const LONG: u8 = 0;
const SPARSE: u8 = 255;
/// Fewer absent cells than this are stored as cells.
const SHORTEST_GAP: usize = 8;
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

/// Where neighbouring cells of a sparse row start. After the last stretch comes one that marks the end of the row.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, packed)]
struct Stretch {
    column: u32,
    /// Among the cells that are stored.
    stored: u32,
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

    /// The stretches and the stored cells, if the row is sparse.
    #[inline(always)]
    fn as_sparse(&self) -> Option<(&[Stretch], &Self)> {
        let (count, rest) = self.0.strip_prefix(&[SPARSE])?.split_first_chunk()?;
        let (stretches, stored) = rest.split_at(u32::from_le_bytes(*count) as usize * size_of::<Stretch>());
        Some((bytemuck::cast_slice(stretches), Self::wrap_ref(stored)))
    }

    /// Whether it is not sparse, and has cells up to `end`.
    #[inline(always)]
    pub(crate) fn is_dense_to(&self, end: usize) -> bool {
        self.0[0] != SPARSE && end <= self.len()
    }

    /// Visits what is stored of some `columns`: each time the first column, a row that is not sparse, and its cells.
    #[inline(always)]
    pub(crate) fn each_stretch(&self, columns: Range<usize>, mut visit: impl FnMut(usize, &Self, Range<usize>)) {
        let Some((stretches, stored)) = self.as_sparse() else {
            let end = columns.end.min(self.len());
            if columns.start < end {
                visit(columns.start, self, columns.start..end);
            }
            return;
        };
        let first = stretches.partition_point(|stretch| stretch.column as usize <= columns.start);
        for pair in stretches[first.saturating_sub(1)..].windows(2) {
            let (column, cell) = (pair[0].column as usize, pair[0].stored as usize);
            if column >= columns.end {
                break;
            }
            let start = column.max(columns.start);
            let end = columns.end.min(column + pair[1].stored as usize - cell);
            if start < end {
                visit(start, stored, cell + start - column..cell + end - column);
            }
        }
    }

    /// Where cell `i` starts, in a row that is not sparse.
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
        match self.0[0] {
            LONG => self.offset(0) / 4 - 1,
            SPARSE => self.as_sparse().and_then(|(stretches, _)| stretches.last()).map_or(0, |end| end.column as usize),
            first => usize::from(first) - 1,
        }
    }

    /// Whether there are no cells.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Cell `i`, counted from 0. Past the end, cells are absent.
    #[inline(always)]
    pub fn cell(&self, i: usize) -> Cell<'_> {
        match self.short_cell(i) {
            Some(text) => self.cell_at(text),
            None => self.cell_of_long_row(i),
        }
    }

    #[inline(always)]
    fn cell_at(&self, text: Range<usize>) -> Cell<'_> {
        Cell { kind: Kind::from_byte(self.0[text.end]), text: &self.0[text] }
    }

    pub(crate) fn cell_of_long_row(&self, i: usize) -> Cell<'_> {
        let stored = self.as_sparse().map_or(self, |(_, stored)| stored);
        let mut found = None;
        self.each_stretch(i..i.saturating_add(1), |_, _, cells| found = Some(cells.start));
        found.map_or(Cell::ABSENT, |i| stored.cell_at(stored.offset(i)..stored.offset(i + 1) - 1))
    }

    /// Where the text of cell `i` is, if the row has one and its offsets are bytes.
    #[inline(always)]
    pub(crate) fn short_cell(&self, i: usize) -> Option<Range<usize>> {
        let (&[first, ..], Some(&[start, next])) = (&self.0, self.0.get(i..i.wrapping_add(2))) else { return None };
        // One more than the mark of a sparse row is zero, so one test rules out both kinds of long rows.
        (usize::from(first.wrapping_add(1)) > i + 2).then(|| start.into()..usize::from(next).wrapping_sub(1))
    }

    /// The text of cell `i`, if there is one.
    pub fn get(&self, i: usize) -> Option<&str> {
        (i < self.len()).then(|| str::from_utf8(self.cell(i).text).ok())?
    }

    /// Visits the cells with their numbers, in time that follows what the row holds. It may leave out absent ones.
    #[inline]
    pub fn each_cell(&self, mut visit: impl FnMut(usize, Cell<'_>)) {
        self.each_stretch(0..usize::MAX, |first, stored, cells| {
            (first..).zip(cells).for_each(|(column, cell)| visit(column, stored.cell(cell)));
        });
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
    /// Those that follow a gap, and how many columns the gaps take.
    stretches: Vec<Stretch>,
    skipped: usize,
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

    /// Adds a cell whose text `write` appends, and whose kind it returns.
    #[inline(always)]
    pub fn push_found(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<Kind>) -> Result<()> {
        let kind = self.push_with(Kind::Text, write)?;
        *self.text.last_mut().expect("a cell ends with its kind") = kind as u8;
        Ok(())
    }

    /// The number of cells so far.
    #[inline(always)]
    pub fn width(&self) -> usize {
        self.ends.len() + self.skipped
    }

    /// Adds absent cells until there are `width`.
    #[inline(always)]
    pub fn skip_to(&mut self, width: usize) {
        match width.saturating_sub(self.width()) {
            gap @ ..SHORTEST_GAP => (0..gap).for_each(|_| self.push(Cell::ABSENT)),
            gap => {
                self.skipped += gap;
                let stored = self.ends.len() as u32;
                self.stretches.pop_if(|empty| empty.stored == stored);
                self.stretches.push(Stretch { column: width as u32, stored });
            }
        }
    }

    /// Adds neighbouring cells of `row`, with one copy.
    #[inline]
    pub fn extend_from(&mut self, row: &Row, columns: Range<usize>) {
        self.drop_long_row();
        let before = self.width();
        row.each_stretch(columns.clone(), |column, row, cells| {
            self.skip_to(before + column - columns.start);
            let (start, base) = (row.offset(cells.start), self.text.len());
            self.text.extend_from_slice(&row.0[start..row.offset(cells.end)]);
            row.each_end(cells, |end| self.ends.push((end - start + base) as u32));
        });
        self.skip_to(before + columns.len());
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
        if self.skipped > 0 {
            self.prepend_stretches();
        }
        if self.text.len() <= COPIED {
            self.row.extend_from_slice(&self.text);
        } else {
            self.text.splice(0..0, self.row.drain(..));
            self.row = std::mem::take(&mut self.text);
        }
        self.clear();
        Row::wrap_ref(&self.row)
    }

    /// Like [`RowBuilder::finish`], into `room` if the row is short. Returns its length.
    #[inline(always)]
    pub(crate) fn finish_short(&mut self, room: &mut [u8]) -> Option<usize> {
        let first = self.ends.len() + 1;
        let len = Some(first + self.text.len()).filter(|&len| len <= u8::MAX.into() && self.skipped == 0)?;
        room[0] = first as u8;
        room[1..first].iter_mut().zip(&self.ends).for_each(|(offset, &end)| *offset = (first + 1) as u8 + end as u8);
        room[first..len].copy_from_slice(&self.text);
        self.clear();
        Some(len)
    }

    #[cold]
    fn prepend_stretches(&mut self) {
        self.stretches.insert(0, Stretch { column: 0, stored: 0 });
        self.stretches.push(Stretch { column: self.width() as u32, stored: self.ends.len() as u32 });
        let count = (self.stretches.len() as u32).to_le_bytes();
        self.row.splice(0..0, [&[SPARSE], &count[..], bytemuck::cast_slice(&self.stretches)].concat());
    }

    /// Forgets the cells added since the last row.
    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
        self.stretches.clear();
        self.skipped = 0;
    }
}
