//! The value in a test, read as its column's type.

use std::cmp::Ordering;

use arrow_schema::DataType;
use brimful::batch::value::{Date, DateOrder, Digits, infinity, short_decimal, time_of_day};
use brimful::batch::{Class, ValueType};
use brimful::table::Cell;
use brimful::{Error, Key, Result};
use bstr::ByteSlice;

use super::amount::without_unit;
use super::dates::Dates;
use super::notation::reads_two_ways;
use super::{Field, Order, key_of_infinity};

#[derive(Clone)]
pub enum Literal {
    /// For typed integers, decimals and times: the greatest in their units that is no greater, and whether it is equal.
    Units {
        floor: i128,
        is_exact: bool,
    },
    Float(f64),
    /// For cells: the key of a number, and its units and decimals if it is short.
    Number(Vec<u8>, Option<(i64, u8)>),
    /// Nanoseconds since 1970, doubled, so that there is room for a bound between two.
    Instant(i128),
    Text(Vec<u8>),
}

/// What is between the quotes that start and end `text`, if there are such.
pub fn unquote(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

/// An instant as [`Literal::Instant`] has it. In an ordering, `2024` and `2024-06` stand just before their first day.
fn instant(text: &str, order: DateOrder, is_ordering: bool) -> Option<i128> {
    let read =
        |text: &str| Date::parse(text.as_bytes(), order).filter(|date| order != DateOrder::Ymd || date.is_year_first);
    let rest = "0000-01-01".get(text.len()..).filter(|_| is_ordering && [4, 7].contains(&text.len()));
    let period = || Some(2 * read(&format!("{text}{}", rest?))?.nanoseconds() - 1);
    read(text).map(|date| 2 * date.nanoseconds()).or_else(period)
}

/// A decimal number as programs write it.
fn number(text: &str) -> Option<Digits<'_>> {
    Digits::parse(text.as_bytes(), b'.').filter(|number| !number.is_grouped)
}

/// The milliseconds of an ISO 8601 duration such as `P1M2DT3.5S`, with months of thirty days.
fn duration(text: &str) -> Option<i128> {
    const DAY: i128 = 86_400_000;
    let (days, time) = text.strip_prefix('P').map(|rest| rest.split_once('T').unwrap_or((rest, "")))?;
    let sum = |text: &str, units: &[(char, i128)]| {
        let part = |part: &str| {
            let (count, unit) = units.iter().find_map(|&(mark, unit)| Some((part.strip_suffix(mark)?, unit)))?;
            number(count)?.floor(3).0.checked_mul(unit / 1000)
        };
        text.split_inclusive(char::is_alphabetic).try_fold(0i128, |sum, text| sum.checked_add(part(text)?))
    };
    let days = sum(days, &[('Y', 360 * DAY), ('M', 30 * DAY), ('W', 7 * DAY), ('D', DAY)])?;
    days.checked_add(sum(time, &[('H', 3_600_000), ('M', 60_000), ('S', 1000)])?)
}

/// A UUID in the spelling that its column has.
fn uuid(text: &str) -> Option<Vec<u8>> {
    let mut digits = text.trim_matches(['{', '}']).replace('-', "").to_ascii_lowercase().into_bytes();
    (digits.len() == 32 && digits.iter().all(u8::is_ascii_hexdigit)).then_some(())?;
    [20, 16, 12, 8].into_iter().for_each(|at| digits.insert(at, b'-'));
    Some(digits)
}

