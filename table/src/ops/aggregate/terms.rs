//! What each row adds to the totals, found a column at a time. Text and all typed values lead to the same [`Word`]s.

use arrow_array::Array;
use arrow_buffer::NullBuffer;
use brimful::Result;
use brimful::batch::value::{Digits, POWERS, infinity, short_double};
use brimful::batch::{Batch, Cells, Class, Numbers, Place};
use brimful::table::is_missing_word;

use crate::ValueError;
use crate::error::shown;
use crate::value::{Exact, Field, ordered_bits};

/// A number's units, above six bits for its decimals or for a mark. For [`Reading::Rank`] it is a plain integer.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Word(pub i128);

impl Word {
    /// The row has no value.
    pub const MISSING: Self = Self(i128::MIN + Self::FIRST_MARK);
    /// A sum to which nothing has been added.
    pub const NOTHING: Self = Self(62);
    /// The row's number does not fit.
    pub const LARGE: Self = Self(63);
    const FIRST_MARK: i128 = 61;
    const LOW_BITS: u32 = 6;
    const LOW: i128 = (1 << Self::LOW_BITS) - 1;

    #[inline(always)]
    pub fn new(units: i128, decimals: u32) -> Self {
        let fits = units.unsigned_abs() >> (127 - Self::LOW_BITS) == 0 && i128::from(decimals) < Self::FIRST_MARK;
        if fits { Self(units << Self::LOW_BITS | i128::from(decimals)) } else { Self::LARGE }
    }

    /// The same for up to 60 decimals, which always fit.
    #[inline(always)]
    fn short(units: i64, decimals: u8) -> Self {
        Self(i128::from(units) << Self::LOW_BITS | i128::from(decimals))
    }

    /// The units and the decimals, unless it is a mark.
    #[inline(always)]
    pub fn number(self) -> Option<(i128, u32)> {
        (self.0 & Self::LOW < Self::FIRST_MARK).then_some((self.0 >> Self::LOW_BITS, (self.0 & Self::LOW) as u32))
    }

    pub fn exact(self) -> Option<Exact> {
        self.number().map(|(units, decimals)| Exact::new(units, decimals))
    }

    #[inline(always)]
    pub fn squared(self) -> Self {
        let short =
            self.number().and_then(|(units, decimals)| Some((i128::from(i64::try_from(units).ok()?), decimals)));
        short.map_or(Self::LARGE, |(units, decimals)| Self::new(units * units, 2 * decimals))
    }

    /// This sum with a number added, if that has the same decimals and fits.
    #[inline(always)]
    pub fn plus_alike(self, other: Self) -> Option<Self> {
        ((self.0 ^ other.0) & Self::LOW == 0).then_some(())?;
        self.0.checked_add(other.0 & !Self::LOW).map(Self)
    }

    /// This sum with any number added, if that fits.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Option<Self> {
        if self == Self::NOTHING {
            Some(other).filter(|&other| other != Self::LARGE)
        } else {
            self.plus_alike(other).or_else(|| self.plus_unlike(other))
        }
    }

    fn plus_unlike(self, other: Self) -> Option<Self> {
        let (a, b) = (self.number()?, other.number()?);
        let (coarse, fine) = if a.1 < b.1 { (a, b) } else { (b, a) };
        let factor = *POWERS.get((fine.1 - coarse.1) as usize)?;
        // A checked product of wide numbers takes many times as long.
        let scaled = match (i64::try_from(coarse.0), i64::try_from(factor)) {
            (Ok(units), Ok(factor)) => i128::from(units) * i128::from(factor),
            _ => coarse.0.checked_mul(factor)?,
        };
        let units = scaled.checked_add(fine.0)?;
        Some(Self::new(units, fine.1)).filter(|&sum| sum != Self::LARGE)
    }
}

/// What the totals want to know of a column.
#[derive(Clone, Copy, PartialEq)]
pub enum Reading {
    /// Whether it has a value.
    Presence,
    /// Its numbers. `NA`, `NaN` and their like are missing, and other text is an error.
    Number,
    /// Integers that order as its typed values do.
    Rank,
}

pub struct Input {
    pub field: Field,
    pub reading: Reading,
}

/// An input in one batch.
pub struct Terms<'a> {
    pub words: &'a [Word],
    /// Whether a word may be [`Word::MISSING`].
    pub may_lack_any: bool,
    source: Source<'a>,
    field: &'a Field,
}

enum Source<'a> {
    Numbers(Numbers, u32),
    Cells(Cells<'a>),
}

/// The shortest decimal that reads back as a finite double, which is what the same table has as text.
fn shortest(double: f64) -> Result<Exact> {
    Exact::from_digits(
        &Digits::parse(ryu::Buffer::new().format_finite(double).as_bytes(), b'.').expect("it is a number"),
    )
}

/// The same without text, where the double has no more decimals than those before it.
fn push_doubles(doubles: &[f64], words: &mut Vec<Word>) {
    /// No two decimals of up to fifteen digits are the same double.
    const MOST_UNITS: u64 = 10u64.pow(15);
    let (mut decimals, mut factor) = (0, 1.0);
    words.extend(doubles.iter().map(|&double| {
        let units = (double * factor + 0.5f64.copysign(double)) as i64;
        if units.unsigned_abs() < MOST_UNITS && short_double(units, decimals) == Some(double) {
            return Word::short(units, decimals);
        }
        if !double.is_finite() {
            return if double.is_nan() { Word::MISSING } else { Word::LARGE };
        }
        let Some((units, own)) = shortest(double).ok().and_then(|exact| exact.small()) else { return Word::LARGE };
        if units.unsigned_abs() < MOST_UNITS.into() && own <= 15 {
            (decimals, factor) = (own as u8, POWERS[own as usize] as f64);
        }
        Word::new(units, own)
    }));
}

