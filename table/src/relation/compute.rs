//! Computed columns and filters.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow_schema::{Field as ArrowField, Schema, SchemaRef};
use brimful::batch::{Batch, BatchSink, Batches, Class, Numbers, Place, TaskMemory, ValueType, arrow_error};
use brimful::table::Column;
use brimful::{Error, Result};

use super::Relation;
use crate::Expression;
use crate::predicate::{Condition, Test};
use crate::pruning::Hint;
use crate::value::{Literal, Purpose};

/// A column that is computed from others.
#[derive(Clone)]
pub struct Computation {
    /// Its type.
    pub field: ArrowField,
    /// The columns that the expression is given. Their arrays have the [`ValueType::array_type`] of each.
    pub inputs: Vec<usize>,
    /// What computes it.
    pub expression: Arc<dyn Expression>,
}

/// A test of a column against constants, which scans can apply to statistics.
#[derive(Clone)]
pub struct Comparison {
    /// The column, of a type for which [`Comparison::suits`] holds.
    pub column: usize,
    /// A row passes if its value compares in one of these ways with one of the constants.
    pub accepted: &'static [Ordering],
    /// The constants, of the column's type and without nulls.
    pub constants: ArrayRef,
}

impl Comparison {
    /// Whether columns of a type can be compared so.
    pub fn suits(value_type: &ValueType) -> bool {
        matches!(value_type.class(), Class::Exact(_) | Class::Instant(_) | Class::Time(_) | Class::Text)
    }

    fn test(&self, relation: &Relation) -> Result<Test> {
        let constants = relation.value_type(self.column).adopt(&self.constants)?;
        let units = |floor: i128| Literal::Units { floor, is_exact: true };
        let literals = match Numbers::of(&constants) {
            Some(Numbers::Narrow(values)) => values.iter().map(|&value| units(value.into())).collect(),
            Some(Numbers::Wide(values)) => values.iter().map(|&value| units(value)).collect(),
            _ => constants.as_binary_view().iter().flatten().map(|text| Literal::Text(text.into())).collect(),
        };
        let condition = Condition::Compares { accepted: self.accepted, literals, negated: false };
        Ok(Test { field: relation.stored(self.column, Purpose::Test), condition })
    }
}

/// A computation among the arrays of some batches.
struct Bound {
    expression: Arc<dyn Expression>,
    arrays: Vec<usize>,
    schema: SchemaRef,
    value_type: ValueType,
}

impl Bound {
    fn inputs(&self, batch: &Batch) -> Result<RecordBatch> {
        let arrays = self.arrays.iter().map(|&array| batch.arrays[array].clone()).collect();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.len));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(arrow_error)
    }
}

/// Lends the rows with an array more for each computation, in slices that stay bounded however their values grow.
fn compute(all: &[Bound], batch: &Batch, memory: &TaskMemory, sink: BatchSink<'_>) -> Result<()> {
    let sizing = memory.sizing();
    let share = sizing.computed_values() / all.len();
    let mut start = 0;
    let mut len = batch.len;
    while start < batch.len {
        // Asking takes time for each row, so it looks only a little further than the last slice went.
        len = (2 * len).min(batch.len - start);
        let mut first_row = 0;
        for bound in all {
            let (rows, bytes) = bound.expression.rows_within(&bound.inputs(&batch.slice(start, len))?, share);
            len = rows.clamp(1, len);
            first_row = bytes.saturating_add(first_row);
        }
        if first_row > share * all.len() {
            if first_row > sizing.largest_record {
                return Err(sizing.too_small("one computed row", first_row, sizing.largest_record / 2));
            }
            memory.allow_record(first_row)?;
        }
        let mut slice = batch.slice(start, len);
        for bound in all {
            let array = bound.expression.evaluate(&bound.inputs(&slice)?).map_err(Error::user)?;
            slice.arrays.push(bound.value_type.adopt(&array)?);
        }
        sink(&slice)?;
        start += len;
    }
    Ok(())
}

impl Relation {
    /// The batches with the `needed` columns, of which those past its own are the `computations`.
    fn computed(&self, computations: &[Computation], needed: &[usize]) -> Result<Batches> {
        let (passed, mut wanted): (Vec<usize>, Vec<usize>) = needed.iter().partition(|&&column| column < self.width());
        wanted.sort_unstable();
        wanted.dedup();
        let chosen = Vec::from_iter(wanted.iter().map(|&column| &computations[column - self.width()]));
        let inputs = chosen.iter().flat_map(|computation| &computation.inputs);
        let mut batches = self.batches(passed.iter().chain(inputs).copied())?;
        if chosen.is_empty() {
            return Ok(batches);
        }
        let mut arrays = batches.places.split_off(passed.len()).into_iter().map(|place| place.array());
        let bind = |computation: &&Computation| {
            let field = |&column: &usize| ArrowField::new("", self.value_type(column).array_type().clone(), true);
            Bound {
                expression: computation.expression.clone(),
                arrays: arrays.by_ref().take(computation.inputs.len()).collect(),
                schema: Schema::new(Vec::from_iter(computation.inputs.iter().map(field))).into(),
                value_type: Column::of_field(&computation.field).value_type().cloned().expect("it has a field"),
            }
        };
        let all = Vec::from_iter(chosen.iter().map(bind));
        let mut passed = batches.places.iter();
        let place = |column: &usize| match wanted.binary_search(column) {
            Ok(number) => Some(Place::Values(batches.arrays() + number, all[number].value_type.clone())),
            Err(_) => passed.next().cloned(),
        };
        let layout = (batches.arrays() + all.len(), needed.iter().filter_map(place).collect());
        Ok(batches.flat_map("compute", layout, move |batch, memory, sink| compute(&all, batch, memory, sink)))
    }

    /// Its columns, and then these. Only those are computed that a later step needs.
    pub fn extend(&self, computations: Vec<Computation>) -> Self {
        if computations.is_empty() {
            return self.clone();
        }
        let more = Vec::from_iter(computations.iter().map(|computation| (Column::of_field(&computation.field), None)));
        self.step(self.passed_on().chain(more), move |input, needed| input.computed(&computations, needed))
    }

    /// The rows for which a boolean `test` is true.
    pub fn filter(&self, test: Computation) -> Self {
        self.step(self.passed_on(), move |input, needed| {
            let mut batches = input.computed(std::slice::from_ref(&test), &[needed, &[input.width()]].concat())?;
            let mask = batches.places.pop().expect("it was asked for").array();
            Ok(batches.filter(move |batch| Ok(batch.arrays[mask].as_boolean().clone())))
        })
    }

    /// The rows that pass all `comparisons`. Scans pass over what they rule out.
    pub fn compare(&self, comparisons: &[Comparison]) -> Result<Self> {
        let tests = comparisons.iter().map(|comparison| comparison.test(self)).collect::<Result<Vec<_>>>()?;
        let plan = tests.iter().fold(self.plan.clone(), |plan, test| plan.hinted(&Hint::Test(test.clone().into())));
        let columns = Vec::from_iter(comparisons.iter().map(|comparison| comparison.column));
        Ok(Self { plan, ..self.clone() }.step(self.passed_on(), move |input, needed| {
            let mut batches = input.batches(needed.iter().chain(&columns).copied())?;
            let tests = Vec::from_iter(tests.iter().cloned().zip(batches.places.split_off(needed.len())));
            Ok(batches.filter(move |batch| {
                let mut passed = arrow_buffer::BooleanBuffer::new_set(batch.len);
                for (test, place) in &tests {
                    passed = &passed & &test.mask(batch, place)?;
                }
                Ok(BooleanArray::from(passed))
            }))
        }))
    }
}
