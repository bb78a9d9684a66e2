//! The cache, as a step: a partition is read from its block, or computed and unrolled into one as it flows by.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use brimful_memory::{ErrorKind, Event, Result, Sizing};
use brimful_operators::{Record, frame};
use brimful_storage::{Cache, CachedRun, RunReader, RunWriter, StorageLevel};
use parking_lot::Mutex;

use super::for_each_frame;
use crate::exec::{Dataset, Feed, Part, Reads, Shape, Sink, StepKind, Task};

/// The blocks of a prepared dataset. It keeps its parent's feed, and so the shuffles that a lost block is made from.
struct Blocks<K: ?Sized, V: ?Sized> {
    parent: Feed<K, V>,
    /// `None` once the dataset is unpersisted.
    cache: Mutex<Option<Arc<Cache>>>,
    /// The partitions that have been begun, with whether a task is unrolling one now.
    begun: Mutex<BTreeMap<Part, bool>>,
    /// Lowered when a block is damaged, so that the next job prepares the dataset afresh.
    is_sound: Arc<AtomicBool>,
}

fn block_memory(sizing: &Sizing) -> usize {
    RunWriter::memory(sizing.page, sizing.ordinary_record + frame::OVERHEAD)
}

impl<K: Record + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    pub fn persist(&self, level: StorageLevel) -> Self {
        let (prepared, wanted) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(true)));
        let state = Arc::new(Mutex::new(None::<Arc<Blocks<K, V>>>));
        let (shared, is_sound, is_wanted) = (state.clone(), prepared.clone(), wanted.clone());
        let mut dataset = self.derive("persist", StepKind::Persist(prepared.clone()), move |parent, job, reads| {
            let mut state = shared.lock();
            if !is_wanted.load(Relaxed) || job.ctx.role().is_some() {
                return parent.prepare(job, reads);
            }
            if let Some(blocks) = state.as_ref().filter(|_| is_sound.load(Relaxed)) {
                return Ok(Blocks::feed(blocks.clone(), job.ctx.sizing()));
            }
            *state = None;
            let parent = parent.prepare(job, Reads::Often)?.bundled();
            let level = if level == StorageLevel::MemoryOnly && !parent.shape.repeatable {
                StorageLevel::MemoryAndDisk
            } else {
                level
            };
            let cache = Mutex::new(Some(Arc::new(Cache::new(&job.ctx.0.disk, job.ctx.next_step(), level))));
            let blocks =
                state.insert(Arc::new(Blocks { parent, cache, begun: Mutex::default(), is_sound: is_sound.clone() }));
            is_sound.store(true, Relaxed);
            Ok(Blocks::feed(blocks.clone(), job.ctx.sizing()))
        });
        dataset.unpersist = Some(Arc::new(move || {
            let blocks = {
                let mut state = state.lock();
                wanted.store(false, Relaxed);
                prepared.store(false, Relaxed);
                state.take()
            };
            blocks.iter().for_each(|blocks| *blocks.cache.lock() = None);
        }));
        dataset
    }
}

impl<K: Record + ?Sized, V: Record + ?Sized> Blocks<K, V> {
    fn feed(blocks: Arc<Self>, sizing: &Sizing) -> Feed<K, V> {
        let shape = Shape { repeatable: true, ..blocks.parent.shape.then(block_memory(sizing)) };
        Feed::new(shape, move |task, part, sink| {
            blocks.compute(task, part, sink).inspect_err(|error| {
                if matches!(error.kind(), ErrorKind::Damaged { .. }) && blocks.parent.shape.repeatable {
                    blocks.is_sound.store(false, Relaxed);
                }
            })
        })
    }

    fn compute(&self, task: &Task<'_>, part: Part, sink: Sink<'_, K, V>) -> Result<bool> {
        let Some(cache) = self.cache.lock().clone() else { return self.parent.compute(task, part, sink) };
        let _memory = task.memory.set_aside("cache block", block_memory(task.memory.sizing()))?;
        let block = cache.id(part.number());
        let earlier = loop {
            let mut begun = self.begun.lock();
            if let Some(cached) = cache.get(part.number()) {
                drop(begun);
                task.ctx().emit(Event::CacheHit { block });
                return read(task, cached, sink).map(|()| true);
            }
            let earlier = begun.insert(part, true);
            drop(begun);
            match earlier {
                Some(true) if self.parent.shape.repeatable => return self.parent.compute(task, part, sink),
                // Only the task that is unrolling it can get this partition, and it may need our memory.
                Some(true) => {
                    task.memory.spill_all()?;
                    task.memory.check_cancelled()?;
                    std::thread::sleep(Duration::from_millis(1));
                }
                _ => break earlier,
            }
        };
        let _unrolling = Unrolling { begun: &self.begun, part };
        let found = self.unroll(task, &cache, part, sink)?;
        if found {
            task.ctx().emit(Event::CacheMiss { block, again: earlier.is_some() });
        }
        Ok(found)
    }

    fn unroll(&self, task: &Task<'_>, cache: &Cache, part: Part, sink: Sink<'_, K, V>) -> Result<bool> {
        let (mut unroll, sizing) = (cache.unroll(part.number()), task.memory.sizing());
        let ([a, b], mut passed) = (&mut [Vec::new(), Vec::new()], Ok(()));
        let found = self.parent.compute(task, part, &mut |key, value| {
            if unroll.is_wanted() {
                let (key, value) = (key.encode(a)?, value.encode(b)?);
                let (len, is_large) =
                    (frame::len(key.len(), value.len()), key.len() + value.len() > sizing.ordinary_record);
                if is_large {
                    task.memory.allow_record("cache", RunWriter::memory(sizing.page, len), len)?;
                }
                unroll.append(len)?.into_iter().for_each(|room| frame::write(room, key, value));
                if is_large {
                    unroll.end_block();
                }
            }
            if self.parent.shape.repeatable {
                return sink(key, value);
            }
            // These records will not come again, so the block is finished even if its reader has stopped.
            if passed.is_ok() {
                passed = sink(key, value);
            }
            Ok(())
        })?;
        if found {
            unroll.finish()?;
        }
        passed.map(|()| found)
    }
}

/// Ends a task's claim to unroll a partition, also in a panic.
struct Unrolling<'a> {
    begun: &'a Mutex<BTreeMap<Part, bool>>,
    part: Part,
}

impl Drop for Unrolling<'_> {
    fn drop(&mut self) {
        self.begun.lock().insert(self.part, false);
    }
}

fn read<K: Record + ?Sized, V: Record + ?Sized>(
    task: &Task<'_>,
    cached: CachedRun,
    sink: Sink<'_, K, V>,
) -> Result<()> {
    if cached.run.reader_memory() > block_memory(task.memory.sizing()) {
        task.allow_large("cache", cached.run.reader_memory())?;
    }
    let mut reader = RunReader::new(cached.run.clone());
    while let Some(block) = reader.next_block()? {
        for_each_frame(&block, sink)?;
    }
    Ok(())
}
