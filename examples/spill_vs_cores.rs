//! How more slots make more spills: `cargo run --release --example spill_vs_cores`.
//!
//! The budget, the data and the partitions stay the same, and adaptation is off. Each of N tasks may hold 1/N of the
//! pool, so they spill once that is less than a partition needs.

mod chart;

use brimful::metrics::Metrics;
use brimful::{Context, Result};

const MIB: f64 = (1 << 20) as f64;
const BUDGET: &str = "160m";
const PARTITIONS: usize = 32;
const RECORDS: u64 = 220_000 * PARTITIONS as u64;

fn run(job: &str, slots: usize) -> Result<Metrics> {
    let ctx = Context::builder().memory(BUDGET).slots(slots).partitions(PARTITIONS).build()?;
    let pairs = ctx.range_in(0..RECORDS, PARTITIONS).map(|&n| (fastrand::Rng::with_seed(n).u64(..), [n; 8]));
    match job {
        "sort" => pairs.sort_by_key().count()?,
        _ => pairs.reduce_by_key(|a, b| a.max(b)).count()?,
    };
    Ok(ctx.metrics())
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (mut spilled, mut peaks, mut shares) = (Vec::new(), Vec::new(), Vec::new());
    println!("job          slots  at once  spills  from memory  to disk  task peak      1/N  seconds");
    for job in ["sort", "aggregation"] {
        let (mut held, mut peak) = (Vec::new(), Vec::new());
        shares.clear();
        for slots in [1, 2, 3, 4, 5, 6, 8, 10, 12, 16] {
            let metrics = run(job, slots)?;
            let stage = &metrics.stages[0];
            let mut task_peaks = Vec::from_iter(stage.tasks.iter().map(|task| task.peak_execution));
            task_peaks.sort_unstable();
            let [memory, disk, median, share] = [
                metrics.spilled_memory,
                metrics.spilled_disk,
                task_peaks[task_peaks.len() / 2],
                metrics.unified / stage.tasks_at_once as u64,
            ]
            .map(|bytes| bytes as f64 / MIB);
            print!("{job:<12} {slots:>5} {:>8} {:>7}", stage.tasks_at_once, metrics.spills);
            println!(" {memory:>12.0} {disk:>8.0} {median:>10.1} {share:>8.1} {:>8.2}", metrics.seconds);
            for (line, size) in [(&mut held, memory), (&mut peak, median), (&mut shares, share)] {
                line.push((slots as f64, size));
            }
        }
        spilled.push((job, held));
        peaks.push((job, peak));
    }
    println!("Sizes are MiB, and a task's peak is the median of the first stage's.");
    peaks.push(("1/N of the pool", shares.split_off(2)));
    chart::draw("spill_vs_cores.svg", "slots", &[("Spilled from memory, MiB", spilled), ("A task's peak, MiB", peaks)])
}
