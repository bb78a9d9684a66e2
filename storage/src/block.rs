//! The block format: the payload's length and CRC-32, both `u32` and little-endian, then the payload.
//!
//! The checksum is filled in on the way to disk, so blocks that stay in memory never pay for it.

/// The length of a header.
pub const HEADER: usize = 8;

/// The header for `payload`.
pub fn header(payload: &[u8]) -> [u8; HEADER] {
    (payload.len() as u64 | u64::from(crc32fast::hash(payload)) << 32).to_le_bytes()
}

/// The length, with its header, of the block that starts `bytes`.
pub(crate) fn len(bytes: &[u8]) -> Option<usize> {
    Some(HEADER + u32::from_le_bytes(*bytes.first_chunk()?) as usize)
}

/// Whether `bytes` is exactly one block, as it was written.
pub fn is_intact(bytes: &[u8]) -> bool {
    bytes.split_first_chunk().is_some_and(|(stored, payload)| *stored == header(payload))
}
