//! Tungsten's two ways to point into a page with one 64-bit word.

use bytemuck::{Pod, Zeroable};

pub(crate) const PAGE_BITS: u32 = 13;

/// A place in a [`PageTable`](crate::PageTable): 13 bits of page number, then 51 bits of offset.
///
/// ```
/// use brimful_memory::Address;
///
/// assert_eq!(Address::new(1, 42).map(Address::bits), Some(0x0008_0000_0000_002A));
/// assert_eq!(Address::new(8192, 0), None);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Address(u64);

impl Address {
    const OFFSET_BITS: u32 = 64 - PAGE_BITS;

    /// `None` if either part overflows.
    #[inline]
    pub fn new(page: usize, offset: usize) -> Option<Self> {
        let (page, offset) = (page as u64, offset as u64);
        (page >> PAGE_BITS == 0 && offset >> Self::OFFSET_BITS == 0).then_some(Self(page << Self::OFFSET_BITS | offset))
    }

    /// The page number.
    #[inline]
    pub fn page(self) -> usize {
        (self.0 >> Self::OFFSET_BITS) as usize
    }

    /// The offset in the page.
    #[inline]
    pub fn offset(self) -> usize {
        (self.0 & ((1 << Self::OFFSET_BITS) - 1)) as usize
    }

    /// The whole word.
    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }
}

/// A record's bucket and place: 24 bits of bucket, 13 of page and 27 of offset. Pointers sort by bucket, then by age.
///
/// ```
/// use brimful_memory::{Address, ShufflePointer};
///
/// let address = Address::new(1, 42).unwrap();
/// assert_eq!(ShufflePointer::new(360, address).map(ShufflePointer::bits), Some(0x0001_6800_0800_002A));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
// Packed, so that any bytes are an array of them with no check of alignment.
#[repr(C, packed)]
pub struct ShufflePointer(u64);

impl ShufflePointer {
    /// The width of a bucket number.
    pub const BUCKET_BITS: u32 = 24;
    /// Points at nothing, since no record starts on the last byte of the last page. It sorts last.
    pub const NULL: Self = Self(u64::MAX);
    const OFFSET_BITS: u32 = 27;

    /// `None` if the bucket or the offset overflows.
    #[inline]
    pub fn new(bucket: u32, address: Address) -> Option<Self> {
        let (page, offset) = (address.page() as u64, address.offset() as u64);
        (bucket >> Self::BUCKET_BITS == 0 && offset >> Self::OFFSET_BITS == 0)
            .then_some(Self((u64::from(bucket) << PAGE_BITS | page) << Self::OFFSET_BITS | offset))
    }

    /// The bucket, which Spark calls the partition.
    #[inline]
    pub fn bucket(self) -> u32 {
        (self.0 >> (PAGE_BITS + Self::OFFSET_BITS)) as u32
    }

    /// The record's place.
    #[inline]
    pub fn address(self) -> Address {
        let page = (self.0 >> Self::OFFSET_BITS) & ((1 << PAGE_BITS) - 1);
        Address(page << Address::OFFSET_BITS | self.0 & ((1 << Self::OFFSET_BITS) - 1))
    }

    /// The whole word.
    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }
}
