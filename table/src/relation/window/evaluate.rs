//! The values of window functions, a partition at a time.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::{ArrayRef, ListArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::Field as ArrowField;
use brimful::Result;
use brimful::batch::{ArrayBuilder, BatchSink, Spool, TaskMemory, Unpacker, ValueType, arrow_error};
use brimful::table::Column;

use super::cursor::{Cursor, slot, split};
use super::fold::{Candidates, Choice, Rule, Totals};
use super::{Bound, Frame, Slot, Slots, Window, WindowFunction};
use crate::ops::{Spread, SumForm};
use crate::relation::{Aggregate, Relation, SortKey};
use crate::value::Purpose;

/// A [`Bound`] in terms of slots.
#[derive(Clone, Copy, PartialEq)]
enum Edge {
    Unbounded,
    Rows(i64),
    /// The current row's key in this slot.
    Key(usize),
}

impl Edge {
    /// How the row at `cursor` stands to the edge of the `current` row, or `None` if there is no edge.
    #[inline(always)]
    fn compare(self, cursor: &Cursor<'_>, current: Current<'_>) -> Option<Ordering> {
        match self {
            Self::Unbounded => None,
            Self::Rows(offset) => Some((cursor.index as i64).cmp(&(current.index as i64).saturating_add(offset))),
            Self::Key(key) => Some(slot(&cursor.slots, 0).cmp(&slot(current.slots, key))),
        }
    }
}

/// What a function gives. The numbers are slots.
#[derive(Clone, Copy)]
enum Formula {
    RowNumber,
    Rank,
    DenseRank,
    Count(Option<usize>),
    Sum(usize, SumForm),
    Mean(usize),
    Spread(usize, Spread),
    Chosen(Rule),
    List(usize),
}

/// A function, ready for any partition.
pub struct Evaluation {
    formula: Formula,
    /// The start and the end, unless it ranks.
    frame: Option<[Edge; 2]>,
    result: ValueType,
    /// The type of what it pushes, which for a list are the items.
    pushed: ValueType,
}

impl Evaluation {
    pub(super) fn new(
        input: &Relation,
        window: &Window,
        function: &WindowFunction,
        result: &Column,
        slots: &mut Slots,
    ) -> Self {
        let (formula, frame) = match *function {
            WindowFunction::RowNumber => (Formula::RowNumber, None),
            WindowFunction::Rank => (Formula::Rank, None),
            WindowFunction::DenseRank => (Formula::DenseRank, None),
            WindowFunction::Aggregate(_, None, frame) => (Formula::Count(None), Some(frame)),
            WindowFunction::Aggregate(aggregate, Some(column), frame) => {
                (Formula::of_aggregate(input, aggregate, column, slots), Some(frame))
            }
            WindowFunction::Value { column, nth, skips_nulls, frame } => {
                let choice = nth.map_or(Choice::Last, |nth| Choice::Nth(nth.max(1) as usize));
                (
                    Formula::Chosen(Rule { choice, value_slot: slots.place(Slot::Value(column)), skips_nulls }),
                    Some(frame),
                )
            }
            WindowFunction::List(column, frame) => (Formula::List(slots.place(Slot::Value(column))), Some(frame)),
        };
        let edge = |bound| match bound {
            Bound::Unbounded => Edge::Unbounded,
            Bound::Rows(offset) => Edge::Rows(offset),
            Bound::Peers => Edge::Key(0),
            Bound::Value(column) => Edge::Key(slots.place(Slot::Order(vec![SortKey { column, ..window.order[0] }]))),
        };
        let result = result.value_type().expect("it has a type").clone();
        let pushed = if let WindowFunction::List(column, _) = *function { input.value_type(column) } else { &result };
        Self {
            formula,
            frame: frame.map(|Frame { start, end }| [start, end].map(edge)),
            pushed: pushed.clone(),
            result,
        }
    }

    /// How many pages of heap it holds: one for each cursor, and one for its candidates.
    pub fn pages(&self) -> usize {
        match (self.formula, self.frame) {
            (_, None) => 0,
            (Formula::Chosen(_) | Formula::List(_), _) => 4,
            _ => 2,
        }
    }
}

