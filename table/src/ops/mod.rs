//! The operators. Each file has one, with the methods of [`DataFrame`](crate::DataFrame) that add it to a plan.

mod aggregate;
mod assembly;
mod convert;
mod describe;
mod distinct;
mod filter;
mod join;
mod project;
mod scan;
mod sort;
mod top_per;

pub use aggregate::{Aggregate, Aggregation, Grouped, Input, Reading, Spread, SumForm, Terms, Word, aggregate};
use brimful::batch::{Batches, Place};
pub use distinct::First;
pub use join::{JoinKey, typed_join};
pub use project::Expression;
pub use scan::ScanOptions;
pub use sort::{Sort, Sorting};

use crate::value::{Field, KeyForm};

/// Each field, whose operand is at one of `places`, with the place that it is read from.
pub fn prepared(batches: &mut Batches, fields: &[Field], places: &[Place]) -> Vec<(Field, Place)> {
    batches.count_plan(2 * size_of_val(fields));
    fields.iter().zip(places).map(|(field, place)| (field.clone(), field.prepare(batches, place))).collect()
}

/// The same for keys that group rows.
pub fn prepared_keys(batches: &mut Batches, fields: &[Field], places: &[Place]) -> Vec<(Field, Place, KeyForm)> {
    let with_form = |(field, place): (Field, Place)| {
        let form = KeyForm::of(&field);
        (field, place, form)
    };
    prepared(batches, fields, places).into_iter().map(with_form).collect()
}
