//! How large an expression's values may get, which is known before they are computed.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float64Type};
use brimful::batch::Batch;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, Result};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::{Expr, ExprSchemable, cast, lit};
use datafusion_functions::expr_fn::{abs, date_part, octet_length};
use datafusion_physical_expr::PhysicalExpr;

/// What an item of a list takes, besides its text.
const ITEM_BYTES: f64 = 16.0;

/// The argument by which a function makes a value of any size, if it has one.
pub fn sizing_argument(call: &ScalarFunction) -> Option<usize> {
    let number = match call.name() {
        "range" | "generate_series" => 0,
        "repeat" | "lpad" | "rpad" | "array_repeat" | "array_resize" => 1,
        "replace" | "regexp_replace" => 2,
        _ => return None,
    };
    let is_short = |text: Option<&str>| text.is_none_or(|text| text.len() <= 1);
    match call.args.get(number)? {
        Expr::Literal(with, _) if number == 2 && with.try_as_str().is_some_and(is_short) => None,
        _ => Some(number),
    }
}

/// No less than the bytes of such a function's value, as a double.
fn size_of_call(call: &ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    let number = |expr: &Expr| cast(expr.clone(), DataType::Float64);
    let bytes = |expr: &Expr| -> Result<Expr> {
        let is_text = expr.get_type(schema)?.is_string();
        Ok(if is_text { number(&octet_length(expr.clone())) } else { lit(0.0) })
    };
    let are_integers = call.args[0].get_type(schema)?.is_integer();
    let seconds = |expr: Expr| number(&date_part(lit("epoch"), expr));
    Ok(match (call.name(), &call.args[..]) {
        ("repeat", [text, times]) => bytes(text)? * number(times),
        ("lpad" | "rpad", [_, len, ..]) => number(len) * lit(4.0),
        ("array_repeat", [item, times]) => (bytes(item)? + lit(ITEM_BYTES)) * number(times),
        ("array_resize", [_, len, item]) => (bytes(item)? + lit(ITEM_BYTES)) * number(len),
        ("array_resize", [_, len]) | (_, [len]) => number(len) * lit(ITEM_BYTES),
        ("replace" | "regexp_replace", [text, _, with, ..]) => (bytes(text)? + lit(1.0)) * (bytes(with)? + lit(1.0)),
        (_, [first, end]) if are_integers => abs(number(end) - number(first)) * lit(ITEM_BYTES),
        (_, [first, end, step]) if are_integers => abs((number(end) - number(first)) / number(step)) * lit(ITEM_BYTES),
        (_, [first, end, step]) => {
            abs((seconds(end.clone()) - seconds(first.clone())) / seconds(step.clone())) * lit(ITEM_BYTES)
        }
        _ => lit(0.0),
    })
}

pub struct Growth {
    /// What the constants may add to each row.
    constant: usize,
    /// How often a row's inputs may be copied.
    copies: usize,
    /// The sizes of the calls that have a [`sizing_argument`]. Inner ones come first, since the outer compute them.
    sizes: Vec<Arc<dyn PhysicalExpr>>,
}

impl Growth {
    /// `None` if it makes only values of a fixed width.
    pub fn of(expr: &Expr, schema: &DFSchema, properties: &ExecutionProps) -> Result<Option<Self>> {
        let mut growth = Self { constant: 0, copies: 0, sizes: Vec::new() };
        let mut makes_values = matches!(expr, Expr::Literal(..));
        expr.apply(|part| {
            let data_type = part.get_type(schema)?;
            if data_type.is_primitive() || matches!(data_type, DataType::Boolean | DataType::Null) {
                return Ok(TreeNodeRecursion::Continue);
            }
            match part {
                Expr::Literal(value, _) => growth.constant += value.size() - size_of_val(value),
                Expr::Column(_) => growth.copies += 1,
                _ => makes_values = true,
            }
            Ok(TreeNodeRecursion::Continue)
        })?;
        expr.clone().transform_up(|part| {
            if let Expr::ScalarFunction(call) = &part
                && sizing_argument(call).is_some()
            {
                growth.sizes.push(super::physical(&size_of_call(call, schema)?, schema, properties)?);
            }
            Ok(Transformed::no(part))
        })?;
        Ok(makes_values.then_some(growth))
    }

    /// See [`Expression::rows_within`](brimful_table::Expression::rows_within).
    pub fn rows_within(
        &self,
        stored: &RecordBatch,
        bytes: usize,
        inputs: impl Fn(&RecordBatch) -> Result<RecordBatch>,
    ) -> (usize, usize) {
        let mut rows = stored.num_rows();
        let whole = self.constant * rows + self.copies * Batch::new(rows, stored.columns().into()).bytes();
        rows = (rows.saturating_mul(bytes) / whole.max(1)).clamp(1, rows);
        let mut first_row = 0;
        for size in &self.sizes {
            // What fails here fails again when it is computed, unless a CASE keeps it from that.
            let sizes = inputs(&stored.slice(0, rows)).and_then(|inputs| size.evaluate(&inputs)?.into_array(rows));
            let Ok(sizes) = sizes else {
                rows = 1;
                continue;
            };
            let sizes = sizes
                .as_primitive::<Float64Type>()
                .iter()
                .map(|size| size.filter(|it| it.is_finite()).unwrap_or(0.0) as usize);
            let totals = Vec::from_iter(sizes.scan(0usize, |total, size| {
                *total = total.saturating_add(size);
                Some(*total)
            }));
            rows = totals.partition_point(|&total| total <= bytes / self.sizes.len()).max(1);
            first_row = totals[0].saturating_add(first_row);
            // An outer size would compute this value, for which there is no room yet.
            if first_row > bytes {
                break;
            }
        }
        (rows, first_row)
    }
}
