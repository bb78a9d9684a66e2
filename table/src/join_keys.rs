//! What the held side of a join tells the scans beneath the other side. This is Spark's dynamic partition pruning.

use std::cmp::Ordering::{Equal, Greater, Less};
use std::collections::BTreeSet;

use arrow_array::ArrayRef;
use arrow_buffer::BooleanBuffer;
use brimful::Key;
use brimful::batch::value::{Digits, short_decimal};
use brimful::batch::{Batch, Cells, Charge, Class, Numbers, Place, mask_of};
use parking_lot::RwLock;

use crate::predicate::Condition;
use crate::value::{Field, Literal};

/// Up to so many keys are kept as they are.
const MOST_KEYS: usize = 256;
const LONGEST_TEXT: usize = 256;

/// The keys that the held side has had in one column, in the units of the other side's. They only ever grow, so a job
/// that runs again finds no fewer than it needs.
pub struct JoinKeys {
    are_text: bool,
    /// Whether the other side's are cells, and not typed values.
    meet_cells: bool,
    seen: RwLock<Seen>,
}

#[derive(Default)]
struct Seen {
    has_begun: bool,
    /// Set if the scan came first, or a key could not be told.
    is_unknown: bool,
    count: usize,
    range: Option<(i64, i64)>,
    /// Up to one more than [`MOST_KEYS`].
    numbers: BTreeSet<i64>,
    texts: BTreeSet<Vec<u8>>,
    filter: Option<BloomFilter>,
}

/// A Bloom filter with one hash, under which keys that are near each other stay so. Keys are mostly dense or come in
/// order, and the bits that they need are then in the processor's cache.
struct BloomFilter {
    words: Vec<u64>,
    charge: Charge,
}

impl BloomFilter {
    #[inline(always)]
    fn place(&self, key: i64) -> (usize, u64) {
        let scatter = ((key >> 20) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32;
        let bit = (key as u64).wrapping_add(scatter);
        ((bit / 64) as usize & (self.words.len() - 1), 1 << (bit % 64))
    }

    /// Halves it for as long as that leaves a word for each of so many `keys`.
    fn fit(&mut self, keys: usize) {
        const FEWEST_WORDS: usize = 4096;
        let len = keys.max(FEWEST_WORDS).next_power_of_two().min(self.words.len());
        let (kept, folded) = self.words.split_at_mut(len);
        for part in folded.chunks(len) {
            kept.iter_mut().zip(part).for_each(|(word, other)| *word |= other);
        }
        self.words.truncate(len);
        self.words.shrink_to_fit();
        self.charge.shrink_to(size_of_val(&self.words[..]));
    }
}

fn whole_number(text: &[u8]) -> Option<i64> {
    short_decimal(text, b'.').filter(|(_, decimals)| *decimals == 0).map(|(units, _)| units)
}

fn number_cell(number: i64) -> Literal {
    let digits = number.to_string();
    let key = Digits::parse(digits.as_bytes(), b'.').expect("it is a number").key_bytes(&mut Vec::new()).to_vec();
    Literal::Number(key, Some((number, 0)))
}

impl JoinKeys {
    /// An empty set, if the keys of `held` can be had in the units of `probing`.
    pub fn new(held: &Field, probing: &Field) -> Option<Self> {
        let is_plain =
            |field: &Field| !field.modifiers.as_text && !field.modifiers.any_case && field.modifiers.dates.is_none();
        let is_text = |field: &Field| {
            field.class().map_or(field.rules.is_text, |class| class == Class::Text) && !field.modifiers.loosens()
        };
        let are_text = is_text(held) && is_text(probing);
        let are_alike = match (held.class(), probing.class()) {
            (None, Some(Class::Exact(0))) => held.sole_mark().is_some(),
            (Some(Class::Exact(0)), None) => probing.rules.is_text,
            (own @ Some(Class::Exact(_) | Class::Instant(_)), other) => own == other,
            _ => are_text,
        };
        // A member of a cluster sees only a part of the keys.
        let can_prune = are_alike && is_plain(held) && is_plain(probing) && !brimful::cluster::is_member();
        can_prune.then(|| Self { are_text, meet_cells: probing.class().is_none(), seen: RwLock::default() })
    }

