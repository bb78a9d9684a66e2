//! The table of a broadcast join: a small side held whole, so that the other side need not be shuffled.

use brimful_memory::{Need, Page, Result, TaskMemory};

use crate::short;
use crate::{GroupedKey, JoinRule, KeyRange, Runs, frame};

/// The frames of a shuffle in one page, and an open-addressing index of where each group starts.
pub struct Lookup {
    frames: Page,
    len: usize,
    slots: Page,
    hasher: ahash::RandomState,
}

const FREE: u32 = u32::MAX;

impl Lookup {
    fn page_sizes(runs: &Runs) -> [usize; 2] {
        [runs.bytes() as usize, (2 * runs.records() as usize).next_power_of_two().max(1 << 14) * size_of::<u32>()]
    }

    /// What the table reserves; building it takes [`Runs::need`] as well. It depends on the data alone, and so does
    /// the choice of a join.
    pub fn need(runs: &Runs) -> Need {
        /// The largest page of any operating system.
        const ROUNDING: usize = 64 << 10;
        let pages = Self::page_sizes(runs).map(|len| len.max(1).next_multiple_of(ROUNDING));
        Need::new("broadcast join", pages.iter().sum())
    }

    /// Reads all of `runs`, whose keys are [`GroupedKey`]s and which must be under 4 GiB.
    pub fn new(task: &TaskMemory, runs: &Runs) -> Result<Self> {
        let memory = task.reserve(Self::need(runs))?;
        let [frames, slots] = Self::page_sizes(runs).map(|len| memory.page(len));
        let mut table = Self { frames: frames?, len: 0, slots: slots?, hasher: Default::default() };
        table.slots.fill(u8::MAX);
        runs.open(task, &KeyRange::default())?.try_for_each(|key, value| {
            let key = GroupedKey::of(key).key;
            let start = table.len;
            table.len += frame::len(key.len(), value.len());
            frame::write(&mut table.frames[start..table.len], key, value);
            let (slot, found) = table.find(key);
            bytemuck::cast_slice_mut(&mut table.slots)[slot] = found.min(start as u32);
            Ok(())
        })?;
        Ok(table)
    }

    /// The slot for `key`, and its content.
    #[inline]
    fn find(&self, key: &[u8]) -> (usize, u32) {
        let slots: &[u32] = bytemuck::cast_slice(&self.slots);
        let mut slot = self.hasher.hash_one(key) as usize;
        loop {
            slot &= slots.len() - 1;
            if slots[slot] == FREE || short::equal(frame::read(&self.frames[slots[slot] as usize..]).0, key) {
                return (slot, slots[slot]);
            }
            slot += 1;
        }
    }

    /// Lends the values that a probing row with `key` is joined with. The rule must not ask for lone held rows.
    #[inline]
    pub fn probe(&self, rule: JoinRule, key: &[u8], mut emit: impl FnMut(Option<&[u8]>) -> Result<()>) -> Result<()> {
        let mut rest = match self.find(key).1 {
            FREE => return if rule.lone_probe { emit(None) } else { Ok(()) },
            start => &self.frames[start as usize..self.len],
        };
        for _ in 0..rule.matches {
            let Some((_, held)) = frame::take(&mut rest).filter(|(next, _)| short::equal(next, key)) else { break };
            emit(Some(held))?;
        }
        Ok(())
    }
}