impl Input {
    /// Reads the column at `place` into `words`.
    pub fn read<'a>(&'a self, batch: &'a Batch, place: &Place, words: &'a mut Vec<Word>) -> Result<Terms<'a>> {
        let field = &self.field;
        let array = &batch.arrays[place.array()];
        let decimals = if let Some(Class::Exact(scale)) = field.class() { scale as u32 } else { 0 };
        words.clear();
        let source = match Numbers::of(array) {
            Some(numbers) => Source::Numbers(numbers, decimals),
            None if field.is_packed() => Source::Numbers(Numbers::Narrow(vec![0; batch.len].into()), 0),
            None => Source::Cells(Cells::of(batch, place)),
        };
        match (self.reading, &source) {
            (Reading::Presence, Source::Numbers(..)) => words.resize(batch.len, Word(0)),
            (Reading::Presence, Source::Cells(cells)) => {
                words.extend(
                    (0..batch.len)
                        .map(|row| if field.rules.is_missing(cells.get(row)) { Word::MISSING } else { Word(0) }),
                );
            }
            (Reading::Rank, Source::Numbers(Numbers::Narrow(values), _)) => {
                words.extend(values.iter().map(|&it| Word(it.into())))
            }
            (Reading::Rank, Source::Numbers(Numbers::Wide(values), _)) => {
                words.extend(values.iter().map(|&it| Word(it)))
            }
            (Reading::Rank, Source::Numbers(Numbers::Float(values), _)) => {
                let rank = |double: &f64| {
                    if double.is_nan() { Word::MISSING } else { Word(ordered_bits(double.to_bits() as i64).into()) }
                };
                words.extend(values.iter().map(rank));
            }
            (_, Source::Numbers(Numbers::Narrow(values), _)) => {
                words.extend(values.iter().map(|&it| Word::short(it, decimals as u8)))
            }
            (_, Source::Numbers(Numbers::Wide(values), _)) => {
                words.extend(values.iter().map(|&it| Word::new(it, decimals)))
            }
            (_, Source::Numbers(Numbers::Float(values), _)) => push_doubles(values, words),
            (_, &Source::Cells(cells)) => {
                let mark = field.sole_mark();
                let are_all_read = mark.is_some_and(|mark| push_usual(cells, batch.len, mark, words));
                words.resize(batch.len, Word::LARGE);
                let unread = if are_all_read { &mut [] } else { &mut words[..] };
                for (row, word) in unread.iter_mut().enumerate().filter(|(_, word)| **word == Word::LARGE) {
                    *word = match mark.and_then(|mark| cells.decimal(row, mark)) {
                        Some((units, decimals)) => Word::short(units, decimals),
                        None => unusual_word(field, cells, row).inspect_err(|_| batch.blame(row))?,
                    };
                }
            }
        }
        if let (Source::Numbers(..), Some(nulls)) =
            (&source, array.logical_nulls().filter(|it| NullBuffer::null_count(it) > 0))
        {
            (!nulls.inner()).set_indices().for_each(|row| words[row] = Word::MISSING);
        }
        let is_exact = matches!(source, Source::Numbers(Numbers::Narrow(_) | Numbers::Wide(_), _));
        Ok(Terms { words, may_lack_any: !is_exact || array.logical_null_count() > 0, source, field })
    }
}

/// Adds the word of each usual number, and `LARGE` for any other cell. Returns whether there was no other.
#[inline(never)]
fn push_usual(cells: Cells<'_>, rows: usize, mark: u8, words: &mut Vec<Word>) -> bool {
    let mut are_all_usual = true;
    words.extend((0..rows).map(|row| match cells.quick_decimal(row, mark) {
        Some((units, decimals, _)) => Word::short(units, decimals),
        None => {
            are_all_usual = false;
            Word::LARGE
        }
    }));
    are_all_usual
}

fn unusual_word(field: &Field, cells: Cells<'_>, row: usize) -> Result<Word> {
    let word = |exact: Exact| exact.small().map_or(Word::LARGE, |(units, decimals)| Word::new(units, decimals));
    Ok(exact_cell(field, cells, row)?.map_or(Word::MISSING, word))
}

fn exact_cell(field: &Field, cells: Cells<'_>, row: usize) -> Result<Option<Exact>> {
    let cell = cells.get(row);
    if field.rules.is_missing(cell) {
        return Ok(None);
    }
    match field.digits(cell)? {
        Some(number) => Exact::from_digits(&number).map(Some),
        None if is_missing_word(cell.text) || cell.text.trim_ascii().is_empty() => Ok(None),
        None if let Some(sign) = infinity(cell.text) => Ok(Some(Exact::infinite(sign))),
        None => Err(ValueError::NotNumber { column: field.name().into(), cell: shown(cell.text) }.into()),
    }
}

impl Terms<'_> {
    /// The number of a row that has one, however large.
    pub fn exact(&self, row: usize) -> Result<Exact> {
        match &self.source {
            Source::Numbers(Numbers::Narrow(values), decimals) => Ok(Exact::new(values[row], *decimals)),
            Source::Numbers(Numbers::Wide(values), decimals) => Ok(Exact::new(values[row], *decimals)),
            Source::Numbers(Numbers::Float(values), _) if values[row].is_finite() => shortest(values[row]),
            Source::Numbers(Numbers::Float(values), _) => Ok(Exact::infinite(values[row])),
            Source::Cells(cells) => Ok(exact_cell(self.field, *cells, row)?.expect("the row has a number")),
        }
    }
}
