//! Batches into their groups. While a task meets few keys, it keeps their states itself, by their numbers in a
//! dictionary. Otherwise it looks the keys up in the hash aggregate.

use std::sync::Arc;

use brimful::batch::value::Digits;
use brimful::batch::{Batch, Batches, Groups, Place, Probe, take_value};
use brimful::memory::Sizing;
use brimful::{Position, Result};

use super::fold::Rows;
use super::list::Lister;
use super::measure::{Aggregation, Listed};
use super::state::Layout;
use super::subtotals::Subtotals;
use super::terms::{Terms, Word};
use crate::ops::{prepared, prepared_keys};
use crate::plan::Plan;
use crate::scan::Scan;
use crate::value::{Dictionary, Equality, Field, KeyForm, Keys};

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
    dictionary: Dictionary,
    /// The state of each key in the dictionary, unless states have picks, whose length is not fixed.
    states: Option<Vec<u8>>,
    words: Vec<Vec<Word>>,
    probe: Probe,
    /// How many batches go without a probe, since the last one found next to nothing.
    pause: u32,
    lister: Lister,
}

impl Inserter {
    pub fn new(aggregation: &Arc<Aggregation>, places: &Arc<Places>, sizing: &Sizing) -> Self {
        let Aggregation { keys, inputs, layout, lists, .. } = &**aggregation;
        let per_row = size_of::<Word>() * inputs.len() + 2 * keys.len() + 64;
        let per_key = Dictionary::BYTES_PER_KEY + layout.blank.len() + lists.len() * Lister::BYTES_PER_KEY;
        let most_keys = if layout.picks.is_empty() || !lists.is_empty() { usize::MAX } else { Dictionary::FEW };
        let dictionary = Dictionary::new((sizing.cached_groups() / per_key).min(most_keys));
        Self {
            aggregation: aggregation.clone(),
            places: places.clone(),
            most_rows: (sizing.batch() / per_row).clamp(1, 2048),
            keys: Keys::default(),
            states: layout.picks.is_empty().then(|| Vec::with_capacity(dictionary.capacity() * layout.blank.len())),
            words: vec![Vec::new(); inputs.len()],
            probe: Probe::default(),
            pause: 0,
            lister: Lister::new(sizing, lists.len(), dictionary.capacity()),
            dictionary,
        }
    }

    pub fn insert(&mut self, batch: &Batch, groups: &mut Groups<'_, Layout>) -> Result<()> {
        if batch.len == 0 {
            // The whole table is a group even if it has no rows.
            if self.aggregation.keys.is_empty() {
                groups.table.borrow_mut().insert(&[0u8; 0][..], &self.aggregation.layout.blank[..])?;
            }
            self.flush_dictionary(groups)?;
            return self.lister.flush(groups);
        }
        let mut first = groups.first;
        batch.each_slice(self.most_rows, |slice| {
            self.insert_slice(slice, first, groups)?;
            self.keys.shrink();
            first = first.plus(slice.len);
            if self.dictionary.is_full() { self.flush_dictionary(groups) } else { Ok(()) }
        })
    }

    /// Passes on all that is kept by the numbers of the dictionary's keys.
    fn flush_dictionary(&mut self, groups: &mut Groups<'_, Layout>) -> Result<()> {
        if let Some(states) = &mut self.states {
            let blank = &self.aggregation.layout.blank;
            let mut table = groups.table.borrow_mut();
            for (number, key) in self.dictionary.keys().enumerate() {
                table.insert(key, states.get(number * blank.len()..(number + 1) * blank.len()).unwrap_or(blank))?;
            }
            states.clear();
        }
        self.lister.flush_chunks(&self.dictionary, groups)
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
        self.dictionary.number(keys);
        if let Some(states) = &mut self.states {
            while states.len() < self.dictionary.keys().len() * layout.blank.len() {
                states.extend_from_slice(&layout.blank);
            }
            if let Some(subtotals) = Subtotals::new(&self.aggregation, &self.dictionary, batch, &self.places.inputs) {
                return subtotals.fold(states, &mut groups.table.borrow_mut());
            }
        }
        let terms = inputs.iter().zip(&self.places.inputs).zip(&mut self.words);
        let terms =
            terms.map(|((input, (_, place)), words)| input.read(batch, place, words)).collect::<Result<Vec<_>>>()?;
        let picks = layout.picks.iter().zip(&self.places.picks);
        let picks = picks.map(|(pick, (own, prepared))| pick.of(batch, own, prepared, first));
        let mut rows = Rows::new(batch, layout, keys, &terms, picks.collect::<Result<_>>()?);

        let mut table = groups.table.borrow_mut();
        if let (Some(states), Some(numbers)) = (&mut self.states, self.dictionary.numbers()) {
            rows.update_numbered(numbers, states, &mut table)?;
        } else if self.pause > 0 {
            self.pause -= 1;
            rows.insert_all(&Vec::from_iter(0..batch.len as u32), &mut table)?;
        } else {
            self.dictionary.probe(keys, &table, &mut self.probe);
            let is_cold = table.states() > 4 * Batch::MOST_ROWS && self.probe.found.len() < batch.len / 3;
            self.pause = if is_cold { 16 } else { 0 };
            rows.update(&self.probe.found, &mut table)?;
            rows.insert_all(&self.probe.missing, &mut table)?;
        }
        drop((table, rows));

        let mut value_lists = self.places.lists.chunks(1);
        for (number, list) in lists.iter().enumerate() {
            let mut lister = self.lister.of_batch(number, keys, &self.dictionary, groups);
            if let Listed::Numbers(input) = *list {
                let mut value = Vec::new();
                batch.each_row(|row| {
                    value.clear();
                    if write_number(&terms[input], row, &mut value)? { lister.add(row, &value) } else { Ok(()) }
                })?;
            } else if let Some(field) = value_lists.next() {
                let mut values = Keys::default();
                Equality::new(batch, field)?.fill(batch, &mut values)?;
                batch.each_row(|row| match values.get(row) {
                    value if take_value(&mut &*value).is_none() => Ok(()),
                    value => lister.add(row, value),
                })?;
            }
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
