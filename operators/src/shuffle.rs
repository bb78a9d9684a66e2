//! The sorted runs that a stage's tasks write, kept few enough to be merged at once.

use std::sync::Arc;

use brimful_memory::{ErrorKind, Reservation, Result, Sizing, TaskMemory};
use brimful_storage::{Disk, RunWriter};
use parking_lot::Mutex;

use crate::sorted_run::{SortedRun, SortedWriter};
use crate::{KeyRange, Merge, frame};

/// Each run costs some bookkeeping outside the pools, so writers merge runs when there are more than this.
const MOST_RUNS: usize = 384;
/// The most runs in one merge.
const WIDEST_MERGE: usize = 256;

/// Collects sorted runs. They stay in free memory while there is some, and are the first thing to go to disk.
pub struct Shuffle {
    disk: Arc<Disk>,
    limit: Option<u64>,
    runs: Mutex<Vec<SortedRun>>,
}

impl Shuffle {
    /// An empty shuffle. With a `limit`, only that many of the lowest keys are sure to be kept.
    pub fn new(disk: &Arc<Disk>, limit: Option<u64>) -> Arc<Self> {
        Arc::new(Self { disk: disk.clone(), limit, runs: Mutex::default() })
    }

    pub(crate) fn limit(&self) -> Option<u64> {
        self.limit
    }

    fn sizing(&self) -> &Sizing {
        self.disk.manager().sizing()
    }

    /// The memory that writing a run of ordinary records takes.
    pub fn writer_memory(sizing: &Sizing) -> usize {
        RunWriter::memory(sizing.page, sizing.ordinary_record + 2 * frame::OVERHEAD)
    }

    /// Adds the run that `fill` writes.
    pub(crate) fn write(&self, fill: impl FnOnce(&mut SortedWriter) -> Result<()>) -> Result<()> {
        // Indexes get shorter as runs get more, so that together they stay near a hundredth of the budget.
        let index_limit = self.disk.manager().layout().budget as usize / 256 / (16 + self.runs.lock().len());
        let mut writer = SortedWriter::new(&self.disk, index_limit.min(1 << 20));
        fill(&mut writer)?;
        let run = writer.finish()?;
        if run.records > 0 {
            self.runs.lock().push(run);
        }
        Ok(())
    }

    /// Adds a run of one frame that is not ordinary, whose key is `head` and then `key`.
    #[cold]
    pub(crate) fn write_oversized<const N: usize>(
        &self,
        memory: &mut Reservation,
        head: [u8; N],
        key: &[u8],
        value: &[u8],
    ) -> Result<()> {
        let len = frame::len(N + key.len(), value.len());
        let layout = self.disk.manager().layout();
        // Two of them must fit in a merge, beside the one being written.
        let largest = (layout.execution_limit() * 3 / 10).min(u32::MAX as u64 / 2);
        if len as u64 > largest {
            return Err(layout.too_small("a record, with its key,", len as u64, largest));
        }
        memory.task().allow_record("shuffle", RunWriter::memory(self.sizing().page, len), len)?;
        self.write(|writer| writer.push(head, key, value))?;
        self.tidy(memory)
    }

    /// Merges some runs if there are too many, as far as `memory` or the oversize allowance can grow for that.
    pub(crate) fn tidy(&self, memory: &mut Reservation) -> Result<()> {
        if self.runs.lock().len() <= MOST_RUNS {
            return Ok(());
        }
        let granted = memory.grow_up_to(self.sizing().admission_limit / self.sizing().slots as u64)?;
        let group = self.take_group(granted as usize, MOST_RUNS / 2);
        let needed = group.merge_memory(self.sizing());
        let room = match needed <= granted as usize {
            false if group.largest_frame() > self.sizing().ordinary_record => {
                memory.task().allow_oversize("shuffle", needed, 0).map(|()| true)
            }
            fits => Ok(fits),
        };
        let merged = match room {
            Ok(true) if group.runs.len() > 1 => self.merge_reserved(memory.task(), &group),
            Err(error) if !matches!(error.kind(), ErrorKind::BudgetTooSmall { .. }) => Err(error),
            _ => {
                self.runs.lock().extend(group.runs);
                Ok(())
            }
        };
        memory.shrink(granted);
        merged
    }

