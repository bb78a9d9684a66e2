//! Parquet's hybrid of repeated numbers and packed bits, in which it stores levels and dictionary codes.

use bytes::Bytes;

use super::pages::varint;
use crate::batch::Selection;

/// Numbers are packed in groups of so many, which fill whole bytes.
const GROUP: usize = 8;
const WORD: usize = size_of::<u64>();

/// A decoder. Its steps give `None` where the bytes are not valid, or end too soon.
pub(super) struct Hybrid {
    bytes: Bytes,
    bits: usize,
    run: Run,
    /// How many numbers of the run are left.
    left: usize,
    /// The byte at which the next run starts.
    next_run: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    /// Its next number is at this bit.
    Packed(usize),
}

/// The number of so many `bits` that starts at the bit `at`.
#[inline(always)]
fn number_at(bytes: &[u8], at: usize, bits: usize) -> u32 {
    let rest = &bytes[at / 8..];
    let word = match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
    };
    (word >> (at % 8) & ((1 << bits) - 1)) as u32
}

/// With the width known, every shift is a constant. A word must follow the last group.
fn unpack_groups<const BITS: usize>(bytes: &[u8], groups: &mut [[u32; GROUP]]) {
    for (number, group) in groups.iter_mut().enumerate() {
        let packed = &bytes[number * BITS..][..BITS + WORD];
        for (place, unpacked) in group.iter_mut().enumerate() {
            *unpacked = number_at(packed, place * BITS, BITS);
        }
    }
}

impl Hybrid {
    pub fn new(bytes: Bytes, bits: usize) -> Option<Self> {
        (bits <= u32::BITS as usize).then_some(Self { bytes, bits, run: Run::Repeated(0), left: 0, next_run: 0 })
    }

    /// Goes on to a run that has numbers left.
    #[inline(always)]
    fn reach_run(&mut self) -> Option<()> {
        while self.left == 0 {
            let mut rest = self.bytes.get(self.next_run..)?;
            let header = varint(&mut rest)?;
            let start = self.bytes.len() - rest.len();
            if header & 1 == 0 {
                let width = self.bits.div_ceil(8);
                self.run = Run::Repeated((rest.len() >= width).then(|| number_at(rest, 0, 8 * width))?);
                self.left = header / 2;
                self.next_run = start + width;
            } else {
                let width = header / 2 * self.bits;
                self.run = Run::Packed(8 * start);
                // Some writers do not fill up their last group.
                self.left = if width <= rest.len() { header / 2 * GROUP } else { 8 * rest.len() / self.bits };
                self.next_run = start + width;
            }
        }
        Some(())
    }

    #[inline(always)]
    fn advance(&mut self, count: usize) {
        self.left -= count;
        if let Run::Packed(at) = &mut self.run {
            *at += count * self.bits;
        }
    }

    /// Passes the next `count` numbers if they are one run of this `number`, and returns whether they were.
    pub fn skip_repeats(&mut self, number: u32, count: usize) -> Option<bool> {
        self.reach_run()?;
        let is_repeated = matches!(self.run, Run::Repeated(own) if own == number) && count <= self.left;
        self.advance(if is_repeated { count } else { 0 });
        Some(is_repeated)
    }

    /// Passes the next numbers, and returns the selected ones.
    pub fn take(&mut self, mut selection: Selection<'_>) -> Option<Vec<u32>> {
        let mut numbers = vec![0; selection.count()];
        let mut unfilled = &mut numbers[..];
        while selection.len > 0 {
            self.reach_run()?;
            let part = selection.split_off(self.left);
            let out = unfilled.split_off_mut(..part.count())?;
            match (self.run, part.offsets()) {
                (Run::Repeated(number), _) => out.fill(number),
                (Run::Packed(at), Some(offsets)) => self.pick(at, offsets, out),
                (Run::Packed(at), None) => self.unpack(at, out),
            }
            self.advance(part.len);
        }
        Some(numbers)
    }

    #[inline(always)]
    fn pick(&self, at: usize, offsets: impl Iterator<Item = usize>, out: &mut [u32]) {
        let (bytes, bits) = (&self.bytes[..], self.bits);
        for (number, offset) in out.iter_mut().zip(offsets) {
            *number = number_at(bytes, at + offset * bits, bits);
        }
    }

    /// Fills `out` with the numbers from the bit `at` on, in whole groups where it can.
    #[inline(always)]
    fn unpack(&self, at: usize, out: &mut [u32]) {
        let head = (0..out.len()).find(|count| (at + count * self.bits).is_multiple_of(8)).unwrap_or(out.len());
        self.pick(at, 0.., &mut out[..head]);
        let bytes = &self.bytes[(at + head * self.bits) / 8..];
        let mut groups = out[head..].as_chunks_mut().0;
        while !groups.is_empty() && groups.len() * self.bits + WORD > bytes.len() {
            groups.split_off_last_mut();
        }
        macro_rules! unpack_widths {
            ($($bits:literal)*) => {
                match self.bits {
                    $($bits => unpack_groups::<$bits>(bytes, groups),)*
                    _ => groups = &mut [],
                }
            };
        }
        unpack_widths!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
        let done = head + groups.len() * GROUP;
        self.pick(at, done.., &mut out[done..]);
    }

    /// Visits the next `count` numbers, each with how often it comes in a row.
    pub fn each_run(&mut self, mut count: usize, mut visit: impl FnMut(u32, usize)) -> Option<()> {
        while count > 0 {
            self.reach_run()?;
            let (number, len) = match self.run {
                Run::Repeated(number) => (number, self.left.min(count)),
                Run::Packed(at) => (number_at(&self.bytes, at, self.bits), 1),
            };
            visit(number, len);
            self.advance(len);
            count -= len;
        }
        Some(())
    }
}
