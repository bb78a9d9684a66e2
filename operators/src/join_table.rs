//! The table of a hash join, which all tasks probe.
//!
//! It is loaded from a shuffle, whose keys come in bucket order. So a shard is written front to back with no cache
//! misses, the rows of a key lie together, and the index is only a directory of where each range of buckets starts.

use std::hint::select_unpredictable;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use brimful_memory::{Page, PagePool, Reservation, Result, ShufflePointer, TaskMemory};

use crate::bucket::bucket;
use crate::fetch::fetch_ahead;
use crate::frame::{self, Bounds};
use crate::{GroupedKey, KeyRange, Runs, short};

const BUCKET_BITS: u32 = ShufflePointer::BUCKET_BITS;
/// How many keys a search takes through each of its steps at a time. What they fetch stays in the processor's cache.
const PASS: usize = 512;
/// So many bytes of a slot's frames are fetched ahead.
const USUAL_FRAMES: usize = 32;

/// What one range of a shuffle's buckets holds.
#[derive(Clone, Copy, Default)]
pub struct ShardSize {
    keys: usize,
    frames: usize,
}

impl ShardSize {
    /// Reads a `range` of `runs`, whose keys are [`GroupedKey`]s.
    pub fn measure(task: &TaskMemory, runs: &Runs, range: &KeyRange) -> Result<Self> {
        let mut size = Self::default();
        let mut group = Vec::new();
        // How much the last key's frame grows if a second row follows.
        let mut growth = 0;
        runs.open(task, range)?.try_for_each(|key, value| {
            if size.keys > 0 && short::starts_with(key, &group) {
                size.frames += std::mem::take(&mut growth) + frame::len(0, value.len());
                return Ok(());
            }
            let key = GroupedKey::of(key);
            let alone = frame::len(key.key.len(), value.len());
            short::assign(&mut group, key.group);
            growth = frame::OVERHEAD + key.key.len() + frame::len(0, value.len()) - alone;
            size.keys += 1;
            size.frames += alone;
            Ok(())
        })?;
        Ok(size)
    }

    fn directory_bits(self, shards: usize) -> u32 {
        self.keys.next_power_of_two().ilog2().max(12).min(BUCKET_BITS - shards.ilog2())
    }

    fn directory_bytes(self, shards: usize) -> usize {
        (size_of::<u32>() << self.directory_bits(shards)) + size_of::<u32>()
    }

    /// The memory that it takes as one of so many `shards`.
    pub fn bytes(self, shards: usize) -> usize {
        PagePool::rounded(self.directory_bytes(shards) + self.frames)
    }
}

/// A directory and then the frames that it points to. A key with several rows has one frame, which holds one for each.
pub struct Shard {
    page: Page,
    /// The number of the directory's slots, less one.
    mask: u32,
    /// How many of a bucket's bits are too low to choose a slot.
    shift: u32,
}

impl Shard {
    /// Reads a `range` that has this `size` and is one of so many equal `shards`, unless it is refused the memory. The
    /// shard must be under 4 GiB.
    pub fn load(
        memory: &Reservation,
        runs: &Runs,
        range: &KeyRange,
        size: ShardSize,
        shards: usize,
    ) -> Result<Option<Self>> {
        let Some(mut page) = memory.try_page(size.bytes(shards))? else { return Ok(None) };
        let bits = size.directory_bits(shards);
        let mask = (1 << bits) - 1;
        let shift = BUCKET_BITS - shards.ilog2() - bits;
        let before = size.directory_bytes(shards);
        let (directory, frames) = page.split_at_mut(before);
        let directory: &mut [u32] = bytemuck::cast_slice_mut(directory);
        let mut group = Vec::new();
        let mut last = 0..0;
        let mut slots = 0;
        runs.open(memory.task(), range)?.try_for_each(|key, value| {
            if !last.is_empty() && short::starts_with(key, &group) {
                last.end = last.start + frame::add_to_group(&mut frames[last.start..], value);
                return Ok(());
            }
            let slot = (u32::from_be_bytes([0, key[0], key[1], key[2]]) >> shift & mask) as usize;
            directory[slots..slot + 1].fill((before + last.end) as u32);
            slots = slot + 1;
            let key = GroupedKey::of(key);
            short::assign(&mut group, key.group);
            last = last.end..last.end + frame::len(key.key.len(), value.len());
            frame::write(&mut frames[last.clone()], key.key, value);
            Ok(())
        })?;
        directory[slots..].fill((before + last.end) as u32);
        Ok(Some(Self { page, mask, shift }))
    }

    #[inline(always)]
    fn slot(&self, bucket: u32) -> usize {
        (bucket >> self.shift & self.mask) as usize
    }

