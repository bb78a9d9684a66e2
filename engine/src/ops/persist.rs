//! The cache, as a step: a partition is read from its block, or computed and unrolled into one as it flows by.

use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use brimful_memory::{ErrorKind, Result, Sizing};
use brimful_operators::{Record, frame};
use brimful_storage::{Cache, CachedRun, Spiller, StorageLevel};
use parking_lot::Mutex;

use crate::dataset::{Dataset, Partitioning};
use crate::event::Event;
use crate::exec::{Encoder, Partition, Pipeline, Reads, Sink, Split, StepKind, Task};

/// The number of a piece of a bundle, and how many records it has.
type Piece = (u32, u64);

/// The blocks of a prepared dataset. It keeps its parent's pipeline, and so the shuffles that a lost block is made from.
struct Blocks<K: ?Sized, V: ?Sized> {
    parent: Pipeline<K, V>,
    /// `None` once the dataset is unpersisted.
    cache: Mutex<Option<Arc<Cache>>>,
    /// The partitions that have been begun, with whether a task is unrolling one now.
    begun: Mutex<BTreeMap<Partition, bool>>,
    /// For each block of a bundle, the pieces that have records in it.
    pieces: Mutex<BTreeMap<Partition, Arc<[Piece]>>>,
    /// Lowered when a block is damaged, so that the next job prepares the dataset afresh.
    is_sound: Arc<AtomicBool>,
}

impl<K: Record + ?Sized, V: Record + ?Sized> Dataset<K, V> {
    pub fn persist(&self, level: StorageLevel) -> Self {
        let prepared = Arc::new(AtomicBool::new(false));
        let wanted = Arc::new(AtomicBool::new(true));
        let state = Arc::new(Mutex::new(None::<Arc<Blocks<K, V>>>));
        let (shared, is_sound, is_wanted) = (state.clone(), prepared.clone(), wanted.clone());
        let mut dataset = self.derive("persist", StepKind::Persist(prepared.clone()), move |parent, job, reads| {
            let mut state = shared.lock();
            if !is_wanted.load(Relaxed) || !job.deployment.keeps_blocks() {
                return parent.prepare(job, reads);
            }
            if let Some(blocks) = state.as_ref().filter(|_| is_sound.load(Relaxed)) {
                return Ok(Blocks::pipeline(blocks.clone(), job.sizing()));
            }
            *state = None;
            let parent = parent.prepare(job, Reads::Often)?.bundled();
            let level = if level == StorageLevel::MemoryOnly && !parent.properties.repeatable {
                StorageLevel::MemoryAndDisk
            } else {
                level
            };
            let cache = Mutex::new(Some(Arc::new(Cache::new(&job.runtime().disk, job.runtime().next_step(), level))));
            let (begun, pieces) = Default::default();
            let blocks = state.insert(Arc::new(Blocks { parent, cache, begun, pieces, is_sound: is_sound.clone() }));
            is_sound.store(true, Relaxed);
            Ok(Blocks::pipeline(blocks.clone(), job.sizing()))
        });
        if self.partitioning != Partitioning::Unknown {
            dataset.partitioning = Partitioning::CachedBuckets;
        }
        dataset.unpersist = Some(Arc::new(move || {
            let blocks = {
                let mut state = state.lock();
                wanted.store(false, Relaxed);
                prepared.store(false, Relaxed);
                state.take()
            };
            if let Some(blocks) = blocks {
                *blocks.cache.lock() = None;
            }
        }));
        dataset
    }
}

impl<K: Record + ?Sized, V: Record + ?Sized> Blocks<K, V> {
    fn pipeline(blocks: Arc<Self>, sizing: &Sizing) -> Pipeline<K, V> {
        let mut properties = blocks.parent.properties.then(&[Spiller::need(sizing)]);
        properties.repeatable = true;
        Pipeline::new(properties, move |task, part, sink| {
            blocks.compute(task, part, sink).inspect_err(|error| {
                if error.kind() == ErrorKind::Damaged && blocks.parent.properties.repeatable {
                    blocks.is_sound.store(false, Relaxed);
                }
            })
        })
    }

