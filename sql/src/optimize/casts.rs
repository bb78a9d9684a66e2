//! The casts that a query writes, where Arrow's would give another value than most engines do.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float64Type};
use datafusion_common::tree_node::Transformed;
use datafusion_common::{DFSchema, Result};
use datafusion_expr::expr::{Cast, TryCast};
use datafusion_expr::{Expr, ExprSchemable, cast, lit, try_cast};
use datafusion_functions::expr_fn::replace;

use crate::functions::kernel;

/// A cast to an integer rounds, and a timestamp's text has a space between the date and the time.
pub fn rewrite(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let convert = if matches!(expr, Expr::TryCast(_)) { try_cast } else { cast };
    let (Expr::Cast(Cast { expr: value, field }) | Expr::TryCast(TryCast { expr: value, field })) = &mut expr else {
        return Ok(Transformed::no(expr));
    };
    // What has no type is an error, which the analyser reports.
    let (own, wanted) = (value.get_type(schema).unwrap_or(DataType::Null), field.data_type());
    let has_fraction = own.is_string() || matches!(own, DataType::Decimal128(_, 1..));
    let old = std::mem::take(&mut **value);
    **value = match own {
        _ if wanted.is_integer() && has_fraction => convert(old, DataType::Decimal128(38, 0)),
        _ if wanted.is_integer() && own.is_floating() => nearest_whole(old),
        DataType::Timestamp(..) if wanted.is_string() => replace(cast(old, wanted.clone()), lit("T"), lit(" ")),
        _ => old,
    };
    Ok(Transformed::yes(expr))
}

fn nearest_whole(float: Expr) -> Expr {
    kernel::call("nearest_whole", [cast(float, DataType::Float64)], DataType::Float64, |args| {
        Ok(Arc::new(args[0].as_primitive::<Float64Type>().unary::<_, Float64Type>(f64::round_ties_even)))
    })
}
