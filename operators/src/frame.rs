//! A frame is a key and a value with their lengths: how a record lies in a page or a block.
//!
//! The short header is the two lengths, a byte each. The long one is 255, a flag, and the two lengths as `u32`. The
//! flag says that the value has room to grow to the next power of two.

const LONG: u8 = u8::MAX;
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
        return start_long(out, key, value, false);
    }
    let (header, body) = out.split_at_mut(SHORT_HEADER);
    header.copy_from_slice(&[key as u8, value as u8]);
    body.split_at_mut(key)
}

pub(crate) fn start_long(out: &mut [u8], key: usize, value: usize, roomy: bool) -> (&mut [u8], &mut [u8]) {
    out[..2].copy_from_slice(&[LONG, roomy.into()]);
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
    let (long, roomy) = (bytes[0] == LONG, bytes[..2] == [LONG, 1]);
    let fits = len <= if roomy { old.next_power_of_two() } else { old };
    match (fits, long) {
        (true, true) => bytes[6..OVERHEAD].copy_from_slice(&(len as u32).to_le_bytes()),
        (true, false) => bytes[1] = len as u8,
        (false, _) => {}
    }
    fits
}

/// `copy_from_slice`, without the call for the short slices that most keys and states are.
#[inline(always)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    #[inline(always)]
    fn both_ends<const N: usize>(to: &mut [u8], from: &[u8]) {
        let tail = from.len() - N;
        to[..N].copy_from_slice(&from[..N]);
        to[tail..tail + N].copy_from_slice(&from[tail..tail + N]);
    }
    match from.len() {
        0 => {}
        4..8 => both_ends::<4>(to, from),
        8..16 => both_ends::<8>(to, from),
        16..=32 => both_ends::<16>(to, from),
        _ => to.copy_from_slice(from),
    }
}

/// How many bytes two keys share at their start.
#[inline]
pub(crate) fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0).take_while(|(a, b)| a == b).count() * 8;
    words + a[words..].iter().zip(&b[words..]).take_while(|(a, b)| a == b).count()
}

/// The first 16 of the `len` bytes that start `bytes`, padded with zeros, as a number that sorts as they do.
#[inline(always)]
pub(crate) fn prefix(bytes: &[u8], len: usize) -> u128 {
    let word = bytes.first_chunk().copied().unwrap_or_else(|| {
        let mut padded = [0; 16];
        padded[..bytes.len()].copy_from_slice(bytes);
        padded
    });
    const MASKS: [u128; 17] = {
        let (mut masks, mut len) = ([u128::MAX; 17], 0);
        while len < 16 {
            masks[len] = !(u128::MAX >> (8 * len));
            len += 1;
        }
        masks
    };
    u128::from_be_bytes(word) & MASKS[len.min(16)]
}

/// `==`, without the call for short slices.
#[inline(always)]
pub(crate) fn equal(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn both_ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        (a.first_chunk::<N>() == b.first_chunk()) & (a.last_chunk::<N>() == b.last_chunk())
    }
    a.len() == b.len()
        && match a.len() {
            2..4 => both_ends::<2>(a, b),
            4..8 => both_ends::<4>(a, b),
            8..=16 => both_ends::<8>(a, b),
            _ => a == b,
        }
}
