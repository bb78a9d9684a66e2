//! The usual spelling of typed values, as cells and as JSON.

use std::io::Write;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray, FixedSizeBinaryArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_cast::display::ArrayFormatter;
use arrow_schema::{DataType, Field};
use brimful_memory::Result;

use super::build::INLINE;
use crate::scalar::spell::{computed, date, double, hex, interval, text_or_hex, time, timestamp, uuid};
use crate::scalar::write_decimal;
use crate::types::{COMPUTED, INTERVAL, JSON, UUID};
use crate::{Cell, Kind, Numbers, RowBuilder, RowsBuilder, ValueType, arrow_error, check_utf8, json};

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
    #[inline(always)]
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

    /// A row's text with zeros after it, and its length, if it is a string that its view holds.
    #[inline(always)]
    pub(crate) fn short_text(&self, row: usize) -> Option<([u8; 16], usize)> {
        let Form::Text(strings) = &self.form else { return None };
        let view = strings.views()[row];
        let len = view as u32 as usize;
        (len <= INLINE && strings.is_valid(row)).then(|| ((view >> 32).to_le_bytes(), len))
    }

    #[inline(never)]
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
