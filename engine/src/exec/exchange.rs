//! The writing end of a shuffle: a stage whose tasks leave sorted runs.

use std::ops::Deref;
use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{Runs, Shuffle, Sorter};
use parking_lot::Mutex;

use super::{Feed, Job, Position, Shape, Split, Stage, Task};

/// A shuffle that is yet to be written.
#[derive(Clone, Copy)]
pub(crate) struct Exchange<'a> {
    pub job: &'a Job,
    pub name: &'a str,
    /// How many shuffles a task will read at once, this one included.
    pub sides: usize,
    /// Only this many of the lowest keys are needed.
    pub limit: Option<u64>,
}

/// A shuffle that is written, with few enough runs to be read at once.
pub(crate) struct Side {
    pub runs: Runs,
    /// On a cluster, the number of the stage that wrote it.
    pub stage: usize,
}

impl Deref for Side {
    type Target = Runs;

    fn deref(&self) -> &Runs {
        &self.runs
    }
}

/// Buffers in which to make a frame, and the sorter that takes it.
pub(crate) struct Frames<'a> {
    pub key: &'a mut Vec<u8>,
    pub scratch: &'a mut [Vec<u8>; 3],
    pub position: Position,
    pub sorter: &'a mut Sorter,
}

impl<'a> Exchange<'a> {
    /// A whole shuffle that is read alone.
    pub fn new(job: &'a Job, name: &'a str) -> Self {
        Self { job, name, sides: 1, limit: None }
    }

    /// Runs a stage from a feed of this `shape`, whose tasks `write` to the shuffle with `memory`.
    pub fn run(
        self,
        shape: &Shape,
        memory: usize,
        write: &(dyn Fn(&Task<'_>, &Arc<Shuffle>) -> Result<()> + Sync),
    ) -> Result<Side> {
        let run = |share| {
            let shuffle = Shuffle::new(&self.job.ctx.0.disk, self.limit);
            Stage::new(self.job, self.name, shape, memory).only(share).run(&|task| write(task, &shuffle))?;
            Ok(shuffle)
        };
        match self.job.ctx.role() {
            Some(role) => role.exchange(self, shape, |share| run(Some(share))),
            None => Ok(Side { runs: self.shorten(&*run(None)?)?, stage: 0 }),
        }
    }

    /// The same through the sorter. `frame` inserts each record.
    pub fn sort<K: ?Sized, V: ?Sized>(
        self,
        feed: Feed<K, V>,
        frame: impl Fn(&K, &V, Frames<'_>) -> Result<()> + Sync,
    ) -> Result<Side> {
        self.run(&feed.shape, Sorter::minimum(self.job.ctx.sizing()), &|task, shuffle| {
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

    /// Merges runs until they are few enough.
    pub fn shorten(self, shuffle: &Shuffle) -> Result<Runs> {
        let sizing = self.job.ctx.sizing();
        // A pass over the runs costs more than it gains to have more readers than cores.
        let memory = sizing.admission_limit as usize / sizing.cores * 5 / 8;
        loop {
            let groups = shuffle.take_merges(memory / self.sides);
            let Some(most) = groups.iter().map(|group| group.merge_memory(sizing)).max() else { break };
            let shape = Shape::new("runs", Some(groups.len() as u32), Split::Chosen, most);
            let groups: Vec<Mutex<Runs>> = groups.into_iter().map(Mutex::new).collect();
            Stage::new(self.job, "longer runs", &shape, 0).run(&|task| {
                task.each_part(|part| {
                    let group = std::mem::take(&mut *groups[part.index as usize].lock());
                    shuffle.merge(&task.memory, &group).map(|()| true)
                })
            })?;
        }
        Ok(shuffle.finish())
    }
}
