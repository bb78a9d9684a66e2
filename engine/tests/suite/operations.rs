use std::sync::{Arc, Mutex};

use brimful::memory::{Decision, Event};
use brimful::{Accumulator, Context, ErrorKind, ExternalSorter};

use crate::{at_each_budget, scatter, small};

#[test]
fn actions_agree_with_iterators() {
    at_each_budget(|ctx| {
        let (numbers, mut model) =
            (ctx.range(0..100_000).map(|&n| scatter(n) >> 40), Vec::from_iter((0..100_000).map(|n| scatter(n) >> 40)));
        assert_eq!(numbers.take(70_000).unwrap(), model[..70_000]);
        assert_eq!(numbers.reduce(Ord::max).unwrap(), model.iter().copied().max());
        assert_eq!(numbers.fold(5, |a, b| a + b).unwrap(), 5 + model.iter().sum::<u64>());
        assert_eq!(
            numbers.aggregate(0, |odd, n| odd + n % 2, |a, b| a + b).unwrap(),
            model.iter().map(|n| n % 2).sum::<u64>()
        );
        assert!((29_000..31_000).contains(&numbers.sample(0.3, 1).count().unwrap()));
        model.sort_by(|a, b| b.cmp(a));
        assert_eq!(numbers.top(9000).unwrap(), model[..9000]);
        let nothing = numbers.filter(|_| false);
        assert_eq!(
            (nothing.reduce(Ord::max).unwrap(), nothing.top(3).unwrap(), nothing.repartition(3).count().unwrap()),
            (None, vec![], 0)
        );
    });
}

#[test]
fn take_stops_early() {
    let (ctx, seen) = (small().build().unwrap(), Accumulator::new(0));
    let counter = seen.clone();
    assert_eq!(ctx.range(0..u64::MAX).map(move |&n| (counter.add(1), n).1).take(3).unwrap(), [0, 1, 2]);
    assert_eq!(seen.value(), 3);
}

#[test]
fn collect_past_its_limit_names_the_streaming_way() {
    let numbers = small().build().unwrap().range(0..2_000_000);
    let error = numbers.collect().unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::ResultTooLarge) && error.to_string().contains("iter()"));
    assert!(numbers.iter().unwrap().map(Result::unwrap).eq(0..2_000_000));
}

#[test]
fn partitions_are_as_many_and_as_even_as_asked() {
    let ctx = small().build().unwrap();
    let sizes = |rdd: brimful::Rdd<u64>| {
        rdd.map_partitions(
            || 0,
            |n, _, _| {
                *n += 1;
                Ok(())
            },
            |n, out| {
                out.push(&n);
                Ok(())
            },
        )
        .collect()
        .unwrap()
    };
    assert_eq!(sizes(ctx.range(0..1000).filter(|&n| n < 10).repartition(4)), [2, 3, 2, 3]);
    assert_eq!(sizes(ctx.range_in(0..60, 6).coalesce(2)), [30, 30]);
    assert_eq!(sizes(small().partitions(7).build().unwrap().range(0..1000).distinct()).len(), 7);
    assert!(matches!(ctx.range(0..9).repartition(0).count().unwrap_err().kind(), ErrorKind::Setting));
}

#[test]
fn a_state_may_grow_far_beyond_a_page() {
    at_each_budget(|ctx| {
        let both = |mut a: Vec<u64>, b: Vec<u64>| (a.extend(b), a).1;
        let lists = ctx.range(0..300_000).key_by(|n| n % 3).aggregate_by_key(
            Vec::new(),
            |mut list, &n| (list.push(n), list).1,
            both,
        );
        assert_eq!(lists.map(|_, list| list.iter().sum::<u64>()).fold(0, |a, b| a + b).unwrap(), 299_999 * 150_000);
    });
}

#[test]
fn a_group_is_larger_than_the_budget_and_is_read_twice() {
    let ctx = small().build().unwrap();
    let groups = ctx.range(0..300_000).map(|&n| (0, [n; 10])).group_by_key();
    let checked = groups.map_values(|values| (0..2).all(|_| values.iter().map(|value| value[9]).eq(0..300_000)));
    assert_eq!(checked.collect().unwrap(), [(0, true)]);
}

