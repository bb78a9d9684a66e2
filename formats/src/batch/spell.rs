//! The usual spelling of typed values, as cells and as JSON.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, FixedSizeBinaryArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_cast::display::ArrayFormatter;
use arrow_schema::{DataType, Field};
use brimful_memory::Result;
use chrono::{Datelike, NaiveDate};

use crate::scalar::write_decimal;
use crate::types::{COMPUTED, INTERVAL, JSON, UUID};
use crate::{Cell, Kind, Numbers, RowBuilder, RowsBuilder, ValueType, arrow_error, check_utf8, json};

const SECOND: i64 = 1_000_000_000;

/// Spells the values of one array.
pub struct Spelling<'a> {
    nulls: Option<NullBuffer>,
    form: Form<'a>,
}

enum Form<'a> {
    Boolean(ScalarBuffer<i64>),
    /// With its decimals.
    Narrow(ScalarBuffer<i64>, usize),
    Wide(ScalarBuffer<i128>, usize),
    Float(ScalarBuffer<f64>, fn(f64, &mut Vec<u8>)),
    Date(ScalarBuffer<i64>),
    /// With the nanoseconds of its unit, and its suffix.
    Timestamp(ScalarBuffer<i64>, i64, &'static [u8]),
    Time(ScalarBuffer<i64>, i64),
    Text(BinaryViewArray),
    Json(BinaryViewArray),
    Binary(BinaryViewArray, fn(&[u8], &mut Vec<u8>)),
    Fixed(&'a FixedSizeBinaryArray, fn(&[u8], &mut Vec<u8>)),
    List(&'a [i32], Box<Spelling<'a>>),
    Map(&'a [i32], Box<[Spelling<'a>; 2]>),
    Struct(Vec<(&'a str, Spelling<'a>)>),
    Other(ArrayFormatter<'a>, Kind),
}

impl<'a> Spelling<'a> {
    /// The spelling of an array of a batch.
    pub fn new(value_type: &'a ValueType, array: &'a ArrayRef) -> Result<Self> {
        Self::of(value_type.field(), array, false)
    }

    /// The same with all binary values in hexadecimal, so that they can be read back.
    pub fn reversible(value_type: &'a ValueType, array: &'a ArrayRef) -> Result<Self> {
        Self::of(value_type.field(), array, true)
    }

    fn of(field: &'a Field, array: &'a ArrayRef, is_reversible: bool) -> Result<Self> {
        use DataType::*;
        let inner = |field: &'a Field, array: &'a ArrayRef| Self::of(field, array, is_reversible);
        let bytes = || match array.as_string_view_opt() {
            Some(strings) => strings.clone().to_binary_view(),
            None => array.as_binary_view().clone(),
        };
        let decimals = if let Decimal64(_, scale) | Decimal128(_, scale) = *field.data_type() { scale } else { 0 };
        let form = match (field.data_type(), Numbers::of(array).filter(|_| decimals >= 0)) {
            (Boolean, Some(Numbers::Narrow(values))) => Form::Boolean(values),
            (Date32, Some(Numbers::Narrow(days))) => Form::Date(days),
            (Timestamp(unit, zone), Some(Numbers::Narrow(values))) => {
                Form::Timestamp(values, ValueType::nanoseconds(*unit), if zone.is_some() { b"Z" } else { b"" })
            }
            (Time32(unit) | Time64(unit), Some(Numbers::Narrow(values))) => {
                Form::Time(values, ValueType::nanoseconds(*unit))
            }
            (_, Some(Numbers::Narrow(values))) => Form::Narrow(values, decimals as usize),
            (_, Some(Numbers::Wide(values))) => Form::Wide(values, decimals as usize),
            (_, Some(Numbers::Float(values))) if field.metadata().contains_key(COMPUTED) => {
                Form::Float(values, computed)
            }
            (Float64, Some(Numbers::Float(values))) => Form::Float(values, double),
            (_, Some(Numbers::Float(values))) => Form::Float(values, |x, out| _ = write!(out, "{:?}", x as f32)),
            (Utf8View, _) if field.extension_type_name() == Some(JSON) => Form::Json(bytes()),
            (Utf8View, _) => Form::Text(bytes()),
            (BinaryView, _) => Form::Binary(bytes(), if is_reversible { hex } else { text_or_hex }),
            (FixedSizeBinary(width), _) => {
                let write = match (width, field.extension_type_name().filter(|_| !is_reversible)) {
                    (16, Some(UUID)) => uuid,
                    (12, Some(INTERVAL)) => interval,
                    _ => hex,
                };
                Form::Fixed(array.as_fixed_size_binary(), write)
            }
            (List(item), _) => {
                let lists = array.as_list::<i32>();
                Form::List(lists.offsets(), inner(item, lists.values())?.into())
            }
            (Map(entries, _), _) if let Struct(fields) = entries.data_type() => {
                let maps = array.as_map();
                Form::Map(maps.offsets(), [inner(&fields[0], maps.keys())?, inner(&fields[1], maps.values())?].into())
            }
            (Struct(fields), _) => {
                let members = fields.iter().zip(array.as_struct().columns());
                Form::Struct(
                    members.map(|(field, it)| Ok((&**field.name(), inner(field, it)?))).collect::<Result<_>>()?,
                )
            }
            (other, _) => {
                let formatter = ArrayFormatter::try_new(array, &Default::default()).map_err(arrow_error)?;
                Form::Other(formatter, if other.is_numeric() { Kind::Number } else { Kind::Text })
            }
        };
        Ok(Self { nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), form })
    }

    /// Whether its cells hold nothing but letters, digits, and any of `+-.:`.
    pub fn is_plain(&self) -> bool {
        use Form::*;
        matches!(self.form, Boolean(_) | Narrow(..) | Wide(..) | Float(..) | Date(_) | Timestamp(..) | Time(..))
    }

    /// Appends the text of a row's cell, and returns its kind.
    #[inline]
    pub fn write(&self, row: usize, out: &mut Vec<u8>) -> Result<Kind> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return Ok(Kind::Null);
        }
        match &self.form {
            Form::Narrow(values, decimals) => write_decimal(values[row], *decimals, out),
            Form::Wide(values, decimals) => write_decimal(values[row], *decimals, out),
            Form::Float(values, write) if values[row].is_finite() => write(values[row], out),
            Form::Text(strings) => {
                out.extend_from_slice(strings.value(row));
                return Ok(Kind::Text);
            }
            Form::Date(days) => {
                date(days[row], out);
                return Ok(Kind::Text);
            }
            _ => return self.write_rarer(row, out),
        }
        Ok(Kind::Number)
    }

    fn write_rarer(&self, row: usize, out: &mut Vec<u8>) -> Result<Kind> {
        let span = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match &self.form {
            Form::Float(values, _) => _ = write!(out, "{}", values[row]),
            Form::Timestamp(values, unit, suffix) => timestamp(values[row], *unit, suffix, out),
            Form::Time(values, unit) => time(values[row].saturating_mul(*unit), out),
            Form::Fixed(values, write) => write(values.value(row), out),
            Form::Binary(values, write) => write(values.value(row), out),
            Form::Json(values) => return json_text(values.value(row), out),
            Form::Other(formatter, kind) => {
                out.extend(formatter.value(row).try_to_string().map_err(arrow_error)?.bytes());
                return Ok(*kind);
            }
            Form::Boolean(values) => {
                out.extend_from_slice(if values[row] == 0 { b"false" } else { b"true" });
                return Ok(Kind::Json);
            }
            Form::List(offsets, items) => {
                return enclose(*b"[]", span(offsets), out, |i, out| items.write_json(i, out));
            }
            Form::Map(offsets, entries) => {
                let mut key = Vec::new();
                return enclose(*b"{}", span(offsets), out, |i, out| {
                    key.clear();
                    entries[0].write(i, &mut key)?;
                    entries[1].write_member(&key, i, out)
                });
            }
            Form::Struct(members) => {
                return enclose(*b"{}", members, out, |(name, member), out| {
                    member.write_member(name.as_bytes(), row, out)
                });
            }
            Form::Narrow(..) | Form::Wide(..) | Form::Text(_) | Form::Date(_) => return self.write(row, out),
        }
        Ok(Kind::Text)
    }

    fn write_member(&self, name: &[u8], row: usize, out: &mut Vec<u8>) -> Result<()> {
        json::write_value(Cell::text(name), out)?;
        out.push(b':');
        self.write_json(row, out)
    }

    /// Appends a row's value as JSON. JSON has no `NaN` or infinity, so those are strings.
    #[inline]
    pub fn write_json(&self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let start = out.len();
        if let Form::Text(strings) = &self.form
            && strings.is_valid(row)
        {
            return json::write_value(Cell::text(strings.value(row)), out);
        }
        match self.write(row, out)? {
            Kind::Number | Kind::Json => Ok(()),
            kind => json::write_value(Cell { kind, text: &out.split_off(start) }, out),
        }
    }

    /// Adds a row's cell.
    #[inline]
    pub fn push(&self, row: usize, builder: &mut RowBuilder) -> Result<()> {
        builder.push_found(|out| self.write(row, out))
    }

    /// The first `len` values as rows of one cell.
    pub fn to_rows(&self, len: usize) -> Result<ArrayRef> {
        let (mut rows, mut builder) = (RowsBuilder::default(), RowBuilder::default());
        for row in 0..len {
            self.push(row, &mut builder)?;
            rows.push(builder.finish().as_bytes());
        }
        Ok(rows.finish())
    }
}

