//! Tests of a whole process: its peak RSS, its allocations and its threads. Each runs in a child of its own.

use std::alloc::System;
use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{env, fs, thread};

use brimful::Context;
use brimful::memory::Holdings;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

use crate::{scaled, scatter, soon};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

/// Runs the calling test again in a child, where it runs `test`, and checks the peak against the budget.
fn within(budgets_mib: &[u64], test: impl Fn(&Context)) {
    if let Ok(budget) = env::var("BRIMFUL_CHILD_BUDGET") {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        let (before, ctx) = (threads(), Context::builder().memory(budget).slots(2).build().unwrap());
        test(&ctx);
        assert_eq!(ctx.holdings(), Holdings::default());
        drop(ctx);
        // The kernel lists a thread for a moment after it is joined.
        return assert!(soon(|| threads() == before));
    }
    for budget in budgets_mib {
        let mut child = Command::new(brimful_testing::PEAK);
        child.arg("/dev/stderr").arg(env::current_exe().unwrap()).args(["--exact", thread::current().name().unwrap()]);
        let output = child.env("BRIMFUL_CHILD_BUDGET", format!("{budget}m")).output().unwrap();
        let log = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(output.status.success() && log.contains("1 passed"), "{log}");
        let peak_kib: u64 = log.lines().last().unwrap().parse().unwrap();
        assert!(peak_kib <= budget << 10, "{peak_kib} KiB at a budget of {budget} MiB");
    }
}

fn case_budget() -> [u64; 1] {
    [scaled(64).max(24)]
}

fn sort_is_right(ctx: &Context, count: u64) {
    let sorted = ctx.range(0..count).map(|&n| (scatter(n), [n; 12])).sort_by_key().keys();
    let (seen, _) = sorted
        .iter()
        .unwrap()
        .map(Result::unwrap)
        .fold((0, 0), |(seen, last), key| (seen + u64::from(key >= last), key));
    assert_eq!(seen, count);
}

#[test]
fn word_count_allocates_nothing_for_a_word() {
    within(&[32], |ctx| {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lines = ctx
            .range(0..200_000)
            .map(|n| (0..10).map(|i| format!("w{} ", scatter(n * 10 + i) % 900_000)).collect::<String>());
        lines.save_as_text_file(file.path()).unwrap();
        let region = Region::new(ALLOCATOR);
        let words = ctx.text_file(file.path()).flat_map(|line, out| out.extend(line.split_whitespace()));
        let counts = words.map_to_pair(|word| (word, 1u64)).reduce_by_key(|a, b| a + b);
        assert_eq!(counts.values().fold(0, |a, b| a + b).unwrap(), 2_000_000);
        let allocations = region.change().allocations + region.change().reallocations;
        assert!(ctx.metrics().spills > 0 && allocations < 2_000_000 / 100, "{allocations} allocations");
    });
}

#[test]
fn every_key_is_counted_twice() {
    within(&[32, 64, 128], |ctx| {
        let keys = scaled(3_000_000);
        let counts = ctx.range(0..2 * keys).map(move |n| format!("key-{}", scatter(n % keys))).count_by_value();
        assert_eq!(counts.values().count_by_value().collect().unwrap(), [(2, keys)]);
    });
}

#[test]
fn many_partitions_hold_the_same_rows() {
    within(&case_budget(), |ctx| {
        let rows = ctx.range(0..scaled(2_000_000)).map(|&n| [n; 8]).repartition(200).repartition(10_000);
        assert!(rows.map(|row| row[7]).iter().unwrap().map(Result::unwrap).eq(0..scaled(2_000_000)));
    });
}

#[test]
fn rss_does_not_creep_over_many_spilling_jobs() {
    within(&case_budget(), |ctx| {
        for job in 0..scaled(100) {
            let (width, spills) = (if job % 2 == 0 { 4 } else { 100_000 }, ctx.metrics().spills);
            let count = ctx.layout().budget / (width + 36);
            assert_eq!(
                ctx.range(0..count)
                    .map(move |&n| (scatter(n), "x".repeat(width as usize)))
                    .sort_by_key()
                    .count()
                    .unwrap(),
                count
            );
            assert!(ctx.metrics().spills > spills);
        }
    });
}

#[test]
fn one_pipeline_of_everything_over_a_cached_parent() {
    within(&case_budget(), |ctx| {
        let count = 3 * ctx.layout().budget / 100;
        let parent = ctx.range(0..count).map(|&n| (scatter(n), format!("{n:090}"))).pairs().cache();
        let joined = parent.reduce_by_key(Ord::max).join(&parent).map(|_, (a, b)| a.clone() + &b[80..]);
        let sorted = joined.distinct().sort();
        assert!(sorted.iter().unwrap().map(Result::unwrap).eq((0..count).map(|n| format!("{n:090}{n:010}"))));
    });
}

