use std::sync::Barrier;
use std::thread;

use brimful::cause::{JobError, MemoryError};
use brimful::memory::Holdings;
use brimful::{Context, ErrorKind};

use crate::{scatter, small};

#[test]
fn errors_and_panics_reach_the_action_and_leave_nothing() {
    let ctx = small().build().unwrap();
    let numbers = ctx.range(0..1_000_000);
    let fails = numbers.try_map(|&n| if n == 900_000 { "x".parse::<u64>() } else { Ok(n) }).sort().count().unwrap_err();
    assert!(fails.kind() == ErrorKind::User && fails.cause::<std::num::ParseIntError>().is_some());
    let panics = numbers.map(|&n| if n == 900_000 { panic!("at {n}") } else { n }).sort().count().unwrap_err();
    assert!(matches!(panics.cause(), Some(JobError::Panic(message)) if message == "at 900000"));
    let inner = numbers.clone();
    let nested = numbers.try_map(move |_| inner.count()).count().unwrap_err();
    assert!(matches!(nested.kind(), ErrorKind::Misuse));
    assert_eq!(ctx.holdings(), Holdings::default());
}

#[test]
fn a_record_too_large_for_the_budget_names_one_that_will_do() {
    let sort = |budget: u64| {
        Context::builder().memory(budget).build()?.range(0..5).map(|_| "x".repeat(6 << 20)).sort_by(String::len).count()
    };
    let error = sort(16 << 20).unwrap_err();
    let Some(&MemoryError::BudgetTooSmall { enough, .. }) = error.cause() else { panic!("{error}") };
    assert_eq!(sort(enough).unwrap(), 5);
}

#[test]
fn many_jobs_share_one_context() {
    let (ctx, start) = (Context::builder().memory("32m").slots(2).build().unwrap(), Barrier::new(6));
    thread::scope(|scope| {
        for width in [10, 100, 1000, 20_000, 200_000, 900_000] {
            let (ctx, start, count) = (&ctx, &start, 12_000_000 / (width + 30));
            scope.spawn(move || {
                start.wait();
                let records = ctx.range(0..count).map(move |&n| (scatter(n), "x".repeat(width as usize)));
                assert_eq!(records.sort_by_key().cache().count_by_key().count().unwrap(), count);
            });
        }
    });
    assert_eq!(ctx.holdings(), Holdings::default());
}

#[test]
fn a_job_that_fits_writes_nothing() {
    // The records take three fifths of the pool, so a whole copy would not fit. Spark's reserve covers the test's code.
    let settings = Context::builder().conf("spark.executor.memory", "450m").slots(2);
    let ctx = settings.spill_dir("/no/such/folder").build().unwrap();
    let sorted = ctx.range(0..440_000).map(|&n| [n; 12]).sort_by(|record| scatter(record[0]));
    assert_eq!(sorted.count().unwrap(), 440_000);
}

#[test]
fn spill_files_are_open_while_they_are_needed_and_no_longer() {
    let folder = tempfile::tempdir().unwrap();
    let ctx = small().spill_dir(folder.path()).build().unwrap();
    let sorted = ctx.range(0..300_000).map(|&n| [scatter(n); 8]).sort_by(|record| record[0]).iter().unwrap();
    assert!(crate::open_files_in(folder.path()) > 0);
    drop(sorted);
    assert!(crate::soon(|| crate::open_files_in(folder.path()) == 0));
}

#[test]
fn a_closure_may_use_rayon() {
    use rayon::prelude::*;
    crate::at_each_budget(|ctx| {
        let sums = ctx.range(0..2000).map(|&n| (0..n).into_par_iter().sum::<u64>()).sort();
        assert_eq!(sums.max().unwrap(), Some(1998 * 1999 / 2));
    });
}

#[test]
fn take_keeps_to_the_result_limit() {
    let ctx = small().result_limit(1 << 20).build().unwrap();
    let lines = ctx.range(0..100_000).map(|n| format!("{n:0100}"));
    assert_eq!(lines.take(1000).unwrap().len(), 1000);
    assert_eq!(lines.take(usize::MAX).unwrap_err().kind(), lines.collect().unwrap_err().kind());
}
