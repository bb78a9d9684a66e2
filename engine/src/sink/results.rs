//! Records for the caller. They wait as spillable blocks, and hold no slot.

use std::mem::needs_drop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful_memory::{ErrorKind, Result, TaskMemory};
use brimful_operators::{Record, frame};
use brimful_storage::{Run, RunReader, RunWriter};
use bytes::{Buf, Bytes};

use super::outbox::{Destination, Outbox};
use crate::exec::{Dataset, Feed, Reads, Stage, Task, check_outside};
use crate::ops::append_frame;

/// Makes a result from a stored key and value.
type Decode<T> = fn(&[u8], &[u8]) -> Result<T>;

/// Computes more records, if there are more.
type NextRun = dyn FnMut() -> Result<Option<Arc<Run>>> + Send;

/// A dataset's records in order, computed a few partitions at a time. Dropping it ends the job.
///
/// After an error it gives nothing more.
pub struct Iter<T> {
    /// `None` after the end.
    next_run: Option<Box<NextRun>>,
    reader: Option<RunReader>,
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
            if let Some(block) = self.reader.as_mut().map(RunReader::next_block).transpose()?.flatten() {
                self.block = block;
                continue;
            }
            self.reader = None;
            let Some(run) = self.next_run.as_mut().map(|next_run| next_run()).transpose()?.flatten() else {
                return Ok(None);
            };
            self.reader = Some(RunReader::unreserved(run));
        }
    }
}

impl<T> Iterator for Iter<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let next = self.try_next().transpose();
        if !matches!(next, Some(Ok(_))) {
            (self.next_run, self.reader, self.block) = Default::default();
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
    source: (&Stage, &Feed<K, V>),
    most: u64,
    weigh: impl Fn(usize) -> Result<()> + Sync,
) -> Result<Arc<Run>> {
    let mut writer = RunWriter::short_lived(&source.0.ctx().0.disk);
    Outbox::run(source, &mut writer, most, || {
        let (mut a, mut b, weigh) = (Vec::new(), Vec::new(), &weigh);
        move |key: &K, value: &V, out: &mut Vec<u8>| {
            let (key, value) = (key.encode(&mut a)?, value.encode(&mut b)?);
            append_frame(out, key, value);
            weigh(key.len() + value.len())
        }
    })?;
    writer.finish()
}

impl<K: Record + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    /// Runs the stages before the last, and the first of its partitions. No more than `most` records are needed.
    pub fn iter<T>(&self, most: u64, decode: Decode<T>) -> Result<Iter<T>> {
        const WORTHWHILE_RUN: u64 = 4 << 20;
        self.run(|job| {
            let feed = self.prepare(job, Reads::Once)?;
            let stage = Outbox::stage(job, "iter", &feed.shape);
            let mut partitions = 1;
            let mut next_run = move || {
                check_outside()?;
                if stage.is_exhausted() {
                    return Ok(None);
                }
                stage.allow(partitions);
                let run = gather((&stage, &feed), most, |_| Ok(()))?;
                if run.end() < WORTHWHILE_RUN || partitions < stage.lead() {
                    partitions = (2 * partitions).min(1024);
                }
                Ok(Some(run))
            };
            let reader = next_run()?.map(RunReader::unreserved);
            Ok(Iter { next_run: Some(Box::new(next_run)), reader, block: Bytes::new(), decode })
        })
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
            let run = gather((&stage, &feed), u64::MAX, |encoded| {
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
            let reader = Some(RunReader::unreserved(run));
            for record in (Iter { next_run: None, reader, block: Bytes::new(), decode }) {
                records.push(record?);
            }
            Ok(records)
        })
    }
}
