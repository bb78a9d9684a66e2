//! Cells to typed values.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BinaryViewArray};
use arrow_data::MAX_INLINE_VIEW_LEN;
use arrow_schema::{DataType, Field, TimeUnit};
use brimful_memory::{Error, Result};

use super::{Date, DateOrder, Digits, POWERS, infinity, short_double};
use crate::types::{JSON, with_extension};
use crate::{ArrayBuilder, Batch, Cell, Cells, Column, FormatError, Kind, RowBuilder, ValueType};
use crate::{Class, arrow_error};
use crate::{check_utf8, is_missing_word, json};

/// A type that cells can be read as.
///
/// ```
/// use brimful_formats::value::CellType;
///
/// assert_eq!("decimal(12,2)".parse::<CellType>()?, CellType::Decimal { precision: 12, scale: 2 });
/// # Ok::<(), brimful_memory::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the names are Arrow's")]
pub enum CellType {
    Text,
    Boolean,
    Integer,
    Decimal { precision: u8, scale: i8 },
    Double,
    Date(DateOrder),
    Timestamp { order: DateOrder, unit: TimeUnit, is_utc: bool },
    Json,
}

/// How the cells of one column are written.
#[derive(Clone, Debug, Default)]
pub struct CellRules {
    /// Whether they are from delimited text, where a number looks like any other text and an empty cell is missing.
    pub is_text: bool,
    /// The decimal mark of such text. Without one, only whole numbers are read.
    pub mark: Option<u8>,
    /// Whether text may be a date, `NaN` or an infinity.
    pub reads_words: bool,
    /// Further cells that are missing.
    pub nulls: Arc<[String]>,
}

impl CellRules {
    /// The rules for delimited text.
    pub fn of_text(mark: Option<u8>) -> Self {
        Self { is_text: true, mark, reads_words: true, nulls: Arc::default() }
    }

    /// Whether a cell holds no value.
    #[inline(always)]
    pub fn is_missing(&self, cell: Cell<'_>) -> bool {
        if cell.text.is_empty() {
            return self.is_text || cell.kind != Kind::Text;
        }
        crate::is_listed(&self.nulls, cell.text)
    }

    /// The number that a cell holds, if any.
    #[inline]
    pub fn digits<'a>(&self, cell: Cell<'a>) -> Option<Digits<'a>> {
        match (cell.kind, self.mark) {
            (Kind::Number, _) => Digits::parse(cell.text, b'.'),
            (Kind::Text, Some(mark)) => Digits::parse(cell.text, mark),
            (Kind::Text, None) if self.is_text && !cell.text.contains(&b'.') && !cell.text.contains(&b',') => {
                Digits::parse(cell.text, b'.')
            }
            _ => None,
        }
    }
}

pub(super) fn boolean(text: &[u8]) -> Option<bool> {
    [&b"false"[..], b"true"].iter().position(|word| word.eq_ignore_ascii_case(text.trim_ascii())).map(|i| i == 1)
}

/// A cell in units of ten to the power of minus `scale`, if that is exact.
#[inline(always)]
fn scaled(cell: Cell<'_>, short: Option<(i64, u8)>, scale: i8, rules: &CellRules) -> Option<i128> {
    match short.and_then(|(units, decimals)| Some((units, u32::try_from(i32::from(scale) - i32::from(decimals)).ok()?)))
    {
        Some((units, zeros @ ..=18)) => Some(i128::from(units) * i128::from(10i64.pow(zeros))),
        _ => rules.digits(cell).map(|number| number.floor(scale.into())).filter(|(_, exact)| *exact).map(|it| it.0),
    }
}

/// Adds cells for as long as they are empty, or short numbers that fit. Returns the first row that is not such.
#[inline(never)]
fn push_usual_numbers(
    array: &mut ArrayBuilder,
    cells: Cells<'_>,
    mut rows: Range<usize>,
    (scale, precision): (usize, usize),
    mark: u8,
) -> usize {
    let scaled = |row: usize| {
        let (units, decimals, _) = cells.quick_decimal(row, mark)?;
        let zeros = scale.checked_sub(decimals.into()).filter(|&zeros| zeros <= precision)?;
        (units.unsigned_abs() < POWERS[precision - zeros] as u64).then(|| units * POWERS[zeros] as i64)
    };
    let mut push = |row: usize| {
        match cells.text_and_rest(row)? {
            (rest, 0) => array.push_first(rest, None),
            _ => array.push_bits(scaled(row)?.into()),
        }
        Some(())
    };
    rows.find(|&row| push(row).is_none()).unwrap_or(rows.end)
}

