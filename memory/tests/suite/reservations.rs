use std::sync::Arc;

use brimful_memory::*;

const MIB: usize = 1 << 20;

fn manager() -> Arc<MemoryManager> {
    MemoryManager::new(Layout::from_budget(64 << 20).unwrap(), 1, Events::default())
}

fn reservation(manager: &Arc<MemoryManager>, bytes: usize) -> Reservation {
    Reservation::alone(manager, Need::new("test", bytes), Cancel::default()).unwrap()
}

fn granted_mib(manager: &MemoryManager) -> usize {
    manager.usage().execution as usize / MIB
}

#[test]
fn a_page_pays_for_itself_until_it_is_dropped() {
    let manager = manager();
    let memory = reservation(&manager, MIB);
    let pages = [memory.try_page(MIB), memory.try_page(2 * MIB)].map(|page| page.unwrap().unwrap());
    assert_eq!((granted_mib(&manager), manager.pages().in_use()), (3, 3 * MIB));
    drop(pages);
    assert_eq!((granted_mib(&manager), manager.pages().in_use()), (1, 0));
}

#[test]
fn a_need_that_was_not_admitted_cannot_be_reserved() {
    let memory = reservation(&manager(), MIB);
    let task = memory.task().clone();
    assert_eq!(task.reserve(Need::new("more", 1)).err().map(|error| error.kind()), Some(ErrorKind::BudgetTooSmall));
    drop(memory);
    assert!(task.reserve(Need::new("next", MIB)).is_ok());
}

#[test]
fn what_outlives_its_task_stays_counted_and_shrinks_the_shares() {
    let manager = manager();
    let memory = reservation(&manager, 8 * MIB);
    let kept = (memory.page(2 * MIB).unwrap(), memory.charge(3 * MIB).unwrap(), memory.charge(10 * MIB).unwrap());
    drop(memory);
    assert_eq!((granted_mib(&manager), manager.retained_bytes()), (15, 15 << 20));
    let rest = reservation(&manager, 0).grant_up_to(64 * MIB).unwrap().bytes() as u64;
    assert_eq!(rest, manager.layout().execution_limit() - (15 << 20));
    std::thread::spawn(|| drop(kept)).join().unwrap();
    assert_eq!((manager.usage(), manager.retained_bytes(), manager.pages().in_use()), (Usage::default(), 0, 0));
}

#[test]
fn a_large_record_gets_room_for_its_copies_and_an_ordinary_one_does_not() {
    let manager = manager();
    let ordinary = manager.sizing().ordinary_record;
    let memory = reservation(&manager, MIB);
    drop(memory.page(ordinary).unwrap());
    assert_eq!(granted_mib(&manager), 1);
    let page = memory.page(2 * MIB).unwrap();
    assert_eq!(granted_mib(&manager), 1 + 2 + 8 * 2);
    drop(page);
    memory.task().release_copies();
    assert_eq!(granted_mib(&manager), 1);
}

#[test]
fn a_task_may_take_a_part_of_a_core() {
    for (cores, cpus, tasks) in [("1", "0.5", Some(2)), ("1", "0.1", Some(10)), ("4", "1.5", Some(2)), ("1", "0", None)]
    {
        let conf = SparkConf::from_iter([("spark.executor.cores", cores), ("spark.task.cpus", cpus)]);
        assert_eq!(conf.cores().ok().flatten(), tasks);
    }
}
