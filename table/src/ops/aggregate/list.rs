//! The values that quantiles and distinct counts need. An entry's key starts with the number of its list.
//!
//! A *single* entry's key goes on with a value, and its content is how often that came, or nothing for once. Those are
//! sorted by the shuffle, so a list may be of any length.
//!
//! A *chunk* has no more key, and its content is short values, each after its length. The reader of a list holds those
//! and sorts them itself, which is far quicker. So each task puts only its share of the reader's memory into chunks.

use brimful::batch::{Groups, key_hash, prefetch};
use brimful::memory::Sizing;
use brimful::{Compact, Key, ReadKey, Result};

use crate::value::{Dictionary, Keys};

/// The longest value in a chunk, which is one word with its length.
pub const SHORT_VALUE: usize = size_of::<u128>() - 1;
const CHUNK_BYTES: usize = 123;
/// So many rows ahead, their chunks are fetched into the processor's cache.
const LOOK_AHEAD: usize = 12;
const LONGEST_RECENT: usize = 26;

/// A group's key and an entry's, with a count.
#[derive(Clone, Copy)]
struct Recent {
    bytes: [u8; LONGEST_RECENT],
    group: u8,
    len: u8,
    count: u32,
}

/// It fills two cache lines.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Chunk {
    bytes: [u8; CHUNK_BYTES],
    len: u8,
    /// How many values this task has put into the chunks of this list.
    values: u32,
}

pub struct Lister {
    lists: usize,
    /// For each key of the dictionary, one for each list.
    chunks: Vec<Chunk>,
    /// Set once the dictionary has started anew, since the counts of the chunks are then lost.
    has_lost_count: bool,
    /// The single entries that were seen lately, so that a few values which repeat are not each sorted.
    recent: Vec<Recent>,
    /// How many entries have come and how many of those were known, since it was last judged.
    seen: usize,
    known: usize,
    /// How many entries are still to pass it by, since it has been of no use.
    pause: usize,
    entry: Vec<u8>,
}

/// Takes one list's values from the rows of one batch.
pub struct BatchLister<'a, 'b, A> {
    lister: &'a mut Lister,
    list: usize,
    keys: &'a Keys,
    /// Empty if no value goes into a chunk.
    numbers: &'a [u16],
    most_in_chunks: u32,
    groups: &'a mut Groups<'b, A>,
}

pub fn times(content: &[u8]) -> u64 {
    Compact::read_key(&mut &*content, true).map_or(1, |times| times.0)
}

impl Lister {
    /// What each list takes for each key of the dictionary.
    pub const BYTES_PER_KEY: usize = size_of::<Chunk>();

    /// One for so many `lists`, and a dictionary of up to so many `keys`.
    pub fn new(sizing: &Sizing, lists: usize, keys: usize) -> Self {
        let len = if lists > 0 { (sizing.batch() / size_of::<Recent>()).next_power_of_two() } else { 0 };
        Self {
            lists,
            chunks: Vec::with_capacity(lists * keys),
            has_lost_count: false,
            recent: vec![Recent { bytes: [0; _], group: 0, len: 0, count: 0 }; len],
            seen: 0,
            known: 0,
            pause: 0,
            entry: Vec::new(),
        }
    }

    /// The way into a `list` for the batch that has these `keys`, which the dictionary has been given.
    pub fn of_batch<'a, 'b, A>(
        &'a mut self,
        list: usize,
        keys: &'a Keys,
        dictionary: &'a Dictionary,
        groups: &'a mut Groups<'b, A>,
    ) -> BatchLister<'a, 'b, A> {
        let numbers = dictionary.numbers().filter(|_| !self.has_lost_count).unwrap_or_default();
        if !numbers.is_empty() {
            self.chunks.resize(dictionary.keys().len() * self.lists, Chunk { bytes: [0; _], len: 0, values: 0 });
        }
        let most_in_chunks = (groups.share_of_reader / size_of::<u128>()) as u32;
        self.entry = Vec::new();
        BatchLister { lister: self, list, keys, numbers, most_in_chunks, groups }
    }

