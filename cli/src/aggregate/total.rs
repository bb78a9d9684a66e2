//! Counts and sums. Each is one word of a group's state for as long as it fits in one.

use brimful::Result;
use brimful::table::Row;

use crate::value::{Exact, Field};

/// What is added up over the rows of a group.
#[derive(Clone)]
pub enum Total {
    Rows,
    /// Cells that are not missing.
    Filled(Field),
    /// Cells that are numbers.
    Numbers(Field),
    Sum(Field),
    SumOfSquares(Field),
}

/// All that the commonest totals need to know of their column, so that they touch nothing else for each row.
#[derive(Clone, Copy)]
pub enum Shortcut {
    One,
    Sum { column: usize, mark: u8 },
    None,
}

/// A total's units, above five bits for its decimals or for one of two marks.
#[derive(Clone, Copy, PartialEq)]
pub struct Word(i64);

impl Word {
    pub const BYTES: usize = size_of::<Self>();
    /// Nothing has been added.
    pub const NONE: Self = Self(30);
    /// The total is at the end of the state.
    pub const LARGE: Self = Self(31);
    const LOW_BITS: u32 = 5;
    const LOW: i64 = (1 << Self::LOW_BITS) - 1;

    #[inline(always)]
    pub fn new((units, decimals): (i64, u8)) -> Option<Self> {
        let high = units.checked_mul(1 << Self::LOW_BITS)?;
        (i64::from(decimals) < Self::NONE.0).then_some(Self(high | i64::from(decimals)))
    }

    #[inline(always)]
    pub fn count(counts: bool) -> Self {
        Self(i64::from(counts) << Self::LOW_BITS)
    }

    #[inline(always)]
    pub fn read(bytes: [u8; Self::BYTES]) -> Self {
        Self(i64::from_le_bytes(bytes))
    }

    #[inline(always)]
    pub fn bytes(self) -> [u8; Self::BYTES] {
        self.0.to_le_bytes()
    }

    /// The units and the decimals, unless it is a mark.
    #[inline(always)]
    pub fn number(self) -> Option<(i64, u8)> {
        (self.0 & Self::LOW < Self::NONE.0).then_some((self.0 >> Self::LOW_BITS, (self.0 & Self::LOW) as u8))
    }

    /// The sum, if both have the same decimals and it fits in a word.
    #[inline(always)]
    pub fn plus_alike(self, other: Self) -> Option<Self> {
        ((self.0 ^ other.0) & Self::LOW == 0 && self != Self::LARGE).then_some(())?;
        self.0.checked_add(other.0 & !Self::LOW).map(Self)
    }

    /// Undoes [`Word::plus_alike`].
    pub fn minus_alike(self, other: Self) -> Self {
        Self(self.0 - (other.0 & !Self::LOW))
    }

    /// The sum, if it fits in a word.
    pub fn plus(self, other: Self) -> Option<Self> {
        match (self.number(), other.number()) {
            (Some(a), Some(b)) => {
                let decimals = a.1.max(b.1);
                let scaled = |(units, own): (i64, u8)| units.checked_mul(10i64.checked_pow((decimals - own).into())?);
                Self::new((scaled(a)?.checked_add(scaled(b)?)?, decimals))
            }
            (Some(_), None) => (other == Self::NONE).then_some(self),
            (None, Some(_)) => (self == Self::NONE).then_some(other),
            (None, None) => (self == Self::NONE && other == Self::NONE).then_some(self),
        }
    }
}

impl Total {
    pub fn field(&self) -> Option<&Field> {
        match self {
            Self::Rows => None,
            Self::Filled(field) | Self::Numbers(field) | Self::Sum(field) | Self::SumOfSquares(field) => Some(field),
        }
    }

    pub fn shortcut(&self) -> Shortcut {
        match self {
            Self::Rows => Shortcut::One,
            Self::Sum(field) if let Some(mark) = field.sole_mark() => Shortcut::Sum { column: field.index, mark },
            _ => Shortcut::None,
        }
    }

    /// What one row adds, for the usual cell.
    pub fn quick(&self, row: &Row) -> Option<Word> {
        let Some(field) = self.field() else { return Some(Word::count(true)) };
        let cell = field.cell(row);
        if let Self::Filled(_) = self {
            return Some(Word::count(cell.is_some()));
        }
        let (units, decimals) = row.decimal(field.index, field.mark(cell?))?;
        match self {
            Self::Sum(_) => Word::new((units, decimals)),
            Self::SumOfSquares(_) => Word::new((units.checked_mul(units)?, 2 * decimals)),
            _ => Some(Word::count(true)),
        }
    }

    /// The same for any cell.
    pub fn exact(&self, row: &Row) -> Result<Option<Exact>> {
        let number = self.field().map(|field| field.number(row)).transpose()?.flatten();
        Ok(match (self, number) {
            (Self::Sum(_) | Self::SumOfSquares(_), None) => None,
            (Self::Sum(_), Some(number)) => Some(Exact::from_digits(&number)?),
            (Self::SumOfSquares(_), Some(number)) => Some(Exact::from_digits(&number).map(|x| x.clone().times(x))?),
            (_, number) => Some(Exact::new(u8::from(number.is_some()), 0)),
        })
    }
}
