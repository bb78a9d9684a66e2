//! The tables of a query, as the binder and the lowering see them.

use std::sync::Arc;

use arrow::array::{Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use brimful::Context;
use brimful::batch::{Batch, Class};
use brimful_table::relation::{Files, Relation};
use datafusion_expr::TableSource;

use crate::error::Result;
use crate::estimate::{ColumnEstimate, Estimate};
use crate::functions::JSON_SOURCE;
use crate::syntax::Spellings;

pub struct Table {
    pub relation: Relation,
    pub estimate: Estimate,
    schema: SchemaRef,
}

impl TableSource for Table {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// The type that expressions know a stored one as. The members of structs get their `spellings`.
fn logical_type(stored: &DataType, spellings: &mut Spellings) -> DataType {
    let mut inner = |field: &FieldRef| Field::clone(field).with_data_type(logical_type(field.data_type(), spellings));
    match stored {
        &DataType::Decimal64(precision, scale) => DataType::Decimal128(precision, scale),
        DataType::Float16 => DataType::Float32,
        DataType::List(item) => DataType::List(inner(item).into()),
        DataType::Map(entries, is_sorted) => DataType::Map(inner(entries).into(), *is_sorted),
        DataType::Struct(fields) => {
            let fields = Vec::from_iter(fields.iter().map(inner));
            let names = spellings.spell_all(fields.iter().map(|field| &**field.name()));
            DataType::Struct(fields.into_iter().zip(names).map(|(field, name)| field.with_name(name)).collect())
        }
        other => other.clone(),
    }
}

impl Table {
    /// The table with this `number` in its query. `is_used` is given the name by which the query knows a column.
    /// A column that `is_estimated` is worth a look at its values.
    pub fn of_files(
        files: &Files,
        number: usize,
        is_used: impl Fn(usize, &str) -> bool,
        is_estimated: impl Fn(usize) -> bool,
        spellings: &mut Spellings,
    ) -> Result<Self> {
        let names = spellings.spell_all(files.columns().iter().map(|column| &*column.name));
        let (relation, empty) = files.relation(|column| is_used(column, &names[column]))?;
        let field = |(column, name): (usize, String)| {
            let stored = relation.value_type(column);
            // A column with no value suits any use, as `NULL` does.
            let data_type = if empty.contains(&column) { &DataType::Null } else { stored.field().data_type() };
            let field = Field::new(name, logical_type(data_type, spellings), true);
            let source =
                (stored.class() == Class::Json).then(|| (JSON_SOURCE.to_owned(), format!("{number} {column}")));
            field.with_metadata(std::collections::HashMap::from_iter(source))
        };
        let schema = Schema::new(Vec::from_iter(names.into_iter().enumerate().map(field))).into();

        let rows = files.estimated_rows() as f64;
        let mut columns = vec![ColumnEstimate::unknown(rows); relation.width()];
        let estimated = Vec::from_iter((0..relation.width()).filter(|&column| is_estimated(column)));
        let mut without_range = Vec::new();
        for (&column, range) in estimated.iter().zip(files.sampled_ranges(&estimated)?) {
            match range {
                Some((least, greatest)) => {
                    columns[column] = ColumnEstimate::between(least as f64, greatest as f64, rows)
                }
                None => without_range.push(column),
            }
        }
        for (&column, count) in without_range.iter().zip(files.few_values(&without_range)?) {
            columns[column] = count.map_or(columns[column], |count| ColumnEstimate::among(count as f64, rows));
        }
        Ok(Self { relation, estimate: Estimate { rows, columns }, schema })
    }

    /// So many integers from `first` on, a `step` apart.
    pub fn series(ctx: &Context, name: &str, first: i64, step: i64, count: u64) -> brimful::Result<Self> {
        const ROWS: u64 = Batch::MOST_ROWS as u64;
        let schema = Arc::new(Schema::new(vec![Field::new(name, DataType::Int64, true)]));
        let own = schema.clone();
        let batches = ctx.range(0..count.div_ceil(ROWS)).try_map(move |&batch| {
            let numbers = batch * ROWS..count.min((batch * ROWS).saturating_add(ROWS));
            let values = numbers.map(|number| first.wrapping_add(step.wrapping_mul(number as i64)));
            RecordBatch::try_new(own.clone(), vec![Arc::new(Int64Array::from_iter_values(values))])
        });
        let relation = Relation::of_batches(&schema, &batches)?;
        let rows = count as f64;
        let last = first as f64 + step as f64 * (rows - 1.0).max(0.0);
        let columns = vec![ColumnEstimate::between(last.min(first as f64), last.max(first as f64), rows)];
        Ok(Self { relation, estimate: Estimate { rows, columns }, schema })
    }
}
