//! A manager with a disk, and the sort and the aggregation that the benchmarks time.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Duration;

use brimful_memory::{Cancel, Events, Layout, MemoryEvent, MemoryManager, Need, PageKind, Policy, Result, TaskMemory};
use brimful_operators::{Aggregate, HashAggregate, KeyRange, Shuffle, Sorter, merge_states};
use brimful_storage::Disk;
use criterion::Criterion;

pub const RECORDS: u64 = 1_000_000;

pub fn quick() -> Criterion {
    let second = Duration::from_secs(1);
    Criterion::default().sample_size(10).warm_up_time(second).measurement_time(3 * second).configure_from_args()
}

/// Eight-byte keys, drawn from this many.
pub fn keys(distinct: u64) -> Vec<[u8; 8]> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..RECORDS).map(|_| random.u64(..distinct).wrapping_mul(0x9E37_79B9_7F4A_7C15).to_be_bytes()).collect()
}

struct Sum;

impl Aggregate<u64> for Sum {
    fn start(&self, value: &u64, state: &mut Vec<u8>) -> Result<()> {
        state.extend(value.to_le_bytes());
        Ok(())
    }

    fn merge(&self, state: &mut [u8], other: &[u8], _: &mut Vec<u8>) -> Result<usize> {
        let number = |bytes: &[u8]| bytes.try_into().map_or(0, u64::from_le_bytes);
        let sum = number(state) + number(other);
        state.copy_from_slice(&sum.to_le_bytes());
        Ok(state.len())
    }
}

pub struct Rig {
    pub manager: Arc<MemoryManager>,
    pub disk: Arc<Disk>,
}

impl Rig {
    pub fn new(budget_mib: u64, kind: PageKind, events: Events<MemoryEvent>) -> Result<Self> {
        let manager =
            MemoryManager::new(Layout::from_budget_with(budget_mib << 20, kind, Policy::Unified, 0.5)?, 1, events);
        Ok(Self { disk: Disk::new(&manager, std::env::temp_dir(), Default::default()), manager })
    }

    pub fn task(&self) -> Result<TaskMemory> {
        let sorter: usize = Sorter::needs(self.manager.sizing()).iter().map(|need| need.bytes).sum();
        TaskMemory::admit(&self.manager, Need::new("benchmark", (2 * sorter).max(4 << 20)), Cancel::default())
    }

    /// Sorts the keys, each with a value of 24 bytes, and reads them back.
    pub fn sort(&self, keys: &[[u8; 8]]) -> Result<()> {
        let (task, shuffle) = (self.task()?, Shuffle::new(&self.disk, None));
        let sorter = Sorter::new(&task, &shuffle)?;
        keys.iter().try_for_each(|key| sorter.borrow_mut().insert(key, &[0; 24]))?;
        sorter.borrow_mut().finish()?;
        drop(sorter);
        shuffle.finish().open(&task, &KeyRange::default())?.try_for_each(|key, value| {
            black_box((key[0], value[0]));
            Ok(())
        })
    }

    /// Sums a number for each key, and reads the sums.
    pub fn aggregate(&self, keys: &[[u8; 8]]) -> Result<()> {
        let (task, shuffle) = (self.task()?, Shuffle::new(&self.disk, None));
        let table = HashAggregate::new(&task, &shuffle, &Arc::new(Sum))?;
        keys.iter().try_for_each(|key| table.borrow_mut().insert(key, &1))?;
        table.borrow_mut().finish()?;
        drop(table);
        merge_states(&task, &Sum, shuffle.finish().open(&task, &KeyRange::default())?, false, |key, sum| {
            black_box((key[0], sum[0]));
            Ok(())
        })
    }
}
