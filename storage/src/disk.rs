//! Spill files: unnamed, private, and few.

use std::fs::{File, Permissions};
use std::io::{self, IoSlice};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use brimful_memory::{ByteSize, Error, ErrorKind, Event, MemoryManager, Result};
use parking_lot::Mutex;

use crate::sweeper::Sweeper;

/// File systems lock a file for each write, so writers are spread over this many.
const LANES: usize = 4;
/// Offsets are never reused, so a lane moves on to a new file long before any file system's limit.
const FILE_SPAN: u64 = 1 << 38;
/// Holes free only whole blocks of the file system.
pub(crate) const ALIGNMENT: u64 = 4096;

/// The reads and writes of spill files. Tests put in one that fails.
pub trait Device: Send + Sync {
    /// Writes some of `parts` at `offset`, and returns how much.
    fn write(&self, file: &File, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        Ok(rustix::io::pwritev(file, parts, offset)?)
    }

    /// Fills `buffer` from `offset`. Large blocks are mapped instead.
    fn read(&self, file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        file.read_exact_at(buffer, offset)
    }
}

/// The operating system's files, as they are.
pub struct SystemDevice;

impl Device for SystemDevice {}

/// The spill folder. Its files have no names, so they vanish with their last run or with the process.
pub struct Disk {
    manager: Arc<MemoryManager>,
    pub(crate) device: Arc<dyn Device>,
    folder: PathBuf,
    limit: Option<u64>,
    used: AtomicU64,
    lanes: [Mutex<Weak<SpillFile>>; LANES],
    pub(crate) sweeper: Sweeper,
}

impl Disk {
    /// Spills to `folder`, which is not touched until then, and keeps at most `limit` bytes there.
    pub fn new(manager: &Arc<MemoryManager>, folder: PathBuf, limit: Option<u64>) -> Arc<Self> {
        Self::on(Arc::new(SystemDevice), manager, folder, limit)
    }

    /// The same, through `device`.
    pub fn on(device: Arc<dyn Device>, manager: &Arc<MemoryManager>, folder: PathBuf, limit: Option<u64>) -> Arc<Self> {
        let (used, lanes, sweeper) = Default::default();
        Arc::new(Self { manager: manager.clone(), device, folder, limit, used, lanes, sweeper })
    }

    /// The manager whose pages this disk relieves.
    pub fn manager(&self) -> &Arc<MemoryManager> {
        &self.manager
    }

    /// The bytes in spill files now.
    pub fn used(&self) -> u64 {
        self.used.load(Relaxed)
    }

    /// The number of spill files now.
    pub fn open_files(&self) -> usize {
        self.lanes.iter().filter(|lane| lane.lock().strong_count() > 0).count()
    }

    pub(crate) fn error(&self, source: io::Error) -> Error {
        ErrorKind::Spill { folder: self.folder.clone(), source }.into()
    }

    pub(crate) fn damaged(&self) -> Error {
        ErrorKind::Damaged { folder: self.folder.clone() }.into()
    }

    /// The file of this thread's lane.
    pub(crate) fn file(&self) -> Result<Arc<SpillFile>> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static LANE: usize = THREADS.fetch_add(1, Relaxed) % LANES);
        let mut lane = self.lanes[LANE.with(|lane| *lane)].lock();
        if let Some(file) = lane.upgrade().filter(|file| file.end.load(Relaxed) < FILE_SPAN) {
            return Ok(file);
        }
        let file = Arc::new(SpillFile { file: self.new_file()?.into(), end: AtomicU64::new(0) });
        *lane = Arc::downgrade(&file);
        Ok(file)
    }

    fn new_file(&self) -> Result<File> {
        let file = tempfile::tempfile_in(&self.folder).map_err(|error| self.error(error))?;
        file.set_permissions(Permissions::from_mode(0o600)).map_err(|error| self.error(error))?;
        Ok(file)
    }

    /// Writes what `read` gives to a file of its own, and returns that with its length. It must fit in what is left
    /// of the limit, and after that is the caller's.
    pub fn spool(&self, mut read: impl FnMut(&mut [u8]) -> Result<usize>) -> Result<(File, u64)> {
        let (spool, mut buffer, mut len) = (self.new_file()?, vec![0; 64 << 10], 0);
        let mut copy = || {
            while let filled @ 1.. = read(&mut buffer)? {
                self.write(&spool, len, [&[], &buffer[..filled]])?;
                len += filled as u64;
            }
            Ok(())
        };
        let copied = copy();
        self.forget(len);
        copied.map(|()| (spool, len))
    }

    pub(crate) fn write(&self, file: &File, offset: u64, parts: [&[u8]; 2]) -> Result<()> {
        // Space that no longer counts is given back before more is taken.
        self.sweeper.catch_up();
        let bytes = (parts[0].len() + parts[1].len()) as u64;
        let used = self.used.fetch_add(bytes, Relaxed) + bytes;
        let written = match self.limit {
            Some(limit) if used > limit => Err(io::Error::new(
                io::ErrorKind::QuotaExceeded,
                format!("the limit of {} is reached", ByteSize(limit)),
            )),
            _ => self.write_all(file, parts, offset),
        };
        written.map_err(|error| {
            self.forget(bytes);
            self.error(error)
        })?;
        self.manager.events().emit(Event::WroteToDisk { bytes });
        Ok(())
    }

    fn write_all(&self, file: &File, parts: [&[u8]; 2], mut offset: u64) -> io::Result<()> {
        let mut parts = &mut parts.map(IoSlice::new)[..];
        while !parts.is_empty() {
            let written = match self.device.write(file, parts, offset) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                written => written?,
            };
            IoSlice::advance_slices(&mut parts, written);
            offset += written as u64;
        }
        Ok(())
    }

    pub(crate) fn forget(&self, bytes: u64) {
        self.used.fetch_sub(bytes, Relaxed);
    }
}

/// A sparse file that runs take ranges of.
pub(crate) struct SpillFile {
    pub file: Arc<File>,
    end: AtomicU64,
}

impl SpillFile {
    /// Sets aside an aligned range of at least `len` bytes, and returns where it starts.
    pub fn allocate(&self, len: u64) -> u64 {
        self.end.fetch_add(len.next_multiple_of(ALIGNMENT), Relaxed)
    }
}
