//! Window functions. The rows are sorted by partition and order, and each partition is read from a spool, which may be
//! on disk, by a few [`cursor`]s that only move forward. So neither a partition nor a frame has to fit in memory.
//!
//! A row is stored as its *slots*, which are all that the functions read of it, and then its packed columns.

mod cursor;
mod evaluate;
mod fold;

use std::sync::Arc;

use arrow_schema::{DataType, Field as ArrowField};
use brimful::batch::{Batch, Batches, GroupedKey, Packing, Place, RowSorter, Values, put_value};
use brimful::table::Column;
use brimful::{Error, Key, Result};

use self::evaluate::{Evaluation, Output};
use super::{Aggregate, Relation, SortKey};
use crate::ops::{Input, Reading, SumForm, Terms, Word, prepared, prepared_keys};
use crate::value::{Equality, Field, OrderKeys, Purpose};

/// An end of a frame.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Bound {
    /// That of the partition.
    Unbounded,
    /// So many rows after the current one, or before it if negative.
    Rows(i64),
    /// The rows that order as the current one does.
    Peers,
    /// The rows that order as the current row's value in this column does. There must be one key to order by, in the
    /// same units, and the column must be in the same order.
    Value(usize),
}

/// The rows of its partition that a function sees for one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Frame {
    /// The first.
    pub start: Bound,
    /// The last.
    pub end: Bound,
}

impl Frame {
    /// The whole partition.
    pub const WHOLE: Self = Self { start: Bound::Unbounded, end: Bound::Unbounded };
}

/// A function of a row's partition. The numbers are columns.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WindowFunction {
    /// The number of the row, from 1.
    RowNumber,
    /// That of its first peer.
    Rank,
    /// The number of its group of peers, from 1.
    DenseRank,
    /// An aggregate over the frame, but no quantile or distinct count. Without a column, it counts the rows.
    Aggregate(Aggregate, Option<usize>, Frame),
    /// The value of a row of the frame.
    Value {
        /// The column.
        column: usize,
        /// Which row, counted from 1 at the start of the frame. Without it, the last.
        nth: Option<u32>,
        /// Whether rows with a null are passed over.
        skips_nulls: bool,
        /// The frame.
        frame: Frame,
    },
    /// The values of the frame as a list, or null if it is empty.
    List(usize, Frame),
}

/// Functions over the same partitions and order.
#[derive(Clone, Debug, Default)]
pub struct Window {
    /// The columns whose values make a partition.
    pub partition: Vec<usize>,
    /// The order within it.
    pub order: Vec<SortKey>,
    /// The functions.
    pub functions: Vec<WindowFunction>,
    /// Only so many of each partition's first rows are given.
    pub top: Option<u64>,
    /// Whether rows that order alike are taken from the last to the first.
    pub reverses_ties: bool,
}

/// What is stored of a row for the functions.
#[derive(Clone, PartialEq)]
enum Slot {
    /// The sort key of some columns.
    Order(Vec<SortKey>),
    /// A column's packed value.
    Value(usize),
    /// Its exact number.
    Number(usize),
}

/// The slots of a window, of which the first is the row's own order.
struct Slots(Vec<Slot>);

impl Slots {
    fn place(&mut self, slot: Slot) -> usize {
        self.0.iter().position(|other| *other == slot).unwrap_or_else(|| {
            self.0.push(slot);
            self.0.len() - 1
        })
    }
}

/// A slot with where its columns are.
enum Source {
    Order(Vec<(Field, Place)>),
    Value(Place),
    Number(Box<Input>, Place),
}

