//! What Spark's own suites assert of its memory manager, and the layouts that Spark computes.

mod borrowing;
mod fairness;
mod layouts;
mod reservations;
mod spilling;

use std::sync::Arc;

use brimful_memory::*;

fn manager_with(pools: Regions, off_heap: Regions, events: Events<MemoryEvent>) -> Arc<MemoryManager> {
    let layout = Layout { pools, off_heap, page_kind: PageKind::OnHeap, ..Layout::from_budget(16 << 20).unwrap() };
    MemoryManager::new(layout, 1, events)
}

fn regions(unified: u64, storage: u64) -> Regions {
    Regions { unified, storage }
}

/// A reservation with all that it has been granted, as one of Spark's consumers has.
struct Holder {
    held: Grant,
    reservation: Reservation,
}

impl Holder {
    fn new(reservation: Reservation) -> Self {
        Self { held: reservation.grant(0).unwrap(), reservation }
    }

    fn grow_up_to(&mut self, bytes: u64) -> Result<u64> {
        let grant = self.reservation.grant_up_to(bytes as usize)?;
        let granted = grant.bytes();
        self.held.merge(grant);
        Ok(granted as u64)
    }

    fn shrink(&mut self, bytes: u64) {
        drop(self.held.split(bytes as usize));
    }

    fn bytes(&self) -> u64 {
        self.reservation.bytes() as u64
    }
}

fn task(manager: &Arc<MemoryManager>, kind: PageKind) -> Holder {
    Holder::new(
        TaskMemory::without_admission(manager, Cancel::default()).reserve_in(Need::new("test", 0), kind).unwrap(),
    )
}
