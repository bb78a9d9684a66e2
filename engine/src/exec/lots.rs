//! Neighbouring partitions as one, for a sink that needs many records at a time.

use super::{Partition, Pipeline, Segment, Share, Split};

/// The bytes of input that a lot should have. Smaller ones make poor row groups, and larger ones keep slots idle.
const SMALLEST: u64 = 16 << 20;
const LARGEST: u64 = 64 << 20;

impl<K: ?Sized + 'static, V: ?Sized + 'static> Pipeline<K, V> {
    /// The partitions of `share` in up to `most` lots, which are a few for each slot if they are large enough for that.
    /// A lone stream has lots that grow, since its length is not known.
    pub fn in_lots(self, share: Share, slots: usize, most: usize) -> Self {
        let segments = self.properties.segments.clone();
        if let ([Segment { parts: None, .. }], [own]) = (&segments[..], &share[..])
            && !own.is_empty()
        {
            return self.in_growing_lots(most as u32);
        }
        let total: u64 = share.iter().map(|own| own.len() as u64).sum();
        let bytes = self.properties.source_bytes.max(self.properties.partition_bytes.saturating_mul(total));
        let balanced = (4 * slots as u64).min(bytes / SMALLEST).max(bytes / LARGEST).next_multiple_of(slots as u64);
        // Several streams can only be read one after another.
        let is_serial = bytes < SMALLEST || segments.iter().any(|segment| segment.parts.is_none());
        let count = if is_serial { 1 } else { balanced.min(most as u64) }.clamp(1, total.max(1));
        let lots = Segment { parts: Some(count as u32), split: Split::Chosen };
        let mut properties = self.properties.with_segments([lots]);
        properties.partition_bytes = bytes / count;
        Self::new(properties, move |task, lot, sink| {
            let [start, end] = [0, 1].map(|side| (u64::from(lot.index) + side) * total / count);
            let mut before = 0;
            for (segment, own) in (0..).zip(&share) {
                let [from, to] =
                    [start, end].map(|edge| own.start + edge.saturating_sub(before).min(own.len() as u64) as u32);
                for index in from..to {
                    if !self.compute(task, Partition { segment, index }, sink)? {
                        break;
                    }
                }
                before += own.len() as u64;
            }
            Ok(true)
        })
    }

    /// The pieces of one stream, in lots that double in four steps, the last of which comes after half of `most`.
    fn in_growing_lots(self, most: u32) -> Self {
        const FIRST_PIECES: u32 = 32;
        let step = (most / 8).clamp(1, 64);
        let lots = Segment { parts: None, split: Split::Chosen };
        Self::new(self.properties.with_segments([lots]), move |task, lot, sink| {
            let pieces = |lot: u32| FIRST_PIECES << (lot / step).min(4);
            let first: u32 = (0..lot.index).map(pieces).sum();
            for index in first..first + pieces(lot.index) {
                if !self.compute(task, Partition { index, ..lot }, sink)? {
                    return Ok(index > first);
                }
            }
            Ok(true)
        })
    }
}
