//! From `--agg` to the parts of a state, and from those to cells.

use brimful::table::{Cell, Column, Kind, Row, RowBuilder};
use brimful::{Compact, Emitter, Error, Key, Position, ReadKey, Result, Values};

use super::pick::Pick;
use super::state::{Layout, count, word};
use super::total::{Total, Word};
use crate::parts::parts;
use crate::sheet::Sheet;
use crate::value::{Digits, Exact, Field, Order, equality_key, write_double, write_small};

/// An output column. The numbers are places among the totals, the picks or the lists.
#[derive(Clone)]
enum Formula {
    Count(usize),
    Sum(usize),
    Mean { count: usize, sum: usize },
    Deviation { count: usize, sum: usize, squares: usize },
    Cell(usize),
    Distinct { list: usize },
    Quantile { list: usize, count: usize, percent: u64 },
}

#[derive(Clone)]
pub struct Measure {
    pub column: Column,
    /// The input column, if this one holds its cells.
    pub source: Option<usize>,
    formula: Formula,
}

/// A column of which every value is counted.
#[derive(Clone)]
enum Listed {
    Values(Field),
    Numbers(Field),
}

/// All that a `group-by` computes.
#[derive(Clone)]
pub struct Aggregation {
    pub keys: Vec<Field>,
    pub measures: Vec<Measure>,
    pub layout: Layout,
    /// For each key that is not exact, the pick that holds its first spelling.
    spellings: Vec<Option<usize>>,
    listed: Vec<Listed>,
    /// Whether the least and the greatest of numbers are written as numbers, and not as the text that they were.
    retypes: bool,
}

const NAMES: &str = "count, sum, mean, min, max, first, last, stddev, count-distinct, median, or p1 to p99";

impl Aggregation {
    pub fn new(keys: Vec<Field>, retypes: bool) -> Self {
        let mut aggregation = Self {
            keys: keys.clone(),
            measures: Vec::new(),
            spellings: Vec::new(),
            layout: Layout::new(),
            listed: Vec::new(),
            retypes,
        };
        for field in keys {
            let spelling = (!field.is_exact()).then(|| aggregation.pick(Pick::End { field, last: false, any: true }));
            aggregation.spellings.push(spelling);
        }
        aggregation
    }

    fn pick(&mut self, pick: Pick) -> usize {
        self.layout.picks.push(pick);
        self.layout.picks.len() - 1
    }

    fn list(&mut self, list: Listed) -> usize {
        let is_same =
            |other: &Listed| matches!((other, &list), (Listed::Numbers(a), Listed::Numbers(b)) if a.index == b.index);
        self.listed.iter().position(is_same).unwrap_or_else(|| {
            self.listed.push(list);
            self.listed.len() - 1
        })
    }

    /// Adds a measure written as `count` or `NAME:COL`.
    pub fn add(&mut self, spec: &str, sheet: &Sheet) -> Result<()> {
        let (name, column) = spec.split_once(':').map_or((spec, None), |(name, column)| (name, Some(column)));
        let name = name.trim().to_ascii_lowercase();
        let Some(column) = column else {
            if name != "count" {
                return Err(Error::setting(format!(
                    "an aggregate is count, or NAME:COL as in sum:price; not {spec:?}"
                )));
            }
            self.measures.push(Measure { column: Column::typed(name), source: None, formula: Formula::Count(0) });
            return Ok(());
        };
        let mut field = sheet.field(column)?;
        let output = format!("{name}_{}", field.column.name);
        let (mut column, mut source) = (Column::typed(&output), None);
        let formula = match &*name {
            "count" => Formula::Count(self.layout.add_total(Total::Filled(field))),
            "count-distinct" => Formula::Distinct { list: self.list(Listed::Values(field)) },
            "first" | "last" => {
                (column, source) = (field.column.renamed(output), Some(field.index));
                Formula::Cell(self.pick(Pick::End { field, last: name == "last", any: false }))
            }
            "min" | "max" => {
                field.check_order()?;
                field.modifiers.descending = name == "max";
                source = Some(field.index);
                column = if field.column.is_text { column } else { field.column.renamed(output) };
                Formula::Cell(self.pick(Pick::least(field)))
            }
            _ => self.numeric(&name, field)?,
        };
        self.measures.push(Measure { column, source, formula });
        Ok(())
    }

