use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_array::builder::{Float64Builder, ListBuilder};
use arrow_array::types::Int32Type;
use arrow_array::*;
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::file::properties::WriterProperties;

use crate::{Desk, scaled, scatter};

pub fn write(desk: &Desk, name: &str, properties: WriterProperties, batches: impl IntoIterator<Item = RecordBatch>) {
    let mut batches = batches.into_iter().peekable();
    let file = std::fs::File::create(desk.path(name)).unwrap();
    let mut writer = ArrowWriter::try_new(file, batches.peek().unwrap().schema(), Some(properties)).unwrap();
    batches.for_each(|batch| writer.write(&batch).unwrap());
    writer.close().unwrap();
}

fn read(desk: &Desk, name: &str) -> RecordBatch {
    let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(desk.path(name)).unwrap());
    reader.unwrap().build().unwrap().next().unwrap().unwrap()
}

pub fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true))).unwrap()
}

#[test]
fn types_survive_a_sort_and_a_join() {
    let mut lists = ListBuilder::new(Float64Builder::new());
    lists.append_value([Some(f64::NAN), None, Some(0.1)]);
    lists.append_null();
    let table = batch(vec![
        ("id", Arc::new(UInt64Array::from(vec![1, u64::MAX]))),
        ("small", Arc::new(Int8Array::from(vec![Some(-128), None]))),
        ("float", Arc::new(Float32Array::from(vec![f32::NEG_INFINITY, 1e-40]))),
        (
            "money",
            Arc::new(Decimal128Array::from(vec![-150, 10i128.pow(37) + 1]).with_precision_and_scale(38, 2).unwrap()),
        ),
        ("day", Arc::new(Date32Array::from(vec![-1, 19_000]))),
        ("time", Arc::new(Time64MicrosecondArray::from(vec![0, 86_399_999_999]))),
        (
            "instant",
            Arc::new(TimestampNanosecondArray::from(vec![-1, 1_700_000_000_123_456_789]).with_timezone("Europe/Paris")),
        ),
        ("span", Arc::new(DurationMillisecondArray::from(vec![5, -5]))),
        ("flag", Arc::new(BooleanArray::from(vec![Some(true), None]))),
        ("text", Arc::new(StringArray::from(vec![Some(""), None]))),
        ("bytes", Arc::new(BinaryArray::from(vec![&b"\xFF\0"[..], b""]))),
        ("kind", Arc::new(DictionaryArray::<Int32Type>::from_iter(["a", "b"]))),
        ("list", Arc::new(lists.finish())),
        (
            "route",
            Arc::new(StructArray::from(batch(vec![("origin", Arc::new(StringArray::from(vec!["JFK", "EWR"])))]))),
        ),
    ]);
    let desk = Desk::with("ids.csv", format!("id\n1\n{}\n", u64::MAX));
    write(&desk, "t.parquet", Default::default(), [table.clone()]);
    desk.ok("job sort t.parquet --by id -o sorted.parquet; job join t.parquet ids.csv --on id | job sort --by id -o joined.parquet");
    assert_eq!((&read(&desk, "sorted.parquet"), &read(&desk, "joined.parquet")), (&table, &table));
    assert_eq!(desk.job("sort t.parquet --by route.origin --select money,day --to csv | tail -1"), "-1.50,1969-12-31");
}

#[test]
fn codes_stay_strings_and_computed_values_become_numbers() {
    let desk = Desk::with("t.csv", "k,v\n007,1.5\n007,2\n");
    desk.ok("job group-by t.csv --by k --agg count,sum:v -o t.parquet");
    let expected = batch(vec![
        ("k", Arc::new(StringArray::from(vec!["007"]))),
        ("count", Arc::new(Int64Array::from(vec![2]))),
        ("sum_v", Arc::new(Float64Array::from(vec![3.5]))),
    ]);
    assert_eq!(read(&desk, "t.parquet"), expected);
    desk.write("t.jsonl", "{\"id\":1234567890123456789012,\"deep\":{\"a\":[1]},\"ok\":true}\n");
    desk.ok("job sort t.jsonl --to parquet | job sort --to jsonl | cmp - t.jsonl");
}

#[test]
fn one_row_group_and_many_give_the_same_maximum() {
    let (desk, rows) = (Desk::new(), scaled(3_000_000));
    let part = |i| {
        batch(vec![(
            "v",
            Arc::new(StringArray::from_iter_values(
                (i * rows / 300..(i + 1) * rows / 300).map(|n| format!("x{:0100}", n * 7919 % rows)),
            )),
        )])
    };
    for groups in [1, 300] {
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some((rows / groups) as usize));
        write(&desk, "t.parquet", properties.build(), (0..300).map(part));
        assert_eq!(desk.job("group-by t.parquet --agg max:v --to csv"), format!("max_v x{:0100}", rows - 1));
    }
}

