//! Bytes that are the same for values that are equal. They are a row's values as `put_value` appends them, so no key
//! starts with another.

use brimful::batch::{Batch, Cells, Class, Place, Values, json_identity, put_value};
use brimful::table::{Cell, Kind};
use brimful::{Key, Result};
use bstr::ByteSlice;

use super::{Field, Order};

pub(super) const WORD: usize = size_of::<u128>();

const NUMBER: u8 = 0;
const TEXT: u8 = 1;
const DATE: u8 = 2;
const JSON: u8 = 3;

/// How the cells of one key are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyForm {
    /// They are typed values.
    Packed,
    /// By their text alone, so that the key can be shown as it is.
    Text,
    /// By their kind and their meaning.
    Loose,
    /// As in a join: `2.0` is `2`. Unless both sides have nothing but `Text`, cells are compared as loosely as that.
    Joined { is_text: bool, meets_text: bool },
}

impl KeyForm {
    pub fn of(field: &Field) -> Self {
        match field.class() {
            _ if field.is_packed() => Self::Packed,
            None | Some(Class::Text) if field.rules.is_text && !field.modifiers.loosens() => Self::Text,
            _ => Self::Loose,
        }
    }

    /// Whether a `Loose` key holds all that there is to a cell, which [`KeyForm::text_of`] gives back.
    pub fn spells_itself(field: &Field, cell: Cell<'_>) -> bool {
        cell.kind == Kind::Text
            && field.class().is_none()
            && !field.modifiers.loosens()
            && !field.rules.is_missing(cell)
    }

    pub fn text_of(loose: &[u8]) -> &[u8] {
        loose.get(1..).unwrap_or_default()
    }
}

/// A whole number without its fraction of zeros.
#[inline(always)]
fn without_zero_fraction(text: &[u8], mark: u8) -> &[u8] {
    let end = text.iter().rposition(|&byte| byte != b'0').filter(|&at| at + 1 < text.len() && text[at] == mark);
    let is_whole = |&whole: &&[u8]| matches!(whole, [b'-', digits @ ..] | digits if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit));
    end.map(|end| &text[..end]).filter(is_whole).unwrap_or(text)
}

/// Whether one of a word's bytes is `byte`.
#[inline(always)]
fn has_byte(word: u128, byte: u8) -> bool {
    const ONES: u128 = u128::MAX / 255;
    let differences = word ^ (ONES * u128::from(byte));
    differences.wrapping_sub(ONES) & !differences & (ONES << 7) != 0
}

/// The equality keys of the rows of one batch.
pub struct Equality<'a> {
    readers: Vec<Reader<'a>>,
    scratch: Vec<u8>,
}

enum Reader<'a> {
    Values(Values<'a>),
    Cells(Cells<'a>, &'a Field, KeyForm),
}

impl<'a> Equality<'a> {
    /// Each field is at the place that [`Field::prepare`] gave.
    pub fn new(batch: &'a Batch, fields: &'a [(Field, Place, KeyForm)]) -> Result<Self> {
        let reader = |(field, place, form): &'a (Field, Place, KeyForm)| match form {
            KeyForm::Packed => Values::of(&batch.arrays[place.array()]).map(Reader::Values),
            _ => Ok(Reader::Cells(Cells::of(batch, place), field, *form)),
        };
        Ok(Self { readers: fields.iter().map(reader).collect::<Result<_>>()?, scratch: Vec::new() })
    }

    pub fn may_have_nulls(&self) -> bool {
        self.readers.iter().any(|reader| !matches!(reader, Reader::Values(values) if !values.has_nulls()))
    }

    /// Appends the key of a row, and returns whether none of its values is missing.
    #[inline(always)]
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Result<bool> {
        let mut is_whole = true;
        for reader in &self.readers {
            match *reader {
                Reader::Values(ref values) => {
                    is_whole &= !values.is_null(row);
                    values.put(row, out);
                }
                Reader::Cells(cells, field, form) => {
                    let cell = cells.get(row);
                    let value = match form {
                        _ if field.rules.is_missing(cell) => None,
                        KeyForm::Text => Some(cell.text),
                        KeyForm::Joined { is_text: true, .. } => {
                            Some(without_zero_fraction(cell.text, field.notation.mark))
                        }
                        _ => Some(loose_key(field, form, cell, &mut self.scratch)?),
                    };
                    is_whole &= value.is_some();
                    put_value(value, out);
                }
            }
        }
        Ok(is_whole)
    }

    /// Makes `keys` those of all rows.
    pub fn fill(&mut self, batch: &Batch, keys: &mut Keys) -> Result<()> {
        keys.are_short = keys.are_short && self.fill_short(batch.len, &mut keys.words, &mut keys.lens);
        if keys.are_short {
            return Ok(());
        }
        let Keys { bytes, ends, .. } = keys;
        bytes.clear();
        ends.clear();
        ends.push(0);
        batch.each_row(|row| self.write(row, bytes).map(|_| ends.push(bytes.len())))
    }

    /// Makes the keys a column at a time, which is far quicker. Returns whether each fits in a word.
    fn fill_short(&self, rows: usize, words: &mut Vec<[u8; WORD]>, lens: &mut Vec<u8>) -> bool {
        words.resize(rows, [0; WORD]);
        lens.resize(rows, 0);
        let Some((first, others)) = self.readers.split_first() else { return true };
        let start = |(word, own): Short<'_>, value: u128, len: u8| (*word, *own) = (value.to_le_bytes(), len);
        let append = |(word, own): Short<'_>, value: u128, len: u8| {
            *word = (u128::from_le_bytes(*word) | value.wrapping_shl(8 * u32::from(*own))).to_le_bytes();
            *own = own.wrapping_add(len);
        };
        first.each_short(words.iter_mut().zip(&mut *lens), start)
            && others.iter().all(|reader| {
                reader.each_short(words.iter_mut().zip(&mut *lens), append)
                    && usize::from(lens.iter().fold(0, |most, &len| most.max(len))) <= WORD
            })
    }
}

