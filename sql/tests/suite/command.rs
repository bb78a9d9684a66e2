//! The command, held to its budget from outside.

use std::path::Path;
use std::process::Command;

use brimful_testing::PEAK;

/// Code that is not optimised takes most of the least budget by itself.
const BUDGET_MIB: u64 = if cfg!(debug_assertions) { 160 } else { 64 };

/// Runs a shell line in which `sql` is the command. Returns its exit status, and its output or else its message.
fn run(folder: &Path, line: &str) -> (i32, String) {
    run_in(folder, line, (BUDGET_MIB, 2))
}

pub fn run_in(folder: &Path, line: &str, (budget_mib, slots): (u64, usize)) -> (i32, String) {
    let program = env!("CARGO_BIN_EXE_brimful-sql");
    let script =
        format!("sql() {{ rm -f peak; '{PEAK}' peak '{program}' -m {budget_mib}m --slots {slots} \"$@\"; }}; {line}");
    let done = Command::new("bash").args(["-c", &script]).current_dir(folder).output().unwrap();
    let peak: u64 = std::fs::read_to_string(folder.join("peak")).unwrap().trim().parse().unwrap();
    assert!(peak <= budget_mib << 10, "{peak} KiB: {line}");
    let text = String::from_utf8(if done.status.success() { done.stdout } else { done.stderr }).unwrap();
    (done.status.code().unwrap(), text.trim().replace('\n', " "))
}

fn gives(line: &str, expected: &str) {
    assert_eq!(run(tempfile::tempdir().unwrap().path(), line), (0, expected.into()), "{line}");
}

