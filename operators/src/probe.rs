//! The hash aggregate's entry for batches: all keys are looked up first, and their states then change column by column.

use brimful_memory::{Address, ShufflePointer};

use crate::HashAggregate;
use crate::bucket::bucket;
use crate::fetch::{GROUP, LOOK_AHEAD, fetch_group};
use crate::frame::Bounds;
use crate::hash_aggregate::{UNCACHED_BITS, state_of};
use crate::hash_index::HashIndex;

/// Where the state of a row's key is. It holds until the aggregate is next given a record or told to spill.
#[derive(Clone, Copy)]
pub struct Found {
    /// The number of the key.
    pub row: u32,
    len: u32,
    address: Address,
}

impl Found {
    #[inline(always)]
    fn new(row: u32, frame: Address, bounds: Bounds) -> Self {
        let address =
            Address::new(frame.page(), frame.offset() + bounds.value).expect("a state is in its frame's page");
        Self { row, len: (bounds.end - bounds.value) as u32, address }
    }
}

/// The outcome of looking up the keys of a batch.
#[derive(Default)]
pub struct Probe {
    /// The keys that have a state, in order.
    pub found: Vec<Found>,
    /// The numbers of the others.
    pub missing: Vec<u32>,
    buckets: Vec<u32>,
}

impl Probe {
    /// Makes the outcome for some distinct keys that of rows, each of which has the number of one of those.
    pub fn spread(&mut self, numbers: &[u16]) {
        let mut states = vec![None; self.found.len() + self.missing.len()];
        for found in self.found.drain(..) {
            states[found.row as usize] = Some(found);
        }
        self.missing.clear();
        for (row, &number) in (0..).zip(numbers) {
            match states[usize::from(number)] {
                Some(found) => self.found.push(Found { row, ..found }),
                None => self.missing.push(row),
            }
        }
    }
}

impl<V: ?Sized, A> HashAggregate<V, A> {
    /// How many states it holds.
    pub fn states(&self) -> usize {
        self.index.as_ref().map_or(0, |index| index.entries)
    }

    /// Looks up `keys`.
    pub fn probe(&self, keys: &[&[u8]], probe: &mut Probe) {
        let Probe { found, missing, buckets } = probe;
        found.clear();
        missing.clear();
        let Some(index) = &self.index else { return missing.extend(0..keys.len() as u32) };
        buckets.clear();
        buckets.extend(keys.iter().map(|key| bucket(key)));
        let is_uncached = index.bits() >= UNCACHED_BITS;
        let from = |first: usize| buckets.get(first..).unwrap_or_default();
        for (row, (key, &bucket)) in keys.iter().zip(&*buckets).enumerate() {
            if is_uncached && row.is_multiple_of(GROUP) {
                let locate_frame = |&bucket: &u32| self.pages.locate(index.likely(bucket).address());
                let usual_state = found.last().map_or(0, |last| last.len as usize);
                fetch_group(from(row + LOOK_AHEAD), locate_frame, key.len() + usual_state + 1);
                fetch_group(from(row + 2 * LOOK_AHEAD), |&it| index.locate(it), HashIndex::LIKELY_BYTES - 1);
            }
            // The likely pointer is nearly always right, and takes no branch that the processor cannot foresee.
            let likely = index.likely(bucket);
            let mut state = if likely == ShufflePointer::NULL { None } else { state_of(&self.pages, likely, key) };
            if state.is_none() {
                state = self.search(index, bucket, key);
            }
            match state {
                Some((address, bounds)) => found.push(Found::new(row as u32, address, bounds)),
                None => missing.push(row as u32),
            }
        }
    }

    #[inline(never)]
    fn search(&self, index: &HashIndex, bucket: u32, key: &[u8]) -> Option<(Address, Bounds)> {
        Some(index.find(bucket, |pointer| state_of(&self.pages, pointer, key)).ok()?.1)
    }

    /// A state that was found, to be changed in place.
    #[inline(always)]
    pub fn state(&mut self, found: Found) -> &mut [u8] {
        &mut self.pages.get_mut(found.address)[..found.len as usize]
    }
}
