//! A place in a partition.

use brimful::Result;
use brimful::batch::{Spool, SpoolReader, take_value};

/// One of the slots of a row, unless it is null.
#[inline(always)]
pub fn slot(mut slots: &[u8], number: usize) -> Option<&[u8]> {
    for _ in 0..number {
        take_value(&mut slots);
    }
    take_value(&mut slots)
}

/// The slots and the packed columns of a stored row.
#[inline(always)]
pub fn split(mut row: &[u8]) -> (&[u8], &[u8]) {
    (take_value(&mut row).unwrap_or_default(), row)
}

#[derive(Clone)]
pub struct Cursor<'a> {
    reader: SpoolReader<'a>,
    /// The number of the row that it stands at. At the end it is the number of rows.
    pub index: u64,
    /// That row's.
    pub slots: Vec<u8>,
}

impl<'a> Cursor<'a> {
    pub fn new(partition: &'a Spool) -> Result<Self> {
        let mut cursor = Self { reader: partition.reader(), index: 0, slots: Vec::new() };
        cursor.read()?;
        Ok(cursor)
    }

    #[inline(always)]
    fn read(&mut self) -> Result<()> {
        self.slots.clear();
        self.slots.extend_from_slice(split(self.reader.next_value()?.unwrap_or_default()).0);
        Ok(())
    }

    #[inline(always)]
    pub fn advance(&mut self) -> Result<()> {
        self.index += 1;
        self.read()
    }
}