#[test]
fn the_options_of_the_other_commands_apply() {
    gives(
        r#"printf 'k;v\na;1,5\na;-\n' | sql "SELECT k, sum(v) s, count(v) n FROM '-' GROUP BY k" --null - --to jsonl"#,
        r#"{"k":"a","s":1.5,"n":1}"#,
    );
    gives(
        r#"seq 3 > a.csv; seq 2 > b.csv; echo 'SELECT sum("1") AS n FROM T;' > q.sql; sql -f q.sql -t t=a.csv -t t=b.csv --no-header"#,
        "n 9",
    );
    gives(
        r#"sql "SELECT 7 AS z, [1] AS l" -o t.parquet; sql "SELECT z, l[1] AS i FROM 't.parquet'" --where 'z > 1'"#,
        "z,i 7,1",
    );
    gives(r#"printf 'z\n007\n' | sql "SELECT a.z + b.z AS n FROM '-' a, '-' b" --types z:integer"#, "n 14");
}

#[test]
fn text_that_is_only_passed_on_keeps_its_spelling() {
    gives(r#"printf 'a,b\n1.5,2\n1.25,1\n' > t.csv; sql "SELECT * FROM 't.csv' WHERE b > 1""#, "a,b 1.5,2");
}

#[test]
fn a_late_row_decides_a_type_as_an_early_one_does() {
    let csv = "(echo k,n; seq 200000 | sed s/^/a,/; echo b,0.5) > t.csv";
    let json = r#"(seq 100000 | sed 's/.*/{"n":&,"o":{"m":1}}/'; echo '{"n":1,"o":{"m":0.5},"late":3}') > t.jsonl"#;
    for (make, query, expected) in [
        (csv, "SELECT sum(n) AS s FROM 't.csv'", "s 20000100000.5"),
        (csv, "SELECT n + 0 AS n FROM 't.csv' LIMIT 2", "n 1.0 2.0"),
        (csv, "SELECT max(n) AS n FROM (SELECT n FROM 't.csv' LIMIT 2)", "n 2.0"),
        (csv, "SELECT n + 0 AS n FROM 't.csv' WHERE n < 2", "n 1.0 0.5"),
        (csv, "SELECT (SELECT min(n) FROM 't.csv') AS n", "n 0.5"),
        (&csv.replace("0.5", "x"), "SELECT max(n) AS n FROM 't.csv' WHERE n LIKE '%x'", "n x"),
        (json, "SELECT sum(o.m) AS s FROM 't.jsonl'", "s 100000.5"),
        (json, "SELECT sum(late) AS s FROM 't.jsonl'", "s 3"),
        (json, "SELECT * EXCLUDE (o) FROM 't.jsonl' LIMIT 1", "n,late 1,"),
        (json, "SELECT count(*) AS n FROM (SELECT n AS late FROM 't.jsonl' WHERE late = 3)", "n 1"),
    ] {
        gives(&format!(r#"{make}; sql "{query}""#), expected);
        gives(&format!(r#"{make}; sql "{query}" -o out.csv; cat out.csv"#), expected);
    }
}

#[test]
fn a_failure_that_comes_of_a_presumed_type_is_not_reported() {
    let long = "repeat('x', CASE WHEN n = '01' THEN 1000000000 ELSE 1 END)";
    gives(&format!(r#"(echo n; seq 300000; echo -) > t.csv; sql "SELECT max(length({long})) n FROM 't.csv'""#), "n 1");
}

#[test]
fn a_pass_for_types_does_not_count_odd_rows_again() {
    let line = r#"printf 'k,n\na\nb,1\n' > t.csv; sql "SELECT * FROM 't.csv' WHERE n > 0" 2>&1 | grep -c '1 row had'"#;
    gives(line, "1");
}

#[test]
fn text_is_read_once_for_a_grouping_or_for_a_file() {
    let reads = |make: &str, file: &str, column: &str| {
        let grouping = format!(r#""SELECT k, sum({column}) FROM '{file}' GROUP BY 1""#);
        for call in [grouping, format!(r#""SELECT {column} + 1 FROM '{file}'" -o out.parquet"#)] {
            gives(&format!("{make} > {file}; sql {call} --stats 2>&1 | grep -c '{file} ->'"), "1");
        }
    };
    reads("(echo k,n; seq 200000 | sed s/^/a,/)", "t.csv", "n");
    reads("(echo k,n; seq 200000 | sed s/^/a,/) | gzip", "t.csv.gz", "n");
    reads(r#"seq 100000 | sed 's/.*/{"k":"a","o":{"m":&}}/'"#, "t.jsonl", "o.m");
}

#[test]
fn a_limit_stops_the_scan() {
    gives(
        r#"(echo n; seq 3000000; echo '"open') > t.csv; sql "SELECT n FROM 't.csv' LIMIT 1 OFFSET 100000""#,
        "n 100001",
    );
}

#[test]
fn a_pipe_that_fills_the_budget_leaves_room_for_the_planner() {
    let pipe = "(echo k,text; yes 1,$(printf %01000d 0) | head -200000)";
    gives(&format!("{pipe} | sql \"SELECT sum(k) AS n FROM '-' GROUP BY upper(text) ORDER BY 1\""), "n 200000");
}

#[test]
fn a_wrong_query_has_status_two_and_bad_data_one() {
    let folder = tempfile::tempdir().unwrap();
    let (status, message) = run(folder.path(), "sql 'SELECT nosuch(1)'");
    assert!(status == 2 && message.contains("line 1, column 8"), "{message}");
    let (status, message) = run(folder.path(), "sql 'SELECT range * 9223372036854775807 FROM range(3)'");
    assert!(status == 1 && message.contains("overflow"), "{message}");
}

/// Rows that together are larger than the budget.
const WIDE: &str = "(SELECT range AS i, lpad(CAST(range AS text), 200, '0') AS s FROM range(1000000))";

#[test]
fn a_window_may_exceed_the_budget() {
    let query = format!(
        "SELECT count(*) AS n FROM (SELECT s, lead(s, 700000) OVER (ORDER BY i DESC) AS t FROM {WIDE}) WHERE t < s"
    );
    gives(&format!("sql \"{query}\""), "n 300000");
}

#[test]
fn a_distinct_aggregate_and_a_cross_join_may_exceed_the_budget() {
    gives(&format!("sql \"SELECT count(DISTINCT s) AS n, sum(DISTINCT i % 3) AS m FROM {WIDE}\""), "n,m 1000000,3");
    let query =
        format!("SELECT count(a.s) AS n, count(b.s) AS m FROM {WIDE} a, (SELECT s FROM {WIDE} WHERE i % 500000 = 1) b");
    gives(&format!("sql \"{query}\""), "n,m 2000000,2000000");
}

#[test]
fn batches_stay_bounded_when_values_grow() {
    let query = "SELECT sum(length(s)) AS n FROM (SELECT DISTINCT repeat('x', 100000 + range) AS s FROM range(4000))";
    gives(&format!("sql \"{query}\""), "n 407998000");
    let query = "SELECT sum(length(s)) AS n FROM (SELECT DISTINCT repeat('x', 20000 + range) AS s FROM range(10000))";
    gives(&format!("sql \"{query}\""), "n 249995000");
}

#[test]
fn the_recipes_print_what_the_manual_shows() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("sales.csv"), brimful_testing::SALES).unwrap();
    let queries = Vec::from_iter(brimful_testing::recipes().into_iter().filter(|it| it.0.starts_with("brimful sql")));
    assert!(queries.len() > 1);
    for (command, shown) in queries {
        assert_eq!(run(folder.path(), &command["brimful ".len()..]), (0, shown.replace('\n', " ")), "{command}");
    }
}
