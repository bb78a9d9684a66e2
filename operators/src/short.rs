//! Copying and comparing the short slices that most keys and states are.
//!
//! The library's routines branch on the length, which the processor cannot foresee when keys are words or numbers.
//! Here all lengths from 4 to 16 take one path.

/// Where four 4-byte pieces start that together cover a slice of 4 to 16 bytes.
#[inline(always)]
fn quarters(len: usize) -> [usize; 4] {
    let second = len / 8 * 4;
    [0, second, len - 4 - second, len - 4]
}

/// Two words that, with the length, tell a slice of up to 16 bytes from any other.
#[inline(always)]
pub(crate) fn words(bytes: &[u8]) -> Option<[u64; 2]> {
    match bytes.len() {
        len @ 4..=16 => {
            let piece = |at: usize| u64::from(u32::from_le_bytes(*bytes[at..].first_chunk().expect("it is covered")));
            let [a, b, c, d] = quarters(len);
            Some([piece(a) | piece(b) << 32, piece(c) | piece(d) << 32])
        }
        len @ 1..4 => Some([u64::from(bytes[0]) | u64::from(bytes[len / 2]) << 8, bytes[len - 1].into()]),
        0 => Some([0, 0]),
        _ => None,
    }
}

/// `==`.
#[inline(always)]
pub(crate) fn equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len()
        && match words(a).zip(words(b)) {
            Some((a, b)) => (a[0] ^ b[0]) | (a[1] ^ b[1]) == 0,
            None if a.len() <= 32 => (a.first_chunk::<16>(), a.last_chunk::<16>()) == (b.first_chunk(), b.last_chunk()),
            None => a == b,
        }
}

/// `starts_with`.
#[inline(always)]
pub(crate) fn starts_with(bytes: &[u8], start: &[u8]) -> bool {
    bytes.get(..start.len()).is_some_and(|own| equal(own, start))
}

/// `<`, for slices that mostly differ early.
#[inline(always)]
pub(crate) fn is_less(a: &[u8], b: &[u8]) -> bool {
    match a.first_chunk().zip(b.first_chunk()) {
        Some((a, b)) if a != b => u64::from_be_bytes(*a) < u64::from_be_bytes(*b),
        _ => !starts_with(a, b) && a < b,
    }
}

/// `copy_from_slice`.
#[inline(always)]
pub(crate) fn copy(to: &mut [u8], from: &[u8]) {
    let (len, to) = (from.len(), &mut to[..from.len()]);
    match len {
        0 => {}
        4..=16 => quarters(len).into_iter().for_each(|at| to[at..at + 4].copy_from_slice(&from[at..at + 4])),
        17..=32 => [0, len - 16].into_iter().for_each(|at| to[at..at + 16].copy_from_slice(&from[at..at + 16])),
        _ => to.copy_from_slice(from),
    }
}

/// `extend_from_slice`.
#[inline(always)]
pub(crate) fn append(to: &mut Vec<u8>, from: &[u8]) {
    const LONGEST: usize = 32;
    if from.len() > LONGEST {
        return to.extend_from_slice(from);
    }
    let start = to.len();
    to.extend_from_slice(&[0; LONGEST]);
    copy(&mut to[start..], from);
    to.truncate(start + from.len());
}

/// `clone_into`.
#[inline(always)]
pub(crate) fn assign(to: &mut Vec<u8>, from: &[u8]) {
    to.clear();
    append(to, from);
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
