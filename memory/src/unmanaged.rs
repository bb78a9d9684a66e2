//! Memory that the host program holds outside the pools.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::{MemoryEvent, MemoryManager, PageKind, Result};

type Probe = Arc<dyn Fn() -> Option<u64> + Send + Sync>;

/// The host's holders of memory, by name. Their reports take effect when they are polled.
#[derive(Default)]
pub struct Unmanaged {
    probes: Mutex<BTreeMap<String, (PageKind, Probe)>>,
    /// What the last poll found, for each pair of pools.
    totals: Mutex<[u64; 2]>,
}

impl Unmanaged {
    /// Adds or replaces a holder. `probe` reports its bytes, or `None` to unregister; a panic counts as 0.
    pub fn register(&self, name: &str, kind: PageKind, probe: impl Fn() -> Option<u64> + Send + Sync + 'static) {
        self.probes.lock().insert(name.into(), (kind, Arc::new(probe)));
    }

    /// Removes a holder.
    pub fn unregister(&self, name: &str) {
        self.probes.lock().remove(name);
    }

    /// Asks every holder, and has `manager` give way to their total, which it returns: later grants shrink, cached
    /// blocks that no longer fit are evicted, and idle and reclaimable pages are freed. It gives way to
    /// `other` bytes as well.
    pub fn poll(&self, manager: &MemoryManager, other: u64) -> Result<u64> {
        let layout = manager.layout();
        let mut totals = [0u64; 2];
        let probes = self.probes.lock().clone();
        for (name, (kind, probe)) in probes {
            match catch_unwind(AssertUnwindSafe(|| probe())).unwrap_or(Some(0)) {
                Some(bytes) => totals[layout.pool_index(kind)] += bytes.min(layout.budget),
                None => self.unregister(&name),
            }
        }
        let declared = totals[0] + totals[1];
        totals[layout.pool_index(layout.page_kind)] += other;
        if std::mem::replace(&mut *self.totals.lock(), totals) == [0, 0] && totals == [0, 0] {
            return Ok(0);
        }
        manager.update(|state| {
            for (pools, total) in state.pools.iter_mut().zip(totals) {
                pools.unmanaged = total;
                pools.give_way_to_unmanaged();
            }
        });
        manager.events().emit(MemoryEvent::Unmanaged { bytes: totals[0] + totals[1] });
        manager.pages().set_unmanaged(totals[0] + totals[1])?;
        Ok(declared)
    }
}
