//! The reading end of a shuffle: ranges of keys, as the partitions of a pipeline.

use std::collections::BTreeSet;

use brimful_memory::{Need, Result};
use brimful_operators::{Cut, KeyRange};
use parking_lot::Mutex;

use super::{Job, MOST_PARTITIONS, Pipeline, Properties, Reads, Runtime, Segment, ShuffleOutput, Sink, Split, Task};
use crate::event::{Decision, Event};

/// Shuffles, cut into partitions.
pub(crate) struct Shuffled<const N: usize> {
    pub sides: [ShuffleOutput; N],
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
    pub fn new(runtime: &Runtime, sides: [ShuffleOutput; N], cut: Cut) -> Self {
        let shuffles = sides.each_ref().map(|side| &side.runs);
        let ranges = match runtime.partitions {
            Some(count) if cut == Cut::Anywhere => KeyRange::measure(&shuffles, count, cut),
            Some(count) => KeyRange::of_buckets(count),
            None => {
                let ranges =
                    KeyRange::measure(&shuffles, KeyRange::suitable_count(&shuffles, runtime.sizing().slots), cut);
                let bytes = sides.iter().map(|side| side.bytes()).sum();
                let runs = sides.iter().map(|side| side.count()).sum();
                runtime.events.emit(Event::Adapted(Decision::Coalesced { bytes, runs, partitions: ranges.len() }));
                ranges
            }
        };
        if cut == Cut::HotGroups {
            let cuts = ranges.chunk_by(|a, b| a.split_group() == b.split_group());
            // A single cut falls inside a small group by chance. Only a hot one has a partition to itself.
            for cuts in cuts.filter(|cuts| cuts[0].split_group().is_some() && cuts.len() > 1) {
                runtime.events.emit(Event::Adapted(Decision::SplitSkew { pieces: cuts.len() + 1 }));
            }
        }
        Self { sides, ranges, cut, split: Split::Measured }
    }

    /// The same for shuffles by hash, whose groups stay whole.
    pub fn by_buckets(job: &Job, sides: [ShuffleOutput; N]) -> Self {
        Self::new(job.runtime(), sides, Cut::Buckets)
    }

    /// The pipeline whose partitions `read` computes, by opening each side and reserving `needs`.
    pub fn pipeline<K: ?Sized, V: ?Sized>(
        self,
        name: &str,
        reads: Reads,
        needs: &[Need],
        read: impl Fn(&Task<'_>, &[ShuffleOutput; N], &KeyRange, Sink<'_, K, V>) -> Result<()> + Send + Sync + 'static,
    ) -> Pipeline<K, V> {
        let segment = Segment { parts: Some(self.ranges.len() as u32), split: self.split };
        let merges = self.sides.each_ref().map(|side| side.need());
        let mut properties = Properties::new(name, [segment], &[&merges, needs].concat());
        properties.merges = merges.iter().map(|need| need.bytes).sum();
        properties.largest_record = self.sides.iter().map(|side| side.largest_record()).sum();
        properties.partition_bytes = self.sides.iter().map(|side| side.bytes()).sum::<u64>() / self.ranges.len() as u64;
        properties.shuffles = self.sides.iter().map(|side| side.number).collect();
        properties.buckets = (self.cut == Cut::Buckets).then(|| self.ranges[..].into());
        let progress = Mutex::new(Progress::default());
        Pipeline::new(properties, move |task, part, sink| {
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
            for side in &self.sides {
                side.release_below(key);
            }
        }
    }
}
