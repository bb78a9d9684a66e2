//! Bytes that sort as values do: numbers and dates, then text, then missing values. Descending reverses within each.

use std::cmp::Ordering;

use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::NullBuffer;
use brimful::batch::value::{Date, Digits, POWERS, infinity, short_double};
use brimful::batch::{Batch, Cells, Class, Numbers, Place};
use brimful::table::{Cell, Kind, is_missing_word};
use brimful::{Key, Result};
use bstr::ByteSlice;

use super::Field;
use super::amount::without_unit;
use crate::ValueError;
use crate::error::shown;

const VALUE: u8 = 0;
const TEXT: u8 = 1;
const MISSING: u8 = u8::MAX;

/// A cell as it orders.
pub enum Order<'a> {
    Number(Digits<'a>),
    Infinity(f64),
    Date((i64, u32)),
    Text(&'a [u8]),
    Missing,
}

/// The one byte that orders an infinity among the keys of [`Digits`].
pub fn key_of_infinity(infinity: f64) -> u8 {
    if infinity > 0.0 { u8::MAX } else { 0 }
}

pub fn infinity_of_key(key: &[u8]) -> Option<f64> {
    [f64::INFINITY, f64::NEG_INFINITY].into_iter().find(|&infinity| key == [key_of_infinity(infinity)])
}

/// An integer that orders as a double does, if that is not `NaN`. The same function leads back.
#[inline(always)]
pub fn ordered_bits(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// Appends a byte for the sign and the length, and then no more bytes than the number needs. Short keys are settled
/// by the prefix that the sorter keeps beside each pointer.
#[inline(always)]
fn put_integer(number: i128, out: &mut Vec<u8>) {
    let len = (135 - (number ^ (number >> 127)).leading_zeros()) / 8;
    out.push(if number < 0 { 0x7F - len } else { 0x80 + len } as u8);
    let end = out.len() + len as usize;
    out.extend_from_slice(&number.wrapping_shl(128 - 8 * len).to_be_bytes());
    out.truncate(end);
}

/// The start of a text as a number. Texts with different ones order as those do.
#[inline(always)]
fn first_bytes(text: &[u8]) -> u64 {
    match text.first_chunk() {
        Some(&start) => u64::from_be_bytes(start),
        None => (0..).zip(text).fold(0, |start, (place, &byte)| start | u64::from(byte) << (56 - 8 * place)),
    }
}

/// How two short numbers compare, each as its units and its decimals.
#[inline(always)]
pub fn compare_short((units, decimals): (i64, u8), (other, other_decimals): (i64, u8)) -> Ordering {
    let scaled = |units: i64, zeros: u8| i128::from(units) * i128::from(POWERS[usize::from(zeros)] as i64);
    scaled(units, other_decimals).cmp(&scaled(other, decimals))
}

impl Field {
    #[inline(always)]
    pub fn order_of<'a>(&self, cell: Cell<'a>) -> Result<Order<'a>> {
        if self.modifiers.as_text {
            return Ok(Order::Text(cell.text));
        }
        if self.rules.is_missing(cell) {
            return Ok(Order::Missing);
        }
        if let Some(order) = self.modifiers.dates.or(self.found_dates) {
            return match Date::parse(cell.text, order) {
                Some(date) => Ok(Order::Date(date.instant)),
                None if self.modifiers.dates.is_none() || is_missing_word(cell.text) || cell.text.is_empty() => {
                    Ok(Order::Text(cell.text))
                }
                None => Err(ValueError::NotDate { column: self.name().into(), cell: shown(cell.text) }.into()),
            };
        }
        match self.digits(cell)? {
            Some(number) => Ok(Order::Number(number)),
            None if self.notation.is_numeric && cell.kind == Kind::Text => self.order_of_word(cell.text),
            None => Ok(Order::Text(cell.text)),
        }
    }

    /// The key of a typed null.
    fn null_key(&self) -> u8 {
        if self.modifiers.nulls_first { 0 } else { MISSING }
    }

    fn orders_numbers(&self) -> bool {
        let may_have_numbers = (self.shows_values || !self.shows_text) && self.class() != Some(Class::Binary);
        may_have_numbers && !self.modifiers.as_text && self.modifiers.dates.or(self.found_dates).is_none()
    }

    /// What is no plain number in a column of numbers.
    fn order_of_word<'a>(&self, text: &'a [u8]) -> Result<Order<'a>> {
        if let Some((is_negative, amount)) = without_unit(text).filter(|_| self.notation.has_units)
            && let Some(number) = self.notation.read(amount, self.name())?
        {
            return Ok(Order::Number(Digits { negative: number.negative != is_negative, ..number }));
        }
        Ok(infinity(text).map_or(Order::Text(text), Order::Infinity))
    }

    /// Appends the bytes by which `order` sorts. Descending flips all but the first, which is the class.
    #[inline(always)]
    pub fn write_order(&self, order: &Order<'_>, out: &mut Vec<u8>) {
        let start = out.len() + 1;
        match *order {
            Order::Number(number) => (VALUE, number).write_key(out, false),
            Order::Infinity(infinity) => out.extend([VALUE, key_of_infinity(infinity)]),
            Order::Date((seconds, nanoseconds)) => {
                out.push(VALUE);
                put_integer(seconds.into(), out);
                put_integer(nanoseconds.into(), out);
            }
            Order::Text(text) if self.modifiers.any_case => (TEXT, text.to_lowercase()).write_key(out, false),
            Order::Text(text) => (TEXT, text).write_key(out, false),
            Order::Missing => out.push(MISSING),
        }
        if self.modifiers.descending {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    /// The same for a cell that is a usual number, in fewer steps. Returns whether it is one.
    #[inline(always)]
    fn write_usual_number(&self, cells: Cells<'_>, row: usize, mark: u8, out: &mut Vec<u8>) -> bool {
        out.push(VALUE);
        let is_written = cells.write_number_key(row, mark, self.modifiers.descending, out);
        out.truncate(out.len() - usize::from(!is_written));
        is_written
    }

    /// The same as [`Field::order_of`] for a column of any type.
    #[inline(always)]
    pub fn order_at<'a>(&self, cells: Cells<'a>, row: usize, is_binary: bool) -> Result<Order<'a>> {
        match cells.get(row) {
            Cell { kind: Kind::Text, text } if is_binary => Ok(Order::Text(text)),
            cell => self.order_of(cell),
        }
    }
}

