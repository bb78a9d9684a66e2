//! Routing by hash. A shuffled key starts with its 24-bit bucket, so a range of keys is a range of buckets.

use brimful_memory::ShufflePointer;

use crate::{Compact, Key, ReadKey, short};

pub(crate) const BUCKET_BYTES: usize = ShufflePointer::BUCKET_BITS as usize / 8;

/// XXH3, which is the same on every machine and in every run.
#[inline(always)]
pub fn stable_hash(seed: u64, bytes: &[u8]) -> u64 {
    twox_hash::XxHash3_64::oneshot_with_seed(seed, bytes)
}

/// The hash that a key is routed by. It is as stable as [`stable_hash`], and does not branch on a short key's length.
#[inline(always)]
pub fn key_hash(key: &[u8]) -> u64 {
    match short::words(key) {
        Some(words) => words_hash(words, key.len()),
        None => long_hash(key),
    }
}

/// Inlined, it would keep the usual case from being so.
#[inline(never)]
fn long_hash(key: &[u8]) -> u64 {
    stable_hash(0, key)
}

#[inline(always)]
pub(crate) fn words_hash([a, b]: [u64; 2], len: usize) -> u64 {
    /// The fractions of pi, e and the golden ratio.
    const NOISE: [u64; 3] = [0x243F_6A88_85A3_08D3, 0xB7E1_5162_8AED_2A6B, 0x9E37_79B9_7F4A_7C15];
    let mix = |a: u64, b: u64| {
        let product = u128::from(a) * u128::from(b);
        product as u64 ^ (product >> 64) as u64
    };
    mix(mix(a ^ NOISE[0], b ^ NOISE[1]) ^ len as u64, NOISE[2])
}

#[inline(always)]
pub(crate) fn bucket(key: &[u8]) -> u32 {
    (key_hash(key) >> (64 - ShufflePointer::BUCKET_BITS)) as u32
}

#[inline(always)]
pub(crate) fn bucket_bytes(bucket: u32) -> [u8; BUCKET_BYTES] {
    let [_, bytes @ ..] = bucket.to_be_bytes();
    bytes
}

/// The key of a record that is shuffled for a grouping or a join: its bucket, the length of its key, the key, and
/// then whatever orders the records of the group.
#[derive(Clone, Copy)]
pub struct GroupedKey<'a> {
    /// All up to the end of the key. It is the same within a group, and groups sort by it.
    pub group: &'a [u8],
    /// The key alone.
    pub key: &'a [u8],
}

impl<'a> GroupedKey<'a> {
    /// Makes `out` the start of a shuffled key.
    #[inline(always)]
    pub fn start(out: &mut Vec<u8>, key: &[u8]) {
        out.clear();
        out.extend_from_slice(&bucket_bytes(bucket(key)));
        Compact(key.len() as u64).write_key(out, false);
        short::append(out, key);
    }

    /// `None` if `bytes` ends before the key does.
    #[inline]
    pub(crate) fn parse(bytes: &'a [u8]) -> Option<Self> {
        let mut rest = bytes.get(BUCKET_BYTES..)?;
        let len = Compact::read_key(&mut rest, false)?.0 as usize;
        let key = rest.split_off(..len)?;
        Some(Self { group: &bytes[..bytes.len() - rest.len()], key })
    }

    /// Reads a whole shuffled key.
    #[inline]
    pub fn of(bytes: &'a [u8]) -> Self {
        Self::parse(bytes).expect("a shuffled key holds its group")
    }
}

/// Makes `out` the start of a key that sorts right after the state that a hash aggregate writes for `key`. No key of
/// that aggregate may start with another.
#[inline(always)]
pub fn start_listed_key(out: &mut Vec<u8>, key: &[u8]) {
    out.clear();
    out.extend_from_slice(&bucket_bytes(bucket(key)));
    short::append(out, key);
}
