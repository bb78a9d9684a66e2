//! The writing end of a shuffle: a stage whose tasks leave sorted runs.

use std::ops::Deref;
use std::sync::Arc;

use brimful_memory::{Need, Result};
use brimful_operators::{Cut, Runs, Shuffle, Sorter};
use parking_lot::Mutex;

use super::{Encoder, Job, Pipeline, Position, Properties, Scheduler, ShuffleStage, Task};

/// A shuffle that is yet to be written.
#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub job: &'a Job,
    pub name: &'a str,
    /// Where its reader may cut it.
    pub cut: Cut,
    /// How many shuffles a task will read at once, this one included.
    pub sides: usize,
    /// Only this many of the lowest keys are needed, by one reader.
    pub limit: Option<u64>,
}

/// A shuffle that is written, with few enough runs to be read at once.
pub(crate) struct ShuffleOutput {
    pub runs: Runs,
    /// What the deployment calls it.
    pub number: usize,
}

impl Deref for ShuffleOutput {
    type Target = Runs;

    fn deref(&self) -> &Runs {
        &self.runs
    }
}

/// Buffers in which to make a frame, and the sorter that takes it.
pub(crate) struct Frames<'a> {
    pub key: &'a mut Vec<u8>,
    pub encoder: &'a mut Encoder,
    pub position: Position,
    pub sorter: &'a mut Sorter,
}

impl<'a> Exchange<'a> {
    /// A whole shuffle that is read alone.
    pub fn new(job: &'a Job, name: &'a str, cut: Cut) -> Self {
        Self { job, name, cut, sides: 1, limit: None }
    }

    /// Runs a stage from a pipeline with these properties, whose tasks reserve `needs` and `write` to the shuffle.
    pub fn run(
        self,
        input: &Properties,
        needs: &[Need],
        write: &(dyn Fn(&Task<'_>, &Arc<Shuffle>) -> Result<()> + Sync),
    ) -> Result<ShuffleOutput> {
        let scheduler = &self.job.scheduler;
        let write = &|share| {
            let shuffle = Shuffle::new(&scheduler.runtime.disk, self.limit);
            scheduler.stage(self.name, input, needs).only(share).run(&|task| write(task, &shuffle))?;
            Ok(shuffle)
        };
        let cut = self.limit.is_none().then_some(self.cut);
        let (shuffle, number) =
            self.job.deployment.shuffle(scheduler, ShuffleStage { name: self.name, input, cut, write })?;
        Ok(ShuffleOutput { runs: merge_until_few(scheduler, &shuffle, self.sides)?, number })
    }

    /// The same through the sorter. `frame` inserts each record.
    pub fn sort<K: ?Sized, V: ?Sized>(
        self,
        pipeline: Pipeline<K, V>,
        frame: impl Fn(&K, &V, Frames<'_>) -> Result<()> + Sync,
    ) -> Result<ShuffleOutput> {
        self.run(&pipeline.properties, &Sorter::needs(self.job.sizing()), &|task, shuffle| {
            let sorter = Sorter::new(&task.memory, shuffle)?;
            task.each_partition(|partition| {
                let mut key = Vec::new();
                let mut encoder = Encoder::new(&task.memory);
                let mut next = Position::first_of(partition);
                pipeline.drain(task, partition, |k, v| {
                    let sorter = &mut *sorter.borrow_mut();
                    frame(k, v, Frames { key: &mut key, encoder: &mut encoder, position: next.take(), sorter })
                })
            })?;
            sorter.borrow_mut().finish()
        })
    }
}

/// Merges runs until a task can read this many `sides` of their like at once.
pub(crate) fn merge_until_few(scheduler: &Scheduler, shuffle: &Shuffle, sides: usize) -> Result<Runs> {
    loop {
        let groups = shuffle.take_merges(scheduler.runtime.sizing().merge() / sides);
        let Some(widest) = groups.iter().max_by_key(|group| group.need().bytes) else { return Ok(shuffle.finish()) };
        let input = Properties::chosen("runs", groups.len() as u32, &shuffle.merge_needs(widest));
        let groups: Vec<Mutex<Runs>> = groups.into_iter().map(Mutex::new).collect();
        scheduler.stage("longer runs", &input, &[]).run(&|task| {
            task.each_partition(|partition| {
                let group = std::mem::take(&mut *groups[partition.index as usize].lock());
                shuffle.merge(&task.memory, &group)?;
                Ok(true)
            })
        })?;
    }
}
