//! Writing a run.

use std::sync::Arc;

use brimful_memory::{Page, PagePool, Reclaim, Reservation, Result};

use crate::Run;
use crate::block::HEADER;
use crate::run::Residence;

/// Fills pages with blocks. Its reservation pays for the page being filled.
pub struct RunWriter {
    run: Arc<Run>,
    memory: Reservation,
    page: Option<Page>,
    /// The bytes of `page` in use, header included.
    filled: usize,
}

impl RunWriter {
    /// Goes on at the end of `run`. If that has other writers, their blocks come in any order.
    pub fn new(run: Arc<Run>, memory: &Reservation) -> Self {
        Self { run, memory: memory.clone(), page: None, filled: 0 }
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
        PagePool::rounded(HEADER + len).max(self.memory.task().sizing().page)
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

    fn page(&self, len: usize) -> Result<Page> {
        self.memory.grant(PagePool::rounded(len))?.into_page_of(self.run.page_kind())
    }

    #[cold]
    fn start_block(&mut self, len: usize) -> Result<()> {
        self.end_block();
        let len = self.page_for(len);
        // If a block must go to disk, let it be our own, which is in this processor's cache.
        if self.run.residence() == Residence::Spare && !self.memory.task().manager().pages().has_room(len) {
            self.run.reclaim()?;
        }
        self.page = Some(self.page(len)?);
        self.filled = HEADER;
        Ok(())
    }

    /// Ends the block being filled. Its page is the run's from then on.
    pub fn end_block(&mut self) {
        if let Some(page) = self.page.take() {
            self.run.push(page, self.filled);
        }
    }

    /// The same for the only writer of a run that is read block by block. If the block must go to disk at once, it may
    /// be compressed, and the next position is then nearer.
    pub fn end_compressible_block(&mut self) -> Result<()> {
        let task = self.memory.task();
        let page = task.sizing().page;
        let is_usual = self.page.as_ref().is_some_and(|own| own.len() == page);
        let must_leave = self.run.residence() == Residence::Spare && !task.manager().pages().has_room(page);
        if is_usual && must_leave && self.run.push_compressed(self.block())? {
            self.page = None;
        }
        self.end_block();
        Ok(())
    }

    /// Ends the last block, which moves to a smaller page if that frees half of it.
    pub fn finish(mut self) -> Result<Arc<Run>> {
        if let Some(page) = &self.page
            && PagePool::rounded(self.filled) <= page.len() / 2
        {
            let mut smaller = self.page(self.filled.next_power_of_two().min(page.len() / 2))?;
            smaller[..self.filled].copy_from_slice(&page[..self.filled]);
            self.page = Some(smaller);
        }
        self.end_block();
        Ok(self.run)
    }
}
