//! A test of one column, and which rows pass it. A missing value passes no comparison.

use std::cmp::Ordering;

use arrow_array::builder::make_view;
use arrow_array::cast::AsArray;
use arrow_array::{Array, BinaryViewArray};
use arrow_buffer::BooleanBuffer;
use brimful::Result;
use brimful::batch::{Batch, Cells, Numbers, Place, mask_of};
use brimful::table::Cell;
use bstr::ByteSlice;
use wildmatch::WildMatchPattern;

use crate::value::{Field, Literal, compare_short};

#[derive(Clone)]
pub struct Test {
    pub field: Field,
    pub condition: Condition,
}

#[derive(Clone)]
pub enum Condition {
    /// The value compares in an accepted way with one of the literals, or with every one if they are `negated`.
    Compares {
        accepted: &'static [Ordering],
        literals: Vec<Literal>,
        negated: bool,
    },
    /// With `or_empty`, the empty string counts as missing.
    IsMissing {
        or_empty: bool,
        negated: bool,
    },
    Matches {
        pattern: WildMatchPattern<'%', '_'>,
        negated: bool,
    },
}

/// A view holds a string of up to so many bytes itself.
const MAX_INLINE_VIEW_LEN: u32 = 12;

/// Whether an ordering is accepted, without a branch.
fn acceptor(accepted: &[Ordering]) -> impl Fn(Ordering) -> bool + Copy + use<> {
    let bit = |ordering: Ordering| 1u8 << (ordering as i8 + 1);
    let bits: u8 = accepted.iter().copied().map(bit).sum();
    move |ordering| bits & bit(ordering) != 0
}

/// Which integers compare in an accepted way with a literal. Each such test is of a range, or of all but a range.
fn compare_units(numbers: &Numbers, floor: i128, is_exact: bool, accepts: impl Fn(Ordering) -> bool) -> BooleanBuffer {
    let [less, greater] = [Ordering::Less, Ordering::Greater].map(&accepts);
    let equal = if is_exact { accepts(Ordering::Equal) } else { less };
    let is_negated = less && greater || !less && !greater && !equal;
    let (first, last) = match (less, equal, greater) {
        (true, true, true) => (1, 0),
        (false, false, false) => (i128::MIN, i128::MAX),
        (true, _, false) => (i128::MIN, floor.saturating_sub(i128::from(!equal))),
        (false, _, true) => (floor.saturating_add(i128::from(!equal)), i128::MAX),
        _ => (floor, floor),
    };
    let within = match numbers {
        Numbers::Wide(values) => mask_of(values, |value| (first..=last).contains(&value)),
        Numbers::Narrow(values) => match (first.max(i64::MIN.into()), last.min(i64::MAX.into())) {
            (first, last) if first > last => BooleanBuffer::new_unset(values.len()),
            (first, last) => mask_of(values, |value| value.wrapping_sub(first as i64) as u64 <= (last - first) as u64),
        },
        Numbers::Float(_) => unreachable!("a literal has its column's type"),
    };
    if is_negated { !&within } else { within }
}

fn compare_numbers(numbers: &Numbers, literal: &Literal, accepts: impl Fn(Ordering) -> bool) -> BooleanBuffer {
    match (numbers, literal) {
        (Numbers::Float(values), Literal::Float(other)) if other.is_nan() => {
            mask_of(values, |value| accepts(value.is_nan().cmp(&true)))
        }
        (Numbers::Float(values), Literal::Float(other)) => {
            mask_of(values, |value| value.partial_cmp(other).is_some_and(&accepts))
        }
        (_, &Literal::Units { floor, is_exact }) => compare_units(numbers, floor, is_exact, accepts),
        _ => unreachable!("a literal has its column's type"),
    }
}

