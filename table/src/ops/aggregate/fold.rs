//! The rows of a batch into their states, a total at a time. Whatever does not fit in place becomes a state of its own,
//! for the hash aggregate to merge.

use brimful::Result;
use brimful::batch::{Batch, Found, HashAggregate, put_value, take_value};

use super::pick::Picks;
use super::state::{Fold, Layout, Total};
use super::terms::{Terms, Word};
use crate::value::Keys;

type Table = HashAggregate<[u8], Layout>;

/// The rows of a batch, ready for their states.
pub struct Rows<'a> {
    batch: &'a Batch,
    layout: &'a Layout,
    keys: &'a Keys,
    terms: &'a [Terms<'a>],
    picks: Vec<Picks<'a>>,
    state: Vec<u8>,
    pick: Vec<u8>,
}

/// A state for each of some rows.
trait States {
    const ARE_EMPTY: bool;

    fn each(&mut self, visit: impl FnMut(usize, &mut [u8]));
}

/// Those in the table.
struct Held<'a>(&'a [Found], &'a mut Table);

/// New ones, of the same `width`.
struct Fresh<'a> {
    states: &'a mut [u8],
    width: usize,
    rows: &'a [u32],
}

/// Those of a dictionary's keys, of the same `width`, with the number of each row's.
struct Numbered<'a> {
    states: &'a mut [u8],
    width: usize,
    numbers: &'a [u16],
}

impl States for Numbered<'_> {
    const ARE_EMPTY: bool = false;

    #[inline(always)]
    fn each(&mut self, mut visit: impl FnMut(usize, &mut [u8])) {
        let (states, width) = (&mut *self.states, self.width);
        for (row, &number) in self.numbers.iter().enumerate() {
            visit(row, &mut states[usize::from(number) * width..]);
        }
    }
}

impl States for Held<'_> {
    const ARE_EMPTY: bool = false;

    #[inline(always)]
    fn each(&mut self, mut visit: impl FnMut(usize, &mut [u8])) {
        for &found in self.0 {
            visit(found.row as usize, self.1.state(found));
        }
    }
}

impl States for Fresh<'_> {
    const ARE_EMPTY: bool = true;

    #[inline(always)]
    fn each(&mut self, mut visit: impl FnMut(usize, &mut [u8])) {
        for (&row, state) in self.rows.iter().zip(self.states.chunks_exact_mut(self.width)) {
            visit(row as usize, state);
        }
    }
}

/// The loop of the usual total. It is a function of its own, so that all it needs stays in registers.
#[inline(never)]
fn add_all(total: Total, words: &[Word], states: &mut impl States, overflow: &mut dyn FnMut(usize)) {
    macro_rules! add_each {
        ($is_wide:literal) => {
            states.each(|row, state| {
                if !total.add_alike::<$is_wide>(state, words[row]) && !total.add_unlike(state, words[row]) {
                    overflow(row);
                }
            })
        };
    }
    if total.is_wide { add_each!(true) } else { add_each!(false) }
}