/// A key that fits in a word, and its length.
type Short<'a> = (&'a mut [u8; WORD], &'a mut u8);

impl Reader<'_> {
    /// See [`Values::each_short`].
    #[inline(never)]
    fn each_short<'k>(&self, keys: impl Iterator<Item = Short<'k>>, put: impl Fn(Short<'k>, u128, u8)) -> bool {
        match *self {
            Self::Values(ref values) => values.each_short(keys, put),
            Self::Cells(cells, field, form @ (KeyForm::Text | KeyForm::Joined { is_text: true, .. }))
                if field.rules.nulls.is_empty() && field.rules.is_text =>
            {
                keys.enumerate().all(|(row, key)| {
                    let Some((text, len)) = cells.short_text(row) else { return false };
                    put(key, text << 8 | u128::from(len + u8::from(len > 0)), len + 1);
                    form == KeyForm::Text || !has_byte(text, field.notation.mark)
                })
            }
            Self::Cells(..) => false,
        }
    }
}

fn loose_key<'a>(field: &Field, form: KeyForm, mut cell: Cell<'_>, out: &'a mut Vec<u8>) -> Result<&'a [u8]> {
    let modifiers = &field.modifiers;
    let mut by_dates = modifiers.dates.is_some();
    if let KeyForm::Joined { meets_text, .. } = form {
        by_dates |= field.found_dates.is_some();
        cell.kind = if meets_text && cell.kind == Kind::Json { Kind::Text } else { cell.kind };
    }
    let order = match cell.kind {
        _ if by_dates => Some(field.order_of(cell)?),
        Kind::Number if !modifiers.as_text => field.digits(cell)?.map(Order::Number),
        _ if modifiers.as_number => field.digits(cell)?.map(Order::Number),
        _ => None,
    };
    out.clear();
    match order {
        Some(Order::Number(number)) => (NUMBER, number).write_key(out, true),
        Some(Order::Date(instant)) => (DATE, instant).write_key(out, true),
        _ if modifiers.any_case => (TEXT, cell.text.to_lowercase()).write_key(out, true),
        _ if cell.kind == Kind::Json && !modifiers.as_text => {
            out.push(JSON);
            json_identity(cell.text, out)?;
        }
        _ if form == KeyForm::Loose => (TEXT, cell.text).write_key(out, true),
        _ => (TEXT, without_zero_fraction(cell.text, field.notation.mark)).write_key(out, true),
    }
    Ok(out)
}

/// The keys of the rows of one batch after another.
pub struct Keys {
    /// Whether every key so far has fitted in one of the `words`.
    are_short: bool,
    words: Vec<[u8; WORD]>,
    lens: Vec<u8>,
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl Default for Keys {
    fn default() -> Self {
        Self { are_short: true, words: Vec::new(), lens: Vec::new(), bytes: Vec::new(), ends: Vec::new() }
    }
}

impl Keys {
    #[inline(always)]
    pub fn get(&self, row: usize) -> &[u8] {
        if self.are_short {
            &self.words[row][..self.lens[row].into()]
        } else {
            &self.bytes[self.ends[row]..self.ends[row + 1]]
        }
    }

    pub fn all(&self) -> Vec<&[u8]> {
        match self.short() {
            Some((words, lens)) => words.iter().zip(lens).map(|(word, &len)| &word[..len.into()]).collect(),
            None => self.ends.windows(2).map(|ends| &self.bytes[ends[0]..ends[1]]).collect(),
        }
    }

    /// Each as a word whose other bytes are zero, and its length, if all fit in one.
    #[inline(always)]
    pub(super) fn short(&self) -> Option<(&[[u8; WORD]], &[u8])> {
        self.are_short.then_some((&self.words, &self.lens))
    }

    /// Gives back what a large row has made it take.
    pub fn shrink(&mut self) {
        const KEPT: usize = 120 << 10;
        self.bytes.clear();
        self.bytes.shrink_to(KEPT);
    }
}
