//! An aggregate whose states are live values on the heap. They change in place, and are encoded only to spill.
//!
//! Their size cannot be known exactly. It is measured through serde now and then, and charged with room to spare for
//! what has grown, since a collection doubles and for a moment holds both copies.

use std::borrow::Borrow;
use std::cell::RefCell;
use std::mem::needs_drop;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use brimful_memory::{Charge, Error, ErrorKind, Need, Reservation, Result, Sizing, Spill, TaskMemory};
use brimful_storage::Spiller;
use hashbrown::HashTable;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bucket::{BUCKET_BYTES, bucket, bucket_bytes, words_hash};
use crate::codec::{self, heap_bytes};
use crate::demand::Demand;
use crate::{Compact, Key, Merge, ReadKey, Shuffle, short, stable_hash};

const MOST_WAITING: usize = 128;

/// Folds the values of a key into a state. Each task has states of its own, which merge in any order.
pub trait Fold<V: ?Sized>: Send + Sync + 'static {
    /// What it keeps for a key.
    type State: Serialize + DeserializeOwned + 'static;

    /// A copy of a value.
    type Copy: Borrow<V>;

    /// A copy of a value that is small, and that may be added a little later, so that the cache misses of several overlap.
    /// Either all values have one or none has.
    fn copy(&self, value: &V) -> Option<Self::Copy>;

    /// Adds a value to a state, which is `None` before the first and `Some` afterwards.
    fn add(&self, state: &mut Option<Self::State>, value: &V) -> Result<()>;

    /// Makes one state of two.
    fn merge(&self, state: Self::State, other: Self::State) -> Self::State;
}

/// The memory to allow for a state that had the `first` size, and has grown to `size`.
fn allowance(size: usize, first: usize) -> usize {
    size + size / 8 + 3 * size.saturating_sub(first)
}

struct Entry<S> {
    state: Option<S>,
    /// Where its key is among all keys.
    key: Range<usize>,
    values: u64,
    /// At so many values it is measured again.
    next_measure: u64,
    /// The weights of the values since then.
    unmeasured: usize,
    first_size: usize,
    allowed: usize,
}

impl<S> Entry<S> {
    /// Adds one without a state, and returns its number.
    #[cold]
    fn push(entries: &mut Vec<Self>, keys: &mut Vec<u8>, key: &[u8]) -> usize {
        let place = keys.len()..keys.len() + key.len();
        keys.extend_from_slice(key);
        entries.push(Self {
            state: None,
            key: place,
            values: 0,
            next_measure: 1,
            unmeasured: 0,
            first_size: 0,
            allowed: 0,
        });
        entries.len() - 1
    }
}

/// A key's place in the index. A short key is all there, so finding it reads nothing else.
#[derive(Clone, Copy)]
struct Slot {
    /// Its [`short::words`], or else its hash.
    words: [u64; 2],
    len: u32,
    entry: u32,
}

impl Slot {
    #[inline(always)]
    fn hash(&self) -> u64 {
        words_hash(self.words, self.len as usize)
    }
}

/// Folds for as long as it is granted memory, and then writes its states to its [`Shuffle`] in bucket order.
/// [`merge_live_states`] finishes the job.
pub struct LiveAggregate<V: ?Sized, F: Fold<V>> {
    fold: Arc<F>,
    shuffle: Arc<Shuffle>,
    index: HashTable<Slot>,
    entries: Vec<Entry<F::State>>,
    keys: Vec<u8>,
    scratch: Vec<u8>,
    /// Values that are counted and are yet to be added, each with the number of its entry.
    waiting: Vec<(u32, F::Copy)>,
    /// What all that is allowed.
    allowed: usize,
    /// The part of that which is for the copies of the largest state, once it is written.
    for_copies: usize,
    demand: Demand,
    charge: Option<Charge>,
    memory: Reservation,
    spiller: Spiller,
}

