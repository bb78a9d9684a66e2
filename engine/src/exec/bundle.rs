//! Pieces are small, so a step that keeps something for each partition takes them in bundles.

use super::{Partition, Pipeline, Segment, Split};

/// The first piece of a stream's bundle. Its length is not known, so bundles grow: a terabyte has 8,000.
fn first_of_stream(bundle: u32) -> u32 {
    let bundle = u64::from(bundle);
    u32::try_from(16 * bundle + bundle * bundle / 16).unwrap_or(u32::MAX)
}

/// The most pieces in a stream's bundle that starts no later than `piece`.
pub(crate) fn longest_bundle(piece: u32) -> u32 {
    17 + piece.isqrt() / 2
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Pipeline<K, V> {
    /// The same records, with the pieces of all files in about a thousand partitions, and one more for each file.
    pub fn bundled(self) -> Self {
        let of_pieces = |segment: &Segment| segment.split == Split::Pieces;
        let pieces = self.properties.segments.iter().filter(|it| of_pieces(it)).filter_map(|it| it.parts);
        let total = pieces.fold(0, u32::saturating_add);
        let size = (total / 64).clamp(1, 16).max(total.div_ceil(1024));
        let bundles = |segment: &Segment| match of_pieces(segment) {
            true => Segment { parts: segment.parts.map(|parts| parts.div_ceil(size)), split: Split::Bundles },
            false => *segment,
        };
        let properties = self.properties.with_segments(self.properties.segments.iter().map(bundles));
        Self::new(properties, move |task, part, sink| {
            let segment = &self.properties.segments[part.segment as usize];
            let bundle = part.index;
            let pieces = match segment.parts {
                _ if !of_pieces(segment) => bundle..bundle + 1,
                Some(parts) => bundle * size..parts.min((bundle * size).saturating_add(size)),
                None => first_of_stream(bundle)..first_of_stream(bundle + 1),
            };
            for index in pieces.clone() {
                if of_pieces(segment) {
                    task.piece.set(index);
                }
                if !self.compute(task, Partition { index, ..part }, sink)? {
                    return Ok(index > pieces.start);
                }
            }
            Ok(true)
        })
    }
}

#[test]
fn bundles_of_a_stream_are_few_and_no_longer_than_stated() {
    let firsts = Vec::from_iter((0..8200).map(first_of_stream));
    assert!(firsts.windows(2).all(|pair| (1..=longest_bundle(pair[0])).contains(&(pair[1] - pair[0]))));
    assert!(firsts[8199] > 4 << 20);
}
