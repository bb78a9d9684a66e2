//! What can be asked of the values of a group.

use crate::value::{Exact, Purpose};

/// An aggregate of one column. All skip nulls, and those that add or order numbers skip `NaN` as well.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aggregate {
    /// How many values there are.
    Count,
    /// How many different ones.
    CountDistinct,
    /// The exact sum. That of doubles is rounded once.
    Sum,
    /// The mean, as a double.
    Mean,
    /// The variance or the standard deviation, as a double.
    Spread(Spread),
    /// The number below which this share of them lies, between the two nearest. It is taken to six decimals.
    Quantile(f64),
    /// The least.
    Min,
    /// The greatest.
    Max,
    /// The first in the order of the rows.
    First,
    /// The last.
    Last,
}

impl Aggregate {
    pub(crate) fn purpose(self) -> Purpose {
        match self {
            Self::Count | Self::CountDistinct | Self::First | Self::Last => Purpose::Equality,
            Self::Min | Self::Max => Purpose::Order,
            Self::Sum | Self::Mean | Self::Spread(_) | Self::Quantile(_) => Purpose::Sum,
        }
    }
}

/// A measure of how far numbers lie apart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    /// Whether they are a sample, and not the whole population.
    pub is_sample: bool,
    /// Whether it is the standard deviation, and not the variance.
    pub is_root: bool,
}

impl Spread {
    /// The population's variance times the square of `count`, unless there are too few numbers.
    pub(crate) fn scaled(self, count: u64, sum: Exact, squares: Exact) -> Option<Exact> {
        let less = sum.clone().times(sum).times(Exact::new(-1, 0));
        (count > u64::from(self.is_sample)).then(|| squares.times(Exact::new(count, 0)).plus(less))
    }

    pub(crate) fn unscaled(self, count: u64, scaled: Exact) -> f64 {
        let freedom = count - u64::from(self.is_sample);
        match count.checked_mul(freedom) {
            _ if self.is_root || scaled.infinity().is_some() => {
                scaled.root_over(u128::from(count) * u128::from(freedom))
            }
            Some(divisor) => scaled.over(divisor),
            None => scaled.over(count) / freedom as f64,
        }
    }
}
