//! A frame is a key and a value with their lengths: how a record lies in a page or a block.
//!
//! The short header is the two lengths, a byte each. The long one is 255, a flag, and the two lengths as `u32`. The
//! flag says that the value has room to grow to the next power of two, that the frame is the stub of a large record, or
//! that its value is a group of frames without keys.

use crate::short::copy;

const LONG: u8 = u8::MAX;
const ROOMY: u8 = 1;
const STUB: u8 = 2;
const GROUP: u8 = 3;
const SHORT_HEADER: usize = 2;
/// The most that a frame adds to its key and value.
pub const OVERHEAD: usize = 10;

/// Where a frame's parts start, and where it ends, counted from its first byte.
#[derive(Clone, Copy, Default)]
pub(crate) struct Bounds {
    pub key: usize,
    pub value: usize,
    pub end: usize,
}

impl Bounds {
    /// Reads the header at the start of `bytes`.
    #[inline(always)]
    pub fn of(bytes: &[u8]) -> Self {
        let word = |at: usize| u32::from_le_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]]) as usize;
        let (header, key, value) = match (bytes[0], bytes[1]) {
            (LONG, _) => (OVERHEAD, word(2), word(6)),
            (key, value) => (SHORT_HEADER, key.into(), value.into()),
        };
        Self { key: header, value: header + key, end: header + key + value }
    }
}

#[inline(always)]
fn is_short(key: usize, value: usize) -> bool {
    key < LONG.into() && value <= u8::MAX.into()
}

/// The length of a frame with a key and a value of these lengths.
#[inline(always)]
pub fn len(key: usize, value: usize) -> usize {
    key + value + if is_short(key, value) { SHORT_HEADER } else { OVERHEAD }
}

/// Writes the header of a frame that fills `out`, and returns the room for its key and its value.
#[inline(always)]
pub(crate) fn start(out: &mut [u8], key: usize, value: usize) -> (&mut [u8], &mut [u8]) {
    if !is_short(key, value) {
        return start_long(out, key, value, 0);
    }
    let (header, body) = out.split_at_mut(SHORT_HEADER);
    header.copy_from_slice(&[key as u8, value as u8]);
    body.split_at_mut(key)
}

/// The same for a frame of [`OVERHEAD`] whose value may grow.
pub(crate) fn start_roomy(out: &mut [u8], key: usize, value: usize) -> (&mut [u8], &mut [u8]) {
    start_long(out, key, value, ROOMY)
}

/// The same for a frame of [`OVERHEAD`] that stands for a large record.
pub(crate) fn start_stub(out: &mut [u8], key: usize, value: usize) -> (&mut [u8], &mut [u8]) {
    start_long(out, key, value, STUB)
}

/// Whether the frame at the start of `bytes` stands for a large record.
#[inline]
pub(crate) fn is_stub(bytes: &[u8]) -> bool {
    bytes.starts_with(&[LONG, STUB])
}

/// Whether the value of the frame at the start of `bytes` is a group of frames.
#[inline(always)]
pub(crate) fn is_group(bytes: &[u8]) -> bool {
    bytes.starts_with(&[LONG, GROUP])
}

/// Adds a value to the frame at the start of `bytes`, which becomes a group. Returns the frame's new length.
pub(crate) fn add_to_group(bytes: &mut [u8], value: &[u8]) -> usize {
    let old = Bounds::of(bytes);
    let key = old.value - old.key;
    let mut end = old.end;
    if !is_group(bytes) {
        let first = old.end - old.value;
        end = OVERHEAD + key + len(0, first);
        bytes.copy_within(old.value..old.end, end - first);
        bytes.copy_within(old.key..old.value, OVERHEAD);
        start(&mut bytes[OVERHEAD + key..end], 0, first);
    }
    let grown = end + len(0, value.len());
    write(&mut bytes[end..grown], &[], value);
    start_long(bytes, key, grown - OVERHEAD - key, GROUP);
    grown
}

fn start_long(out: &mut [u8], key: usize, value: usize, flag: u8) -> (&mut [u8], &mut [u8]) {
    out[..2].copy_from_slice(&[LONG, flag]);
    out[2..6].copy_from_slice(&(key as u32).to_le_bytes());
    out[6..OVERHEAD].copy_from_slice(&(value as u32).to_le_bytes());
    out[OVERHEAD..].split_at_mut(key)
}

/// Fills `out`, which is [`len`] long.
#[inline(always)]
pub fn write(out: &mut [u8], key: &[u8], value: &[u8]) {
    let (key_room, value_room) = start(out, key.len(), value.len());
    copy(key_room, key);
    copy(value_room, value);
}

/// The key and the value of the frame at the start of `bytes`.
#[inline(always)]
pub(crate) fn read(bytes: &[u8]) -> (&[u8], &[u8]) {
    let bounds = Bounds::of(bytes);
    (&bytes[bounds.key..bounds.value], &bytes[bounds.value..bounds.end])
}

/// Takes the first frame's key and value from `bytes`, unless it is empty.
#[inline(always)]
pub fn take<'a>(bytes: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    if bytes.is_empty() {
        return None;
    }
    let frame = read(bytes);
    *bytes = &bytes[Bounds::of(bytes).end..];
    Some(frame)
}

/// Sets the length of the value of the frame at the start of `bytes`, if there is room for that.
pub(crate) fn resize_value(bytes: &mut [u8], len: usize) -> bool {
    let old = read(bytes).1.len();
    let long = bytes[0] == LONG;
    let roomy = bytes[..2] == [LONG, ROOMY];
    let fits = len <= if roomy { old.next_power_of_two() } else { old };
    match (fits, long) {
        (true, true) => bytes[6..OVERHEAD].copy_from_slice(&(len as u32).to_le_bytes()),
        (true, false) => bytes[1] = len as u8,
        (false, _) => {}
    }
    fits
}