impl Literal {
    /// `text` as a typed column's value, or else an example of one.
    fn typed(text: &str, own: &ValueType, dates: DateOrder, is_ordering: bool) -> Result<Self, &'static str> {
        let units =
            |value: i128, unit: i128| Self::Units { floor: value.div_euclid(unit), is_exact: value % unit == 0 };
        match own.class() {
            Class::Boolean => {
                let value = ["false", "true"].iter().position(|word| word.eq_ignore_ascii_case(text));
                value.map(|value| units(value as i128, 1)).ok_or("true")
            }
            Class::Exact(scale) => number(text)
                .map(|it| it.floor(scale.into()))
                .map(|(floor, is_exact)| Self::Units { floor, is_exact })
                .ok_or("1234.5"),
            Class::Instant(unit) => {
                instant(text, dates, is_ordering).map(|it| units(it, 2 * i128::from(unit))).ok_or("2024-12-31 23:59:00")
            }
            Class::Time(unit) => time_of_day(text.as_bytes()).map(|it| units(it, unit.into())).ok_or("23:59:00"),
            Class::Interval => duration(text).map(|it| units(it, 1)).ok_or("P1M2DT3S"),
            _ => {
                let word = infinity(text.as_bytes())
                    .or((!is_ordering && text.eq_ignore_ascii_case("nan")).then_some(f64::NAN));
                let double = number(text).map(|it| it.to_double()).or(word).ok_or("1234.5")?;
                // The column's 0.1 is the nearest that its width has, and so must the literal's be.
                Ok(Self::Float(if *own.array_type() == DataType::Float64 { double } else { (double as f32).into() }))
            }
        }
    }

    /// Reads the value of a test on `field`. In quotes, it is text to a column of cells.
    pub fn new(field: &Field, text: &str, is_ordering: bool) -> Result<Self> {
        let quoted = unquote(text);
        let value = quoted.unwrap_or(text);
        let refusal = |kind: &dyn std::fmt::Display, remedy: &str| {
            Error::setting(format!("column {:?} is {kind}, and {value:?} is not; {remedy}", field.name()))
        };
        if let Some(own) = field.column().value_type().filter(|_| field.is_numeric()) {
            let typed = Self::typed(value, own, field.modifiers.dates.unwrap_or(DateOrder::Ymd), is_ordering);
            return typed.map_err(|example| refusal(own, &format!("write it like {example}")));
        }
        if let Some(own) = field.column().value_type().filter(|own| own.is_uuid() && !field.modifiers.as_text) {
            return uuid(value).map(Self::Text).ok_or_else(|| refusal(own, "write its 32 hexadecimal digits"));
        }
        let is_text = field.modifiers.as_text || value.is_empty();
        let as_text = format!("compare as text with {}:text", field.name());
        let found = field.found_dates.filter(|_| is_ordering || quoted.is_none());
        if let Some(order) = field.modifiers.dates.or(found).filter(|_| !is_text) {
            match instant(value, order, is_ordering) {
                Some(instant) => return Ok(Self::Instant(instant)),
                None if field.modifiers.dates.is_none()
                    && !is_ordering
                    && Date::parse(value.as_bytes(), DateOrder::Dmy)
                        .or(Date::parse(value.as_bytes(), DateOrder::Mdy))
                        .is_none() => {}
                None => return Err(refusal(&"a date", &format!("write it like 2024-12-31, or {as_text}"))),
            }
        }
        if quoted.is_none() && !is_text {
            if let Some(number) = Self::for_cells(field, value)? {
                return Ok(number);
            }
            let is_arithmetic = value.contains(['+', '*', '_']) && value.ends_with(|c: char| c.is_ascii_digit());
            let holds_numbers = field.shows_values && field.dates == Dates::None;
            if holds_numbers && (is_ordering && field.notation.is_numeric || is_arithmetic && !field.shows_text) {
                return Err(refusal(&"a number", "write a plain number, or put text in quotes"));
            }
        }
        if is_ordering && field.dates != Dates::None {
            field.check_order()?;
        }
        Ok(Self::Text(if field.modifiers.any_case { value.as_bytes().to_lowercase() } else { value.into() }))
    }

    /// `text` as a number, in the column's notation if it is none in the usual one.
    fn for_cells(field: &Field, text: &str) -> Result<Option<Self>> {
        if let Some(infinity) = infinity(text.as_bytes()).filter(|_| field.shows_values) {
            return Ok(Some(Self::Number(vec![key_of_infinity(infinity)], None)));
        }
        let amount = without_unit(text.as_bytes()).filter(|_| field.notation.has_units);
        let (is_negative, bytes) = amount.unwrap_or((false, text.as_bytes()));
        let usual = Digits::parse(bytes, b'.').filter(|number| !number.is_grouped);
        let Some(mut number) = usual.or_else(|| Digits::parse(bytes, field.notation.mark)) else { return Ok(None) };
        field.check_numbers()?;
        if field.notation.mark == b',' && text.contains('.') && reads_two_ways(bytes) {
            let [whole, decimal] = ["", ","].map(|mark| text.replace('.', mark));
            return Err(Error::setting(format!("{text:?} reads two ways here; write {whole} or {decimal}")));
        }
        number.negative ^= is_negative;
        let mut plain = Vec::new();
        number.write_json(&mut plain);
        Ok(Some(Self::Number(number.key_bytes(&mut Vec::new()).into(), short_decimal(&plain, b'.'))))
    }

    /// How a cell that is not missing compares with this. A number or a date compares only with its like.
    #[inline]
    pub fn compare(&self, field: &Field, cell: Cell<'_>, scratch: &mut Vec<u8>) -> Result<Option<Ordering>> {
        Ok(match self {
            Self::Text(text) if field.modifiers.any_case => Some(cell.text.to_lowercase().cmp(text)),
            Self::Text(text) => Some(cell.text.cmp(text)),
            _ => match (self, field.order_of(cell)?) {
                (Self::Number(key, _), Order::Number(number)) => Some(number.key_bytes(scratch).cmp(key)),
                (Self::Number(key, _), Order::Infinity(infinity)) => Some([key_of_infinity(infinity)][..].cmp(key)),
                (Self::Instant(doubled), Order::Date((seconds, nanoseconds))) => {
                    Some((2 * (i128::from(seconds) * 1_000_000_000 + i128::from(nanoseconds))).cmp(doubled))
                }
                _ => None,
            },
        })
    }
}
