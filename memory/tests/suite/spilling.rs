use std::cell::RefCell;
use std::rc::Rc;

use brimful_memory::PageKind::{OffHeap, OnHeap};
use brimful_memory::*;

use crate::{Holder, manager_with, regions, task};

struct Consumer(char, Holder, Rc<RefCell<String>>);

impl Spill for Consumer {
    fn spill(&mut self) -> Result<()> {
        self.1.shrink(u64::MAX);
        self.2.borrow_mut().push(self.0);
        Ok(())
    }
}

/// Each step is requests and releases, then what A to D hold, then who spilled. The pool is 100.
fn play(kinds: [PageKind; 4], steps: &[(&str, [u64; 4], &str)]) {
    let manager = manager_with(regions(100, 0), Regions::default(), Events::default());
    let (task, log) =
        (TaskMemory::without_admission(&manager, Cancel::default()), Rc::new(RefCell::new(String::new())));
    let make = |(name, kind)| {
        task.reserve_in(Need::new("test", 0), kind)
            .unwrap()
            .into_consumer(|memory| Consumer(name, Holder::new(memory), log.clone()))
    };
    let consumers = Vec::from_iter(('A'..).zip(kinds).map(make));
    for &(operations, holdings, spilled) in steps {
        for operation in operations.split(' ') {
            let mut consumer = consumers[usize::from(operation.as_bytes()[0] - b'A')].borrow_mut();
            let (bytes, held): (u64, u64) = (operation[2..].parse().unwrap(), consumer.1.bytes());
            if operation.contains('-') {
                consumer.1.shrink(bytes);
            } else if let missing @ 1.. = bytes - consumer.1.grow_up_to(bytes).unwrap()
                && held > 0
            {
                consumer.1.shrink(held);
                log.borrow_mut().push(consumer.0);
                consumer.1.grow_up_to(missing).unwrap();
            }
        }
        assert_eq!(
            (std::array::from_fn(|i| consumers[i].borrow().1.bytes()), &*log.take()),
            (holdings, spilled),
            "{operations}"
        );
    }
    drop((consumers, task));
    assert_eq!(manager.usage(), Usage::default());
}

#[test]
fn consumers_spill_for_each_other_and_the_requester_goes_last() {
    play(
        [OnHeap; 4],
        &[
            ("A+100 B+100", [0, 100, 0, 0], "A"),
            ("A+100", [100, 0, 0, 0], "B"),
            ("A+50", [50, 0, 0, 0], "A"),
            ("B+50 A+100", [100, 0, 0, 0], "BA"),
            ("A-20 B+10", [80, 10, 0, 0], ""),
            ("B+100", [0, 100, 0, 0], "AB"),
        ],
    );
    play(
        [OnHeap; 4],
        &[
            ("A+50 B+40 C+10 A+50", [100, 0, 0, 0], "BC"),
            ("A+50", [50, 0, 0, 0], "A"),
            ("B+10 A+60", [60, 0, 0, 0], "BA"),
            ("A-60 A+50 B+40 C+10 C+50", [0, 40, 60, 0], "A"),
        ],
    );
}

#[test]
fn the_smallest_that_is_enough_spills() {
    play(
        [OnHeap; 4],
        &[("A+20 B+80 C+80", [20, 0, 80, 0], "B"), ("B+80", [20, 80, 0, 0], "C"), ("C+10", [0, 80, 10, 0], "A")],
    );
    play(
        [OnHeap; 4],
        &[("A+50 B+40 C+10 D+5", [50, 40, 0, 5], "C"), ("C+45", [50, 0, 45, 5], "B"), ("B+51", [0, 51, 45, 0], "AD")],
    );
}

#[test]
fn a_consumer_does_not_spill_for_the_other_kind() {
    play([OnHeap, OffHeap, OnHeap, OnHeap], &[("A+80 B+80", [80, 20, 0, 0], ""), ("B+10", [80, 10, 0, 0], "B")]);
}

#[test]
fn pages_of_both_kinds_are_found_by_address_and_return_on_drop() {
    let manager = MemoryManager::new(Layout::from_budget(32 << 20).unwrap(), 1, Events::default());
    for kind in [OnHeap, OffHeap] {
        let (mut table, size) = (PageTable::default(), manager.sizing().page);
        let memory = task(&manager, kind).reservation;
        (0..2).for_each(|_| table.push(memory.try_page(size).unwrap().unwrap()));
        table.append(42).unwrap();
        let (address, room) = table.append(1).unwrap();
        room[0] = 7;
        let pointer = ShufflePointer::new(360, address).unwrap();
        assert_eq!((address.bits(), pointer.bits()), (0x0008_0000_0000_002A, 0x0001_6800_0800_002A));
        assert_eq!((pointer.bucket(), table.get(pointer.address())[0], manager.pages().in_use()), (360, 7, 2 * size));
        drop(table);
        assert_eq!(manager.pages().in_use(), 0);
    }
}

#[test]
#[should_panic(expected = "out of bounds")]
fn a_stale_address_reaches_no_memory() {
    PageTable::default().get(Address::new(1, 42).unwrap());
}

#[test]
fn pointers_reject_what_spark_wraps() {
    let at = |offset| Address::new(0, offset).unwrap();
    assert_eq!(
        ShufflePointer::new((1 << 24) - 1, at((1 << 27) - 1)).map(|it| (it.bucket(), it.address())),
        Some(((1 << 24) - 1, at((1 << 27) - 1)))
    );
    assert_eq!(
        (ShufflePointer::new(1 << 24, at(0)), ShufflePointer::new(0, at(1 << 27)), Address::new(0, 1 << 51)),
        (None, None, None)
    );
}
