//! The spill folder, whose files are unnamed, private, and few.

use std::fs::{File, Permissions};
use std::io::{self, IoSlice};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Weak};
use std::time::Instant;

use brimful_memory::{Error, Events, MemoryManager, Result};
use parking_lot::Mutex;

use crate::compression::Compressor;
use crate::file::{ALIGNMENT, SpillFile, Volume};
use crate::sweeper::Sweeper;
use crate::{Device, SpillError, SystemDevice};

/// File systems lock a file for each write, so writers are spread over this many.
const LANES: usize = 4;
/// Offsets are never reused, so a lane moves on to a new file long before any file system's limit.
const FILE_SPAN: u64 = 1 << 38;

/// Something that happened in the spill folder.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum DiskEvent {
    /// A block of this size was written.
    Wrote { bytes: u64 },
}

/// The settings of a [`Disk`].
#[derive(Clone, Default)]
pub struct DiskSettings {
    /// The most space that its files may take.
    pub limit: Option<u64>,
    /// What stands in for the system calls.
    pub device: Option<Arc<dyn Device>>,
    /// Who is told of writes.
    pub events: Events<DiskEvent>,
}

/// The spill folder. Its files have no names, so they vanish with their last run or with the process.
pub struct Disk {
    manager: Arc<MemoryManager>,
    folder: PathBuf,
    settings: DiskSettings,
    volume: Arc<Volume>,
    lanes: [Mutex<Weak<SpillFile>>; LANES],
    pub(crate) sweeper: Sweeper,
    pub(crate) compressor: Compressor,
}

impl Disk {
    /// Spills to `folder`, which is not touched until then.
    pub fn new(manager: &Arc<MemoryManager>, folder: PathBuf, settings: DiskSettings) -> Arc<Self> {
        let device = settings.device.clone().unwrap_or_else(|| Arc::new(SystemDevice));
        Arc::new(Self {
            manager: manager.clone(),
            folder,
            settings,
            volume: Arc::new(Volume { device, used: AtomicU64::new(0) }),
            lanes: Default::default(),
            sweeper: Sweeper::default(),
            compressor: Compressor::new(manager.sizing().uncompressed_spill()),
        })
    }

    /// The manager whose pages this disk relieves.
    pub fn manager(&self) -> &Arc<MemoryManager> {
        &self.manager
    }

    /// The space that spill files take now, with what is released but not yet back with the file system.
    pub fn used(&self) -> u64 {
        self.volume.used.load(Relaxed)
    }

    /// The number of spill files now.
    pub fn open_files(&self) -> usize {
        self.lanes.iter().filter(|lane| lane.lock().strong_count() > 0).count()
    }

    /// Whether no code but ours has ever had the files, so that none can shrink under a mapping.
    pub(crate) fn is_private(&self) -> bool {
        self.settings.device.is_none()
    }

    fn write_error(&self, source: io::Error) -> Error {
        SpillError::Write { folder: self.folder.clone(), source }.into()
    }

    pub(crate) fn read_error(&self, source: io::Error) -> Error {
        SpillError::Read { folder: self.folder.clone(), source }.into()
    }

    pub(crate) fn damaged(&self) -> Error {
        SpillError::Damaged { folder: self.folder.clone() }.into()
    }

    /// The file of this thread's lane.
    pub(crate) fn file(&self) -> Result<Arc<SpillFile>> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static LANE: usize = THREADS.fetch_add(1, Relaxed) % LANES);
        let mut lane = self.lanes[LANE.with(|lane| *lane)].lock();
        if let Some(file) = lane.upgrade().filter(|file| file.end() < FILE_SPAN) {
            return Ok(file);
        }
        let file = self.create_file().map_err(|error| self.write_error(error))?;
        let file = Arc::new(SpillFile::new(file, &self.volume));
        *lane = Arc::downgrade(&file);
        Ok(file)
    }

    fn create_file(&self) -> io::Result<File> {
        let file = tempfile::tempfile_in(&self.folder)?;
        file.set_permissions(Permissions::from_mode(0o600))?;
        Ok(file)
    }

    pub(crate) fn read(&self, file: &SpillFile, buffer: &mut [u8], offset: u64) -> Result<()> {
        self.volume.device.read(&file.space.file, buffer, offset).map_err(|error| self.read_error(error))
    }

    /// Writes at the end of a range of `file`.
    pub(crate) fn write(&self, file: &SpillFile, offset: u64, parts: [&[u8]; 2]) -> Result<()> {
        let bytes = (parts[0].len() + parts[1].len()) as u64;
        self.take_space(file, (offset + bytes).next_multiple_of(ALIGNMENT) - offset.next_multiple_of(ALIGNMENT))?;
        let started = Instant::now();
        self.write_all(&file.space.file, parts, offset).map_err(|error| self.write_error(error))?;
        self.compressor.note_write(bytes as usize, started.elapsed());
        self.settings.events.emit(DiskEvent::Wrote { bytes });
        Ok(())
    }

    fn take_space(&self, file: &SpillFile, bytes: u64) -> Result<()> {
        let limit = self.settings.limit.unwrap_or(u64::MAX);
        // Space that is released is given back before more is taken.
        self.sweeper.catch_up();
        if file.space.try_take(bytes, limit) {
            return Ok(());
        }
        self.sweeper.wait();
        if file.space.try_take(bytes, limit) {
            return Ok(());
        }
        Err(SpillError::LimitReached { folder: self.folder.clone(), limit }.into())
    }

    fn write_all(&self, file: &File, parts: [&[u8]; 2], mut offset: u64) -> io::Result<()> {
        let mut parts = &mut parts.map(IoSlice::new)[..];
        while !parts.is_empty() {
            let written = match self.volume.device.write(file, parts, offset) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                written => written?,
            };
            IoSlice::advance_slices(&mut parts, written);
            offset += written as u64;
        }
        Ok(())
    }
}
