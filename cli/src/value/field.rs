//! A column with the rules for reading it: its order, its equality, and its numbers.

use std::cmp::Ordering;
use std::sync::Arc;

use brimful::table::{Cell, Column, Kind, Row, is_missing_word};
use brimful::{Compact, Error, Key, Result};
use bstr::ByteSlice;

use super::date::{Date, DateOrder, Dates};
use super::notation::{Notation, reads_two_ways};
use super::{Conventions, Digits};

/// What may follow a column's name.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Modifiers {
    pub descending: bool,
    pub as_text: bool,
    pub as_number: bool,
    pub any_case: bool,
    /// Whether equal values that are spelt differently, as `7` and `007`, order by their spelling.
    pub by_spelling: bool,
    pub dates: Option<DateOrder>,
}

impl Modifiers {
    pub const NAMES: &str = "desc, asc, text, num, nocase, dmy, mdy and ymd";

    /// Returns whether `name` is one.
    pub fn add(&mut self, name: &str) -> bool {
        match &*name.trim().to_ascii_lowercase() {
            "asc" => {}
            "desc" => self.descending = true,
            "text" => self.as_text = true,
            "num" => self.as_number = true,
            "nocase" => self.any_case = true,
            "dmy" => self.dates = Some(DateOrder::Dmy),
            "mdy" => self.dates = Some(DateOrder::Mdy),
            "ymd" => self.dates = Some(DateOrder::Ymd),
            _ => return false,
        }
        true
    }
}

#[derive(Clone)]
pub struct Field {
    pub index: usize,
    pub column: Column,
    pub modifiers: Modifiers,
    conventions: Arc<Conventions>,
    notation: Notation,
    dates: Dates,
    /// An order for dates that nobody asked for, under which other cells are text and no error.
    found_dates: Option<DateOrder>,
    /// Whether the first cell that is not missing is a number.
    pub starts_with_number: Option<bool>,
    /// Whether any of the first cells is a number of JSON or Parquet.
    pub has_typed_numbers: bool,
}

