//! The encodings, and keys that are built to hurt. The engine's suite checks the operators against a model.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::Arc;

use brimful_memory::{Cancel, ErrorKind, Events, Layout, MemoryManager, Need, Result, TaskMemory};
use brimful_operators::*;
use brimful_storage::Disk;
use fastrand::Rng;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

fn check_keys<K: ReadKey + PartialOrd + Debug>(mut make: impl FnMut(&mut Rng) -> K) {
    let mut random = Rng::with_seed(1);
    for _ in 0..3000 {
        let (a, b) = (make(&mut random), make(&mut random));
        let [x, y] = [&a, &b].map(|key| key.key_bytes(&mut Vec::new()).to_vec());
        assert_eq!(x.partial_cmp(&y), a.partial_cmp(&b), "{a:?} {b:?}");
        assert_eq!(K::read_key(&mut &x[..], true), Some(a));
    }
}

fn text(random: &mut Rng) -> String {
    (0..random.usize(..4) * random.usize(1..8))
        .map(|_| random.choice(['\0', '\u{1}', '\u{2}', 'a', 'é']).unwrap())
        .collect()
}

#[test]
fn keys_order_as_their_values_and_read_back() {
    #[derive(Debug, PartialEq, PartialOrd)]
    struct Named {
        name: String,
        rank: Reverse<i8>,
    }
    key!(Named { name, rank });

    check_keys(|random| random.i64(..) >> random.u32(..64));
    check_keys(|random| Compact(random.u64(..) >> random.u32(..64)));
    check_keys(|random| {
        random.choice([f64::NEG_INFINITY, -1e300, -1.5, -0.0, 0.0, 5e-324, 2.0, f64::INFINITY]).unwrap()
    });
    check_keys(|random| (text(random), text(random)));
    check_keys(|random| {
        (Reverse(text(random)), random.bool().then(|| random.char(..)), Reverse(Reverse(text(random))))
    });
    check_keys(|random| Named { name: text(random), rank: Reverse(random.i8(..)) });
    assert!(
        [f64::NAN, -f64::NAN]
            .iter()
            .all(|nan| nan.key_bytes(&mut Vec::new()) > f64::INFINITY.key_bytes(&mut Vec::new()))
    );
}

fn round_trip<T: Serialize + DeserializeOwned + 'static>(value: &T) -> Result<T> {
    T::decode_owned(value.encode(&mut Vec::new())?)
}

#[test]
fn values_come_back_exactly() {
    #[derive(Serialize, Deserialize, Debug, PartialEq)]
    enum Shape {
        Dot,
        Circle(f32),
        Line(i128, u8),
        Named {
            #[serde(alias = "label")]
            name: String,
            parts: Vec<Shape>,
        },
    }
    let named =
        Shape::Named { name: "x".repeat(300), parts: vec![Shape::Dot, Shape::Circle(0.1), Shape::Line(i128::MIN, 1)] };
    let value = (BTreeMap::from([('é', Some(None::<()>)), ('a', None)]), named, vec![(); 255]);
    assert_eq!(round_trip(&value).unwrap(), value);
    assert_eq!(round_trip(&-0.0f64).unwrap().to_bits(), (-0.0f64).to_bits());
}

#[test]
fn a_type_that_cannot_be_carried_is_an_error() {
    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Untagged {
        Number(u8),
    }
    #[derive(Serialize, Deserialize)]
    struct Flattened {
        #[serde(flatten)]
        rest: BTreeMap<String, u8>,
    }
    #[derive(Serialize, Deserialize)]
    struct Sometimes {
        #[serde(skip_serializing_if = "Option::is_none")]
        a: Option<u8>,
    }
    #[derive(Serialize, Deserialize)]
    struct OneSided {
        #[serde(skip_serializing, default, rename = "a")]
        _a: u8,
        #[serde(default)]
        b: u8,
    }
    let errors = [
        round_trip(&Untagged::Number(1)).err(),
        round_trip(&Flattened { rest: BTreeMap::new() }).err(),
        round_trip(&Sometimes { a: None }).err(),
        round_trip(&OneSided { _a: 1, b: 2 }).err(),
    ];
    assert!(
        errors.iter().all(|error| matches!(error.as_ref().map(|it| it.kind()), Some(ErrorKind::Encoding))),
        "{errors:?}"
    );
}

fn rig() -> (TaskMemory, Arc<Shuffle>) {
    let manager = MemoryManager::new(Layout::from_budget(32 << 20).unwrap(), 1, Events::default());
    (
        TaskMemory::admit(&manager, Need::new("test", 12 << 20), Cancel::default()).unwrap(),
        Shuffle::new(&Disk::new(&manager, std::env::temp_dir(), Default::default()), None),
    )
}

