//! The advised budget. It has a process of its own, since the memory of other tests would count against its pools.

use brimful::Context;

fn scatter(n: u64) -> u64 {
    fastrand::Rng::with_seed(n).u64(..)
}

#[test]
fn the_advised_budget_ends_the_spills_and_four_fifths_of_it_do_not() {
    let jobs: [fn(&Context) -> u64; 5] = [
        |ctx| ctx.range_in(0..600_000, 200).map(|&n| [n; 8]).sort_by(|record| scatter(record[0])).count().unwrap(),
        |ctx| ctx.range_in(0..4_000_000, 200).map(|&n| scatter(n) % 1_300_000).count_by_value().count().unwrap(),
        |ctx| ctx.range_in(0..600_000, 200).map(|&n| (n, [n; 8])).reduce_by_key(|a, _| a).count().unwrap(),
        |ctx| {
            let pairs = ctx.range_in(0..1_000_000, 200).map(|&n| (n % 200_000, n));
            pairs.aggregate_by_key(0, |sum, n| sum + n, |a, b| a + b).count().unwrap()
        },
        |ctx| {
            let side = |rows| ctx.range_in(0..rows, 200).map(|&n| (n, [n; 4]));
            side(900_000).join(&side(300_000)).count().unwrap()
        },
    ];
    for (number, job) in jobs.into_iter().enumerate() {
        let run = |budget: u64| {
            let ctx = Context::builder().memory(budget).slots(1).build().unwrap();
            job(&ctx);
            ctx.metrics()
        };
        let advised = run(24 << 20).advised_budget.unwrap();
        assert_eq!((run(advised).spills, run(advised * 4 / 5).spills > 0), (0, true), "job {number} at {advised}");
    }
}
