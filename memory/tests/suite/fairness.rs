use std::sync::{Arc, mpsc};
use std::thread;

use brimful_memory::PageKind::{OffHeap, OnHeap};
use brimful_memory::*;

use crate::{Holder, manager_with, regions, task};

fn manager(events: Events<MemoryEvent>) -> Arc<MemoryManager> {
    manager_with(regions(1000, 0), regions(1000, 0), events)
}

fn ask<const N: usize>(task: &mut Holder, requests: [u64; N]) -> [u64; N] {
    requests.map(|bytes| task.grow_up_to(bytes).unwrap())
}

#[test]
fn one_task_may_take_all() {
    let manager = manager(Events::default());
    let mut one = task(&manager, OnHeap);
    assert_eq!(ask(&mut one, [100, 400, 400, 200, 100, 100]), [100, 400, 400, 100, 0, 0]);
    one.shrink(500);
    assert_eq!(ask(&mut one, [300, 300]), [300, 200]);
    drop(one);
    assert_eq!(ask(&mut task(&manager, OnHeap), [1000, 100]), [1000, 0]);

    let mut off_heap = task(&manager, OffHeap);
    assert_eq!(ask(&mut off_heap, [1000, 300]), [1000, 0]);
    assert_eq!([500, 500].map(|bytes| (off_heap.shrink(bytes), manager.usage().execution).1), [500, 0]);
}

#[test]
fn two_tasks_are_capped_at_half_and_nothing_is_revoked() {
    for (requests, grants) in [
        ([500, 500, 500, 500], [500, 500, 0, 0]),
        ([250, 250, 500, 500], [250; 4]),
        ([700, 300, 300, 1], [700, 300, 0, 0]),
    ] {
        let manager = manager(Events::default());
        let mut tasks = [task(&manager, OnHeap), task(&manager, OnHeap)];
        assert_eq!(std::array::from_fn(|i| ask(&mut tasks[i % 2], [requests[i]])[0]), grants);
    }
}

/// What a second task gets, whose first request waits until `free` has been done to a first task that holds all.
fn after_waiting<const N: usize>(requests: [u64; N], free: fn(Holder) -> Option<Holder>) -> [u64; N] {
    let ((waits, waiting), mut events) = (mpsc::channel(), Events::default());
    events.listen(move |event| _ = matches!(event, MemoryEvent::Waiting { .. }).then(|| waits.send(())));
    let manager = manager(events);
    let mut first = task(&manager, OnHeap);
    assert_eq!(ask(&mut first, [1000]), [1000]);
    thread::scope(|scope| {
        let second = scope.spawn(|| ask(&mut task(&manager, OnHeap), requests));
        waiting.recv().unwrap();
        let _first = free(first);
        second.join().unwrap()
    })
}

#[test]
fn a_task_waits_for_its_floor() {
    assert_eq!(after_waiting([250, 100], |mut first| (first.shrink(250), Some(first)).1), [250, 0]);
    assert_eq!(after_waiting([500, 500, 500], |_| None), [500, 500, 0]);
}