#[test]
fn a_wide_table_with_long_cells_reads_back_equal() {
    let (desk, rows) = (Desk::new(), scaled(20_000));
    let cell = |row: u64, column: u64| match column {
        0 => format!("{row}"),
        1..4 => String::from_iter((0..320).map(|i| format!("{:016x}", scatter(scatter(row * 4 + column) + i)))),
        _ => format!("{}", scatter(row * 400 + column) % 100_000),
    };
    let header = Vec::from_iter((0..400).map(|column| format!("c{column}"))).join(",") + "\n";
    desk.write_lines(
        "t.csv",
        &header,
        (0..rows).map(|row| Vec::from_iter((0..400).map(|column| cell(row, column))).join(",")),
    );
    desk.ok("job sort t.csv --by c0:desc -o t.parquet && job sort t.parquet --by c0 --to csv | cmp - t.csv");
}

#[test]
fn a_damaged_file_or_a_page_too_large_is_a_clear_error() {
    let desk = Desk::new();
    let long = StringArray::from(vec!["x".repeat((desk.budget_mib << 20) as usize)]);
    write(&desk, "large.parquet", Default::default(), [batch(vec![("v", Arc::new(long))])]);
    desk.fails("sort large.parquet", 1, &["large.parquet", "use a budget of"]);
    desk.ok("seq 1000 | job sort -o t.parquet && head -c 900 t.parquet > cut.parquet");
    desk.fails("sort cut.parquet", 1, &["cut.parquet", "cut short"]);
}

#[test]
fn parquet_is_never_read_as_text() {
    let desk = Desk::with("t.csv", "text\na b a\n");
    desk.ok("job convert t.csv -o t.parquet");
    for job in ["word-count t.parquet", "word-count < t.parquet", "sort t.parquet --format lines"] {
        desk.fails(job, 1, &["is Parquet", "convert"]);
    }
    assert_eq!(desk.job("convert t.parquet --to lines | job word-count"), "word,count a,2 b,1");
}

#[test]
fn files_that_differ_get_a_common_type_or_are_named() {
    let desk = Desk::new();
    let file = |name: &str, n: ArrayRef, other: ArrayRef| {
        desk.write(name, "");
        write(&desk, name, Default::default(), [batch(vec![("n", n), ("other", other)])]);
    };
    file("t/year=2024/a.parquet", Arc::new(Int8Array::from(vec![-1])), Arc::new(Int8Array::from(vec![5])));
    file(
        "t/year=__HIVE_DEFAULT_PARTITION__/b.parquet",
        Arc::new(UInt16Array::from(vec![9])),
        Arc::new(StringArray::from(vec!["x"])),
    );
    desk.ok("job convert t --select n,year -o out.parquet");
    let expected = batch(vec![
        ("n", Arc::new(Int32Array::from(vec![-1, 9]))),
        ("year", Arc::new(Int64Array::from(vec![Some(2024), None]))),
    ]);
    assert_eq!(read(&desk, "out.parquet"), expected);
    desk.fails("convert t", 1, &["\"other\"", "a.parquet", "b.parquet", "--types"]);
    assert_eq!(desk.job("convert t --types other:text --to csv"), "n,other,year -1,5,2024 9,x,");
    desk.fails("convert t --select n --where 'n > few'", 2, &["an integer", "\"few\""]);
}

#[test]
fn a_small_file_that_stands_for_much_stays_in_the_budget_or_is_refused() {
    let desk = Desk::new();
    let lists = |long: usize| {
        let list = move |row| Some(vec![Some(0); if (5000..5100).contains(&row) { long } else { 1 }]);
        (0..100).map(move |part| {
            batch(vec![(
                "v",
                Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>((100 * part..100 * part + 100).map(list))),
            )])
        })
    };
    write(&desk, "lists.parquet", Default::default(), lists(50_000));
    assert_eq!(desk.job("convert lists.parquet --to jsonl | wc -l"), "10000");
    let one = ListArray::from_iter_primitive::<Int32Type, _, _>([Some(vec![Some(0); 10_000_000])]);
    write(&desk, "list.parquet", Default::default(), [batch(vec![("v", Arc::new(one))])]);
    desk.fails("convert list.parquet --to jsonl", 1, &["list.parquet", "use a budget of"]);

    let repeats = || {
        (0..2000)
            .map(|n| batch(vec![("v", Arc::new(StringArray::from(vec![format!("{}{}", "x".repeat(50_000), n % 2)])))]))
    };
    let prefixed = WriterProperties::builder()
        .set_dictionary_enabled(false)
        .set_encoding(parquet::basic::Encoding::DELTA_BYTE_ARRAY);
    for properties in [Default::default(), prefixed.build()] {
        write(&desk, "repeats.parquet", properties, repeats());
        assert_eq!(desk.job("group-by repeats.parquet --by v --select count --to csv"), "count 1000 1000");
    }
}

