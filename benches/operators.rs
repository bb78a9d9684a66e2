//! The sorter, the hash table, the spill path, and the manager and the page pool under contention.

mod rig;

use std::hint::black_box;

use brimful_memory::{Cancel, Events, Need, PageKind, Reservation, Result};
use brimful_storage::Spiller;
use criterion::Throughput;
use rig::{RECORDS, Rig};

fn through_disk(rig: &Rig, bytes: &[u8]) -> Result<()> {
    let spiller = Spiller::new(&rig.task()?, &rig.disk)?;
    let mut writer = spiller.writer();
    writer.write(bytes)?;
    let run = writer.finish()?;
    run.move_to_disk()?;
    let mut reader = spiller.reader(run, 0);
    while black_box(reader.next_block()?).is_some() {}
    Ok(())
}

fn grow_and_shrink(rig: &Rig, times: u64) -> Result<()> {
    let memory = Reservation::alone(&rig.manager, Need::new("benchmark", 0), Cancel::default())?;
    for _ in 0..times {
        black_box(memory.try_grant(1 << 20)?);
    }
    Ok(())
}

/// Takes pages and gives them back, which goes through the locks of the manager and of the page pool.
fn take_pages(rig: &Rig, times: u64) -> Result<()> {
    let memory = Reservation::alone(&rig.manager, Need::new("benchmark", 0), Cancel::default())?;
    for _ in 0..times {
        black_box(memory.try_page(rig.manager.sizing().page)?);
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
    for (name, work) in [("manager", grow_and_shrink as fn(&Rig, u64) -> _), ("pages", take_pages)] {
        for threads in [1, 4, 16, 64] {
            let contend = || {
                std::thread::scope(|scope| {
                    for _ in 0..threads {
                        scope.spawn(|| work(&roomy, GRANTS / threads).unwrap());
                    }
                })
            };
            group.bench_function(format!("{name}, {threads} threads"), |it| it.iter(contend));
        }
    }
    Ok(())
}
