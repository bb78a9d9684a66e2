use std::sync::Arc;

use arrow_array::*;
use fastrand::Rng;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::Desk;
use crate::parquet::{batch, write};

fn skipped(desk: &Desk, what: &str) -> u64 {
    serde_json::from_str::<serde_json::Value>(&desk.read("m.json")).unwrap()[format!("skipped_{what}")]
        .as_u64()
        .unwrap()
}

#[test]
fn a_file_with_statistics_gives_the_rows_of_one_without() {
    const WORDS: [&str; 8] = ["A", "a", "aaab", "aaac", "z", "zé", "é", "𝄞𝄞"];
    const FLOATS: [f64; 8] = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, f64::NAN, 0.1, 2.0, f64::INFINITY];
    let (desk, mut groups, mut rows) = (Desk::new(), 0, 0);
    for seed in 0..8 {
        let random = &mut Rng::with_seed(seed);
        // Values rise with the row, with some noise, so that row groups differ.
        let mut ranks =
            || Vec::from_iter((0..64).map(|row| (random.u32(..4) > 0).then(|| (row + random.usize(..8)) / 9)));
        let cents = Decimal128Array::from_iter(
            ranks().into_iter().map(|it| it.map(|rank| (rank as i128 - 4) * 10i128.pow(20))),
        );
        let table = batch(vec![
            ("n", Arc::new(Int64Array::from_iter(ranks().into_iter().map(|it| it.map(|rank| rank as i64 - 4))))),
            ("u", Arc::new(UInt32Array::from_iter(ranks().into_iter().map(|it| it.map(|rank| (rank as u32) << 29))))),
            ("x", Arc::new(Float64Array::from_iter(ranks().into_iter().map(|it| it.map(|rank| FLOATS[rank]))))),
            ("d", Arc::new(cents.with_precision_and_scale(30, 20).unwrap())),
            ("w", Arc::new(StringArray::from_iter(ranks().into_iter().map(|it| it.map(|rank| WORDS[rank]))))),
        ]);
        // Half of the seeds have small row groups, and the others have small pages.
        let (level, most_rows) =
            if seed % 2 == 0 { (EnabledStatistics::Chunk, 6) } else { (EnabledStatistics::Page, 60) };
        for (name, statistics) in [("with.parquet", level), ("without.parquet", EnabledStatistics::None)] {
            let properties =
                WriterProperties::builder().set_max_row_group_row_count(Some(random.usize(most_rows / 6..most_rows)));
            let properties = properties.set_write_batch_size(1).set_data_page_row_count_limit(random.usize(1..4));
            let properties = properties.set_column_index_truncate_length(Some(2));
            let properties = properties.set_statistics_enabled(statistics).set_statistics_truncate_length(Some(2));
            write(&desk, name, properties.build(), [table.clone()]);
        }
        for _ in 0..30 {
            let rank = random.usize(..8);
            let literals = [
                ("n", format!("{}", rank as f64 / 2.0 - 2.0)),
                ("u", (rank << 29).to_string()),
                ("x", ["-inf", "-1.5", "-0", "0", "0.05", "0.1", "2", "inf"][rank].into()),
                ("d", (rank as i64 - 4).to_string()),
                ("w", format!("'{}'", WORDS[rank])),
            ];
            let (column, literal) = random.choice(literals).unwrap();
            let form = random.choice([
                "= _",
                "!= _",
                "< _",
                "<= _",
                "> _",
                ">= _",
                "in (_)",
                "not in (_)",
                "is null",
                "is not null",
            ]);
            let test = format!("--where \"{column} {}\" --to csv", form.unwrap().replace('_', &literal));
            let pruned = desk.job(&format!("convert with.parquet {test} --metrics m.json"));
            assert_eq!(pruned, desk.job(&format!("convert without.parquet {test}")), "seed {seed}: {test}");
            groups += skipped(&desk, "row_groups");
            rows += skipped(&desk, "page_rows");
        }
    }
    assert!(groups > 500 && rows > 300, "{groups} {rows}");
}

#[test]
fn folders_are_ruled_out_by_a_test_and_by_the_keys_of_a_join() {
    let desk = Desk::with("months.csv", "m,season\n1,winter\n2,winter\n7,summer\n13,never\n");
    for month in 1..=12 {
        desk.write(&format!("text/month={month}/t.csv"), format!("v\n{month}\n"));
        desk.write(&format!("t/month={month}/t.parquet"), "");
        let rows = batch(vec![("v", Arc::new(Int64Array::from(vec![month])))]);
        write(&desk, &format!("t/month={month}/t.parquet"), Default::default(), [rows]);
    }
    let run = |job: &str| {
        (
            desk.job(&format!("{job} --select v --to csv --metrics m.json | tail -n +2 | sort -n")),
            skipped(&desk, "files"),
        )
    };
    for folder in ["t", "text"] {
        assert_eq!(run(&format!("convert {folder} --where 'v > 0' --where 'month >= 11'")), ("11 12".into(), 10));
    }
    desk.job("convert months.csv -o months.parquet");
    desk.write("text/month=7.0/t.csv", "v\n70\n");
    for months in ["months.csv", "months.parquet"] {
        desk.write("text/month=1/more.csv", format!("v\n{}", "\n".repeat(9000)));
        let job = format!("join text {months} --on month=m --how semi --where 'v > 0'");
        assert_eq!(run(&job), ("1 2 7 70".into(), 9), "{months}");
    }
    let join = |options: &str| run(&format!("join t months.csv --on month=m {options}"));
    assert_eq!(join("--where season=winter"), ("1 2".into(), 10));
    assert_eq!(join("--how semi"), ("1 2 7".into(), 9));
    assert_eq!(join("--how right --where season!=never").0, "1 2 7");
    assert_eq!(join("--how anti"), ("3 4 5 6 8 9 10 11 12".into(), 0));
    assert_eq!(join("--how left --where season=summer"), ("7".into(), 0));
    assert_eq!(join("--how full --where 'season is null' --where 'v > 10'"), ("11 12".into(), 0));
}

#[test]
fn text_keys_rule_out_folders_and_many_keys_rule_out_rows() {
    let desk = Desk::with("chosen.csv", "land\nDE\nÖ\n");
    for land in ["DE", "FR", "Ö"] {
        desk.write(&format!("t/land={land}/t.parquet"), "");
        let rows = batch(vec![("v", Arc::new(Int64Array::from_iter_values(0..20_000)))]);
        write(&desk, &format!("t/land={land}/t.parquet"), Default::default(), [rows]);
    }
    let rows = |job: &str| desk.job(&format!("{job} --to csv --metrics m.json | tail -n +2 | wc -l"));
    assert_eq!((rows("join t chosen.csv --on land"), skipped(&desk, "files")), ("40000".into(), 1));
    desk.write("keys.csv", (-500..500).fold("v\n".to_owned(), |text, n| format!("{text}{}\n", n * 7)));
    assert_eq!(rows("join t keys.csv --on v"), "1500");
    assert_eq!(rows("join t keys.csv --on v --how anti"), "58500");
    assert!(desk.read("m.json").contains("Hash join: a side of"));
}

#[test]
fn missing_keys_match_each_other_on_request() {
    let desk = Desk::with("a.csv", "k,a\n1,x\n,y\n");
    desk.write("b.csv", "k,b\n,p\n2,q\n");
    assert_eq!(desk.job("join a.csv b.csv --on k:nullsafe --select a,b"), "a,b y,p");
    assert_eq!(desk.job("join a.csv b.csv --on k --how anti --select a | sort"), "a x y");
}
