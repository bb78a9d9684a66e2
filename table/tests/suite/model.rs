//! Random typed tables, each as CSV, JSON Lines and Parquet. `BRIMFUL_SEEDS=5..6` runs one again.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brimful::JoinKind;
use brimful_table::arrow_array::*;
use brimful_table::{DataFrame, Sort};
use fastrand::Rng;

use crate::context;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Type {
    Integer,
    Cents,
    Quarters,
    Day,
    Moment,
    Flag,
    Word,
}

const TYPES: [Type; 7] = [Type::Integer, Type::Cents, Type::Quarters, Type::Day, Type::Moment, Type::Flag, Type::Word];
const WORDS: [&str; 8] = ["B", "a", "a b", "a, \"b\"", "ab", "abcdefghijklmnopqrstuvwxyz", "line\nbreak", "é"];

/// Each type counts in units of its own, and orders as they do.
type Value = Option<i64>;
type Row = Vec<Value>;

impl Type {
    fn draw(self, random: &mut Rng, variety: i64) -> i64 {
        match self {
            Self::Integer if random.u32(..20) == 0 => {
                *random.choice(&[i64::MIN, i64::MAX, 255, 256, -256, -257]).unwrap()
            }
            Self::Integer | Self::Cents | Self::Quarters => random.i64(-variety..=variety),
            Self::Day => random.i64(..=variety.min(27)).rem_euclid(variety.min(27) + 1),
            Self::Moment => random.i64(0..=variety.min(119)) * 500,
            Self::Flag => random.i64(0..2),
            Self::Word => random.i64(0..WORDS.len() as i64),
        }
    }

    fn spell(self, value: i128) -> String {
        let sign = if value < 0 { "-" } else { "" };
        match self {
            Self::Integer => value.to_string(),
            Self::Cents => format!("{sign}{}.{:02}", value.abs() / 100, value.abs() % 100),
            Self::Quarters => format!("{:?}", value as f64 / 4.0),
            Self::Day => format!("1970-01-{:02}", value + 1),
            Self::Moment => {
                format!("1970-01-01T00:00:{:02}{}Z", value / 1000, ["", ".500"][usize::from(value % 1000 > 0)])
            }
            Self::Flag => (value == 1).to_string(),
            Self::Word => WORDS[value as usize].into(),
        }
    }

    fn array(self, values: impl Iterator<Item = Value>) -> ArrayRef {
        match self {
            Self::Integer => Arc::new(Int64Array::from_iter(values)),
            Self::Cents => {
                let cents = Decimal128Array::from_iter(values.map(|it| it.map(i128::from)));
                Arc::new(cents.with_precision_and_scale(12, 2).unwrap())
            }
            Self::Quarters => Arc::new(Float64Array::from_iter(values.map(|it| it.map(|it| it as f64 / 4.0)))),
            Self::Day => Arc::new(Date32Array::from_iter(values.map(|it| it.map(|it| it as i32)))),
            Self::Moment => Arc::new(TimestampMillisecondArray::from_iter(values).with_timezone_utc()),
            Self::Flag => Arc::new(BooleanArray::from_iter(values.map(|it| it.map(|it| it == 1)))),
            Self::Word => Arc::new(StringArray::from_iter(values.map(|it| it.map(|it| WORDS[it as usize])))),
        }
    }

    fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Cents | Self::Quarters)
    }
}

/// The first column numbers the rows.
struct Table {
    types: Vec<Type>,
    rows: Vec<Row>,
}

impl Table {
    fn random(random: &mut Rng, types: &[Type], len: usize) -> Self {
        let habits =
            Vec::from_iter(types.iter().map(|_| (1 << random.u32(..18), *random.choice(&[0, 3, 30]).unwrap())));
        let mut row = |id: usize| {
            let values = types.iter().zip(&habits).skip(1);
            let values = values
                .map(|(kind, &(variety, nulls))| (random.u32(..100) >= nulls).then(|| kind.draw(random, variety)));
            [Some(id as i64)].into_iter().chain(values).collect()
        };
        Self { types: types.into(), rows: (0..len).map(&mut row).collect() }
    }

