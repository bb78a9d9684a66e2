//! The library, as its users see it.

mod cache;
mod files;
mod isolated;
mod jobs;
mod model;
mod operations;
mod simulator;
mod slips;

use brimful::memory::Holdings;
use brimful::{Builder, Context};

fn small() -> Builder {
    Context::builder().memory("16m").slots(2)
}

/// Runs `test` at a roomy, a tight and the least budget, and finds nothing left after each.
fn at_each_budget(test: impl Fn(&Context)) {
    for (budget, slots) in [("512m", 2), ("40m", 3), ("16m", 1)] {
        let ctx = Context::builder().memory(budget).slots(slots).build().unwrap();
        test(&ctx);
        assert_eq!(ctx.holdings(), Holdings::default(), "at {budget}");
    }
}

/// The size of a large case: as given with `BRIMFUL_FULL_SIZE`, and else a fifth.
fn scaled(full: u64) -> u64 {
    if std::env::var_os("BRIMFUL_FULL_SIZE").is_some() { full } else { full / 5 }
}

fn scatter(n: u64) -> u64 {
    n.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
}
