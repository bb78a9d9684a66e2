//! The same sort and aggregation on a boxed object for each record, on on-heap pages and on off-heap pages; and the
//! cost of a page itself. It ends with a table, and writes that as the chart `paging.svg`.

mod bars;
mod rig;

use std::alloc::System;
use std::collections::HashMap;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use brimful_memory::{Events, MemoryEvent, Need, PageKind, Result};
use criterion::{BatchSize, Criterion, Throughput};
use rig::{RECORDS, Rig};
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const KINDS: [(&str, PageKind); 2] = [("on-heap pages", PageKind::OnHeap), ("off-heap pages", PageKind::OffHeap)];

/// Returns the bytes held at the end, with the 16 that glibc adds to an allocation and rounds it to.
fn boxed(job: &str, keys: &[[u8; 8]]) -> u64 {
    let footprint = |size: usize| (size + 8).next_multiple_of(16).max(32);
    if job == "sort" {
        let mut records = Vec::from_iter(keys.iter().map(|&key| Box::new((u64::from_be_bytes(key), [0u8; 24]))));
        records.sort_unstable_by_key(|record| record.0);
        records.iter().for_each(|record| _ = black_box((record.0, record.1[0])));
        return (records.capacity() * 8 + records.len() * footprint(32)) as u64;
    }
    let mut sums: HashMap<u64, Box<u64>> = HashMap::new();
    keys.iter().for_each(|&key| **sums.entry(u64::from_be_bytes(key)).or_default() += 1);
    sums.iter().for_each(|(key, sum)| _ = black_box((*key, **sum)));
    (sums.capacity() * 8 / 7 * 17 + sums.len() * footprint(8)) as u64
}

/// For each job and layout, the nanoseconds, the bytes and the allocations of one record.
fn records(criterion: &mut Criterion) -> Result<Vec<(String, [f64; 3])>> {
    let mut rows = Vec::new();
    for (job, keys) in [("sort", rig::keys(u64::MAX)), ("aggregation", rig::keys(RECORDS))] {
        let mut group = criterion.benchmark_group(job);
        group.throughput(Throughput::Elements(RECORDS));
        let mut measure = |name: &str, run: &dyn Fn() -> u64| {
            let region = Region::new(ALLOCATOR);
            let (bytes, allocations) = (run(), region.change().allocations);
            let mut fastest = f64::MAX;
            group.bench_function(name, |bencher| {
                bencher.iter(|| {
                    let started = Instant::now();
                    run();
                    fastest = fastest.min(started.elapsed().as_secs_f64());
                });
            });
            // A benchmark that the command line leaves out has no time.
            if fastest < f64::MAX {
                let figures = [fastest * 1e9, bytes as f64, allocations as f64].map(|total| total / RECORDS as f64);
                rows.push((format!("{job}, {name}"), figures));
            }
        };
        measure("boxed", &|| boxed(job, &keys));
        for (name, kind) in KINDS {
            let (peak, mut events) = (Arc::new(AtomicU64::new(0)), Events::default());
            let listener = peak.clone();
            events.listen(move |event| {
                if let MemoryEvent::Wanted { bytes, .. } = event {
                    listener.store(*bytes, Relaxed);
                }
            });
            let rig = Rig::new(256, kind, events)?;
            measure(name, &|| {
                if job == "sort" { rig.sort(&keys) } else { rig.aggregate(&keys) }.expect("it fits");
                peak.load(Relaxed)
            });
        }
    }
    Ok(rows)
}

/// Takes 64 MiB of pages and touches all of it, since the first touch is what costs.
fn fill(rig: &Rig) -> Result<()> {
    let size = rig.manager.sizing().page;
    let memory = rig.task()?.reserve(Need::new("benchmark", 0))?;
    let mut grant = memory.try_grant(64 << 20)?.expect("it fits");
    let mut pages = (0..(64 << 20) / size).map(|_| grant.split(size).into_page()).collect::<Result<Vec<_>>>()?;
    pages.iter_mut().flat_map(|page| page.iter_mut().step_by(4096)).for_each(|byte| *byte = 1);
    black_box(pages);
    Ok(())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut criterion = rig::quick();
    let rows = records(&mut criterion)?;
    let mut group = criterion.benchmark_group("64 MiB of pages");
    for (name, kind) in KINDS {
        let rig = || Rig::new(256, kind, Events::default()).expect("the budget is valid");
        group.bench_function(format!("{name}, fresh"), |it| {
            it.iter_batched_ref(rig, |rig| fill(rig), BatchSize::PerIteration)
        });
        let used = rig();
        group.bench_function(format!("{name}, recycled"), |it| it.iter(|| fill(&used)));
    }
    println!("{:<28} fastest ns  bytes  allocations", "for each record");
    for (name, [time, bytes, allocations]) in &rows {
        println!("{name:<28} {time:>10.0} {bytes:>6.1} {allocations:>12.4}");
    }
    let bars = Vec::from_iter(rows.into_iter().map(|(name, [time, bytes, _])| (name, [time, bytes])));
    bars::draw("paging.svg", ["Nanoseconds for each record", "Bytes for each record"], &bars)
}
