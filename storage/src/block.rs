//! The block format: the payload's length and CRC-32, both `u32` and little-endian, then the payload.
//!
//! The checksum is filled in on the way to disk, so blocks that stay in memory never pay for it. The highest
//! bit of the length is set if the payload is compressed.

/// The length of a header.
pub const HEADER: usize = 8;
const COMPRESSED: u32 = 1 << 31;

/// The header for `payload`.
pub fn header(payload: &[u8]) -> [u8; HEADER] {
    (payload.len() as u64 | u64::from(crc32fast::hash(payload)) << 32).to_le_bytes()
}

/// The header for a `payload` that is compressed.
pub(crate) fn compressed_header(payload: &[u8]) -> [u8; HEADER] {
    // The checksum is flipped as well, so that damage to the bit is noticed.
    (u64::from_le_bytes(header(payload)) ^ u64::from(COMPRESSED) ^ u64::from(u32::MAX) << 32).to_le_bytes()
}

/// The length, with its header, of the block that starts `bytes`.
pub(crate) fn len(bytes: &[u8]) -> Option<usize> {
    Some(HEADER + (u32::from_le_bytes(*bytes.first_chunk()?) & !COMPRESSED) as usize)
}

pub(crate) fn is_compressed(block: &[u8]) -> bool {
    block.first_chunk().is_some_and(|&len| u32::from_le_bytes(len) & COMPRESSED != 0)
}

/// Whether `bytes` is exactly one block, as it was written.
pub fn is_intact(bytes: &[u8]) -> bool {
    let header = if is_compressed(bytes) { compressed_header } else { header };
    bytes.split_first_chunk().is_some_and(|(stored, payload)| *stored == header(payload))
}
