//! Every command on every format, with input that is far larger than the budget.

use std::io::{BufRead, BufReader};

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

/// The number of some lines and the sum of their checksums, which are the same in any order.
type Digest = (u64, u64);

fn digest(lines: impl Iterator<Item = impl AsRef<[u8]>>) -> Digest {
    lines.fold((0, 0), |(count, sum), line| (count + 1, sum + u64::from(crc32fast::hash(line.as_ref()))))
}

/// The first `count` ids with their texts, which have a thousand bytes on average.
fn rows(count: u64) -> impl Iterator<Item = (u64, String)> {
    (0..count).map(scatter).map(|id| (id, format!("{id:x}x{}", "x".repeat((id % 2000) as usize))))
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
    desk.write_lines(&format!("t.{format}"), header(format), rows(ids).chain(rows(ids)).map(|row| line(format, &row)));
    if format == "parquet" {
        desk.ok("job sort t.parquet --format csv --by text:text -o t.parquet");
    }
    ids
}

/// The commands on `file`, each with what it must give as lines.
fn jobs(file: &str, ids: u64) -> Vec<(String, Digest)> {
    let format = file.split('.').nth(1).unwrap();
    let once = digest(rows(ids).map(|row| line(if format == "txt" { "txt" } else { "tsv" }, &row)));
    let twice = (2 * once.0, 2 * once.1);
    let counted = |text: &str, count| Vec::from_iter(text.split_whitespace().map(|word| format!("{word}\t{count}")));
    let words = digest(rows(ids).flat_map(|row| counted(&line(format, &row), 2)).chain(counted(header(format), 1)));
    let mut calls = vec![("sort _", twice), ("distinct _", once), ("convert _", twice)];
    calls.extend((format != "parquet").then_some(("word-count _", words)));
    calls.extend(match format {
        "txt" => {
            [("group-by _ --format lines --by line", words), ("join _ _ --format lines --on line --how semi", twice)]
        }
        _ => {
            let groups = digest(rows(ids).map(|(id, text)| format!("{id}\t2\t{text}")));
            [("group-by _ --by id --agg count,last:text", groups), ("join _ ids.csv --on id --how full", twice)]
        }
    });
    calls.into_iter().map(|(call, expected)| (call.replace('_', file), expected)).collect()
}

fn check(desk: &Desk, (job, expected): &(String, Digest), slots: usize) {
    let through = if job.contains("parquet") { "-o out.parquet && job convert out.parquet" } else { "" };
    let script = format!("job {job} --slots {slots} {through} --to lines");
    let (found, outcome) = desk.watch(&script, |out| digest(BufReader::new(out).split(b'\n').map(Result::unwrap)));
    assert_eq!((outcome.status, found), (0, *expected), "{script}: {}", outcome.err);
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
        desk.ok(&format!("job sort t.csv --by text -o {file}"));
        jobs(file, ids).iter().zip(SLOTS.into_iter().cycle()).for_each(|(job, slots)| check(&desk, job, slots));
    }
}

/// A debug build's code alone fills most of 16 MiB.
#[test]
fn text_and_csv_keep_to_the_least_budget() {
    let desk = Desk { budget_mib: if cfg!(debug_assertions) { 22 } else { 16 }, ..Desk::new() };
    for format in ["txt", "csv"] {
        let ids = write_table(&desk, format, if is_full_size() { 20 } else { 1 });
        jobs(&format!("t.{format}"), ids).iter().for_each(|job| check(&desk, job, 2));
    }
}