    fn compute(&self, task: &Task<'_>, part: Partition, sink: Sink<'_, K, V>) -> Result<bool> {
        let Some(cache) = self.cache.lock().clone() else { return self.parent.compute(task, part, sink) };
        let spiller = task.spiller()?;
        let block = cache.id(part.number());
        let earlier = loop {
            let mut begun = self.begun.lock();
            if let Some(cached) = cache.get(part.number()) {
                drop(begun);
                task.runtime.events.emit(Event::CacheHit { block });
                let pieces = self.pieces.lock().get(&part).cloned().unwrap_or_default();
                return read(task, &spiller, cached, &pieces, sink).map(|()| true);
            }
            let earlier = begun.insert(part, true);
            drop(begun);
            match earlier {
                Some(true) if self.parent.properties.repeatable => return self.parent.compute(task, part, sink),
                // Only the task that is unrolling it can get this partition, and it may need our memory.
                Some(true) => {
                    task.memory.spill_all()?;
                    task.memory.check_cancelled()?;
                    std::thread::sleep(Duration::from_millis(1));
                }
                _ => break earlier,
            }
        };
        // The claim ends also in a panic.
        scopeguard::defer! { self.begun.lock().insert(part, false); }
        let found = self.unroll(task, &spiller, &cache, part, sink)?;
        if found {
            task.runtime.events.emit(Event::CacheMiss { block, again: earlier.is_some() });
        }
        Ok(found)
    }

    fn unroll(
        &self,
        task: &Task<'_>,
        spiller: &Spiller,
        cache: &Cache,
        part: Partition,
        sink: Sink<'_, K, V>,
    ) -> Result<bool> {
        let mut unroll = cache.unroll(part.number(), spiller.memory());
        let mut encoder = Encoder::new(&task.memory);
        let mut passed = Ok(());
        let is_bundle = self.parent.properties.segments[part.segment as usize].split == Split::Bundles;
        let mut pieces: Vec<Piece> = Vec::new();
        let found = self.parent.compute(task, part, &mut |key, value| {
            match pieces.last_mut() {
                _ if !is_bundle => {}
                Some((piece, records)) if *piece == task.piece.get() => *records += 1,
                _ => pieces.push((task.piece.get(), 1)),
            }
            if unroll.is_wanted() {
                let (key, value) = encoder.pair(key, value)?;
                if let Some(room) = unroll.append(frame::len(key.len(), value.len()))? {
                    frame::write(room, key, value);
                }
                encoder.forget_large();
            }
            if self.parent.properties.repeatable {
                return sink(key, value);
            }
            // These records will not come again, so the block is finished even if its reader has stopped.
            if passed.is_ok() {
                passed = sink(key, value);
            }
            Ok(())
        })?;
        if found {
            self.pieces.lock().extend(is_bundle.then(|| (part, pieces.into())));
            unroll.finish()?;
        }
        passed.map(|()| found)
    }
}

fn read<K: Record + ?Sized, V: Record + ?Sized>(
    task: &Task<'_>,
    spiller: &Spiller,
    cached: CachedRun,
    pieces: &[Piece],
    sink: Sink<'_, K, V>,
) -> Result<()> {
    let mut reader = spiller.reader(cached.run.clone(), 0);
    let mut pieces = pieces.iter();
    let mut left = 0;
    while let Some(block) = reader.next_block()? {
        let mut rest = &block[..];
        while let Some((key, value)) = frame::take(&mut rest) {
            if left == 0 {
                let &(piece, records) = pieces.next().unwrap_or(&(0, u64::MAX));
                task.piece.set(piece);
                left = records;
            }
            left -= 1;
            sink(K::decode(key)?.borrow(), V::decode(value)?.borrow())?;
        }
    }
    Ok(())
}