/// A cell as it orders: numbers and dates, then text, then missing cells.
pub enum Order<'a> {
    Number(Digits<'a>),
    Date((i64, u32)),
    Text(&'a [u8]),
    Missing,
}

/// The value in a `--where`.
#[derive(Clone)]
pub enum Literal {
    /// The key of a number or a date.
    Value(Vec<u8>),
    Text(Vec<u8>),
}

impl Field {
    pub fn new(
        index: usize,
        column: Column,
        modifiers: Modifiers,
        first_cells: &[Cell<'_>],
        conventions: &Arc<Conventions>,
    ) -> Self {
        let cells = || first_cells.iter().copied();
        let filled = || cells().filter(|cell| !conventions.is_missing(cell.text) && !is_missing_word(cell.text));
        let dates = Dates::of(&Vec::from_iter(filled().map(|cell| cell.text)));
        let found_dates = (dates == Dates::YearFirst).then_some(DateOrder::Ymd);
        let (notation, conventions) = (Notation::new(cells(), conventions), conventions.clone());
        let mut field = Self {
            index,
            column,
            modifiers,
            conventions: conventions.clone(),
            notation,
            dates,
            found_dates,
            starts_with_number: None,
            has_typed_numbers: cells().any(|cell| cell.kind == Kind::Number),
        };
        field.starts_with_number = filled().next().map(|cell| matches!(field.order_of(cell), Ok(Order::Number(_))));
        field
    }

    /// Fails if the first rows hold numbers that read two ways.
    pub fn check_numbers(&self) -> Result<()> {
        self.notation.check(&self.column.name)
    }

    /// Fails if the first rows cannot be put in order without a guess.
    pub fn check_order(&self) -> Result<()> {
        if self.modifiers.as_text || self.modifiers.dates.is_some() {
            return Ok(());
        }
        let Dates::Other(example, fitting) = &self.dates else { return self.check_numbers() };
        let name = &self.column.name;
        let remedy = match fitting[..] {
            [DateOrder::Dmy] => format!("{name}:dmy"),
            [DateOrder::Mdy] => format!("{name}:mdy"),
            _ => format!("{name}:dmy if the day is first, {name}:mdy if the month is,"),
        };
        Err(Error::data(format!(
            "column {name:?} holds dates such as {example:?}; write {remedy} to order by date, or {name}:text"
        )))
    }

    /// Settles an order that the user did not ask for and that is worth no stop. Returns what is left to say.
    pub fn settle_order(&mut self) -> Option<String> {
        let doubt = self.check_order().err();
        match &self.dates {
            Dates::Other(_, fitting) if let [only] = fitting[..] => self.found_dates = Some(only),
            _ if doubt.is_some() => {
                self.modifiers.as_text = true;
                return doubt.map(|doubt| format!("the groups are ordered as text, since {doubt}"));
            }
            _ => {}
        }
        None
    }

    #[inline(always)]
    pub fn cell<'a>(&self, row: &'a Row) -> Option<Cell<'a>> {
        Some(row.cell(self.index)).filter(|cell| !self.conventions.is_missing(cell.text))
    }

    /// The decimal mark of all cells, if they have the same and none that looks like a number is missing.
    pub fn sole_mark(&self) -> Option<u8> {
        let mark = self.notation.mark;
        ((self.column.is_text || mark == b'.') && !self.conventions.has_nulls()).then_some(mark)
    }

    /// The decimal mark of a cell.
    #[inline(always)]
    pub fn mark(&self, cell: Cell<'_>) -> u8 {
        if cell.kind == Kind::Number { b'.' } else { self.notation.mark }
    }

    #[inline(always)]
    fn digits<'a>(&self, cell: Cell<'a>) -> Result<Option<Digits<'a>>> {
        match cell.kind {
            Kind::Text => self.notation.read(cell.text, &self.column.name),
            Kind::Number => Ok(Digits::parse(cell.text, b'.')),
            _ => Ok(None),
        }
    }

    /// The number for an aggregate, unless it is missing. Other text is an error.
    pub fn number<'a>(&self, row: &'a Row) -> Result<Option<Digits<'a>>> {
        let Some(cell) = self.cell(row) else { return Ok(None) };
        match self.digits(cell)? {
            None if !is_missing_word(cell.text) && !cell.text.trim_ascii().is_empty() => {
                Err(self.unfit(cell, "which is no number; if it means that there is none, list it in --null"))
            }
            number => Ok(number),
        }
    }

    #[cold]
    pub fn unfit(&self, cell: Cell<'_>, why: &str) -> Error {
        let shown = String::from_iter(cell.text.chars().take(60));
        Error::data(format!("column {:?} holds {shown:?}, {why}", self.column.name))
    }

    #[inline(always)]
    pub fn order_of<'a>(&self, cell: Cell<'a>) -> Result<Order<'a>> {
        if self.modifiers.as_text {
            return Ok(Order::Text(cell.text));
        }
        if self.conventions.is_missing(cell.text) {
            return Ok(Order::Missing);
        }
        if let Some(order) = self.modifiers.dates.or(self.found_dates) {
            return match Date::parse(cell.text, order) {
                Some(date) => Ok(Order::Date(date.instant)),
                None if self.modifiers.dates.is_none() || is_missing_word(cell.text) => Ok(Order::Text(cell.text)),
                None => {
                    Err(self.unfit(cell, "which is no date in that order; check :dmy and :mdy, or list it in --null"))
                }
            };
        }
        Ok(self.digits(cell)?.map_or(Order::Text(cell.text), Order::Number))
    }

    /// Appends the bytes by which `order` sorts. Descending flips all but the first, which is the class.
    #[inline(always)]
    pub fn write_order(&self, order: &Order<'_>, out: &mut Vec<u8>) {
        let start = out.len() + 1;
        match *order {
            Order::Number(number) => (0u8, number).write_key(out, false),
            Order::Date(instant) => (0u8, instant).write_key(out, false),
            Order::Text(text) if self.modifiers.any_case => (1u8, text.to_lowercase()).write_key(out, false),
            Order::Text(text) => (1u8, text).write_key(out, false),
            Order::Missing => out.push(2),
        }
        if self.modifiers.descending {
            out[start..].iter_mut().for_each(|byte| *byte = !*byte);
        }
    }

    /// Whether equal keys are equal text, so that a key can be shown as it is.
    pub fn is_exact(&self) -> bool {
        self.column.is_text && !self.modifiers.as_number && !self.modifiers.any_case && self.modifiers.dates.is_none()
    }

    /// Appends bytes that are the same for cells that are equal, after their length unless they are the `last`. Returns
    /// whether the cell is not missing.
    pub fn write_equality(&self, row: &Row, out: &mut Vec<u8>, last: bool) -> Result<bool> {
        let cell = self.cell(row);
        let text = cell.map_or(&[][..], |cell| cell.text);
        if self.is_exact() {
            if !last {
                Compact(text.len() as u64).write_key(out, false);
            }
            out.extend_from_slice(text);
            return Ok(cell.is_some());
        }
        let start = out.len();
        let value = match cell {
            Some(cell) if self.modifiers.dates.is_some() => Some(self.order_of(cell)?),
            Some(cell) if self.modifiers.as_number || cell.kind == Kind::Number && !self.modifiers.as_text => {
                self.digits(cell)?.map(Order::Number)
            }
            _ => None,
        };
        match (value, row.cell(self.index).kind) {
            (Some(Order::Number(number)), _) => (0u8, number).write_key(out, true),
            (Some(Order::Date(instant)), _) => (0u8, instant).write_key(out, true),
            (_, Kind::Null | Kind::Absent) => out.push(2),
            _ if self.modifiers.any_case => (1u8, text.to_lowercase()).write_key(out, true),
            _ => (1u8, text).write_key(out, true),
        }
        if !last {
            let end = out.len();
            Compact((end - start) as u64).write_key(out, false);
            let prefix = out.len() - end;
            out[start..].rotate_right(prefix);
        }
        Ok(cell.is_some())
    }

    /// Reads the value of a `--where`. In quotes, it is text.
    pub fn literal(&self, text: &str, is_ordering: bool) -> Result<Literal> {
        let quoted = unquote(text);
        let bytes = quoted.unwrap_or(text).as_bytes();
        let mut key = Vec::new();
        if let Some(order) = self.modifiers.dates.or(self.found_dates.filter(|_| is_ordering)) {
            if let Some(date) = Date::parse(bytes, order) {
                date.instant.write_key(&mut key, false);
                return Ok(Literal::Value(key));
            } else if self.modifiers.dates.is_some() && !bytes.is_empty() {
                return Err(Error::setting(format!("{text:?} is no date; write it like 2024-12-31")));
            }
        }
        let number =
            Digits::parse(bytes, b'.').filter(|it| !it.is_grouped).or_else(|| Digits::parse(bytes, self.notation.mark));
        if let Some(number) = number.filter(|_| quoted.is_none() && !self.modifiers.as_text) {
            self.check_numbers()?;
            if self.notation.mark == b',' && text.contains('.') && reads_two_ways(bytes) {
                let [whole, decimal] = ["", ","].map(|mark| text.replace('.', mark));
                return Err(Error::setting(format!("{text:?} reads two ways here; write {whole} or {decimal}")));
            }
            number.write_key(&mut key, false);
            return Ok(Literal::Value(key));
        }
        if is_ordering && self.dates != Dates::None {
            self.check_order()?;
        }
        Ok(Literal::Text(if self.modifiers.any_case { bytes.to_lowercase() } else { bytes.into() }))
    }

    /// How the cell compares with `value`. A number or a date compares only with its like.
    pub fn compare(&self, row: &Row, value: &Literal, scratch: &mut Vec<u8>) -> Result<Option<Ordering>> {
        let text = self.cell(row).map_or(&[][..], |cell| cell.text);
        Ok(match value {
            Literal::Text(value) if self.modifiers.any_case => Some(text.to_lowercase().cmp(value)),
            Literal::Text(value) => Some(text.cmp(value)),
            Literal::Value(key) => match self.order_of(row.cell(self.index))? {
                Order::Number(number) => Some(number.key_bytes(scratch).cmp(key)),
                Order::Date(instant) => Some(instant.key_bytes(scratch).cmp(key)),
                Order::Text(_) | Order::Missing => None,
            },
        })
    }
}

/// The bytes that are the same for rows whose `fields` are equal, and whether none of those is missing.
#[inline(always)]
pub fn equality_key<'a>(fields: &[Field], row: &'a Row, scratch: &'a mut Vec<u8>) -> Result<(&'a [u8], bool)> {
    if let [only] = fields
        && only.is_exact()
    {
        return Ok(only.cell(row).map_or((&[], false), |cell| (cell.text, true)));
    }
    scratch.clear();
    let mut is_whole = true;
    for (i, field) in fields.iter().enumerate() {
        is_whole &= field.write_equality(row, scratch, i + 1 == fields.len())?;
    }
    Ok((scratch, is_whole))
}

/// What is between the quotes that start and end `text`, if there are such.
pub fn unquote(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}
