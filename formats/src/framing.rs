//! Where records end. This is exact: the state in the text is carried from byte to byte, and never guessed.

use brimful_memory::Result;
use wide::u8x16;

use crate::FormatError;

pub(crate) const QUOTE: u8 = b'"';
pub(crate) const BLOCK: usize = 64;

/// The bytes that shape a text file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Framing {
    /// What ends a record.
    pub newline: u8,
    /// What ends a cell. Where there are no cells, it is the newline.
    pub delimiter: u8,
    /// Whether a quote at the start of a cell hides delimiters and newlines.
    pub quotes: bool,
    /// What starts a line in which nothing else counts.
    pub comment: Option<u8>,
}

/// What the bytes so far mean for the next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct ScanState(u8);

impl ScanState {
    /// The start of a record.
    pub const START: Self = Self(Self::RECORD_START | Self::QUOTE_OPENS);
    const QUOTED: u8 = 1;
    /// At the start of a cell, or after a closing quote, where a second one is an escape.
    const QUOTE_OPENS: u8 = 2;
    const RECORD_START: u8 = 4;
    const COMMENT: u8 = 8;

    /// Whether a quote is open.
    pub fn is_quoted(self) -> bool {
        self.0 == Self::QUOTED
    }
}

/// For up to 64 bytes, a bit for each that counts.
#[derive(Clone, Copy, Default)]
pub(crate) struct Marks {
    pub delimiters: u64,
    pub newlines: u64,
    pub quotes: u64,
}

/// A bit for each byte of `block` that is one of `bytes`.
#[inline(always)]
pub(crate) fn positions<const N: usize>(block: &[u8; BLOCK], bytes: [u8; N]) -> u64 {
    (0..4).fold(0, |mask, i| {
        let lane = u8x16::from_array(block.as_chunks().0[i]);
        let found = bytes.iter().fold(u8x16::splat(0), |found, &byte| found | lane.simd_eq(u8x16::splat(byte)));
        mask | u64::from(found.to_bitmask()) << (16 * i)
    })
}

impl Framing {
    /// Lines that end in `\n`.
    pub const LINES: Self = Self { newline: b'\n', delimiter: b'\n', quotes: false, comment: None };

    /// The rules, one byte at a time. The rest of this file only gets the same result faster.
    fn step(&self, state: ScanState, byte: u8) -> ScanState {
        ScanState(match state.0 {
            ScanState::QUOTED if byte == QUOTE => ScanState::QUOTE_OPENS,
            ScanState::QUOTED => ScanState::QUOTED,
            _ if byte == self.newline => ScanState::START.0,
            ScanState::COMMENT => ScanState::COMMENT,
            _ if state == ScanState::START && Some(byte) == self.comment => ScanState::COMMENT,
            _ if byte == self.delimiter => ScanState::QUOTE_OPENS,
            flags if byte == QUOTE && self.quotes && flags & ScanState::QUOTE_OPENS != 0 => ScanState::QUOTED,
            _ => 0,
        })
    }

    #[inline(never)]
    fn scan_bytes(&self, state: &mut ScanState, bytes: &[u8]) -> Marks {
        let mut marks = Marks::default();
        for (i, &byte) in bytes.iter().enumerate() {
            *state = self.step(*state, byte);
            marks.newlines |= u64::from(*state == ScanState::START) << i;
            marks.delimiters |= u64::from(state.0 == ScanState::QUOTE_OPENS && byte == self.delimiter) << i;
            marks.quotes |= u64::from(byte == QUOTE) << i;
        }
        marks
    }