impl<V: ?Sized + 'static, F: Fold<V>> LiveAggregate<V, F> {
    /// An entry in a list that has doubled, its place in an index that is growing, and its place while it is sorted.
    const PER_ENTRY: usize = 2 * size_of::<Entry<F::State>>() + 4 * size_of::<Slot>();

    /// What [`LiveAggregate::new`] reserves.
    pub fn needs(sizing: &Sizing) -> [Need; 2] {
        [Need::new("live states", 4 * sizing.ordinary_record), Spiller::need(sizing)]
    }

    /// An empty aggregate. It spills for the task's other consumers whenever it is not borrowed.
    pub fn new(task: &TaskMemory, shuffle: &Arc<Shuffle>, fold: &Arc<F>) -> Result<Rc<RefCell<Self>>> {
        let spiller = shuffle.spiller(task)?;
        Ok(task.reserve(Self::needs(task.sizing())[0])?.into_consumer(|memory| Self {
            fold: fold.clone(),
            shuffle: shuffle.clone(),
            index: HashTable::new(),
            entries: Vec::new(),
            keys: Vec::new(),
            scratch: Vec::new(),
            waiting: Vec::new(),
            allowed: 0,
            for_copies: 0,
            demand: Demand::default(),
            charge: None,
            memory,
            spiller,
        }))
    }

    /// Adds a record, whose value is known to have at least `weight` bytes.
    #[inline(always)]
    pub fn insert<K: Key + ?Sized>(&mut self, key: &K, value: &V, weight: usize) -> Result<()> {
        let Self { index, entries, keys, .. } = self;
        let key = key.key_bytes(&mut self.scratch);
        let key_of = |slot: &Slot| &keys[entries[slot.entry as usize].key.clone()];
        let short_words = short::words(key);
        let words = short_words.unwrap_or_else(|| [stable_hash(0, key), 0]);
        let wanted = Slot { words, len: key.len() as u32, entry: entries.len() as u32 };
        let is_equal = |slot: &Slot| {
            (slot.words, slot.len) == (words, wanted.len) && (short_words.is_some() || key_of(slot) == key)
        };
        let number = match index.find(wanted.hash(), is_equal) {
            Some(slot) => slot.entry as usize,
            None => {
                self.memory.task().allow_record(key.len())?;
                index.insert_unique(wanted.hash(), wanted, Slot::hash);
                self.allowed += Self::PER_ENTRY + 2 * key.len();
                Entry::push(entries, keys, key)
            }
        };
        let entry = &mut entries[number];
        entry.values += 1;
        entry.unmeasured += weight;
        let is_due =
            entry.values == entry.next_measure || needs_drop::<F::State>() && entry.unmeasured > entry.allowed + 256;
        match self.fold.copy(value) {
            Some(copy) => self.waiting.push((number as u32, copy)),
            None => self.fold.add(&mut entry.state, value)?,
        }
        if is_due {
            self.measure(number, weight)
        } else if self.waiting.len() == MOST_WAITING {
            self.add_waiting()
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn add_waiting(&mut self) -> Result<()> {
        for (number, value) in self.waiting.drain(..) {
            self.fold.add(&mut self.entries[number as usize].state, value.borrow())?;
        }
        Ok(())
    }

    /// Measuring takes time for each part of a state, so it comes after a share of its values or of its size.
    /// The `weight` is that of the last value.
    #[inline(never)]
    fn measure(&mut self, number: usize, weight: usize) -> Result<()> {
        const LEAST_PAUSE: u64 = 64;
        self.add_waiting()?;
        let entry = &mut self.entries[number];
        let size = if needs_drop::<F::State>() { entry.state.as_ref().map_or(0, heap_bytes) } else { 0 };
        // A state that has taken over a large value has not grown, any more than if that had come first.
        entry.first_size = if entry.values == 1 { size } else { entry.first_size.max(size.min(weight)) };
        entry.unmeasured = 0;
        let pause = (entry.values / 4).min(LEAST_PAUSE + size as u64 / 16);
        entry.next_measure = if needs_drop::<F::State>() { entry.values + pause + 1 } else { u64::MAX };
        let allowed = allowance(size, entry.first_size).max(entry.allowed);
        self.allowed += allowed - std::mem::replace(&mut entry.allowed, allowed);

        let sizing = self.memory.task().sizing();
        if size > sizing.ordinary_record {
            let for_copies = sizing.room_for_copies(size, 0).max(self.for_copies);
            self.allowed += for_copies - std::mem::replace(&mut self.for_copies, for_copies);
        }
        // A state that keeps growing is written before it is too long for a record.
        let is_overgrown = size.saturating_sub(entry.first_size) > sizing.largest_record / 2;
        let step = sizing.page;
        let is_full = is_overgrown || self.entries.len() == u32::MAX as usize;
        let missing = self.allowed.saturating_sub(self.charge.as_ref().map_or(0, Charge::bytes));
        if missing == 0 && !is_full {
            return Ok(());
        }
        match (self.memory.try_grant(missing.next_multiple_of(step))?.filter(|_| !is_full), &mut self.charge) {
            (Some(grant), Some(charge)) => charge.merge(grant.into_charge()?),
            (Some(grant), none) => *none = Some(grant.into_charge()?),
            (None, _) => {
                self.spill()?;
                self.shuffle.compact(&self.spiller)?;
            }
        }
        Ok(())
    }

    /// Writes out what is held, which is no spill.
    pub fn finish(&mut self) -> Result<()> {
        self.write_run()?;
        self.memory.report_wanted(self.demand.states(), self.demand.keys_are_unique());
        Ok(())
    }

    /// A stored state starts with its size when it was live.
    fn write_run(&mut self) -> Result<()> {
        self.add_waiting()?;
        self.index = HashTable::new();
        self.for_copies = 0;
        let (mut entries, keys) = (std::mem::take(&mut self.entries), std::mem::take(&mut self.keys));
        let key_of = |entry: &Entry<F::State>| &keys[entry.key.clone()];
        let mut order = Vec::from_iter(entries.iter().map(|entry| bucket(key_of(entry))).zip(0u32..));
        order.sort_unstable_by(|a, b| {
            let key = |number: u32| key_of(&entries[number as usize]);
            a.0.cmp(&b.0).then_with(|| key(a.1).cmp(key(b.1)))
        });
        let ordered_keys = order.iter().map(|&(_, number)| key_of(&entries[number as usize]));
        self.demand.add_run(std::mem::take(&mut self.allowed) as u64, ordered_keys);
        let growth =
            |entry: &Entry<F::State>| entry.allowed.saturating_sub(allowance(entry.first_size, entry.first_size));
        self.demand.add_growth(entries.iter().map(growth).sum());
        let ordinary = self.memory.task().sizing().ordinary_record;
        let mut stored = Vec::new();
        let mut large = Vec::new();
        if !order.is_empty() {
            self.shuffle.write(&self.spiller, |writer| {
                for (bucket, number) in order {
                    let entry = &mut entries[number as usize];
                    let Some(state) = entry.state.take() else { continue };
                    stored.clear();
                    Compact(entry.allowed as u64).write_key(&mut stored, false);
                    codec::encode(&state, &mut stored)?;
                    if entry.key.len() + stored.len() > ordinary {
                        stored.shrink_to_fit();
                        large.push((bucket, key_of(entry), std::mem::take(&mut stored)));
                    } else {
                        writer.push(bucket_bytes(bucket), key_of(entry), &stored)?;
                    }
                }
                Ok(())
            })?;
        }
        drop(entries);
        if let Some(charge) = &mut self.charge {
            charge.shrink_to(keys.len() + large.iter().map(|(_, _, stored)| stored.len()).sum::<usize>());
        }
        for (bucket, key, stored) in large {
            self.shuffle.write_large(&self.spiller, &bucket_bytes(bucket), key, &stored)?;
        }
        drop(keys);
        self.scratch = Vec::new();
        self.charge = None;
        Ok(())
    }
}

impl<V: ?Sized + 'static, F: Fold<V>> Spill for LiveAggregate<V, F> {
    fn spill(&mut self) -> Result<()> {
        self.write_run()?;
        self.memory.spilled();
        Ok(())
    }
}

