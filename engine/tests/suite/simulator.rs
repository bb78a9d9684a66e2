//! Random pipelines under random settings and faults. `BRIMFUL_SEEDS=5..6` runs one again, and `0..20000` runs many.

use std::fs::File;
use std::io::{self, IoSlice, Write};
use std::os::fd::AsRawFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use brimful::memory::{Device, Holdings, PageKind, Policy, SystemDevice};
use brimful::{Builder, Canceller, Context, ErrorKind, PairRdd, Result};
use fastrand::Rng;

use crate::model::{Hook, Pair, Pipeline};
use crate::scatter;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    WriteFails,
    DiskFills,
    ShortWrites,
    ReadFails,
    /// Once, as a block is read.
    BitFlips,
    /// For good, as a block is written.
    BitRots,
    Panic,
    Cancel,
}

/// Strikes at one step: the nth write, read or record.
struct Saboteur {
    fault: Fault,
    step: u64,
    steps: AtomicU64,
    is_mended: AtomicBool,
}

impl Saboteur {
    fn strikes(&self, fault: Fault) -> bool {
        fault == self.fault && self.steps.fetch_add(1, Relaxed) == self.step
    }

    fn has_struck(&self) -> bool {
        self.steps.load(Relaxed) > self.step
    }
}

impl Device for Saboteur {
    fn write(&self, file: &File, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        if self.strikes(Fault::WriteFails)
            || self.strikes(Fault::DiskFills)
            || self.fault == Fault::DiskFills && self.has_struck() && !self.is_mended.load(Relaxed)
        {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if self.strikes(Fault::ShortWrites) {
            return Err(io::ErrorKind::Interrupted.into());
        }
        match parts.iter().find(|part| !part.is_empty()) {
            Some(first) if self.strikes(Fault::BitRots) => {
                let mut bytes = Vec::from_iter(parts.iter().flat_map(|part| part.iter().copied()));
                let reach = if self.step.is_multiple_of(4) { first.len() } else { bytes.len() };
                bytes[scatter(self.step + 1) as usize % reach] ^= 1 << (self.step % 8);
                SystemDevice.write(file, &[IoSlice::new(&bytes)], offset)
            }
            Some(first) if self.fault == Fault::ShortWrites => {
                SystemDevice.write(file, &[IoSlice::new(&first[..1 + first.len() * 9 / 10])], offset)
            }
            _ => SystemDevice.write(file, parts, offset),
        }
    }

    fn read(&self, file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        SystemDevice.read(file, buffer, offset)?;
        if self.strikes(Fault::BitFlips) {
            buffer[scatter(self.step) as usize % buffer.len()] ^= 4;
        }
        if self.strikes(Fault::ReadFails) { Err(io::ErrorKind::Other.into()) } else { Ok(()) }
    }
}

fn seeds(usual: std::ops::Range<u64>, test: impl Fn(u64) + Sync) {
    let named = std::env::var("BRIMFUL_SEEDS").ok();
    let named =
        named.as_ref().and_then(|range| range.split_once("..")).map(|(a, b)| a.parse().unwrap()..b.parse().unwrap());
    for seed in named.unwrap_or(usual) {
        let (_running, watched) = mpsc::channel::<()>();
        std::thread::spawn(move || {
            if watched.recv_timeout(Duration::from_secs(120)) == Err(mpsc::RecvTimeoutError::Timeout) {
                _ = writeln!(io::stderr(), "it hangs; run it again with BRIMFUL_SEEDS={seed}..{}", seed + 1);
                std::process::abort();
            }
        });
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| test(seed)));
        assert!(outcome.is_ok(), "run it again with BRIMFUL_SEEDS={seed}..{}", seed + 1);
    }
}

fn settings(random: &mut Rng, budget: &str) -> Builder {
    let kind = random.choice([PageKind::OnHeap, PageKind::OffHeap]).unwrap();
    let policy = random.choice([Policy::Unified, Policy::Static]).unwrap();
    Context::builder().memory(budget).slots(random.usize(1..6)).page_kind(kind).policy(policy).result_limit(u64::MAX)
}

/// Forces spills and evictions: at each poll the host claims all memory, nearly all, or none. Stages poll as they
/// start, and the hook between any two records.
fn squeeze(ctx: &Context, seed: u64) {
    let (polls, pool) = (AtomicU64::new(seed), ctx.layout().execution_limit());
    ctx.register_unmanaged("host", move || {
        Some([u64::MAX, u64::MAX, pool - (3 << 20), 0][scatter(polls.fetch_add(1, Relaxed)) as usize % 4])
    });
}

/// Saves to where nothing can be taken back.
fn through_a_pipe(rdd: &PairRdd<u64, String>) -> Result<Vec<Pair>> {
    let (reader, writer) = io::pipe().unwrap();
    let text = std::thread::spawn(|| io::read_to_string(reader).unwrap());
    let saved =
        rdd.map(|key, value| format!("{key} {value}")).save_as_text_file(format!("/dev/fd/{}", writer.as_raw_fd()));
    drop(writer);
    let text = text.join().unwrap();
    let pairs = text.lines().filter_map(|line| line.split_once(' '));
    saved.map(|()| pairs.map(|(key, value)| (key.parse().unwrap(), value.into())).collect())
}

