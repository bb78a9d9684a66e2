//! Dropping rows while they are decoded. The tested columns come first, and each later column is decoded only for the
//! rows that are left. This is known as late materialisation.

use std::sync::Arc;

use arrow_array::{Array, ArrayRef, UInt32Array, new_null_array};
use arrow_buffer::BooleanBuffer;
use brimful_memory::Result;

use super::{Decoded, Selection, mask_of};
use crate::Batch;

/// A larger dictionary is not tested as a whole, since that would take more memory than a batch does.
const LARGEST_TESTED_DICTIONARY: usize = 4 * Batch::MOST_ROWS;
/// For so many batches a test is left out after it has hardly dropped a row.
const PAUSE: u32 = 15;

type Test<'a> = Box<dyn Fn(&ArrayRef) -> Option<BooleanBuffer> + 'a>;

/// Tests of the columns of one batch after another. It keeps every row that passes them, and may keep others.
///
/// ```
/// use arrow_array::{Int32Array, cast::AsArray, types::Int32Type};
/// use brimful_formats::{Batch, Sieve, mask_of};
///
/// let mut sieve = Sieve::default();
/// sieve.add(0, |values| Some(mask_of(values.as_primitive::<Int32Type>().values(), |value| value > 4)));
/// let batch = Batch::new(3, vec![std::sync::Arc::new(Int32Array::from(vec![3, 8, 1]))]);
/// assert_eq!(sieve.filter(&batch)?.unwrap().len, 1);
/// # Ok::<(), brimful_memory::Error>(())
/// ```
#[derive(Default)]
pub struct Sieve<'a> {
    /// Those that have lately dropped the most come first.
    tests: Vec<ColumnTest<'a>>,
    /// How many rows it has been shown.
    shown: u32,
}

struct ColumnTest<'a> {
    column: usize,
    test: Test<'a>,
    verdicts: Option<Verdicts>,
    /// The share of its rows that passed the last time.
    passed: f32,
    pause: u32,
}

/// Which values of a dictionary pass.
struct Verdicts {
    dictionary: ArrayRef,
    /// One for each code, and a last one for nulls.
    passes: Vec<bool>,
}

impl Verdicts {
    fn new(dictionary: &ArrayRef, test: &Test<'_>) -> Option<Self> {
        let of_null = test(&new_null_array(dictionary.data_type(), 1))?;
        Some(Self { dictionary: dictionary.clone(), passes: test(dictionary)?.iter().chain(&of_null).collect() })
    }

    fn mask(&self, codes: &UInt32Array) -> BooleanBuffer {
        let passes = &self.passes[..];
        let mask = mask_of(codes.values(), |code| passes[code as usize]);
        match codes.nulls() {
            Some(nulls) if passes[passes.len() - 1] => &mask | &!nulls.inner(),
            Some(nulls) => &mask & nulls.inner(),
            None => mask,
        }
    }
}

impl ColumnTest<'_> {
    fn mask(&mut self, column: &mut Decoded) -> Result<Option<BooleanBuffer>> {
        if let Some((dictionary, codes)) = column.coded()
            && dictionary.len() <= LARGEST_TESTED_DICTIONARY
        {
            let known = self.verdicts.take().filter(|known| Arc::ptr_eq(&known.dictionary, dictionary));
            self.verdicts = known.or_else(|| Verdicts::new(dictionary, &self.test));
            return Ok(self.verdicts.as_ref().map(|verdicts| verdicts.mask(codes)));
        }
        *column = Decoded::plain(column.values()?);
        Ok((self.test)(&column.array))
    }

    /// The places of the rows that pass, unless so many do that it is not worth dropping the others.
    fn kept(&mut self, column: &mut Decoded) -> Result<Option<UInt32Array>> {
        let mask = self.mask(column)?;
        let count = mask.as_ref().map_or(column.array.len(), BooleanBuffer::count_set_bits);
        self.passed = count as f32 / column.array.len() as f32;
        let Some(mask) = mask.filter(|_| self.passed <= 0.75) else {
            self.pause = PAUSE;
            return Ok(None);
        };
        let mut places = mask.set_indices_u32();
        Ok(Some(Vec::from_iter((0..count).map(|_| places.next().unwrap_or_default())).into()))
    }
}

impl<'a> Sieve<'a> {
    /// Adds the test of a column that has none yet. It says which values may pass, if it can tell.
    pub fn add(&mut self, column: usize, test: impl Fn(&ArrayRef) -> Option<BooleanBuffer> + 'a) {
        self.tests.push(ColumnTest { column, test: Box::new(test), verdicts: None, passed: 0.0, pause: 0 });
    }

    /// The rows of a batch that it keeps, if there are any. The origin of each is its number among all that it was shown.
    pub fn filter(&mut self, batch: &Batch) -> Result<Option<Batch>> {
        self.decode(batch.len, batch.arrays.len(), |column, rows| Decoded::selected(&batch.arrays[column], rows))
    }

    /// The same for `len` rows of `width` columns, each of which it `read`s at most once.
    pub(crate) fn decode(
        &mut self,
        len: usize,
        width: usize,
        mut read: impl FnMut(usize, Selection<'_>) -> Result<Decoded>,
    ) -> Result<Option<Batch>> {
        let first = self.shown;
        self.shown = first.wrapping_add(len as u32);
        self.tests.sort_by(|a, b| a.passed.total_cmp(&b.passed));
        let mut columns: Vec<Option<Decoded>> = vec![None; width];
        let mut rows: Option<Vec<u32>> = None;
        for test in &mut self.tests {
            if test.pause > 0 {
                test.pause -= 1;
                continue;
            }
            let column = columns[test.column].insert(read(test.column, Selection::new(len, rows.as_deref()))?);
            let Some(kept) = test.kept(column)? else { continue };
            if kept.is_empty() {
                return Ok(None);
            }
            for column in columns.iter_mut().flatten() {
                *column = column.take(&kept)?;
            }
            rows = Some(match rows {
                Some(rows) => kept.values().iter().map(|&place| rows[place as usize]).collect(),
                None => kept.values().to_vec(),
            });
        }
        let selection = Selection::new(len, rows.as_deref());
        let values = |(number, column): (usize, Option<Decoded>)| match column {
            Some(tested) => tested.values(),
            None => read(number, selection)?.values(),
        };
        let arrays = columns.into_iter().enumerate().map(values).collect::<Result<_>>()?;
        let mut origins = rows.unwrap_or_else(|| (0..len as u32).collect());
        origins.iter_mut().for_each(|row| *row = row.wrapping_add(first));
        Ok(Some(Batch::new(origins.len(), arrays).with_origins(origins)))
    }
}
