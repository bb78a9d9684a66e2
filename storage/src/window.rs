//! Reading a range of a spill file into memory that a reservation pays for.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;

use brimful_memory::{Charge, PagePool, Reservation, Result};
use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

use crate::Disk;
use crate::file::SpillFile;

/// Below this, setting up and tearing down a mapping costs more than copying.
const WORTH_MAPPING: usize = 512 << 10;

/// Mapped pages count as RSS, so only this much of a file is mapped, and it is unmapped before its charge ends.
struct Window<Lease> {
    map: Mmap,
    _charge: Charge,
    _lease: Lease,
}

impl<Lease> AsRef<[u8]> for Window<Lease> {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

/// Bytes of a spill file.
pub(crate) struct FileRange<'a> {
    pub disk: &'a Disk,
    pub file: &'a SpillFile,
    pub offset: u64,
    pub len: usize,
}

impl FileRange<'_> {
    /// Reads it into the heap.
    pub fn copy(&self) -> Result<Bytes> {
        let mut buffer = vec![0; self.len];
        self.disk.read(self.file, &mut buffer, self.offset)?;
        Ok(buffer.into())
    }

    /// Reads it under a grant of `capacity`. While the `lease` lives, the range must not be freed.
    pub fn read(&self, memory: &Reservation, capacity: usize, lease: impl Send + 'static) -> Result<Bytes> {
        let grant = memory.grant(PagePool::rounded(capacity))?;
        if self.len >= WORTH_MAPPING && self.disk.is_private() && can_populate() {
            let charge = grant.into_charge()?;
            let map = map(&self.file.space.file, self.offset, self.len).map_err(|error| self.disk.read_error(error))?;
            return Ok(Bytes::from_owner(Window { map, _charge: charge, _lease: lease }));
        }
        let mut page = grant.into_page()?;
        self.disk.read(self.file, &mut page[..self.len], self.offset)?;
        Ok(Bytes::from_owner(page).slice(..self.len))
    }
}

fn map(file: &File, offset: u64, len: usize) -> io::Result<Mmap> {
    // SAFETY: the file has no name and no other code has had it. It never shrinks, this range is written once, before
    // any read, and the lease keeps it from being punched.
    let map = unsafe { MmapOptions::new().offset(offset).len(len).map(file) }?;
    populate(&map).map_err(|error| match error.raw_os_error() {
        // The kernel's word for "touching this would have raised SIGBUS".
        Some(code) if code == rustix::io::Errno::FAULT.raw_os_error() => rustix::io::Errno::IO.into(),
        _ => error,
    })?;
    Ok(map)
}

/// Reads all pages in. Unlike `MAP_POPULATE`, this reports a page that cannot be read.
#[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
fn populate(map: &Mmap) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    return map.advise(memmap2::Advice::PopulateRead);
    #[cfg(not(target_os = "linux"))]
    Err(io::ErrorKind::Unsupported.into())
}

/// Linux has had it since 5.14.
fn can_populate() -> bool {
    static WORKS: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
        let page = MmapOptions::new().len(1).map_anon().and_then(memmap2::MmapMut::make_read_only);
        page.and_then(|page| populate(&page)).is_ok()
    });
    *WORKS
}