    /// Says that the stage which has the keys is about to run. No other does until it has ended.
    pub fn begin(&self, filter: Option<Charge>) {
        let seen = &mut *self.seen.write();
        if !seen.has_begun && !self.are_text && !self.meet_cells {
            seen.filter =
                filter.map(|charge| BloomFilter { words: vec![0; charge.bytes() / size_of::<u64>()], charge });
        }
        seen.has_begun = true;
    }

    /// Adds the keys of a batch, in which `field` is at `place`.
    pub fn add(&self, batch: &Batch, field: &Field, place: &Place) {
        if self.seen.read().is_unknown {
            return;
        }
        if self.are_text {
            return self.add_texts(batch, field, Cells::of(batch, place));
        }
        let array = &batch.arrays[place.array()];
        let keys: Option<Vec<i64>> = match (place, Numbers::of(array)) {
            (_, Some(Numbers::Narrow(values))) if array.null_count() == 0 => Some(values.to_vec()),
            (_, Some(Numbers::Narrow(values))) => {
                Some((0..batch.len).filter(|&row| array.is_valid(row)).map(|row| values[row]).collect())
            }
            (Place::Cell { .. }, _) => {
                let cells = Cells::of(batch, place);
                let whole =
                    |row| cells.decimal(row, field.notation.mark).filter(|&(_, decimals)| decimals == 0).map(|it| it.0);
                (0..batch.len).filter(|&row| !field.rules.is_missing(cells.get(row))).map(whole).collect()
            }
            _ => None,
        };
        let seen = &mut *self.seen.write();
        let Some(keys) = keys else { return seen.is_unknown = true };
        seen.count += keys.len();
        for key in keys {
            seen.range = Some(seen.range.map_or((key, key), |(least, greatest)| (least.min(key), greatest.max(key))));
            if seen.numbers.len() <= MOST_KEYS {
                seen.numbers.insert(key);
            }
            if let Some(filter) = &mut seen.filter {
                let (word, bit) = filter.place(key);
                filter.words[word] |= bit;
            }
        }
    }

    fn add_texts(&self, batch: &Batch, field: &Field, cells: Cells<'_>) {
        let seen = &mut *self.seen.write();
        for cell in (0..batch.len).map(|row| cells.get(row)).filter(|&cell| !field.rules.is_missing(cell)) {
            // A fraction may be read in two ways, and an empty folder name is a null.
            let is_unsure = cell.text.iter().all(|byte| b"-0123456789.,".contains(byte))
                && !cell.text.get(1..).is_some_and(|rest| rest.contains(&b'-'))
                && whole_number(cell.text).is_none();
            if is_unsure || cell.text.len() > LONGEST_TEXT || seen.texts.len() > MOST_KEYS {
                return seen.is_unknown = true;
            }
            if !seen.texts.contains(cell.text) {
                seen.texts.insert(cell.text.into());
            }
        }
    }

    /// What every key passes. A scan asks just before its stage.
    pub fn conditions(&self) -> Vec<Condition> {
        let seen = &mut *self.seen.write();
        seen.is_unknown |= !seen.has_begun;
        if let Some(filter) = &mut seen.filter {
            filter.fit(seen.count);
        }
        let compares = |accepted, literals| Condition::Compares { accepted, literals, negated: false };
        let units = |&key: &i64| match self.meet_cells {
            true => number_cell(key),
            false => Literal::Units { floor: key.into(), is_exact: true },
        };
        match seen.range {
            _ if seen.is_unknown => Vec::new(),
            _ if self.are_text => {
                // A whole number has other spellings that match it.
                let literals =
                    |text: &Vec<u8>| [Some(Literal::Text(text.clone())), whole_number(text).map(number_cell)];
                vec![compares(&[Equal], seen.texts.iter().flat_map(literals).flatten().collect())]
            }
            Some((least, greatest)) if seen.numbers.len() > MOST_KEYS => {
                vec![compares(&[Greater, Equal], vec![units(&least)]), compares(&[Less, Equal], vec![units(&greatest)])]
            }
            _ => vec![compares(&[Equal], seen.numbers.iter().map(units).collect())],
        }
    }

    /// Which values may be among the keys, unless that is not known.
    pub fn mask(&self, array: &ArrayRef) -> Option<BooleanBuffer> {
        let seen = self.seen.read();
        let filter = seen.filter.as_ref().filter(|_| !seen.is_unknown)?;
        let Some(Numbers::Narrow(values)) = Numbers::of(array) else { return None };
        Some(mask_of(&values, |value| {
            let (word, bit) = filter.place(value);
            filter.words[word] & bit != 0
        }))
    }
}
