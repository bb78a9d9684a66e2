//! Writing a run.

use std::sync::Arc;

use brimful_memory::{Page, PageKind, PagePool, Reclaim, Result};

use crate::block::HEADER;
use crate::run::Residence;
use crate::{Disk, Run};

/// Fills pages with blocks. The caller must have reserved [`RunWriter::memory`] for the page being filled.
pub struct RunWriter {
    run: Arc<Run>,
    kind: PageKind,
    page: Option<Page>,
    /// The bytes of `page` in use, header included.
    filled: usize,
}

impl RunWriter {
    /// Starts a run that stays in free memory while there is some.
    pub fn new(disk: &Arc<Disk>) -> Self {
        Self::of(Run::new(disk, Residence::Spare), disk.manager().layout().page_kind)
    }

    /// Starts a run that will be read soon, so that other runs go to disk before it.
    pub fn short_lived(disk: &Arc<Disk>) -> Self {
        Self::of(Run::new(disk, Residence::NeededSoon), disk.manager().layout().page_kind)
    }

    pub(crate) fn of(run: Arc<Run>, kind: PageKind) -> Self {
        Self { run, kind, page: None, filled: 0 }
    }

    /// The memory that a writer needs for records of up to `record` bytes, with pages of `page`.
    pub fn memory(page: usize, record: usize) -> usize {
        // The last block of a run is copied into a page of up to half the size.
        (page + page / 2).max(PagePool::rounded(HEADER + record))
    }

    /// The most that a block holds without needing more than a page of `page` bytes.
    pub fn capacity(page: usize) -> usize {
        page - HEADER
    }

    /// The run so far: all blocks but the one being filled.
    pub fn run(&self) -> &Arc<Run> {
        &self.run
    }

    /// The content of the block being filled.
    pub fn block(&self) -> &[u8] {
        self.page.as_ref().map_or(&[], |page| &page[HEADER..self.filled])
    }

    /// Whether the block being filled has room for `len` more bytes.
    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.page.as_ref().is_some_and(|page| len <= page.len() - self.filled)
    }

    /// The size of the page that a new block for a record of `len` bytes gets.
    pub fn page_for(&self, len: usize) -> usize {
        PagePool::rounded(HEADER + len).max(self.run.disk().manager().sizing().page)
    }

    /// Space for a record, which never spans blocks.
    #[inline]
    pub fn append(&mut self, len: usize) -> Result<&mut [u8]> {
        if !self.has_room(len) {
            self.start_block(len)?;
        }
        let start = self.filled;
        self.filled += len;
        Ok(&mut self.page.as_deref_mut().unwrap_or_default()[start..start + len])
    }

    /// Adds bytes that may span blocks.
    #[inline]
    pub fn write(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if !self.has_room(1) {
                self.start_block(1)?;
            }
            let room = self.page.as_ref().map_or(0, |page| page.len() - self.filled);
            let (now, later) = bytes.split_at(room.min(bytes.len()));
            self.append(now.len())?.copy_from_slice(now);
            bytes = later;
        }
        Ok(())
    }

    #[cold]
    fn start_block(&mut self, len: usize) -> Result<()> {
        self.end_block();
        let (pages, len) = (self.run.disk().manager().pages(), self.page_for(len));
        // If a block must go to disk, let it be our own, which is in this processor's cache.
        if self.run.residence() == Residence::Spare && !pages.has_room(len) {
            self.run.reclaim()?;
        }
        self.page = Some(pages.allocate(self.kind, len)?);
        self.filled = HEADER;
        Ok(())
    }

    /// Ends the block being filled, so that its page needs the writer's reservation no longer.
    pub fn end_block(&mut self) {
        if let Some(page) = self.page.take() {
            self.run.push(page, self.filled);
        }
    }

    /// The same for a block that is not full, which moves to a smaller page if that frees half of it.
    pub fn end_short_block(&mut self) -> Result<()> {
        if let Some(page) = self.page.as_mut().filter(|page| PagePool::rounded(self.filled) <= page.len() / 2) {
            let mut smaller = self
                .run
                .disk()
                .manager()
                .pages()
                .allocate(self.kind, self.filled.next_power_of_two().min(page.len() / 2))?;
            smaller[..self.filled].copy_from_slice(&page[..self.filled]);
            *page = smaller;
        }
        self.end_block();
        Ok(())
    }

    /// Ends the run.
    pub fn finish(mut self) -> Result<Arc<Run>> {
        self.end_short_block()?;
        Ok(self.run)
    }
}
