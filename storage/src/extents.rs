//! Where a run's bytes lie on disk. Extents grow geometrically, so a run of any length has few.

use std::collections::VecDeque;
use std::sync::Arc;

use brimful_memory::Result;

use crate::Disk;
use crate::file::{ALIGNMENT, SpillFile};

/// A run's bytes `start..end` lie in `file` from `offset` on, and there is room up to `limit`.
struct Extent {
    file: Arc<SpillFile>,
    offset: u64,
    start: u64,
    end: u64,
    limit: u64,
    /// The bytes before this are freed.
    live: u64,
}

impl Extent {
    fn in_file(&self, position: u64) -> u64 {
        self.offset + (position - self.start)
    }
}

#[derive(Default)]
pub(crate) struct Extents(VecDeque<Extent>);

impl Extents {
    /// Writes the header and payload of the block at `position`. `known_end` is as far as the run is known to go.
    pub fn append(&mut self, disk: &Disk, position: u64, block: [&[u8]; 2], known_end: u64) -> Result<()> {
        let end = position + (block[0].len() + block[1].len()) as u64;
        let extent = match self.0.back_mut().filter(|last| last.end == position && end <= last.limit) {
            Some(last) => last,
            None => {
                let file = disk.file()?;
                let len = (known_end - position).max(position / 4);
                let offset = file.allocate(len);
                let start = position;
                self.0.push_back_mut(Extent { file, offset, start, end: start, limit: start + len, live: start })
            }
        };
        disk.write(&extent.file, extent.in_file(position), block)?;
        extent.end = end;
        Ok(())
    }

    /// The file and offset of `position`, and how many of the run's bytes follow there.
    pub fn locate(&self, position: u64) -> Option<(Arc<SpillFile>, u64, u64)> {
        let extent = self.0.iter().find(|extent| (extent.live..extent.end).contains(&position))?;
        Some((extent.file.clone(), extent.in_file(position), extent.end - position))
    }

    /// Frees the disk space before `position`.
    pub fn release_before(&mut self, disk: &Disk, position: u64) {
        while let Some(extent) = self.0.front_mut().filter(|extent| extent.live < position) {
            let whole = extent.end <= position;
            let end = position.min(extent.end);
            let from = extent.in_file(extent.live) / ALIGNMENT * ALIGNMENT;
            let to = (extent.in_file(end) + if whole { ALIGNMENT - 1 } else { 0 }) / ALIGNMENT * ALIGNMENT;
            // Closing a file frees it faster than punching does.
            if from < to && (!whole || Arc::strong_count(&extent.file) > 1) {
                disk.sweeper.free(&extent.file.space, from..to);
            }
            extent.live = end;
            if whole {
                self.0.pop_front();
            }
        }
    }
}
