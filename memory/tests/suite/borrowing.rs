use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use brimful_memory::PageKind::{OffHeap, OnHeap};
use brimful_memory::*;

use crate::{Holder, manager_with, regions, task};

struct Content;

impl Evict for Content {
    fn evict(&self) {}
}

struct Pools {
    manager: Arc<MemoryManager>,
    kind: PageKind,
    task: Holder,
    blocks: Vec<BlockId>,
    evicted: Arc<AtomicU64>,
}

impl Pools {
    fn new(storage: u64) -> Self {
        Self::of(regions(1000, storage), Regions::default(), OnHeap)
    }

    fn of(on_heap: Regions, off_heap: Regions, kind: PageKind) -> Self {
        let (evicted, mut events) = (Arc::new(AtomicU64::new(0)), Events::default());
        let listener = evicted.clone();
        events.listen(move |event| {
            if let MemoryEvent::Evicted { bytes, .. } = event {
                listener.fetch_add(*bytes, Relaxed);
            }
        });
        let manager = manager_with(on_heap, off_heap, events);
        Self { task: task(&manager, kind), manager, kind, blocks: Vec::new(), evicted }
    }

    fn exec(&mut self, bytes: u64) -> u64 {
        self.task.grow_up_to(bytes).unwrap()
    }

    fn block(&mut self, dataset: u64, bytes: u64, content: Arc<dyn Evict>) -> Option<BlockId> {
        let id = BlockId { dataset, partition: self.blocks.len() as u64 };
        let mut grant = StorageGrant::new(&self.manager, id, self.kind);
        grant.try_grow(bytes).then(|| grant.into_block(bytes, content))?;
        self.blocks.push(id);
        Some(id)
    }

    /// Asks at once, and keeps it as blocks of one byte, so that exactly what is asked for can be evicted.
    fn store(&mut self, bytes: u64) -> bool {
        let dataset = 100 + self.blocks.len() as u64;
        StorageGrant::new(&self.manager, BlockId { dataset, partition: 0 }, self.kind).try_grow(bytes)
            && (0..bytes).all(|_| self.block(dataset, 1, Arc::new(Content)).is_some())
    }

    fn release_storage(&mut self, bytes: u64) {
        let left = self.manager.usage().storage.saturating_sub(bytes);
        self.blocks
            .iter()
            .rev()
            .take_while(|_| self.manager.usage().storage > left)
            .for_each(|&id| self.manager.remove_block(id));
    }

    /// Execution, storage, and what was evicted since the last look.
    fn state(&self) -> (u64, u64, u64) {
        let usage = self.manager.usage();
        (usage.execution, usage.storage, self.evicted.swap(0, Relaxed))
    }

    fn unmanaged(&self, kind: PageKind, bytes: u64) {
        let unmanaged = Unmanaged::default();
        unmanaged.register("host", kind, move || Some(bytes));
        unmanaged.poll(&self.manager, 0).unwrap();
    }
}

#[test]
fn execution_alone_fills_the_pool() {
    let mut p = Pools::new(500);
    assert_eq!([10, 100, 1000, 1].map(|bytes| p.exec(bytes)), [10, 100, 890, 0]);
    p.task.shrink(800);
    assert_eq!((p.exec(1), p.state()), (1, (201, 0, 0)));
    p.task.shrink(1000);
    assert_eq!(p.state(), (0, 0, 0));
}

#[test]
fn storage_alone_fills_the_pool() {
    let mut p = Pools::new(500);
    assert_eq!(([10, 100, 1001].map(|bytes| p.store(bytes)), p.state()), ([true, true, false], (0, 110, 0)));
    assert_eq!((p.store(1000), p.state()), (true, (0, 1000, 110)));
    assert_eq!((p.store(1), p.state()), (true, (0, 1000, 1)));
    p.release_storage(800);
    assert_eq!((p.store(1), p.state()), (true, (0, 201, 0)));
    p.release_storage(1000);
    assert!(p.store(1));
    p.release_storage(100);
    assert_eq!(p.state(), (0, 0, 0));
}

#[test]
fn execution_evicts_down_to_the_storage_region() {
    let mut p = Pools::new(500);
    assert_eq!((p.store(750), p.exec(100), p.state()), (true, 100, (100, 750, 0)));
    assert_eq!((p.exec(200), p.state()), (200, (300, 700, 50)));
    p.release_storage(1000);
    assert_eq!((p.store(400), p.exec(400), p.state()), (true, 300, (600, 400, 0)));

    let mut p = Pools::new(500);
    assert_eq!((p.store(700), p.exec(500), p.state()), (true, 500, (500, 500, 200)));
}

#[test]
fn storage_never_takes_from_execution() {
    let mut p = Pools::new(500);
    assert_eq!((p.exec(800), p.store(100), p.store(250), p.state()), (800, true, false, (800, 100, 0)));
    p.task.shrink(800);
    p.release_storage(100);
    assert_eq!((p.exec(200), p.store(750), p.store(850), p.state()), (200, true, false, (200, 750, 0)));
}

#[test]
fn a_share_counts_what_could_be_evicted() {
    let mut p = Pools::new(0);
    let mut other = task(&p.manager, OnHeap);
    assert_eq!((p.exec(100), other.grow_up_to(100).unwrap(), p.store(800)), (100, 100, true));
    assert_eq!((p.exec(100), p.state()), (100, (300, 700, 100)));
}

