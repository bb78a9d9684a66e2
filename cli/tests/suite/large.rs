use std::collections::BTreeMap;
use std::iter::repeat_n;

use crate::{Desk, is_full_size, scaled, scatter};

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(text.lines());
    lines.sort_unstable();
    lines
}

#[test]
fn four_jobs_agree_with_a_model_on_any_number_of_slots() {
    let (desk, rows) = (Desk { budget_mib: 32, ..Desk::new() }, scaled(4_000_000));
    let key = |n| format!("u{}", scatter(n) % (rows * 2) * 2_654_435_761);
    let note = |n| if n % 100 == 0 { "\"two\nlines\"" } else { "plain" };
    desk.write_lines(
        "t.csv",
        "account,region,qty,note\n",
        (0..rows).map(|n| format!("{},r{},{},{}", key(n), n % 100, n % 50, note(n))),
    );
    let text = desk.read("t.csv");

    let totals = |name: &str, key: &dyn Fn(u64) -> String| {
        let mut totals = BTreeMap::<String, (u64, u64)>::new();
        (0..rows).for_each(|n| {
            _ = totals.entry(key(n)).and_modify(|it| *it = (it.0 + 1, it.1 + n % 50)).or_insert((1, n % 50))
        });
        format!("{name},count,sum_qty\n")
            + &String::from_iter(totals.iter().map(|(key, (count, sum))| format!("{key},{count},{sum}\n")))
    };
    let mut counts = BTreeMap::<&str, u64>::new();
    text.lines()
        .flat_map(|line| line.split([',', '"']))
        .filter(|word| !word.is_empty())
        .for_each(|word| *counts.entry(word).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
    desk.write("words", text.replace([',', '"'], " "));
    for (job, expected) in [
        ("sort t.csv --format lines", sorted_lines(&text).join("\n") + "\n"),
        (
            "word-count words",
            "word,count\n".to_owned()
                + &String::from_iter(counts.iter().map(|(word, count)| format!("{word},{count}\n"))),
        ),
        ("group-by t.csv --by region --agg count,sum:qty", totals("region", &|n| format!("r{}", n % 100))),
        ("group-by t.csv --by account --agg count,sum:qty", totals("account", &key)),
    ] {
        for slots in [1, 2, 16] {
            assert!(desk.ok(&format!("job {job} --slots {slots}")) == expected, "{job} on {slots} slots");
        }
    }
}

#[test]
fn a_join_of_two_large_sides() {
    let (desk, rows) = (Desk::new(), scaled(3_000_000));
    for (name, step) in [("a", 7919), ("b", 104_729)] {
        desk.write_lines(
            &format!("{name}.csv"),
            &format!("id,{name}\n"),
            (0..rows).map(|n| 1 + n * step % rows).map(|id| format!("{id},{id:0100}")),
        );
    }
    for sides in ["a.csv b.csv", "b.csv a.csv"] {
        let matching = desk.ok(&format!("job join {sides} --on id | awk -F, '$1 == $2 + 0 && $2 == $3 {{ n++; sum += $1 }} END {{ printf \"%d %.0f\", n, sum }}'"));
        assert_eq!(matching, format!("{rows} {}", rows * (rows + 1) / 2));
    }
}

#[test]
fn a_hot_key_is_joined_either_way_round() {
    let (desk, rows) = (Desk::with("few.csv", "k,w\n1,a\n1,b\n1,c\n"), scaled(2_000_000));
    desk.write_lines("hot.csv", "k,v\n", (0..rows).map(|n| format!("1,{n:0100}")));
    for args in ["hot.csv few.csv", "few.csv hot.csv", "hot.csv few.csv --how full", "few.csv hot.csv --how full"] {
        assert_eq!(desk.job(&format!("join {args} --on k | wc -l")), (3 * rows + 1).to_string());
    }
}

#[test]
fn long_keys_are_grouped() {
    let (desk, texts) = (Desk::new(), scaled(20_000));
    desk.write_lines(
        "t.jsonl",
        "",
        (0..2 * texts)
            .map(|n| format!(r#"{{"text":"{:010000}","date":"202{}-01-01"}}"#, n % texts, (n / texts + n % texts) % 2)),
    );
    assert_eq!(desk.job("group-by t.jsonl --by text --agg max:date | grep -c 2021-01-01"), texts.to_string());
}

#[test]
fn the_few_repeats_among_unique_keys_come_first() {
    let desk = Desk::new();
    let repeats = (0..10).flat_map(|n| repeat_n(format!("https://hot.test/{n}"), 101 + n));
    desk.write_lines(
        "t.csv",
        "url\n",
        (0..scaled(3_000_000)).map(|n| format!("https://site.test/{}", scatter(n))).chain(repeats),
    );
    let expected = Vec::from_iter((0..10).rev().map(|n| format!("https://hot.test/{n},{}", 101 + n))).join(" ");
    assert_eq!(desk.job("group-by t.csv --by url --sort count:desc --top 10"), format!("url,count {expected}"));
}

#[test]
fn quantiles_distinct_counts_and_top_rows_spill() {
    let (desk, rows) = (Desk::new(), scaled(4_000_000));
    desk.write_lines("t.csv", "k,v\n", (0..rows).map(|n| format!("{},{}", n % 2, n * 7919 % rows)));
    assert_eq!(
        desk.job("group-by t.csv --agg median:v,count-distinct:v,last:k | tail -1"),
        format!("{}.5,{rows},1", rows / 2 - 1)
    );
    assert_eq!(desk.job("sort t.csv --by v --top 1 --per k"), "k,v 0,0 1,1");
    desk.ok("job distinct t.csv t.csv | cmp - t.csv");
}

#[test]
fn keys_are_apart_and_in_order_whether_spilled_or_not() {
    let desk = Desk::new();
    for filler in [0, scaled(4_000_000)] {
        let keys = ["7~,", "a,bc", "70,", "ab,c", "7,", "a,bc"].map(String::from);
        desk.write_lines("t.csv", "a,b\n", keys.into_iter().chain((0..filler).map(|n| format!("z{n},filler"))));
        assert_eq!(desk.job("group-by t.csv --by a:text,b | sed -n 2,6p"), "7,,1 70,,1 7~,,1 a,bc,2 ab,c,1");
    }
}

#[test]
fn a_sort_is_the_same_at_every_budget() {
    let mut desk = Desk::new();
    desk.write_lines("t.csv", "k,v\n", (0..scaled(3_000_000)).map(|n| format!("{},{n:090}", scatter(n) % 1000)));
    let expected = desk.ok("(head -1 t.csv; tail -n +2 t.csv | sort -s -t, -k1,1n) | cksum");
    for budget in
        if is_full_size() { &[32, 64, 128, 256, 416, 432, 448, 464, 512][..] } else { &[24, 32, 60, 68, 76, 512] }
    {
        desk.budget_mib = *budget;
        assert_eq!(desk.ok("job sort t.csv --by k | cksum"), expected, "at {budget} MiB");
    }
}

#[test]
fn records_of_a_sixteenth_of_the_budget_work_and_longer_ones_are_refused() {
    let desk = Desk::new();
    let len = (desk.budget_mib << 16) as usize - 16;
    desk.write_lines("t.csv", "k,v\n", (0..24).map(|n| format!("{},{}{}", n % 12, "x".repeat(len), n * 7 % 12)));
    for (job, lines) in [
        ("sort t.csv --by v", 25),
        ("sort --format lines <t.csv", 25),
        ("distinct t.csv", 13),
        ("group-by t.csv --by v", 13),
        ("group-by t.csv --by k --agg max:v", 13),
        ("join t.csv t.csv --on k", 49),
        ("word-count t.csv", 14),
        ("sort t.csv --to jsonl", 24),
    ] {
        assert_eq!(desk.job(&format!("{job} | wc -l")), lines.to_string(), "{job}");
    }
    desk.write("long", format!("short\n{}\n", "x".repeat(20 * len)));
    desk.fails("sort long", 1, &["long, line 2", "budget"]);
    desk.fails("sort < long", 1, &["line 2", "budget"]);
}

#[test]
fn a_quote_that_never_closes_is_found_on_its_line() {
    let desk = Desk::new();
    desk.write_lines("t.csv", "a,b\n1,2\n3,\"4\n", (0..scaled(2_000_000)).map(|n| format!("{n},{n:090}")));
    desk.fails("sort t.csv", 1, &["t.csv, line 3", "quote"]);
    desk.fails("sort --by a < t.csv", 1, &["line 3", "quote"]);
}

#[test]
fn bytes_that_are_not_utf8_are_counted_unchanged() {
    let prose = "some plain words\n".repeat(scaled(40_000_000) as usize / 51);
    let desk = Desk::with("t.txt", [prose.as_bytes(), b"caf\xE9 \xFF\xFE\n"].concat().repeat(3));
    assert!(desk.sh("job word-count t.txt").out.ends_with(b"caf\xE9,3\n\xFF\xFE,3\n"));
}

#[test]
fn one_large_row_adds_little_to_what_is_spilled() {
    let desk = Desk { budget_mib: 32, ..Desk::new() };
    let spilled = [0, 2_000_000].map(|len| {
        let note = move |n| if n == 1000 { "x".repeat(len) } else { format!("{n:070}") };
        desk.write_lines("t.csv", "k,v\n", (0..scaled(8_000_000)).map(|n| format!("{},{}", scatter(n), note(n))));
        desk.ok("job distinct t.csv --metrics m.json | cmp - t.csv");
        serde_json::from_str::<serde_json::Value>(&desk.read("m.json")).unwrap()["spilled_disk"].as_f64().unwrap()
    });
    assert!(spilled[1] < 1.2 * spilled[0], "{spilled:?}");
}