/// The same for cells of short rows, which are missing if they are empty.
#[inline(never)]
fn push_usual_texts(array: &mut ArrayBuilder, cells: Cells<'_>, mut rows: Range<usize>) -> usize {
    let mut push = |(bytes, len): (&[u8], usize)| array.push_first(bytes, (len > 0).then_some(len));
    rows.find(|&row| cells.text_and_rest(row).map(&mut push).is_none()).unwrap_or(rows.end)
}

/// Whether all strings of an array are ASCII, which is found without a look at each.
fn is_ascii(strings: &BinaryViewArray) -> bool {
    const TEXT_OF_A_VIEW: u128 = (u128::MAX / 0xFF * 0x80) << 32;
    let inline =
        strings.views().iter().fold(0, |all, &view| all | if view as u32 <= MAX_INLINE_VIEW_LEN { view } else { 0 });
    inline & TEXT_OF_A_VIEW == 0 && strings.data_buffers().iter().all(|buffer| buffer.is_ascii())
}

impl CellType {
    /// A column of this type.
    pub fn column(self, name: &str) -> Column {
        let data_type = match self {
            Self::Text | Self::Json => DataType::Utf8,
            Self::Boolean => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Decimal { precision, scale } => DataType::Decimal128(precision, scale),
            Self::Double => DataType::Float64,
            Self::Date(_) => DataType::Date32,
            Self::Timestamp { unit, is_utc, .. } => DataType::Timestamp(unit, is_utc.then(|| "UTC".into())),
        };
        let field = Field::new(name, data_type, true);
        Column::of_field(&if self == Self::Json { with_extension(field, JSON) } else { field })
    }

    /// Reads a column of a batch. `column` is what [`CellType::column`] gave.
    pub fn parse(self, batch: &Batch, cells: Cells<'_>, column: &Column, rules: &CellRules) -> Result<ArrayRef> {
        let value_type: &ValueType = column.value_type().expect("the column is of this type");
        let mut array = ArrayBuilder::new(value_type, batch.len)?;
        let is_plain = rules.is_text && rules.nulls.is_empty();
        let mut scratch = Vec::new();
        let is_number = matches!(self, Self::Integer | Self::Decimal { .. } | Self::Double);
        let short_scale = match self {
            Self::Integer => Some((0, 18)),
            Self::Decimal { precision, scale } => Some((scale as usize, usize::from(precision).min(18))),
            _ => None,
        };
        let quick = short_scale.zip(rules.mark.filter(|_| is_plain));
        let mut push = |array: &mut ArrayBuilder, row: usize| {
            let cell = cells.get(row);
            if rules.is_missing(cell) {
                array.push(None);
            } else if matches!(self, Self::Text | Self::Json) {
                scratch.clear();
                if self == Self::Json {
                    json::write_value(cell, &mut scratch)?;
                }
                array.push(Some(if self == Self::Json { &scratch } else { cell.text }));
            } else {
                let mark = if cell.kind == Kind::Number { Some(b'.') } else { rules.mark };
                let short = mark.filter(|_| is_number).and_then(|mark| cells.decimal(row, mark));
                match self.bits(cell, short, rules) {
                    Some(bits) => array.push_bits(bits),
                    None if is_missing_word(cell.text) || cell.text.trim_ascii().is_empty() => array.push(None),
                    None => return Err(self.refusal(cell, column)),
                }
            }
            Ok(())
        };
        let mut row = 0;
        while row < batch.len {
            row = match quick {
                Some((scale, mark)) => push_usual_numbers(&mut array, cells, row..batch.len, scale, mark),
                None if self == Self::Text && is_plain => push_usual_texts(&mut array, cells, row..batch.len),
                None => row,
            };
            if row < batch.len {
                push(&mut array, row).inspect_err(|_| batch.blame(row))?;
                row += 1;
            }
        }
        let array = array.finish()?;
        if matches!(self, Self::Text | Self::Json) && !is_ascii(array.as_binary_view()) {
            // Words and lines may hold any bytes, and a string may not.
            let strings = array.as_binary_view();
            batch.each_row(|row| match strings.value(row) {
                text if text.is_ascii() => Ok(()),
                text => check_utf8(text, &mut 0).map(drop),
            })?;
        }
        Ok(array)
    }

