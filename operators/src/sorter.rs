//! The external sorter, which is also the shuffle writer: to shuffle by hash, keys start with their bucket.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use brimful_memory::{Address, Page, PagePool, PageTable, Reservation, Result, Sizing, Spill, TaskMemory, prefetch};

use crate::Shuffle;
use crate::fetch::fetch_ahead;
use crate::frame::{self, Bounds};
use crate::prefix_sort::{self, Entry};

/// Holds frames in pages for as long as it is granted memory, and then writes them to its [`Shuffle`] in key order.
pub struct Sorter {
    shuffle: Arc<Shuffle>,
    sizing: Sizing,
    pages: PageTable,
    records: usize,
    /// How many records `memory` has room for an [`Entry`] for.
    reserved_entries: usize,
    /// The entries of the last sort, if the next is likely to need as many.
    array: Option<Page>,
    /// Under a limit, the keys from this one on are known to be past it.
    cutoff: Option<Vec<u8>>,
    /// The memory given up in spills so far.
    spilled: u64,
    memory: Reservation,
    _writer: Reservation,
}

impl Sorter {
    /// What a sorter takes from its task's first grant.
    pub fn minimum(sizing: &Sizing) -> usize {
        Self::working_minimum(sizing) + Shuffle::writer_memory(sizing)
    }

    fn working_minimum(sizing: &Sizing) -> usize {
        PagePool::rounded(sizing.ordinary_record + frame::OVERHEAD).max(4 * sizing.page) + 2 * sizing.page
    }

    /// An empty sorter. It spills for the task's other consumers whenever it is not borrowed.
    pub fn new(task: &TaskMemory, shuffle: &Arc<Shuffle>) -> Result<Rc<RefCell<Self>>> {
        let sizing = *task.sizing();
        let writer = task.set_aside("run writer", Shuffle::writer_memory(&sizing))?;
        Ok(task.reserve("sorter", Self::working_minimum(&sizing) as u64)?.into_consumer(|memory| Self {
            shuffle: shuffle.clone(),
            sizing,
            pages: PageTable::default(),
            records: 0,
            reserved_entries: 0,
            array: None,
            cutoff: None,
            spilled: 0,
            memory,
            _writer: writer,
        }))
    }

    /// Whether a frame with this key would be dropped, since the shuffle's limit is reached by lower ones.
    #[inline]
    pub fn is_past_limit(&self, key: &[u8]) -> bool {
        self.cutoff.as_deref().is_some_and(|cutoff| key >= cutoff)
    }

    /// Adds a frame.
    #[inline(always)]
    pub fn insert(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if self.is_past_limit(key) {
            return Ok(());
        }
        if key.len() + value.len() > self.sizing.ordinary_record {
            return self.shuffle.write_oversized(&mut self.memory, [], key, value);
        }
        let len = frame::len(key.len(), value.len());
        if self.records == self.reserved_entries || !self.pages.has_room(len) {
            self.make_room(len)?;
        }
        frame::write(self.pages.append(len).expect("room was made").1, key, value);
        self.records += 1;
        Ok(())
    }

    #[cold]
    fn make_room(&mut self, len: usize) -> Result<()> {
        self.memory.task().check_cancelled()?;
        // A batch that is twice the limit gives a cutoff, which most later records fail.
        let past_limit = self.shuffle.limit().is_some_and(|limit| self.records as u64 / 2 > limit);
        if past_limit || self.pages.is_full() {
            self.flush()?;
        }
        while !self.grow(len)? {
            // A new array would take the place of idle pages, which must then be mapped and zeroed again.
            self.spill_keeping(2 * self.records > self.reserved_entries)?;
        }
        self.shuffle.tidy(&mut self.memory)
    }

    /// An empty sorter with no array is within its minimum, so it is never refused.
    fn grow(&mut self, len: usize) -> Result<bool> {
        let page = if self.pages.has_room(len) { 0 } else { PagePool::rounded(len).max(self.sizing.page) };
        let entries = if self.records < self.reserved_entries { 0 } else { self.sizing.page };
        if !self.memory.try_grow((page + entries) as u64)? {
            return Ok(false);
        }
        self.reserved_entries += entries / size_of::<Entry>();
        if page > 0 {
            self.pages.push(self.memory.task().page(page)?);
        }
        Ok(true)
    }

    /// Writes out what is held, which is no spill.
    pub fn finish(&mut self) -> Result<()> {
        self.memory.report_wanted(self.spilled + self.memory.bytes(), true);
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        /// Less than this is not worth more runs.
        const LARGE: u64 = 4 << 20;
        // A run is a copy. Made in slices, it takes the place of the pages as they are freed, and not of the disk or
        // of memory that has yet to be touched.
        self.write_runs(if self.spilled == 0 && self.memory.bytes() > LARGE { 8 } else { 1 })?;
        (self.array, self.reserved_entries) = (None, 0);
        self.memory.shrink(u64::MAX);
        Ok(())
    }

    fn spill_keeping(&mut self, array: bool) -> Result<()> {
        self.spilled += self.memory.bytes();
        self.write_runs(1)?;
        self.array.take_if(|_| !array);
        let kept = self.array.as_deref().map_or(0, <[u8]>::len);
        self.reserved_entries = kept / size_of::<Entry>();
        self.memory.spilled_except(kept as u64);
        Ok(())
    }

    fn write_runs(&mut self, slices: usize) -> Result<()> {
        let records = std::mem::take(&mut self.records);
        let mut pages = std::mem::take(&mut self.pages).into_pages();
        if records == 0 {
            return Ok(());
        }
        let len = std::mem::take(&mut self.reserved_entries) * size_of::<Entry>();
        let array = self.array.take().filter(|array| array.len() >= len);
        let (slice, mut array) =
            (pages.len().div_ceil(slices), array.map_or_else(|| self.memory.task().page(len), Ok)?);
        while pages.len() > 0 {
            self.write_run(&pages.by_ref().take(slice).collect(), bytemuck::cast_slice_mut(&mut array))?;
        }
        self.array = Some(array);
        Ok(())
    }

    fn write_run(&mut self, pages: &PageTable, entries: &mut [Entry]) -> Result<()> {
        let mut count = 0;
        for (number, page) in pages.filled().enumerate() {
            let mut offset = 0;
            while offset < page.len() {
                prefetch(page.as_ptr().wrapping_add(offset + 1024));
                entries[count] =
                    Entry::new(&page[offset..], Address::new(number, offset).expect("the table numbered it"), 0);
                (count, offset) = (count + 1, offset + Bounds::of(&page[offset..]).end);
            }
        }
        let entries = &mut entries[..count];
        prefix_sort::sort(entries, pages);

        let limit = self.shuffle.limit().and_then(|limit| usize::try_from(limit).ok()).unwrap_or(count);
        if let Some(first_unwanted) = entries.get(limit) {
            self.cutoff = Some(frame::read(pages.get(first_unwanted.address)).0.into());
        }
        let entries = &entries[..limit.min(count)];
        let usual_len = pages.filled().map(<[u8]>::len).sum::<usize>() / count.max(1);
        self.shuffle.write(|writer| {
            (0..entries.len()).try_for_each(|i| {
                fetch_ahead(entries, i, |entry| pages.locate(entry.address), usual_len);
                writer.copy(pages.get(entries[i].address))
            })
        })
    }
}

impl Spill for Sorter {
    fn spill(&mut self) -> Result<()> {
        self.spill_keeping(false)
    }
}
