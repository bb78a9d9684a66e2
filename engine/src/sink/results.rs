//! Records for the caller. They wait as spillable blocks, and hold no slot.

use std::mem::needs_drop;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful_formats::ReplayFilter;
use brimful_memory::{Charge, Need, Result};
use brimful_operators::{Record, frame};
use brimful_storage::{Run, RunReader, Spiller};
use bytes::{Buf, Bytes};

use super::ordered::{Destination, OrderedWriter};
use crate::dataset::Dataset;
use crate::error::JobError;
use crate::exec::{Encoder, Pipeline, Reads, Retries, Stage, append_frame, check_outside};

/// Makes a result from a stored key and value.
type Decode<T> = fn(&[u8], &[u8]) -> Result<T>;

/// About what a result takes in a list, given its stored size.
fn weight<T>(encoded: usize) -> u64 {
    (size_of::<T>() + if needs_drop::<T>() { (encoded + 24).next_multiple_of(16) } else { 0 }) as u64
}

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
    /// The next record, with its stored size.
    fn try_next(&mut self) -> Result<Option<(T, usize)>> {
        loop {
            let mut rest = &self.block[..];
            if let Some((key, value)) = frame::take(&mut rest) {
                let record = ((self.decode)(key, value)?, key.len() + value.len());
                self.block.advance(self.block.len() - rest.len());
                return Ok(Some(record));
            }
            self.block = Bytes::new();
            let Some(next_block) = &mut self.next_block else { return Ok(None) };
            let Some(block) = next_block()? else { return Ok(None) };
            self.block = block;
        }
    }
}

impl<T> Iterator for Iter<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Result<T>> {
        let next = self.try_next().map(|next| next.map(|(record, _)| record)).transpose();
        if !matches!(next, Some(Ok(_))) {
            self.next_block = None;
            self.block = Bytes::new();
        }
        next
    }
}

impl Destination for Arc<Run> {
    fn write(&mut self, chunk: &[u8], spiller: &Spiller) -> Result<()> {
        spiller.append(self, chunk)
    }
}

/// Runs a stage into one run of frames, with up to `most` from each partition. `weigh` is told each frame's size.
fn gather<K: Record + ?Sized, V: Record + ?Sized>(
    stage: &Stage,
    pipeline: &Pipeline<K, V>,
    most: u64,
    weigh: impl Fn(usize) -> Result<()> + Sync,
) -> Result<Arc<Run>> {
    let mut run = Run::short_lived(&stage.runtime().disk);
    OrderedWriter::run_records(stage, pipeline, &mut run, most, |memory| {
        let mut encoder = Encoder::new(memory);
        let weigh = &weigh;
        move |key: &K, value: &V, out: &mut Vec<u8>| {
            let (key, value) = encoder.pair(key, value)?;
            append_frame(out, key, value);
            let len = key.len() + value.len();
            encoder.forget_large();
            weigh(len)
        }
    })?;
    Ok(run)
}

/// One attempt at a dataset's last stage, which runs as far as its blocks are asked for.
struct Batches<K: ?Sized, V: ?Sized> {
    stage: Stage,
    pipeline: Pipeline<K, V>,
    /// How many partitions the next batch has.
    partitions: u64,
    batch: Option<RunReader>,
    /// Pays for the caller's copies of a large record: its block, and the value that is made of that.
    large_block: Option<Charge>,
}

impl<K: Record + ?Sized, V: Record + ?Sized> Batches<K, V> {
    /// Runs the stages before the last.
    fn start(dataset: &Dataset<K, V>) -> Result<Self> {
        dataset.check_action()?;
        let job = dataset.job()?;
        let pipeline = dataset.prepare(&job, Reads::Once)?;
        Ok(Self {
            stage: OrderedWriter::stage(&job, "iter", &pipeline.properties),
            pipeline,
            partitions: 1,
            batch: None,
            large_block: None,
        })
    }

