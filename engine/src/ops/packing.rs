//! Typed pairs to stored bytes and back.

use std::any::TypeId;
use std::borrow::Borrow;

use brimful_memory::Result;
use brimful_operators::{Compact, Key, ReadKey, Record, frame};

use crate::exec::Sink;

#[inline(always)]
fn is_unit<V: ?Sized + 'static>() -> bool {
    TypeId::of::<V>() == TypeId::of::<()>()
}

/// A pair as one value, for a frame whose key is taken.
#[inline(always)]
pub(crate) fn pack<'a, K: Record + ?Sized, V: Record + ?Sized>(
    key: &'a K,
    value: &'a V,
    [a, b, packed]: &'a mut [Vec<u8>; 3],
) -> Result<&'a [u8]> {
    let key = key.encode(a)?;
    if is_unit::<V>() {
        return Ok(key);
    }
    packed.clear();
    Compact(key.len() as u64).write_key(packed, false);
    packed.extend_from_slice(key);
    packed.extend_from_slice(value.encode(b)?);
    Ok(packed)
}

/// Lends what [`pack`] stored.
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
