//! Where a parser puts its rows.

use brimful_memory::Result;

use crate::Row;
use crate::framing::BLOCK;

/// The most of a text that is looked at for a short row: a block at each offset that a byte can hold.
pub(crate) const SHORT: usize = 256 + BLOCK;

/// Room in which to make a short row, which may be overrun by a block.
pub type ShortRow = [u8; SHORT];

/// Takes the rows of a parser, each with the offset of its record.
pub trait RowSink {
    /// Where the next row may be made, which saves a copy.
    fn room(&mut self) -> &mut ShortRow;

    /// Takes the row that is the first `len` bytes of that.
    fn keep(&mut self, len: usize, offset: usize) -> Result<()>;

    /// Takes a row that was made elsewhere.
    fn push(&mut self, row: &Row, offset: usize) -> Result<()>;
}
