//! A value that all tasks read, kept as a block in storage memory.

use std::ops::Deref;
use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::Record;
use brimful_storage::{Cache, RunReader, RunWriter, StorageLevel};
use parking_lot::Mutex;

use crate::Context;
use crate::exec::check_outside;

/// A value that is stored once, as a memory-and-disk block, and decoded when it is first used.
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
    decoded: Mutex<Option<Arc<T>>>,
}

/// The value of a [`Broadcast`].
#[derive(Debug)]
pub struct BroadcastValue<T>(Arc<T>);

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
    /// The value. It is decoded once, and that copy counts as your own memory for as long as the broadcast lives.
    pub fn value(&self) -> Result<BroadcastValue<T>> {
        let mut shared = self.0.decoded.lock();
        if let Some(decoded) = shared.clone() {
            return Ok(BroadcastValue(decoded));
        }
        let block = self.0.cache.get(0).expect("a memory-and-disk block is never lost");
        let mut bytes = Vec::with_capacity(block.run.end() as usize);
        let mut reader = RunReader::unreserved(block.run.clone());
        while let Some(chunk) = reader.next_block()? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(BroadcastValue(shared.insert(Arc::new(T::decode_owned(&bytes)?)).clone()))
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
        &self.0
    }
}
