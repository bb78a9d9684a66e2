//! Every command on every format, with input that is far larger than the budget.

use std::io::{BufRead, BufReader, Read};

use crate::{Desk, is_full_size, scatter};

const FORMATS: &[&str] = &[
    "txt",
    "csv",
    "tsv",
    "jsonl",
    #[cfg(feature = "parquet")]
    "parquet",
];
const SLOTS: [usize; 3] = [1, 2, 64];

/// The number of some lines, and checksums of them in any order and in theirs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Digest {
    count: u64,
    in_any_order: u64,
    /// `None` where no order is promised.
    in_order: Option<u64>,
}

impl Digest {
    pub fn of(lines: impl Iterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut digest = Self { in_order: Some(0), ..Self::default() };
        for checksum in lines.map(|line| u64::from(crc32fast::hash(line.as_ref()))) {
            digest.count += 1;
            digest.in_any_order += checksum;
            digest.in_order = digest.in_order.map(|so_far| scatter(so_far) ^ checksum);
        }
        digest
    }

    pub fn unordered(self) -> Self {
        Self { in_order: None, ..self }
    }

    pub fn check(self, output: impl Read) -> Result<(), String> {
        let found = Self::of(BufReader::new(output).split(b'\n').map(Result::unwrap));
        if self == found || self == found.unordered() { Ok(()) } else { Err(format!("{found:?} is not {self:?}")) }
    }
}

/// An id with its text, which has a thousand bytes on average.
fn row(id: u64) -> (u64, String) {
    (id, format!("{id:x}x{}", "x".repeat((id % 2000) as usize)))
}

fn line(format: &str, (id, text): &(u64, String)) -> String {
    match format {
        "txt" => format!("{id}-{text}"),
        "tsv" => format!("{id}\t{text}"),
        "jsonl" => format!(r#"{{"id":"{id}","text":"{text}"}}"#),
        _ => format!("{id},{text}"),
    }
}

fn header(format: &str) -> &str {
    match format {
        "txt" | "jsonl" => "",
        "tsv" => "id\ttext\n",
        _ => "id,text\n",
    }
}

/// Writes `times` the budget to `t.FORMAT` and returns the number of ids. Each row is there twice, far apart.
fn write_table(desk: &Desk, format: &str, times: u64) -> u64 {
    let ids = (times * (desk.budget_mib << 20)).div_ceil(2000);
    desk.write_lines("ids.csv", "id\n", (0..ids).map(|n| scatter(n).to_string()));
    desk.write_lines(
        &format!("t.{format}"),
        header(format),
        (0..ids).chain(0..ids).map(|n| line(format, &row(scatter(n)))),
    );
    if format == "parquet" {
        desk.ok("job convert t.parquet --format csv -o t.parquet");
    }
    ids
}

/// The commands on `file`, each with what it must give as lines.
fn jobs(file: &str, ids: u64) -> Vec<(String, Digest)> {
    let format = file.split('.').nth(1).unwrap();
    let as_read = Vec::from_iter((0..ids).map(scatter));
    let mut sorted = as_read.clone();
    match format {
        "txt" => sorted.sort_by_cached_key(|id| format!("{id}-")),
        _ => sorted.sort_unstable(),
    }
    let shown = |&id: &u64| line(if format == "txt" { "txt" } else { "tsv" }, &row(id));
    let twice = Digest::of(as_read.iter().chain(&as_read).map(shown));

    // A word is told from all others by its start, so that is enough to order it by.
    let word = |(id, place): (u64, usize)| line(format, &row(id)).split_whitespace().nth(place).map(String::from);
    let mut words = Vec::from_iter(as_read.iter().flat_map(|&id| [(id, 0), (id, 1)]).filter(|&it| word(it).is_some()));
    words.sort_by_cached_key(|&it| String::from_iter(word(it).unwrap().chars().take(40)));
    let repeated = words.into_iter().map(|it| format!("{}\t2", word(it).unwrap()));
    let words = Digest::of(repeated.chain(header(format).split_whitespace().map(|word| format!("{word}\t1"))));

    let mut calls = vec![
        ("sort _", Digest::of(sorted.iter().flat_map(|id| [id, id]).map(shown))),
        ("distinct _", Digest::of(as_read.iter().map(shown))),
        ("convert _", twice),
    ];
    calls.extend((format != "parquet").then_some(("word-count _", words)));
    calls.extend(match format {
        "txt" => [
            ("group-by _ --format lines --by line", words),
            ("join _ _ --format lines --on line --how semi", twice.unordered()),
        ],
        _ => {
            let groups = Digest::of(sorted.iter().map(|&id| format!("{id}\t2\t{}", row(id).1)));
            [
                ("group-by _ --by id --agg count,last:text", groups),
                ("join _ ids.csv --on id --how full", twice.unordered()),
            ]
        }
    });
    calls.into_iter().map(|(call, expected)| (call.replace('_', file), expected)).collect()
}

fn check(desk: &Desk, (job, expected): &(String, Digest), slots: usize) {
    let through = if job.contains("parquet") { "-o out.parquet && job convert out.parquet" } else { "" };
    let script = format!("job {job} --slots {slots} {through} --to lines");
    let (found, outcome) = desk.watch(&script, |out| expected.check(out));
    assert_eq!((outcome.status, found), (0, Ok(())), "{script}: {}", outcome.err);
}

#[test]
fn every_command_on_every_format_keeps_to_its_budget() {
    // In the quick form a job runs on one slot count, and they take turns.
    let (budgets, slot_counts, times): (&[_], _, _) =
        if is_full_size() { (&[32, 64, 256], 3, 20) } else { (&[32], 1, 2) };
    let mut turns = SLOTS.into_iter().cycle();
    for &budget_mib in budgets {
        for format in FORMATS {
            let desk = Desk { budget_mib, ..Desk::new() };
            for job in jobs(&format!("t.{format}"), write_table(&desk, format, times)) {
                turns.by_ref().take(slot_counts).for_each(|slots| check(&desk, &job, slots));
            }
            println!("{format} passed at {budget_mib} MiB");
        }
    }
}

#[test]
fn compressed_input_keeps_to_the_budget() {
    let desk = Desk { budget_mib: 32, ..Desk::new() };
    let ids = write_table(&desk, "csv", if is_full_size() { 20 } else { 1 });
    for file in ["t.csv.gz", "t.csv.zst"] {
        desk.ok(&format!("job convert t.csv -o {file}"));
        jobs(file, ids).iter().zip(SLOTS.into_iter().cycle()).for_each(|(job, slots)| check(&desk, job, slots));
    }
}

#[test]
fn text_and_csv_keep_to_the_least_budget() {
    let desk = Desk { budget_mib: 16, ..Desk::new() };
    for format in ["txt", "csv"] {
        let ids = write_table(&desk, format, if is_full_size() { 20 } else { 1 });
        jobs(&format!("t.{format}"), ids).iter().for_each(|job| check(&desk, job, 2));
    }
}