/// Runs the pipeline of `seed`, checks the outcome, and returns whether the fault struck.
fn simulate(seed: u64, fault: Fault, step: u64) -> bool {
    let mut random = Rng::with_seed(seed);
    let (saboteur, canceller) =
        (Arc::new(Saboteur { fault, step, steps: 0.into(), is_mended: false.into() }), Canceller::default());
    let budget = random.choice(["16m", "40m", "100m"]).unwrap();
    let mut builder = settings(&mut random, budget).spill_device(saboteur.clone());
    builder = match random.u32(..4) {
        0 => builder.partitions(random.usize(1..9)),
        1 => builder.broadcast_limit(0),
        2 => builder.broadcast_limit(random.u64(..4 << 20) >> random.u32(..4)),
        _ => builder,
    };
    let ctx = builder.build().unwrap();
    squeeze(&ctx, seed);
    let (striker, stopper) = (saboteur.clone(), canceller.clone());
    let (host, records, period) = (ctx.clone(), AtomicU64::new(1), random.u64(20..2000));
    let hook: Hook = Arc::new(move || {
        if records.fetch_add(1, Relaxed).is_multiple_of(period) && fault == Fault::None {
            host.poll_unmanaged().unwrap();
        }
        striker.strikes(Fault::Panic).then(|| std::panic::resume_unwind(Box::new("planted")));
        striker.strikes(Fault::Cancel).then(|| stopper.cancel());
    });
    let pipeline = Pipeline::random(&ctx, &mut random, 900_000, &hook);

    let rdd = pipeline.rdd.cancelled_by(&canceller);
    let outcome: Result<Vec<Pair>> = match random.u32(..4) {
        0 => rdd.iter().and_then(Iterator::collect),
        1 => through_a_pipe(&rdd),
        _ => rdd.collect(),
    };
    match &outcome {
        Ok(result) => assert!(pipeline.agrees(result.clone()), "a wrong answer under {fault:?}\n{}", rdd.stages()),
        Err(error) => {
            let is_expected = match (error.kind(), fault) {
                (ErrorKind::Spill, Fault::WriteFails | Fault::DiskFills | Fault::ReadFails) => true,
                (ErrorKind::Damaged, Fault::BitFlips | Fault::BitRots) => !pipeline.is_repeatable,
                (ErrorKind::Panic, Fault::Panic) => error.to_string().ends_with("planted"),
                (ErrorKind::Cancelled, Fault::Cancel) => true,
                _ => false,
            };
            assert!(is_expected && saboteur.has_struck(), "{error} under {fault:?}\n{}", rdd.stages());
        }
    }
    let struck = saboteur.has_struck();
    saboteur.is_mended.store(true, Relaxed);
    saboteur.steps.store(step + 1, Relaxed);
    if pipeline.is_repeatable && struck {
        assert!(pipeline.agrees(pipeline.rdd.collect().unwrap()), "a wrong answer after {fault:?}");
    }
    drop((rdd, pipeline, hook));
    assert_eq!(ctx.holdings(), Holdings::default());
    ctx.unregister_unmanaged("host");
    assert_eq!(ctx.range(0..100).map(|n| n % 7).distinct().count().unwrap(), 7);
    drop(ctx);
    assert_eq!(Arc::strong_count(&saboteur), 1, "something of the context outlived it");
    struck
}

const DISK_FAULTS: [Fault; 6] =
    [Fault::WriteFails, Fault::DiskFills, Fault::ShortWrites, Fault::ReadFails, Fault::BitFlips, Fault::BitRots];

#[test]
fn every_run_ends_in_the_right_answer_or_the_planted_error() {
    seeds(0..400, |seed| {
        let mut random = Rng::with_seed(!seed);
        match random.usize(..10) {
            disk @ ..6 => simulate(seed, DISK_FAULTS[disk], random.u64(..60) >> random.u32(..4)),
            other => {
                simulate(seed, [Fault::Panic, Fault::Cancel, Fault::None, Fault::None][other - 6], random.u64(..3000))
            }
        };
    });
}

#[test]
fn a_fault_at_each_step_of_one_job() {
    for fault in DISK_FAULTS {
        let seed = (0..).find(|&seed| simulate(seed, fault, 15) && !simulate(seed, fault, 80)).unwrap();
        assert!((0..).take_while(|&step| simulate(seed, fault, step)).count() > 5);
    }
}

#[test]
fn rows_order_and_samples_are_the_same_under_all_settings() {
    seeds(0..8, |seed| {
        let mut random = Rng::with_seed(seed);
        let results = ["1g", "48m", "16m"].map(|budget| {
            let ctx = settings(&mut random, budget).build().unwrap();
            let pipeline = Pipeline::random(&ctx, &mut Rng::with_seed(seed), 14 << 20, &(Arc::new(|| ()) as Hook));
            let kept = pipeline.rdd.cache();
            let (result, sample) = (kept.collect().unwrap(), kept.sample(0.3, seed).collect().unwrap());
            assert!(pipeline.agrees(result.clone()), "at {budget}");
            drop((pipeline, kept));
            assert_eq!(ctx.holdings(), Holdings::default());
            (result, sample)
        });
        assert!(results[0] == results[1] && results[1] == results[2]);
    });
}
