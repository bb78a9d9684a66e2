//! What Spark's own suites assert of its memory manager, and the layouts that Spark computes.

mod borrowing;
mod fairness;
mod layouts;
mod spilling;

use std::sync::Arc;

use brimful_memory::*;

fn manager_with(pools: Regions, off_heap: Regions, events: Events) -> Arc<MemoryManager> {
    let layout = Layout { pools, off_heap, page_kind: PageKind::OnHeap, ..Layout::from_budget(16 << 20).unwrap() };
    MemoryManager::new(layout, 1, events)
}

fn regions(unified: u64, storage: u64) -> Regions {
    Regions { unified, storage }
}

fn task(manager: &Arc<MemoryManager>, kind: PageKind) -> Reservation {
    TaskMemory::without_admission(manager, Cancel::default()).reserve_in("test", kind)
}