    /// Where the frames of a slot start.
    #[inline(always)]
    fn start(&self, slot: usize) -> usize {
        u32::from_ne_bytes(self.page.as_chunks().0[slot]) as usize
    }

    /// The frames of the keys that share a slot with this bucket.
    #[inline(always)]
    fn frames(&self, bucket: u32) -> &[u8] {
        let slot = self.slot(bucket);
        &self.page[self.start(slot)..self.start(slot + 1)]
    }

    fn end(&self) -> usize {
        self.start(self.mask as usize + 1)
    }
}

/// Passes the first of some `frames` unless it has this key. Returns whether it has.
#[inline(always)]
fn skip_other(frames: &mut &[u8], key: &[u8]) -> bool {
    let bounds = Bounds::of(frames);
    let is_found = short::equal(&frames[bounds.key..bounds.value], key);
    *frames = &frames[select_unpredictable(is_found, 0, bounds.end)..];
    is_found
}

/// Gives each key its bucket. Equal keys often come in a run, and need one search then. So it also lists the rows that
/// are `firsts` of a run, and gives each row the first of its own. Returns the number of runs.
#[inline(always)]
fn find_runs(
    keys: &[&[u8]],
    buckets: &mut [u32; PASS],
    firsts: &mut [u16; PASS],
    first_of_run: &mut [u16; PASS],
) -> usize {
    let mut runs = 0;
    let mut first = 0;
    let mut previous = ([0; 2], usize::MAX);
    for (row, key) in keys.iter().enumerate() {
        buckets[row] = bucket(key);
        let (words, len) = previous;
        let is_new =
            short::words(key).is_none_or(|own| (own[0] != words[0]) | (own[1] != words[1]) | (key.len() != len));
        previous = (short::words(key).unwrap_or_default(), key.len());
        firsts[runs] = row as u16;
        runs += usize::from(is_new);
        first = select_unpredictable(is_new, row as u16, first);
        first_of_run[row] = first;
    }
    runs
}

/// The held rows of one key, which may be none.
#[derive(Clone, Copy)]
pub struct Matches<'a> {
    /// The one value, or a frame for each.
    values: Option<&'a [u8]>,
    is_group: bool,
}

impl<'a> Matches<'a> {
    /// No rows.
    pub const NONE: Self = Self { values: None, is_group: false };

    #[inline(always)]
    fn of(frame: &'a [u8], bounds: Bounds) -> Self {
        Self { values: Some(&frame[bounds.value..bounds.end]), is_group: frame::is_group(frame) }
    }

    /// Whether there are none.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.values.is_none()
    }

    /// Whether there were several.
    #[inline(always)]
    pub fn are_several(&self) -> bool {
        self.is_group
    }
}

impl<'a> Iterator for Matches<'a> {
    type Item = &'a [u8];

    #[inline(always)]
    fn next(&mut self) -> Option<&'a [u8]> {
        if self.is_group { frame::take(self.values.as_mut()?).map(|(_, value)| value) } else { self.values.take() }
    }
}

/// The first shards of a join's held side, which may be all or none.
pub struct JoinTable {
    shards: Vec<Shard>,
    /// How many of a bucket's bits are too low to choose a shard.
    shift: u32,
    /// For each shard, a bit for every second byte. It is set where a frame starts that a probe has found.
    marks: Option<Vec<Vec<AtomicU8>>>,
}

impl JoinTable {
    /// How many bytes of shards take one for their marks.
    pub const BYTES_PER_MARK: usize = 16;

    /// The table with the first of `count` shards, which is a power of two. It may keep `marks` of the keys found.
    pub fn new(shards: Vec<Shard>, count: usize, marks: bool) -> Self {
        let unmarked =
            |shard: &Shard| Vec::from_iter((0..=shard.end() / Self::BYTES_PER_MARK).map(|_| AtomicU8::new(0)));
        let marks = marks.then(|| shards.iter().map(unmarked).collect());
        Self { shards, shift: BUCKET_BITS - count.ilog2(), marks }
    }

    /// How many shards it holds.
    pub fn shards(&self) -> usize {
        self.shards.len()
    }

    #[inline(always)]
    fn shard(&self, bucket: u32) -> Option<&Shard> {
        self.shards.get((bucket >> self.shift) as usize)
    }

