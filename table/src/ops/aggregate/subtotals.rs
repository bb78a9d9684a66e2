//! A batch of few keys and of plain integers is folded for each key first, so that a state is changed once for the
//! batch and not for each row.

use arrow_array::{Array, ArrayRef};
use arrow_buffer::ScalarBuffer;
use brimful::Result;
use brimful::batch::{Batch, Class, HashAggregate, Numbers, Place};

use super::measure::Aggregation;
use super::state::{Fold, Layout};
use super::terms::Word;
use crate::value::{Dictionary, Field};

/// Neighbouring rows go to different subtotals, so that one of the same key need not wait for the last.
const LANES: usize = 4;
/// No sum of a batch overflows if its values have no more bits than this.
const MOST_BITS: u32 = 62 - Batch::MOST_ROWS.ilog2();

/// The values of an array, if they are all small integers and none is null.
fn small_integers(array: &ArrayRef) -> Option<ScalarBuffer<i64>> {
    let values = match Numbers::of(array).filter(|_| array.null_count() == 0)? {
        Numbers::Narrow(values) => values,
        Numbers::Wide(values) => {
            let lost = values.iter().fold(0, |lost, &value| lost | (value >> 64) as i64 ^ value as i64 >> 63);
            (lost == 0).then(|| Vec::from_iter(values.iter().map(|&value| value as i64)).into())?
        }
        Numbers::Float(_) => return None,
    };
    let excess = values.iter().fold(0, |excess, value| excess | value.wrapping_add(1 << MOST_BITS) as u64);
    (excess >> (MOST_BITS + 1) == 0).then_some(values)
}

/// For each of so many `keys`, the fold of the values of the rows that have its number.
#[inline(always)]
fn by_key(numbers: &[u16], keys: usize, values: &[i64], empty: i64, fold: impl Fn(i64, i64) -> i64) -> Vec<i64> {
    let mut lanes = vec![[empty; LANES]; keys];
    let mut add = |numbers: &[u16], values: &[i64]| {
        for (lane, (&number, &value)) in numbers.iter().zip(values).enumerate() {
            let subtotal = &mut lanes[usize::from(number)][lane];
            *subtotal = fold(*subtotal, value);
        }
    };
    let ((numbers, last_numbers), (values, last_values)) = (numbers.as_chunks::<LANES>(), values.as_chunks::<LANES>());
    numbers.iter().zip(values).for_each(|(numbers, values)| add(numbers, values));
    add(last_numbers, last_values);
    lanes.into_iter().map(|lanes| lanes.into_iter().fold(empty, &fold)).collect()
}

/// The inputs of a batch that can be folded so.
pub struct Subtotals<'a> {
    aggregation: &'a Aggregation,
    dictionary: &'a Dictionary,
    numbers: &'a [u16],
    inputs: Vec<ScalarBuffer<i64>>,
}

impl<'a> Subtotals<'a> {
    /// The `dictionary` has been given the batch's keys.
    pub fn new(
        aggregation: &'a Aggregation,
        dictionary: &'a Dictionary,
        batch: &Batch,
        inputs: &[(Field, Place)],
    ) -> Option<Self> {
        let numbers = dictionary.numbers().filter(|numbers| 8 * dictionary.keys().len() <= numbers.len())?;
        let has_squares = aggregation.layout.totals.iter().any(|total| total.fold == Fold::Squares);
        if has_squares || !aggregation.lists.is_empty() {
            return None;
        }
        let inputs = inputs.iter().map(|(_, place)| small_integers(&batch.arrays[place.array()]));
        Some(Self { aggregation, dictionary, numbers, inputs: inputs.collect::<Option<_>>()? })
    }

    /// Changes the `states` of the dictionary's keys. A sum that has no room there goes to the `table`.
    pub fn fold(&self, states: &mut [u8], table: &mut HashAggregate<[u8], Layout>) -> Result<()> {
        static ONES: [i64; Batch::MOST_ROWS] = [1; _];
        let Aggregation { layout, inputs, .. } = self.aggregation;
        let (numbers, keys) = (self.numbers, self.dictionary.keys().len());
        let counts = by_key(numbers, keys, &ONES[..numbers.len()], 0, i64::wrapping_add);
        for total in &layout.totals {
            let Some(input) = total.input.filter(|_| total.fold != Fold::Count) else {
                let states = states.chunks_exact_mut(layout.blank.len());
                states.zip(&counts).for_each(|(state, &count)| total.count(state, count as u64));
                continue;
            };
            let values = &self.inputs[input];
            let subtotals = match total.fold {
                Fold::Greatest => by_key(numbers, keys, values, i64::MIN, i64::max),
                Fold::Least => by_key(numbers, keys, values, i64::MAX, i64::min),
                _ => by_key(numbers, keys, values, 0, i64::wrapping_add),
            };
            let word = |subtotal: i64| match (total.fold, inputs[input].field.class()) {
                (Fold::Sum, Some(Class::Exact(scale))) => Word::new(subtotal.into(), scale as u32),
                (Fold::Sum, _) => Word::new(subtotal.into(), 0),
                _ => Word(subtotal.into()),
            };
            let groups = self.dictionary.keys().zip(states.chunks_exact_mut(layout.blank.len()));
            for (number, (key, state)) in groups.enumerate().filter(|(number, _)| counts[*number] > 0) {
                if !total.fold(total.fold, state, word(subtotals[number])) {
                    let mut alone = layout.blank.clone();
                    total.fold(total.fold, &mut alone, word(subtotals[number]));
                    table.insert(key, &alone[..])?;
                }
            }
        }
        Ok(())
    }
}