#[test]
fn two_more_sorts_start_once_the_first_has_filled_the_pool() {
    within(&case_budget(), |ctx| {
        thread::scope(|scope| {
            let first = scope.spawn(|| sort_is_right(ctx, scaled(3_000_000)));
            while ctx.metrics().peak_execution < ctx.layout().execution_limit() * 9 / 10 && !first.is_finished() {
                thread::yield_now();
            }
            (0..2).for_each(|_| _ = scope.spawn(|| sort_is_right(ctx, scaled(2_000_000))));
        });
    });
}

#[test]
fn tiny_jobs_come_and_go_beside_a_long_sort() {
    within(&case_budget(), |ctx| {
        let done = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !done.load(Relaxed) {
                    sort_is_right(ctx, scaled(5_000_000));
                }
            });
            let counts = Vec::from_iter((0..200).map(|_| ctx.range(0..100).map(|n| n % 10).distinct().count().ok()));
            done.store(true, Relaxed);
            assert_eq!(counts, [Some(10); 200]);
        });
    });
}

#[test]
fn a_large_aggregate_feeds_a_large_sort_and_may_be_abandoned() {
    within(&case_budget(), |ctx| {
        let keys = ctx.layout().execution_limit() * 7 / 10 / 40;
        let sorted = ctx
            .range(0..keys)
            .count_by_value()
            .map(|&key, _| [key; 16])
            .sort_by(|record| record[0])
            .map(|record| record[0]);
        assert!(sorted.iter().unwrap().map(Result::unwrap).eq(0..keys));
        assert_eq!(sorted.iter().unwrap().nth(keys as usize / 2).unwrap().unwrap(), keys / 2);
        let failing = ctx
            .range(0..keys)
            .count_by_value()
            .keys()
            .try_filter(move |&key| if key == keys / 2 { Err("stop") } else { Ok(true) });
        assert!(failing.sort().count().is_err());
    });
}

#[test]
fn one_hot_key_is_joined_either_way_round() {
    within(&case_budget(), |ctx| {
        let (rows, few) = (scaled(2_000_000), ctx.range(0..3).key_by(|_| 1u8));
        let hot = ctx.range(0..rows).map(|&n| (1u8, format!("{n:0100}"))).pairs();
        let counts = [
            hot.join(&few).count(),
            few.join(&hot).count(),
            hot.full_outer_join(&few).count(),
            few.full_outer_join(&hot).count(),
        ];
        assert_eq!(counts.map(Result::unwrap), [3 * rows; 4]);
    });
}

#[test]
fn records_of_a_sixteenth_of_the_budget_pass_every_operator() {
    within(&[32, 64], |ctx| {
        let len = ctx.layout().budget as usize / 16 - 64;
        let long = ctx.range_in(0..24, 6).map(move |&n| (n % 2, "x".repeat(if n % 4 < 2 { len } else { 9 }))).pairs();
        let kept = long.cache();
        let counts = [
            long.reduce_by_key(Ord::max).count(),
            long.group_by_key().map_values(|values| values.iter().count()).count(),
            long.join(&ctx.range(0..2).key_by(|&n| n)).count(),
            kept.union(&kept.sort_by_key()).iter().map(|records| records.filter(Result::is_ok).count() as u64),
        ];
        assert_eq!(counts.map(Result::unwrap), [2, 2, 24, 48]);
    });
}

#[test]
#[cfg(target_env = "gnu")]
fn a_context_leaves_the_hosts_allocator_as_it_is() {
    within(&[64], |ctx| {
        ctx.range(0..1000).sort().count().unwrap();
        // Left alone, glibc learns from a freed block to keep the next of its size in the heap.
        let anonymous_kib = || {
            let status = fs::read_to_string("/proc/self/status").unwrap();
            status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse::<u64>().unwrap()
        };
        drop(std::hint::black_box(vec![1u8; 8 << 20]));
        let before = anonymous_kib();
        drop(std::hint::black_box(vec![1u8; 7 << 20]));
        assert!(anonymous_kib() > before + (6 << 10), "the threshold for mapping is pinned");
    });
}

#[test]
fn the_copies_of_large_records_leave_rss_before_the_pool_fills() {
    within(&[64], |ctx| {
        let len = ctx.layout().budget as usize / 16 - 64;
        let long = ctx.range_in(0..16, 16).map(move |&n| (n, "x".repeat(len - n as usize * 4096))).pairs();
        assert_eq!(long.reduce_by_key(Ord::max).sort_by_key().iter().unwrap().count(), 16);
        sort_is_right(ctx, 1_000_000);
    });
}

#[test]
fn hash_sets_by_key_are_counted_as_they_grow() {
    use std::collections::HashSet;
    within(&[32], |ctx| {
        let sets = |keys: u64| {
            let pairs = ctx.range(0..4_000_000).map(move |&n| (n % keys, scatter(n)));
            pairs.aggregate_by_key_mut(HashSet::new(), |set, &n| _ = set.insert(n), HashSet::extend)
        };
        assert_eq!(sets(500).values().map(HashSet::len).sum().unwrap(), 4_000_000);
        // One set that cannot fit is refused before it overruns.
        assert_eq!(sets(1).count().unwrap_err().kind(), brimful::ErrorKind::BudgetTooSmall);
    });
}
