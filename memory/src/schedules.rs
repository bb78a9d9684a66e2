//! Waiting and waking under many thread schedules. In unit tests the manager's lock is shuttle's, which fails the
//! test on any schedule that deadlocks.

use std::sync::Arc;

use shuttle::thread;

use crate::{BlockId, Cancel, ErrorKind, Events, Evict, Layout, MemoryManager, PageKind, Regions, StorageGrant};
use crate::{Need, Reservation, TaskMemory, Usage};

fn manager() -> Arc<MemoryManager> {
    let layout = Layout { pools: Regions { unified: 1000, storage: 500 }, ..Layout::from_budget(16 << 20).unwrap() };
    MemoryManager::new(layout, 4, Events::default())
}

fn explore(scenario: fn()) {
    shuttle::Runner::new(shuttle::scheduler::RandomScheduler::new_from_seed(1, 2000), Default::default()).run(scenario);
}

fn in_parallel(manager: &Arc<MemoryManager>, threads: usize, body: fn(&Arc<MemoryManager>)) {
    let spawn = |manager: Arc<MemoryManager>| thread::spawn(move || body(&manager));
    let threads: Vec<_> = (0..threads).map(|_| spawn(manager.clone())).collect();
    threads.into_iter().for_each(|thread| thread.join().unwrap());
}

fn admitted(manager: &Arc<MemoryManager>, bytes: usize) -> crate::Result<Reservation> {
    Reservation::alone(manager, Need::new("a", bytes), Cancel::default())
}

fn unadmitted(manager: &Arc<MemoryManager>, cancel: Cancel) -> Reservation {
    TaskMemory::without_admission(manager, cancel).reserve(Need::new("a", 0)).unwrap()
}

struct Nothing;

impl Evict for Nothing {
    fn evict(&self) {}
}

#[test]
fn a_task_is_never_sent_away_with_less_than_its_floor() {
    explore(|| {
        let manager = manager();
        in_parallel(&manager, 3, |manager| {
            let reservation = unadmitted(manager, Cancel::default());
            let grant = reservation.grant_up_to(1000).unwrap();
            assert!(grant.bytes() >= 1000 / 6);
            assert!(manager.usage().execution <= 1000);
        });
        assert_eq!(manager.usage(), Usage::default());
    });
}

#[test]
fn every_admitted_task_gets_its_minimum_beside_greedy_ones() {
    explore(|| {
        let manager = manager();
        in_parallel(&manager, 4, |manager| {
            let reservation = admitted(manager, 150).unwrap();
            for _ in 0..2 {
                let _least = reservation.try_grant(150).unwrap().unwrap();
                let _more = reservation.grant_up_to(1000).unwrap();
            }
        });
        assert_eq!(manager.usage(), Usage::default());
    });
}

#[test]
fn the_oversize_allowance_passes_from_task_to_task() {
    explore(|| {
        let manager = manager();
        in_parallel(&manager, 3, |manager| {
            let reservation = admitted(manager, 100).unwrap();
            let _record = reservation.grant(600).unwrap();
            assert!(manager.usage().execution <= 900);
        });
        assert_eq!(manager.usage(), Usage::default());
    });
}

#[test]
fn a_demand_that_nobody_can_meet_fails_instead_of_hanging() {
    explore(|| {
        in_parallel(&manager(), 3, |manager| {
            let reservation = admitted(manager, 100).unwrap();
            let error = reservation.grant(950).err().unwrap();
            assert!(matches!(error.kind(), ErrorKind::BudgetTooSmall));
        });
    });
}

#[test]
fn unpinning_a_block_wakes_a_task_that_needs_its_memory() {
    explore(|| {
        let manager = manager();
        let running = admitted(&manager, 100).unwrap();
        let block = BlockId { dataset: 0, partition: 0 };
        let mut grant = StorageGrant::new(&manager, block, PageKind::OffHeap);
        assert!(grant.try_grow(900));
        grant.into_block(900, Arc::new(Nothing));
        let pin = manager.pin(block);
        let shared = manager.clone();
        let waiter = thread::spawn(move || admitted(&shared, 200).is_ok());
        drop(pin);
        assert!(waiter.join().unwrap());
        drop(running);
    });
}

#[test]
fn cancelling_ends_a_wait() {
    explore(|| {
        let manager = manager();
        let hog = unadmitted(&manager, Cancel::default());
        let _all = hog.try_grant(1000).unwrap().unwrap();
        let cancel = Cancel::default();
        let (shared, flag) = (manager.clone(), cancel.clone());
        let waiter = thread::spawn(move || unadmitted(&shared, flag).try_grant(100).map(drop));
        manager.cancel(&cancel);
        assert!(matches!(waiter.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled));
    });
}
