use std::collections::{BTreeMap, BTreeSet};

use crate::{Desk, scatter};

/// A table of a row number and these cells.
fn column(delimiter: char, cells: &[&str]) -> Desk {
    let desk = Desk::new();
    desk.write_lines(
        "t.csv",
        &format!("n{delimiter}v\n"),
        cells.iter().zip(1..).map(|(cell, n)| format!("{n}{delimiter}{cell}")),
    );
    desk
}

fn order(desk: &Desk, key: &str) -> String {
    desk.job(&format!("sort t.csv --by {key} --select n | tail -n +2"))
}

fn total(desk: &Desk, args: &str) -> String {
    desk.job(&format!("group-by t.csv --agg {args} | tail -1"))
}

#[test]
fn cells_keep_their_text() {
    let desk = column(',', &["010", "008", "10"]);
    assert_eq!(total(&desk, "sum:v,min:v"), "28,008");
    assert_eq!(total(&desk, "min:v --to jsonl"), r#"{"min_v":8}"#);
    assert_eq!(desk.job("group-by t.csv --by v"), "v,count 008,1 010,1 10,1");
    assert_eq!(desk.job("group-by t.csv --by v:num"), "v,count 008,1 010,2");
}

#[test]
fn sums_are_exact_at_any_magnitude() {
    let nines = "9".repeat(50);
    for (cells, sum) in [
        (&["0.1", "0.2"][..], "0.3"),
        (&["1.50", "2.5"], "4.00"),
        (&["9223372036854775807", "1", "-1e-3"], "9223372036854775807.999"),
        (&[&nines, " +1 ", "-1e50", ".5"], "0.5"),
        (&[vec!["1"; 50_000], vec!["0.5"]].concat(), "50000.5"),
    ] {
        assert_eq!(total(&column(',', cells), "sum:v"), sum);
    }
    assert_eq!(
        total(&column(',', &["1e30", "1000000000000000000000000000002"]), "mean:v,stddev:v"),
        "1e30,1.4142135623730951"
    );
}

#[test]
fn missing_values_are_skipped_and_other_text_is_an_error() {
    assert_eq!(total(&column(',', &["4", "", "NA", "6"]), "sum:v,mean:v,count,count:v,max:v"), "10,5,4,3,6");
    let mixed = column(',', &["4", "5", "many"]);
    mixed.fails("group-by t.csv --agg sum:v", 1, &["line 4", "\"v\"", "\"many\""]);
    mixed.fails("group-by t.csv --agg max:v", 1, &["line 4", "v:text"]);
    assert_eq!((total(&mixed, "max:v:text"), total(&mixed, "sum:v --null many")), ("many".into(), "9".into()));
}

#[test]
fn order_is_numbers_then_text_then_empty() {
    let desk = column(',', &["10", "NaN", "-2.5", "", "9", "n/a", "1e3"]);
    assert_eq!(
        ["v", "v:desc", "v:text"].map(|key| order(&desk, key)),
        ["3 5 1 7 2 6 4", "7 1 5 3 6 2 4", "4 3 1 7 5 2 6"]
    );
}

#[test]
fn numbers_sort_by_their_exact_value() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut spell = |_| {
        let (units, decimals, exponent) = (random.i64(..) >> random.u32(..64), random.usize(..5), random.i32(-4..5));
        let digits = format!("{:06}", units.unsigned_abs());
        let (whole, fraction) = digits.split_at(digits.len() - decimals);
        let text = format!("{}{whole}.{fraction}e{exponent}", if units < 0 { "-" } else { "" });
        (i128::from(units) * 10i128.pow((8 + exponent - decimals as i32) as u32), text)
    };
    let numbers = Vec::from_iter((0..5000).map(&mut spell));
    let desk = column(',', &Vec::from_iter(numbers.iter().map(|(_, text)| &text[..])));
    let mut expected = Vec::from_iter(1..=numbers.len());
    expected.sort_by_key(|n| numbers[n - 1].0);
    assert_eq!(order(&desk, "v"), Vec::from_iter(expected.iter().map(usize::to_string)).join(" "));
    assert_eq!(
        order(&column(',', &["1e100", "-1e-100", "1e99", "0", "1e-100", "-1e100", "1e-99"]), "v"),
        "6 2 4 5 7 3 1"
    );
}