/// The sort keys of the rows of one batch.
pub struct OrderKeys<'a>(Vec<(&'a Field, Reader<'a>)>);

enum Reader<'a> {
    Numbers(Numbers, Option<&'a NullBuffer>),
    Bytes(&'a BinaryViewArray),
    /// With the `mark` of its plain numbers, if it is likely to have such and they order by value.
    Cells {
        cells: Cells<'a>,
        is_binary: bool,
        mark: Option<u8>,
    },
}

impl<'a> OrderKeys<'a> {
    /// Each field is at the place that [`Field::prepare`] gave.
    pub fn new(batch: &'a Batch, fields: &'a [(Field, Place)]) -> Self {
        let reader = |(field, place): &'a (Field, Place)| {
            let array = &batch.arrays[place.array()];
            let reader = match Numbers::of(array) {
                Some(numbers) => Reader::Numbers(numbers, array.nulls()),
                None if field.modifiers.as_stored => Reader::Bytes(array.as_binary_view()),
                None => Reader::Cells {
                    cells: Cells::of(batch, place),
                    is_binary: field.class() == Some(Class::Binary),
                    mark: field.sole_mark().filter(|_| field.orders_numbers()),
                },
            };
            (field, reader)
        };
        Self(fields.iter().map(reader).collect())
    }

    /// The same for one field, if it is read as numbers.
    pub fn typed(batch: &'a Batch, field: &'a (Field, Place)) -> Option<Self> {
        Numbers::of(&batch.arrays[field.1.array()]).map(|_| Self::new(batch, std::slice::from_ref(field)))
    }

    /// A number that is far cheaper than a row's key, where there is one. Of two rows with different ranks, the lower
    /// has the lower key. It tells only of the first field.
    #[inline(always)]
    pub fn rank(&self, row: usize) -> Option<u64> {
        let (field, reader) = self.0.first()?;
        let of_double = |double: f64| (VALUE, ordered_bits((double + 0.0).to_bits() as i64) as u64 ^ 1 << 63);
        let (class, bits) = match reader {
            Reader::Numbers(_, Some(nulls)) if nulls.is_null(row) => return None,
            Reader::Numbers(Numbers::Narrow(values), _) => of_double(values[row] as f64),
            Reader::Numbers(Numbers::Wide(values), _) => of_double(i64::try_from(values[row]).ok()? as f64),
            Reader::Numbers(Numbers::Float(values), _) => of_double(Some(values[row]).filter(|it| !it.is_nan())?),
            Reader::Bytes(array) => (TEXT, first_bytes(array.is_valid(row).then(|| array.value(row))?)),
            &Reader::Cells { cells, mark: Some(mark), .. } => {
                let (units, decimals) = cells.decimal(row, mark)?;
                of_double(short_double(units, decimals)?)
            }
            &Reader::Cells { cells, is_binary, .. } => match field.order_at(cells, row, is_binary).ok()? {
                Order::Date((seconds, _)) => of_double(seconds as f64),
                Order::Text(text) if !field.modifiers.any_case => (TEXT, first_bytes(text)),
                _ => return None,
            },
        };
        Some(u64::from(class) << 63 | (if field.modifiers.descending { !bits } else { bits }) >> 1)
    }

    /// Appends the key of a row. After the first field it asks whether the row `is_wanted`, and returns the answer.
    #[inline(always)]
    pub fn write(&self, row: usize, out: &mut Vec<u8>, is_wanted: impl Fn(&[u8]) -> bool) -> Result<bool> {
        let mut has_ties = false;
        for (number, (field, reader)) in self.0.iter().enumerate() {
            let flip = -i128::from(field.modifiers.descending);
            match reader {
                Reader::Numbers(_, Some(nulls)) if nulls.is_null(row) => out.push(field.null_key()),
                Reader::Bytes(array) if array.is_null(row) => out.push(field.null_key()),
                Reader::Bytes(array) => field.write_order(&Order::Text(array.value(row)), out),
                Reader::Numbers(Numbers::Float(values), _) if values[row].is_nan() && field.modifiers.as_stored => {
                    put_integer(i128::from(i64::MAX) ^ flip, out);
                }
                Reader::Numbers(Numbers::Narrow(values), _) => put_integer(i128::from(values[row]) ^ flip, out),
                Reader::Numbers(Numbers::Wide(values), _) => put_integer(values[row] ^ flip, out),
                Reader::Numbers(Numbers::Float(values), _) if values[row].is_nan() => out.push(MISSING - 1),
                Reader::Numbers(Numbers::Float(values), _) => {
                    put_integer(i128::from(ordered_bits((values[row] + 0.0).to_bits() as i64)) ^ flip, out);
                }
                &Reader::Cells { cells, mark: Some(mark), .. } if field.write_usual_number(cells, row, mark, out) => {
                    has_ties |= field.modifiers.by_spelling;
                }
                &Reader::Cells { cells, is_binary, .. } => {
                    let order = field.order_at(cells, row, is_binary)?;
                    has_ties |= field.modifiers.by_spelling && !matches!(order, Order::Text(_));
                    field.write_order(&order, out);
                }
            }
            if number == 0 && !is_wanted(out) {
                return Ok(false);
            }
        }
        for (_, reader) in self.0.iter().filter(|(field, _)| has_ties && field.modifiers.by_spelling) {
            if let Reader::Cells { cells, .. } = reader {
                cells.get(row).text.write_key(out, false);
            }
        }
        Ok(true)
    }
}
