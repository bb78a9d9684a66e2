//! The types of columns: remembered from a file, or found by a look at all cells.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::{DataType, Field, FieldRef, Schema};
use brimful_memory::Result;

use crate::{Cell, Column, Kind, Row, json, unique_names};

const EXTENSION: &str = "ARROW:extension:name";
const JSON: &str = "arrow.json";
const MOST_DECIMAL_DIGITS: usize = 38;

pub(super) fn holds_json(field: &Field) -> bool {
    field.extension_type_name() == Some(JSON)
}

/// The same type with `change` made to each leaf.
pub(super) fn map_leaves(kind: &DataType, change: &mut dyn FnMut(&DataType) -> DataType) -> DataType {
    let mut inner =
        |field: &FieldRef| Arc::new(Field::clone(field).with_data_type(map_leaves(field.data_type(), change)));
    match kind {
        DataType::List(item) => DataType::List(inner(item)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        leaf => change(leaf),
    }
}

/// What a column's cells have been.
#[derive(Clone, Copy, Default)]
struct Seen {
    text: bool,
    boolean: bool,
    nested: bool,
    number: bool,
    not_integer: bool,
    not_double: bool,
    /// The most digits before the point and after it. An exponent counts as too many.
    whole: usize,
    fraction: usize,
}

impl Seen {
    fn of(cell: Cell<'_>) -> Self {
        let (nothing, text) = (Self::default(), str::from_utf8(cell.text).unwrap_or_default());
        match cell.kind {
            Kind::Null | Kind::Absent => nothing,
            Kind::Text => Self { text: true, ..nothing },
            Kind::Json => {
                Self { boolean: !text.starts_with(['[', '{']), nested: text.starts_with(['[', '{']), ..nothing }
            }
            Kind::Number => {
                let (mantissa, exponent) =
                    text.trim_start_matches('-').split_once(['e', 'E']).map_or((text, false), |it| (it.0, true));
                let (whole, fraction) =
                    mantissa.trim_start_matches('-').split_once('.').unwrap_or((mantissa.trim_start_matches('-'), ""));
                let digits = |text: &str| text.replace(['-', '.'], "").trim_matches('0').to_owned();
                let is_double = |x: f64| {
                    x.is_finite()
                        && (whole.len() + fraction.len() <= 15
                            || format!("{x:e}").split('e').next().map(digits) == Some(digits(mantissa)))
                };
                Self {
                    number: true,
                    not_integer: text.parse::<i64>().is_err(),
                    // Long whole numbers are ids, even where a double happens to hit them.
                    not_double: !text.parse().is_ok_and(is_double)
                        || fraction.is_empty() && !exponent && whole.len() > 15,
                    whole: if exponent { MOST_DECIMAL_DIGITS + 1 } else { whole.len() },
                    fraction: fraction.len(),
                    ..nothing
                }
            }
        }
    }

    fn and(self, other: Self) -> Self {
        Self {
            text: self.text | other.text,
            boolean: self.boolean | other.boolean,
            nested: self.nested | other.nested,
            number: self.number | other.number,
            not_integer: self.not_integer | other.not_integer,
            not_double: self.not_double | other.not_double,
            whole: self.whole.max(other.whole),
            fraction: self.fraction.max(other.fraction),
        }
    }

    /// The narrowest type that loses nothing.
    fn field(self, name: &str) -> Field {
        let kind = match self {
            Self { nested: true, .. } => {
                let metadata = [(EXTENSION, JSON), ("ARROW:extension:metadata", "")]
                    .map(|(key, value)| (key.to_owned(), value.to_owned()));
                return Field::new(name, DataType::Utf8, true).with_metadata(HashMap::from(metadata));
            }
            Self { text: false, number: false, boolean: true, .. } => DataType::Boolean,
            Self { text: true, .. } | Self { boolean: true, .. } | Self { number: false, .. } => DataType::Utf8,
            Self { not_integer: false, .. } => DataType::Int64,
            Self { not_double: false, .. } => DataType::Float64,
            Self { whole, fraction, .. } if whole + fraction <= MOST_DECIMAL_DIGITS => {
                DataType::Decimal128(MOST_DECIMAL_DIGITS as u8, fraction as i8)
            }
            _ => DataType::Utf8,
        };
        Field::new(name, kind, true)
    }
}

/// A look at the cells of the columns that have no type yet: those from JSON, and computed ones.
#[derive(Clone)]
pub struct Survey(Vec<(usize, Seen)>);

impl Survey {
    /// A survey that has seen no row.
    pub fn new(columns: &[Column]) -> Self {
        let untyped = columns.iter().enumerate().filter(|(_, column)| !column.is_text && column.stored.is_none());
        Self(untyped.map(|(i, _)| (i, Seen::default())).collect())
    }

    /// Whether there is anything to look at.
    pub fn is_needed(&self) -> bool {
        !self.0.is_empty()
    }

    /// Looks at a row.
    pub fn add(&mut self, row: &Row) {
        for (column, seen) in &mut self.0 {
            *seen = seen.and(Seen::of(row.cell(*column)));
        }
    }

    /// Adds what another has seen.
    pub fn merge(mut self, other: Self) -> Self {
        self.0.iter_mut().zip(other.0).for_each(|((_, seen), (_, more))| *seen = seen.and(more));
        self
    }
}

/// The types of a file to be written.
pub struct ParquetSchema {
    pub(super) plain: Arc<Schema>,
    pub(super) hinted: Schema,
}

impl ParquetSchema {
    /// Every column may hold nulls, since a join or an aggregate can make them.
    pub fn new(columns: &[Column], survey: &Survey) -> Self {
        let fields = columns.iter().zip(unique_names(columns)).enumerate().map(|(i, (column, name))| {
            let Some(stored) = &column.stored else {
                let seen = survey.0.binary_search_by_key(&i, |(i, _)| *i).map_or(Seen::default(), |at| survey.0[at].1);
                return (seen.field(&name), seen.field(&name));
            };
            [&stored.plain, &stored.hinted].map(|field| field.clone().with_name(&name).with_nullable(true)).into()
        });
        let (plain, hinted): (Vec<Field>, Vec<Field>) = fields.unzip();
        Self { plain: Schema::new(plain).into(), hinted: Schema::new(hinted) }
    }

    /// Appends a row in the form that [`ParquetWriter::write`](super::ParquetWriter::write) takes.
    pub fn render(&self, row: &Row, out: &mut Vec<u8>) -> Result<()> {
        let mut text = Vec::new();
        for (i, field) in self.plain.fields().iter().enumerate() {
            out.push(if i == 0 { b'{' } else { b',' });
            json::write_value(Cell::text(field.name()), out)?;
            out.push(b':');
            match row.cell(i) {
                Cell { kind: Kind::Null | Kind::Absent, .. } => out.extend_from_slice(b"null"),
                cell if *field.data_type() != DataType::Utf8 => json::write_value(cell, out)?,
                cell if holds_json(field) => {
                    text.clear();
                    json::write_value(cell, &mut text)?;
                    json::write_value(Cell::text(&text), out)?;
                }
                cell => json::write_value(Cell::text(cell.text), out)?,
            }
        }
        out.extend_from_slice(b"}\n");
        Ok(())
    }
}