#[test]
fn the_first_rows_settle_the_decimal_mark() {
    let commas = column(';', &["1.234,5", "2,25", "1.000"]);
    assert_eq!(
        [total(&commas, "sum:v"), total(&commas, "sum:v --to csv"), order(&commas, "v")],
        ["2236,75", "2236.75", "2 3 1"]
    );
    assert_eq!(total(&column(',', &["\"1,234.5\"", "1 000", "1'000.5"]), "sum:v"), "3235.0");
    let unsure = column(',', &["\"1,234\"", "7"]);
    unsure.fails("sort t.csv --by v", 1, &["1,234", "--decimal"]);
    assert_eq!([total(&unsure, "sum:v --decimal ."), total(&unsure, "sum:v --decimal , --to csv")], ["1241", "8.234"]);
    column(';', &[vec!["1,5"; 2000], vec!["2.5"]].concat()).fails("sort t.csv --by v", 1, &["line 2002", "2.5"]);
}

#[test]
fn dates_are_never_silently_ordered_as_text() {
    let named = column(',', &["Mar 1 2010", "Sep 1 2009"]);
    named.fails("sort t.csv --by v", 1, &["v:mdy"]);
    assert_eq!((order(&named, "v:mdy"), total(&named, "max:v:mdy")), ("2 1".into(), "Mar 1 2010".into()));
    assert_eq!(named.job("group-by t.csv --by v --select v"), "v Sep 1 2009 Mar 1 2010");
    assert_eq!(named.job("sort t.csv --by n --where 'v:mdy < 2010-01-01' --select n"), "n 2");

    let numeric = column(',', &["01/02/2024 1:00 PM", "02/01/2024", "1/2/24 9:30"]);
    numeric.fails("group-by t.csv --agg min:v", 1, &["v:dmy", "v:mdy"]);
    assert_eq!(["v:dmy", "v:mdy"].map(|key| order(&numeric, key)), ["2 3 1", "3 1 2"]);
    column(',', &["31.12.2024"]).fails("sort t.csv --by v:mdy", 1, &["line 2", "no date"]);
    assert_eq!(order(&column(',', &["2024/10/1", "2024/9/30"]), "v"), "2 1");
}

#[test]
fn dates_are_equal_however_they_are_spelt() {
    let desk = column(',', &["01/12/2024", "Feb 25 2024", "1/12/24"]);
    desk.write("other.csv", "day;iso\n12.01.2024;2024-02-25\n");
    assert_eq!(desk.job("group-by t.csv --by v:mdy"), "v,count 01/12/2024,2 Feb 25 2024,1");
    assert_eq!(desk.job("join t.csv other.csv --on v:mdy=day:dmy --select n"), "n 1 3");
    assert_eq!(desk.job("join t.csv other.csv --on v:mdy=iso --select n"), "n 2");
}

