//! Real memory.
#![allow(unsafe_code)]

use std::io;
use std::ptr::{self, NonNull};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

pub(crate) const HUGE_PAGE: usize = 2 << 20;

pub(crate) fn os_page() -> usize {
    rustix::param::page_size()
}

/// Initialised bytes, aligned to 8 or more, that this value alone owns and that leave the process's RSS on drop.
pub(crate) struct RawMemory {
    start: NonNull<u8>,
    len: usize,
    on_heap: bool,
}

// SAFETY: it owns its bytes as a `Box<[u8]>` does, and lends them by the same rules.
unsafe impl Send for RawMemory {}
// SAFETY: as above.
unsafe impl Sync for RawMemory {}

impl RawMemory {
    pub const EMPTY: Self = Self { start: NonNull::dangling(), len: 0, on_heap: false };

    /// A `Box<[u64]>` of `len` bytes, which must be a multiple of 8.
    pub fn on_heap(len: usize) -> io::Result<Self> {
        let words =
            bytemuck::allocation::try_zeroed_slice_box::<u64>(len / 8).map_err(|()| io::ErrorKind::OutOfMemory)?;
        Ok(Self { len: words.len() * 8, start: NonNull::from(Box::leak(words)).cast(), on_heap: true })
    }

    /// Maps `len` bytes, which must be whole pages of the operating system. Whole huge pages are backed as such.
    pub fn map(len: usize) -> io::Result<Self> {
        if len < HUGE_PAGE {
            return Ok(Self::map_anywhere(len)?.with_huge_pages(false));
        }
        let mut padding = Self::map_anywhere(len + HUGE_PAGE)?;
        let mut aligned = padding.split_off(padding.start.addr().get().wrapping_neg() % HUGE_PAGE);
        drop(aligned.split_off(len));
        Ok(aligned.with_huge_pages(true))
    }

    fn map_anywhere(len: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new private mapping at an address of the kernel's choice overlaps nothing.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, access, MapFlags::PRIVATE) }?;
        Ok(Self { start: NonNull::new(start.cast()).ok_or(io::ErrorKind::OutOfMemory)?, len, on_heap: false })
    }

    /// Small mappings refuse huge pages, or the kernel would fill the gaps between them and raise RSS.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn with_huge_pages(self, wanted: bool) -> Self {
        #[cfg(target_os = "linux")]
        {
            let advice = if wanted { Advice::LinuxHugepage } else { Advice::LinuxNoHugepage };
            // SAFETY: the range is ours, and this advice does not change its content.
            _ = unsafe { mm::madvise(self.start.as_ptr().cast(), self.len, advice) };
        }
        self
    }

    /// Cuts a mapping in two, each of which is unmapped on its own.
    pub fn split_off(&mut self, at: usize) -> Self {
        assert!(!self.on_heap && at <= self.len && at.is_multiple_of(os_page()));
        // SAFETY: `at` is within the mapping or at its end.
        let tail = Self { start: unsafe { self.start.add(at) }, len: self.len - at, on_heap: false };
        self.len = at;
        tail
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        // SAFETY: the range is ours and initialised, and `&self` keeps writers away.
        unsafe { NonNull::slice_from_raw_parts(self.start, self.len).as_ref() }
    }

    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: the range is ours and initialised, and `&mut self` keeps everyone else away.
        unsafe { NonNull::slice_from_raw_parts(self.start, self.len).as_mut() }
    }

    /// An allocator keeps what it is given back, so the whole pages inside a box are dropped from RSS first.
    fn free_box(&mut self) {
        // SAFETY: the box is ours, and its content is not read again. It is rebuilt from the pointer and length that
        // `on_heap` took from it.
        unsafe {
            discard(self.start.as_ptr(), self.len);
            drop(Box::from_raw(ptr::slice_from_raw_parts_mut(self.start.as_ptr().cast::<u64>(), self.len / 8)));
        }
    }
}

impl Drop for RawMemory {
    fn drop(&mut self) {
        if self.on_heap {
            self.free_box();
        } else if self.len > 0 {
            // SAFETY: the range is ours, and no borrow of it outlives `self`.
            _ = unsafe { mm::munmap(self.start.as_ptr().cast(), self.len) };
        }
    }
}

/// Drops the whole pages inside a range from RSS.
///
/// # Safety
///
/// The caller must own the range, and must not rely on its content afterwards.
pub(crate) unsafe fn discard(start: *mut u8, len: usize) {
    let skipped = (start.addr().wrapping_neg() % os_page()).min(len);
    let whole_pages = (len - skipped) / os_page() * os_page();
    #[cfg(target_os = "linux")]
    let advice = Advice::LinuxDontNeed;
    #[cfg(not(target_os = "linux"))]
    let advice = Advice::DontNeed;
    // SAFETY: the advised pages lie inside the caller's range.
    _ = unsafe { mm::madvise(start.add(skipped).cast(), whole_pages, advice) };
}

/// Asks the processor to start loading what is at `address` into its cache. Any address is harmless.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and has no effect on the program's state,
    // and every x86-64 processor has the instruction.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