    /// The bits of a value of fixed width. `short` is the cell as units and decimals, if it is a usual number.
    #[inline(always)]
    fn bits(self, cell: Cell<'_>, short: Option<(i64, u8)>, rules: &CellRules) -> Option<i128> {
        let within = |bits: i128, bound: i128| (-bound..bound).contains(&bits).then_some(bits);
        let instant = |order: DateOrder, unit: i128| {
            let nanoseconds = Date::parse(cell.text, order)?.nanoseconds();
            (nanoseconds % unit == 0).then_some(nanoseconds / unit)
        };
        match self {
            Self::Integer => within(scaled(cell, short, 0, rules)?, 1 << 63),
            Self::Decimal { precision, scale } => scaled(cell, short, scale, rules)
                .filter(|units| units.unsigned_abs() < POWERS[usize::from(precision)] as u128),
            Self::Double => {
                let short =
                    short.filter(|&(units, _)| units != 0).and_then(|(units, places)| short_double(units, places));
                let word =
                    || infinity(cell.text).or(cell.text.trim_ascii().eq_ignore_ascii_case(b"nan").then_some(f64::NAN));
                let double = short.or_else(|| rules.digits(cell).map(|number| number.to_double())).or_else(word)?;
                Some(double.to_bits().into())
            }
            Self::Boolean => boolean(cell.text).map(i128::from),
            Self::Date(order) => {
                let (seconds, nanoseconds) = Date::parse(cell.text, order)?.instant;
                (seconds % 86_400 == 0 && nanoseconds == 0).then_some((seconds / 86_400).into())
            }
            Self::Timestamp { order, unit, .. } => {
                within(instant(order, ValueType::nanoseconds(unit).into())?, 1 << 63)
            }
            Self::Text | Self::Json => None,
        }
    }

    #[cold]
    fn refusal(self, cell: Cell<'_>, column: &Column) -> Error {
        let is_number = cell.kind == Kind::Number;
        let cell = String::from_utf8_lossy(cell.text).chars().take(60).collect();
        if is_number && matches!(self, Self::Decimal { precision: 38, .. }) {
            let name = &column.name;
            return Error::data(format!(
                "column {name:?} holds {cell}, which is too long for a {self}; write it as text"
            ));
        }
        FormatError::NotOfType { column: column.name.clone(), cell, expected: self.to_string() }.into()
    }

    /// Adds a cell of a column that was surveyed to be of this type, as the JSON value that it is.
    #[inline]
    pub fn push_json(self, cell: Cell<'_>, rules: &CellRules, row: &mut RowBuilder) {
        match self {
            _ if cell.kind != Kind::Absent && rules.is_missing(cell) => row.push(Cell::NULL),
            Self::Integer | Self::Decimal { .. } | Self::Double if let Some(number) = rules.digits(cell) => {
                row.push_with(Kind::Number, |out| number.write_json(out));
            }
            Self::Boolean if let Some(value) = boolean(cell.text) => {
                row.push(Cell { kind: Kind::Json, text: if value { b"true" } else { b"false" } });
            }
            _ => row.push(cell),
        }
    }
}

impl FromStr for CellType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let name = text.trim().to_ascii_lowercase();
        let (kind, order) = match name.split_once(' ') {
            Some((kind, "dmy")) => (kind, DateOrder::Dmy),
            Some((kind, "mdy")) => (kind, DateOrder::Mdy),
            _ => (&*name, DateOrder::Ymd),
        };
        let decimal = || {
            let (precision, scale) = kind.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale): (u8, u8) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=38).contains(&precision) && scale <= precision)
                .then_some(Self::Decimal { precision, scale: scale as i8 })
        };
        let unit = TimeUnit::Microsecond;
        Ok(match kind {
            "text" | "string" => Self::Text,
            "boolean" | "bool" => Self::Boolean,
            "integer" | "int" | "bigint" => Self::Integer,
            "double" | "float" => Self::Double,
            "date" => Self::Date(order),
            "timestamp" | "timestamptz" => Self::Timestamp { order, unit, is_utc: kind == "timestamptz" },
            _ => decimal().ok_or_else(|| {
                let names = "text, boolean, integer, decimal(P,S), double, date, timestamp or timestamptz";
                Error::setting(format!("{text:?} is no type; use {names}"))
            })?,
        })
    }
}

impl fmt::Display for CellType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Date(_) => f.write_str("date"),
            Self::Timestamp { .. } => f.write_str("timestamp"),
            other => f.write_str(&format!("{other:?}").to_ascii_lowercase()),
        }
    }
}

impl ValueType {
    /// Reads back the cells of a batch that a [`Spelling::reversible`](crate::Spelling::reversible) made.
    pub fn read_spellings(&self, batch: &Batch, cells: Cells<'_>) -> Result<ArrayRef> {
        if let Some(strings) =
            [(Class::Text, CellType::Text), (Class::Json, CellType::Json)].iter().find(|it| it.0 == self.class())
        {
            return strings.1.parse(batch, cells, &strings.1.column(""), &Default::default());
        }
        let mut values = Vec::new();
        for row in 0..batch.len {
            json::write_value(cells.get(row), &mut values)?;
            values.push(b'\n');
        }
        let reader = arrow_json::ReaderBuilder::new_with_field(self.field().clone()).with_batch_size(batch.len);
        let read = reader.build(&values[..]).and_then(|mut reader| reader.next().transpose()).map_err(arrow_error)?;
        Ok(read.map_or_else(|| self.nulls(0), |read| read.column(0).clone()))
    }
}
