//! An operand with the rules for reading it.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Float64Type;
use arrow_array::{BooleanArray, Float64Array, Int64Array};
use arrow_schema::DataType;
use brimful::batch::value::{CellRules, DateOrder, Digits};
use brimful::batch::{
    ArrayBuilder, Batches, Class, Numbers, Place, Spelling, ValueType, Values, arrow_error, take_value,
};
use brimful::table::{Cell, Column, Kind, is_missing_word};
use brimful::{Error, Result};

use super::dates::Dates;
use super::{Notation, Order, Sample};
use crate::operand::Operand;

/// What may follow a column's name.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Modifiers {
    pub descending: bool,
    pub as_text: bool,
    pub as_number: bool,
    pub any_case: bool,
    /// Whether equal values that are spelt differently, as `7` and `007`, order by their spelling.
    pub by_spelling: bool,
    pub dates: Option<DateOrder>,
    /// Whether missing values match each other in a join.
    pub nulls_match: bool,
    /// Whether typed values compare as SQL has it: text by its bytes, whatever it spells, and `NaN` above all numbers.
    pub as_stored: bool,
    pub nulls_first: bool,
}

impl Modifiers {
    pub const NAMES: &str = "desc, asc, text, num, nocase, nullsafe, dmy, mdy and ymd";

    /// Returns whether `name` is one.
    pub fn add(&mut self, name: &str) -> bool {
        match &*name.trim().to_ascii_lowercase() {
            "asc" => {}
            "desc" => self.descending = true,
            "text" => self.as_text = true,
            "num" => self.as_number = true,
            "nocase" => self.any_case = true,
            "nullsafe" => self.nulls_match = true,
            "dmy" => self.dates = Some(DateOrder::Dmy),
            "mdy" => self.dates = Some(DateOrder::Mdy),
            "ymd" => self.dates = Some(DateOrder::Ymd),
            _ => return false,
        }
        true
    }

    /// Whether cells with different text can be equal.
    pub fn loosens(&self) -> bool {
        self.as_number || self.any_case || self.dates.is_some()
    }
}

/// What a field is read for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// To be told apart, or to be passed on.
    Equality,
    Order,
    Test,
    Sum,
}

#[derive(Clone)]
pub struct Field {
    pub operand: Operand,
    pub modifiers: Modifiers,
    pub purpose: Purpose,
    /// Whether its typed values are read from their spelling, since what they meet has no type in common with them.
    pub is_spelled: bool,
    pub rules: CellRules,
    pub notation: Notation,
    pub dates: Dates,
    /// An order for dates that nobody asked for, under which other cells are text and no error.
    pub found_dates: Option<DateOrder>,
    /// Whether any of the first cells is a number or a date, and whether any is other text.
    pub shows_values: bool,
    pub shows_text: bool,
    /// Whether it has numbers of JSON or Parquet.
    pub has_typed_numbers: bool,
}

impl Field {
    pub fn of_sample(operand: Operand, modifiers: Modifiers, purpose: Purpose, sample: &Sample) -> Self {
        let nulls = sample.conventions.nulls.clone();
        let rules = CellRules { is_text: operand.column().is_text, nulls, ..CellRules::default() };
        let is_filled =
            |cell: &Cell<'_>| !cell.text.is_empty() && !rules.is_missing(*cell) && !is_missing_word(cell.text);
        let kept = Vec::from_iter(sample.kept_cells().filter(is_filled));
        let dates = Dates::of(&Vec::from_iter(kept.iter().map(|cell| cell.text)));
        let class = operand.column().value_type().map(ValueType::class);
        let mut field = Self {
            modifiers: Modifiers::default(),
            purpose,
            is_spelled: false,
            notation: Notation::new(sample.cells().filter(is_filled), &sample.conventions),
            found_dates: (dates == Dates::YearFirst).then_some(DateOrder::Ymd),
            shows_values: dates != Dates::None,
            shows_text: false,
            has_typed_numbers: sample.cells().any(|cell| cell.kind == Kind::Number)
                || matches!(class, Some(Class::Exact(_) | Class::Float)),
            operand,
            dates,
            rules: rules.clone(),
        };
        for cell in kept {
            let is_text = matches!(field.order_of(cell), Ok(Order::Text(_)));
            field.shows_text |= is_text;
            field.shows_values |= !is_text;
        }
        Self { modifiers, ..field }
    }

    /// A typed column that is read [`as_stored`](Modifiers::as_stored).
    pub fn stored(operand: Operand, purpose: Purpose) -> Self {
        let modifiers = Modifiers { as_stored: true, ..Modifiers::default() };
        let mut field = Self { shows_text: true, ..Self::of_sample(operand, modifiers, purpose, &Sample::default()) };
        field.modifiers.as_text = purpose == Purpose::Order && !field.is_numeric();
        field
    }

    pub fn column(&self) -> &Column {
        self.operand.column()
    }

    pub fn name(&self) -> &str {
        &self.operand.column().name
    }

    pub fn class(&self) -> Option<Class> {
        self.column().value_type().map(ValueType::class)
    }

