//! Reading a run block by block.

use std::io::{self, Read};
use std::sync::Arc;

use brimful_memory::Result;
use bytes::{Buf, Bytes};

use crate::Run;

/// Reads a run's blocks in order. Drop each block before asking for the next.
pub struct RunReader {
    run: Arc<Run>,
    position: u64,
    reserved: bool,
    /// What [`Read`] has not yet handed out of the last block.
    unread: Bytes,
}

impl RunReader {
    /// Reads from the start, in memory that the caller has reserved: [`Run::reader_memory`].
    pub fn new(run: Arc<Run>) -> Self {
        Self::at(run, 0)
    }

    /// The same, from the block at `position`.
    pub fn at(run: Arc<Run>, position: u64) -> Self {
        Self { run, position, reserved: true, unread: Bytes::new() }
    }

    /// Reads copies on the heap, for a caller that is no task and holds no grant.
    pub fn unreserved(run: Arc<Run>) -> Self {
        Self { reserved: false, ..Self::new(run) }
    }

    /// The position of the next block.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next block's payload, checked against its checksum if it comes from disk.
    pub fn next_block(&mut self) -> Result<Option<Bytes>> {
        let Some((payload, next)) = self.run.block_at(self.position, self.reserved)? else { return Ok(None) };
        self.position = next;
        Ok(Some(payload))
    }
}

impl Read for RunReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            self.unread = Bytes::new();
            self.unread = self.next_block().map_err(io::Error::other)?.unwrap_or_default();
        }
        (&mut self.unread).reader().read(buffer)
    }
}
