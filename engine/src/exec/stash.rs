//! Records that one stage leaves for later ones, in no order. They go to disk when their memory is needed.

use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::frame;
use brimful_storage::{Run, RunWriter, Spiller};
use parking_lot::Mutex;

use super::{Job, Pipeline, Properties, Reads, Segment, Split, Task};

/// A run is a partition, so it should be long enough to make full batches and short enough for slots to share them.
const SHORTEST_RUN: u64 = 2 << 20;

#[derive(Default)]
pub(crate) struct Stash {
    runs: Mutex<Vec<Arc<Run>>>,
}

/// One task's way into a stash.
pub(crate) struct StashWriter<'a> {
    stash: &'a Stash,
    spiller: Spiller,
    run: RunWriter,
    /// How many more bytes that run takes.
    room: i64,
}

impl Stash {
    /// Reserves a [`Spiller::need`].
    pub fn writer(&self, task: &Task<'_>) -> Result<StashWriter<'_>> {
        let spiller = task.spiller()?;
        Ok(StashWriter { stash: self, run: spiller.writer(), spiller, room: self.next_run() })
    }

    /// Runs grow with their number, so that their list stays short.
    fn next_run(&self) -> i64 {
        (SHORTEST_RUN * (1 + self.runs.lock().len() as u64 / 32)) as i64
    }

    fn add(&self, writer: RunWriter) -> Result<()> {
        let run = writer.finish()?;
        self.runs.lock().extend((run.end() > 0).then_some(run));
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.runs.lock().is_empty()
    }

    pub fn into_pipeline(self, job: &Job, name: &str, reads: Reads) -> Pipeline<[u8], [u8]> {
        let runs = self.runs.into_inner();
        let segment = Segment { parts: Some(runs.len() as u32), split: Split::Measured };
        let mut properties = Properties::new(name, [segment], &[Spiller::need(job.sizing())]);
        properties.largest_record = runs.iter().map(|run| run.largest_block()).max().unwrap_or(0);
        properties.partition_bytes = runs.iter().map(|run| run.end()).sum::<u64>() / runs.len().max(1) as u64;
        Pipeline::new(properties, move |task, part, sink| {
            let run = &runs[part.index as usize];
            let mut reader = task.spiller()?.reader(run.clone(), 0);
            while let Some(block) = reader.next_block()? {
                let mut rest = &block[..];
                while let Some((key, value)) = frame::take(&mut rest) {
                    sink(key, value)?;
                }
            }
            if reads == Reads::Once {
                run.release_before(u64::MAX);
            }
            Ok(true)
        })
    }
}

impl StashWriter<'_> {
    #[inline]
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if self.room <= 0 {
            self.stash.add(std::mem::replace(&mut self.run, self.spiller.writer()))?;
            self.room = self.stash.next_run();
        }
        let len = frame::len(key.len(), value.len());
        self.room -= len as i64;
        frame::write(self.run.append(len)?, key, value);
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        self.stash.add(self.run)
    }
}
