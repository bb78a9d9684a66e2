//! Decompressing Snappy, which is the largest part of reading most Parquet files.
//!
//! The compressed form is the plain length and then *elements*. Each starts with a tag, and is either literal bytes or a
//! copy of earlier ones. One function decodes any element with all checks. The two loops before it take the usual ones
//! in fixed steps, and stop at any other.

use bytes::Bytes;
use wide::u8x16;

use super::pages::varint;

/// Short elements are moved as so many bytes. What lies past their end is overwritten by the next.
const STEP: usize = 16;
const WORD: usize = size_of::<u64>();
const PART: usize = 1024;
/// The two low bits of a tag. The offset of a near copy has 11 bits, and that of a far one 16.
const LITERAL: u8 = 0;
const NEAR: u8 = 1;
const FAR: u8 = 2;

/// What the tag of a near or a far copy says.
#[derive(Clone, Copy)]
struct CopyTag {
    len: u8,
    /// The high bits of the offset, and the mask of the others in the two bytes that follow.
    high: u16,
    mask: u16,
}

const COPY_TAGS: [CopyTag; 256] = {
    let mut tags = [CopyTag { len: u8::MAX, high: 0, mask: 0 }; 256];
    let mut tag = 0;
    while tag < u8::MAX {
        match tag & 3 {
            NEAR => tags[tag as usize] = CopyTag { len: (tag >> 2 & 7) + 4, high: (tag as u16 >> 5) << 8, mask: 0xFF },
            FAR => tags[tag as usize] = CopyTag { len: (tag >> 2) + 1, high: 0, mask: 0xFFFF },
            _ => {}
        }
        tag += 1;
    }
    tags
};

/// Most numbers of eight bytes are up to four literal bytes and a copy of the others. This is what the tag of that copy says.
#[derive(Clone, Copy)]
struct NumberTag {
    /// The mask of the literal bytes, and the tag that they must have. No tag is right for a copy of another length.
    literal_bytes: u64,
    literal_tag: u16,
    copy: CopyTag,
}

static NUMBER_TAGS: [NumberTag; 256] = {
    let mut tags = [NumberTag { literal_bytes: 0, literal_tag: u16::MAX, copy: COPY_TAGS[0] }; 256];
    let mut tag = 0;
    while tag < tags.len() {
        if let copy @ CopyTag { len: len @ 4..8, .. } = COPY_TAGS[tag] {
            tags[tag] =
                NumberTag { literal_bytes: u64::MAX >> (8 * len), literal_tag: literal_tag(8 - len) as u16, copy };
        }
        tag += 1;
    }
    tags
};

const fn literal_tag(len: u8) -> u8 {
    4 * (len - 1)
}

/// How many bytes have been read, and how many written.
type Progress = (usize, usize);

/// Gives `head` and then the plain form of `compressed`, unless that is not valid or they are not `len` bytes in all.
pub(super) fn decompress(head: &[u8], compressed: &Bytes, len: usize) -> Option<Bytes> {
    const LONGEST_STRETCH: usize = 8192;
    let mut input = &compressed[..];
    let plain_len = len.checked_sub(head.len())?;
    if plain_len == 0 {
        return Some(Bytes::copy_from_slice(head));
    }
    if varint(&mut input)? != plain_len {
        return None;
    }
    // Packed bits seldom shrink, and are then one literal.
    if let Some(whole) = literal(input).filter(|whole| head.is_empty() && whole.len() == len) {
        return Some(compressed.slice_ref(whole));
    }
    let mut plain = vec![0; len];
    let (start, out) = plain.split_at_mut(head.len());
    start.copy_from_slice(head);
    let mut at = (0, 0);
    // How much is left to the other steps before numbers are looked for again. It grows while there are none.
    let mut stretch = 1;
    let mut part = None;
    while at.0 < input.len() {
        let before = at.1;
        at = numbers(input, out, at, &mut part);
        stretch = if at.1 - before >= 4 * WORD { 1 } else { (4 * stretch).min(LONGEST_STRETCH) };
        let stop = at.1 + stretch;
        loop {
            at = short_elements(input, out, at, stop);
            if input.get(at.0).is_none_or(|tag| tag & 3 == LITERAL && at.1 >= stop) {
                break;
            }
            at = any_element(input, out, at)?;
        }
    }
    (at.1 == plain_len).then(|| plain.into())
}

