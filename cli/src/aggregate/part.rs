//! The parts that a group's state is made of. An empty part has seen no value.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use brimful::table::{Cell, Kind, Row, is_missing_word};
use brimful::{Position, Result};

use crate::value::{Exact, Field, Order, plain_number};

/// What is kept of the rows of a group.
#[derive(Clone)]
pub enum Part {
    /// A count of rows.
    Rows,
    /// A count of cells that are not missing.
    Filled(Field),
    /// A count of numbers.
    Numbers(Field),
    Sum(Field),
    SumOfSquares(Field),
    /// The least cell in the field's order, with whether the column has shown numbers or text.
    Least(Field, Arc<AtomicU8>),
    /// The cell of the first row or of the last, of those where it is not missing unless `any`.
    End {
        field: Field,
        last: bool,
        any: bool,
    },
}

/// How two parts become one.
#[derive(Clone, Copy, PartialEq)]
pub enum Merge {
    Count,
    Sum,
    /// The lower bytes win. They are a key, then a cell's text, its kind, and its length.
    Least,
}

pub fn count(part: &[u8]) -> u64 {
    part.try_into().map_or(0, u64::from_le_bytes)
}

fn push_cell(cell: Cell<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(cell.text);
    out.push(cell.kind as u8);
    out.extend_from_slice(&(cell.text.len() as u32).to_le_bytes());
}

/// The cell that a [`Merge::Least`] part ends with.
pub fn cell(part: &[u8]) -> Cell<'_> {
    let Some((rest, &[kind, a, b, c, d])) = part.split_last_chunk() else { return Cell::NULL };
    Cell { kind: Kind::from_byte(kind), text: &rest[rest.len() - u32::from_le_bytes([a, b, c, d]) as usize..] }
}

fn exact(field: &Field, row: &Row) -> Result<Option<Exact>> {
    field.number(row)?.as_ref().map(Exact::from_digits).transpose()
}

#[inline(always)]
fn plain(field: &Field, row: &Row) -> Option<(i64, u8)> {
    field.cell(row).and_then(|cell| plain_number(cell.text, field.mark(cell)))
}

impl Part {
    pub fn least(field: Field) -> Self {
        let shown = field.starts_with_number.map_or(0, |is_number| 1 + u8::from(is_number));
        Self::Least(field, Arc::new(shown.into()))
    }

    pub fn merge(&self) -> Merge {
        match self {
            Self::Rows | Self::Filled(_) | Self::Numbers(_) => Merge::Count,
            Self::Sum(_) | Self::SumOfSquares(_) => Merge::Sum,
            Self::Least(..) | Self::End { .. } => Merge::Least,
        }
    }

    pub fn field(&self) -> Option<&Field> {
        match self {
            Self::Rows => None,
            Self::Filled(field) | Self::Numbers(field) | Self::Sum(field) | Self::SumOfSquares(field) => Some(field),
            Self::Least(field, _) | Self::End { field, .. } => Some(field),
        }
    }

    /// Appends the part for one row.
    #[inline(always)]
    pub fn start(&self, row: &Row, position: Position, out: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Rows => out.extend_from_slice(&1u64.to_le_bytes()),
            Self::Sum(field) if let Some((units, decimals)) = plain(field, row) => {
                out.push(decimals);
                out.extend_from_slice(&units.to_le_bytes());
            }
            _ => self.start_unusual(row, position, out)?,
        }
        Ok(())
    }

    fn start_unusual(&self, row: &Row, position: Position, out: &mut Vec<u8>) -> Result<()> {
        let mut count_if = |counts: bool| out.extend_from_slice(&u64::from(counts).to_le_bytes());
        match self {
            Self::Rows => count_if(true),
            Self::Filled(field) => count_if(field.cell(row).is_some()),
            Self::Numbers(field) => count_if(plain(field, row).is_some() || field.number(row)?.is_some()),
            Self::Sum(field) => exact(field, row)?.iter().for_each(|number| number.store(out)),
            Self::SumOfSquares(field) => exact(field, row)?.iter().for_each(|x| x.clone().times(x.clone()).store(out)),
            Self::Least(field, shown) => {
                let Some(cell) = field.cell(row).filter(|cell| !is_missing_word(cell.text)) else { return Ok(()) };
                let order = field.order_of(cell)?;
                let class = 1 + u8::from(matches!(order, Order::Number(_)));
                if shown.load(Relaxed) != class
                    && shown.compare_exchange(0, class, Relaxed, Relaxed).is_err_and(|other| other != class)
                {
                    let why =
                        format!("but mixes numbers and text; compare all as text with {}:text", field.column.name);
                    return Err(field.unfit(cell, &why));
                }
                field.write_order(&order, out);
                push_cell(cell, out);
            }
            &Self::End { ref field, last, any } => {
                if any || field.cell(row).is_some() {
                    out.extend_from_slice(&if last { !position.to_bits() } else { position.to_bits() }.to_be_bytes());
                    push_cell(row.cell(field.index), out);
                }
            }
        }
        Ok(())
    }
}

impl Merge {
    /// Merges `other` into `part` if that is quick, and returns whether it did.
    #[inline(always)]
    pub fn in_place(self, part: &mut [u8], other: &[u8]) -> bool {
        match (self, part, other) {
            (_, _, []) => true,
            (Self::Count, part, _) => {
                let Ok(total) = <&mut [u8; 8]>::try_from(part) else { return false };
                *total = (u64::from_le_bytes(*total) + count(other)).to_le_bytes();
                true
            }
            (Self::Sum, [decimals, total @ ..], [same, more @ ..]) if decimals == same => {
                let (Ok(total), Ok(more)) = (<&mut [u8; 8]>::try_from(total), more.try_into()) else { return false };
                i64::from_le_bytes(*total)
                    .checked_add(i64::from_le_bytes(more))
                    .map(|sum| *total = sum.to_le_bytes())
                    .is_some()
            }
            (Self::Least, part, _) => !part.is_empty() && *part <= *other,
            _ => false,
        }
    }

    /// Appends the merged part, where [`Merge::in_place`] would not make it.
    pub fn anew(self, part: &[u8], other: &[u8], out: &mut Vec<u8>) {
        match self {
            Self::Sum if !part.is_empty() => Exact::load(part).plus(Exact::load(other)).store(out),
            _ => out.extend_from_slice(other),
        }
    }
}