#[test]
fn keys_that_crowd_one_slot_cost_flushes_and_no_long_probes() {
    // The first keys crowd the plain index, and the others the scattered one that takes its place.
    let crowding =
        |stride: u64| (1u64..).filter(move |n| ((key_hash(&n.to_be_bytes()) >> 40) * stride) << 40 >> 53 == 1);
    let crowded = Vec::from_iter(crowding(1).take(600).chain(crowding(0x9E_3779).skip(600).take(2400)));
    let (task, shuffle) = rig();
    let sum = Arc::new(Reduce::new(|a: u64, b| a + b));
    let table = HashAggregate::new(&task, &shuffle, &sum).unwrap();
    crowded.iter().chain(&crowded).for_each(|key| table.borrow_mut().insert(key, &1).unwrap());
    table.borrow_mut().finish().unwrap();
    let (runs, mut sums) = (shuffle.finish(), Vec::new());
    assert!(runs.count() > 5, "a probe went on past its limit");
    let states = runs.open(&task, &KeyRange::default()).unwrap();
    merge_states(&task, &*sum, states, false, |_, state| <u64 as Record>::decode(state).map(|total| sums.push(total)))
        .unwrap();
    assert_eq!(sums, [2; 3000]);
}

#[test]
fn keys_that_part_one_at_a_time_are_sorted() {
    let mut keys = Vec::from_iter((0..3000).map(|len| [vec![b'a'; len], vec![len as u8]].concat()));
    let (task, shuffle) = rig();
    let sorter = Sorter::new(&task, &shuffle).unwrap();
    keys.iter().for_each(|key| sorter.borrow_mut().insert(key, &[]).unwrap());
    sorter.borrow_mut().finish().unwrap();
    keys.sort_by(|a, b| b.cmp(a));
    let mut merge = shuffle.finish().open(&task, &KeyRange::default()).unwrap();
    while let Some((key, _)) = merge.current() {
        assert!(key == keys.pop().unwrap());
        merge.advance().unwrap();
    }
    assert!(keys.is_empty());
}

#[test]
fn oversized_records_leave_few_runs() {
    // Two of them are more than one slot's part of the first grants.
    let manager = MemoryManager::new(Layout::from_budget(48 << 20).unwrap(), 4, Events::default());
    let shuffle = Shuffle::new(&Disk::new(&manager, std::env::temp_dir(), Default::default()), None);
    let task = TaskMemory::admit(&manager, Need::new("test", 1 << 20), Cancel::default()).unwrap();
    let (sorter, value) = (Sorter::new(&task, &shuffle).unwrap(), vec![7; 1400 << 10]);
    (0..400u32).for_each(|key| sorter.borrow_mut().insert(&key.to_be_bytes(), &value).unwrap());
    let runs = shuffle.finish();
    assert_eq!((runs.records(), runs.count() <= 384), (400, true));
}

#[test]
fn large_records_are_merged_in_order_among_ordinary_ones_without_large_blocks() {
    let (task, shuffle) = rig();
    let ordinary = task.sizing().ordinary_record;
    let mut random = Rng::with_seed(1);
    // Keys part before the end of a stub's share of them, at it, after it and never.
    let lens = [0, 3, 1031, 1032, 1033, 40_000, ordinary - 1, ordinary + 1, 2 * ordinary];
    let mut records = Vec::from_iter((0..500).map(|n| {
        let key =
            [vec![b'k'; *random.choice(&lens).unwrap()], vec![random.u8(b'j'..=b'l'); random.usize(..3)]].concat();
        (key, vec![n as u8; if random.u32(..4) == 0 { ordinary + n } else { n % 7 }])
    }));
    let sorter = Sorter::new(&task, &shuffle).unwrap();
    records.iter().for_each(|(key, value)| sorter.borrow_mut().insert(key, value).unwrap());
    sorter.borrow_mut().finish().unwrap();
    drop(sorter);
    while let groups @ [_, ..] = &shuffle.take_merges(4 * ordinary)[..] {
        groups.iter().for_each(|group| shuffle.merge(&task, group).unwrap());
    }
    let runs = shuffle.finish();
    assert!(runs.need().bytes <= 5 * ordinary);

    let mut read = Vec::new();
    for range in KeyRange::between([b"kk".to_vec(), vec![b'k'; 1024]]) {
        let mut merge = runs.open(&task, &range).unwrap();
        while let Some((key, value)) = merge.current() {
            read.push((key.to_vec(), value.to_vec()));
            merge.advance().unwrap();
        }
    }
    assert!(read.is_sorted_by_key(|(key, _)| key));
    read.sort();
    records.sort();
    assert!(read == records);
}
