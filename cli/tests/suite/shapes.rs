//! Jobs on inputs of random shapes, each against a model and inside its budget. `BRIMFUL_SEEDS=0..500` runs many.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;

use fastrand::Rng;

use crate::Desk;
use crate::budget::Digest;

#[derive(Debug)]
struct Shape {
    files: usize,
    /// With its compression.
    extension: String,
    /// Besides a key and a text.
    columns: usize,
    usual_len: usize,
    /// One record in this many is large.
    large_every: usize,
    keys: u64,
    /// The share of the rows that have one key.
    skew: f64,
    bytes: usize,
}

/// A key, and the other cells.
type Row = (String, String);

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

impl Shape {
    fn draw(random: &mut Rng, budget: usize) -> Self {
        Self {
            files: pick(random, &[1, 1, 3, 40, budget / 7000]),
            extension: [pick(random, &["csv", "tsv", "jsonl"]), pick(random, &["", "", ".gz", ".zst"])].concat(),
            columns: pick(random, &[0, 3, 40, 1000]),
            usual_len: pick(random, &[8, 100, 3000, 100_000]),
            large_every: pick(random, &[usize::MAX, usize::MAX, 5000, 300, 3]),
            keys: pick(random, &[1, 100, u64::MAX]),
            skew: pick(random, &[0.0, 0.0, 0.9]),
            bytes: budget * pick(random, &[1, 4, 6]) / 4,
        }
    }

    fn rows(&self, random: &mut Rng, budget: usize) -> Vec<Row> {
        let mut rows = Vec::new();
        let mut bytes = 0;
        while bytes < self.bytes || rows.len() < self.files {
            let key = if random.f64() < self.skew { 0 } else { random.u64(..self.keys) };
            let is_large = bytes < self.bytes && random.usize(..self.large_every) == 0;
            let longest = if is_large {
                budget / 16 - 20_000
            } else if bytes < self.bytes {
                self.usual_len
            } else {
                8
            };
            let text = format!("t{:x}{}", random.u32(..), "x".repeat(random.usize(longest / 2..longest)));
            rows.push((format!("k{key:x}"), text + &"\tv".repeat(self.columns)));
            bytes += rows[rows.len() - 1].1.len() + 40;
        }
        rows
    }

    fn render(&self, rows: &[Row]) -> String {
        let names =
            Vec::from_iter(["k".into(), "t".into()].into_iter().chain((0..self.columns).map(|i| format!("c{i}"))));
        let lines = rows.iter().map(|(key, rest)| format!("{key}\t{rest}"));
        if self.extension.starts_with("jsonl") {
            let member = |(name, cell): (&String, &str)| format!(r#""{name}":"{cell}""#);
            let object = |line: String| Vec::from_iter(names.iter().zip(line.split('\t')).map(member)).join(",");
            return lines.map(|line| format!("{{{}}}\n", object(line))).collect();
        }
        let text = String::from_iter([names.join("\t")].into_iter().chain(lines).map(|line| line + "\n"));
        if self.extension.starts_with("csv") { text.replace('\t', ",") } else { text }
    }

    fn write(&self, desk: &Desk, rows: &[Row]) {
        for file in 0..self.files {
            let text = self.render(&rows[rows.len() * file / self.files..rows.len() * (file + 1) / self.files]);
            let bytes = if self.extension.ends_with(".gz") {
                let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
                encoder.write_all(text.as_bytes()).and(encoder.finish()).unwrap()
            } else if self.extension.ends_with(".zst") {
                zstd::encode_all(text.as_bytes(), 1).unwrap()
            } else {
                text.into_bytes()
            };
            desk.write(&format!("t/{file:05}.{}", self.extension), bytes);
        }
    }
}

/// A job on the folder `t`, with what it must give as lines.
fn draw_job(random: &mut Rng, desk: &Desk, rows: &[Row]) -> (&'static str, Digest) {
    let line = |(key, rest): &Row| format!("{key}\t{rest}");
    let mut sorted = Vec::from_iter(rows);
    sorted.sort_by_key(|(key, _)| key);
    match random.u32(..7) {
        0 => ("convert t", Digest::of(rows.iter().map(line))),
        1 => ("sort t --by k", Digest::of(sorted.into_iter().map(line))),
        2 => ("sort t --by k --top 1000", Digest::of(sorted.into_iter().take(1000).map(line))),
        3 => ("distinct t", {
            let mut seen = BTreeSet::new();
            Digest::of(rows.iter().filter(|&row| seen.insert(row)).map(line))
        }),
        4 => ("distinct t --by k", {
            let mut seen = BTreeSet::new();
            Digest::of(rows.iter().filter(|(key, _)| seen.insert(key)).map(line))
        }),
        5 => ("group-by t --by k --agg count,max:t", {
            let mut groups = BTreeMap::<&str, (u64, &str)>::new();
            for (key, rest) in rows {
                let (count, greatest) = groups.entry(key).or_default();
                *count += 1;
                *greatest = rest.split('\t').next().unwrap().max(greatest);
            }
            Digest::of(groups.iter().map(|(key, (count, greatest))| format!("{key}\t{count}\t{greatest}")))
        }),
        _ => ("join t keys.csv --on k", {
            let keys = BTreeSet::from_iter(rows.iter().step_by(2).map(|(key, _)| key));
            desk.write_lines("keys.csv", "k,w\n", keys.iter().map(|key| format!("{key},w")));
            Digest::of(rows.iter().filter(|(key, _)| keys.contains(key)).map(|row| line(row) + "\tw")).unordered()
        }),
    }
}

#[test]
fn every_shape_gives_the_right_answer_inside_the_budget() {
    let named = std::env::var("BRIMFUL_SEEDS").unwrap_or("0..12".into());
    let (first, end) = named.split_once("..").unwrap();
    for seed in first.parse().unwrap()..end.parse::<u64>().unwrap() {
        let mut random = Rng::with_seed(crate::scatter(seed + 1));
        let desk = Desk { budget_mib: pick(&mut random, &[32, 32, 64]), ..Desk::new() };
        let budget = (desk.budget_mib << 20) as usize;
        let shape = Shape::draw(&mut random, budget);
        let rows = shape.rows(&mut random, budget);
        shape.write(&desk, &rows);
        if cfg!(feature = "parquet") && seed % 3 == 2 {
            println!("BRIMFUL_SEEDS={seed}..{}: to Parquet at {} MiB from {shape:?}", seed + 1, desk.budget_mib);
            desk.ok("job convert t -o t.parquet && rm -r t && mkdir t && mv t.parquet t");
        }
        for _ in 0..2 {
            let (job, expected) = draw_job(&mut random, &desk, &rows);
            let script = format!("job {job} --slots {} --to lines", pick(&mut random, &[1, 2, 16]));
            println!("BRIMFUL_SEEDS={seed}..{}: {script} at {} MiB on {shape:?}", seed + 1, desk.budget_mib);
            let (found, outcome) = desk.watch(&script, |out| expected.check(out));
            assert_eq!((outcome.status, found), (0, Ok(())), "{}", outcome.err);
        }
    }
}
