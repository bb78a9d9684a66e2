//! The sorter on its own, for a program that pushes records.

use std::marker::PhantomData;
use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{Key, Record};
use brimful_storage::{Run, RunWriter, Spiller};

use crate::dataset::Dataset;
use crate::exec::{Pipeline, Properties, StepKind, append_frame, check_outside, for_each_frame};
use crate::{Context, Iter};

/// A stable external sort inside a context's budget. Between calls it holds no slot and no grant, so other jobs can
/// run meanwhile.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let mut sorter = brimful::ExternalSorter::<str>::new(&ctx);
/// for word in ["pear", "fig", "kiwi"] {
///     sorter.push(word.len(), word)?;
/// }
/// assert_eq!(sorter.finish()?.collect::<Result<Vec<_>, _>>()?, ["fig", "pear", "kiwi"]);
/// # Ok::<(), brimful::Error>(())
/// ```
pub struct ExternalSorter<T: ?Sized> {
    ctx: Context,
    run: Arc<Run>,
    /// Frames of a key and a record, on their way to the next block.
    block: Vec<u8>,
    /// Where each partition ends in the run. They grow with it, and so stay few.
    ends: Vec<u64>,
    scratch: [Vec<u8>; 2],
    record: PhantomData<fn(&T)>,
}

impl<T: Record + ?Sized> ExternalSorter<T> {
    /// An empty sorter.
    pub fn new(ctx: &Context) -> Self {
        Self {
            ctx: ctx.clone(),
            run: Run::new(&ctx.runtime.disk),
            block: Vec::new(),
            ends: Vec::new(),
            scratch: Default::default(),
            record: PhantomData,
        }
    }

    /// Adds a record. All keys must be of one type.
    pub fn push(&mut self, key: impl Key, record: &T) -> Result<()> {
        let [a, b] = &mut self.scratch;
        let filled = self.block.len();
        append_frame(&mut self.block, key.key_bytes(a), record.encode(b)?);
        if self.block.len() > RunWriter::capacity(self.ctx.sizing().page) { self.store(filled) } else { Ok(()) }
    }

    /// Moves the first `len` bytes of frames to the run.
    fn store(&mut self, len: usize) -> Result<()> {
        const PARTITION: u64 = 4 << 20;
        if len == 0 {
            return Ok(());
        }
        check_outside()?;
        self.ctx.runtime.spiller()?.append(&self.run, &self.block[..len])?;
        self.block.drain(..len);
        let end = self.run.end();
        if end - self.ends.last().unwrap_or(&0) >= PARTITION.max(end / 256) {
            self.ends.push(end);
        }
        Ok(())
    }

    /// Sorts, on all slots, and gives the records in order.
    pub fn finish(mut self) -> Result<Iter<T::Owned>> {
        self.store(self.block.len())?;
        let run = self.run.clone();
        let bounds: Arc<[u64]> = [&[0], &self.ends[..], &[run.end()]].concat().into();
        let pushed =
            Dataset::<[u8], [u8]>::new(&self.ctx, "pushed", StepKind::Source(run.end()), &[], move |job, _| {
                let (run, bounds) = (run.clone(), bounds.clone());
                let need = Spiller::need(job.sizing());
                let properties = Properties::chosen("pushed", bounds.len() as u32 - 1, &[need]);
                Ok(Pipeline::new(properties, move |task, part, sink| {
                    let mut reader = task.spiller()?.reader(run.clone(), bounds[part.index as usize]);
                    while reader.position() < bounds[part.index as usize + 1] {
                        for_each_frame(&reader.next_block()?.unwrap_or_default(), sink)?;
                    }
                    Ok(true)
                }))
            });
        let sorted = pushed.sort_with("sort", None, |key, _, order| {
            order.push(key);
            Ok(())
        });
        sorted.iter(u64::MAX, |_, record| T::decode_owned(record))
    }
}
