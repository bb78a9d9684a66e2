//! The index of the hash aggregate: open addressing over shuffle pointers.
//!
//! A pointer's home slot is the top of its bucket, and probing is linear and never wraps. So the slots are all but in
//! bucket order, and neither growing nor flushing has to hash a key again.
//!
//! Keys that arrive in bucket order, as those of an earlier shuffle do, would all crowd one end of such an index. For
//! them there is a *scattered* one, which takes a real sort to flush.

use std::hint::select_unpredictable;

use brimful_memory::{Page, PagePool, Reservation, Result, ShufflePointer};

/// A longer probe means a flush, so keys that are built to collide cost a sort and no more.
pub(crate) const LONGEST_PROBE: usize = 512;

pub(crate) struct HashIndex {
    page: Page,
    bits: u32,
    /// The last slots are nobody's home, so that a probe of any allowed length stays inside.
    homes: u64,
    /// An odd number that buckets are multiplied by.
    stride: u32,
    pub entries: usize,
}

impl HashIndex {
    pub const FEWEST_BITS: u32 = 12;
    /// With more slots, most of the pointers that a probe meets would have its own bucket.
    pub const MOST_BITS: u32 = ShufflePointer::BUCKET_BITS - 1;
    /// How much [`HashIndex::likely`] reads, from a home on.
    pub const LIKELY_BYTES: usize = 3 * size_of::<ShufflePointer>();

    /// The grant that an index of `1 << bits` slots needs.
    pub fn memory(bits: u32) -> usize {
        PagePool::rounded(size_of::<ShufflePointer>() << bits)
    }

    /// An empty index, unless it is refused the memory.
    pub fn try_new(memory: &Reservation, bits: u32, is_scattered: bool) -> Result<Option<Self>> {
        /// The number of buckets over the golden ratio.
        const SCATTERING: u32 = 0x9E_3779;
        let stride = if is_scattered { SCATTERING } else { 1 };
        let Some(page) = memory.try_page(Self::memory(bits))? else { return Ok(None) };
        let mut index = Self { page, bits, homes: (1 << bits) - LONGEST_PROBE as u64, stride, entries: 0 };
        index.clear();
        Ok(Some(index))
    }

    pub fn clear(&mut self) {
        self.slots_mut().fill(ShufflePointer::NULL);
        self.entries = 0;
    }

    pub fn bits(&self) -> u32 {
        self.bits
    }

    pub fn is_scattered(&self) -> bool {
        self.stride != 1
    }

    /// Whether it holds this many eighths of its slots.
    #[inline(always)]
    pub fn is_loaded(&self, eighths: usize) -> bool {
        self.entries >= eighths << (self.bits - 3)
    }

    #[inline(always)]
    pub fn slots(&self) -> &[ShufflePointer] {
        bytemuck::cast_slice(self.page.as_chunks::<8>().0)
    }

    #[inline(always)]
    pub fn slots_mut(&mut self) -> &mut [ShufflePointer] {
        bytemuck::cast_slice_mut(self.page.as_chunks_mut::<8>().0)
    }

    #[inline(always)]
    pub fn home(&self, bucket: u32) -> usize {
        let place = bucket.wrapping_mul(self.stride) << (u32::BITS - ShufflePointer::BUCKET_BITS);
        ((u64::from(place) * self.homes) >> u32::BITS) as usize
    }

    /// Where a bucket's home is in memory.
    #[inline(always)]
    pub fn locate(&self, bucket: u32) -> *const u8 {
        self.slots().as_ptr().wrapping_add(self.home(bucket)).cast()
    }

    /// The slot of the first pointer with this bucket that `matches`, or else the free slot for one, unless its probe
    /// is too long.
    #[inline(always)]
    pub fn find<T>(
        &self,
        bucket: u32,
        matches: impl Fn(ShufflePointer) -> Option<T>,
    ) -> Result<(usize, T), Option<usize>> {
        let home = self.home(bucket);
        for (slot, &pointer) in (home..).zip(&self.slots()[home..home + LONGEST_PROBE]) {
            if pointer == ShufflePointer::NULL {
                return Err(Some(slot));
            }
            if pointer.bucket() == bucket
                && let Some(found) = matches(pointer)
            {
                return Ok((slot, found));
            }
        }
        Err(None)
    }

    /// The pointer with this bucket if it is near its home, and else the null one. It does not branch.
    #[inline(always)]
    pub fn likely(&self, bucket: u32) -> ShufflePointer {
        let near = &self.slots()[self.home(bucket)..][..Self::LIKELY_BYTES / size_of::<ShufflePointer>()];
        near.iter()
            .rfold(ShufflePointer::NULL, |other, &slot| select_unpredictable(slot.bucket() == bucket, slot, other))
    }

    /// Moves the pointers of a smaller index here. Those of one bucket keep their order.
    pub fn take_from(&mut self, smaller: &Self) {
        for &pointer in smaller.slots().iter().filter(|&&pointer| pointer != ShufflePointer::NULL) {
            let home = self.home(pointer.bucket());
            let free = self.slots_mut()[home..].iter_mut().find(|slot| **slot == ShufflePointer::NULL);
            *free.expect("no probe is longer in a larger index") = pointer;
        }
        self.entries = smaller.entries;
    }

    /// Orders the pointers by bucket. The index is of no use until it is cleared.
    pub fn sorted(&mut self) -> &mut [ShufflePointer] {
        let is_scattered = self.is_scattered();
        let slots = self.slots_mut();
        let mut len = 0;
        for i in 0..slots.len() {
            slots[len] = slots[i];
            len += usize::from(slots[i] != ShufflePointer::NULL);
        }
        if is_scattered {
            slots[..len].sort_unstable();
            return &mut slots[..len];
        }
        // An insertion sort, since no pointer is further from its place than a probe is long.
        for i in 1..len {
            let pointer = slots[i];
            let mut place = i;
            while place > 0 && slots[place - 1] > pointer {
                slots[place] = slots[place - 1];
                place -= 1;
            }
            slots[place] = pointer;
        }
        &mut slots[..len]
    }
}
