//! Reading the [lists](super::list) of a group in order, for its quantiles and distinct counts.

use brimful::{Compact, ReadKey, Result};

use super::list::{SHORT_VALUE, times};
use super::measure::{Aggregation, Formula, WHOLE};
use crate::value::Exact;

/// What the lists of one group have held so far.
#[derive(Default)]
pub struct Ranks {
    seen: Vec<Seen>,
    /// For each measure, its quantile times [`WHOLE`].
    quantiles: Vec<Option<Exact>>,
    /// The list that is being read.
    list: usize,
    /// The values of its chunks, as [words](word). They are sorted once all have come.
    words: Vec<u128>,
    /// How many of those have been counted, once they are sorted.
    counted: Option<usize>,
    /// The word of its last value, and that value itself if it is too long for one.
    last_word: u128,
    last_value: Vec<u8>,
}

#[derive(Clone, Default)]
struct Seen {
    distinct: u64,
    values: u64,
    /// The ranks that quantiles still wait for, the lowest last, each with its measure and its weight.
    wanted: Vec<(u64, usize, u64)>,
}

/// A number that orders as the value does which is the first `len` of `bytes`. Its lowest byte is that length, and
/// values that are too long for a chunk are cut short.
#[inline(always)]
fn word(bytes: &[u8], len: usize) -> u128 {
    let first = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; _];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    u128::from_be_bytes(first) & !(u128::MAX >> (8 * len.min(SHORT_VALUE))) | len.min(SHORT_VALUE + 1) as u128
}

impl Ranks {
    pub fn start(&mut self, aggregation: &Aggregation, state: &[u8]) {
        self.seen.resize(aggregation.lists.len(), Seen::default());
        for seen in &mut self.seen {
            (seen.distinct, seen.values) = (0, 0);
            seen.wanted.clear();
        }
        self.quantiles.clear();
        self.quantiles.resize(aggregation.measures.len(), None);
        for (number, measure) in aggregation.measures.iter().enumerate() {
            let Formula::Quantile { list, count, share } = measure.formula else { continue };
            // The quantile lies between two ranks.
            let place = aggregation.layout.count(state, count).saturating_sub(1) * share;
            let ranks = [(place / WHOLE, number, WHOLE - place % WHOLE), (place / WHOLE + 1, number, place % WHOLE)];
            self.seen[list].wanted.extend(ranks.into_iter().filter(|&(_, _, weight)| weight > 0));
            self.seen[list].wanted.sort_by(|a, b| b.cmp(a));
        }
    }

    #[inline(always)]
    pub fn read(&mut self, mut entry: &[u8], mut content: &[u8]) -> Result<()> {
        let list = Compact::read_key(&mut entry, false).map_or(0, |list| list.0 as usize);
        if list != self.list {
            self.end_list()?;
            self.list = list;
        }
        if !entry.is_empty() {
            return self.count_single(entry, times(content));
        }
        while let Some((&len, rest)) = content.split_first() {
            self.words.push(word(rest, len.into()));
            content = &rest[len.into()..];
        }
        Ok(())
    }

    #[inline(always)]
    fn count_single(&mut self, value: &[u8], times: u64) -> Result<()> {
        let own = word(value, value.len());
        if !self.words.is_empty() {
            self.count_words_below(own)?;
        }
        let is_long = value.len() > SHORT_VALUE;
        if own != self.last_word || is_long && value != self.last_value {
            self.seen[self.list].distinct += 1;
            self.last_word = own;
            if is_long {
                value.clone_into(&mut self.last_value);
            }
        }
        let seen = &mut self.seen[self.list];
        seen.values += times;
        while let Some((_, measure, weight)) = seen.wanted.pop_if(|(rank, ..)| *rank < seen.values) {
            add_share(&mut self.quantiles[measure], value, weight)?;
        }
        Ok(())
    }

    fn count_words_below(&mut self, limit: u128) -> Result<()> {
        let start = self.counted.unwrap_or_else(|| {
            self.words.sort_unstable();
            0
        });
        let seen = &mut self.seen[self.list];
        let mut end = start;
        for &word in self.words[start..].iter().take_while(|&&word| word < limit) {
            seen.distinct += u64::from(word != self.last_word);
            self.last_word = word;
            end += 1;
        }
        let before = seen.values;
        seen.values += (end - start) as u64;
        while let Some((rank, measure, weight)) = seen.wanted.pop_if(|(rank, ..)| *rank < seen.values) {
            let bytes = self.words[start + (rank - before) as usize].to_be_bytes();
            add_share(&mut self.quantiles[measure], &bytes[..bytes[SHORT_VALUE].into()], weight)?;
        }
        self.counted = Some(end);
        Ok(())
    }

    /// Counts what is left of the list that is being read.
    pub fn end_list(&mut self) -> Result<()> {
        if !self.words.is_empty() {
            self.count_words_below(u128::MAX)?;
        }
        self.words.clear();
        self.counted = None;
        self.last_word = 0;
        Ok(())
    }

    pub fn distinct(&self, list: usize) -> u64 {
        self.seen[list].distinct
    }

    pub fn take_quantile(&mut self, measure: usize) -> Option<Exact> {
        self.quantiles[measure].take()
    }
}

fn add_share(quantile: &mut Option<Exact>, value: &[u8], weight: u64) -> Result<()> {
    let share = Exact::from_key(value)?.times(Exact::new(weight, 0));
    *quantile = Some(quantile.take().into_iter().fold(share, Exact::plus));
    Ok(())
}
