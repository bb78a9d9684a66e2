//! The sorted runs that a stage's tasks write, kept few enough to be merged at once.

use std::cmp::Reverse;
use std::sync::Arc;

use brimful_memory::{Need, Reservation, Result, Sizing, TaskMemory};
use brimful_storage::{Disk, Spiller};
use parking_lot::Mutex;

use crate::overflow::Overflow;
use crate::runs::LargeRecords;
use crate::sorted_run::{SortedRun, SortedWriter};
use crate::{KeyRange, Runs, frame};

/// Each run costs some bookkeeping outside the pools, so writers merge runs when there are more than this.
const MOST_RUNS: usize = 384;
/// The most runs in one merge.
const WIDEST_MERGE: usize = 256;

/// Collects sorted runs. They stay in free memory while there is some, and are the first thing to go to disk.
pub struct Shuffle {
    disk: Arc<Disk>,
    limit: Option<u64>,
    runs: Mutex<Vec<SortedRun>>,
    large: Mutex<Option<LargeRecords>>,
}

impl Shuffle {
    /// An empty shuffle. With a `limit`, only that many of the lowest keys are sure to be kept.
    pub fn new(disk: &Arc<Disk>, limit: Option<u64>) -> Arc<Self> {
        Arc::new(Self { disk: disk.clone(), limit, runs: Mutex::default(), large: Mutex::default() })
    }

    pub(crate) fn limit(&self) -> Option<u64> {
        self.limit
    }

    fn sizing(&self) -> &Sizing {
        self.disk.manager().sizing()
    }

    pub(crate) fn spiller(&self, task: &TaskMemory) -> Result<Spiller> {
        Spiller::new(task, &self.disk)
    }

    /// Adds the run that `fill` writes.
    pub(crate) fn write(&self, spiller: &Spiller, fill: impl FnOnce(&mut SortedWriter) -> Result<()>) -> Result<()> {
        let index_limit = self.sizing().run_index(self.runs.lock().len());
        let mut writer = SortedWriter::new(spiller.writer(), index_limit);
        fill(&mut writer)?;
        let run = writer.finish()?;
        if run.records > 0 {
            self.runs.lock().push(run);
        }
        Ok(())
    }

    /// Adds a record that is not ordinary, whose key is `head` and then `key`. Its stub is a run of its own, so that
    /// only a merge ever has to order one.
    #[cold]
    pub(crate) fn write_large(&self, spiller: &Spiller, head: &[u8], key: &[u8], value: &[u8]) -> Result<()> {
        let sizing = self.sizing();
        let len = frame::len(head.len() + key.len(), value.len());
        if len > sizing.largest_frame() {
            return Err(sizing.too_small("a record, with its key,", len, sizing.largest_frame()));
        }
        spiller.memory().task().allow_record(len)?;
        let new =
            || LargeRecords { overflow: Overflow::new(&self.disk), bytes: 0, longest: 0, blocks: 2 * sizing.page };
        let overflow = self.large.lock().get_or_insert_with(new).overflow.clone();
        let stub = overflow.store(spiller.memory(), head, key, value)?;
        if let Some(large) = &mut *self.large.lock() {
            large.bytes += (len - stub.len()) as u64;
            large.longest = large.longest.max(len);
        }
        self.write(spiller, |writer| writer.copy(&stub))?;
        self.compact(spiller)
    }

    /// Merges some runs if there are too many, as far as the task is granted memory for that.
    pub(crate) fn compact(&self, spiller: &Spiller) -> Result<()> {
        if self.runs.lock().len() <= MOST_RUNS {
            return Ok(());
        }
        let memory = spiller.memory().task().reserve_up_to(Need::new("compaction", self.sizing().compaction()))?;
        let group = self.take_group(memory.minimum(), MOST_RUNS / 2);
        // Even with no grant at all two runs are merged, in the oversize allowance, so that their number stays bounded.
        if group.count() > 1 {
            return self.merge_with(memory, spiller, &group);
        }
        self.runs.lock().extend(group.runs);
        Ok(())
    }

    /// Takes up to `most` of the shortest runs: as many as can be read in `memory`, but two if there are two.
    fn take_group(&self, memory: usize, most: usize) -> Runs {
        let mut runs = self.runs.lock();
        runs.sort_by_key(|sorted| Reverse(sorted.bytes));
        let mut group = Runs { runs: Vec::new(), large: self.large.lock().clone() };
        while group.count() < most
            && let Some(next) = runs.pop()
        {
            group.runs.push(next);
            if group.count() > 2 && group.need().bytes > memory {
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
            let blocks = runs.iter().map(|sorted| sorted.run.largest_block());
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

    /// What [`Shuffle::merge`] reserves.
    pub fn merge_needs(&self, group: &Runs) -> [Need; 2] {
        [group.need(), Spiller::need(self.sizing())]
    }

    /// Adds `group` back as one run.
    pub fn merge(&self, task: &TaskMemory, group: &Runs) -> Result<()> {
        self.merge_with(task.reserve(group.need())?, &self.spiller(task)?, group)
    }

    fn merge_with(&self, memory: Reservation, spiller: &Spiller, group: &Runs) -> Result<()> {
        let mut merge = group.open_frames(memory, &KeyRange::default())?;
        self.write(spiller, |writer| {
            for _ in 0..self.limit.unwrap_or(u64::MAX) {
                let Some(frame) = merge.current_frame() else { break };
                writer.copy(frame)?;
                merge.advance_frame()?;
            }
            Ok(())
        })
    }

    /// Takes all runs, for reading.
    pub fn finish(&self) -> Runs {
        let runs = std::mem::take(&mut *self.runs.lock());
        Runs { runs, large: self.large.lock().take() }
    }
}