impl<'a> Rows<'a> {
    pub fn new(
        batch: &'a Batch,
        layout: &'a Layout,
        keys: &'a Keys,
        terms: &'a [Terms<'a>],
        picks: Vec<Picks<'a>>,
    ) -> Self {
        Self { batch, layout, keys, terms, picks, state: Vec::new(), pick: Vec::new() }
    }

    /// Folds the rows into their states. Returns those rows and totals for which a word had no room.
    fn fold_totals<S: States>(&self, states: &mut S) -> Vec<(usize, usize)> {
        let mut overflowing = Vec::new();
        for (number, &total) in self.layout.totals.iter().enumerate() {
            let terms = total.input.map(|input| &self.terms[input]);
            let Some(&Terms { words, .. }) = terms.filter(|terms| total.fold != Fold::Count || terms.may_lack_any)
            else {
                states.each(|_, state| total.count(state, 1));
                continue;
            };
            let mut check = |row: usize, fits: bool| {
                if !fits {
                    overflowing.push((row, number));
                }
            };
            // Each of the usual folds gets a loop of its own.
            match total.fold {
                Fold::Count => states.each(|row, state| check(row, total.fold(Fold::Count, state, words[row]))),
                Fold::Sum if S::ARE_EMPTY => states.each(|row, state| check(row, total.start_sum(state, words[row]))),
                Fold::Sum => add_all(total, words, states, &mut |row| check(row, false)),
                Fold::Greatest => states.each(|row, state| total.raise(state, words[row])),
                fold => states.each(|row, state| check(row, total.fold(fold, state, words[row]))),
            }
        }
        overflowing
    }

    /// Changes the `states` of a dictionary's keys, which have no picks.
    pub fn update_numbered(&mut self, numbers: &[u16], states: &mut [u8], table: &mut Table) -> Result<()> {
        let overflowing = self.fold_totals(&mut Numbered { states, width: self.layout.blank.len(), numbers });
        overflowing.into_iter().try_for_each(|(row, total)| self.insert_number(row, total, table))
    }

    /// Changes the states that were `found`.
    pub fn update(&mut self, found: &[Found], table: &mut Table) -> Result<()> {
        let overflowing = self.fold_totals(&mut Held(found, table));
        let mut repicked = Vec::new();
        for &found in found.iter().filter(|_| !self.layout.picks.is_empty()) {
            let row = found.row as usize;
            if !self.update_picks(row, table.state(found)).inspect_err(|_| self.batch.blame(row))? {
                repicked.push(row);
            }
        }
        // From here on states may move.
        overflowing.into_iter().try_for_each(|(row, total)| self.insert_number(row, total, table))?;
        for row in repicked {
            self.layout.blank.clone_into(&mut self.state);
            self.insert_with_picks(row, table)?;
        }
        Ok(())
    }

    /// Returns `false` if a pick of the row wins, and has another length than the one that it replaces.
    #[inline(always)]
    fn update_picks(&mut self, row: usize, state: &mut [u8]) -> Result<bool> {
        let mut end = self.layout.blank.len();
        for (pick, picks) in self.layout.picks.iter().zip(&mut self.picks) {
            let mut rest = &state[end..];
            let kept = take_value(&mut rest);
            end = state.len() - rest.len();
            if kept.is_some_and(|kept| picks.loses_to(row, kept)) || !picks.write(row, &mut self.pick)? {
                continue;
            }
            if pick.wins(Some(&self.pick), kept)? {
                if kept.is_none_or(|kept| kept.len() != self.pick.len()) {
                    return Ok(false);
                }
                state[end - self.pick.len()..end].copy_from_slice(&self.pick);
            }
        }
        Ok(true)
    }

    /// Gives the table a state for each of some `rows`. Their words are made side by side, a total at a time.
    pub fn insert_all(&mut self, rows: &[u32], table: &mut Table) -> Result<()> {
        const AT_ONCE: usize = 16 << 10;
        let width = self.layout.blank.len();
        for rows in rows.chunks((AT_ONCE / width.max(1)).max(1)) {
            let mut states = self.layout.blank.repeat(rows.len());
            let overflowing = self.fold_totals(&mut Fresh { states: &mut states, width, rows });
            for (number, &row) in rows.iter().enumerate() {
                let words = &states[number * width..][..width];
                if self.picks.is_empty() {
                    table.insert(self.keys.get(row as usize), words)?;
                } else {
                    words.clone_into(&mut self.state);
                    self.insert_with_picks(row as usize, table)?;
                }
            }
            overflowing.into_iter().try_for_each(|(row, total)| self.insert_number(row, total, table))?;
        }
        Ok(())
    }

    /// Gives the table the words in hand, with the picks of a row.
    #[inline(always)]
    fn insert_with_picks(&mut self, row: usize, table: &mut Table) -> Result<()> {
        let mut filled = self.state.len();
        for picks in &mut self.picks {
            let has_pick = picks.write(row, &mut self.pick).inspect_err(|_| self.batch.blame(row))?;
            put_value(has_pick.then_some(&self.pick[..]), &mut self.state);
            filled = if has_pick { self.state.len() } else { filled };
        }
        table.insert(self.keys.get(row), &self.state[..filled])
    }

    /// Gives the table a row's term of one sum, and nothing else.
    #[cold]
    fn insert_number(&mut self, row: usize, number: usize, table: &mut Table) -> Result<()> {
        let total = self.layout.totals[number];
        let terms = &self.terms[total.input.expect("a sum has an input")];
        self.layout.blank.clone_into(&mut self.state);
        if !total.fold(total.fold, &mut self.state, terms.words[row]) {
            let term = terms.exact(row)?;
            let term = if total.fold == Fold::Squares { term.clone().times(term) } else { term };
            self.layout.start_large(number, &term, &mut self.state);
        }
        table.insert(self.keys.get(row), &self.state[..])
    }
}
