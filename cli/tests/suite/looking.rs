//! A first look at a table: `describe`, `head`, and what a terminal shows.

use crate::{Desk, scatter};

#[test]
fn a_description_is_the_same_in_every_format() {
    let table = "n,price,day,word,none\n9,1.50,2024-10-01,b,\n10,-2.25,2024-02-01,007,\n9,,,b,\n";
    let desk = Desk::with("t.csv", table);
    let expected = "column,type,rows,missing,distinct,least,greatest n,bigint,3,0,2,9,10 \
        price,\"decimal(18,2)\",3,1,2,-2.25,1.50 day,date,3,1,2,2024-02-01,2024-10-01 word,text,3,0,2,007,b none,text,3,3,0,,";
    assert_eq!(desk.job("describe t.csv"), expected);
    assert_eq!(desk.job("describe < t.csv"), expected);
    for name in ["t.parquet", "t.arrow", "t.jsonl"] {
        desk.job(&format!("convert t.csv -o {name}"));
        let described = desk.job(&format!("describe {name}")).replace("double", "\"decimal(18,2)\"");
        assert_eq!(described, expected, "{name}");
    }
    assert!(desk.job("describe t.csv --where n=9 --select price").ends_with("2,1,1,1.50,1.50"));
    desk.write("empty.csv", "a\n");
    assert!(desk.job("describe empty.csv").ends_with("a,text,0,0,0,,"));
}

#[test]
fn a_description_counts_more_values_than_fit() {
    const ROWS: u64 = 600_000;
    let desk = Desk::new();
    desk.write_lines("t.csv", "id,text\n", (0..ROWS).map(|n| format!("{n},x{:040}\n{n},", scatter(n))));
    let least = (0..ROWS).map(scatter).min().unwrap();
    let described = desk.job("describe t.csv");
    assert!(described.contains("id,bigint,1200000,0,600000,0,599999"), "{described}");
    assert!(described.contains(&format!("text,text,1200000,600000,600000,x{least:040},")), "{described}");
}

#[test]
fn head_reads_no_more_than_it_shows() {
    let desk = Desk::with("t.csv", b"Title\nk;v\n\n\"a\nb\";1\n;\nc;2\nbad;\xFF;row\n");
    assert_eq!(desk.job("head t.csv -n 2"), "k;v \"a b\";1 c;2");
    assert_eq!(desk.job("head t.csv -n 2 --to jsonl"), r#"{"k":"a\nb","v":1} {"k":"c","v":2}"#);
    assert_eq!(desk.job("head t.csv -n 0"), "k;v");
    let endless = |line: &str, options: &str| desk.job(&format!("head -n 2 {options} < <(yes '{line}')"));
    assert_eq!(endless("a b", ""), "a b a b");
    assert_eq!(endless("1,2", "--no-header --to jsonl"), r#"{"1":1,"2":2} {"1":1,"2":2}"#);
    assert_eq!(endless("{\"a\": 1}", "--to csv"), "a 1 1");
    assert_eq!(endless("1,2", "--no-header --where 1=1"), "1,2 1,2");
    desk.write("many/a.csv", "k\n1\n");
    desk.write("many/b.jsonl", "{\"k\": 2}\n{\"k\": 3}\n{\"late\": 4}\n");
    desk.write("many/c.parquet", "damaged");
    assert_eq!(desk.job("head many -n 3"), "k 1 2 3");
}

/// What a terminal of 40 columns and 15 rows shows of a job.
fn on_terminal(desk: &Desk, args: &str) -> String {
    let shown = desk.ok(&format!("script -qec \"stty cols 40 rows 15; $BRIMFUL {args} --quiet\" /dev/null"));
    shown.replace('\r', "")
}

#[test]
#[ignore = "needs script"]
fn a_terminal_gets_an_aligned_table() {
    let desk = Desk::with("t.csv", "name,qty\n東京,7\n\"a\x1b[2J\n\",120\n");
    let expected = "name          qty\n────────────  ───\n東京            7\na\\u{1b}[2J\\n  120\n";
    assert_eq!(on_terminal(&desk, "convert t.csv"), expected);
    assert_eq!(on_terminal(&desk, "convert t.csv --to csv"), desk.read("t.csv"));
    desk.job("convert t.csv -o t.parquet");
    assert_eq!(on_terminal(&desk, "convert t.parquet"), expected);
    desk.write("lines.txt", "a\tb\x07\n");
    assert_eq!(on_terminal(&desk, "sort lines.txt"), "a\tb\\u{7}\n");
}

#[test]
#[ignore = "needs script"]
fn a_terminal_is_told_what_was_cut() {
    let desk = Desk::new();
    desk.write_lines("t.csv", "n,long,last\n", (0..500).map(|n| format!("{n},{0},{0}", "x".repeat(300))));
    let shown = on_terminal(&desk, "convert t.csv");
    let table = Vec::from_iter(shown.lines().take_while(|line| !line.starts_with("Cut")));
    assert!(table.len() == 12 && table.iter().all(|line| line.chars().count() <= 40), "{shown}");
    assert!(shown.contains("only the first 10 rows, only 2 of 3 columns, long cells end in …"), "{shown}");
    assert_eq!(on_terminal(&desk, "head t.csv -n 300 --select n").lines().count(), 302);
}

#[test]
fn piped_lines_that_look_like_a_table_get_a_hint() {
    let desk = Desk::with("t.csv", "k,v\nb,1\na,2\n");
    let outcome = desk.sh("job sort < t.csv");
    assert!(outcome.out == b"a,2\nb,1\nk,v\n" && outcome.err.contains("--format csv"), "{}", outcome.err);
    assert!(desk.sh("echo '{\"a\": 1}' | job distinct").err.contains("--format jsonl"));
    for quiet in
        ["printf 'well, then\\nyes\\n' | job sort", "job word-count < t.csv", "job sort --format lines < t.csv"]
    {
        assert_eq!(desk.sh(quiet).err, "", "{quiet}");
    }
}
