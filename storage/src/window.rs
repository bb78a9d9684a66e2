//! Reading a range of a spill file into memory that is charged to the budget.
#![allow(unsafe_code)]

use std::io;
use std::sync::Arc;

use brimful_memory::{Charge, Result};
use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

use crate::disk::{Disk, SpillFile};
use crate::run::Lease;

/// Below this, setting up and tearing down a mapping costs more than copying.
const WORTH_MAPPING: usize = 512 << 10;

/// Mapped pages count as RSS, so only this much of a file is mapped, and it is unmapped before its charge ends.
struct Window {
    map: Mmap,
    _charge: Charge,
    _lease: Arc<Lease>,
}

impl AsRef<[u8]> for Window {
    fn as_ref(&self) -> &[u8] {
        &self.map
    }
}

/// Reads `len` bytes under a grant of `granted`, or into the heap if the reader has no grant.
pub(crate) fn read(
    disk: &Disk,
    file: &SpillFile,
    offset: u64,
    len: usize,
    granted: Option<usize>,
    lease: &Arc<Lease>,
) -> Result<Bytes> {
    let failed = |error: io::Error| disk.error(error);
    let (pages, layout) = (disk.manager().pages(), disk.manager().layout());
    match granted {
        None => {
            let mut buffer = vec![0; len];
            disk.device.read(&file.file, &mut buffer, offset).map_err(failed)?;
            Ok(buffer.into())
        }
        Some(_) if len >= WORTH_MAPPING => {
            let charge = pages.charge(len)?;
            // SAFETY: the file has no name, so only this process can reach it. It never shrinks, and this range is
            // written once, before any read, and the lease keeps it from being punched.
            let map =
                unsafe { MmapOptions::new().offset(offset).len(len).populate().map(&*file.file) }.map_err(failed)?;
            Ok(Bytes::from_owner(Window { map, _charge: charge, _lease: lease.clone() }))
        }
        Some(granted) => {
            let mut page = pages.allocate(layout.page_kind, granted)?;
            disk.device.read(&file.file, &mut page[..len], offset).map_err(failed)?;
            Ok(Bytes::from_owner(page).slice(..len))
        }
    }
}
