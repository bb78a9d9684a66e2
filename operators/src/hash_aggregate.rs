//! The hash aggregate: keys and their states as frames in pages, found through a [`HashIndex`].

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use brimful_memory::{Address, Need, PagePool, PageTable, Reservation, Result, ShufflePointer, Sizing};
use brimful_memory::{Spill, TaskMemory};
use brimful_storage::Spiller;

use crate::batch::Batch;
use crate::bucket::{bucket, bucket_bytes};
use crate::demand::Demand;
use crate::fetch::{GROUP, LOOK_AHEAD, fetch_ahead};
use crate::frame::{self, Bounds};
use crate::hash_index::{HashIndex, LONGEST_PROBE};
use crate::short;
use crate::{Aggregate, Key, Shuffle};

/// A smaller index and its frames stay in the processor's cache, where fetching ahead only costs.
pub(crate) const UNCACHED_BITS: u32 = 15;

/// Merges the states of equal keys for as long as it is granted memory, and then writes them to its [`Shuffle`] in
/// bucket order. [`merge_states`](crate::merge_states) finishes the job.
pub struct HashAggregate<V: ?Sized, A> {
    aggregate: Arc<A>,
    shuffle: Arc<Shuffle>,
    sizing: Sizing,
    batch: Batch,
    scratch: Vec<u8>,
    tail: Vec<u8>,
    /// `None` while no memory is held.
    pub(crate) index: Option<HashIndex>,
    /// Once the index may not grow, it is filled further and then flushed.
    index_is_final: bool,
    /// Set once keys have crowded a part of the index.
    scatters: bool,
    pub(crate) pages: PageTable,
    demand: Demand,
    memory: Reservation,
    spiller: Spiller,
    value: PhantomData<fn(&V)>,
}

/// Where the frame that `pointer` leads to is, if it has this key.
#[inline(always)]
pub(crate) fn state_of(pages: &PageTable, pointer: ShufflePointer, key: &[u8]) -> Option<(Address, Bounds)> {
    let bytes = pages.get(pointer.address());
    let bounds = Bounds::of(bytes);
    short::equal(&bytes[bounds.key..bounds.value], key).then_some((pointer.address(), bounds))
}

/// [`HashIndex::find`] for the state of `key`.
#[inline(always)]
fn find<'a>(
    index: &HashIndex,
    pages: &'a mut PageTable,
    bucket: u32,
    key: &[u8],
) -> Result<(usize, &'a mut [u8]), Option<usize>> {
    let (slot, (address, bounds)) = index.find(
        bucket,
        #[inline(always)]
        |pointer| state_of(pages, pointer, key),
    )?;
    Ok((slot, &mut pages.get_mut(address)[bounds.value..bounds.end]))
}

