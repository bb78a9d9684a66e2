//! Splits text at white space, 64 bytes at a time.

use std::ops::Range;

use wide::u8x16;

use crate::framing::BLOCK;

/// The same as [`str::split_whitespace`], several times as fast.
///
/// ```
/// assert!(brimful_formats::words(" to\tbe\u{3000}or ").eq(["to", "be", "or"]));
/// ```
#[inline]
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    Words::new(text.as_bytes()).map(|word| &text[word])
}

/// The same for any bytes. Those that are not UTF-8 are part of a word.
#[inline]
pub fn byte_words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    Words::new(text).map(|word| &text[word])
}

struct Words<'a> {
    text: &'a [u8],
    /// The offset of the next block.
    next: usize,
    /// The places in this block, not yet passed, where a word starts or ends.
    edges: u64,
    ends_in_word: bool,
    /// The bytes of the next block that belong to a space that starts in this one.
    overhang: u64,
}

/// The length of the white space outside ASCII that starts `bytes`, or 0.
fn wide_space(bytes: &[u8]) -> usize {
    match bytes {
        [0xC2, 0x85 | 0xA0, ..] => 2,
        [0xE2, 0x80, 0x80..=0x8A | 0xA8 | 0xA9 | 0xAF, ..] => 3,
        [0xE1, 0x9A, 0x80, ..] | [0xE2, 0x81, 0x9F, ..] | [0xE3, 0x80, 0x80, ..] => 3,
        _ => 0,
    }
}

impl<'a> Words<'a> {
    #[inline(always)]
    fn new(text: &'a [u8]) -> Self {
        Self { text, next: 0, edges: 0, ends_in_word: false, overhang: 0 }
    }

    #[inline(always)]
    fn next_edge(&mut self) -> Option<usize> {
        while self.edges == 0 {
            self.scan(self.text.get(self.next..)?);
        }
        let edge = self.next - BLOCK + self.edges.trailing_zeros() as usize;
        self.edges &= self.edges - 1;
        Some(edge)
    }

    /// Past the end there are spaces, so the last word ends too.
    #[inline(always)]
    fn scan(&mut self, rest: &[u8]) {
        let block = rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [b' '; BLOCK];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        });
        let (mut spaces, mut wide) = (u128::from(self.overhang), 0u64);
        for (i, &lane) in block.as_chunks().0.iter().enumerate() {
            let bytes = u8x16::from_array(lane);
            let control = bytes - u8x16::splat(b'\t');
            let is_space =
                control.min(u8x16::splat(b'\r' - b'\t')).simd_eq(control) | bytes.simd_eq(u8x16::splat(b' '));
            spaces |= u128::from(is_space.to_bitmask()) << (16 * i);
            wide |= u64::from(bytes.to_bitmask()) << (16 * i);
        }
        while wide != 0 {
            let at = wide.trailing_zeros();
            spaces |= ((1 << wide_space(&rest[at as usize..])) - 1) << at;
            wide &= wide - 1;
        }
        let letters = !spaces as u64;
        self.edges = letters ^ (letters << 1 | u64::from(self.ends_in_word));
        (self.ends_in_word, self.overhang) = (letters >> 63 != 0, (spaces >> 64) as u64);
        self.next += BLOCK;
    }
}

impl Iterator for Words<'_> {
    type Item = Range<usize>;

    #[inline(always)]
    fn next(&mut self) -> Option<Range<usize>> {
        Some(self.next_edge()?..self.next_edge()?)
    }
}