#[test]
fn a_failing_eviction_leaves_the_pools_whole() {
    struct Fails;
    impl Evict for Fails {
        fn evict(&self) {
            std::panic::resume_unwind(Box::new(()));
        }
    }
    let mut p = Pools::new(0);
    p.block(1, 400, Arc::new(Fails)).unwrap();
    assert!(std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| p.exec(1000))).is_err());
    p.task = task(&p.manager, OnHeap);
    assert_eq!((p.exec(2000), p.state()), (1000, (1000, 0, 0)));
}

#[test]
fn off_heap_storage_borrows_in_its_own_pools() {
    let mut p = Pools::of(regions(1000, 500), regions(1000, 500), OffHeap);
    assert_eq!((p.exec(400), p.store(700), p.state()), (400, false, (400, 0, 0)));
    assert_eq!((p.store(100), p.store(450), p.state()), (true, true, (400, 550, 0)));
    assert_eq!((p.store(100), p.state()), (true, (400, 600, 50)));
}

#[test]
fn unmanaged_memory_shrinks_grants_of_its_own_kind() {
    let pools = |kind| Pools::of(regions(1000, 500), regions(1500, 750), kind);
    for (asking, holding, held, asked, granted) in [
        (OnHeap, OffHeap, 200, 1000, 1000),
        (OnHeap, OnHeap, 200, 900, 800),
        (OffHeap, OffHeap, 300, 1400, 1200),
        (OnHeap, OffHeap, 500, 600, 600),
        // Spark waits for ever here, since its floor takes no notice of unmanaged memory.
        (OnHeap, OnHeap, 900, 300, 100),
    ] {
        let mut p = pools(asking);
        p.unmanaged(holding, held);
        assert_eq!(p.exec(asked), granted);
    }
    for (kind, held, refused, stored) in [(OnHeap, 300, 800, 600), (OffHeap, 500, 1100, 900)] {
        let mut p = pools(kind);
        p.unmanaged(kind, held);
        assert_eq!((p.store(refused), p.store(stored)), (false, true));
    }
}

#[test]
fn blocks_make_way_for_unmanaged_memory() {
    let mut p = Pools::new(500);
    p.unmanaged(OnHeap, 300);
    assert_eq!((0..10).filter_map(|_| p.block(1, 100, Arc::new(Content))).count(), 7);
    assert_eq!((p.exec(200), p.state()), (200, (200, 500, 200)));
}

#[test]
fn unmanaged_memory_counts_once_polled_and_until_unregistered() {
    let (mut p, unmanaged) = (Pools::new(500), Unmanaged::default());
    let (a, b) = (Arc::new(AtomicU64::new(100)), Arc::new(AtomicU64::new(200)));
    let register = || {
        for (name, size) in [("a", a.clone()), ("b", b.clone())] {
            unmanaged.register(name, OnHeap, move || Some(size.load(Relaxed)).filter(|&size| size > 0));
        }
    };
    register();
    assert_eq!(p.exec(1000), 1000);
    let total = || unmanaged.poll(&p.manager, 0).unwrap();
    assert_eq!(
        [total(), (unmanaged.unregister("a"), total()).1, (unmanaged.unregister("b"), total()).1],
        [300, 200, 0]
    );
    register();
    assert_eq!([total(), (a.store(0, Relaxed), total()).1, (b.store(0, Relaxed), total()).1], [300, 200, 0]);
}

#[test]
fn the_last_victim_may_take_the_cache_below_its_region() {
    let mut p = Pools::new(500);
    (0..2).for_each(|_| _ = p.block(1, 300, Arc::new(Content)));
    assert_eq!((p.exec(500), p.state()), (500, (500, 300, 300)));
}

#[test]
fn eviction_is_all_or_nothing() {
    for (asked, state) in [(500, (200, 800, 0)), (300, (300, 700, 100))] {
        let mut p = Pools::new(500);
        p.block(1, 100, Arc::new(Content));
        let _pin = p.block(1, 700, Arc::new(Content)).and_then(|id| p.manager.pin(id));
        assert_eq!((p.exec(asked), p.state()), (state.0, state));
    }
}

#[test]
fn eviction_comes_before_the_cap() {
    let mut p = Pools::new(500);
    let mut other = task(&p.manager, OnHeap);
    assert_eq!((p.exec(250), other.grow_up_to(50).unwrap()), (250, 50));
    (0..7).for_each(|_| _ = p.block(1, 100, Arc::new(Content)));
    assert_eq!((p.exec(200), p.state()), (0, (300, 500, 200)));
}

#[test]
fn a_dataset_is_safe_from_its_own_blocks_and_not_from_execution() {
    let mut p = Pools::new(500);
    (0..10).for_each(|_| _ = p.block(1, 100, Arc::new(Content)));
    assert_eq!((p.block(1, 100, Arc::new(Content)), p.state()), (None, (0, 1000, 0)));
    assert_eq!((p.exec(100), p.state()), (100, (100, 900, 100)));
    assert!(p.manager.pin(p.blocks[0]).is_none() && p.manager.pin(p.blocks[1]).is_some());
}

#[test]
fn unroll_grants_add_up_and_go_with_their_holder() {
    let p = Pools::of(regions(12_000, 6000), Regions::default(), OnHeap);
    let mut grant = StorageGrant::new(&p.manager, BlockId { dataset: 1, partition: 0 }, OnHeap);
    assert_eq!(
        [100, 200, 500, 1_000_000, 4200, 20_000].map(|bytes| grant.try_unroll(bytes)),
        [true, true, true, false, true, false]
    );
    assert_eq!(p.state(), (0, 5000, 0));
    drop(grant);
    assert_eq!(p.state(), (0, 0, 0));
}