#[test]
fn joins_adapt_and_say_so() {
    let decisions = Arc::new(Mutex::new(Vec::new()));
    let heard = decisions.clone();
    let listen = move |event: &Event| {
        if let Event::Adapted(decision) = event {
            heard.lock().unwrap().push(decision.clone());
        }
    };
    let ctx = Context::builder().memory("64m").slots(2).listen(listen).build().unwrap();
    let hot = ctx.range(0..400_000).key_by(|n| if n % 10 == 0 { *n } else { 5 });
    assert_eq!(ctx.range(0..100).key_by(|&n| n).join(&hot).count().unwrap(), 360_010);
    assert!(matches!(decisions.lock().unwrap().drain(..).as_slice(), [Decision::BroadcastJoin { .. }]));
    assert_eq!(hot.full_outer_join(&ctx.range(0..200_000).key_by(|&n| n)).count().unwrap(), 400_000 + 179_999);
    assert!(matches!(
        decisions.lock().unwrap()[..],
        [Decision::PartitionedJoin { .. }, Decision::Coalesced { .. }, Decision::SplitSkew { pieces: 2.. }]
    ));
}

#[test]
fn every_kind_of_join_is_right_with_any_part_of_a_side_in_its_table() {
    use brimful::JoinKind::*;
    let left_key = |n: u64| if n.is_multiple_of(50) { 7 } else { n * 3 / 2 };
    let right_key = |n: u64| if n.is_multiple_of(9000) { 7 } else { n / 2 * 5 };
    let mut rights = std::collections::HashMap::<u64, Vec<u64>>::new();
    (0..150_000).for_each(|n| rights.entry(right_key(n)).or_default().push(n));
    let lefts = std::collections::HashSet::<u64>::from_iter((0..120_000).map(left_key));
    let mut partial = 0;
    for (limit, kind) in [0, 400 << 10, 1 << 20, u64::MAX]
        .into_iter()
        .flat_map(|limit| [Inner, Left, Right, Full, Semi, Anti].map(|kind| (limit, kind)))
    {
        let mut expected = Vec::new();
        for n in 0..120_000 {
            match (kind, rights.get(&left_key(n))) {
                (Semi, Some(_)) | (Left | Full | Anti, None) => expected.push((Some(n), None)),
                (Inner | Left | Right | Full, Some(all)) => expected.extend(all.iter().map(|&m| (Some(n), Some(m)))),
                _ => {}
            }
        }
        let lone_rights = (0..150_000).filter(|&m| kind.keeps_lone(1) && !lefts.contains(&right_key(m)));
        expected.extend(lone_rights.map(|m| (None, Some(m))));

        let ctx =
            Context::builder().memory("128m").slots(2).broadcast_limit(limit).result_limit(u64::MAX).build().unwrap();
        let left = ctx.range(0..120_000).key_by(move |&n| left_key(n));
        let right = ctx.range(0..150_000).key_by(move |&n| right_key(n));
        let joined = left.join_with(
            &right,
            kind,
            || (),
            |(), a, b, out| {
                out.push(&(a.copied(), b.copied()));
                Ok(())
            },
        );
        let mut rows: Vec<(Option<u64>, Option<u64>)> = joined.collect().unwrap();
        rows.sort();
        expected.sort();
        assert!(rows == expected, "{kind:?} within {limit}");
        partial += usize::from(ctx.metrics().joins[0].starts_with("Hybrid"));
        assert_eq!(ctx.holdings(), Default::default());
    }
    assert!(partial >= 12, "{partial}");
}

#[test]
fn a_key_that_is_hot_on_both_sides_is_joined() {
    at_each_budget(|ctx| {
        let (wide, narrow) =
            (ctx.range(0..40).map(|_| (1, "x".repeat(300_000))).pairs(), ctx.range(0..50).key_by(|_| 1));
        assert_eq!(wide.full_outer_join(&narrow).count().unwrap(), 2000);
    });
}

