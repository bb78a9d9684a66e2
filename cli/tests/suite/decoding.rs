//! Parquet's pages in their many forms, against the values that were written.

use std::sync::Arc;

use arrow_array::*;
use fastrand::Rng;
use parquet::basic::{Compression, Encoding};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader, ParquetMetaDataWriter};
use parquet::file::properties::{WriterProperties, WriterVersion};

use crate::Desk;
use crate::parquet::{batch, write};

type Column = Vec<Option<i64>>;

/// Numbers below a random limit, in runs or scattered, with no nulls, a few, most or nothing else.
fn numbers(random: &mut Rng, rows: usize) -> Column {
    let limit = 1 << random.u32(..15);
    let nulls = random.choice([0, 0, 0, 5, 5, 60, 100]).unwrap();
    let longest_run = random.choice([1, 1, 30, 3000]).unwrap();
    let mut column = Vec::new();
    while column.len() < rows {
        let value = (random.u32(..100) >= nulls).then(|| random.i64(0..limit) - 2);
        column.extend(std::iter::repeat_n(value, random.usize(1..=longest_run)));
    }
    column.truncate(rows);
    column
}

fn word(number: i64) -> String {
    format!("{}{number}", ["w", "é", "a word that is not inline "][number.rem_euclid(3) as usize])
}

fn decimals(column: &Column, precision: u8) -> ArrayRef {
    let values = Decimal128Array::from_iter(column.iter().map(|value| value.map(i128::from)));
    Arc::new(values.with_precision_and_scale(precision, 0).unwrap())
}

#[test]
fn tested_and_joined_rows_are_those_of_a_model() {
    const NAMES: [&str; 7] = ["long", "int", "short_decimal", "decimal", "small", "word", "id"];
    let desk = Desk::new();
    let mut selected = 0;
    for seed in 0..24 {
        let random = &mut Rng::with_seed(seed);
        let rows = random.usize(1..14_000);
        let mut columns = Vec::from_iter((0..6).map(|_| numbers(random, rows)));
        columns.push((0..rows as i64).map(Some).collect());
        let arrays: [ArrayRef; 7] = [
            Arc::new(Int64Array::from(columns[0].clone())),
            Arc::new(Int32Array::from_iter(columns[1].iter().map(|value| value.map(|it| it as i32)))),
            decimals(&columns[2], 7),
            decimals(&columns[3], 15),
            // This one is left to the reader of the `parquet` crate.
            Arc::new(Int16Array::from_iter(columns[4].iter().map(|value| value.map(|it| it as i16)))),
            Arc::new(StringArray::from_iter(columns[5].iter().map(|value| value.map(word)))),
            Arc::new(Int64Array::from(columns[6].clone())),
        ];
        let properties = WriterProperties::builder()
            .set_writer_version(random.choice([WriterVersion::PARQUET_1_0, WriterVersion::PARQUET_2_0]).unwrap())
            .set_compression(random.choice([Compression::SNAPPY, Compression::UNCOMPRESSED]).unwrap())
            .set_encoding(Encoding::PLAIN)
            .set_dictionary_enabled(random.u32(..4) > 0)
            .set_dictionary_page_size_limit(1 << random.u32(8..20))
            .set_write_batch_size(random.usize(1..100))
            .set_data_page_row_count_limit(1 << random.u32(4..15))
            .set_max_row_group_row_count(Some(random.usize(5000..20_000)));
        // Only the columns that have nulls are declared to.
        let table = RecordBatch::try_from_iter(NAMES.into_iter().zip(arrays)).unwrap();
        write(&desk, "t.parquet", properties.build(), [table]);

        let line = |row: usize| {
            let cell =
                |column: usize| columns[column][row].map(|it| if column == 5 { word(it) } else { it.to_string() });
            Vec::from_iter((0..NAMES.len()).map(|column| cell(column).unwrap_or_default())).join(",") + "\n"
        };
        for tests in 0..4 {
            let mut kept = Vec::from_iter(0..rows);
            let mut job = "convert t.parquet".to_owned();
            if tests == 3 {
                let step = 1 << random.u32(1..10);
                desk.write_lines("keys.csv", "id\n", (0..rows).step_by(step).map(|id| id.to_string()));
                kept.retain(|id| id % step == 0);
                job = "join t.parquet keys.csv --on id --how semi".into();
            }
            for _ in 0..tests % 3 {
                let column = random.usize(..NAMES.len());
                let values = &columns[column];
                let test = match values[random.usize(..rows)] {
                    None => {
                        (" is null".into(), Box::new(|value: Option<i64>| value.is_none()) as Box<dyn Fn(_) -> bool>)
                    }
                    Some(own) if column == 5 => (format!("='{}'", word(own)), Box::new(move |it| it == Some(own)) as _),
                    Some(own) => (format!(">={own}"), Box::new(move |value| value >= Some(own)) as _),
                };
                job += &format!(" --where \"{}{}\"", NAMES[column], test.0);
                kept.retain(|&row| test.1(values[row]));
            }
            let found = desk.ok(&format!("job {job} --to csv | tail -n +2 | sort -t, -k7n"));
            assert!(found == String::from_iter(kept.iter().map(|&row| line(row))), "seed {seed}: {job}");
            selected += usize::from(!kept.is_empty() && kept.len() < rows / 2);
        }
    }
    assert!(selected > 30, "{selected}");
}

