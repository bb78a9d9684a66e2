//! States that are folded by key, derived keys, and datasets that are known to be in key order.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use brimful::memory::{Decision, Event};
use brimful::{Context, Key};
use serde::{Deserialize, Serialize};

use crate::{at_each_budget, scatter};

fn sorted<T: Ord>(mut records: Vec<T>) -> Vec<T> {
    records.sort();
    records
}

#[test]
fn add_sees_the_running_state() {
    at_each_budget(|ctx| {
        // `merge` keeps all, so only an `add` that sees its state can keep a list short.
        let add = |list: &mut Vec<u64>, &n: &u64| list.extend((list.len() < 3).then_some(n));
        let lists = ctx.range(0..50_000).key_by(|n| n % 5).aggregate_by_key_mut(Vec::new(), add, Vec::extend);
        let lengths = lists.values().map(Vec::len).collect().unwrap();
        assert!(lengths.len() == 5 && lengths.iter().all(|length| (3..=9).contains(length)), "{lengths:?}");
    });
}

#[test]
fn sets_that_spill_agree_with_a_model() {
    let pair = |n: u64| (n % 2000, scatter(n % 700_000));
    let mut model: BTreeMap<u64, BTreeSet<u64>> = BTreeMap::new();
    (0..1_000_000).map(pair).for_each(|(key, value)| _ = model.entry(key).or_default().insert(value));
    let digest = |set: &BTreeSet<u64>| (set.len(), set.iter().fold(0, |a, b| a ^ b));
    let expected = Vec::from_iter(model.iter().map(|(&key, set)| (key, digest(set))));
    at_each_budget(|ctx| {
        let pairs = ctx.range(0..1_000_000).map(move |&n| pair(n));
        let sets = pairs.aggregate_by_key_mut(BTreeSet::new(), |set, &n| _ = set.insert(n), BTreeSet::extend);
        assert!(sorted(sets.map_values(digest).collect().unwrap()) == expected);
    });
}

#[test]
fn a_large_state_is_not_stored_for_each_record() {
    let ctx = Context::builder().memory("48m").slots(2).build().unwrap();
    let add = |sketch: &mut Vec<u8>, &n: &u64| sketch[scatter(n) as usize % 16384] = 1;
    let merge = |a: &mut Vec<u8>, b: Vec<u8>| a.iter_mut().zip(b).for_each(|(a, b)| *a |= b);
    let sketches = ctx.range(0..200_000).key_by(|n| n % 100).aggregate_by_key_mut(vec![0; 16384], add, merge);
    assert_eq!((sketches.count().unwrap(), ctx.metrics().spills), (100, 0));
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Key, Serialize, Deserialize)]
enum Shape {
    Point,
    Line(i8, Option<String>),
    Path { steps: Vec<Vec<u8>>, ends: [i16; 2] },
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Key, Serialize, Deserialize)]
struct Labelled<T>(String, T);

#[test]
fn derived_keys_order_as_ord_does() {
    let mut random = fastrand::Rng::with_seed(3);
    let mut key = || {
        let text = |random: &mut fastrand::Rng| ["", "\0", "a", "a\0", "ab"][random.usize(..5)].to_owned();
        let steps = Vec::from_iter((0..random.usize(..3)).map(|_| text(&mut random).into_bytes()));
        let shape = match random.u8(..3) {
            0 => Shape::Point,
            1 => Shape::Line(random.i8(-1..2), random.bool().then(|| text(&mut random))),
            _ => Shape::Path { steps, ends: [random.i16(-1..2), random.i16(-1..2)] },
        };
        Labelled(text(&mut random), shape)
    };
    let keys = Vec::from_iter((0..5000).map(|_| key()));
    let mut counts = BTreeMap::new();
    keys.iter().for_each(|key| *counts.entry(key.clone()).or_insert(0u64) += 1);
    at_each_budget(|ctx| {
        let counted = ctx.parallelize(keys.clone()).count_by_value().sort_by_key().collect().unwrap();
        assert_eq!(counted, Vec::from_iter(counts.clone()));
    });
}

#[test]
fn a_side_that_is_cached_by_key_is_not_shuffled_again() {
    for budget in ["256m", "32m", "16m"] {
        let heard = Arc::new(Mutex::new(0));
        let count = heard.clone();
        let listen = move |event: &Event| {
            *count.lock().unwrap() += usize::from(matches!(event, Event::Adapted(Decision::CopartitionedJoin { .. })));
        };
        let builder = Context::builder().memory(budget).slots(2).broadcast_limit(0).result_limit(u64::MAX);
        let ctx = builder.listen(listen).build().unwrap();
        let plain = ctx.range(0..150_000).key_by(|n| if n % 50 == 0 { 7 } else { n % 60_000 });
        let other = ctx.range(30_000..130_000).key_by(|n| if n % 30_000 == 0 { 7 } else { n % 90_000 + 20_000 });
        let cached = plain.partition_by_key().persist(brimful::StorageLevel::MemoryAndDisk);
        macro_rules! agree {
            ($($join:ident)*) => {$(
                let rows = |joined: brimful::PairRdd<u64, _>| sorted(joined.collect().unwrap());
                assert!(rows(cached.$join(&other)) == rows(plain.$join(&other)), "{}", stringify!($join));
                assert!(rows(other.$join(&cached)) == rows(other.$join(&plain)), "{}", stringify!($join));
            )*};
        }
        agree!(join left_outer_join right_outer_join full_outer_join semi_join anti_join);
        assert!(*heard.lock().unwrap() >= 6, "at {budget}");
    }
}

#[test]
fn a_large_value_that_replaces_a_small_state_needs_no_room_to_grow() {
    let ctx =
        brimful::Context::builder().memory("16m").policy(brimful::memory::Policy::Static).slots(1).build().unwrap();
    let texts = ctx.range_in(0..4, 1).map(|&n| (0, if n % 2 == 0 { "a".into() } else { "b".repeat(800_000) }));
    assert_eq!(texts.reduce_by_key(Ord::max).map_values(String::len).collect().unwrap(), [(0, 800_000)]);
}
