//! A group's state: a word for each total, then a part for each pick, then one for what each sum's word had no room
//! for. The parts are as `put_value` appends them, and nulls at the end are left out.

use brimful::batch::{put_value, take_value};
use brimful::{Aggregate, Result};

use super::pick::Pick;
use super::terms::Word;
use crate::value::Exact;

/// How the rows of a group make a total.
#[derive(Clone, Copy, PartialEq)]
pub enum Fold {
    Count,
    Sum,
    Squares,
    Greatest,
    /// It is kept as the greatest of the flipped ranks.
    Least,
}

#[derive(Clone, Copy)]
pub struct Total {
    pub fold: Fold,
    /// Without one, every row counts.
    pub input: Option<usize>,
    offset: usize,
    /// Whether its word has sixteen bytes, and not eight.
    pub is_wide: bool,
}

impl Total {
    #[inline(always)]
    pub fn load(&self, state: &[u8]) -> Word {
        let bytes = &state[self.offset..];
        match self.is_wide {
            true => Word(i128::from_le_bytes(*bytes.first_chunk().expect("a state has every word"))),
            false => Word(i64::from_le_bytes(*bytes.first_chunk().expect("a state has every word")).into()),
        }
    }

    /// Returns whether it fits.
    #[inline(always)]
    fn store(&self, state: &mut [u8], Word(word): Word) -> bool {
        let bytes = &mut state[self.offset..];
        if self.is_wide {
            bytes[..16].copy_from_slice(&word.to_le_bytes());
        } else if let Ok(narrow) = i64::try_from(word) {
            bytes[..8].copy_from_slice(&narrow.to_le_bytes());
        } else {
            return false;
        }
        true
    }

    #[inline(always)]
    pub fn count(&self, state: &mut [u8], rows: u64) {
        let word = state[self.offset..].first_chunk_mut().expect("a state has every word");
        *word = (u64::from_le_bytes(*word) + rows).to_le_bytes();
    }

    /// Adds a number to a sum, or changes nothing and returns `false`.
    #[inline(always)]
    pub fn add(&self, state: &mut [u8], number: Word) -> bool {
        self.load(state).plus(number).is_some_and(|sum| self.store(state, sum))
    }

    /// The same for a number with the sum's own decimals, which takes a few instructions. It adds no other word.
    #[inline(always)]
    pub fn add_alike<const IS_WIDE: bool>(self, state: &mut [u8], number: Word) -> bool {
        let total = Self { is_wide: IS_WIDE, ..self };
        total.load(state).plus_alike(number).is_some_and(|sum| total.store(state, sum))
    }

    /// Adds any word of a row. Returns `false` if the sum has no room for it.
    #[inline(never)]
    pub fn add_unlike(self, state: &mut [u8], word: Word) -> bool {
        self.fold(Fold::Sum, state, word)
    }

    #[inline(always)]
    pub fn raise(&self, state: &mut [u8], rank: Word) {
        if rank > self.load(state) {
            self.store(state, rank);
        }
    }

    /// Gives an empty sum the word of its first row. Returns `false` if it has no room for that.
    #[inline(always)]
    pub fn start_sum(&self, state: &mut [u8], word: Word) -> bool {
        word == Word::MISSING || word != Word::LARGE && self.store(state, word)
    }

    /// Folds in the word of one row. Returns `false` if a sum has no room for it.
    #[inline(always)]
    pub fn fold(&self, fold: Fold, state: &mut [u8], word: Word) -> bool {
        match fold {
            _ if word == Word::MISSING => {}
            Fold::Count => self.count(state, 1),
            Fold::Sum => return self.add(state, word),
            Fold::Squares => return self.add(state, word.squared()),
            Fold::Greatest => self.raise(state, word),
            Fold::Least => self.raise(state, Word(!word.0)),
        }
        true
    }
}

/// What the states of one grouping hold.
#[derive(Clone, Default)]
pub struct Layout {
    pub totals: Vec<Total>,
    pub picks: Vec<Pick>,
    /// The state of no rows, which is its words alone.
    pub blank: Vec<u8>,
}

