//! The external sorter, which is also the shuffle writer: to shuffle by hash, keys start with their bucket.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use brimful_memory::{Address, Grant, Need, Page, PagePool, PageTable, Reservation, Result, Sizing, Spill};
use brimful_memory::{TaskMemory, prefetch};
use brimful_storage::Spiller;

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
    /// The entries of the last sort, if the next is likely to need as many.
    array: Option<Page>,
    /// What the next sort's array will take beyond that. It is allocated only once its size is known.
    array_growth: Grant,
    /// How many records those two have room for an [`Entry`] for.
    capacity: usize,
    /// Under a limit, the keys from this one on are known to be past it.
    cutoff: Option<Vec<u8>>,
    /// What the records that it has spilled would take in memory, and how many they are.
    spilled_bytes: u64,
    spilled_records: u64,
    memory: Reservation,
    spiller: Spiller,
}

impl Sorter {
    /// How many runs a large sorter writes if it has never spilled.
    pub const SLICES: usize = 8;

    /// What [`Sorter::new`] reserves.
    pub fn needs(sizing: &Sizing) -> [Need; 2] {
        [Self::need(sizing), Spiller::need(sizing)]
    }

    fn need(sizing: &Sizing) -> Need {
        let records = PagePool::rounded(sizing.ordinary_record + frame::OVERHEAD).max(4 * sizing.page);
        Need::new("sorter", records + 2 * sizing.page)
    }

    /// An empty sorter. It spills for the task's other consumers whenever it is not borrowed.
    pub fn new(task: &TaskMemory, shuffle: &Arc<Shuffle>) -> Result<Rc<RefCell<Self>>> {
        let sizing = *task.sizing();
        let spiller = shuffle.spiller(task)?;
        let memory = task.reserve(Self::need(&sizing))?;
        let array_growth = memory.grant(0)?;
        Ok(memory.into_consumer(|memory| Self {
            shuffle: shuffle.clone(),
            sizing,
            pages: PageTable::default(),
            records: 0,
            array: None,
            array_growth,
            capacity: 0,
            cutoff: None,
            spilled_bytes: 0,
            spilled_records: 0,
            memory,
            spiller,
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
            return self.shuffle.write_large(&self.spiller, &[], key, value);
        }
        let len = frame::len(key.len(), value.len());
        if self.records == self.capacity || !self.pages.has_room(len) {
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
            self.spill_keeping(2 * self.records > self.capacity)?;
        }
        self.shuffle.compact(&self.spiller)
    }

    /// An empty sorter with no array is within its minimum, so it is never refused.
    fn grow(&mut self, len: usize) -> Result<bool> {
        if self.records == self.capacity {
            let Some(grant) = self.memory.try_grant(self.sizing.page)? else { return Ok(false) };
            self.capacity += grant.bytes() / size_of::<Entry>();
            self.array_growth.merge(grant);
        }
        if !self.pages.has_room(len) {
            let Some(page) = self.memory.try_page(len.max(self.sizing.page))? else { return Ok(false) };
            self.pages.push(page);
        }
        Ok(true)
    }

    /// Writes out what is held, which is no spill.
    pub fn finish(&mut self) -> Result<()> {
        let records = self.spilled_records + self.records as u64;
        // Under a limit it never holds much more than twice that.
        let most_held = self.shuffle.limit().map_or(records, |limit| limit.saturating_mul(2).min(records));
        let wanted = (self.spilled_bytes + self.used_bytes()) as f64 * most_held as f64 / records.max(1) as f64;
        self.memory.report_wanted(wanted as u64, most_held == records);
        self.flush()
    }

    /// Its pages, and the part of its array that their records take.
    fn used_bytes(&self) -> u64 {
        self.memory.bytes().saturating_sub((self.capacity - self.records) * size_of::<Entry>()) as u64
    }

    fn flush(&mut self) -> Result<()> {
        /// Less than this is not worth more runs.
        const LARGE: usize = 4 << 20;
        // A run is a copy. Made in slices, it takes the place of the pages as they are freed, and not of the disk or
        // of memory that has yet to be touched.
        self.write_runs(if self.spilled_records == 0 && self.memory.bytes() > LARGE { Self::SLICES } else { 1 }, false)
    }

    fn spill_keeping(&mut self, array: bool) -> Result<()> {
        self.spilled_bytes += self.used_bytes();
        self.spilled_records += self.records as u64;
        self.write_runs(1, array)?;
        self.memory.spilled();
        Ok(())
    }

    /// The array for all records that there is capacity for.
    fn take_array(&mut self) -> Result<Page> {
        let mut grant = self.array_growth.split(usize::MAX);
        match self.array.take() {
            Some(array) if grant.bytes() == 0 => return Ok(array),
            Some(array) => grant.merge(array.into_grant()),
            None => {}
        }
        grant.into_page()
    }

    fn write_runs(&mut self, slices: usize, keep_array: bool) -> Result<()> {
        let mut pages = std::mem::take(&mut self.pages).into_pages();
        self.capacity = 0;
        if std::mem::take(&mut self.records) == 0 {
            self.array = None;
            drop(self.array_growth.split(usize::MAX));
            return Ok(());
        }
        let mut array = self.take_array()?;
        let slice = pages.len().div_ceil(slices);
        while pages.len() > 0 {
            self.write_run(&pages.by_ref().take(slice).collect(), bytemuck::cast_slice_mut(&mut array))?;
        }
        if keep_array {
            self.capacity = array.len() / size_of::<Entry>();
            self.array = Some(array);
        }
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
                count += 1;
                offset += Bounds::of(&page[offset..]).end;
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
        self.shuffle.write(&self.spiller, |writer| {
            for (i, entry) in entries.iter().enumerate() {
                fetch_ahead(entries, i, |entry| pages.locate(entry.address), usual_len);
                writer.copy(pages.get(entry.address))?;
            }
            Ok(())
        })
    }
}

impl Spill for Sorter {
    fn spill(&mut self) -> Result<()> {
        self.spill_keeping(false)
    }
}
