//! Aggregates that pick one value. A pick is its rank, as `put_value` appends it, and then the value: a cell's text and
//! kind, or the bytes of a typed one. The lowest rank wins, and then the text decides.

use std::cmp::Ordering;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use arrow_array::Array;
use arrow_buffer::NullBuffer;
use brimful::batch::value::short_decimal;
use brimful::batch::{Batch, Cells, Class, Place, Values, put_value, take_value};
use brimful::table::{Cell, Kind, is_missing_word};
use brimful::{Error, Position, Result};

use crate::error::shown;
use crate::ops::assembly::Assembly;
use crate::value::{Field, KeyForm, Order, OrderKeys, compare_short};

/// The first byte of the rank of a least value. Among dates, what is no date comes last.
const NUMBER: u8 = 1;
const DATE: u8 = 2;
const TEXT: u8 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    /// The least in the field's order.
    Least,
    /// That of the first row or of the last, of those where it is not missing.
    First,
    Last,
    /// That of the first row, if a key does not show it.
    Spelling,
}

#[derive(Clone)]
pub struct Pick {
    pub field: Field,
    choice: Choice,
    /// The class of the first value that any task has ranked.
    shown: Arc<AtomicU8>,
}

impl Pick {
    pub fn new(field: Field, choice: Choice) -> Self {
        Self { field, choice, shown: Arc::default() }
    }

    fn has_cells(&self) -> bool {
        self.field.class().is_none()
    }

    /// The rank of a pick, and its text or bytes.
    #[inline(always)]
    fn split<'a>(&self, mut pick: &'a [u8]) -> (&'a [u8], &'a [u8]) {
        let rank = take_value(&mut pick).unwrap_or_default();
        (rank, &pick[..pick.len().saturating_sub(self.has_cells().into())])
    }

    /// Adds what was picked to a row.
    pub fn push(&self, pick: Option<&[u8]>, row: &mut Assembly) {
        match pick.map(|pick| (self.split(pick).1, pick[pick.len() - 1])) {
            value if !self.has_cells() => row.push_value(value.map(|(value, _)| value)),
            Some((text, kind)) => row.cells.push(Cell { kind: Kind::from_byte(kind), text }),
            None => row.cells.push(Cell::NULL),
        }
    }

    /// Whether `new` takes the place of `kept`.
    #[inline]
    pub fn wins(&self, new: Option<&[u8]>, kept: Option<&[u8]>) -> Result<bool> {
        let (Some(new), Some(kept)) = (new, kept) else { return Ok(new.is_some()) };
        let ((new_rank, new), (kept_rank, kept)) = (self.split(new), self.split(kept));
        if self.choice == Choice::Least {
            self.check_alike(new_rank[0], kept_rank[0], new)?;
        }
        let by_text = || if self.field.modifiers.descending { kept.cmp(new) } else { new.cmp(kept) };
        Ok(new_rank.cmp(kept_rank).then_with(by_text) == Ordering::Less)
    }

    #[inline(always)]
    fn check_alike(&self, class: u8, other: u8, text: &[u8]) -> Result<()> {
        if (class == NUMBER) == (other == NUMBER) {
            return Ok(());
        }
        let (name, cell) = (self.field.name(), shown(text));
        Err(Error::data(format!(
            "column {name:?} holds {cell:?}, but mixes numbers and text; compare all as text with {name}:text"
        )))
    }

    /// The picks of a batch. The operand is at `own`, and `prepared` is its field with the place that it is read from.
    pub fn of<'a>(
        &'a self,
        batch: &'a Batch,
        own: &Place,
        prepared: &'a (Field, Place),
        first: Position,
    ) -> Result<Picks<'a>> {
        let (field, place) = prepared;
        let read = match field.is_numeric() || field.is_packed() {
            true => Read::Typed(batch.arrays[place.array()].logical_nulls(), OrderKeys::typed(batch, prepared)),
            false => Read::Cells(Cells::of(batch, place)),
        };
        let values = (!self.has_cells()).then(|| Values::of(&batch.arrays[own.array()])).transpose()?;
        let is_binary = self.field.class() == Some(Class::Binary);
        Ok(Picks { pick: self, read, values, first, mark: field.sole_mark(), is_binary, rank: Vec::new() })
    }
}

/// Makes the picks of the rows of one batch.
pub struct Picks<'a> {
    pick: &'a Pick,
    read: Read<'a>,
    /// Unless the column has cells.
    values: Option<Values<'a>>,
    first: Position,
    mark: Option<u8>,
    is_binary: bool,
    rank: Vec<u8>,
}