    /// Whether its purpose is served by its typed values as numbers, and not by cells.
    pub fn is_numeric(&self) -> bool {
        let is_typed = !self.is_spelled && !self.modifiers.as_text && !self.modifiers.any_case;
        match (self.purpose, self.column().value_type()) {
            (Purpose::Sum, Some(own)) => {
                matches!(own.class(), Class::Exact(_)) || *own.array_type() == DataType::Float64
            }
            (_, Some(own)) => {
                is_typed && !matches!(own.class(), Class::Text | Class::Binary | Class::Json | Class::Other)
            }
            (_, None) => false,
        }
    }

    /// Whether its keys are its typed values as they are.
    pub fn is_packed(&self) -> bool {
        let is_plain =
            !self.is_spelled && !self.modifiers.loosens() && self.class().is_some_and(|it| it != Class::Json);
        self.purpose == Purpose::Equality && (self.is_numeric() || is_plain || self.modifiers.as_stored)
    }

    /// Adds to `batches` what its purpose takes of the operand at `place`, and returns where that is.
    pub fn prepare(&self, batches: &mut Batches, place: &Place) -> Place {
        let keeps_all = self.modifiers.as_text && self.purpose == Purpose::Order;
        let place = if keeps_all { place.clone() } else { self.without_listed(batches, place) };
        let Place::Values(array, own) = place.clone() else { return place };
        let integers = || Column::of_type("", DataType::Int64).value_type().cloned().expect("it has a type");
        match (own.class(), self.purpose) {
            // Both zeros are one key, and so are all NaNs.
            (Class::Float, Purpose::Equality) if self.is_packed() => batches.derive_values(own.clone(), move |batch| {
                let Some(Numbers::Float(values)) = Numbers::of(&batch.arrays[array]) else { unreachable!() };
                let doubles = Float64Array::new(values, batch.arrays[array].nulls().cloned());
                own.adopt(
                    &(Arc::new(doubles.unary::<_, Float64Type>(|x| if x.is_nan() { f64::NAN } else { x + 0.0 })) as _),
                )
            }),
            (Class::Interval, Purpose::Order | Purpose::Test) if self.is_numeric() => {
                batches.derive_values(integers(), move |batch| {
                    let intervals = batch.arrays[array].as_fixed_size_binary().iter();
                    Ok(Arc::new(Int64Array::from_iter(intervals.map(|interval| interval.map(milliseconds)))))
                })
            }
            (Class::Text, _) | (Class::Binary, Purpose::Order) => place,
            _ if self.is_numeric() || self.is_packed() => place,
            // The stored form of nested values sorts as they do.
            (_, Purpose::Order) if self.modifiers.as_stored => {
                let binary = Column::of_type("", DataType::Binary).value_type().cloned().expect("it has a type");
                batches.derive_values(binary.clone(), move |batch| {
                    let values = Values::of(&batch.arrays[array])?;
                    let mut stored = ArrayBuilder::new(&binary, batch.len)?;
                    let mut bytes = Vec::new();
                    for row in 0..batch.len {
                        bytes.clear();
                        values.put(row, &mut bytes);
                        stored.push(take_value(&mut &bytes[..]));
                    }
                    stored.finish()
                })
            }
            _ => batches.spelled(&place),
        }
    }

    /// Typed values whose spelling is listed as missing become nulls.
    pub fn without_listed(&self, batches: &mut Batches, place: &Place) -> Place {
        if self.rules.nulls.is_empty() {
            return place.clone();
        }
        let Place::Values(array, own) = place.clone() else { return place.clone() };
        let nulls = self.rules.nulls.clone();
        batches.derive_values(own.clone(), move |batch| {
            let spelling = Spelling::new(&own, &batch.arrays[array])?;
            let mut text = Vec::new();
            let listed = (0..batch.len).map(|row| {
                text.clear();
                spelling.write(row, &mut text).map(|_| brimful::table::is_listed(&nulls, &text))
            });
            let listed = BooleanArray::from(listed.collect::<Result<Vec<bool>>>()?);
            arrow_select::nullif::nullif(&batch.arrays[array], &listed).map_err(arrow_error)
        })
    }

    /// Fails if the first rows hold numbers that read two ways.
    pub fn check_numbers(&self) -> Result<()> {
        self.notation.check(self.name())
    }

    /// Fails if the first rows cannot be put in order without a guess.
    pub fn check_order(&self) -> Result<()> {
        if self.modifiers.as_text || self.modifiers.dates.is_some() {
            return Ok(());
        }
        let Dates::Other(example, fitting) = &self.dates else { return self.check_numbers() };
        let name = self.name();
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

    /// The decimal mark of every cell that looks like a plain number, unless that depends on the cell.
    pub fn sole_mark(&self) -> Option<u8> {
        let mark = self.notation.mark;
        ((self.rules.is_text || mark == b'.') && self.rules.nulls.is_empty()).then_some(mark)
    }

    /// The number in a cell, if it holds one.
    #[inline(always)]
    pub fn digits<'a>(&self, cell: Cell<'a>) -> Result<Option<Digits<'a>>> {
        match cell.kind {
            Kind::Text => self.notation.read(cell.text, self.name()),
            Kind::Number => Ok(Digits::parse(cell.text, b'.')),
            _ => Ok(None),
        }
    }
}

/// The length of one of Parquet's intervals, with months of thirty days as in SQL.
fn milliseconds(interval: &[u8]) -> i64 {
    let [months, days, rest] = [0, 1, 2].map(|part| i64::from(u32::from_le_bytes(interval.as_chunks().0[part])));
    (30 * months + days).saturating_mul(86_400_000).saturating_add(rest)
}
