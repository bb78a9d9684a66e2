//! Large records lie outside the sorted runs, which hold a stub for each. So a run's blocks are never large, a merge
//! needs the same memory whatever it holds, and a large record is written once however often its run is merged.
//!
//! A stub's key is the start of the record's key. Its value says where the rest of the key and the value are.

use std::cmp::Ordering;
use std::sync::Arc;

use brimful_memory::{Page, Reservation, Result};
use brimful_storage::{Disk, Run, RunReader, RunWriter};
use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;

use crate::frame;
use crate::sorted_run::LONGEST_SEPARATOR;

/// A stub holds more of its key than any bound of a range has, so it compares with those as the whole key would.
const KEY_IN_STUB: usize = LONGEST_SEPARATOR + 8;

#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C)]
struct Location {
    position: u64,
    rest_of_key: u32,
    value: u32,
}

/// The large records of one shuffle, each from the start of a block.
pub(crate) struct Overflow {
    run: Arc<Run>,
    writing: Mutex<()>,
}

/// A large record in memory.
pub(crate) struct LargeRecord {
    page: Page,
    key: usize,
    end: usize,
}

impl LargeRecord {
    pub fn key_and_value(&self) -> (&[u8], &[u8]) {
        self.page[..self.end].split_at(self.key)
    }
}

/// A key's bytes: those in its frame, and then those in the overflow.
struct KeyStream<'a> {
    in_frame: &'a [u8],
    rest: RunReader,
    rest_len: usize,
}

impl KeyStream<'_> {
    fn peek(&mut self) -> Result<&[u8]> {
        if !self.in_frame.is_empty() || self.rest_len == 0 {
            return Ok(self.in_frame);
        }
        let bytes = self.rest.peek()?;
        Ok(&bytes[..bytes.len().min(self.rest_len)])
    }

    fn consume(&mut self, len: usize) {
        if self.in_frame.is_empty() {
            self.rest.consume(len);
            self.rest_len -= len;
        } else {
            self.in_frame = &self.in_frame[len..];
        }
    }
}

/// The key in a frame, and where the rest is. An ordinary frame has no rest.
fn locate(bytes: &[u8]) -> (&[u8], Location) {
    let (key, value) = frame::read(bytes);
    (key, if frame::is_stub(bytes) { bytemuck::pod_read_unaligned(value) } else { Location::default() })
}

impl Overflow {
    pub fn new(disk: &Arc<Disk>) -> Arc<Self> {
        Arc::new(Self { run: Run::new(disk), writing: Mutex::new(()) })
    }

    /// Keeps a record whose key is `head` and then `key`, and returns the frame of its stub.
    pub fn store(&self, memory: &Reservation, head: &[u8], key: &[u8], value: &[u8]) -> Result<Vec<u8>> {
        let (in_stub, rest) = key.split_at(key.len().min(KEY_IN_STUB));
        let _writing = self.writing.lock();
        let location = Location { position: self.run.end(), rest_of_key: rest.len() as u32, value: value.len() as u32 };
        let mut writer = RunWriter::new(self.run.clone(), memory);
        writer.write(rest)?;
        writer.write(value)?;
        writer.finish()?;

        let key = [head, in_stub].concat();
        let mut stub = vec![0; frame::OVERHEAD + key.len() + size_of::<Location>()];
        let (key_room, value_room) = frame::start_stub(&mut stub, key.len(), size_of::<Location>());
        key_room.copy_from_slice(&key);
        value_room.copy_from_slice(bytemuck::bytes_of(&location));
        Ok(stub)
    }

    /// The record for the stub at the start of `bytes`. It takes one block besides its own page.
    pub fn load(&self, memory: &Reservation, bytes: &[u8]) -> Result<LargeRecord> {
        let (in_stub, location) = locate(bytes);
        let key = in_stub.len() + location.rest_of_key as usize;
        let end = key + location.value as usize;
        let mut page = memory.page(end)?;
        page[..in_stub.len()].copy_from_slice(in_stub);
        RunReader::new(self.run.clone(), location.position, memory).read_exact(&mut page[in_stub.len()..end])?;
        Ok(LargeRecord { page, key, end })
    }

    /// Compares the whole keys of two frames, either of which may be a stub. It takes two blocks.
    pub fn compare_keys(&self, memory: &Reservation, frames: [&[u8]; 2]) -> Result<Ordering> {
        let [mut a, mut b] = frames.map(locate).map(|(in_frame, location)| KeyStream {
            in_frame,
            rest: RunReader::new(self.run.clone(), location.position, memory),
            rest_len: location.rest_of_key as usize,
        });
        loop {
            let (left, right) = (a.peek()?, b.peek()?);
            let len = left.len().min(right.len());
            if len == 0 {
                return Ok(left.len().cmp(&right.len()));
            }
            match left[..len].cmp(&right[..len]) {
                Ordering::Equal => {}
                order => return Ok(order),
            }
            a.consume(len);
            b.consume(len);
        }
    }
}
