//! Brings the output of parallel tasks to one destination, in the order of their partitions.
//!
//! The task whose partition is next writes straight through. The others leave their bytes in runs, which the writing
//! task passes on when their turn comes. No task waits for another.

use std::collections::BTreeMap;
use std::sync::Arc;

use brimful_memory::{ErrorKind, Result, Sizing};
use brimful_storage::{Run, RunReader, RunWriter};
use parking_lot::Mutex;

use crate::exec::{Feed, Job, Part, Shape, Stage, Task};

/// Takes chunks of whole records.
pub(super) trait Destination: Send {
    fn write(&mut self, task: &Task<'_>, chunk: &[u8]) -> Result<()>;

    /// A task is ending, so pages that only its grant covers must be given up.
    fn pause(&mut self) -> Result<()> {
        Ok(())
    }
}

pub(super) struct Outbox<'a> {
    /// Only the task that has the turn locks it for long.
    destination: Mutex<&'a mut dyn Destination>,
    queue: Mutex<Queue>,
}

struct Queue {
    /// The partition whose turn it is.
    next: u64,
    finished: BTreeMap<u64, Option<Arc<Run>>>,
}

impl Queue {
    fn take_next(&mut self) -> Option<Option<Arc<Run>>> {
        self.finished.remove(&self.next)
    }
}

/// One partition's way out.
struct Tray<'a, 'd> {
    outbox: &'a Outbox<'d>,
    task: &'a Task<'a>,
    waiting: Option<RunWriter>,
}

impl<'a> Outbox<'a> {
    /// A stage that [`Outbox::run`] can run.
    pub fn stage(job: &Job, name: &str, shape: &Shape) -> Stage {
        Stage::new(job, name, shape, Self::memory(job.ctx.sizing())).in_order(shape.partition_bytes)
    }

    /// What a task needs: a buffer that may have doubled, and a block to write or read on either side.
    pub fn memory(sizing: &Sizing) -> usize {
        2 * sizing.page + 2 * Self::block_memory(sizing)
    }

    fn block_memory(sizing: &Sizing) -> usize {
        RunWriter::memory(sizing.page, sizing.ordinary_record)
    }

    /// Runs `stage`. Each partition has a `renderer` to append its records, up to `most` of them.
    pub fn run<K: ?Sized, V: ?Sized, R: FnMut(&K, &V, &mut Vec<u8>) -> Result<()>>(
        stage: &Stage,
        feed: &Feed<K, V>,
        destination: &'a mut dyn Destination,
        most: u64,
        renderer: impl Fn() -> R + Sync,
    ) -> Result<()> {
        let queue = Mutex::new(Queue { next: stage.begun(), finished: BTreeMap::new() });
        let outbox = Self { destination: Mutex::new(destination), queue };
        stage.set_horizon(stage.begun() + stage.lead());
        stage.run(&|task| {
            let sizing = task.memory.sizing();
            let _blocks = task.memory.set_aside("output blocks", 2 * Self::block_memory(sizing))?;
            let _buffer = task.memory.set_aside_heap("output buffer", 2 * sizing.page)?;
            let mut buffer = Vec::new();
            task.each_part(|part| {
                let tray = Tray { outbox: &outbox, task, waiting: None };
                let found = tray.fill(feed, part, most, renderer(), &mut buffer);
                buffer.shrink_to(2 * sizing.page);
                found
            })?;
            outbox.destination.try_lock().map_or(Ok(()), |mut destination| destination.pause())
        })
    }
}

impl Tray<'_, '_> {
    fn fill<K: ?Sized, V: ?Sized>(
        mut self,
        feed: &Feed<K, V>,
        part: Part,
        mut left: u64,
        mut render: impl FnMut(&K, &V, &mut Vec<u8>) -> Result<()>,
        buffer: &mut Vec<u8>,
    ) -> Result<bool> {
        let (task, capacity) = (self.task, RunWriter::capacity(self.task.memory.sizing().page));
        let found = task.drain(feed, part, |key, value| {
            let before = buffer.len();
            render(key, value, buffer)?;
            // A long record leaves at once, so that the buffer never holds two.
            for len in [before, buffer.len() - before] {
                if buffer.len() > capacity {
                    self.send(&buffer[..len])?;
                    buffer.drain(..len);
                }
            }
            left -= 1;
            if left == 0 { Err(ErrorKind::Cancelled.into()) } else { Ok(()) }
        });
        let found = found.or_else(|error| match error.kind() {
            ErrorKind::Cancelled if left == 0 => Ok(true),
            _ => Err(error),
        })?;
        self.send(buffer)?;
        buffer.clear();
        self.finish()?;
        Ok(found)
    }

    fn send(&mut self, chunk: &[u8]) -> Result<()> {
        let memory = &self.task.memory;
        if chunk.is_empty() {
            return Ok(());
        }
        let is_large = chunk.len() > memory.sizing().ordinary_record;
        if is_large {
            memory.allow_record("output", RunWriter::memory(memory.sizing().page, chunk.len()), chunk.len())?;
        }
        if self.outbox.queue.lock().next != self.task.partition() {
            let waiting = self.waiting.get_or_insert_with(|| RunWriter::short_lived(self.task.disk()));
            waiting.append(chunk.len())?.copy_from_slice(chunk);
            return if is_large { waiting.end_short_block() } else { Ok(()) };
        }
        if let Some(waiting) = self.waiting.take() {
            self.pass_on(waiting.finish()?)?;
        }
        self.outbox.destination.lock().write(self.task, chunk)
    }

    fn pass_on(&self, run: Arc<Run>) -> Result<()> {
        if run.reader_memory() > Outbox::block_memory(self.task.memory.sizing()) {
            self.task.memory.allow_oversize("output", 2 * run.reader_memory(), 0)?;
        }
        let mut reader = RunReader::new(run.clone());
        while let Some(block) = reader.next_block()? {
            self.task.memory.check_cancelled()?;
            self.outbox.destination.lock().write(self.task, &block)?;
        }
        Ok(())
    }

    /// Queues this partition, and passes on all whose turn has come.
    fn finish(mut self) -> Result<()> {
        let run = self.waiting.take().map(RunWriter::finish).transpose()?;
        let mut queue = self.outbox.queue.lock();
        queue.finished.insert(self.task.partition(), run);
        while let Some(run) = queue.take_next() {
            parking_lot::MutexGuard::unlocked(&mut queue, || run.map_or(Ok(()), |run| self.pass_on(run)))?;
            queue.next += 1;
            self.task.stage.set_horizon(queue.next + self.task.stage.lead());
        }
        Ok(())
    }
}
