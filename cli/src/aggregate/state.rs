//! A group's state: a word for each total, a part for each pick and, if any total is too large for its word, a part
//! for each total. A listed value's state is only the first word.

use brimful::table::{Cell, Row};
use brimful::{Aggregate, Position, Result};

use super::pick::Pick;
use super::total::{Shortcut, Total, Word};
use crate::parts::{parts, push_part};
use crate::value::{Exact, Field};

/// What the states of one `group-by` hold.
#[derive(Clone)]
pub struct Layout {
    totals: Vec<Total>,
    /// One for each total.
    shortcuts: Vec<Shortcut>,
    pub picks: Vec<Pick>,
}

impl Layout {
    /// The first total is the count of rows.
    pub fn new() -> Self {
        Self { totals: vec![Total::Rows], shortcuts: vec![Shortcut::One], picks: Vec::new() }
    }

    /// The place of a total. They are shared among the measures that need them.
    pub fn add_total(&mut self, total: Total) -> usize {
        let identity = |total: &Total| (std::mem::discriminant(total), total.field().map(|field| field.index));
        self.totals.iter().position(|other| identity(other) == identity(&total)).unwrap_or_else(|| {
            self.shortcuts.push(total.shortcut());
            self.totals.push(total);
            self.totals.len() - 1
        })
    }

    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        self.totals.iter().filter_map(Total::field).chain(self.picks.iter().map(Pick::field))
    }

    #[inline(always)]
    fn words_len(&self) -> usize {
        self.totals.len() * Word::BYTES
    }

    fn parts<'a>(&self, state: &'a [u8]) -> impl Iterator<Item = &'a [u8]> + Clone + use<'a> {
        parts(state.get(self.words_len()..).unwrap_or_default())
    }

    /// The state of no rows.
    pub fn nothing(&self) -> Vec<u8> {
        [Word::NONE.bytes().repeat(self.totals.len()), vec![0; self.picks.len()]].concat()
    }

    /// Makes `state` that of one row.
    #[inline(always)]
    pub fn start(&self, row: &Row, position: Position, state: &mut Vec<u8>) -> Result<()> {
        state.resize(self.words_len(), 0);
        let mut is_done = self.picks.is_empty();
        for (i, (&shortcut, word)) in self.shortcuts.iter().zip(state.as_chunks_mut().0).enumerate() {
            let quick = match shortcut {
                Shortcut::One => Some(Word::count(true)),
                Shortcut::Sum { column, mark } => row.decimal(column, mark).and_then(Word::new),
                Shortcut::None => self.totals[i].quick(row),
            };
            (*word, is_done) = (quick.unwrap_or(Word::LARGE).bytes(), is_done & quick.is_some());
        }
        if is_done { Ok(()) } else { self.complete(row, position, state) }
    }

    fn complete(&self, row: &Row, position: Position, state: &mut Vec<u8>) -> Result<()> {
        self.picks.iter().try_for_each(|pick| push_part(state, |out| pick.start(row, position, out)))?;
        let end = state.len();
        for (i, total) in self.totals.iter().enumerate() {
            let exact = (word(state, i) == Word::LARGE).then(|| total.exact(row)).transpose()?;
            let (small, large) = exact.map_or((word(state, i), None), place);
            state.as_chunks_mut().0[i] = small.bytes();
            push_part(state, |out| large.iter().for_each(|large| large.store(out)));
        }
        if state.len() == end + self.totals.len() {
            state.truncate(end);
        }
        Ok(())
    }

    /// A total, unless nothing was added to it.
    #[inline]
    pub fn total(&self, state: &[u8], i: usize) -> Option<Exact> {
        match word(state, i).number() {
            Some((units, decimals)) => Some(Exact::new(units, decimals.into())),
            None => {
                self.parts(state).nth(self.picks.len() + i).filter(|_| word(state, i) == Word::LARGE).map(Exact::load)
            }
        }
    }

    pub fn picked<'a>(&self, state: &'a [u8], i: usize) -> Cell<'a> {
        Pick::cell(self.parts(state).nth(i).unwrap_or_default())
    }

    /// Merges into `tail` what follows the words.
    fn merge_parts(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) {
        for (pick, (kept, new)) in self.picks.iter().zip(self.parts(state).zip(self.parts(other))) {
            push_part(tail, |out| out.extend_from_slice(if pick.wins(new, kept) { new } else { kept }));
        }
        let end = tail.len();
        for i in 0..self.totals.len().min(state.len() / Word::BYTES) {
            let exact = || place(self.total(state, i).into_iter().chain(self.total(other, i)).reduce(Exact::plus));
            let (small, large) = word(state, i).plus(word(other, i)).map_or_else(exact, |sum| (sum, None));
            state.as_chunks_mut().0[i] = small.bytes();
            push_part(tail, |out| large.iter().for_each(|large| large.store(out)));
        }
        if tail[end..].iter().all(|&byte| byte == 0) {
            tail.truncate(end);
        }
    }
}

#[inline(always)]
pub fn word(state: &[u8], i: usize) -> Word {
    Word::read(state.as_chunks().0[i])
}

/// A total that counts.
#[inline(always)]
pub fn count(state: &[u8], i: usize) -> u64 {
    word(state, i).number().map_or(0, |(units, _)| units as u64)
}

/// A total's word, and the total again if that cannot hold it.
fn place(total: Option<Exact>) -> (Word, Option<Exact>) {
    let Some(total) = total else { return (Word::NONE, None) };
    total.small().and_then(Word::new).map_or((Word::LARGE, Some(total)), |word| (word, None))
}

/// Adds the words from `next` on, or else takes back what was added to those before it and returns `false`.
#[inline(never)]
fn add_unlike(totals: &mut [[u8; Word::BYTES]], more: &[[u8; Word::BYTES]], next: usize) -> bool {
    let sum = |total: [u8; Word::BYTES], more: [u8; Word::BYTES]| Word::read(total).plus(Word::read(more));
    let fits = (next..totals.len()).all(|i| sum(totals[i], more[i]).is_some());
    for i in if fits { next..totals.len() } else { 0..next } {
        let word = sum(totals[i], more[i]).filter(|_| fits);
        totals[i] = word.unwrap_or_else(|| Word::read(totals[i]).minus_alike(Word::read(more[i]))).bytes();
    }
    fits
}

/// It merges states that are made before they reach it.
impl Aggregate<[u8]> for Layout {
    const UPDATES: bool = true;

    #[inline(always)]
    fn start(&self, made: &[u8], state: &mut Vec<u8>) -> Result<()> {
        state.extend_from_slice(made);
        Ok(())
    }

    #[inline(always)]
    fn update(&self, state: &mut [u8], other: &[u8]) -> bool {
        let words = other.len().min(self.words_len());
        let picks = |state| self.picks.iter().zip(self.parts(state).zip(self.parts(other)));
        if words < other.len() && picks(state).any(|(pick, (kept, new))| pick.wins(new, kept)) {
            return false;
        }
        let (totals, more) = (state[..words].as_chunks_mut().0, other[..words].as_chunks().0);
        for (i, (total, word)) in totals.iter_mut().zip(more).enumerate() {
            let Some(sum) = Word::read(*total).plus_alike(Word::read(*word)) else {
                return add_unlike(totals, more, i);
            };
            *total = sum.bytes();
        }
        true
    }

    #[inline(always)]
    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        if self.update(state, other) {
            return Ok(state.len());
        }
        self.merge_parts(state, other, tail);
        Ok(self.words_len().min(state.len()))
    }
}