    /// The rows of a key, or `None` if its shard is not held.
    #[inline(always)]
    pub fn find(&self, key: &[u8]) -> Option<Matches<'_>> {
        if self.shards.is_empty() {
            return None;
        }
        let bucket = bucket(key);
        let mut frames = self.shard(bucket)?.frames(bucket);
        while !frames.is_empty() && !skip_other(&mut frames, key) {}
        Some(self.found(bucket, frames))
    }

    /// The rows of the frame that starts `frames`, if there is one. It is marked.
    #[inline(always)]
    fn found<'a>(&self, bucket: u32, frames: &'a [u8]) -> Matches<'a> {
        if frames.is_empty() {
            return Matches::NONE;
        }
        if self.marks.is_some() {
            let shard = (bucket >> self.shift) as usize;
            let offset = frames.as_ptr().addr() - self.shards[shard].page.as_ptr().addr();
            if let Some((mark, bit)) = self.mark(shard, offset).filter(|(mark, bit)| mark.load(Relaxed) & bit == 0) {
                mark.fetch_or(bit, Relaxed);
            }
        }
        Matches::of(frames, Bounds::of(frames))
    }

    #[inline(always)]
    fn mark(&self, shard: usize, offset: usize) -> Option<(&AtomicU8, u8)> {
        Some((&self.marks.as_ref()?[shard][offset / Self::BYTES_PER_MARK], 1 << (offset / 2 % 8)))
    }

    /// [`JoinTable::find`] for many keys. `visit` is given the number of each.
    ///
    /// Each step is taken for many keys before the next. So their cache misses overlap, and no branch depends on how
    /// many frames a key has to pass.
    #[inline(always)]
    pub fn find_all<'a>(
        &'a self,
        keys: &[&[u8]],
        mut visit: impl FnMut(usize, Option<Matches<'a>>) -> Result<()>,
    ) -> Result<()> {
        let mut buckets = [0; PASS];
        let mut frames: [&[u8]; PASS] = [&[]; PASS];
        for (first, keys) in (0..).step_by(PASS).zip(keys.chunks(PASS)) {
            self.search(keys, &mut buckets, &mut frames);
            for (row, (&bucket, frames)) in (first..first + keys.len()).zip(buckets.iter().zip(&frames)) {
                visit(row, self.shard(bucket).map(|_| self.found(bucket, frames)))?;
            }
        }
        Ok(())
    }

    /// Gives each key its bucket, and frames that start with its own or are empty.
    #[inline(never)]
    fn search<'a>(&'a self, keys: &[&[u8]], buckets: &mut [u32; PASS], frames: &mut [&'a [u8]; PASS]) {
        let mut waiting = [0; PASS];
        let mut first_of_run = [0; PASS];
        let mut count = find_runs(keys, buckets, &mut waiting, &mut first_of_run);
        let has_runs = count < keys.len();
        let is_uncached = self.shards.len() > 1;
        let locate_slot = |&row: &u16| match self.shard(buckets[usize::from(row)]) {
            Some(shard) => shard.page.as_ptr().wrapping_add(shard.slot(buckets[usize::from(row)]) * size_of::<u32>()),
            None => std::ptr::null(),
        };
        for turn in 0..std::mem::take(&mut count) {
            if is_uncached {
                fetch_ahead(&waiting, turn, locate_slot, size_of::<u32>());
            }
            let row = usize::from(waiting[turn]);
            frames[row] = self.shard(buckets[row]).map_or(&[], |shard| shard.frames(buckets[row]));
            waiting[count] = row as u16;
            count += usize::from(!frames[row].is_empty());
        }
        let mut fetches = is_uncached;
        while count > 0 {
            for turn in 0..std::mem::take(&mut count) {
                if fetches {
                    fetch_ahead(&waiting, turn, |&row| frames[usize::from(row)].as_ptr(), USUAL_FRAMES);
                }
                let row = usize::from(waiting[turn]);
                let is_found = skip_other(&mut frames[row], keys[row]);
                waiting[count] = row as u16;
                count += usize::from(!is_found & !frames[row].is_empty());
            }
            fetches = false;
        }
        for row in (0..keys.len()).filter(|_| has_runs) {
            frames[row] = frames[usize::from(first_of_run[row])];
        }
    }

    /// Lends each row of a shard whose key a probe `has_found`, or else has not.
    pub fn each_marked(
        &self,
        number: usize,
        has_found: bool,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let shard = &self.shards[number];
        let mut offset = shard.start(0);
        while offset < shard.end() {
            let frame = &shard.page[offset..];
            let bounds = Bounds::of(frame);
            if self.mark(number, offset).is_some_and(|(mark, bit)| mark.load(Relaxed) & bit != 0) == has_found {
                for value in Matches::of(frame, bounds) {
                    visit(&frame[bounds.key..bounds.value], value)?;
                }
            }
            offset += bounds.end;
        }
        Ok(())
    }
}
