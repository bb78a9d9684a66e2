//! The kinds of joins.

use brimful_operators::JoinRule;

/// Which rows a join gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JoinKind {
    /// Every pair of rows with equal keys.
    Inner,
    /// Those, and left rows that have no match.
    Left,
    /// Those, and right rows that have no match.
    Right,
    /// Those, and the rows of both sides that have no match.
    Full,
    /// Each left row that has a match, once and alone.
    Semi,
    /// Each left row that has none.
    Anti,
}

impl JoinKind {
    /// Whether the right side only filters the left.
    pub fn is_filter(self) -> bool {
        matches!(self, Self::Semi | Self::Anti)
    }

    /// Whether it gives the rows of a side that have no match. The left side is 0, and the right is 1.
    pub fn keeps_lone(self, side: usize) -> bool {
        match self {
            Self::Full => true,
            Self::Left | Self::Anti => side == 0,
            Self::Right => side == 1,
            Self::Inner | Self::Semi => false,
        }
    }

    /// The side that it should hold, given the `sizes` of both. That is the smaller, unless its lone rows are given:
    /// the other side's must then wait in a stash, so it has to be far smaller.
    pub fn side_to_hold(self, sizes: [f64; 2]) -> usize {
        let weight = |side: usize| sizes[side] * if self.keeps_lone(side) && !self.is_filter() { 4.0 } else { 1.0 };
        usize::from(weight(0) >= weight(1))
    }

    /// What it gives for the rows of the side that is not `held`. A filter that holds its left side gives nothing.
    pub(crate) fn rule(self, held: usize) -> JoinRule {
        let matches = if self.is_filter() { u64::from(self == Self::Semi && held == 1) } else { u64::MAX };
        JoinRule { matches, lone_probe: self.keeps_lone(1 - held), lone_build: self.keeps_lone(held) }
    }

    /// Whether it gives `held` rows by themselves, which are known only once all others have been seen.
    pub(crate) fn gives_held_alone(self, held: usize) -> bool {
        self.keeps_lone(held) || self.is_filter() && held == 0
    }
}
