//! The library, as its users see it.

mod cache;
mod cluster;
mod files;
mod folds;
mod isolated;
mod jobs;
mod model;
mod operations;
mod records;
mod simulator;
mod slips;
mod slow_disk;

use std::path::Path;
use std::time::Duration;
use std::{fs, thread};

use brimful::memory::Holdings;
use brimful::{Builder, Context};

fn small() -> Builder {
    Context::builder().memory("16m").slots(2)
}

/// Runs `test` at a roomy, a tight and the least budget, and finds nothing left after each.
fn at_each_budget(test: impl Fn(&Context)) {
    for (budget, slots) in [("512m", 2), ("40m", 3), ("16m", 1)] {
        let folder = tempfile::tempdir().unwrap();
        let ctx = Context::builder().memory(budget).slots(slots).spill_dir(folder.path()).build().unwrap();
        test(&ctx);
        assert_eq!(ctx.holdings(), Holdings::default(), "at {budget}");
        assert!(soon(|| open_files_in(folder.path()) == 0), "a spill file is still open at {budget}");
    }
}

/// Spill files have no names, so only the process's descriptors show them.
fn open_files_in(folder: &Path) -> usize {
    let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|entry| entry.ok()?.path().read_link().ok());
    targets.filter(|target| target.starts_with(folder)).count()
}

/// Whether something that another thread is about to finish holds within a second.
fn soon(holds: impl Fn() -> bool) -> bool {
    (0..200).any(|_| holds() || (thread::sleep(Duration::from_millis(5)), false).1)
}

/// The size of a large case: as given with `BRIMFUL_FULL_SIZE`, and else a fifth.
fn scaled(full: u64) -> u64 {
    if std::env::var_os("BRIMFUL_FULL_SIZE").is_some() { full } else { full / 5 }
}

fn scatter(n: u64) -> u64 {
    n.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
}