/// A source in one batch.
enum Reader<'a> {
    Order(OrderKeys<'a>),
    Value(Values<'a>),
    Number(Terms<'a>),
}

impl Reader<'_> {
    fn put(&self, row: usize, scratch: &mut Vec<u8>, out: &mut Vec<u8>) -> Result<()> {
        scratch.clear();
        match self {
            Self::Value(values) => values.put(row, out),
            Self::Number(terms) if terms.words[row] == Word::MISSING => put_value(None, out),
            Self::Number(terms) => {
                terms.words[row].exact().map_or_else(|| terms.exact(row), Ok)?.store(scratch);
                put_value(Some(scratch), out);
            }
            Self::Order(keys) => {
                keys.write(row, scratch, |_| true)?;
                put_value(Some(scratch), out);
            }
        }
        Ok(())
    }
}

impl Relation {
    /// Its columns, and then one for each function. The rows of a partition come together and in order.
    pub fn window(&self, window: Window) -> Result<Self> {
        let results = window.functions.iter().map(|function| self.result_of(function)).collect::<Result<Vec<_>>>()?;
        // A test of what makes a partition keeps or drops all its rows.
        let own = self.passed_on().map(|(column, source)| (column, source.filter(|it| window.partition.contains(it))));
        let columns = Vec::from_iter(own.chain(results.iter().map(|result| (result.clone(), None))));
        Ok(self.step(columns, move |input, needed| input.windowed(&window, &results, needed)))
    }

    fn result_of(&self, function: &WindowFunction) -> Result<Column> {
        use WindowFunction as F;
        Ok(match *function {
            F::RowNumber | F::Rank | F::DenseRank | F::Aggregate(Aggregate::Count, ..) | F::Aggregate(_, None, _) => {
                Column::of_type("", DataType::Int64)
            }
            F::Aggregate(Aggregate::Sum, Some(column), _) => SumForm::typed(&self.stored(column, Purpose::Sum)).1,
            F::Aggregate(Aggregate::Mean | Aggregate::Spread(_), ..) => Column::of_computed_doubles(""),
            F::Aggregate(Aggregate::Quantile(_) | Aggregate::CountDistinct, ..) => {
                return Err(Error::setting("a quantile or a distinct count over a window frame is not supported"));
            }
            F::Aggregate(_, Some(column), _) | F::Value { column, .. } => self.columns[column].clone(),
            F::List(column, _) => {
                let item = ArrowField::new_list_field(self.field(column).data_type().clone(), true);
                Column::of_type("", DataType::List(item.into()))
            }
        })
    }

    fn windowed(&self, window: &Window, results: &[Column], needed: &[usize]) -> Result<Batches> {
        let mut slots = Slots(vec![Slot::Order(window.order.clone())]);
        let evaluation = |(function, result)| Evaluation::new(self, window, function, result, &mut slots);
        let evaluations: Vec<Evaluation> = window.functions.iter().zip(results).map(evaluation).collect();

        let passed = Vec::from_iter(needed.iter().copied().filter(|&column| column < self.width()));
        let read = slots.0.iter().flat_map(|slot| match *slot {
            Slot::Order(ref keys) => keys.iter().map(|key| key.column).collect(),
            Slot::Value(column) | Slot::Number(column) => vec![column],
        });
        let mut batches = self.batches(passed.iter().chain(&window.partition).copied().chain(read))?;
        let mut places = batches.places.split_off(passed.len()).into_iter();
        let mut take = |count: usize| Vec::from_iter(places.by_ref().take(count));
        let keys = Vec::from_iter(window.partition.iter().map(|&column| self.stored(column, Purpose::Equality)));
        let keys = prepared_keys(&mut batches, &keys, &take(keys.len()));
        let source = |slot: &Slot| match *slot {
            Slot::Order(ref keys) => {
                let fields = Vec::from_iter(keys.iter().map(|&key| self.order_field(key)));
                Source::Order(prepared(&mut batches, &fields, &take(keys.len())))
            }
            Slot::Value(_) => Source::Value(take(1).remove(0)),
            Slot::Number(column) => {
                let field = self.stored(column, Purpose::Sum);
                let place = field.prepare(&mut batches, &take(1)[0]);
                Source::Number(Input { field, reading: Reading::Number }.into(), place)
            }
        };
        let sources = Vec::from_iter(slots.0.iter().map(source));

        let packing = Packing::new(&batches.places);
        let mut unpacked = packing.places.iter().cloned();
        let place = |&column: &usize| match column.checked_sub(self.width()) {
            Some(number) => Some(Place::Values(packing.arrays() + number, results[number].value_type()?.clone())),
            None => unpacked.next(),
        };
        let layout = (packing.arrays() + results.len(), needed.iter().filter_map(place).collect());
        let rows = packing.clone();
        let top = window.top.unwrap_or(u64::MAX);
        let reverses_ties = window.reverses_ties;
        let insert = move |batch: &Batch, sorter: RowSorter<'_>| {
            insert(batch, Equality::new(batch, &keys)?, &sources, &rows, reverses_ties, sorter)
        };
        let pages = 1 + evaluations.iter().map(Evaluation::pages).sum::<usize>();
        let evaluations: Arc<[Evaluation]> = evaluations.into();
        Ok(batches.sort_groups(layout, insert, pages, move |groups, memory, sink| {
            let mut output = Output::new(&evaluations, packing.unpacker(memory.sizing())?, memory)?;
            while let Some(partition) = groups.next_group()? {
                output.push_partition(partition, top, sink)?;
            }
            output.flush(sink)
        }))
    }
}

fn insert(
    batch: &Batch,
    mut partition: Equality<'_>,
    sources: &[Source],
    packing: &Packing,
    reverses_ties: bool,
    RowSorter { first, sorter }: RowSorter<'_>,
) -> Result<()> {
    let mut words = vec![Vec::new(); sources.len()];
    let mut readers = Vec::new();
    for (source, words) in sources.iter().zip(&mut words) {
        readers.push(match source {
            Source::Order(fields) => Reader::Order(OrderKeys::new(batch, fields)),
            Source::Value(place) => Reader::Value(Values::of(&batch.arrays[place.array()])?),
            Source::Number(input, place) => Reader::Number(input.read(batch, place, words)?),
        });
    }
    let mut packer = packing.packer(batch)?;
    let [mut key, mut slots, mut value, mut scratch] = [const { Vec::new() }; 4];
    batch.each_row(|row| {
        scratch.clear();
        partition.write(row, &mut scratch)?;
        GroupedKey::start(&mut key, &scratch);
        slots.clear();
        for (number, reader) in readers.iter().enumerate() {
            reader.put(row, &mut scratch, &mut slots)?;
            if number == 0 {
                key.extend_from_slice(&scratch);
            }
        }
        match reverses_ties {
            true => std::cmp::Reverse(first.plus(row)).write_key(&mut key, true),
            false => first.plus(row).write_key(&mut key, true),
        }
        value.clear();
        put_value(Some(&slots), &mut value);
        value.extend_from_slice(packer.row(row));
        sorter.insert(&key, &value)
    })
}
