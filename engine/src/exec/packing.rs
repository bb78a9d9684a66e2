//! Typed pairs to stored bytes and back.

use std::any::TypeId;
use std::borrow::Borrow;

use brimful_memory::{Result, TaskMemory};
use brimful_operators::{Compact, Key, ReadKey, Record, frame};

use super::Sink;

#[inline(always)]
fn is_unit<V: ?Sized + 'static>() -> bool {
    TypeId::of::<V>() == TypeId::of::<()>()
}

/// Buffers in which a task gives pairs their stored form. A large one gets room before it is copied any further.
pub(crate) struct Encoder {
    memory: TaskMemory,
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    packed: Vec<u8>,
}

impl Encoder {
    pub fn new(memory: &TaskMemory) -> Self {
        Self { memory: memory.clone(), key: Vec::new(), value: Vec::new(), packed: Vec::new() }
    }

    /// The stored key and value.
    #[inline(always)]
    pub fn pair<'a, K: Record + ?Sized, V: Record + ?Sized>(
        &'a mut self,
        key: &'a K,
        value: &'a V,
    ) -> Result<(&'a [u8], &'a [u8])> {
        let key = key.encode(&mut self.key)?;
        let value = value.encode(&mut self.value)?;
        self.memory.allow_record(key.len() + value.len())?;
        Ok((key, value))
    }

    /// Frees the stored form of a large pair, so that it is not held beside the copies that follow.
    #[inline(always)]
    pub fn forget_large(&mut self) {
        for buffer in [&mut self.key, &mut self.value] {
            if buffer.capacity() > 2 * self.memory.sizing().ordinary_record {
                *buffer = Vec::new();
            }
        }
    }

    /// A pair as one value, for a frame whose key is taken.
    #[inline(always)]
    pub fn pack<'a, K: Record + ?Sized, V: Record + ?Sized>(
        &'a mut self,
        key: &'a K,
        value: &'a V,
    ) -> Result<&'a [u8]> {
        let key = key.encode(&mut self.key)?;
        if is_unit::<V>() {
            return Ok(key);
        }
        let value = value.encode(&mut self.value)?;
        self.memory.allow_record(key.len() + value.len())?;
        self.packed.clear();
        Compact(key.len() as u64).write_key(&mut self.packed, false);
        self.packed.extend_from_slice(key);
        self.packed.extend_from_slice(value);
        Ok(&self.packed)
    }
}

/// Lends what [`Encoder::pack`] stored.
#[inline(always)]
pub(crate) fn unpack<K: Record + ?Sized, V: Record + ?Sized>(mut bytes: &[u8], sink: Sink<'_, K, V>) -> Result<()> {
    let len =
        if is_unit::<V>() { bytes.len() } else { Compact::read_key(&mut bytes, false).map_or(0, |len| len.0 as usize) };
    let (key, value) = bytes.split_at(len);
    sink(K::decode(key)?.borrow(), V::decode(value)?.borrow())
}

/// Appends a frame to `out`.
#[inline]
pub(crate) fn append_frame(out: &mut Vec<u8>, key: &[u8], value: &[u8]) {
    let start = out.len();
    out.resize(start + frame::len(key.len(), value.len()), 0);
    frame::write(&mut out[start..], key, value);
}

/// Lends the pairs of consecutive frames.
#[inline]
pub(crate) fn for_each_frame<K: Record + ?Sized, V: Record + ?Sized>(
    mut bytes: &[u8],
    sink: Sink<'_, K, V>,
) -> Result<()> {
    while let Some((key, value)) = frame::take(&mut bytes) {
        sink(K::decode(key)?.borrow(), V::decode(value)?.borrow())?;
    }
    Ok(())
}