/// Makes the footer of a file list only the plain encoding, or give each column the `size` of a few bytes.
fn falsify(desk: &Desk, name: &str, size: Option<i64>) {
    let footer = ParquetMetaDataReader::new().parse_and_finish(&std::fs::File::open(desk.path(name)).unwrap()).unwrap();
    let groups = footer.row_groups().iter().map(|group| {
        let chunks = group.columns().iter().map(|chunk| {
            let chunk = chunk.clone().into_builder().set_column_index_offset(None).set_offset_index_offset(None);
            match size {
                Some(size) => chunk.set_total_uncompressed_size(size),
                None => chunk.set_encodings(vec![Encoding::RLE, Encoding::PLAIN]),
            }
        });
        group
            .clone()
            .into_builder()
            .set_column_metadata(chunks.map(|it| it.build().unwrap()).collect())
            .build()
            .unwrap()
    });
    let footer = ParquetMetaData::new(footer.file_metadata().clone(), groups.collect());
    let file = std::fs::OpenOptions::new().append(true).open(desk.path(name)).unwrap();
    ParquetMetaDataWriter::new(file, &footer).finish().unwrap();
}

#[test]
fn a_footer_that_is_wrong_about_its_pages_costs_neither_rows_nor_the_budget() {
    let desk = Desk::new();
    let ids = || Arc::new(Int64Array::from_iter_values(0..20_000)) as ArrayRef;
    // The dictionary of `a` fills up, and its later pages have the other encoding.
    let properties = WriterProperties::builder()
        .set_column_encoding("a".into(), Encoding::DELTA_BINARY_PACKED)
        .set_column_dictionary_page_size_limit("a".into(), 50_000)
        .set_data_page_row_count_limit(1000);
    for size in [None, Some(0), Some(10), Some(100_000)] {
        write(&desk, "t.parquet", properties.clone().build(), [batch(vec![("a", ids()), ("b", ids())])]);
        falsify(&desk, "t.parquet", size);
        assert_eq!(desk.job("group-by t.parquet --where 'b>=100' --agg sum:a --to csv"), "sum_a 199985050", "{size:?}");
    }
    let long = StringArray::from_iter_values((0..1000).map(|_| "x".repeat(50_000)));
    let one_page = WriterProperties::builder().set_dictionary_enabled(false).set_data_page_size_limit(1 << 30);
    let one_page = one_page.set_compression(Compression::ZSTD(Default::default()));
    write(&desk, "large.parquet", one_page.build(), [batch(vec![("v", Arc::new(long))])]);
    falsify(&desk, "large.parquet", Some(1000));
    let budget = Desk { budget_mib: 32, ..desk };
    budget.fails("convert large.parquet --to csv -o out.csv", 1, &["budget"]);
}

