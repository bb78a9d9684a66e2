//! The hash aggregate's entry for batches: all keys are looked up first, and their states then change column by column.

use brimful_memory::{Address, ShufflePointer};

use crate::bucket::bucket;
use crate::fetch::{GROUP, LOOK_AHEAD, fetch_group};
use crate::frame::Bounds;
use crate::hash_aggregate::UNCACHED_BITS;
use crate::hash_index::{HashIndex, LONGEST_PROBE};
use crate::{HashAggregate, short};

/// Where the state of a row's key is. It holds until the aggregate is next given a record or told to spill.
#[derive(Clone, Copy)]
pub struct Found {
    /// The number of the key.
    pub row: u32,
    len: u32,
    address: Address,
}

/// The outcome of looking up the keys of a batch.
#[derive(Default)]
pub struct Probe {
    /// The keys that have a state, in order.
    pub found: Vec<Found>,
    /// The numbers of the others.
    pub missing: Vec<u32>,
    buckets: Vec<u32>,
    /// Short keys that this batch has had, by a hash that costs next to nothing.
    recent: Vec<([u8; 16], Option<Found>)>,
}

/// Few enough for the processor's first cache.
const RECENT: usize = 1024;

impl<V: ?Sized, A> HashAggregate<V, A> {
    /// How many states it holds.
    pub fn states(&self) -> usize {
        self.index.as_ref().map_or(0, |index| index.entries)
    }

    /// Looks up `keys`.
    pub fn probe(&self, keys: &[&[u8]], probe: &mut Probe) {
        let Probe { found, missing, buckets, .. } = probe;
        found.clear();
        missing.clear();
        let Some(index) = &self.index else { return missing.extend(0..keys.len() as u32) };
        buckets.clear();
        buckets.extend(keys.iter().map(|key| bucket(key)));
        let is_uncached = index.bits() >= UNCACHED_BITS;
        let from = |first: usize| buckets.get(first..).unwrap_or_default();
        for (row, (key, &bucket)) in keys.iter().zip(&*buckets).enumerate() {
            if is_uncached && row.is_multiple_of(GROUP) {
                fetch_group(
                    from(row + LOOK_AHEAD),
                    |&it| self.pages.locate(index.likely(it).address()),
                    key.len() + 32,
                );
                fetch_group(from(row + 2 * LOOK_AHEAD), |&it| index.locate(it), HashIndex::LIKELY_BYTES - 1);
            }
            match self.locate(index, bucket, key) {
                Some((address, len)) => found.push(Found { row: row as u32, len: len as u32, address }),
                None => missing.push(row as u32),
            }
        }
    }

    /// The same for keys that are the first `lens` bytes of `words`, whose other bytes are zero. No key may start with
    /// another. Returns `false`, and does nothing, unless there are so few states that most keys of a batch repeat.
    pub fn probe_few(&self, words: &[[u8; 16]], lens: &[u8], probe: &mut Probe) -> bool {
        let Some(index) = self.index.as_ref().filter(|index| index.entries <= RECENT.min(words.len()) / 4) else {
            return false;
        };
        let Probe { found, missing, recent, .. } = probe;
        found.clear();
        missing.clear();
        recent.clear();
        recent.resize(RECENT, ([0; 16], None));
        let recent = &mut recent[..RECENT];
        found.extend((0..).zip(words).filter_map(|(row, word)| {
            let bits = u128::from_le_bytes(*word);
            let mixed = (bits as u64 ^ (bits >> 61) as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15);
            let slot = &mut recent[(mixed >> (64 - RECENT.ilog2())) as usize];
            if slot.0 != *word || slot.1.is_none() {
                let key = &word[..lens[row as usize].into()];
                let state = self.locate(index, bucket(key), key);
                *slot = (*word, state.map(|(address, len)| Found { row, len: len as u32, address }));
                missing.extend(state.is_none().then_some(row));
            }
            slot.1.map(|found| Found { row, ..found })
        }));
        true
    }

    #[inline(always)]
    fn locate(&self, index: &HashIndex, bucket: u32, key: &[u8]) -> Option<(Address, usize)> {
        let slots = index.slots()[index.home(bucket)..][..LONGEST_PROBE].iter();
        for pointer in slots.take_while(|&&pointer| pointer != ShufflePointer::NULL) {
            if pointer.bucket() == bucket {
                let address = pointer.address();
                let bytes = self.pages.get(address);
                let bounds = Bounds::of(bytes);
                if short::equal(&bytes[bounds.key..bounds.value], key) {
                    return Some((
                        Address::new(address.page(), address.offset() + bounds.value)?,
                        bounds.end - bounds.value,
                    ));
                }
            }
        }
        None
    }

    /// A state that was found, to be changed in place.
    #[inline(always)]
    pub fn state(&mut self, found: Found) -> &mut [u8] {
        &mut self.pages.get_mut(found.address)[..found.len as usize]
    }
}