#[test]
fn no_value_is_lost_to_a_common_type() {
    let desk = Desk::new();
    let file =
        |name: &str, v: ArrayRef| write(&desk, &format!("{name}.parquet"), Default::default(), [batch(vec![("v", v)])]);
    file("long", Arc::new(Int64Array::from(vec![9_007_199_254_740_993])));
    file("single", Arc::new(Float32Array::from(vec![0.1])));
    file("double", Arc::new(Float64Array::from(vec![0.1, f64::NAN])));
    file("nanos", Arc::new(TimestampNanosecondArray::from(vec![1])));
    file("micros", Arc::new(TimestampMicrosecondArray::from(vec![253_402_214_400_000_000])));
    file("never", Arc::new(Date32Array::from(vec![i32::MAX])));
    let both = |job: &str, a: &str, b: &str| desk.job(&format!("{job} {a}.parquet {b}.parquet --to csv | tail -n +2"));
    assert_eq!(both("convert", "long", "double"), "9007199254740993 0.1 NaN");
    assert_eq!(both("group-by --by v", "single", "double"), "0.1,2 NaN,1");
    assert_eq!(both("convert", "nanos", "micros"), "1970-01-01T00:00:00.000000001 9999-12-31T00:00:00");
    assert_eq!(both("sort", "never", "micros"), "9999-12-31T00:00:00 infinity");
    assert_eq!(both("convert --where v=NaN", "double", "double"), "NaN NaN");
}

#[test]
fn a_uuid_is_tested_in_any_spelling() {
    let desk = Desk::new();
    let extension = std::collections::HashMap::from([("ARROW:extension:name".to_owned(), "arrow.uuid".to_owned())]);
    let plain = batch(vec![("v", Arc::new(FixedSizeBinaryArray::try_from_iter([[0xAB; 16]].into_iter()).unwrap()))]);
    let mut schema = Arc::unwrap_or_clone(plain.schema());
    schema.fields = vec![schema.field(0).clone().with_metadata(extension)].into();
    write(
        &desk,
        "t.parquet",
        Default::default(),
        [RecordBatch::try_new(schema.into(), plain.columns().into()).unwrap()],
    );
    let found = desk.job(&format!("convert t.parquet --where v={} --to csv", "AB".repeat(16)));
    assert_eq!(found, "v abababab-abab-abab-abab-abababababab");
    desk.fails("convert t.parquet --where v=banana", 2, &["a UUID", "banana"]);
}

/// From this budget on the allocator keeps large blocks, so it matters what each page of the file leaves behind there.
#[test]
fn a_wide_table_of_many_pages_is_written_inside_a_roomier_budget() {
    let desk = Desk { budget_mib: 128, ..Desk::new() };
    let row = |row: u64| Vec::from_iter((0..300).map(|column| (scatter(row * 300 + column) % 100_000).to_string()));
    let header = Vec::from_iter((0..300).map(|column| format!("c{column}"))).join(",") + "\n";
    desk.write_lines("t.csv", &header, (0..20_000).map(|number| row(number).join(",")));
    desk.ok("job convert t.csv -o t.parquet && job convert t.parquet --to csv | cmp - t.csv");
}

/// Its pages are tiny, so very many of them fit in one row group.
#[test]
fn a_wide_table_of_missing_values_is_written_inside_the_budget() {
    let desk = Desk::new();
    let missing: ArrayRef = Arc::new(Int64Array::new_null(10_000));
    let names = Vec::from_iter((0..100).map(|column| format!("c{column}")));
    let part = batch(names.iter().map(|name| (name.as_str(), missing.clone())).collect());
    write(&desk, "t.parquet", Default::default(), vec![part; 300]);
    desk.job("convert t.parquet -o copy.parquet");
    assert_eq!(desk.job("group-by copy.parquet --agg count,count:c99 --to csv"), "count,count_c99 3000000,0");
}