    fn numeric(&mut self, name: &str, field: Field) -> Result<Formula> {
        let percent = if name == "median" { Some(50) } else { name.strip_prefix('p').and_then(|n| n.parse().ok()) };
        let mut total = |make: fn(Field) -> Total| self.layout.add_total(make(field.clone()));
        let formula = match (name, percent) {
            ("sum", _) => Formula::Sum(total(Total::Sum)),
            ("mean", _) => Formula::Mean { count: total(Total::Numbers), sum: total(Total::Sum) },
            ("stddev", _) => Formula::Deviation {
                count: total(Total::Numbers),
                sum: total(Total::Sum),
                squares: total(Total::SumOfSquares),
            },
            (_, Some(percent @ 1..=99)) => Formula::Quantile {
                count: total(Total::Numbers),
                list: self.list(Listed::Numbers(field.clone())),
                percent,
            },
            _ => return Err(Error::setting(format!("{name:?} is no aggregate; use {NAMES}"))),
        };
        field.check_numbers().map(|()| formula)
    }

    pub fn needed_columns(&self) -> Vec<usize> {
        let listed = self.listed.iter().map(|(Listed::Values(field) | Listed::Numbers(field))| field);
        self.keys.iter().chain(self.layout.fields()).chain(listed).map(|field| field.index).collect()
    }

    pub fn lists_values(&self) -> bool {
        !self.listed.is_empty()
    }

    /// Gives the keys and states of one row. If values are listed, each key is a group's and then an entry's: the
    /// number of its list from 1 and a value, or 0 for the group's own state.
    #[inline(always)]
    pub fn start(
        &self,
        row: &Row,
        position: Position,
        [key, state, entry]: &mut [Vec<u8>; 3],
        out: &mut Emitter<'_, [u8], [u8]>,
    ) -> Result<()> {
        let (key, _) = equality_key(&self.keys, row, key)?;
        self.layout.start(row, position, state)?;
        if !self.lists_values() {
            out.push_pair(key, state);
            return Ok(());
        }
        out.push_pair(entry_key(key, 0, entry), state);
        state.truncate(Word::BYTES);
        for (number, list) in (1..).zip(&self.listed) {
            entry_key(key, number, entry);
            let is_filled = match list {
                Listed::Values(field) => field.write_equality(row, entry, true)?,
                Listed::Numbers(field) => field.number(row)?.map(|number| push_number(&number, entry)).is_some(),
            };
            if is_filled {
                out.push_pair(entry, state);
            }
        }
        Ok(())
    }

    /// The key and the state of the one group of no rows.
    pub fn nothing(&self) -> [Vec<u8>; 2] {
        let key = if self.lists_values() { entry_key(&[], 0, &mut Vec::new()).into() } else { Vec::new() };
        [key, self.layout.nothing()]
    }

    /// Splits what [`Aggregation::start`] made a key of into the group's key and the entry's.
    pub fn split_entry(mut key: &[u8]) -> (&[u8], &[u8]) {
        let len = Compact::read_key(&mut key, false).map_or(0, |len| len.0 as usize);
        key.split_at(len)
    }

    /// Builds the row of a group whose entries, in order, are each two parts: the entry's key and its state.
    pub fn finish_listed(&self, key: &[u8], entries: &Values<[u8]>, row: &mut RowBuilder) -> Result<()> {
        let (mut state, mut seen) = (Vec::new(), vec![Seen::default(); self.listed.len()]);
        let mut picked: Vec<Option<Exact>> = vec![None; self.measures.len()];
        entries.try_for_each(|entry| {
            let mut halves = parts(entry);
            let (mut value, own) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
            let Some(list) = Compact::read_key(&mut value, false).and_then(|number| (number.0 as usize).checked_sub(1))
            else {
                state = own.into();
                return Ok(());
            };
            let ranks = seen[list].values..seen[list].values + count(own, 0);
            seen[list] = Seen { distinct: seen[list].distinct + 1, values: ranks.end };
            for (measure, picked) in self.measures.iter().zip(&mut picked) {
                let Formula::Quantile { list: wanted, count: numbers, percent } = measure.formula else { continue };
                // The quantile lies between two ranks, which are weighed in hundredths.
                let place = count(&state, numbers).saturating_sub(1) * percent;
                for (rank, weight) in [(place / 100, 100 - place % 100), (place / 100 + 1, place % 100)] {
                    if wanted == list && ranks.contains(&rank) {
                        let share = read_number(value)?.times(Exact::new(weight, 0));
                        *picked = Some(picked.take().into_iter().fold(share, Exact::plus));
                    }
                }
            }
            Ok(())
        })?;
        self.finish(key, &state, (&seen, &picked), row)
    }