enum Read<'a> {
    Cells(Cells<'a>),
    Typed(Option<NullBuffer>, Option<OrderKeys<'a>>),
}

impl Picks<'_> {
    /// Whether a row cannot beat what a state that its task has found keeps. That is far cheaper than its pick.
    #[inline(always)]
    pub fn loses_to(&self, row: usize, kept: &[u8]) -> bool {
        match (self.pick.choice, &self.read) {
            // A task takes its rows in order.
            (Choice::First | Choice::Spelling, _) => true,
            (Choice::Least, &Read::Cells(cells)) => match self.pick.split(kept) {
                ([TEXT], text) => self.loses_to_text(cells, row, text),
                ([NUMBER, ..], text) if self.values.is_none() => self.loses_to_number(cells, row, text),
                (_, text) => self.values.is_none() && cells.get(row).text == text,
            },
            _ => false,
        }
    }

    /// The `kept` text is its own rank.
    #[inline(always)]
    fn loses_to_text(&self, cells: Cells<'_>, row: usize, kept: &[u8]) -> bool {
        let field = &self.pick.field;
        // A number is an error here, and a date comes before any text.
        let Ok(Order::Text(text)) = field.order_at(cells, row, self.is_binary) else { return false };
        let order = match (text.first_chunk(), kept.first_chunk()) {
            (Some(&own), Some(&other)) if own != other => u64::from_be_bytes(own).cmp(&u64::from_be_bytes(other)),
            _ => text.cmp(kept),
        };
        order != if field.modifiers.descending { Ordering::Greater } else { Ordering::Less }
    }

    #[inline(always)]
    fn loses_to_number(&self, cells: Cells<'_>, row: usize, text: &[u8]) -> bool {
        let numbers = self.mark.and_then(|mark| cells.quick_decimal(row, mark).zip(short_decimal(text, mark)));
        let Some(((units, decimals, len), kept)) = numbers else { return cells.get(row).text == text };
        let order = compare_short((units, decimals), kept);
        let worse = if self.pick.field.modifiers.descending { Ordering::Less } else { Ordering::Greater };
        // Only zero has two spellings of one length and with the same decimals, such as `-0` and `00`.
        let is_same = ((units, decimals) == kept) & (len == text.len());
        (order == worse) | is_same & (units != 0) || order.is_eq() && cells.get(row).text == text
    }

    /// Makes `out` the pick of a row, and returns whether it has one.
    #[inline]
    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) -> Result<bool> {
        self.rank.clear();
        out.clear();
        if !self.write_rank(row)? {
            return Ok(false);
        }
        put_value(Some(&self.rank), out);
        match (&self.values, &self.read) {
            (Some(values), _) if values.is_null(row) => return Ok(false),
            (Some(values), _) => values.put_bare(row, out),
            (None, Read::Cells(cells)) => {
                let cell = cells.get(row);
                out.reserve(cell.text.len() + 1);
                out.extend_from_slice(cell.text);
                out.push(cell.kind as u8);
            }
            (None, Read::Typed(..)) => unreachable!("cells are read as cells"),
        }
        Ok(true)
    }

    #[inline(always)]
    fn write_rank(&mut self, row: usize) -> Result<bool> {
        let Pick { field, choice, .. } = self.pick;
        match (&self.read, choice) {
            (Read::Cells(cells), Choice::Spelling) if KeyForm::spells_itself(field, cells.get(row)) => {
                return Ok(false);
            }
            (_, Choice::Spelling) => {}
            (Read::Typed(Some(nulls), _), _) if nulls.is_null(row) => return Ok(false),
            (Read::Cells(cells), _) if field.rules.is_missing(cells.get(row)) => return Ok(false),
            (&Read::Cells(cells), Choice::Least) => return self.rank_cell(cells, row),
            (Read::Typed(_, Some(order)), Choice::Least) => {
                self.rank.push(NUMBER);
                return order.write(row, &mut self.rank, |_| true);
            }
            _ => {}
        }
        let position = self.first.plus(row).to_bits();
        self.rank.extend_from_slice(&if *choice == Choice::Last { !position } else { position }.to_be_bytes());
        Ok(true)
    }

    fn rank_cell(&mut self, cells: Cells<'_>, row: usize) -> Result<bool> {
        let Pick { field, shown, .. } = self.pick;
        let order = field.order_at(cells, row, self.is_binary)?;
        let class = match order {
            Order::Number(_) | Order::Infinity(_) => NUMBER,
            Order::Date(_) => DATE,
            // In a column of text, `NA` may well be a country.
            Order::Text(text) if is_missing_word(text) && (field.shows_values || !field.shows_text) => {
                return Ok(false);
            }
            Order::Text([]) if field.shows_values => return Ok(false),
            _ => TEXT,
        };
        if shown.load(Relaxed) != class
            && let Err(other) = shown.compare_exchange(0, class, Relaxed, Relaxed)
        {
            self.pick.check_alike(class, other, cells.get(row).text)?;
        }
        self.rank.push(class);
        let is_own_rank = class == TEXT
            && !field.modifiers.any_case
            && matches!(field.class(), None | Some(Class::Text | Class::Binary));
        if !is_own_rank {
            field.write_order(&order, &mut self.rank);
        }
        Ok(true)
    }
}
