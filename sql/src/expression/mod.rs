//! Scalar expressions, which DataFusion evaluates a batch at a time.

mod growth;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Decimal64Type, Decimal128Type, Field, Schema, SchemaRef};
use brimful::BoxError;
use brimful_table::Expression;
use brimful_table::relation::Computation;
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion_expr::{Expr, ExprSchemable};
use datafusion_physical_expr::{PhysicalExpr, create_physical_expr};
use growth::Growth;
pub use growth::sizing_argument;

use crate::error::plain_message;

fn physical(expr: &Expr, schema: &DFSchema, properties: &ExecutionProps) -> Result<Arc<dyn PhysicalExpr>> {
    create_physical_expr(expr, schema, properties, &PhysicalPlanningContext::default())
}

/// The value of an expression that refers to no column.
pub fn constant(expr: &Expr) -> Result<ScalarValue> {
    let one_row = RecordBatchOptions::new().with_row_count(Some(1));
    let nothing = RecordBatch::try_new_with_options(Schema::empty().into(), Vec::new(), &one_row)?;
    let value = physical(expr, &DFSchema::empty(), &ExecutionProps::new())?.evaluate(&nothing)?;
    ScalarValue::try_from_array(&value.into_array(1)?, 0)
}

/// An expression over the columns of `schema`, which are those of a relation.
pub fn compile(expr: &Expr, schema: &DFSchema, properties: &ExecutionProps) -> Result<Computation> {
    let inputs = expr.column_refs().into_iter().map(|column| schema.index_of_column(column));
    let inputs = Vec::from_iter(inputs.collect::<Result<BTreeSet<_>>>()?);
    let input = |&column: &usize| {
        let (qualifier, field) = schema.qualified_field(column);
        (qualifier.cloned(), Arc::new(Field::clone(field).with_nullable(true)))
    };
    let own = DFSchema::new_with_metadata(inputs.iter().map(input).collect(), HashMap::new())?;
    let compiled = Compiled {
        value: physical(expr, &own, properties)?,
        growth: Growth::of(expr, &own, properties)?,
        schema: own.inner().clone(),
    };
    Ok(Computation { field: Field::new("", expr.get_type(schema)?, true), inputs, expression: Arc::new(compiled) })
}

struct Compiled {
    value: Arc<dyn PhysicalExpr>,
    growth: Option<Growth>,
    /// That of its inputs.
    schema: SchemaRef,
}

/// A stored array with the type that expressions know it as.
fn logical(array: &ArrayRef, wanted: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), wanted) {
        (own, _) if own == wanted => array.clone(),
        (_, DataType::Null) => new_null_array(wanted, array.len()),
        (DataType::BinaryView, DataType::Utf8View) => Arc::new(array.as_binary_view().clone().to_string_view()?),
        // A cast would check every value against the precision.
        (DataType::Decimal64(_, own), DataType::Decimal128(_, scale)) if own == scale => {
            let wide = array.as_primitive::<Decimal64Type>().unary::<_, Decimal128Type>(i128::from);
            Arc::new(wide.with_data_type(wanted.clone()))
        }
        _ => cast_with_options(array, wanted, &CastOptions { safe: false, ..Default::default() })?,
    })
}

impl Compiled {
    fn inputs(&self, stored: &RecordBatch) -> Result<RecordBatch> {
        let arrays = stored.columns().iter().zip(self.schema.fields());
        let arrays = arrays.map(|(array, field)| logical(array, field.data_type())).collect::<Result<_>>()?;
        let rows = RecordBatchOptions::new().with_row_count(Some(stored.num_rows()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays, &rows)?)
    }
}

impl Expression for Compiled {
    fn evaluate(&self, stored: &RecordBatch) -> Result<ArrayRef, BoxError> {
        let evaluate = || self.value.evaluate(&self.inputs(stored)?)?.into_array(stored.num_rows());
        evaluate().map_err(|error| brimful::Error::data(plain_message(&error)).into())
    }

    fn rows_within(&self, stored: &RecordBatch, bytes: usize) -> (usize, usize) {
        match &self.growth {
            Some(growth) => growth.rows_within(stored, bytes, |rows| self.inputs(rows)),
            None => (stored.num_rows(), 0),
        }
    }
}
