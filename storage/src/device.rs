//! The system calls on spill files.

use std::fs::File;
use std::io::{self, IoSlice};
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The reads and writes of spill files. Tests put in one that fails.
///
/// With a device of one's own, every read goes through it, and nothing is mapped.
pub trait Device: Send + Sync {
    /// Writes some of `parts` at `offset`, and returns how much.
    fn write(&self, file: &File, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        Ok(rustix::io::pwritev(file, parts, offset)?)
    }

    /// Fills `buffer` from `offset`.
    fn read(&self, file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        file.read_exact_at(buffer, offset)
    }

    /// Gives a range's space back to the file system. Where that fails, it comes back when the file is closed.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    fn punch_hole(&self, file: &File, range: Range<u64>) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            Ok(fallocate(file, flags, range.start, range.end - range.start)?)
        }
        #[cfg(not(target_os = "linux"))]
        Err(io::ErrorKind::Unsupported.into())
    }
}

/// The operating system's files, as they are.
pub struct SystemDevice;

impl Device for SystemDevice {}
