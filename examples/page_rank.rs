//! PageRank on a generated graph: `cargo run --release --example page_rank -- [EDGES [BUDGET [cached|uncached]]]`.
//!
//! Every round joins the ranks with the same links, so caching them saves grouping the edges again.

use brimful::{Context, Result, StorageLevel};

const ROUNDS: usize = 5;
const DAMPING: f64 = 0.85;

/// Every page has ten links, and low-numbered pages get the most.
fn edge(number: u64, pages: u64) -> (u64, u64) {
    (number % pages, (fastrand::Rng::with_seed(number).f64().powi(3) * pages as f64) as u64)
}

fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let edges: u64 = args.first().map_or(Ok(1_000_000), |edges| edges.parse()).map_err(brimful::Error::user)?;
    let ctx = Context::builder().memory(args.get(1).map_or("64m", |budget| budget)).build()?;
    let pages = edges.div_ceil(10);

    let mut links =
        ctx.range(0..edges).map(move |&n| edge(n, pages)).group_by_key().map_values(|to| Vec::from_iter(to.iter()));
    if args.get(2).is_none_or(|mode| mode != "uncached") {
        links = links.persist(StorageLevel::MemoryAndDisk);
    }

    let mut ranks = ctx.range(0..pages).map(|&page| (page, 1.0)).pairs();
    for round in 1..=ROUNDS {
        let shares = links.join(&ranks).flat_map(|&page, (targets, rank): &(Vec<u64>, f64), out| {
            out.push(&(page, 0.0));
            targets.iter().for_each(|&target| out.push(&(target, rank / targets.len() as f64)));
        });
        let next = shares.reduce_by_key(|a, b| a + b).map_values(|sum| 1.0 - DAMPING + DAMPING * sum);
        let previous = std::mem::replace(&mut ranks, next.persist(StorageLevel::MemoryAndDisk));
        let squares = ranks.values().map(|rank| rank * rank).fold(0.0, |a, b| a + b)?;
        previous.unpersist();
        println!("round {round}: the sum of squared ranks is {squares:.12e}");
    }

    for (page, rank) in ranks.top_by(10, |_, &rank| rank)? {
        println!("page {page:>8} {rank:.12e}");
    }
    eprint!("{}", ctx.metrics());
    Ok(())
}