fn enclose<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>) -> Result<()>,
) -> Result<Kind> {
    out.push(open);
    for (i, item) in items.into_iter().enumerate() {
        out.extend((i > 0).then_some(b','));
        write(item, out)?;
    }
    out.push(close);
    Ok(Kind::Json)
}

/// What is not JSON stays text, and line breaks between tokens would end a line of JSON Lines.
fn json_text(text: &[u8], out: &mut Vec<u8>) -> Result<Kind> {
    let text = text.trim_ascii();
    if serde_json::from_slice::<serde::de::IgnoredAny>(text).is_err() {
        out.extend_from_slice(text);
        return Ok(Kind::Text);
    }
    if text.starts_with(b"[") || text.starts_with(b"{") {
        out.extend(text.iter().filter(|byte| !b"\r\n".contains(byte)));
        return Ok(Kind::Json);
    }
    let mut scalar = RowBuilder::default();
    json::push_value(&mut scalar, check_utf8(text, &mut 0)?)?;
    let cell = scalar.finish().cell(0);
    out.extend_from_slice(cell.text);
    Ok(cell.kind)
}

fn double(number: f64, out: &mut Vec<u8>) {
    if number.abs() < 1e-4 {
        _ = write!(out, "{number:?}");
    } else {
        out.extend_from_slice(ryu::Buffer::new().format_finite(number).as_bytes());
    }
}

