//! The two ends of a shuffle: the stage that writes it, and the feed that reads it.

use std::collections::BTreeSet;
use std::sync::Arc;

use brimful_memory::{Decision, Event, Result};
use brimful_operators::{Cut, KeyRange, Runs, Shuffle, Sorter};
use parking_lot::Mutex;

use super::{Feed, Job, Position, Reads, Shape, Sink, Split, Stage, Task};
use crate::builder::MOST_PARTITIONS;

/// Buffers in which to make a frame, and the sorter that takes it.
pub(crate) struct Frames<'a> {
    pub key: &'a mut Vec<u8>,
    pub scratch: &'a mut [Vec<u8>; 3],
    pub position: Position,
    pub sorter: &'a mut Sorter,
}

impl Job {
    /// Runs a stage from a feed of this `shape`, whose tasks `write` to a shuffle with `memory`. A task can read its
    /// runs at once, together with those of `sides - 1` other shuffles.
    pub fn exchange(
        &self,
        (name, shape, memory): (&str, &Shape, usize),
        (limit, sides): (Option<u64>, usize),
        write: &(dyn Fn(&Task<'_>, &Arc<Shuffle>) -> Result<()> + Sync),
    ) -> Result<Runs> {
        let run = |share| {
            let shuffle = Shuffle::new(&self.ctx.0.disk, limit);
            Stage::new(self, name, shape, memory).only(share).run(&|task| write(task, &shuffle)).map(|()| shuffle)
        };
        match self.ctx.role() {
            Some(role) => {
                role.exchange(self, (name, shape), |share| run(Some(share)), |shuffle| self.shorten(shuffle, sides))
            }
            None => self.shorten(&*run(None)?, sides),
        }
    }

    /// Merges runs until they are few enough.
    fn shorten(&self, shuffle: &Shuffle, sides: usize) -> Result<Runs> {
        let sizing = self.ctx.sizing();
        let memory = sizing.admission_limit as usize / sizing.slots * 5 / 8;
        loop {
            let groups = shuffle.take_merges(memory / sides);
            let Some(most) = groups.iter().map(|group| group.merge_memory(sizing)).max() else { break };
            let shape = Shape::new("runs", Some(groups.len() as u32), Split::Chosen, most);
            let groups: Vec<Mutex<Runs>> = groups.into_iter().map(Mutex::new).collect();
            Stage::new(self, "longer runs", &shape, 0).run(&|task| {
                task.each_part(|part| {
                    let group = std::mem::take(&mut *groups[part.index as usize].lock());
                    shuffle.merge(&task.memory, &group).map(|()| true)
                })
            })?;
        }
        Ok(shuffle.finish())
    }

    /// An exchange through the sorter. `frame` inserts each record.
    pub fn sort<K: ?Sized, V: ?Sized>(
        &self,
        name: &str,
        feed: Feed<K, V>,
        limit_and_sides: (Option<u64>, usize),
        frame: impl Fn(&K, &V, Frames<'_>) -> Result<()> + Sync,
    ) -> Result<Runs> {
        self.exchange((name, &feed.shape, Sorter::minimum(self.ctx.sizing())), limit_and_sides, &|task, shuffle| {
            let sorter = Sorter::new(&task.memory, shuffle)?;
            task.each_part(|part| {
                let (mut key, mut scratch, mut position) = (Vec::new(), Default::default(), Position::first_of(part));
                task.drain(&feed, part, |k, v| {
                    let (position, sorter) = (position.take(), &mut *sorter.borrow_mut());
                    frame(k, v, Frames { key: &mut key, scratch: &mut scratch, position, sorter })
                })
            })?;
            sorter.borrow_mut().finish()
        })
    }

    /// Chooses the partitions of shuffles that are read side by side.
    pub fn partition<const N: usize>(&self, sides: [Runs; N], cut: Cut) -> Shuffled<N> {
        let shuffles = sides.each_ref();
        if let Some(role) = self.ctx.role() {
            sides.iter().for_each(|runs| role.route(runs, cut));
        }
        let ranges = match self.ctx.0.partitions {
            Some(count) if cut == Cut::Anywhere => KeyRange::measure(&shuffles, count, cut),
            Some(count) => KeyRange::of_buckets(count),
            None => {
                let ranges =
                    KeyRange::measure(&shuffles, KeyRange::suitable_count(&shuffles, self.ctx.sizing().slots), cut);
                let (bytes, runs) = (sides.iter().map(Runs::bytes).sum(), sides.iter().map(Runs::count).sum());
                self.ctx.emit(Event::Adapted(Decision::Coalesced { bytes, runs, partitions: ranges.len() }));
                ranges
            }
        };
        if cut == Cut::HotGroups {
            let cuts = ranges.chunk_by(|a, b| a.split_group() == b.split_group());
            for cuts in cuts.filter(|cuts| cuts[0].split_group().is_some()) {
                self.ctx.emit(Event::Adapted(Decision::SplitSkew { pieces: cuts.len() + 1 }));
            }
        }
        Shuffled { sides, ranges, cut, split: Split::Measured }
    }
}

/// Shuffles, cut into partitions.
pub(crate) struct Shuffled<const N: usize> {
    pub sides: [Runs; N],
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
    /// The feed whose partitions `read` computes, with `memory` besides a block for each run.
    pub fn feed<K: ?Sized, V: ?Sized>(
        self,
        name: &str,
        (reads, memory): (Reads, usize),
        read: impl Fn(&Task<'_>, &[Runs; N], &KeyRange, Sink<'_, K, V>) -> Result<()> + Send + Sync + 'static,
    ) -> Feed<K, V> {
        let blocks: usize = self.sides.iter().map(Runs::reader_memory).sum();
        let shape = Shape {
            largest_record: self.sides.iter().map(Runs::largest_frame).sum(),
            partition_bytes: self.sides.iter().map(Runs::bytes).sum::<u64>() / self.ranges.len() as u64,
            shuffles: self.sides.iter().map(Runs::number).collect(),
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