impl Test {
    pub fn mask(&self, batch: &Batch, place: &Place) -> Result<BooleanBuffer> {
        let array = &batch.arrays[place.array()];
        let Some(numbers) = Numbers::of(array) else {
            let of_strings = array.as_binary_view_opt().and_then(|strings| self.mask_of_strings(strings));
            return of_strings.map_or_else(|| self.mask_of_cells(batch, Cells::of(batch, place)), Ok);
        };
        let valid = array.nulls().map_or_else(|| BooleanBuffer::new_set(batch.len), |nulls| nulls.inner().clone());
        Ok(match &self.condition {
            Condition::Compares { accepted, literals, negated } => {
                let masks = literals.iter().map(|literal| compare_numbers(&numbers, literal, acceptor(accepted)));
                masks
                    .reduce(|a, b| if *negated { &a & &b } else { &a | &b })
                    .map_or(BooleanBuffer::new_unset(batch.len), |mask| &mask & &valid)
            }
            Condition::IsMissing { negated: true, .. } => valid,
            Condition::IsMissing { negated: false, .. } => !&valid,
            Condition::Matches { .. } => unreachable!("a pattern reads its column as text"),
        })
    }

    /// The mask, if the test is one of equality, which the views mostly settle by themselves.
    fn mask_of_strings(&self, strings: &BinaryViewArray) -> Option<BooleanBuffer> {
        let Condition::Compares { accepted: [Ordering::Equal], literals, negated: false } = &self.condition else {
            return None;
        };
        if self.field.modifiers.any_case || !self.field.rules.nulls.is_empty() {
            return None;
        }
        let mut mask = BooleanBuffer::new_unset(strings.len());
        for literal in literals {
            let Literal::Text(text) = literal else { return None };
            let own = make_view(text, 0, 0);
            let is_equal = |row: usize| strings.views()[row] as u64 == own as u64 && strings.value(row) == text;
            let equal = match text.len() as u32 {
                ..=MAX_INLINE_VIEW_LEN => mask_of(strings.views(), |view| view == own),
                _ => BooleanBuffer::collect_bool(strings.len(), is_equal),
            };
            mask = &mask | &equal;
        }
        Some(strings.nulls().map_or(mask.clone(), |nulls| &mask & nulls.inner()))
    }

    fn mask_of_cells(&self, batch: &Batch, cells: Cells<'_>) -> Result<BooleanBuffer> {
        let short = match (&self.condition, self.field.sole_mark()) {
            (Condition::Compares { accepted, literals, .. }, Some(mark))
                if let [Literal::Number(_, Some(short))] = literals[..] =>
            {
                Some((short, mark, acceptor(accepted))).filter(|_| self.field.found_dates.is_none())
            }
            _ => None,
        };
        let mut mask = vec![false; batch.len];
        let mut scratch = Vec::new();
        batch.each_row(|row| {
            let quick =
                short.and_then(|(other, mark, accepts)| Some(accepts(compare_short(cells.decimal(row, mark)?, other))));
            mask[row] = quick.map_or_else(|| self.passes(cells.get(row), &mut scratch), Ok)?;
            Ok(())
        })?;
        Ok(BooleanBuffer::collect_bool(batch.len, |row| mask[row]))
    }

    #[inline]
    pub fn passes(&self, cell: Cell<'_>, scratch: &mut Vec<u8>) -> Result<bool> {
        let is_missing = self.field.rules.is_missing(cell);
        match &self.condition {
            Condition::IsMissing { or_empty, negated } => {
                Ok((is_missing || *or_empty && cell.text.is_empty()) != *negated)
            }
            _ if is_missing => Ok(false),
            Condition::Matches { pattern, negated } => Ok(pattern.matches(&cell.text.to_str_lossy()) != *negated),
            Condition::Compares { accepted, literals, negated } => {
                for literal in literals {
                    if literal.compare(&self.field, cell, scratch)?.is_some_and(|it| accepted.contains(&it)) != *negated
                    {
                        return Ok(!negated);
                    }
                }
                Ok(*negated)
            }
        }
    }
}