    fn save(&self, folder: &Path, name: &str) -> [PathBuf; 3] {
        let columns = self.types.iter().enumerate();
        let columns = columns.map(|(i, kind)| (format!("c{i}"), kind.array(self.rows.iter().map(|row| row[i])), true));
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let table = DataFrame::of_batches(&batch.schema(), &context("64m").range(0..1).map(move |_| batch.clone()));
        ["csv", "jsonl", "parquet"].map(|format| folder.join(format!("{name}.{format}"))).map(|path| {
            table.save(&path).unwrap();
            path
        })
    }

    fn cell(&self, row: &Row, column: usize) -> String {
        row[column].map_or(String::new(), |value| self.types[column].spell(value.into()))
    }

    fn cells(&self, row: &Row) -> Vec<String> {
        (0..row.len()).map(|column| self.cell(row, column)).collect()
    }
}

fn compare(a: &Row, b: &Row, keys: &[(usize, bool)]) -> Ordering {
    let by = |&(column, descending): &(usize, bool)| match (a[column], b[column]) {
        (Some(a), Some(b)) if descending => b.cmp(&a),
        (Some(a), Some(b)) => a.cmp(&b),
        (a, b) => a.is_none().cmp(&b.is_none()),
    };
    keys.iter().map(by).find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

type Plan = Box<dyn Fn(DataFrame, DataFrame) -> brimful::Result<DataFrame>>;

/// A test, and the rows that pass it.
fn random_test(random: &mut Rng, table: &Table) -> (String, Vec<Row>) {
    let column = random.usize(..table.types.len());
    let kind = table.types[column];
    let [a, b] = [(); 2].map(|()| random.choice(&table.rows).unwrap()[column].unwrap_or(1));
    let literal = |value: i64| {
        if kind == Type::Word { format!("'{}'", kind.spell(value.into())) } else { kind.spell(value.into()) }
    };
    let (test, passes): (String, Box<dyn Fn(Value) -> bool>) = match random.u32(..8) {
        0 => ("is null".into(), Box::new(|value| value.is_none())),
        1 => ("IS NOT NULL".into(), Box::new(|value| value.is_some())),
        2 => {
            (format!("in ({}, {})", literal(a), literal(b)), Box::new(move |value| [Some(a), Some(b)].contains(&value)))
        }
        3 => (
            format!("not in ({},{})", literal(a), literal(b)),
            Box::new(move |it| it.is_some_and(|it| it != a && it != b)),
        ),
        4 => (format!("< {}", literal(a)), Box::new(move |value| value.is_some_and(|value| value < a))),
        5 => (format!(">= {}", literal(a)), Box::new(move |value| value.is_some_and(|value| value >= a))),
        6 => (format!("!= {}", literal(a)), Box::new(move |value| value.is_some_and(|value| value != a))),
        _ => (
            "like %1%".into(),
            Box::new(move |value| value.is_some_and(|value| kind.spell(value.into()).contains('1'))),
        ),
    };
    (format!("c{column} {test}"), table.rows.iter().filter(|row| passes(row[column])).cloned().collect())
}

fn aggregate(table: &Table, name: &str, column: usize, rows: &[&Row]) -> String {
    let kind = table.types[column];
    let values = Vec::from_iter(rows.iter().filter_map(|row| row[column]).map(i128::from));
    let mut sorted = values.clone();
    sorted.sort_unstable();
    let unit = [(Type::Cents, 100.0), (Type::Quarters, 4.0)].iter().find(|it| it.0 == kind).map_or(1.0, |it| it.1);
    let picked = match name {
        "count" => return values.len().to_string(),
        "count-distinct" => return sorted.chunk_by(|a, b| a == b).count().to_string(),
        _ if values.is_empty() => return String::new(),
        "mean" => return (values.iter().sum::<i128>() as f64 / (unit * values.len() as f64)).to_string(),
        "median" => {
            return ((sorted[(sorted.len() - 1) / 2] + sorted[sorted.len() / 2]) as f64 / (2.0 * unit)).to_string();
        }
        "sum" => values.iter().sum(),
        "min" => sorted[0],
        "max" => sorted[sorted.len() - 1],
        "first" => values[0],
        _ => values[values.len() - 1],
    };
    kind.spell(picked)
}

/// A job on the `rows` of the left table, and its result.
fn random_job(random: &mut Rng, [left, right]: [&Table; 2], mut rows: Vec<Row>) -> (String, Plan, Vec<Vec<String>>) {
    let width = left.types.len();
    let mut columns = Vec::from_iter(1..width);
    random.shuffle(&mut columns);
    let keys = &columns[..random.usize(1..=2)];
    let names = Vec::from_iter(keys.iter().map(|column| format!("c{column}")));
    let key_of = |row: &Row| Vec::from_iter(keys.iter().map(|&column| (row[column].is_none(), row[column])));
    let cells = |rows: &[Row]| Vec::from_iter(rows.iter().map(|row| left.cells(row)));
    match random.u32(..4) {
        0 => {
            let order = Vec::from_iter((0..random.usize(1..4)).map(|_| (random.usize(1..width), random.bool())));
            let by = order
                .iter()
                .map(|&(column, descending)| format!("c{column}:{}", ["asc", "desc"][usize::from(descending)]));
            let top = random.bool().then(|| *random.choice(&[0, 1, 3, 40, 5000]).unwrap());
            let per = if top.is_some() && random.bool() { names } else { Vec::new() };
            rows.sort_by(|a, b| compare(a, b, &order));
            let mut ranks = BTreeMap::<_, u64>::new();
            rows.retain(|row| {
                let rank = ranks.entry((!per.is_empty()).then(|| key_of(row))).or_default();
                *rank += 1;
                *rank <= top.unwrap_or(u64::MAX)
            });
            let sort = Sort { by: by.collect(), top, per, reverse: false };
            (format!("{sort:?}"), Box::new(move |table, _| table.sort(&sort)), cells(&rows))
        }
        1 => {
            let mut counts = BTreeMap::<_, u64>::new();
            rows.iter().for_each(|row| *counts.entry(key_of(row)).or_default() += 1);
            let firsts = rows
                .iter()
                .filter_map(|row| Some([left.cells(row), vec![counts.remove(&key_of(row))?.to_string()]].concat()));
            let expected = firsts.collect();
            (
                format!("distinct {names:?}"),
                Box::new(move |table, _| table.distinct_with(&names, true, false)),
                expected,
            )
        }
        2 => {
            let measures = Vec::from_iter((0..random.usize(1..5)).map(|_| {
                let column = random.usize(..width);
                let all = ["count", "count-distinct", "min", "max", "first", "last", "sum", "mean", "median"];
                (*random.choice(&all[..if left.types[column].is_number() { 9 } else { 6 }]).unwrap(), column)
            }));
            let mut groups = BTreeMap::<_, Vec<&Row>>::new();
            rows.iter().for_each(|row| groups.entry(key_of(row)).or_default().push(row));
            let row = |rows: &Vec<&Row>| {
                let measured = measures.iter().map(|&(name, column)| aggregate(left, name, column, rows));
                keys.iter().map(|&column| left.cell(rows[0], column)).chain(measured).collect()
            };
            let expected = groups.values().map(row).collect();
            let specs = Vec::from_iter(measures.iter().map(|(name, column)| format!("{name}:c{column}")));
            (
                format!("{specs:?} by {names:?}"),
                Box::new(move |table, _| table.group_by(&names, &specs)?.in_key_order()),
                expected,
            )
        }
        _ => {
            let kinds =
                [JoinKind::Inner, JoinKind::Left, JoinKind::Right, JoinKind::Full, JoinKind::Semi, JoinKind::Anti];
            let kind = *random.choice(&kinds).unwrap();
            let matches = |a: &Row, b: &Row| keys.iter().all(|&column| a[column].is_some() && a[column] == b[column]);
            let mut joined = Vec::new();
            for row in &rows {
                let mut others =
                    Vec::from_iter(right.rows.iter().filter(|other| matches(row, other)).map(|other| other[0]));
                match kind {
                    JoinKind::Semi | JoinKind::Anti => {
                        others = Vec::from_iter((others.is_empty() == (kind == JoinKind::Anti)).then_some(None))
                    }
                    JoinKind::Left | JoinKind::Full if others.is_empty() => others.push(None),
                    _ => {}
                }
                joined.extend(others.into_iter().map(|other| (row[0], other, left.cell(row, keys[0]))));
            }
            let is_lone = |other: &&Row| {
                matches!(kind, JoinKind::Right | JoinKind::Full) && !rows.iter().any(|row| matches(row, other))
            };
            joined.extend(right.rows.iter().filter(is_lone).map(|other| (None, other[0], right.cell(other, keys[0]))));
            joined.sort_by_key(|(a, b, _)| (a.is_none(), *a, b.is_none(), *b));
            let id = |id: Value| id.map_or(String::new(), |id| id.to_string());
            let expected = joined
                .into_iter()
                .map(|(a, b, key)| vec![id(a), id(if kind.is_filter() { a } else { b }), key])
                .collect();
            let description = format!("{kind:?} on {names:?}");
            let ids = ["c0", if kind.is_filter() { "c0" } else { "c0_right" }];
            let plan = move |left: DataFrame, right| {
                left.join(&right, &names, kind)?.sort(&Sort::by(&ids))?.select(&[ids[0], ids[1], &names[0]])
            };
            (description, Box::new(plan), expected)
        }
    }
}

/// Sums of doubles have the decimals of their text, and means are rounded once, so numbers count by their value.
fn is_same(ours: &str, expected: &str) -> bool {
    let is_fraction = |text: &str| text.contains(['.', 'e']) || text.len() > 15 && text.ends_with('0');
    ours == expected
        || (is_fraction(ours) || is_fraction(expected))
            && ours
                .parse::<f64>()
                .ok()
                .zip(expected.parse::<f64>().ok())
                .is_some_and(|(a, b)| (a - b).abs() <= b.abs() * 1e-15)
}

#[test]
fn every_format_and_budget_gives_the_models_rows() {
    let seeds = std::env::var("BRIMFUL_SEEDS").unwrap_or("0..24".into());
    let (start, end) = seeds.split_once("..").unwrap();
    let contexts = ["512m", "40m", "26m"].map(context);
    // With this, they spill after a few thousand rows.
    contexts[2].register_unmanaged("host", || Some(u64::MAX));
    for seed in start.parse().unwrap()..end.parse().unwrap() {
        let random = &mut Rng::with_seed(seed);
        let types = Vec::from_iter(
            [Type::Integer].into_iter().chain((0..random.usize(2..6)).map(|_| *random.choice(&TYPES).unwrap())),
        );
        let len = if seed % 8 == 0 { 30_000 } else { random.usize(1..2000) };
        let tables = [len, random.usize(1..12)].map(|len| Table::random(random, &types, len));
        let folder = tempfile::tempdir().unwrap();
        let (lefts, rights) = (tables[0].save(folder.path(), "left"), tables[1].save(folder.path(), "right"));
        for _ in 0..4 {
            let (test, rows) = if random.bool() {
                random_test(random, &tables[0])
            } else {
                ("c0 >= 0".into(), tables[0].rows.clone())
            };
            let (job, plan, expected) = random_job(random, tables.each_ref(), rows);
            for (left, ctx) in lefts.iter().flat_map(|left| contexts.iter().map(move |ctx| (left, ctx))) {
                let right = random.choice(&rights).unwrap();
                let place =
                    format!("seed {seed}: {test}; {job}; {types:?}; {left:?} and {right:?} in {}", ctx.layout().budget);
                let out = folder.path().join("out.csv");
                let read = |path| DataFrame::read(ctx, path);
                let run = || plan(read(left)?.filter(&test)?, read(right)?)?.save(&out);
                run().unwrap_or_else(|error| panic!("{place}: {error}"));
                let mut ours = csv::Reader::from_path(&out).unwrap();
                let ours = Vec::from_iter(ours.records().map(Result::unwrap));
                assert_eq!(ours.len(), expected.len(), "{place}");
                for (ours, expected) in ours.iter().zip(&expected) {
                    let agrees = ours.len() == expected.len() && ours.iter().zip(expected).all(|(a, b)| is_same(a, b));
                    assert!(agrees, "{place}: {ours:?} is not {expected:?}");
                }
            }
        }
    }
    assert!(contexts[2].metrics().spills > 0 || start != "0");
}