fn split(mut stored: &[u8]) -> (usize, &[u8]) {
    (Compact::read_key(&mut stored, false).map_or(0, |size| size.0 as usize), stored)
}

/// Merges the states of each key that a [`LiveAggregate`] wrote, and lends the results.
pub fn merge_live_states<V: ?Sized, F: Fold<V>>(
    task: &TaskMemory,
    fold: &F,
    mut states: Merge,
    mut emit: impl FnMut(&[u8], &F::State) -> Result<()>,
) -> Result<()> {
    let sizing = task.sizing();
    let memory = task.reserve(Need::new("one key's state", 0))?;
    let mut key = Vec::new();
    while let Some((first, _)) = states.current() {
        short::assign(&mut key, first);
        // It is declared first, so it is dropped after what it pays for.
        let mut charge = memory.charge(0)?;
        let mut merged: Option<F::State> = None;
        let (mut allowed, mut steady) = (0, 0);
        // Every task has room for two records, and the merge has made room for the copies of a large one.
        let mut free = 2 * sizing.ordinary_record;
        while let Some((_, stored)) = states.current().filter(|(next, _)| short::equal(next, &key)) {
            let (size, stored) = split(stored);
            steady = steady.max(if size < 2 * stored.len() { stored.len() } else { 0 });
            free = free.max(stored.len() * 5 / 2);
            let missing = |allowed: usize| (allowed + size).saturating_sub(charge.bytes() + free);
            // States may have much in common, so the sum of their sizes is checked before it is paid for.
            if let Some(merged) = merged.as_ref().filter(|_| missing(allowed) > 0) {
                // Growth counts from the longest part that was allowed no room to grow.
                allowed = allowed.min(allowance(heap_bytes(merged), steady));
            }
            if missing(allowed) > 0 && allowed + size > sizing.largest_state() + free {
                return Err(too_large(sizing, allowed, &key, states));
            }
            if let missing @ 1.. = missing(allowed) {
                match memory.charge(missing.max(charge.bytes() / 8)) {
                    Ok(more) => charge.merge(more),
                    Err(error) if error.kind() == ErrorKind::BudgetTooSmall => {
                        return Err(too_large(sizing, allowed, &key, states));
                    }
                    Err(error) => return Err(error),
                }
            }
            let state = codec::decode(stored)?;
            merged = Some(match merged {
                Some(merged) => fold.merge(merged, state),
                None => state,
            });
            allowed += size;
            states.advance()?;
        }
        emit(&key[BUCKET_BYTES..], &merged.expect("a key has a state"))?;
    }
    Ok(())
}

/// The error for a state that has outgrown the budget, and whose other parts are at the front of `states`.
fn too_large(sizing: &Sizing, mut allowed: usize, key: &[u8], mut states: Merge) -> Error {
    while let Some((_, stored)) = states.current().filter(|(next, _)| short::equal(next, key)) {
        allowed += split(stored).0;
        if states.advance().is_err() {
            break;
        }
    }
    sizing.too_small("the state of one key", allowed, sizing.largest_state())
}