    /// Takes the single `entry`, which is the key of its group, of the length `group`, and then its own.
    #[inline(always)]
    fn add_single<A>(&mut self, group: usize, groups: &mut Groups<'_, A>) -> Result<()> {
        let key = &self.entry[..];
        if self.pause > 0 || key.len() > LONGEST_RECENT {
            self.pause = self.pause.saturating_sub(1);
            return groups.list(&key[..group], &key[group..], &[]);
        }
        self.seen += 1;
        if self.seen == 4 * self.recent.len() {
            self.pause = if self.known < self.seen / 4 { 32 * self.seen } else { 0 };
            (self.seen, self.known) = (0, 0);
        }
        let slot = key_hash(key) as usize & (self.recent.len() - 1);
        let recent = &mut self.recent[slot];
        if recent.bytes[..recent.len.into()] == *key && recent.count < u32::MAX {
            recent.count += 1;
            self.known += 1;
            return Ok(());
        }
        recent.pass_on(groups)?;
        recent.bytes[..key.len()].copy_from_slice(key);
        (recent.group, recent.len, recent.count) = (group as u8, key.len() as u8, 1);
        Ok(())
    }

    /// Passes on the chunks, before the dictionary forgets its keys.
    pub fn flush_chunks<A>(&mut self, dictionary: &Dictionary, groups: &mut Groups<'_, A>) -> Result<()> {
        self.has_lost_count = true;
        for (group, chunks) in dictionary.keys().zip(std::mem::take(&mut self.chunks).chunks_mut(self.lists.max(1))) {
            for (list, chunk) in chunks.iter_mut().enumerate().filter(|(_, chunk)| chunk.len > 0) {
                chunk.pass_on(group, list, groups)?;
            }
        }
        Ok(())
    }

    pub fn flush<A>(&mut self, groups: &mut Groups<'_, A>) -> Result<()> {
        self.recent.iter_mut().try_for_each(|recent| recent.pass_on(groups))
    }
}

impl<A> BatchLister<'_, '_, A> {
    /// Takes the value of a row, which is not empty.
    #[inline(always)]
    pub fn add(&mut self, row: usize, value: &[u8]) -> Result<()> {
        let Lister { chunks, lists, entry, .. } = self.lister;
        if let Some(&later) = self.numbers.get(row + LOOK_AHEAD) {
            let chunk = chunks.as_ptr().wrapping_add(usize::from(later) * *lists + self.list).cast::<u8>();
            prefetch(chunk);
            prefetch(chunk.wrapping_add(size_of::<Chunk>() / 2));
        }
        if let Some(&number) = self.numbers.get(row)
            && let chunk = &mut chunks[usize::from(number) * *lists + self.list]
            && chunk.values < self.most_in_chunks
            && value.len() <= SHORT_VALUE
        {
            if usize::from(chunk.len) + 1 + value.len() > CHUNK_BYTES {
                chunk.pass_on(self.keys.get(row), self.list, self.groups)?;
            }
            chunk.push(value);
            return Ok(());
        }
        let group = self.keys.get(row);
        entry.clear();
        entry.extend_from_slice(group);
        Compact(self.list as u64).write_key(entry, false);
        entry.extend_from_slice(value);
        self.lister.add_single(group.len(), self.groups)
    }
}

impl Chunk {
    #[inline(always)]
    fn push(&mut self, value: &[u8]) {
        let start = usize::from(self.len);
        self.bytes[start] = value.len() as u8;
        self.bytes[start + 1..][..value.len()].copy_from_slice(value);
        self.len += 1 + value.len() as u8;
        self.values += 1;
    }

    #[inline(never)]
    fn pass_on<A>(&mut self, group: &[u8], list: usize, groups: &mut Groups<'_, A>) -> Result<()> {
        groups.list(group, &Compact(list as u64), &self.bytes[..std::mem::take(&mut self.len).into()])
    }
}

impl Recent {
    fn pass_on<A>(&mut self, groups: &mut Groups<'_, A>) -> Result<()> {
        let (group, key) = self.bytes[..self.len.into()].split_at(self.group.into());
        match std::mem::take(&mut self.count) {
            0 => Ok(()),
            1 => groups.list(group, key, &[]),
            count => groups.list(group, key, Compact(count.into()).key_bytes(&mut Vec::new())),
        }
    }
}