impl Formula {
    fn of_aggregate(input: &Relation, aggregate: Aggregate, column: usize, slots: &mut Slots) -> Self {
        let choice = match aggregate {
            Aggregate::Sum => {
                let (form, _) = SumForm::typed(&input.stored(column, Purpose::Sum));
                return Self::Sum(slots.place(Slot::Number(column)), form);
            }
            Aggregate::Mean => return Self::Mean(slots.place(Slot::Number(column))),
            Aggregate::Spread(spread) => return Self::Spread(slots.place(Slot::Number(column)), spread),
            Aggregate::Count => return Self::Count(Some(slots.place(Slot::Value(column)))),
            Aggregate::CountDistinct | Aggregate::Quantile(_) => unreachable!("they were refused"),
            Aggregate::First => Choice::Nth(1),
            Aggregate::Last => Choice::Last,
            Aggregate::Min | Aggregate::Max => {
                let key = SortKey { column, descending: aggregate == Aggregate::Max, nulls_first: false };
                Choice::Least(slots.place(Slot::Order(vec![key])))
            }
        };
        Self::Chosen(Rule { choice, value_slot: slots.place(Slot::Value(column)), skips_nulls: true })
    }
}

/// The row whose functions are being found.
#[derive(Clone, Copy)]
struct Current<'a> {
    index: u64,
    slots: &'a [u8],
}

/// A function in one partition. Its frame is from `start` up to, but without, `end`.
struct Running<'a> {
    formula: Formula,
    edges: [Edge; 2],
    /// Unless no row ever leaves, or needs to be read again.
    start: Option<Cursor<'a>>,
    end: Cursor<'a>,
    totals: Totals,
    candidates: Option<Candidates>,
}

impl<'a> Running<'a> {
    fn new(formula: Formula, edges: [Edge; 2], partition: &'a Spool, page: usize) -> Result<Self> {
        let slides = edges[0] != Edge::Unbounded;
        let end = Cursor::new(partition)?;
        Ok(Self {
            formula,
            edges,
            start: (slides || matches!(formula, Formula::List(_))).then(|| end.clone()),
            end,
            totals: Totals::new(matches!(formula, Formula::Spread(..))),
            candidates: match formula {
                Formula::Chosen(rule) => Some(Candidates::new(rule, if slides { page } else { 0 })),
                _ => None,
            },
        })
    }

    /// Moves the frame to that of the `current` row, among so many `rows`.
    #[inline]
    fn slide(&mut self, current: Current<'_>, rows: u64) -> Result<()> {
        let Self { formula, edges, start, end, totals, candidates } = self;
        let mut fold = |cursor: &Cursor<'_>, times: i64| match (*formula, &mut *candidates) {
            (_, Some(candidates)) if times > 0 => candidates.add(cursor.index, &cursor.slots),
            (_, Some(candidates)) => candidates.remove(cursor.index),
            (Formula::Sum(number, _) | Formula::Mean(number) | Formula::Spread(number, _), _) => {
                if let Some(number) = slot(&cursor.slots, number) {
                    totals.add(number, times);
                }
            }
            (Formula::Count(Some(value)), _) if slot(&cursor.slots, value).is_none() => {}
            _ => totals.count = totals.count.wrapping_add_signed(times),
        };
        if let Some(start) = start {
            while start.index < rows && edges[0].compare(start, current) == Some(Ordering::Less) {
                if start.index < end.index {
                    fold(start, -1);
                }
                start.advance()?;
            }
        }
        while end.index < rows && edges[1].compare(end, current) != Some(Ordering::Greater) {
            if start.as_ref().is_none_or(|start| end.index >= start.index) {
                fold(end, 1);
            }
            end.advance()?;
        }
        Ok(())
    }

    /// Pushes the function's value, and returns how many bytes that added.
    #[inline]
    fn push(&mut self, out: &mut Results, memory: &TaskMemory) -> Result<usize> {
        let count = self.totals.count;
        let double = |double: f64| i128::from(double.to_bits());
        let bits = match self.formula {
            Formula::Sum(_, SumForm::Decimal(scale)) => self.totals.sum().map(|sum| sum.units_at(scale)).transpose()?,
            Formula::Sum(..) => self.totals.sum().map(|sum| double(sum.over(1))),
            Formula::Mean(_) => self.totals.sum().map(|sum| double(sum.over(count))),
            Formula::Spread(_, spread) => {
                let moments = self.totals.sum().zip(self.totals.squares.clone());
                let scaled = moments.and_then(|(sum, squares)| spread.scaled(count, sum, squares));
                scaled.map(|scaled| double(spread.unscaled(count, scaled)))
            }
            _ if let Some(candidates) = &mut self.candidates => {
                let value = candidates.value(self.start.as_ref(), self.end.index)?;
                out.values.push(value);
                return Ok(value.map_or(0, <[u8]>::len));
            }
            Formula::List(value) => return self.push_list(value, out, memory),
            _ => Some(count.into()),
        };
        match bits {
            Some(bits) => out.values.push_bits(bits),
            None => out.values.push(None),
        }
        Ok(0)
    }

    fn push_list(&self, value: usize, out: &mut Results, memory: &TaskMemory) -> Result<usize> {
        let sizing = memory.sizing();
        let mut cursor = self.start.clone().expect("a list reads its frame again");
        let mut bytes = 0;
        let mut allowed = sizing.ordinary_record;
        while cursor.index < self.end.index {
            let item = slot(&cursor.slots, value);
            bytes += item.map_or(0, <[u8]>::len) + size_of::<u128>();
            if bytes > sizing.largest_record {
                let read = self.totals.count - (self.end.index - cursor.index) + 1;
                let whole = bytes / read as usize * self.totals.count as usize;
                return Err(sizing.too_small("one list of a group's values", whole, sizing.largest_record / 2));
            }
            if bytes > allowed {
                allowed = (2 * bytes).min(sizing.largest_record);
                memory.allow_record(allowed)?;
            }
            out.values.push(item);
            cursor.advance()?;
        }
        out.lens.push(self.totals.count as usize);
        Ok(bytes)
    }
}

