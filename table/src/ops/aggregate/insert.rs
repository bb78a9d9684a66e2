//! Batches into their groups. The rows whose states are found change them in place, a total at a time. Each of the
//! others, and whatever does not fit in place, becomes a state of its own for the hash aggregate to merge.

use std::sync::Arc;

use brimful::batch::value::Digits;
use brimful::batch::{Batch, Batches, Found, Groups, HashAggregate, Place, Probe, put_value, take_value};
use brimful::memory::Sizing;
use brimful::{Compact, Key, Position, Result};

use super::list::Lister;
use super::measure::{Aggregation, Listed};
use super::pick::Picks;
use super::state::{Fold, Layout};
use super::terms::{Terms, Word};
use crate::ops::{prepared, prepared_keys};
use crate::plan::Plan;
use crate::scan::Scan;
use crate::value::{Equality, Field, KeyForm, Keys};

type Table = HashAggregate<[u8], Layout>;

/// Where an aggregation's columns are in the batches of its input.
pub struct Places {
    keys: Vec<(Field, Place, KeyForm)>,
    inputs: Vec<(Field, Place)>,
    /// Each after the place of its operand.
    picks: Vec<(Place, (Field, Place))>,
    /// For the lists of values.
    lists: Vec<(Field, Place, KeyForm)>,
}

impl Places {
    pub fn prepare(input: &Plan, aggregation: &Arc<Aggregation>) -> Result<(Batches, Self)> {
        let values = |list: &Listed| if let Listed::Values(field) = list { Some(Field::clone(field)) } else { None };
        let fields: [Vec<Field>; 4] = [
            aggregation.keys.clone(),
            aggregation.inputs.iter().map(|input| input.field.clone()).collect(),
            aggregation.layout.picks.iter().map(|pick| pick.field.clone()).collect(),
            aggregation.lists.iter().filter_map(values).collect(),
        ];
        let mut batches = input.batches(fields.iter().flatten().map(|field| &field.operand))?;
        let own = fields.each_ref().map(|fields| Vec::from_iter(batches.places.drain(..fields.len())));
        let places = Self {
            keys: prepared_keys(&mut batches, &fields[0], &own[0]),
            inputs: prepared(&mut batches, &fields[1], &own[1]),
            picks: own[2].iter().cloned().zip(prepared(&mut batches, &fields[2], &own[2])).collect(),
            lists: prepared_keys(&mut batches, &fields[3], &own[3]),
        };
        if input.scans().all(Scan::skips_bad_rows) && input.scans().count() == 1 {
            let (aggregation, inputs) = (aggregation.clone(), places.inputs.clone());
            batches = batches.sift(move |batch| {
                let mut words = Vec::new();
                let mut inputs = aggregation.inputs.iter().zip(&inputs);
                inputs.try_for_each(|(input, (_, place))| input.read(batch, place, &mut words).map(drop))
            });
        }
        Ok((batches, places))
    }
}

/// One task's way into the groups.
pub struct Inserter {
    aggregation: Arc<Aggregation>,
    places: Arc<Places>,
    /// So many rows' words stay in the processor's cache, and in the allowance for records in flight.
    most_rows: usize,
    keys: Keys,
    words: Vec<Vec<Word>>,
    probe: Probe,
    /// How many batches go without a probe, since the last one found next to nothing.
    pause: u32,
    lister: Lister,
}

impl Inserter {
    pub fn new(aggregation: &Arc<Aggregation>, places: &Arc<Places>, sizing: &Sizing) -> Self {
        let per_row = size_of::<Word>() * aggregation.inputs.len() + 2 * aggregation.keys.len() + 64;
        Self {
            aggregation: aggregation.clone(),
            places: places.clone(),
            most_rows: (sizing.batch() / per_row).clamp(1, 2048),
            keys: Keys::default(),
            words: vec![Vec::new(); aggregation.inputs.len()],
            probe: Probe::default(),
            pause: 0,
            lister: Lister::new(sizing, !aggregation.lists.is_empty()),
        }
    }

    pub fn insert(&mut self, batch: &Batch, groups: &mut Groups<'_, Layout>) -> Result<()> {
        if batch.len == 0 {
            // The whole table is a group even if it has no rows.
            if self.aggregation.keys.is_empty() {
                groups.table.borrow_mut().insert(&[0u8; 0][..], &self.aggregation.layout.blank[..])?;
            }
            return self.lister.flush(groups);
        }
        let mut first = groups.first;
        batch.each_slice(self.most_rows, |slice| {
            self.insert_slice(slice, first, groups)?;
            self.keys.shrink();
            first = first.plus(slice.len);
            Ok(())
        })
    }

