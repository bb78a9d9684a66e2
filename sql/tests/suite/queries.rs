//! The files in `tests/queries`, at the least budget and at a roomy one.

use std::path::Path;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use brimful::{Context, Error};
use brimful_sql::{Catalog, QueryError};
use sqllogictest::{DB, DBOutput, DefaultColumnType, Runner};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests");

fn catalog(ctx: &Context) -> Catalog {
    let files = [("sales", "sales.csv"), ("regions", "regions.csv"), ("trips", "trips.jsonl")];
    files.iter().fold(Catalog::new(ctx), |all, (name, file)| all.with_table(*name, format!("{FOLDER}/data/{file}")))
}

/// The rows as they are written to CSV, with `NULL` for an empty cell.
fn rows(ctx: &Context, query: &str) -> Result<Vec<Vec<String>>, Error> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("result.csv");
    catalog(ctx).query(query)?.save(&path)?;
    let cell = |cell: &str| if cell.is_empty() { "NULL".into() } else { cell.to_owned() };
    let mut reader = csv::Reader::from_path(path).unwrap();
    Ok(reader.records().map(|row| row.unwrap().iter().map(cell).collect()).collect())
}

struct Engine(Context);

impl DB for Engine {
    type Error = Error;
    type ColumnType = DefaultColumnType;

    fn run(&mut self, query: &str) -> Result<DBOutput<DefaultColumnType>, Error> {
        let rows = rows(&self.0, query);
        assert_eq!(self.0.holdings(), Default::default(), "{query}");
        Ok(DBOutput::Rows { types: Vec::new(), rows: rows? })
    }
}

fn run_files(budget: usize, slots: usize) {
    let ctx = Context::builder().memory(budget as u64).slots(slots).build().unwrap();
    let files = Vec::from_iter(Path::new(FOLDER).join("queries").read_dir().unwrap());
    assert!(files.len() > 5);
    for file in files {
        let mut runner = Runner::new(|| async { Ok(Engine(ctx.clone())) });
        runner.run_file(file.unwrap().path()).unwrap_or_else(|error| panic!("{}", error.display(false)));
    }
}

#[test]
fn every_file_passes_in_the_least_budget() {
    run_files(Catalog::LEAST_BUDGET, 2);
}

#[test]
fn every_file_passes_in_a_roomy_budget() {
    run_files(1 << 30, 3);
}

fn roomy() -> Context {
    Context::builder().memory("512m").build().unwrap()
}

#[test]
fn joins_are_ordered_by_size_and_not_as_written() {
    let query = "EXPLAIN SELECT count(*) FROM range(1000000) a, range(2000000) b, \
        (SELECT * FROM range(1000000) WHERE random() < 0.01) c \
        WHERE a.range = b.range AND b.range = c.range";
    let plan = rows(&roomy(), query).unwrap().concat();
    let joins = Vec::from_iter(plan.iter().filter(|line| line.contains("Inner join")));
    assert!(joins.len() == 2 && joins[1].contains("a.range = c.range"), "{plan:#?}");
}

#[test]
fn batches_have_the_types_of_the_query() {
    let result = catalog(&roomy()).query("SELECT max(day) AS d, sum(price) AS p, [min(note)] AS l FROM sales").unwrap();
    let batch = result.batches().unwrap().next().unwrap().unwrap();
    let shown = |array| ArrayFormatter::try_new(array, &FormatOptions::new()).unwrap().value(0).to_string();
    assert_eq!(Vec::from_iter(batch.columns().iter().map(|array| shown(&**array))), ["2024-12-31", "18.35", "[007]"]);
    assert_eq!(batch.column(1).data_type().to_string(), "Decimal128(38, 2)");
}

#[test]
fn a_query_past_a_limit_is_refused() {
    let doubling = (1..20).map(|n| format!(", t{n} AS (FROM t{0} UNION ALL FROM t{0})", n - 1));
    for (query, reason) in [
        (format!("SELECT '{}'", "x".repeat(Catalog::LONGEST_QUERY)), "longer than 64 KiB"),
        (format!("SELECT {}1{}", "(".repeat(200), ")".repeat(200)), "nested more than"),
        (format!("SELECT 1{}", "+1".repeat(30_000)), "operators deep"),
        (format!("WITH t0 AS (SELECT 1){} SELECT * FROM t19", String::from_iter(doubling)), "steps"),
    ] {
        let error = rows(&roomy(), &query).unwrap_err();
        assert!(error.cause::<QueryError>().is_some_and(|error| error.message.contains(reason)), "{error}");
    }
}