#[test]
fn the_sorter_works_alone_and_beside_other_jobs() {
    at_each_budget(|ctx| {
        let mut sorter = ExternalSorter::new(ctx);
        ctx.range(0..500_000).iter().unwrap().map(Result::unwrap).for_each(|n| sorter.push(n % 1000, &n).unwrap());
        assert!(sorter.finish().unwrap().map(Result::unwrap).eq((0..500_000).map(|i| i / 500 + i % 500 * 1000)));
    });
}

#[test]
fn explain_cuts_at_shuffles() {
    let ctx = small().build().unwrap();
    let counts = ctx.range(0..9).key_by(|n| n % 2).count_by_key();
    assert_eq!(
        counts.join(&ctx.parallelize([(0u64, 'a')]).pairs()).keys().stages(),
        "stage 1: range -> key_by -> shuffle\nstage 2: count_by_key(stage 1) -> shuffle\nstage 3: parallelize -> pairs -> shuffle\n\
        stage 4: join(stage 2, stage 3) -> keys -> result\n"
    );
}

#[test]
fn a_thousand_steps_overflow_no_stack() {
    let ctx = small().build().unwrap();
    let chain = |step: &dyn Fn(brimful::Rdd<u64>) -> brimful::Rdd<u64>| {
        let last = (0..1000).fold(ctx.range_in(0..10, 1), |rdd, _| step(rdd));
        assert!(!last.stages().is_empty());
        last.fold(0, |a, b| a + b).unwrap()
    };
    std::thread::scope(|scope| {
        let on_small_stack = std::thread::Builder::new().stack_size(256 << 10).spawn_scoped(scope, || {
            [
                chain(&|rdd| rdd.map(|n| n + 1)),
                chain(&|rdd| rdd.union(&ctx.range_in(1..2, 1))),
                chain(&|rdd| rdd.distinct()),
            ]
        });
        assert_eq!(on_small_stack.unwrap().join().unwrap(), [10_045, 1045, 45]);
    });
}

#[test]
fn a_join_with_a_test_is_a_nested_loop() {
    use brimful::JoinKind::*;
    let lefts = Vec::from_iter((0..3000).map(|n| (scatter(n) % 40, n)));
    let rights = Vec::from_iter((0..500).map(|n| (20 + scatter(!n) % 40, 3 * n)));
    let pairs = Vec::from_iter(
        lefts.iter().flat_map(|l| rights.iter().filter(|r| r.0 == l.0 && l.1 < r.1).map(move |r| (l, r))),
    );
    at_each_budget(|ctx| {
        for kind in [Inner, Left, Right, Full, Semi, Anti] {
            let mut model =
                Vec::from_iter(pairs.iter().map(|(l, r)| (l.0, (Some(l.1), Some(r.1)))).filter(|_| !kind.is_filter()));
            let is_matched = |left: &(u64, u64)| pairs.iter().any(|(other, _)| *other == left);
            let lone = lefts
                .iter()
                .filter(|left| if is_matched(left) { kind == Semi } else { matches!(kind, Left | Full | Anti) });
            model.extend(lone.map(|left| (left.0, (Some(left.1), None))));
            let lone = rights
                .iter()
                .filter(|right| matches!(kind, Right | Full) && pairs.iter().all(|(_, other)| other != right));
            model.extend(lone.map(|right| (right.0, (None, Some(right.1)))));
            model.sort();
            let joined =
                ctx.parallelize(lefts.clone()).join_where(&ctx.parallelize(rights.clone()), kind, |l, r| l < r);
            let mut joined = joined.collect().unwrap();
            joined.sort();
            assert!(joined == model, "{kind:?}");
        }
    });
}

#[test]
fn keys_that_come_in_the_order_of_a_shuffle_are_still_combined() {
    let ctx = Context::builder().memory("64m").slots(1).build().unwrap();
    let shuffled = ctx.range(0..300_000).distinct();
    let often =
        shuffled.flat_map(|&n, out| (0..20).for_each(|step| out.push(&if step == 0 { n } else { (n + step) % 5000 })));
    assert_eq!(often.count_by_value().count().unwrap(), 300_000);
    // Runs that were written every few hundred keys would not have fitted.
    assert_eq!(ctx.metrics().spilled_disk, 0);
}
