//! The pages that one consumer's addresses refer to.

use crate::address::PAGE_BITS;
use crate::{Address, Page};

/// Up to 8,192 pages, filled in order, so that a later record has a greater [`Address`].
///
/// Each consumer has its own table, and every look-up is bounds-checked: a stale address cannot reach freed memory.
#[derive(Default)]
pub struct PageTable {
    /// Each page with the number of bytes filled.
    pages: Vec<(Page, usize)>,
}

impl PageTable {
    /// The most pages that an address can tell apart.
    pub const CAPACITY: usize = 1 << PAGE_BITS;

    /// Whether there are no pages.
    pub fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// Whether every page number is taken.
    pub fn is_full(&self) -> bool {
        self.pages.len() == Self::CAPACITY
    }

    /// Makes `page` the one being filled. The table must not be full.
    pub fn push(&mut self, page: Page) {
        assert!(!self.is_full(), "the page table is full");
        self.pages.push((page, 0));
    }

    /// Whether the last page has `len` bytes left.
    #[inline]
    pub fn has_room(&self, len: usize) -> bool {
        self.pages.last().is_some_and(|(page, filled)| len <= page.len() - filled)
    }

    /// Takes the next `len` bytes of the last page, if it has that many left.
    #[inline]
    pub fn append(&mut self, len: usize) -> Option<(Address, &mut [u8])> {
        let number = self.pages.len().checked_sub(1)?;
        let (page, filled) = &mut self.pages[number];
        let address = Address::new(number, *filled)?;
        let bytes = page.get_mut(*filled..*filled + len)?;
        *filled += len;
        Some((address, bytes))
    }

    /// The bytes from `address` to the end of its page.
    #[inline]
    pub fn get(&self, address: Address) -> &[u8] {
        &self.pages[address.page()].0[address.offset()..]
    }

    /// The same, for writing.
    #[inline]
    pub fn get_mut(&mut self, address: Address) -> &mut [u8] {
        &mut self.pages[address.page()].0[address.offset()..]
    }

    /// Where `address` is in memory, for [`prefetch`](crate::prefetch). Any address is harmless.
    #[inline(always)]
    pub fn locate(&self, address: Address) -> *const u8 {
        let page = self.pages.get(address.page().min(self.pages.len().wrapping_sub(1)));
        page.map_or(std::ptr::null(), |(page, _)| page.as_ptr().wrapping_add(address.offset().min(page.len() - 64)))
    }

    /// The filled part of each page, in order.
    pub fn filled(&self) -> impl Iterator<Item = &[u8]> {
        self.pages.iter().map(|(page, filled)| &page[..*filled])
    }

    /// The pages, in order, each with the number of bytes filled.
    pub fn into_pages(self) -> impl ExactSizeIterator<Item = (Page, usize)> {
        self.pages.into_iter()
    }
}

impl FromIterator<(Page, usize)> for PageTable {
    fn from_iter<I: IntoIterator<Item = (Page, usize)>>(pages: I) -> Self {
        Self { pages: pages.into_iter().take(Self::CAPACITY).collect() }
    }
}
