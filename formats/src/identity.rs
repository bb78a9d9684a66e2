//! Telling whether a path still holds the bytes that a job began to read.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::SystemTime;

/// How much of each end of a file is compared, once it has been written to.
const END: u64 = 1024;

/// What a file was when it was first opened. It may grow afterwards, as a log does.
#[derive(Clone)]
pub(crate) struct Identity {
    /// The device and the inode, which a new file may be given again, and the time of its birth.
    file: (u64, u64, Option<SystemTime>),
    len: u64,
    modified: Option<SystemTime>,
    ends: u32,
}

fn which_file(metadata: &Metadata) -> (u64, u64, Option<SystemTime>) {
    (metadata.dev(), metadata.ino(), metadata.created().ok())
}

/// A checksum of both ends of a file's first `len` bytes.
fn checksum_of_ends(file: &File, len: u64) -> io::Result<u32> {
    let mut bytes = [0; 2 * END as usize];
    let end = len.min(END);
    let (first, last) = bytes[..2 * end as usize].split_at_mut(end as usize);
    // Files of the kernel's may give less than their size says.
    file.read_at(first, 0)?;
    file.read_at(last, len - end)?;
    Ok(crc32fast::hash(&bytes))
}

impl Identity {
    pub fn of(file: &File, metadata: &Metadata) -> io::Result<Self> {
        let ends = checksum_of_ends(file, metadata.len())?;
        Ok(Self { file: which_file(metadata), len: metadata.len(), modified: metadata.modified().ok(), ends })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Fails unless `file` is the same one, with nothing done to it but appending.
    pub fn check(&self, file: &File) -> io::Result<()> {
        let now = file.metadata()?;
        let change = if which_file(&now) != self.file {
            "was replaced"
        } else if now.len() < self.len {
            "shrank"
        } else if now.len() == self.len && now.modified().ok() == self.modified
            || now.len() > self.len && checksum_of_ends(file, self.len)? == self.ends
        {
            return Ok(());
        } else {
            "was changed"
        };
        Err(io::Error::other(format!("it {change} during the job; run that again")))
    }
}
