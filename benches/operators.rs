//! The sorter, the hash table, the spill path, and the manager under contention.

mod rig;

use std::hint::black_box;

use brimful_memory::{Cancel, Events, PageKind, Result, TaskMemory};
use brimful_storage::{RunReader, RunWriter};
use criterion::Throughput;
use rig::{RECORDS, Rig};

fn through_disk(rig: &Rig, bytes: &[u8]) -> Result<()> {
    let mut writer = RunWriter::new(&rig.disk);
    writer.write(bytes)?;
    let run = writer.finish()?;
    run.move_to_disk()?;
    let mut reader = RunReader::new(run);
    while black_box(reader.next_block()?).is_some() {}
    Ok(())
}

fn grow_and_shrink(rig: &Rig, times: u64) -> Result<()> {
    let mut memory = TaskMemory::admit(&rig.manager, 0, Cancel::default())?.reserve("bench", 0)?;
    for _ in 0..times {
        memory.try_grow(1 << 20)?;
        memory.shrink(1 << 20);
    }
    Ok(())
}

fn main() -> Result<()> {
    let mut criterion = rig::quick();
    let rig = |budget_mib| Rig::new(budget_mib, PageKind::OffHeap, Events::default());
    let (roomy, tight, unique) = (rig(256)?, rig(20)?, rig::keys(u64::MAX));

    let mut group = criterion.benchmark_group("operators");
    group.throughput(Throughput::Elements(RECORDS));
    group.bench_function("sorter, in memory", |it| it.iter(|| roomy.sort(&unique).unwrap()));
    group.bench_function("sorter, spilling", |it| it.iter(|| tight.sort(&unique).unwrap()));
    for distinct in [100, 100_000] {
        let keys = rig::keys(distinct);
        group.bench_function(format!("hash table, {distinct} keys"), |it| it.iter(|| roomy.aggregate(&keys).unwrap()));
    }
    group.bench_function("hash table, unique keys", |it| it.iter(|| roomy.aggregate(&unique).unwrap()));
    group.bench_function("hash table, spilling", |it| it.iter(|| tight.aggregate(&unique).unwrap()));

    let bytes = vec![1; 64 << 20];
    group.throughput(Throughput::Bytes(bytes.len() as u64));
    group.bench_function("spill path", |it| it.iter(|| through_disk(&roomy, &bytes).unwrap()));

    const GRANTS: u64 = 1 << 16;
    group.throughput(Throughput::Elements(GRANTS));
    for threads in [1, 4, 16] {
        let contend = || {
            std::thread::scope(|scope| {
                (0..threads).for_each(|_| _ = scope.spawn(|| grow_and_shrink(&roomy, GRANTS / threads).unwrap()))
            })
        };
        group.bench_function(format!("manager, {threads} threads"), |it| it.iter(contend));
    }
    Ok(())
}