#[test]
fn damage_to_a_page_is_an_error_or_other_values_and_never_a_panic() {
    let desk = Desk::new();
    let random = &mut Rng::with_seed(1);
    let values = Vec::from_iter((0..300).map(|row| (row % 7 > 0).then(|| random.i64(0..40))));
    let words = StringArray::from_iter(values.iter().map(|value| value.map(word)));
    let table = batch(vec![("n", Arc::new(Int64Array::from(values))), ("w", Arc::new(words))]);
    let mut errors = 0;
    for round in 0..80 {
        write(
            &desk,
            "t.parquet",
            WriterProperties::builder().set_dictionary_enabled(round % 4 > 0).build(),
            [table.clone()],
        );
        let mut bytes = std::fs::read(desk.path("t.parquet")).unwrap();
        for _ in 0..3 {
            bytes[random.usize(4..1400)] = random.u8(..);
        }
        desk.write("t.parquet", bytes);
        let outcome = desk.sh("job convert t.parquet --where 'n<9' --to csv");
        assert!(outcome.status <= 1 && !outcome.err.contains("panic"), "round {round}: {}", outcome.err);
        assert!(str::from_utf8(&outcome.out).is_ok(), "round {round}");
        errors += outcome.status;
    }
    assert!(errors > 20, "{errors}");
}

#[test]
fn few_groups_of_typed_values_have_exact_totals_and_extremes() {
    let desk = Desk::new();
    for (seed, bits) in [3, 40, 50, 51, 63].into_iter().enumerate() {
        let random = &mut Rng::with_seed(seed as u64);
        // The key 3 comes only at the start, so later batches have no row of it.
        let keys = Vec::from_iter((0..9001).map(|row| if row < 5 { 3 } else { random.i32(0..3) }));
        let values = Vec::from_iter(keys.iter().map(|_| random.i64(..) >> (63 - bits)));
        let words = Vec::from_iter(
            values.iter().map(|value| format!("{} {}", if value & 1 == 0 { "a" } else { "equal start" }, value % 1000)),
        );
        let table = batch(vec![
            ("k", Arc::new(Int32Array::from(keys.clone()))),
            ("v", Arc::new(Int64Array::from(values.clone()))),
            ("w", Arc::new(StringArray::from(words.clone()))),
        ]);
        write(&desk, "t.parquet", Default::default(), [table]);
        let rows = |key: i32| Vec::from_iter((0..keys.len()).filter(|&row| keys[row] == key));
        let found = |aggregates: &str| {
            desk.ok(&format!("job group-by t.parquet --by k --agg {aggregates} --to csv | tail -n +2"))
        };
        let totals = |key| {
            let own = Vec::from_iter(rows(key).into_iter().map(|row| i128::from(values[row])));
            let (least, greatest) = (own.iter().min().unwrap(), own.iter().max().unwrap());
            format!("{key},{},{},{least},{greatest}\n", own.len(), own.iter().sum::<i128>())
        };
        assert_eq!(found("count,sum:v,min:v,max:v"), String::from_iter((0..4).map(totals)), "{bits} bits");
        let extremes = |key| {
            let own = Vec::from_iter(rows(key).into_iter().map(|row| &words[row]));
            format!("{key},{},{}\n", own.iter().min().unwrap(), own.iter().max().unwrap())
        };
        assert_eq!(found("min:w,max:w"), String::from_iter((0..4).map(extremes)), "{bits} bits");
    }
}

#[test]
fn files_of_many_row_groups_are_told_apart_whether_or_not_their_footers_are_kept() {
    let desk = Desk::new();
    let names = Vec::from_iter((0..8).map(|file| format!("{file}.parquet")));
    let value = |file: i64, row: i64| if row < 20_000 { row * 7919 % 100 } else { row % 100 } + file;
    for (file, name) in (0..).zip(&names) {
        let rows = 0..40_000 + 100 * file;
        let values = Int64Array::from_iter_values(rows.clone().map(|row| value(file, row)));
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(100));
        let properties = properties.set_write_batch_size(25).set_data_page_row_count_limit(25);
        let table = batch(vec![("row", Arc::new(Int64Array::from_iter_values(rows))), ("v", Arc::new(values))]);
        write(&desk, name, properties.build(), [table]);
    }
    let passing = |file: i64| (0..40_000 + 100 * file).filter(move |&row| value(file, row) == 30);
    let total: i64 = (0..8).flat_map(passing).sum();
    let job = format!("group-by {} --where v=30 --agg sum:row --to csv", names.join(" "));
    assert_eq!(desk.job(&job), format!("sum_row {total}"));
}
