//! How more slots make more spills: `cargo run --release --example spill_vs_cores -- --help`.
//!
//! The budget, the data and the partitions stay the same, and each partition is a task of its own. Each of N tasks may
//! hold 1/N of the pool, so they spill once that is less than a partition needs. `spill_in_spark.py` runs the same job in
//! Spark.

mod chart;

use std::num::NonZero;
use std::path::PathBuf;

use brimful::Context;
use brimful::memory::{PageKind, Policy};
use brimful::metrics::Metrics;
use chart::Panel;
use clap::{Parser, ValueEnum};
use serde::Serialize;

const MIB: f64 = (1 << 20) as f64;

/// Runs one job on more and more slots. Prints a table, and writes it as CSV and as a chart.
#[derive(Parser)]
struct Settings {
    #[arg(long, value_enum, default_value_t = Job::Aggregate)]
    job: Job,
    /// The budget
    #[arg(long, default_value = "96m")]
    memory: String,
    /// The size of the data. A record is a key and four numbers, 40 bytes in all
    #[arg(long, default_value = "9000000")]
    records: NonZero<u64>,
    /// How many different keys the records have. They come round in turn
    #[arg(long, default_value = "250000")]
    keys: NonZero<u64>,
    #[arg(long, default_value_t = 12)]
    partitions: usize,
    /// The numbers of slots to try
    #[arg(long, value_delimiter = ',', default_value = "1,2,3,4,5,6,8,10")]
    slots: Vec<usize>,
    #[arg(long, default_value = "unified", value_parser = ["unified", "static"])]
    policy: String,
    #[arg(long, default_value = "off-heap", value_parser = ["off-heap", "on-heap"])]
    pages: String,
    /// The files' path, to which .csv and .svg are added
    #[arg(long, default_value = "spill_vs_cores")]
    output: PathBuf,
}

#[derive(Clone, Copy, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
enum Job {
    /// Sum the numbers of each key
    Aggregate,
    /// Sort the records by key
    Sort,
}

/// The settings and the figures of one run's first stage. Sizes are bytes.
#[derive(Serialize)]
struct Row {
    job: Job,
    records: u64,
    keys: u64,
    partitions: usize,
    policy: String,
    pages: String,
    pool: u64,
    slots: usize,
    tasks_at_once: usize,
    /// What a task wants for its partition and its buffers.
    task_need: u64,
    /// The median of the tasks' peaks.
    task_peak: u64,
    spills: u64,
    spilled_memory: u64,
    written_to_disk: u64,
    seconds: f64,
}

impl Settings {
    fn run(&self, slots: usize) -> brimful::Result<Metrics> {
        let ctx = Context::builder()
            .memory(&self.memory)
            .policy(if self.policy == "static" { Policy::Static } else { Policy::Unified })
            .page_kind(if self.pages == "on-heap" { PageKind::OnHeap } else { PageKind::OffHeap })
            .partitions(self.partitions)
            .slots(slots)
            .build()?;
        let keys = self.keys;
        let record = move |&n: &u64| (fastrand::Rng::with_seed(n % keys).u64(..), [n as f64; 4]);
        let pairs = ctx.range_in(0..self.records.get(), self.partitions).map(record);
        match self.job {
            Job::Aggregate => pairs.reduce_by_key(|a, b| std::array::from_fn(|i| a[i] + b[i])).count()?,
            Job::Sort => pairs.sort_by_key().count()?,
        };
        Ok(ctx.metrics())
    }

    fn measure(&self, slots: usize) -> brimful::Result<Row> {
        let metrics = self.run(slots)?;
        let stage = &metrics.stages[0];
        let mut peaks = Vec::from_iter(stage.tasks.iter().map(|task| task.peak_execution));
        peaks.sort_unstable();
        Ok(Row {
            job: self.job,
            records: self.records.get(),
            keys: self.keys.get(),
            partitions: self.partitions,
            policy: self.policy.clone(),
            pages: self.pages.clone(),
            pool: metrics.execution_limit,
            slots,
            tasks_at_once: stage.tasks_at_once,
            task_need: stage.wanted,
            task_peak: peaks[peaks.len() / 2],
            spills: stage.work.spills,
            spilled_memory: stage.work.spilled_memory,
            written_to_disk: stage.work.spilled_disk,
            seconds: stage.seconds,
        })
    }
}

impl Row {
    fn share(&self) -> u64 {
        self.pool / self.tasks_at_once as u64
    }

    fn print(&self) {
        let [share, need, peak, spilled, written] =
            [self.share(), self.task_need, self.task_peak, self.spilled_memory, self.written_to_disk].map(mib);
        let Self { slots, tasks_at_once, spills, seconds, .. } = self;
        print!("{slots:>5} {tasks_at_once:>8} {share:>6.1} {need:>10.1} {peak:>10.1}");
        println!(" {spills:>7} {spilled:>8.0} {written:>8.0} {seconds:>8.2}");
    }
}

fn mib(bytes: u64) -> f64 {
    bytes as f64 / MIB
}

/// The slots at which 1/N of the pool is just what a task needs. Buffers shrink with the share, so the need is that of
/// the run in which the two come nearest.
fn predicted_knee(rows: &[Row]) -> Option<f64> {
    let nearest = rows.iter().min_by_key(|row| row.share().abs_diff(row.task_need))?;
    Some(nearest.pool as f64 / nearest.task_need as f64)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let settings = Settings::parse();
    let mut rows = Vec::new();
    println!("slots  at once    1/N  task need  task peak  spills  spilled  to disk  seconds");
    for &slots in &settings.slots {
        let row = settings.measure(slots)?;
        row.print();
        rows.push(row);
    }
    let knee = predicted_knee(&rows).ok_or("give at least one number of slots")?;
    println!("Sizes are MiB. The 1/N rule puts the knee at {knee:.1} slots.");

    let line =
        |name, size: fn(&Row) -> u64| (name, rows.iter().map(|row| (row.slots as f64, mib(size(row)))).collect());
    let panel = |title, lines| Panel { title, lines, mark: Some(("knee by the 1/N rule", knee)) };
    let spilled = vec![line("spilled", |row| row.spilled_memory), line("written to disk", |row| row.written_to_disk)];
    let held = vec![line("its need", |row| row.task_need), line("its share, 1/N", Row::share)];
    let panels = [panel("All tasks, MiB", spilled), panel("One task, MiB", held)];
    chart::draw(&settings.output.with_added_extension("svg"), "slots", &panels)?;

    let table = settings.output.with_added_extension("csv");
    let mut writer = csv::Writer::from_path(&table)?;
    rows.iter().try_for_each(|row| writer.serialize(row))?;
    writer.flush()?;
    println!("wrote {}", table.display());
    Ok(())
}