#[test]
fn a_test_that_would_be_misread_is_refused() {
    let desk = column(';', &["1,5", "2.000,5", "salt and n=1"]);
    desk.fails("convert t.csv --where 'n > 1 AND v < 3'", 2, &["one test"]);
    desk.fails(r#"convert t.csv --where "v = 'a' or v = 'b'""#, 2, &["one test"]);
    desk.fails("convert t.csv --where 'n != v'", 2, &["another column"]);
    desk.fails("convert t.csv --where 'v > 1.000'", 2, &["1000 or 1,000"]);
    for (test, rows) in [("v = salt and n=1", "n 3"), ("v = 'n'", "n"), ("v > 1.25", "n 1 2")] {
        assert_eq!(desk.job(&format!("convert t.csv --where \"{test}\" --select n")), rows);
    }
}

#[test]
fn each_side_of_a_join_may_have_its_encoding() {
    let desk = column(',', &["caf\u{E9}"]);
    desk.write("old.csv", b"v,price\ncaf\xE9,3\n");
    desk.fails("join t.csv old.csv --on v", 1, &["old.csv", "utf-8,windows-1252"]);
    assert_eq!(desk.job("join t.csv old.csv --on v --encoding utf-8,windows-1252"), "n,v,price 1,caf\u{E9},3");
}

/// Few groups outgrow their chunks, many overflow the dictionary, and runs of keys make it start anew again and again.
#[test]
fn medians_and_distinct_counts_agree_with_a_model_for_any_number_of_groups() {
    const ROWS: u64 = 300_000;
    let keys: [fn(u64) -> u64; 4] =
        [|row| scatter(row) % 3, |row| scatter(row) % 500, |row| scatter(row) % 60_000, |row| row / 7];
    for (key, budget_mib) in keys.into_iter().flat_map(|key| [(key, 32), (key, 256)]) {
        let number = |row: u64| (scatter(row + ROWS) % 40_000) as i64 - 20_000;
        // Some are too long for a chunk, and share all that a chunk would hold.
        let text =
            |row: u64| format!("{}{}", if row.is_multiple_of(5) { "a long common start " } else { "" }, number(row));
        let desk = Desk { budget_mib, ..Desk::new() };
        desk.write_lines(
            "t.csv",
            "k,n,t\n",
            (0..ROWS).map(|row| format!("{},{},{}", key(row), number(row), text(row))),
        );
        let mut groups: BTreeMap<u64, (Vec<i64>, BTreeSet<String>)> = BTreeMap::new();
        for row in 0..ROWS {
            let (numbers, texts) = groups.entry(key(row)).or_default();
            numbers.push(number(row));
            texts.insert(text(row));
        }
        let rows = groups.into_iter().map(|(key, (mut numbers, texts))| {
            numbers.sort();
            let median = (numbers[(numbers.len() - 1) / 2] + numbers[numbers.len() / 2]) as f64 / 2.0;
            format!(" {key},{median},{},{}", texts.len(), numbers.iter().sum::<i64>())
        });
        let expected = format!("k,median_n,count-distinct_t,sum_n{}", String::from_iter(rows));
        assert!(
            desk.job("group-by t.csv --by k --agg median:n,count-distinct:t,sum:n") == expected,
            "at {budget_mib}m"
        );
    }
}

#[test]
fn top_rows_are_the_first_of_the_whole_sort() {
    let random = &mut fastrand::Rng::with_seed(1);
    let line = |row: usize| {
        let (units, day) = (random.i64(-3000..3000), random.u32(1..29));
        let plain = [
            format!("{units}"),
            format!("{units}.{}", random.u32(..100)),
            format!("9007199254740{}", random.u32(100..1000)),
            format!("{units}e{}", random.u32(..14)),
            format!("{}{day}", random.choice(["a", "B", "é", "equal start "]).unwrap()),
            format!("{}-03-{day:02} 00:00:00.{}", random.u32(1960..1980), random.u32(..10)),
        ];
        let mixed = plain[random.usize(..5)].clone();
        let cells = plain.into_iter().chain([mixed]).map(|cell| if random.u32(..9) > 0 { cell } else { String::new() });
        format!("{row},{},{}", scatter(row as u64) % 300, Vec::from_iter(cells).join(","))
    };
    let desk = Desk::new();
    desk.write_lines("t.csv", "row,group,whole,decimal,long,double,text,time,mixed\n", (0..20_000).map(line));
    let typed = cfg!(feature = "parquet").then(|| desk.job("convert t.csv -o t.parquet")).map(|_| "t.parquet");
    for file in ["t.csv"].into_iter().chain(typed) {
        let keys = ["whole", "decimal", "long", "double", "text", "text:nocase", "time", "mixed"];
        for key in keys.into_iter().flat_map(|key| [key.to_owned(), format!("{key}:desc")]) {
            let sort =
                |options: &str| desk.job(&format!("sort {file} --by {key} --select row,group --to csv {options}"));
            let whole = sort("");
            assert_eq!(sort("--top 9"), Vec::from_iter(whole.split(' ').take(10)).join(" "), "{file} by {key}");
            let top = random.usize(1..4);
            let mut counts = BTreeMap::new();
            let best = whole.split(' ').filter(|row| {
                let count = counts.entry(row.split(',').nth(1)).or_insert(0);
                *count += 1;
                *count <= top
            });
            assert!(sort(&format!("--top {top} --per group")).split(' ').eq(best), "{file} by {key}");
        }
    }
}
