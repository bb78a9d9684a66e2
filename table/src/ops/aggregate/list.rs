//! The values that quantiles and distinct counts need. An entry's key is the number of its list and a value, and its
//! content is how often that came, or nothing for once.

use brimful::batch::{Groups, key_hash};
use brimful::memory::Sizing;
use brimful::{Compact, Key, ReadKey, Result};

const LONGEST: usize = 26;

/// A group's key and an entry's, with a count.
#[derive(Clone, Copy)]
struct Recent {
    bytes: [u8; LONGEST],
    group: u8,
    len: u8,
    count: u32,
}

/// Counts the entries that were seen lately, so that a few values which repeat are not each sorted.
pub struct Lister {
    recent: Vec<Recent>,
    /// How many entries have come and how many of those were known, since it was last judged.
    seen: usize,
    known: usize,
    /// How many entries are still to pass it by, since it has been of no use.
    pause: usize,
}

pub fn times(content: &[u8]) -> u64 {
    Compact::read_key(&mut &*content, true).map_or(1, |times| times.0)
}

impl Lister {
    pub fn new(sizing: &Sizing, is_used: bool) -> Self {
        let len = if is_used { (sizing.batch() / size_of::<Recent>()).next_power_of_two() } else { 0 };
        Self {
            recent: vec![Recent { bytes: [0; LONGEST], group: 0, len: 0, count: 0 }; len],
            seen: 0,
            known: 0,
            pause: 0,
        }
    }

    /// Takes an entry. `key` is that of its group, which has the length `group`, and then its own.
    #[inline(always)]
    pub fn add<A>(&mut self, key: &[u8], group: usize, groups: &mut Groups<'_, A>) -> Result<()> {
        if self.pause > 0 || key.len() > LONGEST {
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

    pub fn flush<A>(&mut self, groups: &mut Groups<'_, A>) -> Result<()> {
        self.recent.iter_mut().try_for_each(|recent| recent.pass_on(groups))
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
