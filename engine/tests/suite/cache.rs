use brimful::memory::Holdings;
use brimful::{Accumulator, Context, ErrorKind, Rdd, StorageLevel};

use crate::{scatter, small};

/// About this many MiB, and the count of records computed.
fn counted(ctx: &Context, mib: u64) -> (Rdd<[u64; 16]>, Accumulator<u64>) {
    let computed = Accumulator::new(0);
    let counter = computed.clone();
    (ctx.range_in(0..mib * 8000, mib as usize).map(move |&n| (counter.add(1), [n; 16]).1), computed)
}

#[test]
fn what_does_not_fit_is_recomputed_or_read_from_disk() {
    use StorageLevel::*;
    for (level, mib, recomputes, on_disk) in [
        (MemoryOnly, 4, false, false),
        (MemoryOnly, 60, true, false),
        (MemoryAndDisk, 4, false, false),
        (MemoryAndDisk, 60, false, true),
        (DiskOnly, 4, false, true),
        (OffHeap, 60, false, true),
    ] {
        let ctx = small().memory("48m").build().unwrap();
        let (rdd, computed) = counted(&ctx, mib);
        let kept = rdd.persist(level);
        assert!((0..2).all(|_| kept.map(|record| record[15]).iter().unwrap().map(Result::unwrap).eq(0..mib * 8000)));
        assert_eq!(
            (computed.value() > mib * 8000, ctx.holdings().disk > 0),
            (recomputes, on_disk),
            "{level:?}, {mib} MiB"
        );
        assert_eq!(ctx.metrics().diagnosis().iter().any(|finding| finding.title == "Cache thrash"), recomputes);
        kept.unpersist();
        assert_eq!(kept.count().unwrap(), mib * 8000);
        assert_eq!(ctx.holdings(), Holdings::default());
    }
}

#[test]
fn execution_takes_back_what_the_cache_borrowed_unless_the_policy_is_static() {
    for (is_static, evicts) in [("false", true), ("true", false)] {
        let settings = Context::builder().conf("spark.executor.memory", "450m").slots(1);
        let ctx = settings.conf("spark.memory.useLegacyMode", is_static).build().unwrap();
        let kept = counted(&ctx, 64).0.cache();
        kept.count().unwrap();
        let before = ctx.holdings().granted.storage;
        ctx.range(0..3_000_000).map(|&n| scatter(n)).sort().count().unwrap();
        let (after, region) = (ctx.holdings().granted.storage, ctx.layout().pools.storage);
        assert_eq!((before > region, after < before), (evicts, evicts));
        assert!(after <= region && after >= before.min(region - (3 << 20)));
    }
}

#[test]
fn the_engine_gives_way_to_unmanaged_memory() {
    let ctx = Context::builder().memory("64m").slots(1).build().unwrap();
    let kept = counted(&ctx, 40).0.cache();
    kept.count().unwrap();
    ctx.register_unmanaged("host", || Some(40 << 20));
    ctx.poll_unmanaged().unwrap();
    assert!(ctx.holdings().pages as u64 <= ctx.layout().pools.unified - (40 << 20));
    kept.unpersist();
    ctx.range(0..1_000_000).sort().count().unwrap();
    assert!(ctx.metrics().spills > 0);
}

#[test]
fn a_stream_is_read_once_unless_it_is_persisted() {
    let ctx = small().build().unwrap();
    let once = ctx.stream(0..10u64);
    assert_eq!(once.count().unwrap(), 10);
    let error = once.count().unwrap_err();
    assert!(error.kind() == ErrorKind::Misuse && error.to_string().contains("persist"));
    let kept = ctx.stream((0..200_000u64).map(|n| [n; 16])).cache();
    assert_eq!(kept.take(1).unwrap(), [[0; 16]]);
    assert!((0..2).all(|_| kept.iter().unwrap().map(|record| record.unwrap()[0]).eq(0..200_000)));
}

#[test]
fn a_broadcast_value_outlives_its_block_and_is_decoded_once() {
    let ctx = small().memory("48m").storage_fraction(0.0).build().unwrap();
    let table = ctx.broadcast(&Vec::from_iter(0..200_000u64)).unwrap();
    let hungry = |rdd: Rdd<u64>| rdd.sort().count().unwrap();
    let numbers = ctx.range(0..3_000_000);
    assert_eq!(ctx.holdings().granted.blocks, 1);
    hungry(numbers.clone());
    assert_eq!((ctx.holdings().granted.blocks, table.value().unwrap()[199_999]), (0, 199_999));
    let first = table.value().unwrap().as_ptr();
    let _filler = vec![0u64; 200_000];
    assert_eq!(numbers.map_with(&table, |table, &n| table[n as usize % table.len()]).max().unwrap(), Some(199_999));
    assert_eq!(table.value().unwrap().as_ptr(), first);
}

#[test]
fn caching_does_not_change_a_sample() {
    crate::at_each_budget(|ctx| {
        let shuffled = ctx.range(0..300_000).map(|&n| crate::scatter(n)).distinct();
        for numbers in [ctx.range(0..300_000).filter(|n| n % 3 > 0), shuffled] {
            let picked = |numbers: &Rdd<u64>| numbers.sample(0.01, 7).collect().unwrap();
            let cached = numbers.cache();
            assert!(picked(&cached) == picked(&numbers) && picked(&cached) == picked(&numbers));
        }
    });
}

#[test]
fn a_cached_dataset_can_be_cancelled() {
    let (ctx, canceller) = (small().build().unwrap(), brimful::Canceller::default());
    let own = canceller.clone();
    let cancelling = ctx.range(0..50_000_000).filter(move |_| (own.cancel(), false).1);
    let error = cancelling.cancelled_by(&canceller).cache().count().unwrap_err();
    assert_eq!(error.kind(), brimful::ErrorKind::Cancelled);
}