/// A part of the input, with how many bytes a number would take that started at each of its own. Those are found side
/// by side, so that only one load lies between the start of a number and that of the next.
struct Part<'a> {
    start: usize,
    bytes: &'a [u8; PART + WORD],
    lengths: [u8; PART],
}

impl<'a> Part<'a> {
    #[inline(never)]
    fn new(input: &'a [u8], start: usize) -> Option<Self> {
        let bytes: &[u8; PART + WORD] = input[start..].first_chunk()?;
        let mut lengths = [0; PART];
        for (first, lengths) in (0..).step_by(STEP).zip(lengths.as_chunks_mut().0) {
            let lanes =
                |skipped: usize| u8x16::from_array(*bytes[first + skipped..].first_chunk().expect("a word follows"));
            // The kind of a near or a far copy is also the length of its offset.
            let with_literal = |len: u8| {
                let offset_len = lanes(1 + usize::from(len)) & u8x16::splat(3);
                lanes(0).simd_eq(u8x16::splat(literal_tag(len))) & (offset_len + u8x16::splat(2 + len))
            };
            *lengths = (with_literal(1) | with_literal(2) | with_literal(3) | with_literal(4)).to_array();
        }
        Some(Self { start, bytes, lengths })
    }

    /// Takes both elements of each number from one word, with no branch on their lengths.
    #[inline(never)]
    fn numbers(&self, out: &mut [u8], (read, mut written): Progress) -> Progress {
        let Some(last_written) = out.len().checked_sub(WORD) else { return (read, written) };
        let word_at =
            |bytes: &[u8], at: usize| u64::from_le_bytes(bytes[at..][..WORD].try_into().expect("it is a word"));
        let mut at = read - self.start;
        while at < PART && written <= last_written {
            let word = word_at(self.bytes, at);
            let own_tag = word as u8;
            let rest = (word >> 16).wrapping_shr(2 * u32::from(own_tag));
            let NumberTag { literal_bytes, literal_tag, copy } = NUMBER_TAGS[usize::from(rest as u8)];
            let offset = usize::from((rest >> 8) as u16 & copy.mask | copy.high);
            let source = written.wrapping_sub(offset);
            if literal_tag != u16::from(own_tag) || offset < WORD || source > last_written {
                break;
            }
            let number = word_at(out, source) & !literal_bytes | word >> 8 & literal_bytes;
            out[written..][..WORD].copy_from_slice(&number.to_le_bytes());
            at += usize::from(self.lengths[at]);
            written += WORD;
        }
        (self.start + at, written)
    }
}

/// Takes numbers from one `part` after another. The last one is kept for the next call.
fn numbers<'a>(input: &'a [u8], out: &mut [u8], mut at: Progress, part: &mut Option<Part<'a>>) -> Progress {
    loop {
        if let Some(part) = part {
            at = part.numbers(out, at);
            if at.0 < part.start + PART {
                return at;
            }
        }
        *part = Part::new(input, at.0);
        if part.is_none() {
            return at;
        }
    }
}

/// Takes elements of up to a step that do not overlap their source. It also ends at a literal, once `stop` is written.
#[inline(never)]
fn short_elements(input: &[u8], out: &mut [u8], (mut read, mut written): Progress, stop: usize) -> Progress {
    let (Some(last_read), Some(last_written)) = (input.len().checked_sub(1 + STEP), out.len().checked_sub(STEP)) else {
        return (read, written);
    };
    while read <= last_read && written <= last_written {
        let tag = input[read];
        let following = &input[read + 1..][..STEP];
        if tag & 3 == LITERAL {
            let len = usize::from(tag >> 2) + 1;
            if len > STEP || written >= stop {
                break;
            }
            out[written..][..STEP].copy_from_slice(following);
            read += 1 + len;
            written += len;
            continue;
        }
        let CopyTag { len, high, mask } = COPY_TAGS[usize::from(tag)];
        let offset = usize::from(u16::from_le_bytes([following[0], following[1]]) & mask | high);
        let source = written.wrapping_sub(offset);
        if usize::from(len) > offset.min(STEP) || source > last_written {
            break;
        }
        out.copy_within(source..source + STEP, written);
        read += 1 + usize::from(tag & 3);
        written += usize::from(len);
    }
    (read, written)
}

