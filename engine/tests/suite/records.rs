//! Records of your own types, from files and to them.

use std::fs;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use crate::small;

fn file(folder: &TempDir, name: &str, text: &str) -> PathBuf {
    let path = folder.path().join(name);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, text).unwrap();
    path
}

#[test]
fn a_first_row_that_a_tuple_can_hold_is_a_record() {
    let (ctx, folder) = (small().build().unwrap(), tempfile::tempdir().unwrap());
    for text in ["a,1\nb,2\n", "name,count\na,1\nb,2\n"] {
        let records = ctx.records::<(String, u32)>(file(&folder, "t.csv", text)).collect().unwrap();
        assert_eq!(records, [("a".into(), 1), ("b".into(), 2)]);
    }
}

#[test]
fn an_empty_row_is_a_record_or_a_note() {
    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Row<T> {
        a: T,
        b: Option<u8>,
    }
    let (ctx, folder) = (small().build().unwrap(), tempfile::tempdir().unwrap());
    let path = file(&folder, "t.csv", "a,b\n1,2\n,\n3,\n");
    assert_eq!(ctx.records::<Row<Option<u8>>>(&path).map(|row| row.a).collect().unwrap(), [Some(1), None, Some(3)]);
    assert!(ctx.notes().is_empty());
    assert_eq!(ctx.records::<Row<u8>>(&path).map(|row| row.a).collect().unwrap(), [1, 3]);
    assert!(matches!(ctx.notes()[..], [brimful::table::Note::EmptyRows { count: 1, .. }]));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Sale {
    year: u16,
    qty: u32,
}

#[test]
fn a_folder_is_a_number_beside_any_format() {
    #[derive(Serialize, Deserialize)]
    struct Stored {
        qty: u32,
    }
    let ctx = small().memory("32m").build().unwrap();
    let names = ["t.csv", "t.jsonl"].into_iter().chain(cfg!(feature = "parquet").then_some("t.parquet"));
    for name in names {
        let folder = tempfile::tempdir().unwrap();
        ctx.range(5..6).map(|_| Stored { qty: 5 }).save(file(&folder, &format!("year=2024/{name}"), "")).unwrap();
        assert_eq!(ctx.records::<Sale>(folder.path()).collect().unwrap(), [Sale { year: 2024, qty: 5 }], "{name}");
    }
}

#[test]
fn patterns_match_files_and_records_know_theirs() {
    let (ctx, folder) = (small().build().unwrap(), tempfile::tempdir().unwrap());
    let [first, second] = ["a/1.csv", "b/2.csv"].map(|name| file(&folder, name, "year,qty\n2024,1\n2025,2\n"));
    file(&folder, "a/notes.txt", "not a table");
    let years = ctx.records_by_file::<Sale>(folder.path().join("*/*.csv")).map_values(|sale| sale.year);
    let of = |path: &PathBuf| [2024, 2025].map(|year| (path.display().to_string(), year));
    assert_eq!(years.collect().unwrap(), [of(&first), of(&second)].concat());
    let error = ctx.text_file(folder.path().join("*.gz")).count().unwrap_err();
    assert!(error.to_string().contains("no file matches"), "{error}");
}

#[test]
fn nan_and_infinities_are_saved() {
    #[derive(Serialize, Deserialize)]
    struct Reading {
        value: f64,
    }
    let (ctx, folder) = (small().memory("32m").build().unwrap(), tempfile::tempdir().unwrap());
    let values = [1.5, f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    for name in ["t.csv", "t.jsonl"].into_iter().chain(cfg!(feature = "parquet").then_some("t.parquet")) {
        let path = folder.path().join(name);
        ctx.parallelize(values).map(|&value| Reading { value }).save(&path).unwrap();
        let read = ctx.records::<Reading>(&path).map(|reading| reading.value).collect().unwrap();
        assert_eq!(format!("{read:?}"), format!("{values:?}"), "{name}");
    }
}

#[cfg(feature = "parquet")]
#[test]
fn the_types_of_parquet_follow_the_fields_and_not_the_data() {
    #[derive(Serialize, Deserialize)]
    struct Row {
        code: String,
        small: Option<u8>,
        weight: f64,
    }
    let (ctx, folder) = (small().memory("32m").build().unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("t.parquet");
    for count in [0, 3] {
        ctx.range(0..count)
            .map(|&n| Row { code: "2024-01-01".into(), small: None, weight: n as f64 })
            .save(&path)
            .unwrap();
        let columns = ctx.table(&path, &Default::default()).unwrap().shared_columns();
        let types = Vec::from_iter(columns.iter().map(|column| column.field().unwrap().data_type().to_string()));
        assert_eq!(types, ["Utf8", "UInt8", "Float64"]);
    }
}
