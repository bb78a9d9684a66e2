//! Records for the caller. They wait as spillable blocks, and hold no slot.

use std::mem::needs_drop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful_formats::Ledger;
use brimful_memory::{ErrorKind, Result, TaskMemory};
use brimful_operators::{Record, frame};
use brimful_storage::{Run, RunReader, RunWriter};
use bytes::{Buf, Bytes};

use super::outbox::{Destination, Outbox};
use crate::exec::{Dataset, Feed, Reads, Retries, Stage, Task, check_outside};
use crate::ops::append_frame;

/// Makes a result from a stored key and value.
type Decode<T> = fn(&[u8], &[u8]) -> Result<T>;

/// Gives the next block of frames, if there is one.
type NextBlock = dyn FnMut() -> Result<Option<Bytes>> + Send;

/// A dataset's records in order, computed a few partitions at a time. Dropping it ends the job.
///
/// After an error it gives nothing more.
pub struct Iter<T> {
    /// `None` after the end.
    next_block: Option<Box<NextBlock>>,
    block: Bytes,
    decode: Decode<T>,
}

impl<T> Iter<T> {
    fn try_next(&mut self) -> Result<Option<T>> {
        loop {
            let mut rest = &self.block[..];
            if let Some((key, value)) = frame::take(&mut rest) {
                let (record, read) = ((self.decode)(key, value)?, self.block.len() - rest.len());
                self.block.advance(read);
                return Ok(Some(record));
            }
            self.block = Bytes::new();
            match self.next_block.as_mut().map(|next_block| next_block()).transpose()?.flatten() {
                Some(block) => self.block = block,
                None => return Ok(None),
            }
        }
    }
}

impl<T> Iterator for Iter<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let next = self.try_next().transpose();
        if !matches!(next, Some(Ok(_))) {
            (self.next_block, self.block) = Default::default();
        }
        next
    }
}

impl Destination for RunWriter {
    fn write(&mut self, task: &Task<'_>, chunk: &[u8]) -> Result<()> {
        self.append(chunk.len())?.copy_from_slice(chunk);
        if chunk.len() > task.memory.sizing().ordinary_record { self.pause() } else { Ok(()) }
    }

    fn pause(&mut self) -> Result<()> {
        self.end_short_block()
    }
}

/// Runs a stage into one run of frames, with up to `most` from each partition. `weigh` is told each frame's size.
fn gather<K: Record + ?Sized, V: Record + ?Sized>(
    stage: &Stage,
    feed: &Feed<K, V>,
    most: u64,
    weigh: impl Fn(usize) -> Result<()> + Sync,
) -> Result<Arc<Run>> {
    let mut writer = RunWriter::short_lived(&stage.ctx().0.disk);
    Outbox::run(stage, feed, &mut writer, most, || {
        let (mut a, mut b, weigh) = (Vec::new(), Vec::new(), &weigh);
        move |key: &K, value: &V, out: &mut Vec<u8>| {
            let (key, value) = (key.encode(&mut a)?, value.encode(&mut b)?);
            append_frame(out, key, value);
            weigh(key.len() + value.len())
        }
    })?;
    writer.finish()
}

/// One attempt at a dataset's last stage, which runs as far as its blocks are asked for.
struct Batches<K: ?Sized, V: ?Sized> {
    stage: Stage,
    feed: Feed<K, V>,
    /// How many partitions the next batch has.
    partitions: u64,
    batch: Option<RunReader>,
}

impl<K: Record + ?Sized, V: Record + ?Sized> Batches<K, V> {
    /// Runs the stages before the last.
    fn start(dataset: &Dataset<K, V>) -> Result<Self> {
        let job = dataset.local_job()?;
        let feed = dataset.prepare(&job, Reads::Once)?;
        Ok(Self { stage: Outbox::stage(&job, "iter", &feed.shape), feed, partitions: 1, batch: None })
    }

    /// The next block of frames that the `ledger` has not seen.
    fn next_block(&mut self, most: u64, ledger: &mut Ledger) -> Result<Option<Bytes>> {
        const WORTHWHILE_RUN: u64 = 4 << 20;
        loop {
            if let Some(block) = self.batch.as_mut().map(RunReader::next_block).transpose()?.flatten() {
                return Ok(Some(block.slice_ref(ledger.unsent(&block)?)));
            }
            self.batch = None;
            check_outside()?;
            if self.stage.is_exhausted() {
                return ledger.check_caught_up().map(|()| None);
            }
            self.stage.allow(self.partitions);
            let run = gather(&self.stage, &self.feed, most, |_| Ok(()))?;
            if run.end() < WORTHWHILE_RUN || self.partitions < self.stage.lead() {
                self.partitions = (2 * self.partitions).min(1024);
            }
            self.batch = Some(RunReader::unreserved(run));
        }
    }
}

impl<K: Record + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    /// Runs the job as far as its first record. No more than `most` records are needed.
    pub fn iter<T>(&self, most: u64, decode: Decode<T>) -> Result<Iter<T>> {
        let (dataset, mut ledger, mut retries) = (self.clone(), Ledger::default(), Retries::default());
        let mut attempt = None;
        let mut next_block = move || loop {
            let block = attempt
                .take()
                .map_or_else(|| Batches::start(&dataset), Ok)
                .and_then(|mut batches| batches.next_block(most, &mut ledger).inspect(|_| attempt = Some(batches)));
            match block {
                Err(error) => retries.allow(error)?,
                block => return block,
            }
            ledger.restart();
        };
        let block = next_block()?.unwrap_or_default();
        Ok(Iter { next_block: Some(Box::new(next_block)), block, decode })
    }

    pub fn take<T>(&self, count: usize, decode: Decode<T>) -> Result<Vec<T>> {
        if count == 0 { Ok(Vec::new()) } else { self.iter(count as u64, decode)?.take(count).collect() }
    }

    pub fn collect<T>(&self, decode: Decode<T>) -> Result<Vec<T>> {
        let shared = &self.ctx.0;
        self.run(|job| {
            let feed = self.prepare(job, Reads::Once)?;
            let stage = Outbox::stage(job, "collect", &feed.shape);
            let (count, size) = (AtomicU64::new(0), AtomicU64::new(0));
            let run = gather(&stage, &feed, u64::MAX, |encoded| {
                let own = size_of::<T>() + if needs_drop::<T>() { (encoded + 24).next_multiple_of(16) } else { 0 };
                count.fetch_add(1, Relaxed);
                if size.fetch_add(own as u64, Relaxed) + own as u64 > shared.result_limit {
                    return Err(ErrorKind::ResultTooLarge { limit: shared.result_limit }.into());
                }
                Ok(())
            })?;
            // The pools give way while the result is made. Once it is returned, it is the caller's own memory.
            let room = size.into_inner().min(job.ctx.sizing().admission_limit);
            let task = TaskMemory::admit(&shared.manager, room, job.cancel.flag.clone())?;
            let _room = task.set_aside_heap("result", room as usize)?;
            let mut records = Vec::with_capacity(count.into_inner() as usize);
            let mut reader = RunReader::unreserved(run);
            for record in
                (Iter { next_block: Some(Box::new(move || reader.next_block())), block: Bytes::new(), decode })
            {
                records.push(record?);
            }
            Ok(records)
        })
    }
}
