//! Reading a run block by block.

use std::sync::Arc;

use brimful_memory::{Error, Reservation, Result};
use bytes::{Buf, Bytes};

use crate::Run;

/// Reads a run's blocks in order. Drop each block before asking for the next.
#[derive(Clone)]
pub struct RunReader {
    run: Arc<Run>,
    position: u64,
    memory: Option<Reservation>,
    /// What [`RunReader::peek`] has not yet handed out of the last block.
    unread: Bytes,
}

impl RunReader {
    /// Reads from the block at `position`. Each block is paid for by `memory`, for as long as it is held.
    pub fn new(run: Arc<Run>, position: u64, memory: &Reservation) -> Self {
        Self { run, position, memory: Some(memory.clone()), unread: Bytes::new() }
    }

    /// Reads copies on the heap from the start, for a caller that is no task. They count as its own memory.
    pub fn unreserved(run: Arc<Run>) -> Self {
        Self { run, position: 0, memory: None, unread: Bytes::new() }
    }

    /// The position of the next block.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// The next block's payload, checked against its checksum if it comes from disk.
    pub fn next_block(&mut self) -> Result<Option<Bytes>> {
        let Some((payload, next)) = self.run.block_at(self.position, self.memory.as_ref())? else { return Ok(None) };
        self.position = next;
        Ok(Some(payload))
    }

    /// The next bytes of a run that is read as one stream. They are empty only at its end.
    pub fn peek(&mut self) -> Result<&[u8]> {
        if self.unread.is_empty() {
            self.unread = Bytes::new();
            self.unread = self.next_block()?.unwrap_or_default();
        }
        Ok(&self.unread)
    }

    /// Passes `len` of the bytes that [`RunReader::peek`] gave.
    pub fn consume(&mut self, len: usize) {
        self.unread.advance(len);
    }

    /// Fills `buffer` with the stream's next bytes.
    pub fn read_exact(&mut self, mut buffer: &mut [u8]) -> Result<()> {
        while !buffer.is_empty() {
            let bytes = self.peek()?;
            if bytes.is_empty() {
                return Err(Error::misuse("a run was read past its end"));
            }
            let len = bytes.len().min(buffer.len());
            buffer[..len].copy_from_slice(&bytes[..len]);
            buffer = &mut buffer[len..];
            self.consume(len);
        }
        Ok(())
    }
}
