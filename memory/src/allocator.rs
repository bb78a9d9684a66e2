//! The global allocator, which keeps what it is given back. Nothing here changes what a program computes.
#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::process::{Resource, getrlimit};

/// glibc maps blocks of this size and more on their own, until it raises the threshold to the largest that was freed.
const MMAP_THRESHOLD: usize = 128 << 10;

static IS_TUNED: AtomicBool = AtomicBool::new(false);
/// Whether a freed block of that size or more may stay in RSS.
static KEEPS_LARGE_BLOCKS: AtomicBool = AtomicBool::new(true);

/// Sets up glibc's allocator for a program that is all about its budget. It affects the whole process, so no context
/// does it unasked; call it first in `main`. The budget holds without it, and large records then cost more time.
///
/// Large blocks leave RSS as soon as they are freed. Under `ulimit -v` all threads share one arena, since each further
/// one would take 64 MiB of the address space.
pub fn tune_allocator() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        // SAFETY: it sets a number that glibc itself changes while other threads allocate.
        unsafe { libc::mallopt(libc::M_MMAP_THRESHOLD, MMAP_THRESHOLD as i32) };
        if getrlimit(Resource::As).current.is_some() {
            // SAFETY: glibc reads this number only when a thread first needs an arena.
            unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
        }
        IS_TUNED.store(true, Relaxed);
        KEEPS_LARGE_BLOCKS.store(false, Relaxed);
    }
}

/// Lets a tuned allocator keep the larger blocks that the budget has room for. A fresh one costs a fault for each page,
/// which takes as long as decompressing into it.
pub(crate) fn reuse_blocks(bytes: usize) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if IS_TUNED.load(Relaxed) && bytes > MMAP_THRESHOLD {
        KEEPS_LARGE_BLOCKS.store(true, Relaxed);
        // A row group frees several such blocks at once, and the next one takes as many.
        for (setting, bytes) in [(libc::M_MMAP_THRESHOLD, bytes), (libc::M_TRIM_THRESHOLD, 4 * bytes)] {
            // SAFETY: it sets a number that glibc itself changes while other threads allocate.
            unsafe { libc::mallopt(setting, bytes as i32) };
        }
    }
}

/// The address space that the allocator takes for each thread, in a process that has a limit on it.
pub fn arena_address_space() -> u64 {
    if cfg!(target_env = "gnu") && !IS_TUNED.load(Relaxed) { 64 << 20 } else { 0 }
}

/// Drops from RSS the `bytes` that this thread has just freed, and that its arena would otherwise keep.
///
/// `malloc_trim` leaves the top of every arena but the main one alone. So this takes the free memory back, in blocks
/// too small to be mapped, and discards their pages. It takes twice as much, since older holes are handed out first.
pub(crate) fn release_free_heap(bytes: usize) {
    const BLOCK: usize = MMAP_THRESHOLD - (8 << 10);
    if !KEEPS_LARGE_BLOCKS.load(Relaxed) {
        return;
    }
    let mut blocks = Vec::with_capacity((2 * bytes).div_ceil(BLOCK));
    while blocks.len() < blocks.capacity() {
        let mut block = Vec::<u8>::new();
        if block.try_reserve_exact(BLOCK).is_err() {
            return;
        }
        // SAFETY: the range is the vector's capacity, none of which is initialised.
        unsafe { crate::raw::discard(block.as_mut_ptr(), BLOCK) };
        blocks.push(block);
    }
}
