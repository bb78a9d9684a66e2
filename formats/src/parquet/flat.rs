//! The decoder of the usual column: one without lists or structs, whose pages are plain or hold dictionary codes.
//!
//! Unlike that of the `parquet` crate, it is as cheap to ask for scattered rows as for neighbours, and it leaves codes as
//! they are, so that a test can be applied to the dictionary.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array};
use arrow_buffer::NullBuffer;
use bytes::{Buf, Bytes};
use parquet::basic::Encoding;
use parquet::column::page::Page;
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;

use super::hybrid::Hybrid;
use super::pages::Pages;
use super::plain::Plain;
use crate::batch::{Decoded, Selection};
use crate::{Batch, Input, ValueType, mask_of};

/// One column of one row group. It goes only forward, and reads no page that has no selected row.
pub(super) struct FlatColumn {
    pages: Pages,
    /// How many more plain bytes the footer allows them, and how many values the dictionary.
    declared_bytes: usize,
    declared_values: i64,
    plain: Plain,
    is_nullable: bool,
    dictionary: Option<ArrayRef>,
    page: Option<DataPage>,
    /// The next row of that page, and the row after its last.
    row: usize,
    page_end: usize,
}

struct DataPage {
    /// A bit for each row, which is set if it has a value.
    levels: Option<Hybrid>,
    values: Stored,
}

enum Stored {
    Plain(Bytes),
    Codes(Hybrid),
}

fn invalid() -> ParquetError {
    ParquetError::General("a page does not hold the values that it should".into())
}

fn is_coded(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY)
}

/// The form of a column's values, unless the footer shows that the column is not a usual one.
pub(super) fn usual_form(chunk: &ColumnChunkMetaData, value_type: &ValueType) -> Option<Plain> {
    #[expect(deprecated, reason = "writers list it for levels that they do not have")]
    let is_usual = |own| is_coded(own) || matches!(own, Encoding::PLAIN | Encoding::RLE | Encoding::BIT_PACKED);
    let leaf = chunk.column_descr();
    let is_flat = leaf.max_rep_level() == 0 && leaf.path().parts().len() == 1;
    Plain::of(leaf, value_type).filter(|_| is_flat && chunk.uncompressed_size() > 0 && chunk.encodings().all(is_usual))
}

impl FlatColumn {
    pub fn open(input: &Arc<Input>, chunk: &ColumnChunkMetaData, rows: usize, plain: Plain) -> Result<Self> {
        Ok(Self {
            pages: Pages::new(input, chunk, rows)?,
            declared_bytes: chunk.uncompressed_size() as usize,
            declared_values: chunk.num_values(),
            plain,
            is_nullable: chunk.column_descr().max_def_level() > 0,
            dictionary: None,
            page: None,
            row: 0,
            page_end: 0,
        })
    }

    /// The selected rows from `row` on, in a part for each page. It is `None` if the pages are not as the footer
    /// said: they are larger, or have an encoding that it does not list.
    pub fn read(&mut self, mut row: usize, mut selection: Selection<'_>) -> Result<Option<Vec<Decoded>>> {
        let mut parts = Vec::new();
        while let Some(unwanted) = selection.first() {
            row += selection.split_off(unwanted).len;
            if !self.reach_page_of(row)? {
                return Ok(None);
            }
            while self.row < row {
                self.take(Selection::none((row - self.row).min(Batch::MOST_ROWS))).ok_or_else(invalid)?;
            }
            parts.push(self.take(selection.split_off(self.page_end - row)).ok_or_else(invalid)?);
            row = self.row;
        }
        Ok(Some(parts))
    }

    /// Returns whether that page can be decoded.
    fn reach_page_of(&mut self, row: usize) -> Result<bool> {
        while self.page_end <= row {
            self.page = None;
            self.row = self.page_end;
            let header = self.pages.next_header()?.ok_or_else(invalid)?;
            self.page_end = self.page_end.checked_add(header.levels.unwrap_or(0)).ok_or_else(invalid)?;
            if header.levels.is_some() && self.page_end <= row {
                self.pages.skip()?;
                continue;
            }
            if header.plain > self.declared_bytes {
                return Ok(false);
            }
            self.declared_bytes -= header.plain;
            let page = self.pages.read(&header)?;
            let is_usual = match page {
                Page::DictionaryPage { num_values, .. } if i64::from(num_values) > self.declared_values => false,
                Page::DataPage { def_level_encoding: own, .. } if self.is_nullable && own != Encoding::RLE => false,
                _ => page.encoding() == Encoding::PLAIN || is_coded(page.encoding()),
            };
            if !is_usual {
                return Ok(false);
            }
            self.start(page).ok_or_else(invalid)?;
        }
        Ok(true)
    }