    /// Takes up to `most` of the shortest runs: as many as can be merged in `memory`, but two if there are two.
    fn take_group(&self, memory: usize, most: usize) -> Runs {
        let mut runs = self.runs.lock();
        runs.sort_by_key(|sorted| std::cmp::Reverse(sorted.bytes));
        let mut group = Runs::default();
        while group.runs.len() < most
            && let Some(next) = runs.pop()
        {
            group.runs.push(next);
            if group.runs.len() > 2 && group.merge_memory(self.sizing()) > memory {
                runs.extend(group.runs.pop());
                break;
            }
        }
        group
    }

    /// Takes groups of runs to [`merge`](Self::merge), until none is returned and a reader needs only `memory`.
    pub fn take_merges(&self, memory: usize) -> Vec<Runs> {
        let slots = self.sizing().slots;
        let mut groups: Vec<Runs> = Vec::new();
        loop {
            let runs = self.runs.lock();
            let blocks = runs.iter().map(|sorted| sorted.run.reader_memory());
            let needed = blocks.chain(groups.iter().map(Runs::largest_block)).sum::<usize>();
            let count = runs.len() + groups.len();
            let surplus = needed.saturating_sub(memory).div_ceil(needed / count.max(1) + 1);
            let surplus = surplus.max(count.saturating_sub(WIDEST_MERGE));
            if surplus == 0 || runs.len() < 2 {
                return groups;
            }
            drop(runs);
            let idle_slots = slots - groups.len() % slots;
            groups.push(self.take_group(memory, (surplus.div_ceil(idle_slots) + 1).min(WIDEST_MERGE)));
        }
    }

    /// Adds `group` back as one run. The task must have been admitted for [`Runs::merge_memory`].
    pub fn merge(&self, task: &TaskMemory, group: &Runs) -> Result<()> {
        let _memory = task.set_aside("merge", group.merge_memory(self.sizing()))?;
        self.merge_reserved(task, group)
    }

    fn merge_reserved(&self, task: &TaskMemory, group: &Runs) -> Result<()> {
        let mut merge = Merge::new(task, &group.runs, &KeyRange::default(), None)?;
        self.write(|writer| {
            for _ in 0..self.limit.unwrap_or(u64::MAX) {
                let Some((key, value)) = merge.current() else { break };
                writer.push([], key, value)?;
                merge.advance()?;
            }
            Ok(())
        })
    }

    /// Takes all runs, for reading.
    pub fn finish(&self) -> Runs {
        Runs { runs: std::mem::take(&mut self.runs.lock()) }
    }
}

/// Sorted runs that are read as one. Their memory and disk space are freed on drop.
#[derive(Default)]
pub struct Runs {
    pub(crate) runs: Vec<SortedRun>,
}

impl Runs {
    /// The number of runs.
    pub fn count(&self) -> usize {
        self.runs.len()
    }

    /// The size of all frames.
    pub fn bytes(&self) -> u64 {
        self.runs.iter().map(|sorted| sorted.bytes).sum()
    }

    /// The number of frames.
    pub fn records(&self) -> u64 {
        self.runs.iter().map(|sorted| sorted.records).sum()
    }

    /// The size of the largest frame.
    pub fn largest_frame(&self) -> usize {
        self.runs.iter().map(|sorted| sorted.largest_frame).max().unwrap_or(0)
    }

    fn largest_block(&self) -> usize {
        self.runs.iter().map(|sorted| sorted.run.reader_memory()).max().unwrap_or(0)
    }

    /// What [`Runs::open`] takes from a task's first grant: a block for each run.
    pub fn reader_memory(&self) -> usize {
        self.runs.iter().map(|sorted| sorted.run.reader_memory()).sum()
    }

    /// What merging these into one run takes.
    pub fn merge_memory(&self, sizing: &Sizing) -> usize {
        self.reader_memory() + RunWriter::memory(sizing.page, self.largest_frame())
    }

    /// Starts reading a range of keys.
    pub fn open(&self, task: &TaskMemory, range: &KeyRange) -> Result<Merge> {
        Merge::new(task, &self.runs, range, Some(task.set_aside("merge", self.reader_memory())?))
    }

    /// Frees the blocks that hold only keys below `key`, which nobody will read again.
    pub fn release_below(&self, key: &[u8]) {
        self.runs.iter().for_each(|sorted| sorted.run.release_before(sorted.index.seek(key)));
    }
}