    /// The next block of frames that the `replay` has not seen.
    fn next_block(&mut self, most: u64, replay: &mut ReplayFilter) -> Result<Option<Bytes>> {
        const WORTHWHILE_RUN: u64 = 4 << 20;
        loop {
            if let Some(block) = self.batch.as_mut().map(RunReader::next_block).transpose()?.flatten() {
                return Ok(Some(block.slice_ref(replay.unsent(&block)?)));
            }
            self.batch = None;
            self.large_block = None;
            check_outside()?;
            if self.stage.queue.is_exhausted() {
                return replay.check_caught_up().map(|()| None);
            }
            self.stage.queue.allow(self.partitions);
            let run = gather(&self.stage, &self.pipeline, most, |_| Ok(()))?;
            if run.end() < WORTHWHILE_RUN || self.partitions < self.stage.queue.lead() {
                self.partitions = (2 * self.partitions).min(1024);
            }
            let runtime = self.stage.runtime();
            if run.largest_block() > 2 * runtime.sizing().ordinary_record {
                self.large_block = runtime.retain(Need::new("a large result", 2 * run.largest_block()))?;
            }
            self.batch = Some(RunReader::unreserved(run));
        }
    }
}

impl<K: Record + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    /// Runs the job as far as its first record. No more than `most` records are needed.
    pub fn iter<T>(&self, most: u64, decode: Decode<T>) -> Result<Iter<T>> {
        let dataset = self.clone();
        let mut replay = ReplayFilter::default();
        let mut retries = Retries::default();
        let mut attempt = None;
        let mut resume = move |replay: &mut ReplayFilter| {
            let mut batches = match attempt.take() {
                Some(batches) => batches,
                None => Batches::start(&dataset)?,
            };
            let block = batches.next_block(most, replay)?;
            attempt = Some(batches);
            Ok(block)
        };
        let mut next_block = move || loop {
            let block = resume(&mut replay);
            match block {
                Err(error) => retries.allow(error)?,
                block => return block,
            }
            replay.restart();
        };
        let block = next_block()?.unwrap_or_default();
        Ok(Iter { next_block: Some(Box::new(next_block)), block, decode })
    }

    pub fn take<T>(&self, count: usize, decode: Decode<T>) -> Result<Vec<T>> {
        let mut records = Vec::new();
        if count == 0 {
            return Ok(records);
        }
        let limit = self.ctx.runtime.result_limit;
        let mut iter = self.iter(count as u64, decode)?;
        let mut size = 0;
        while records.len() < count
            && let Some((record, encoded)) = iter.try_next()?
        {
            size += weight::<T>(encoded);
            // One record of any size is no more than `iter` gives.
            if size > limit && !records.is_empty() {
                return Err(JobError::ResultTooLarge { limit }.into());
            }
            records.push(record);
        }
        Ok(records)
    }

    pub fn collect<T>(&self, decode: Decode<T>) -> Result<Vec<T>> {
        self.check_action()?;
        let limit = self.ctx.runtime.result_limit;
        self.run(|job| {
            let pipeline = self.prepare(job, Reads::Once)?;
            let stage = OrderedWriter::stage(job, "collect", &pipeline.properties);
            let (count, size) = (AtomicU64::new(0), AtomicU64::new(0));
            let run = gather(&stage, &pipeline, u64::MAX, |encoded| {
                let own = weight::<T>(encoded);
                count.fetch_add(1, Relaxed);
                if size.fetch_add(own, Relaxed) + own > limit {
                    return Err(JobError::ResultTooLarge { limit }.into());
                }
                Ok(())
            })?;
            // The pools give way while the result is made. Once it is returned, it is the caller's own memory.
            let room = size.into_inner().min(job.sizing().admission_limit);
            job.runtime().with_heap(Need::new("the result", room as usize), |_| {
                let mut records = Vec::with_capacity(count.into_inner() as usize);
                let mut reader = RunReader::unreserved(run);
                let next_block = Box::new(move || reader.next_block());
                for record in (Iter { next_block: Some(next_block), block: Bytes::new(), decode }) {
                    records.push(record?);
                }
                Ok(records)
            })
        })
    }
}
