//! What can go wrong with spill files.

use std::io;
use std::path::PathBuf;

use brimful_memory::{ByteSize, Cause, ErrorKind};

/// The failures of the spill folder.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum SpillError {
    /// Spilled data could not be written.
    #[error("cannot spill to {}: {source}; choose a spill folder with more room", folder.display())]
    Write { folder: PathBuf, source: io::Error },
    /// Spilled data could not be read.
    #[error("cannot read a spill file in {}: {source}; check that disk, or choose another spill folder",
        folder.display())]
    Read { folder: PathBuf, source: io::Error },
    /// The spill files would take more than their limit.
    #[error("the spill files in {} have reached their limit of {}; raise it, or use a larger budget",
        folder.display(), ByteSize(*limit))]
    LimitReached { folder: PathBuf, limit: u64 },
    /// A block failed its checksum.
    #[error("a block came back damaged from {}; check that disk, or choose another spill folder", folder.display())]
    Damaged { folder: PathBuf },
}

impl Cause for SpillError {
    fn kind(&self) -> ErrorKind {
        if let Self::Damaged { .. } = self { ErrorKind::Damaged } else { ErrorKind::Spill }
    }
}