    fn insert_slice(&mut self, batch: &Batch, first: Position, groups: &mut Groups<'_, Layout>) -> Result<()> {
        let Aggregation { inputs, layout, lists, .. } = &*self.aggregation;
        if self.places.keys.is_empty() && inputs.is_empty() && layout.picks.is_empty() && lists.is_empty() {
            let mut state = layout.blank.clone();
            layout.totals.iter().for_each(|total| total.count(&mut state, batch.len as u64));
            return groups.table.borrow_mut().insert(&[0u8; 0][..], &state[..]);
        }
        Equality::new(batch, &self.places.keys)?.fill(batch, &mut self.keys)?;
        let keys = &self.keys;
        let terms = inputs.iter().zip(&self.places.inputs).zip(&mut self.words);
        let terms =
            terms.map(|((input, (_, place)), words)| input.read(batch, place, words)).collect::<Result<Vec<_>>>()?;
        let picks = layout
            .picks
            .iter()
            .zip(&self.places.picks)
            .map(|(pick, (own, prepared))| pick.of(batch, own, prepared, first));
        let mut rows = Rows {
            batch,
            layout,
            keys,
            terms: &terms,
            picks: picks.collect::<Result<_>>()?,
            state: Vec::new(),
            pick: Vec::new(),
        };

        let mut table = groups.table.borrow_mut();
        if self.pause > 0 {
            self.pause -= 1;
            rows.insert_all(&Vec::from_iter(0..batch.len as u32), &mut table)?;
        } else {
            keys.probe(&table, &mut self.probe);
            let is_cold = table.states() > 4 * Batch::MOST_ROWS && self.probe.found.len() < batch.len / 3;
            self.pause = if is_cold { 16 } else { 0 };
            rows.update(&self.probe.found, &mut table)?;
            rows.insert_all(&self.probe.missing, &mut table)?;
        }
        drop((table, rows));

        let mut value_lists = self.places.lists.chunks(1);
        let mut entry = Vec::new();
        for (number, list) in (0..).zip(lists) {
            let mut values = match list {
                Listed::Values(_) => value_lists.next().map(|field| Equality::new(batch, field)).transpose()?,
                Listed::Numbers(_) => None,
            };
            batch.each_row(|row| {
                entry.clear();
                entry.extend_from_slice(keys.get(row));
                Compact(number).write_key(&mut entry, false);
                let has_value = match (list, &mut values) {
                    (Listed::Numbers(input), _) => write_number(&terms[*input], row, &mut entry)?,
                    (_, values) => values.as_mut().map_or(Ok(false), |values| values.write(row, &mut entry))?,
                };
                if has_value { self.lister.add(&entry, keys.get(row).len(), groups) } else { Ok(()) }
            })?;
        }
        Ok(())
    }
}

/// Appends the key of a row's number, and returns whether it has one.
#[inline(always)]
fn write_number(terms: &Terms<'_>, row: usize, out: &mut Vec<u8>) -> Result<bool> {
    let word = terms.words[row];
    if word == Word::MISSING {
        return Ok(false);
    }
    match word.number().and_then(|(units, decimals)| Some((i64::try_from(units).ok()?, decimals))) {
        Some((units, decimals)) => Digits::write_short_key(units, decimals, out),
        None => terms.exact(row)?.write_key(out),
    }
    Ok(true)
}

/// The rows of a batch, ready for their states.
struct Rows<'a> {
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

impl Rows<'_> {
    /// Folds the rows into their states. Returns those rows and totals for which a word had no room.
    fn fold_totals<S: States>(&self, states: &mut S) -> Vec<(usize, usize)> {
        let mut overflowing = Vec::new();
        for (number, &total) in self.layout.totals.iter().enumerate() {
            let Some(words) = total.input.map(|input| self.terms[input].words) else {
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
                Fold::Sum => states.each(|row, state| check(row, total.fold(Fold::Sum, state, words[row]))),
                fold => states.each(|row, state| check(row, total.fold(fold, state, words[row]))),
            }
        }
        overflowing
    }

    /// Changes the states that were `found`.
    fn update(&mut self, found: &[Found], table: &mut Table) -> Result<()> {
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
    fn insert_all(&mut self, rows: &[u32], table: &mut Table) -> Result<()> {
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
