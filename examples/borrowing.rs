//! What a large aggregation does to a full cache: `cargo run --release --example borrowing`.
//!
//! The layout is Spark's for a 1g executor. The cache borrows what execution leaves free, and execution takes it
//! back, down to the storage region.

mod chart;

use brimful::memory::{ByteSize, RunWriter};
use brimful::{Context, Result};

const MIB: usize = 1 << 20;
const BLOCKS: usize = 38;
const BLOCK: usize = 8 * MIB;
const KEYS: u64 = 5_000_000;

struct Outcome {
    before: usize,
    after: usize,
}

fn run(label: &str, key: &str, value: &str) -> Result<(Outcome, String)> {
    let ctx = Context::builder().conf("spark.executor.memory", "1g").conf(key, value).slots(1).build()?;
    // One record fills a page, so a block is exactly its size. Ten bytes are the record's header.
    let page = ctx.sizing().page;
    let record = vec![7u8; RunWriter::capacity(page) - 10];
    let cached =
        ctx.range_in(0..(BLOCKS * BLOCK / page) as u64, BLOCKS).flat_map(move |_, out| out.push(&record[..])).cache();
    cached.count()?;
    let before = ctx.holdings().granted.blocks;

    let sums =
        ctx.range(0..KEYS).map(|&key| (key, [key; 8])).reduce_by_key(|a, b| std::array::from_fn(|i| a[i] + b[i]));
    assert_eq!(sums.count()?, KEYS);
    let (after, metrics) = (ctx.holdings().granted.blocks, ctx.metrics());
    let [region, peak, spilled] =
        [metrics.storage_region, metrics.peak_execution, metrics.spilled_memory].map(ByteSize);
    let row = format!("{label:<22} {region:>10} {before:>7} {after:>6} {peak:>15} {:>7} {spilled:>10}", metrics.spills);
    Ok((Outcome { before, after }, row))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (Outcome { before, after }, row) = run("unified, 0.5 (default)", "spark.memory.storageFraction", "0.5")?;
    println!("blocks before: {before}\nblocks after: {after}\n");
    println!(
        "{:<22} {:>10} {:>7} {:>6} {:>15} {:>7} {:>10}",
        "policy", "region", "before", "after", "peak execution", "spills", "spilled"
    );
    println!("{row}\n{}", run("static", "spark.memory.useLegacyMode", "true")?.1);

    let mut outcomes = vec![(0.5f64, before, after)];
    for fraction in [0.0, 0.1, 0.3, 0.7, 0.9] {
        let (Outcome { before, after }, row) =
            run(&format!("unified, {fraction:.1}"), "spark.memory.storageFraction", &fraction.to_string())?;
        println!("{row}");
        outcomes.push((fraction, before, after));
    }
    outcomes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (before, after) = outcomes.iter().map(|&(x, before, after)| ((x, before as f64), (x, after as f64))).unzip();
    let lines = vec![("before the aggregation", before), ("after it", after)];
    let panel = chart::Panel { title: "Cached blocks of 8 MiB", lines, mark: None };
    chart::draw("borrowing.svg".as_ref(), "spark.memory.storageFraction", &[panel])
}
