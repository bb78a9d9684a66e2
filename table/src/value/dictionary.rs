//! Numbers for the short keys that a task meets, while those are few. A number indexes arrays that stay in the
//! processor's cache, which is several times quicker than finding a key in the hash aggregate.

use brimful::batch::{HashAggregate, Probe};

use super::Keys;
use super::equality::WORD;

/// So few slots are taken that most keys are at home, and the processor foresees the end of a probe.
const SLOTS_PER_KEY: usize = 4;
/// Keys that are built to collide fill the dictionary, and cost no more than many keys do.
const LONGEST_PROBE: usize = 32;

pub struct Dictionary {
    /// One more than the number of a key, or zero.
    slots: Vec<u16>,
    words: Vec<[u8; WORD]>,
    lens: Vec<u8>,
    capacity: usize,
    /// The number of each row's key in the last batch. It is empty if that batch was not numbered.
    numbers: Vec<u16>,
    is_full: bool,
    /// How many rows it has numbered since it was last cleared.
    rows: usize,
    /// How many rows are still to pass it by since it was of no use, and how many did so the last time.
    pause: usize,
    last_pause: usize,
}

/// The first of so many `slots` at which a key is looked for.
#[inline(always)]
fn home(word: &[u8; WORD], slots: usize) -> usize {
    /// The fractions of the golden ratio and of pi.
    const NOISE: [u64; 2] = [0x9E37_79B9_7F4A_7C15, 0x243F_6A88_85A3_08D3];
    let bits = u128::from_le_bytes(*word);
    let mixed = (bits as u64).wrapping_mul(NOISE[0]) ^ (bits >> 64) as u64;
    let hash = (mixed ^ mixed >> 32).wrapping_mul(NOISE[1]);
    (hash >> (u64::BITS - slots.ilog2())) as usize
}

impl Dictionary {
    /// The most that a key takes.
    pub const BYTES_PER_KEY: usize = WORD + 1 + 2 * SLOTS_PER_KEY * size_of::<u16>();
    /// With more keys than this, [`Dictionary::probe`] gains nothing.
    pub const FEW: usize = 256;
    const MOST_KEYS: usize = 1 << 15;

    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.clamp(1, Self::MOST_KEYS);
        Self {
            slots: vec![0; (SLOTS_PER_KEY * capacity).next_power_of_two() + LONGEST_PROBE],
            words: Vec::with_capacity(capacity),
            lens: Vec::with_capacity(capacity),
            capacity,
            numbers: Vec::new(),
            is_full: false,
            rows: 0,
            pause: 0,
            last_pause: 0,
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The keys, in the order of their numbers.
    pub fn keys(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.words.iter().zip(&self.lens).map(|(word, &len)| &word[..len.into()])
    }

    /// The number of each row's key, if the last batch was numbered.
    pub fn numbers(&self) -> Option<&[u16]> {
        Some(&self.numbers[..]).filter(|numbers| !numbers.is_empty())
    }

    /// Whether the last batch had a key too many. If so, the next one starts the numbers anew.
    pub fn is_full(&self) -> bool {
        self.is_full
    }

    /// Numbers the keys of a batch, unless they are long or have lately been too many.
    pub fn number(&mut self, keys: &Keys) {
        if self.is_full {
            self.clear();
        }
        self.numbers.clear();
        let Some((words, lens)) = keys.short() else { return };
        if self.pause > 0 {
            self.pause = self.pause.saturating_sub(words.len());
            return;
        }
        let mut numbers = std::mem::take(&mut self.numbers);
        numbers.resize(words.len(), 0);
        let mut row = 0;
        while let Some(stranger) = self.find_at_home(&words[row..], &mut numbers[row..]) {
            row += stranger;
            let Some(number) = self.find_or_add(&words[row], lens[row]) else {
                self.is_full = true;
                return;
            };
            numbers[row] = number;
            row += 1;
        }
        self.rows += numbers.len();
        self.numbers = numbers;
    }

    /// Numbers keys for as long as each is in its home slot. Returns the place of the first that is not.
    #[inline(always)]
    fn find_at_home(&self, words: &[[u8; WORD]], numbers: &mut [u16]) -> Option<usize> {
        let (slots, known) = (&self.slots[..], &self.words[..]);
        words.iter().zip(numbers).position(|(word, number)| {
            *number = slots[home(word, slots.len())].wrapping_sub(1);
            known.get(usize::from(*number)) != Some(word)
        })
    }

    fn find_or_add(&mut self, word: &[u8; WORD], len: u8) -> Option<u16> {
        let home = home(word, self.slots.len());
        for slot in &mut self.slots[home..].iter_mut().take(LONGEST_PROBE) {
            if *slot == 0 {
                (self.words.len() < self.capacity).then_some(())?;
                self.words.push(*word);
                self.lens.push(len);
                *slot = self.words.len() as u16;
            }
            if self.words[usize::from(*slot - 1)] == *word {
                return Some(*slot - 1);
            }
        }
        None
    }

    /// Keys that come in runs repeat although they are many, so only keys that hardly did so make it pause.
    fn clear(&mut self) {
        let was_of_use = self.rows > 3 * self.words.len();
        self.last_pause = if was_of_use { 0 } else { (2 * self.last_pause).max(64 * self.capacity) };
        self.pause = self.last_pause;
        self.slots.fill(0);
        self.words.clear();
        self.lens.clear();
        self.rows = 0;
        self.is_full = false;
    }

    /// Looks up the `keys` that it was last given. Where they are few, each is looked up only once.
    pub fn probe<A>(&self, keys: &Keys, table: &HashAggregate<[u8], A>, probe: &mut Probe) {
        match self.numbers().filter(|numbers| self.words.len() <= numbers.len() / 4) {
            Some(numbers) => {
                table.probe(&Vec::from_iter(self.keys()), probe);
                probe.spread(numbers);
            }
            None => table.probe(&keys.all(), probe),
        }
    }
}