impl<V: ?Sized + 'static, A: Aggregate<V>> HashAggregate<V, A> {
    /// What [`HashAggregate::new`] reserves.
    pub fn needs(sizing: &Sizing) -> [Need; 2] {
        [Self::need(sizing), Spiller::need(sizing)]
    }

    fn need(sizing: &Sizing) -> Need {
        let frames = PagePool::rounded(2 * sizing.ordinary_record + frame::OVERHEAD).max(4 * sizing.page);
        Need::new("hash aggregate", HashIndex::memory(HashIndex::FEWEST_BITS) + frames)
    }

    /// An empty aggregate. It spills for the task's other consumers whenever it is not borrowed.
    pub fn new(task: &TaskMemory, shuffle: &Arc<Shuffle>, aggregate: &Arc<A>) -> Result<Rc<RefCell<Self>>> {
        let sizing = *task.sizing();
        let spiller = shuffle.spiller(task)?;
        Ok(task.reserve(Self::need(&sizing))?.into_consumer(|memory| Self {
            aggregate: aggregate.clone(),
            shuffle: shuffle.clone(),
            sizing,
            batch: Batch::default(),
            scratch: Vec::new(),
            tail: Vec::new(),
            index: None,
            index_is_final: false,
            scatters: false,
            pages: PageTable::default(),
            demand: Demand::default(),
            memory,
            spiller,
            value: PhantomData,
        }))
    }

    /// Adds a record.
    #[inline(always)]
    pub fn insert<K: Key + ?Sized>(&mut self, key: &K, value: &V) -> Result<()> {
        let key = key.key_bytes(&mut self.scratch);
        let bucket = bucket(key);
        // While the table is in the processor's cache, nothing is gained by waiting.
        let at_once = self.index.as_ref().filter(|index| A::UPDATES && index.bits() < UNCACHED_BITS);
        if let Some(index) = at_once
            && let Ok((_, held)) = find(index, &mut self.pages, bucket, key)
            && self.aggregate.update(held, value)
        {
            return Ok(());
        }
        // The budget has no room for a needless copy of a large key.
        if key.len() > self.sizing.ordinary_record {
            let mut state = Vec::new();
            self.aggregate.start(value, &mut state)?;
            return self.shuffle.write_large(&self.spiller, &bucket_bytes(bucket), key, &state);
        }
        self.batch.push(bucket, key, |state| self.aggregate.start(value, state))?;
        if self.batch.is_full() { self.drain() } else { Ok(()) }
    }

    /// Writes out what is held, which is no spill.
    pub fn finish(&mut self) -> Result<()> {
        self.drain()?;
        self.flush()?;
        self.memory.report_wanted(self.demand.indexed_states(self.sizing.slots), self.demand.keys_are_unique());
        Ok(())
    }

    #[inline(never)]
    fn drain(&mut self) -> Result<()> {
        let mut batch = std::mem::take(&mut self.batch);
        let is_uncached = self.index.as_ref().is_some_and(|index| index.bits() >= UNCACHED_BITS);
        let fetch_for = |table: &Self, turn: usize| {
            if let Some(index) = table.index.as_ref().filter(|_| is_uncached && turn.is_multiple_of(GROUP)) {
                batch.fetch(turn, index, &table.pages);
            }
        };
        for turn in 0..2 * LOOK_AHEAD {
            fetch_for(self, turn);
        }
        for (turn, (bucket, key, state)) in (2 * LOOK_AHEAD..).zip(batch.records()) {
            fetch_for(self, turn);
            if key.len() + state.len() > self.sizing.ordinary_record {
                self.shuffle.write_large(&self.spiller, &bucket_bytes(bucket), key, state)?;
            } else {
                self.upsert(bucket, key, state)?;
            }
        }
        batch.clear();
        self.batch = batch;
        self.scratch.clear();
        self.scratch.shrink_to(self.sizing.page);
        Ok(())
    }

    #[inline(always)]
    fn upsert(&mut self, bucket: u32, key: &[u8], state: &[u8]) -> Result<()> {
        let Some(index) = &mut self.index else { return self.add(bucket, key, state, 0) };
        match find(index, &mut self.pages, bucket, key) {
            Ok((slot, held)) if key.len() + held.len() + state.len() <= self.sizing.ordinary_record => {
                let kept = self.aggregate.merge(held, state, &mut self.tail)?;
                if kept + self.tail.len() != held.len() {
                    return self.resize(slot, key, kept);
                }
                short::copy(&mut held[kept..], &self.tail);
                self.tail.clear();
                Ok(())
            }
            Err(Some(free)) if !index.is_loaded(if self.index_is_final { 6 } else { 4 }) => {
                let Some((address, room)) = self.pages.append(frame::len(key.len(), state.len())) else {
                    return self.add(bucket, key, state, 0);
                };
                frame::write(room, key, state);
                index.slots_mut()[free] = ShufflePointer::new(bucket, address).expect("pages are short");
                index.entries += 1;
                Ok(())
            }
            _ => self.add(bucket, key, state, 0),
        }
    }

    /// Gives the state in `slot` its new length: in place if it has the room, else by appending it again with room.
    #[inline(never)]
    fn resize(&mut self, slot: usize, key: &[u8], kept: usize) -> Result<()> {
        let pointer = self.index.as_ref().expect("a state was found").slots()[slot];
        let bytes = self.pages.get_mut(pointer.address());
        let start = Bounds::of(bytes).value;
        let len = kept + self.tail.len();
        if frame::resize_value(bytes, len) {
            bytes[start + kept..start + len].copy_from_slice(&self.tail);
            self.tail.clear();
            return Ok(());
        }
        let state = [&bytes[start..start + kept], &std::mem::take(&mut self.tail)].concat();
        self.remove(slot);
        self.demand.add_growth(len.next_power_of_two());
        if key.len() + len > self.sizing.ordinary_record {
            return self.shuffle.write_large(&self.spiller, &bucket_bytes(pointer.bucket()), key, &state);
        }
        self.add(pointer.bucket(), key, &state, len.next_power_of_two())
    }

    /// Empties a slot, and moves back the pointers whose probes passed it.
    fn remove(&mut self, mut hole: usize) {
        let Some(index) = &mut self.index else { return };
        for slot in hole + 1..index.slots().len() {
            let pointer = index.slots()[slot];
            if pointer == ShufflePointer::NULL {
                break;
            }
            if index.home(pointer.bucket()) <= hole {
                index.slots_mut()[hole] = pointer;
                hole = slot;
            }
        }
        index.slots_mut()[hole] = ShufflePointer::NULL;
        index.entries -= 1;
    }

    /// Adds a frame, with `capacity` for its state if that is to grow. A state of the same key that is too long to
    /// merge with stays in the table, behind this one.
    #[cold]
    fn add(&mut self, bucket: u32, key: &[u8], state: &[u8], capacity: usize) -> Result<()> {
        let len =
            if capacity > 0 { frame::OVERHEAD + key.len() + capacity } else { frame::len(key.len(), state.len()) };
        self.make_room(bucket, len)?;
        let (address, room) = self.pages.append(len).expect("room was made");
        if capacity > 0 {
            let (key_room, state_room) = frame::start_roomy(room, key.len(), state.len());
            key_room.copy_from_slice(key);
            state_room[..state.len()].copy_from_slice(state);
        } else {
            frame::write(room, key, state);
        }
        let index = self.index.as_mut().expect("room was made");
        let home = index.home(bucket);
        let mut pointer = ShufflePointer::new(bucket, address).expect("pages are short");
        for slot in &mut index.slots_mut()[home..] {
            if *slot == ShufflePointer::NULL || slot.bucket() == bucket {
                pointer = std::mem::replace(slot, pointer);
            }
            if pointer == ShufflePointer::NULL {
                break;
            }
        }
        index.entries += 1;
        Ok(())
    }

    /// Afterwards the index has a free slot for `bucket`, and the last page has `len` bytes left.
    fn make_room(&mut self, bucket: u32, len: usize) -> Result<()> {
        self.memory.task().check_cancelled()?;
        let refused = self.grow_index()?;
        if let Some(index) = &self.index {
            let crowded = !index.slots()[index.home(bucket)..][..LONGEST_PROBE].contains(&ShufflePointer::NULL);
            self.scatters |= crowded;
            if index.is_loaded(6) && refused {
                self.spill_keeping(true)?;
            } else if index.is_loaded(6) || crowded || self.pages.is_full() {
                self.flush()?;
            }
        }
        while !self.grow(len)? {
            self.spill_keeping(self.index.as_ref().is_some_and(|index| index.is_loaded(2)))?;
        }
        self.shuffle.compact(&self.spiller)
    }

    /// An aggregate with no index is within its minimum, so it is never refused.
    fn grow(&mut self, len: usize) -> Result<bool> {
        if self.index.is_none() {
            self.index = HashIndex::try_new(&self.memory, HashIndex::FEWEST_BITS, self.scatters)?;
        }
        if self.index.is_some() && !self.pages.has_room(len) {
            let Some(page) = self.memory.try_page(len.max(self.sizing.page))? else { return Ok(false) };
            self.pages.push(page);
        }
        Ok(self.index.is_some())
    }

    /// Doubles a half-full index, with both copies granted meanwhile. Returns whether memory is what keeps it small.
    fn grow_index(&mut self) -> Result<bool> {
        let Some(index) = self.index.as_mut().filter(|index| index.is_loaded(4)) else { return Ok(false) };
        let may_be_larger = index.bits() < HashIndex::MOST_BITS;
        if may_be_larger
            && !self.index_is_final
            && let Some(mut larger) = HashIndex::try_new(&self.memory, index.bits() + 1, index.is_scattered())?
        {
            larger.take_from(index);
            *index = larger;
            return Ok(false);
        }
        self.index_is_final = true;
        Ok(may_be_larger)
    }

    fn flush(&mut self) -> Result<()> {
        self.write_run()?;
        self.index = None;
        Ok(())
    }

    /// An index that was well filled will be again, and keeping it saves growing another.
    fn spill_keeping(&mut self, keep_index: bool) -> Result<()> {
        self.write_run()?;
        match &mut self.index {
            Some(index) if keep_index => index.clear(),
            _ => self.index = None,
        }
        self.memory.spilled();
        Ok(())
    }

    /// It leaves the index out of order.
    fn write_run(&mut self) -> Result<()> {
        self.index_is_final = false;
        let pages = std::mem::take(&mut self.pages);
        let Some(mut index) = self.index.take().filter(|index| index.entries > 0) else { return Ok(()) };
        let held = (self.memory.bytes() - HashIndex::memory(index.bits())) as u64;
        let pointers = index.sorted();
        let read = |pointer: &ShufflePointer| frame::read(pages.get(pointer.address()));
        self.demand.add_run(held, pointers.iter().map(|pointer| read(pointer).0));
        let usual_len = held as usize / pointers.len().max(1);
        self.shuffle.write(&self.spiller, |writer| {
            let mut ordered = 0;
            for i in 0..pointers.len() {
                fetch_ahead(pointers, i, |pointer| pages.locate(pointer.address()), usual_len);
                let bucket = pointers[i].bucket();
                if i >= ordered && pointers.get(i + 1).is_some_and(|next| next.bucket() == bucket) {
                    ordered = i + pointers[i..].iter().take_while(|pointer| pointer.bucket() == bucket).count();
                    pointers[i..ordered].sort_unstable_by_key(|pointer| read(pointer).0);
                }
                let (key, state) = read(&pointers[i]);
                writer.push(bucket_bytes(bucket), key, state)?;
            }
            Ok(())
        })?;
        self.index = Some(index);
        Ok(())
    }
}

impl<V: ?Sized + 'static, A: Aggregate<V>> Spill for HashAggregate<V, A> {
    fn spill(&mut self) -> Result<()> {
        self.spill_keeping(false)
    }
}
