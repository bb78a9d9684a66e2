//! Brings the output of parallel tasks to one destination, in the order of their partitions.
//!
//! The task whose partition is next writes straight through. The others leave their bytes in runs, which the writing
//! task passes on when their turn comes. No task waits for another.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use brimful_formats::{Compressor, Output};
use brimful_memory::{Need, Result, Sizing, TaskMemory};
use brimful_storage::{Run, RunWriter, Spiller};
use parking_lot::{Mutex, MutexGuard};

use crate::exec::{Enough, Job, Partition, Pipeline, Properties, Stage, Task};

/// Takes chunks of whole records.
pub(super) trait Destination: Send {
    /// The `spiller` is the writing task's, and must not be kept.
    fn write(&mut self, chunk: &[u8], spiller: &Spiller) -> Result<()>;

    /// The path whose extension says how each task is to compress its chunks, which are then not whole records.
    fn compressed_as(&self) -> Option<&Path> {
        None
    }
}

pub(super) struct OrderedWriter<'a> {
    /// Only the task that has the turn locks it for long.
    destination: Mutex<&'a mut dyn Destination>,
    turns: Mutex<Turns>,
}

struct Turns {
    /// The partition whose turn it is.
    next: u64,
    /// Later ones, with what they have left to write.
    finished: BTreeMap<u64, Option<Arc<Run>>>,
}

impl Turns {
    fn take_next(&mut self) -> Option<Option<Arc<Run>>> {
        self.finished.remove(&self.next)
    }
}

/// One task's way to the destination.
pub(super) struct TaskWriter<'a, 'd> {
    shared: &'a OrderedWriter<'d>,
    task: &'a Task<'a>,
    /// For the runs of partitions that wait.
    own: Spiller,
    /// For the destination.
    lent: Spiller,
    waiting: Option<RunWriter>,
    compressor: Option<Compressor>,
    /// Records that wait until they fill a block of this `capacity`.
    buffer: Vec<u8>,
    capacity: usize,
}

/// It may have doubled.
fn buffer_need(sizing: &Sizing) -> Need {
    Need::new("output buffer", 2 * sizing.page)
}

impl<'a> OrderedWriter<'a> {
    /// A stage that [`OrderedWriter::run`] can run.
    pub fn stage(job: &Job, name: &str, input: &Properties) -> Stage {
        let spiller = Spiller::need(job.sizing());
        job.scheduler.stage(name, input, &[buffer_need(job.sizing()), spiller, spiller]).in_order(input.partition_bytes)
    }

    /// Runs `stage`. `write` is given each partition and its way out, and returns whether the partition was there.
    pub fn run(
        stage: &Stage,
        destination: &'a mut dyn Destination,
        write: impl Fn(&Task<'_>, Partition, &mut TaskWriter<'_, '_>) -> Result<bool> + Sync,
    ) -> Result<()> {
        let turns = Turns { next: stage.queue.begun(), finished: BTreeMap::new() };
        stage.queue.follow(turns.next);
        let compressed_as = destination.compressed_as().map(Path::to_owned);
        let shared = Self { destination: Mutex::new(destination), turns: Mutex::new(turns) };
        stage.run(&|task| {
            let need = buffer_need(task.memory.sizing());
            let _charge = task.memory.charge(need)?;
            let compressing = Output::need(compressed_as.as_deref().unwrap_or(Path::new("")));
            let _compressor = task.memory.charge(compressing)?;
            let mut writer = TaskWriter {
                shared: &shared,
                task,
                own: task.spiller()?,
                lent: task.spiller()?,
                waiting: None,
                compressor: compressed_as.as_deref().and_then(Compressor::of_path),
                buffer: Vec::new(),
                capacity: RunWriter::capacity(task.memory.sizing().page),
            };
            task.each_partition(|partition| {
                let found = write(task, partition, &mut writer)?;
                writer.flush(writer.buffer.len())?;
                writer.buffer.shrink_to(need.bytes);
                writer.end_partition().map(|()| found)
            })
        })
    }

    /// The same where each partition has a `renderer` to append its records, up to `most` of them.
    pub fn run_records<K: ?Sized, V: ?Sized, R: FnMut(&K, &V, &mut Vec<u8>) -> Result<()>>(
        stage: &Stage,
        pipeline: &Pipeline<K, V>,
        destination: &'a mut dyn Destination,
        most: u64,
        renderer: impl Fn(&TaskMemory) -> R + Sync,
    ) -> Result<()> {
        Self::run(stage, destination, |task, partition, out| {
            let mut render = renderer(&task.memory);
            let mut wanted = most;
            let drained = pipeline.drain(task, partition, |key, value| {
                out.append(|buffer| render(key, value, buffer))?;
                wanted -= 1;
                if wanted == 0 { Err(Enough.into()) } else { Ok(()) }
            });
            Enough::catch(drained)
        })
    }
}

impl TaskWriter<'_, '_> {
    /// Takes the record that `render` appends.
    #[inline(always)]
    pub fn append(&mut self, render: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let before = self.buffer.len();
        render(&mut self.buffer)?;
        // A long record leaves at once, so that the buffer never holds two.
        for len in [before, self.buffer.len() - before] {
            if self.buffer.len() > self.capacity {
                self.flush(len)?;
            }
        }
        Ok(())
    }

    fn flush(&mut self, len: usize) -> Result<()> {
        let mut buffer = std::mem::take(&mut self.buffer);
        self.send(&buffer[..len])?;
        buffer.drain(..len);
        self.buffer = buffer;
        Ok(())
    }

    /// Takes whole records, after those that have left the buffer.
    pub fn send(&mut self, chunk: &[u8]) -> Result<()> {
        if chunk.is_empty() {
            return Ok(());
        }
        self.task.memory.allow_record(chunk.len())?;
        let Some(mut compressor) = self.compressor.take() else { return self.deliver(chunk) };
        compressor.write(chunk, |compressed| self.deliver(compressed))?;
        self.compressor = Some(compressor);
        Ok(())
    }

    fn deliver(&mut self, chunk: &[u8]) -> Result<()> {
        if self.shared.turns.lock().next != self.task.partition_number() {
            let waiting = self.waiting.get_or_insert_with(|| self.own.short_lived_writer());
            waiting.append(chunk.len())?.copy_from_slice(chunk);
            return Ok(());
        }
        if let Some(waiting) = self.waiting.take() {
            self.pass_on(waiting.finish()?)?;
        }
        self.shared.destination.lock().write(chunk, &self.lent)
    }

    fn pass_on(&self, run: Arc<Run>) -> Result<()> {
        let mut reader = self.own.reader(run, 0);
        while let Some(block) = reader.next_block()? {
            self.task.memory.check_cancelled()?;
            self.shared.destination.lock().write(&block, &self.lent)?;
        }
        Ok(())
    }

    /// Queues this partition, and passes on all whose turn has come.
    fn end_partition(&mut self) -> Result<()> {
        if let Some(mut compressor) = self.compressor.take() {
            compressor.end(|compressed| self.deliver(compressed))?;
            self.compressor = Some(compressor);
        }
        let run = self.waiting.take().map(RunWriter::finish).transpose()?;
        let mut turns = self.shared.turns.lock();
        turns.finished.insert(self.task.partition_number(), run);
        while let Some(left) = turns.take_next() {
            if let Some(run) = left {
                MutexGuard::unlocked(&mut turns, || self.pass_on(run))?;
            }
            turns.next += 1;
            self.task.queue.follow(turns.next);
        }
        Ok(())
    }
}
