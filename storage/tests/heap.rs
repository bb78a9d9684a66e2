//! The heap that bookkeeping takes. It is a program of its own, so that no other test allocates meanwhile.

use std::alloc::System;

use brimful_memory::{Events, Layout, MemoryManager};
use brimful_storage::{Disk, Spiller};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

#[test]
fn a_run_on_disk_keeps_nothing_for_each_block() {
    let manager = MemoryManager::new(Layout::from_budget(32 << 20).unwrap(), 1, Events::default());
    let (disk, bytes) = (Disk::new(&manager, std::env::temp_dir(), Default::default()), vec![7; 16 << 20]);
    let spill = |_| {
        let mut writer = Spiller::alone(&disk).unwrap().writer();
        writer.write(&bytes).unwrap();
        writer.finish().inspect(|run| run.move_to_disk().unwrap()).unwrap()
    };
    // The first fills the pool's list of idle pages.
    let _first = spill(0);
    let region = Region::new(ALLOCATOR);
    let runs = Vec::from_iter((0..8).map(spill));
    let held = region.change().bytes_allocated.saturating_sub(region.change().bytes_deallocated);
    assert!(held < 1024 * runs.len(), "{held} bytes");
}