    fn start(&mut self, page: Page) -> Option<()> {
        let mut bytes = page.buffer().clone();
        let levels = match page {
            Page::DictionaryPage { num_values, .. } => {
                let dictionary = self.plain.take(&mut bytes, Selection::all(num_values as usize))?;
                return self.dictionary.replace(dictionary).is_none().then_some(());
            }
            Page::DataPage { .. } if self.is_nullable => 0..bytes.try_get_u32_le().ok()? as usize,
            Page::DataPage { .. } => 0..0,
            Page::DataPageV2 { rep_levels_byte_len: start, def_levels_byte_len: len, .. } => {
                start as usize..start as usize + len as usize
            }
        };
        let levels = (levels.end <= bytes.len()).then(|| bytes.split_to(levels.end).slice(levels))?;
        let values = if is_coded(page.encoding()) {
            // A page of nulls may lack even the width of its codes.
            let bits = bytes.try_get_u8().unwrap_or_default();
            Stored::Codes(Hybrid::new(bytes, bits.into())?)
        } else {
            Stored::Plain(bytes)
        };
        self.page = Some(DataPage { levels: Hybrid::new(levels, 1).filter(|_| self.is_nullable), values });
        Some(())
    }

    /// Passes the next rows, which are in the page, and returns the selected ones.
    fn take(&mut self, selection: Selection<'_>) -> Option<Decoded> {
        self.row += selection.len;
        let Some(levels) = &mut self.page.as_mut()?.levels else { return self.take_values(selection) };
        if levels.skip_repeats(1, selection.len)? {
            return self.take_values(selection);
        }
        let mut levels = levels.take(Selection::all(selection.len))?;
        if levels.iter().fold(0, |all, level| all | level) > 1 {
            return None;
        }
        let (places, stored) = places_of_values(&levels);
        let Some(offsets) = selection.offsets() else {
            return spread(&self.take_values(Selection::all(stored))?, places, &levels);
        };
        let wanted = Vec::from_iter(offsets.clone().filter(|&row| levels[row] == 1).map(|row| places[row]));
        levels = offsets.map(|row| levels[row]).collect();
        spread(&self.take_values(Selection::new(stored, Some(&wanted)))?, places_of_values(&levels).0, &levels)
    }

    /// The same for the next values. Nulls are not among those.
    fn take_values(&mut self, selection: Selection<'_>) -> Option<Decoded> {
        match &mut self.page.as_mut()?.values {
            Stored::Codes(_) if selection.len == 0 => self.plain.take(&mut Bytes::new(), selection).map(Decoded::plain),
            Stored::Codes(codes) => {
                let codes = codes.take(selection)?;
                let known = self.dictionary.as_ref()?.len() as u32;
                let has_unknown = codes.iter().fold(false, |found, &code| found | (code >= known));
                let dictionary = self.dictionary.clone();
                (!has_unknown).then(|| Decoded { array: Arc::new(UInt32Array::from(codes)), dictionary })
            }
            Stored::Plain(bytes) => self.plain.take(bytes, selection).map(Decoded::plain),
        }
    }
}

/// How many values come before each row, and how many there are.
fn places_of_values(levels: &[u32]) -> (Vec<u32>, usize) {
    let mut count = 0;
    let places = levels.iter().map(|level| {
        count += level;
        count - level
    });
    (places.collect(), count as usize)
}

/// Puts nulls between the values.
fn spread(values: &Decoded, places: Vec<u32>, levels: &[u32]) -> Option<Decoded> {
    let nulls = NullBuffer::new(mask_of(levels, |level| level == 1));
    values.take(&UInt32Array::new(places.into(), Some(nulls).filter(|nulls| nulls.null_count() > 0))).ok()
}