impl Layout {
    /// The place of a total. They are shared among the measures that need them.
    pub fn add_total(&mut self, fold: Fold, input: Option<usize>, is_wide: bool) -> usize {
        if let Some(same) = self.totals.iter().position(|other| (other.fold, other.input) == (fold, input)) {
            return same;
        }
        let total = Total { fold, input, offset: self.blank.len(), is_wide: is_wide && fold != Fold::Count };
        self.blank.resize(total.offset + if total.is_wide { 16 } else { 8 }, 0);
        let blank = match fold {
            Fold::Count => Word(0),
            Fold::Sum | Fold::Squares => Word::NOTHING,
            Fold::Greatest | Fold::Least => Word::MISSING,
        };
        total.store(&mut self.blank, blank);
        self.totals.push(total);
        self.totals.len() - 1
    }

    pub fn add_pick(&mut self, pick: Pick) -> usize {
        self.picks.push(pick);
        self.picks.len() - 1
    }

    /// The parts, and then nulls without end.
    #[inline(always)]
    pub fn parts<'a>(&self, state: &'a [u8]) -> impl Iterator<Item = Option<&'a [u8]>> + use<'a> {
        let mut rest = &state[self.blank.len()..];
        std::iter::repeat_with(move || take_value(&mut rest))
    }

    pub fn count(&self, state: &[u8], total: usize) -> u64 {
        self.totals[total].load(state).0 as u64
    }

    /// A sum, unless nothing was added to it.
    #[inline]
    pub fn sum(&self, state: &[u8], total: usize) -> Option<Exact> {
        let word = self.totals[total].load(state).exact();
        if state.len() == self.blank.len() {
            return word;
        }
        let rest = self.parts(state).nth(self.picks.len() + total).flatten().map(Exact::load);
        word.into_iter().chain(rest).reduce(Exact::plus)
    }

    /// The same as units and decimals, if it is short and all in its word.
    #[inline(always)]
    pub fn short_sum(&self, state: &[u8], total: usize) -> Option<(i64, u32)> {
        let (units, decimals) = self.totals[total].load(state).number().filter(|_| state.len() == self.blank.len())?;
        Some((units.try_into().ok()?, decimals))
    }

    /// Makes `state` that of one number of a sum, which has no room in its word.
    pub fn start_large(&self, total: usize, number: &Exact, state: &mut Vec<u8>) {
        self.blank.clone_into(state);
        (0..self.picks.len() + total).for_each(|_| put_value(None, state));
        put_exact(Some(number), state);
    }

    /// Merges into `tail` what follows the words. Those of the `overflowing` sums are emptied into their parts.
    fn merge_parts(&self, state: &mut [u8], other: &[u8], overflowing: &[usize], tail: &mut Vec<u8>) -> Result<()> {
        let mut filled = 0;
        let mut pairs = self.parts(state).zip(self.parts(other));
        for (pick, (kept, new)) in self.picks.iter().zip(&mut pairs) {
            let best = if pick.wins(new, kept)? { new } else { kept };
            put_value(best, tail);
            filled = if best.is_some() { tail.len() } else { filled };
        }
        for (number, (total, (own, others))) in self.totals.iter().zip(pairs).enumerate() {
            let words =
                [&*state, other].map(|state| total.load(state).exact().filter(|_| overflowing.contains(&number)));
            let rest =
                [own, others].map(|part| part.map(Exact::load)).into_iter().chain(words).flatten().reduce(Exact::plus);
            put_exact(rest.as_ref(), tail);
            filled = if rest.is_some() { tail.len() } else { filled };
        }
        tail.truncate(filled);
        overflowing.iter().for_each(|&number| _ = self.totals[number].store(state, Word::NOTHING));
        Ok(())
    }
}

fn put_exact(number: Option<&Exact>, out: &mut Vec<u8>) {
    let mut stored = Vec::new();
    put_value(number.map(|number| number.store(&mut stored)).map(|()| &stored[..]), out);
}

/// It merges states that are made before they reach it.
impl Aggregate<[u8]> for Layout {
    #[inline(always)]
    fn start(&self, made: &[u8], state: &mut Vec<u8>) -> Result<()> {
        state.extend_from_slice(made);
        Ok(())
    }

    #[inline]
    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        let mut overflowing = Vec::new();
        for (number, total) in self.totals.iter().enumerate() {
            match (total.fold, total.load(other)) {
                (Fold::Count, Word(rows)) => total.count(state, rows as u64),
                (Fold::Greatest | Fold::Least, rank) => total.raise(state, rank),
                (_, sum) if sum == Word::NOTHING || total.add(state, sum) => {}
                _ => overflowing.push(number),
            }
        }
        if other.len() == self.blank.len() && overflowing.is_empty() {
            return Ok(state.len());
        }
        self.merge_parts(state, other, &overflowing, tail)?;
        Ok(self.blank.len())
    }
}
