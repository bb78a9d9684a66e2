//! The reading end of a shuffle: ranges of keys, as the partitions of a feed.

use std::collections::BTreeSet;

use brimful_memory::{Decision, Event, Result};
use brimful_operators::{Cut, KeyRange};
use parking_lot::Mutex;

use super::{Feed, Reads, Shape, Side, Sink, Split, Task};
use crate::Context;
use crate::builder::MOST_PARTITIONS;

/// Shuffles, cut into partitions.
pub(crate) struct Shuffled<const N: usize> {
    pub sides: [Side; N],
    pub ranges: Vec<KeyRange>,
    pub cut: Cut,
    pub split: Split,
}

/// Which partitions have been read: all below `first_unread`, and `others`.
#[derive(Default)]
struct Progress {
    first_unread: usize,
    others: BTreeSet<usize>,
}

impl<const N: usize> Shuffled<N> {
    /// Chooses the partitions of shuffles that are read side by side.
    pub fn new(ctx: &Context, sides: [Side; N], cut: Cut) -> Self {
        let shuffles = sides.each_ref().map(|side| &side.runs);
        if let Some(role) = ctx.role() {
            sides.iter().for_each(|side| role.route(side.stage, cut));
        }
        let ranges = match ctx.0.partitions {
            Some(count) if cut == Cut::Anywhere => KeyRange::measure(&shuffles, count, cut),
            Some(count) => KeyRange::of_buckets(count),
            None => {
                let ranges = KeyRange::measure(&shuffles, KeyRange::suitable_count(&shuffles, ctx.sizing().slots), cut);
                let (bytes, runs) =
                    (sides.iter().map(|side| side.bytes()).sum(), sides.iter().map(|side| side.count()).sum());
                ctx.emit(Event::Adapted(Decision::Coalesced { bytes, runs, partitions: ranges.len() }));
                ranges
            }
        };
        if cut == Cut::HotGroups {
            let cuts = ranges.chunk_by(|a, b| a.split_group() == b.split_group());
            for cuts in cuts.filter(|cuts| cuts[0].split_group().is_some()) {
                ctx.emit(Event::Adapted(Decision::SplitSkew { pieces: cuts.len() + 1 }));
            }
        }
        Self { sides, ranges, cut, split: Split::Measured }
    }

    /// The feed whose partitions `read` computes, with `memory` besides a block for each run.
    pub fn feed<K: ?Sized, V: ?Sized>(
        self,
        name: &str,
        reads: Reads,
        memory: usize,
        read: impl Fn(&Task<'_>, &[Side; N], &KeyRange, Sink<'_, K, V>) -> Result<()> + Send + Sync + 'static,
    ) -> Feed<K, V> {
        let blocks: usize = self.sides.iter().map(|side| side.reader_memory()).sum();
        let shape = Shape {
            largest_record: self.sides.iter().map(|side| side.largest_frame()).sum(),
            partition_bytes: self.sides.iter().map(|side| side.bytes()).sum::<u64>() / self.ranges.len() as u64,
            shuffles: self.sides.iter().map(|side| side.stage).collect(),
            ..Shape::new(name, Some(self.ranges.len() as u32), self.split, blocks + memory)
        };
        let progress = Mutex::new(Progress::default());
        Feed::new(shape, move |task, part, sink| {
            // On a cluster, the number of the task comes above that of the partition.
            let index = part.index as usize % MOST_PARTITIONS;
            read(task, &self.sides, &self.ranges[index], sink)?;
            if reads == Reads::Once {
                self.release(&mut progress.lock(), index);
            }
            Ok(true)
        })
    }

    fn release(&self, progress: &mut Progress, read: usize) {
        progress.others.insert(read);
        let before = progress.first_unread;
        while progress.others.remove(&progress.first_unread) {
            progress.first_unread += 1;
        }
        if let Some(range) = self.ranges.get(progress.first_unread).filter(|_| progress.first_unread > before) {
            let key = range.split_group().filter(|_| self.cut == Cut::HotGroups).unwrap_or(&range.start);
            self.sides.iter().for_each(|runs| runs.release_below(key));
        }
    }
}
