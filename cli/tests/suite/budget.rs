//! Every command on every format, with input that is far larger than the budget.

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

/// Writes `times` the budget to `t.FORMAT` and returns the number of rows. Each is there twice, far apart.
fn write_table(desk: &Desk, format: &str, times: u64) -> u64 {
    const WIDTH: u64 = 1000;
    let rows = (times * (desk.budget_mib << 20)).div_ceil(WIDTH).next_multiple_of(2);
    let (header, before, between, after) = match format {
        "txt" => ("", "", "-", ""),
        "tsv" => ("id\ttext\n", "", "\t", ""),
        "jsonl" => ("", r#"{"id":""#, r#"","text":""#, r#""}"#),
        _ => ("id,text\n", "", ",", ""),
    };
    let ids = |count| (0..count).map(|n| scatter(n % (rows / 2)));
    let line = |id: u64| format!("{before}{id}{between}{id:x}{}{after}", "x".repeat((id % (2 * WIDTH)) as usize));
    desk.write_lines("ids.csv", "id\n", ids(rows / 2).map(|id| id.to_string()));
    desk.write_lines(&format!("t.{format}"), header, ids(rows).map(line));
    if format == "parquet" {
        desk.ok("job sort t.parquet --format csv --by text:text -o t.parquet");
    }
    rows
}

/// The commands on `file`, each with the number of rows that it must give.
fn jobs(file: &str, rows: u64) -> Vec<(String, u64)> {
    let calls = match file.contains("txt") {
        true => vec![
            ("word-count _", 1),
            ("group-by _ --format lines --by line", 1),
            ("join _ _ --format lines --on line --how semi", 2),
        ],
        false => vec![("group-by _ --by id --agg count,last:text", 1), ("join _ ids.csv --on id --how full", 2)],
    };
    let calls = calls.into_iter().chain([("sort _", 2), ("distinct _", 1), ("convert _", 2)]);
    calls.map(|(call, halves)| (call.replace('_', file), halves * rows / 2)).collect()
}

fn check(desk: &Desk, (job, rows): &(String, u64), slots: usize) {
    let count = match job.contains("parquet") {
        true => "-o out.parquet && job group-by out.parquet --to lines",
        false => "--to lines | wc -l",
    };
    assert_eq!(desk.job(&format!("{job} --slots {slots} {count}")), rows.to_string(), "{job} on {slots} slots");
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
    let rows = write_table(&desk, "csv", if is_full_size() { 20 } else { 1 });
    for file in ["t.csv.gz", "t.csv.zst"] {
        desk.ok(&format!("job sort t.csv --by text -o {file}"));
        jobs(file, rows).iter().zip(SLOTS.into_iter().cycle()).for_each(|(job, slots)| check(&desk, job, slots));
    }
}

/// A debug build's code alone fills most of 16 MiB.
#[test]
fn text_and_csv_keep_to_the_least_budget() {
    let desk = Desk { budget_mib: if cfg!(debug_assertions) { 22 } else { 16 }, ..Desk::new() };
    for format in ["txt", "csv"] {
        let rows = write_table(&desk, format, if is_full_size() { 20 } else { 1 });
        jobs(&format!("t.{format}"), rows).iter().for_each(|job| check(&desk, job, 2));
    }
}