    /// Marks up to 64 bytes, and moves `state` past them.
    #[inline(always)]
    pub(crate) fn scan(&self, state: &mut ScanState, bytes: &[u8]) -> Marks {
        let Ok(block) = bytes.try_into() else { return self.scan_bytes(state, bytes) };
        let [delimiters, newlines, quotes] =
            [positions(block, [self.delimiter]), positions(block, [self.newline]), positions(block, [QUOTE])];
        if self.comment.is_some_and(|comment| state.0 == ScanState::COMMENT || positions(block, [comment]) != 0) {
            return self.scan_bytes(state, bytes);
        }
        let counted = if self.quotes { quotes } else { 0 };
        let separators = delimiters | newlines | counted;
        let mut quoted = 0u64.wrapping_sub(state.is_quoted().into());
        if counted != 0 {
            // Counting quotes is right as long as each one that it takes to open a cell stands where one can.
            quoted ^= [1, 2, 4, 8, 16, 32].iter().fold(counted, |parity, shift| parity ^ parity << shift);
            if counted & quoted & !(separators << 1 | u64::from(state.0 & ScanState::QUOTE_OPENS != 0)) != 0 {
                return self.scan_bytes(state, bytes);
            }
        }
        let last = |mask: u64, flag: u8| (mask >> 63) as u8 * flag;
        let (newlines, separators) = (newlines & !quoted, separators & !quoted);
        state.0 = last(quoted, ScanState::QUOTED)
            | last(separators, ScanState::QUOTE_OPENS)
            | last(newlines, ScanState::RECORD_START);
        Marks { delimiters: delimiters & !quoted, newlines, quotes }
    }

    /// The state after `bytes`.
    pub fn advance(&self, state: ScanState, bytes: &[u8]) -> ScanState {
        const TAIL: usize = 512;
        // After a newline, either a record starts or a quote is open. Where cells are quoted, both soon come to the same.
        if let Some(newline) = memchr::memrchr(self.newline, &bytes[..bytes.len().saturating_sub(TAIL)]) {
            let after = |state| self.advance_through(state, &bytes[newline + 1..]);
            let last = after(ScanState::START);
            if !self.quotes || last == after(ScanState(ScanState::QUOTED)) {
                return last;
            }
        }
        self.advance_through(state, bytes)
    }

    fn advance_through(&self, mut state: ScanState, mut bytes: &[u8]) -> ScanState {
        while !bytes.is_empty() {
            // Where there is no quote, only the last byte matters.
            let plain = match (self.quotes, self.comment) {
                (_, Some(_)) => 0,
                (false, None) => bytes.len(),
                (true, None) => memchr::memchr(QUOTE, bytes).unwrap_or(bytes.len()),
            };
            if plain > 0 {
                state = self.step(state, bytes[plain - 1]);
            }
            bytes = &bytes[plain..];
            while let Some(block) = bytes.split_off(..BLOCK.min(bytes.len())).filter(|block| !block.is_empty())
                && self.scan(&mut state, block).quotes != 0
            {}
        }
        state
    }

    /// How many of `bytes` it takes to reach the start of a record, or else the state after them all.
    pub fn next_start(&self, mut state: ScanState, bytes: &[u8]) -> Result<usize, ScanState> {
        if state == ScanState::START {
            return Ok(0);
        }
        for (i, block) in bytes.chunks(BLOCK).enumerate() {
            let newlines = self.scan(&mut state, block).newlines;
            if newlines != 0 {
                return Ok(i * BLOCK + newlines.trailing_zeros() as usize + 1);
            }
        }
        Err(state)
    }
}

/// Lends each line without its `newline`. Like every parser here, it keeps `at` on the start of the record in hand.
#[inline]
pub fn for_each_line(
    bytes: &[u8],
    newline: u8,
    at: &mut usize,
    mut visit: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    *at = 0;
    for end in memchr::memchr_iter(newline, bytes) {
        visit(&bytes[*at..end])?;
        *at = end + 1;
    }
    if *at < bytes.len() { visit(&bytes[*at..]) } else { Ok(()) }
}

/// `bytes` as text. On an error, `at` is the first byte that is not.
#[inline]
pub fn check_utf8<'a>(bytes: &'a [u8], at: &mut usize) -> Result<&'a str> {
    simdutf8::compat::from_utf8(bytes).map_err(|error| {
        *at = error.valid_up_to();
        FormatError::NotUtf8(bytes[*at]).into()
    })
}