/// The values of one function.
struct Results {
    values: ArrayBuilder,
    /// For lists, how many of those each row has.
    lens: Vec<usize>,
}

impl Results {
    fn finish(&mut self, evaluation: &Evaluation) -> Result<ArrayRef> {
        let values = self.values.finish()?;
        if !matches!(evaluation.formula, Formula::List(_)) {
            return Ok(values);
        }
        let nulls = NullBuffer::from_iter(self.lens.iter().map(|&len| len > 0));
        let item = ArrowField::new_list_field(values.data_type().clone(), true).into();
        let lists = ListArray::try_new(item, OffsetBuffer::from_lengths(self.lens.drain(..)), values, Some(nulls));
        evaluation.result.adopt(&(Arc::new(lists.map_err(arrow_error)?) as ArrayRef))
    }
}

/// Makes batches of rows and their functions' values.
pub struct Output<'a> {
    evaluations: &'a [Evaluation],
    memory: &'a TaskMemory,
    rows: Unpacker,
    results: Vec<Results>,
    /// What the results hold.
    bytes: usize,
}

impl<'a> Output<'a> {
    pub fn new(evaluations: &'a [Evaluation], rows: Unpacker, memory: &'a TaskMemory) -> Result<Self> {
        let results = |it: &Evaluation| Ok(Results { values: ArrayBuilder::new(&it.pushed, 0)?, lens: Vec::new() });
        Ok(Self {
            evaluations,
            memory,
            rows,
            results: evaluations.iter().map(results).collect::<Result<_>>()?,
            bytes: 0,
        })
    }

    /// Adds the `top` rows of a partition.
    pub fn push_partition(&mut self, partition: &Spool, top: u64, sink: BatchSink<'_>) -> Result<()> {
        let sizing = self.memory.sizing();
        let start =
            |it: &Evaluation| it.frame.map(|edges| Running::new(it.formula, edges, partition, sizing.page)).transpose();
        let mut running = self.evaluations.iter().map(start).collect::<Result<Vec<_>>>()?;
        let mut reader = partition.reader();
        let mut peers = Vec::new();
        let (mut rank, mut dense_rank) = (0u64, 0u64);
        for index in 0..partition.len().min(top) {
            let (slots, packed) = split(reader.next_value()?.unwrap_or_default());
            let order = slot(slots, 0).unwrap_or_default();
            if index == 0 || order != peers {
                order.clone_into(&mut peers);
                rank = index + 1;
                dense_rank += 1;
            }
            let current = Current { index, slots };
            for ((evaluation, running), out) in self.evaluations.iter().zip(&mut running).zip(&mut self.results) {
                self.bytes += size_of::<u128>();
                match (running, evaluation.formula) {
                    (Some(running), _) => {
                        running.slide(current, partition.len())?;
                        self.bytes += running.push(out, self.memory)?;
                    }
                    (None, Formula::Rank) => out.values.push_bits(rank.into()),
                    (None, Formula::DenseRank) => out.values.push_bits(dense_rank.into()),
                    (None, _) => out.values.push_bits((index + 1).into()),
                }
            }
            self.rows.push(packed);
            if self.rows.is_full() || self.bytes > sizing.batch() {
                self.flush(sink)?;
            }
        }
        Ok(())
    }

    pub fn flush(&mut self, sink: BatchSink<'_>) -> Result<()> {
        let mut batch = self.rows.finish()?;
        for (results, evaluation) in self.results.iter_mut().zip(self.evaluations) {
            batch.arrays.push(results.finish(evaluation)?);
        }
        self.bytes = 0;
        if batch.len > 0 { sink(&batch) } else { Ok(()) }
    }
}
