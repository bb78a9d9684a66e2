//! Joins with a test beside their keys, and joins that only say whether a row has a match.
//!
//! An inner join's test is a filter. For the other kinds the rows of a side are numbered and stashed: the inner join
//! and the filter find the pairs, and a join on the numbers then tells which rows are among them.

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use arrow_array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, new_null_array};
use arrow_schema::{DataType, Field};
use brimful::batch::Batches;
use brimful::table::Column;
use brimful::{JoinKind, Result};

use super::{Computation, Relation};
use crate::ops::{JoinKey, typed_join};

/// Which rows of two relations match.
#[derive(Clone)]
pub struct Join {
    /// Without any keys, every pair of rows is a candidate.
    pub on: Vec<JoinKey>,
    /// A boolean that must be true as well, of the left columns followed by the right ones.
    pub test: Option<Computation>,
    /// The side that is likely to be smaller: 0 for the left, and 1 for the right.
    pub held: usize,
}

/// A column that is computed from no other.
fn generated(field: Field, make: impl Fn(usize) -> ArrayRef + Send + Sync + 'static) -> Computation {
    let expression = move |inputs: &RecordBatch| Ok(make(inputs.num_rows()));
    Computation { field, inputs: Vec::new(), expression: Arc::new(expression) }
}

fn on_numbers(left: usize, right: usize) -> Vec<JoinKey> {
    vec![JoinKey { columns: [left, right], nulls_match: false }]
}

impl Relation {
    /// The left columns and then, unless the `kind` only filters, the right ones. Rows come in any order.
    pub fn join(&self, right: &Self, kind: JoinKind, join: Join) -> Result<Self> {
        let plain = || Self::of_plan(typed_join([self.plan.clone(), right.plan.clone()], &join.on, kind, join.held)?);
        match &join.test {
            None => plain(),
            Some(test) if kind == JoinKind::Inner => Ok(plain()?.filter(test.clone())),
            Some(_) => {
                let rights = if kind.is_filter() { &[] } else { &right.columns[..] };
                let columns = self.columns.iter().chain(rights).cloned().collect();
                Ok(self.tested(right, columns, join, Some(kind)))
            }
        }
    }

    /// Its columns, and one more that is true for a row with a match and null for any other.
    pub fn mark(&self, right: &Self, join: Join) -> Result<Self> {
        let mark = Field::new("", DataType::Boolean, true);
        if join.test.is_some() {
            let columns = self.columns.iter().cloned().chain([Column::of_field(&mark)]).collect();
            return Ok(self.tested(right, columns, join, None));
        }
        let keys = Vec::from_iter(join.on.iter().map(|key| key.columns[1]));
        let distinct = if keys.is_empty() { right.select(&[]).limit(0, 1) } else { right.aggregate(&keys, &[])? };
        let marked = distinct.extend(vec![generated(mark, |len| Arc::new(BooleanArray::from(vec![true; len])))]);
        let on = join.on.iter().zip(0..).map(|(key, number)| JoinKey { columns: [key.columns[0], number], ..*key });
        let joined = self.join(&marked, JoinKind::Left, Join { on: on.collect(), ..join })?;
        Ok(joined.select(&Vec::from_iter((0..self.width()).chain([joined.width() - 1]))))
    }

    /// The same rows, computed once. Only the `kept` columns may be asked for.
    fn stashed(&self, kept: &[usize]) -> Result<Self> {
        let batches = self.batches(kept.iter().copied())?.stashed();
        let kept = kept.to_vec();
        Ok(Self::of_operator(&[], self.columns.iter().cloned(), move |needed: &[usize]| {
            let place = |column| kept.iter().position(|other| other == column).expect("the column was kept");
            Ok(batches.clone().select(&Vec::from_iter(needed.iter().map(place))))
        }))
    }

    /// Its columns, and a number that differs for each row.
    fn numbered(&self) -> Self {
        let next = AtomicI64::new(0);
        self.extend(vec![generated(Field::new("", DataType::Int64, true), move |len| {
            let first = next.fetch_add(len as i64, Relaxed);
            Arc::new(Int64Array::from_iter_values(first..first + len as i64))
        })])
    }

    /// A join of a `kind` that is not inner, or else a mark, with a test.
    fn tested(&self, right: &Self, columns: Vec<Column>, join: Join, kind: Option<JoinKind>) -> Self {
        let sides = [self.clone(), right.clone()];
        let batches = move |needed: &[usize]| tested(&sides, &join, kind, needed);
        Self::of_operator(&[&self.plan, &right.plan], columns, batches)
    }
}

fn tested(sides: &[Relation; 2], join: &Join, kind: Option<JoinKind>, needed: &[usize]) -> Result<Batches> {
    let mut test = join.test.clone().expect("it has a test");
    let gives_pairs = kind.is_some_and(|kind| !kind.is_filter());
    let widths = sides.each_ref().map(Relation::width);
    let is_asked = |side: usize| if gives_pairs { kind.is_some_and(|kind| kind.keeps_lone(side)) } else { side == 0 };

    let mut numbered = sides.each_ref().map(Relation::numbered);
    for side in [0, 1].into_iter().filter(|&side| is_asked(side)) {
        let first = side * widths[0];
        let own = needed.iter().chain(&test.inputs).filter(|column| (first..first + widths[side]).contains(column));
        let keys = join.on.iter().map(|key| key.columns[side]);
        let kept = Vec::from_iter(own.map(|column| column - first).chain(keys).chain([widths[side]]));
        numbered[side] = numbered[side].stashed(&kept)?;
    }
    // The left side's number now stands between the columns of the two.
    let shifted = |column: usize| column + usize::from(column >= widths[0]);
    test.inputs = test.inputs.into_iter().map(shifted).collect();
    let [left, right] = &numbered;
    let pairs = left.join(right, JoinKind::Inner, Join { test: Some(test), ..join.clone() })?;
    let numbers = [widths[0], pairs.width() - 1];
    let by_number = |side: usize| Join { on: on_numbers(widths[side], numbers[side]), test: None, held: 1 };
    let Some(kind) = kind else {
        return left.mark(&pairs, by_number(0))?.batches(needed.iter().copied().map(shifted));
    };
    if !gives_pairs {
        return left.join(&pairs, kind, Join { held: join.held, ..by_number(0) })?.batches(needed.iter().copied());
    }

    let wanted = Vec::from_iter(needed.iter().copied().map(shifted));
    let asked = Vec::from_iter([0, 1].into_iter().filter(|&side| is_asked(side)));
    let pairs =
        pairs.stashed(&Vec::from_iter(wanted.iter().copied().chain(asked.iter().map(|&side| numbers[side]))))?;
    let mut lone = Vec::new();
    for side in asked {
        let unmatched = numbered[side].join(&pairs, JoinKind::Anti, by_number(side))?;
        let other = &numbered[1 - side];
        let nulls = |column: usize| {
            let data_type = other.value_type(column).array_type().clone();
            generated(other.field(column), move |len| new_null_array(&data_type, len))
        };
        let padded = unmatched.extend((0..other.width()).map(nulls).collect());
        let mut order = Vec::from_iter(0..padded.width());
        order.rotate_left(side * unmatched.width());
        lone.push(padded.select(&order));
    }
    pairs.union(&lone).batches(wanted)
}
