//! A value that all tasks read, kept as a block in storage memory.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use brimful_memory::Result;
use brimful_operators::Record;
use brimful_storage::{Cache, CachedRun, RunReader, RunWriter, StorageLevel};
use parking_lot::Mutex;

use crate::Context;
use crate::exec::check_outside;

/// A value that is stored once, as a memory-and-disk block, and decoded while some task uses it.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let names = ctx.broadcast(&vec!["zero".to_owned(), "one".to_owned()])?;
/// let named = ctx.range(0..2).map_with(&names, |names, &n| names[n as usize].clone());
/// assert_eq!(named.collect()?, ["zero", "one"]);
/// # Ok::<(), brimful::Error>(())
/// ```
pub struct Broadcast<T>(Arc<Stored<T>>);

struct Stored<T> {
    cache: Cache,
    decoded: Mutex<Weak<Decoded<T>>>,
}

struct Decoded<T> {
    value: T,
    _pin: CachedRun,
}

/// The value of a [`Broadcast`]. Its block is pinned while this lives.
pub struct BroadcastValue<T>(Arc<Decoded<T>>);

impl Context {
    /// Stores a value for tasks to read.
    pub fn broadcast<T: Record<Owned = T> + Send + Sync>(&self, value: &T) -> Result<Broadcast<T>> {
        check_outside()?;
        let mut scratch = Vec::new();
        let bytes = value.encode(&mut scratch)?;
        let spiller = self.runtime.spiller()?;
        let cache = Cache::new(&self.runtime.disk, self.runtime.next_step(), StorageLevel::MemoryAndDisk);
        let mut unroll = cache.unroll(0, spiller.memory());
        for chunk in bytes.chunks(RunWriter::capacity(self.sizing().page)) {
            if let Some(room) = unroll.append(chunk.len())? {
                room.copy_from_slice(chunk);
            }
        }
        unroll.finish()?;
        Ok(Broadcast(Arc::new(Stored { cache, decoded: Mutex::default() })))
    }
}

impl<T: Record<Owned = T>> Broadcast<T> {
    /// The value. All who hold it at once share one decoded copy, which counts as their own memory.
    pub fn value(&self) -> Result<BroadcastValue<T>> {
        let mut shared = self.0.decoded.lock();
        if let Some(decoded) = shared.upgrade() {
            return Ok(BroadcastValue(decoded));
        }
        let block = self.0.cache.get(0).expect("a memory-and-disk block is never lost");
        let mut bytes = Vec::with_capacity(block.run.end() as usize);
        let mut reader = RunReader::unreserved(block.run.clone());
        while let Some(chunk) = reader.next_block()? {
            bytes.extend_from_slice(&chunk);
        }
        let decoded = Arc::new(Decoded { value: T::decode_owned(&bytes)?, _pin: block });
        *shared = Arc::downgrade(&decoded);
        Ok(BroadcastValue(decoded))
    }
}

impl<T> Clone for Broadcast<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Deref for BroadcastValue<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}