    /// Builds the row of a group.
    #[inline]
    pub fn finish(&self, mut key: &[u8], state: &[u8], (seen, picked): Lists<'_>, row: &mut RowBuilder) -> Result<()> {
        let (layout, sum) = (&self.layout, |i: usize| self.layout.total(state, i));
        for (i, spelling) in self.spellings.iter().enumerate() {
            let len = if i + 1 == self.keys.len() {
                key.len()
            } else {
                Compact::read_key(&mut key, false).map_or(0, |len| len.0 as usize)
            };
            let text = key.split_off(..len).unwrap_or_default();
            row.push(spelling.map_or(Cell::text(text), |spelling| layout.picked(state, spelling)));
        }
        for (i, measure) in self.measures.iter().enumerate() {
            match measure.formula {
                Formula::Count(total) => push_small((count(state, total) as i64, 0), row),
                Formula::Distinct { list } => push_small((seen[list].distinct as i64, 0), row),
                Formula::Sum(total) if let Some(small) = word(state, total).number() => push_small(small, row),
                Formula::Sum(total) => match sum(total) {
                    Some(sum) => row.push_with(Kind::Number, |out| sum.write(out)),
                    None => row.push(Cell::NULL),
                },
                Formula::Mean { count: numbers, sum: total } => {
                    push_double(sum(total).map(|sum| sum.over(count(state, numbers))), row)?
                }
                Formula::Deviation { count: numbers, sum: total, squares } => {
                    let n = count(state, numbers);
                    let deviation = sum(total).zip(sum(squares)).filter(|_| n > 1).map(|(sum, squares)| {
                        let spread =
                            squares.times(Exact::new(n, 0)).plus(sum.clone().times(sum).times(Exact::new(-1, 0)));
                        spread.root_over(u128::from(n) * u128::from(n - 1))
                    });
                    push_double(deviation, row)?;
                }
                Formula::Quantile { .. } => push_double(picked[i].clone().map(|hundredths| hundredths.over(100)), row)?,
                Formula::Cell(kept) => match (&layout.picks[kept], layout.picked(state, kept)) {
                    (Pick::Least(field, _), cell)
                        if self.retypes
                            && cell.kind == Kind::Text
                            && let Order::Number(number) = field.order_of(cell)? =>
                    {
                        row.push_with(Kind::Number, |out| number.write_json(out));
                    }
                    (_, cell) => row.push(cell),
                },
            }
        }
        Ok(())
    }
}

/// What has passed of one list.
#[derive(Clone, Copy, Default)]
pub struct Seen {
    distinct: u64,
    values: u64,
}

/// What each list held, and for each measure a hundred times its quantile.
type Lists<'a> = (&'a [Seen], &'a [Option<Exact>]);

fn entry_key<'a>(group: &[u8], list: u64, out: &'a mut Vec<u8>) -> &'a [u8] {
    out.clear();
    Compact(group.len() as u64).write_key(out, false);
    out.extend_from_slice(group);
    Compact(list).write_key(out, false);
    out
}

/// A listed number is its key, which orders it, then a space and its text.
fn push_number(number: &Digits<'_>, out: &mut Vec<u8>) {
    number.write_key(out, false);
    out.push(b' ');
    number.write_json(out);
}

fn read_number(listed: &[u8]) -> Result<Exact> {
    let text = listed.rsplit(|&byte| byte == b' ').next().unwrap_or_default();
    Exact::from_digits(&Digits::parse(text, b'.').expect("it was written as a number"))
}

#[inline(always)]
fn push_small(number: (i64, u8), row: &mut RowBuilder) {
    row.push_with(Kind::Number, |out| write_small(number, out));
}

fn push_double(number: Option<f64>, row: &mut RowBuilder) -> Result<()> {
    let Some(number) = number else {
        row.push(Cell::NULL);
        return Ok(());
    };
    row.push_with(Kind::Number, |out| write_double(number, out))
}
