use std::sync::Arc;

use brimful_table::arrow_array::builder::{Int32Builder, ListBuilder, MapBuilder, StringBuilder};
use brimful_table::arrow_array::*;
use brimful_table::{DataFrame, Sort};

use crate::context;

fn nested() -> RecordBatch {
    let mut maps = MapBuilder::new(None, Int32Builder::new(), ListBuilder::new(StringBuilder::new()));
    maps.keys().append_value(7);
    maps.values().append_value([Some("a string too long for a view"), None]);
    maps.append(true).unwrap();
    maps.append(false).unwrap();
    let columns: [(&str, ArrayRef); 5] = [
        ("id", Arc::new(Int16Array::from(vec![1, 2]))),
        ("map", Arc::new(maps.finish())),
        ("bytes", Arc::new(BinaryArray::from(vec![&b"ff"[..], b"\xFF"]))),
        ("at", Arc::new(TimestampMicrosecondArray::from(vec![Some(-1), None]).with_timezone("+02:00"))),
        ("price", Arc::new(Decimal128Array::from(vec![150, -1]).with_precision_and_scale(9, 2).unwrap())),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap()
}

#[test]
fn batches_come_back_through_a_sort_a_file_and_rows_of_cells() {
    let (ctx, folder, batch) = (context("64m"), tempfile::tempdir().unwrap(), nested());
    let [first, second, text] = ["a.parquet", "b.parquet", "c.jsonl"].map(|name| folder.path().join(name));
    let table = DataFrame::of_batches(&batch.schema(), &ctx.range(0..1).map(|_| nested()));
    let sorted = table.sort(&Sort::by(&["id"])).unwrap();
    sorted.save(&first).unwrap();
    ctx.table(&first, &Default::default()).unwrap().all().save(&second).unwrap();
    for table in [sorted, DataFrame::read(&ctx, &first).unwrap(), DataFrame::read(&ctx, &second).unwrap()] {
        assert_eq!(Vec::from_iter(table.batches().unwrap().map(Result::unwrap)), std::slice::from_ref(&batch));
        assert_eq!(table.to_rdd().unwrap().1.map(|batch| batch.num_rows()).collect().unwrap(), [2]);
    }
    table.head(1).save(&text).unwrap();
    assert_eq!(
        std::fs::read_to_string(text).unwrap().trim(),
        r#"{"id":1,"map":{"7":["a string too long for a view",null]},"bytes":"ff","at":"1969-12-31T23:59:59.999999Z","price":1.50}"#
    );
}

#[test]
fn sums_of_doubles_are_those_of_their_text_and_keep_infinities() {
    let ctx = context("64m");
    let sum = |values: Vec<f64>| {
        let batch = RecordBatch::try_from_iter([("x", Arc::new(Float64Array::from(values)) as ArrayRef)]).unwrap();
        let table = DataFrame::of_batches(&batch.schema(), &ctx.range(0..3).map(move |_| batch.clone()));
        let total =
            table.group_by(&[] as &[&str], &["sum:x"]).unwrap().unordered().batches().unwrap().next().unwrap().unwrap();
        total.column(0).as_any().downcast_ref::<Float64Array>().unwrap().value(0)
    };
    assert_eq!(sum(vec![0.1, f64::NAN]), 0.3);
    assert_eq!(sum([1e300, 1e-300, -1e300].repeat(5000)), 1.5e-296);
    assert_eq!(sum(vec![1.0, f64::NEG_INFINITY]), f64::NEG_INFINITY);
    assert!(sum(vec![f64::INFINITY, f64::NEG_INFINITY]).is_nan());
}
