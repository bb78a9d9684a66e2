//! One spill file, and the count of the space that it really takes.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::Device;

/// Space is taken, and holes free it, only in whole blocks of the file system.
pub(crate) const ALIGNMENT: u64 = 4096;

/// What the files of one spill folder have in common.
pub(crate) struct Volume {
    pub device: Arc<dyn Device>,
    /// The sum of the files' space.
    pub used: AtomicU64,
}

/// A sparse file that runs take ranges of. Its space stops counting when the last of them is dropped.
pub(crate) struct SpillFile {
    pub space: Arc<Space>,
    end: AtomicU64,
}

/// The part of a [`SpillFile`] that the sweeper may hold a little longer.
pub(crate) struct Space {
    pub file: File,
    bytes: AtomicU64,
    volume: Arc<Volume>,
}

impl SpillFile {
    pub fn new(file: File, volume: &Arc<Volume>) -> Self {
        let space = Space { file, bytes: AtomicU64::new(0), volume: volume.clone() };
        Self { space: Arc::new(space), end: AtomicU64::new(0) }
    }

    /// The offset after the last range that is set aside.
    pub fn end(&self) -> u64 {
        self.end.load(Relaxed)
    }

    /// Sets aside an aligned range of at least `len` bytes, and returns where it starts.
    pub fn allocate(&self, len: u64) -> u64 {
        self.end.fetch_add(len.next_multiple_of(ALIGNMENT), Relaxed)
    }
}

impl Drop for SpillFile {
    fn drop(&mut self) {
        self.space.forget(u64::MAX);
    }
}

impl Space {
    /// Counts `bytes` more, unless the volume would then hold more than `limit`.
    pub fn try_take(&self, bytes: u64, limit: u64) -> bool {
        let add = |used: u64| Some(used + bytes).filter(|&sum| sum <= limit);
        let fits = self.volume.used.fetch_update(Relaxed, Relaxed, add).is_ok();
        if fits {
            self.bytes.fetch_add(bytes, Relaxed);
        }
        fits
    }

    /// Frees an aligned range. It counts until the file system has taken it back.
    pub fn punch_hole(&self, range: Range<u64>) {
        let len = range.end - range.start;
        if self.volume.device.punch_hole(&self.file, range).is_ok() {
            self.forget(len);
        }
    }

    fn forget(&self, bytes: u64) {
        let held = self.bytes.update(Relaxed, Relaxed, |held| held.saturating_sub(bytes));
        self.volume.used.fetch_sub(bytes.min(held), Relaxed);
    }
}