/// The shortest form that reads back as `number`, with an exponent where JavaScript would use one.
fn computed(number: f64, out: &mut Vec<u8>) {
    match number.abs() {
        1e-4..1e16 => out.extend_from_slice(ryu::Buffer::new().format_finite(number).trim_end_matches(".0").as_bytes()),
        0.0 | 1e-7..1e21 => _ = write!(out, "{}", number + 0.0),
        _ => _ = write!(out, "{number:e}"),
    }
}

#[inline(always)]
fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

/// The calendar ends some 262,000 years either way. What lies beyond stands for infinity, as in PostgreSQL and DuckDB.
/// Returns whether it was a date.
#[inline]
fn date(days: i64, out: &mut Vec<u8>) -> bool {
    let Some(date) = i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days) else {
        out.extend_from_slice(if days < 0 { b"-infinity" } else { b"infinity" });
        return false;
    };
    if let year @ 0..=9999 = date.year() {
        let [[a, b], [c, d], [e, f], [g, h]] =
            [year as u32 / 100, year as u32 % 100, date.month(), date.day()].map(two_digits);
        out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    } else {
        _ = write!(out, "{date}");
    }
    true
}

fn time(nanoseconds: i64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (nanoseconds.div_euclid(SECOND) as u32, nanoseconds.rem_euclid(SECOND));
    let [[a, b], [c, d], [e, f]] = [seconds / 3600 % 100, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    if fraction != 0 {
        let digits = 9 - 3 * (usize::from(fraction % 1000 == 0) + usize::from(fraction % 1_000_000 == 0));
        out.push(b'.');
        out.extend_from_slice(&itoa::Buffer::new().format(SECOND + fraction).as_bytes()[1..=digits]);
    }
}

fn timestamp(value: i64, unit: i64, suffix: &[u8], out: &mut Vec<u8>) {
    let day = 86_400 * SECOND / unit;
    let is_infinite = value.unsigned_abs() >= i64::MAX as u64;
    if date(if is_infinite { value } else { value.div_euclid(day) }, out) {
        out.push(b'T');
        time(value.rem_euclid(day) * unit, out);
        out.extend_from_slice(suffix);
    }
}

fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(
        bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]).map(|half| b"0123456789abcdef"[usize::from(half)]),
    );
}

/// Old writers leave text unmarked.
fn text_or_hex(bytes: &[u8], out: &mut Vec<u8>) {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) if !text.contains(|c: char| c.is_control() && !c.is_whitespace()) => out.extend_from_slice(bytes),
        _ => hex(bytes, out),
    }
}

fn uuid(bytes: &[u8], out: &mut Vec<u8>) {
    for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
        out.extend((group.start > 0).then_some(b'-'));
        hex(&bytes[group], out);
    }
}

/// As an ISO 8601 duration, such as `P14M3DT0.500S`.
fn interval(bytes: &[u8], out: &mut Vec<u8>) {
    let [months, days, milliseconds] = [0, 1, 2].map(|part| u32::from_le_bytes(bytes.as_chunks().0[part]));
    _ = write!(out, "P{months}M{days}DT");
    let has_fraction = milliseconds % 1000 != 0;
    write_decimal(if has_fraction { milliseconds } else { milliseconds / 1000 }, 3 * usize::from(has_fraction), out);
    out.push(b'S');
}