fn little_endian(bytes: &[u8]) -> usize {
    bytes.iter().rfold(0, |high, &byte| high << 8 | usize::from(byte))
}

/// The bytes of the element that starts `input`, if that is a literal and the last.
fn literal(input: &[u8]) -> Option<&[u8]> {
    let (header, len) = literal_header(input)?;
    Some(&input[header..]).filter(|bytes| bytes.len() == len)
}

/// The length of a literal's header, and that of its bytes.
#[inline(always)]
fn literal_header(input: &[u8]) -> Option<(usize, usize)> {
    match usize::from(input.first().filter(|&tag| tag & 3 == LITERAL)? >> 2) {
        short @ ..60 => Some((1, short + 1)),
        long => Some((long - 58, little_endian(input.get(1..long - 58)?) + 1)),
    }
}

#[inline(always)]
fn any_element(input: &[u8], out: &mut [u8], (read, written): Progress) -> Option<Progress> {
    let element = &input[read..];
    let tag = element[0];
    let (stored, len, offset) = match tag & 3 {
        LITERAL => {
            let (header, len) = literal_header(element)?;
            out[written..].get_mut(..len)?.copy_from_slice(element[header..].get(..len)?);
            return Some((read + header + len, written + len));
        }
        NEAR => (2, (tag >> 2 & 7) + 4, usize::from(tag >> 5) << 8 | usize::from(*element.get(1)?)),
        FAR => (3, (tag >> 2) + 1, little_endian(element.get(1..3)?)),
        _ => (5, (tag >> 2) + 1, little_endian(element.get(1..5)?)),
    };
    let source = written.checked_sub(offset).filter(|_| offset > 0)?;
    let end = Some(written + usize::from(len)).filter(|&end| end <= out.len())?;
    // A copy that overlaps its source repeats it, so each step may be as long as all before it.
    let mut done = written;
    while done < end {
        let step = (done - source).min(end - done);
        out.copy_within(source..source + step, done);
        done += step;
    }
    Some((read + stored, end))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn content(random: &mut Rng) -> Vec<u8> {
        let mut bytes = Vec::new();
        for _ in 0..random.usize(1..5) {
            let count = random.usize(..900);
            let (mut number, gap) = (random.u64(..) >> random.u32(..64) >> 1, 1 << random.u32(..24));
            let period = Vec::from_iter((0..random.usize(1..20)).map(|_| random.u8(..)));
            match random.u32(..4) {
                0 => bytes.extend((0..count).map(|_| random.u8(..))),
                1 => bytes.extend(period.iter().cycle().take(count)),
                2 => bytes.extend((0..count).flat_map(|_| period[..random.usize(..period.len())].to_vec())),
                _ => bytes.extend((0..count).flat_map(|_| {
                    number += random.u64(..gap);
                    number.to_le_bytes()
                })),
            }
        }
        bytes
    }

    #[test]
    fn it_agrees_with_the_snap_crate_on_whole_and_on_damaged_input() {
        let mut refused = 0;
        for seed in 0..3000 {
            let random = &mut Rng::with_seed(seed);
            let plain = [content(random), vec![1]].concat();
            let mut compressed = snap::raw::Encoder::new().compress_vec(&plain).unwrap();
            let head = &b"levels"[..random.usize(..2) * 6];
            let ours = |compressed: &[u8]| decompress(head, &compressed.to_vec().into(), head.len() + plain.len());
            assert_eq!(ours(&compressed).unwrap(), [head, &plain].concat(), "seed {seed}");

            let place = random.usize(..compressed.len());
            compressed[place] = random.u8(..);
            compressed.truncate(compressed.len() - usize::from(random.u32(..8) == 0));
            let mut theirs = vec![0; plain.len()];
            let is_valid = snap::raw::Decoder::new().decompress(&compressed, &mut theirs) == Ok(plain.len());
            assert_eq!(ours(&compressed), is_valid.then(|| [head, &theirs].concat().into()), "seed {seed}");
            refused += usize::from(!is_valid);
        }
        assert!((500..2500).contains(&refused), "{refused}");
    }
}
