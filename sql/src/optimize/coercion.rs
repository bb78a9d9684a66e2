//! The type that values get where they meet, in the cases where DataFusion's choice would change or refuse one.
//!
//! - A decimal that meets a floating-point number becomes one. DataFusion would round the latter to 15 decimals.
//! - Text or a date that meets a timestamp gets its unit, and not nanoseconds, which end in the year 2262.
//! - Intervals compare by their lengths, and not by months first and days next.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion_common::tree_node::Transformed;
use datafusion_common::{DFSchema, Result};
use datafusion_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, Projection, Union, Values, cast,
};

use super::{casts, map_expressions};
use crate::functions::UNIFYING;
use crate::functions::time::{as_interval, common_time, is_span, length};

/// The floating-point type that decimals become beside these `types`, if there are both.
fn common_float(types: &[DataType]) -> Option<DataType> {
    let widest = types.iter().filter(|own| own.is_floating()).max_by_key(|own| own.primitive_width());
    widest.filter(|_| types.iter().any(DataType::is_decimal)).cloned()
}

fn converted(expr: Expr, own: &DataType, float: Option<&DataType>) -> Expr {
    match float {
        Some(float) if own.is_decimal() => cast(expr, float.clone()),
        _ => expr,
    }
}

/// What has no type is an error, which the analyser reports.
fn types_of(exprs: &[&mut Expr], schema: &DFSchema) -> Vec<DataType> {
    exprs.iter().map(|expr| expr.get_type(schema).unwrap_or(DataType::Null)).collect()
}

fn unify(exprs: Vec<&mut Expr>, schema: &DFSchema) {
    let types = types_of(&exprs, schema);
    let float = common_float(&types);
    let timestamp = common_time(&types).filter(|time| *time != DataType::Date32);
    for (expr, own) in exprs.into_iter().zip(&types) {
        *expr = match &timestamp {
            Some(timestamp) if own.is_string() || *own == DataType::Date32 => {
                cast(std::mem::take(expr), timestamp.clone())
            }
            _ => converted(std::mem::take(expr), own, float.as_ref()),
        };
    }
}

/// Unifies values that are only compared.
fn compare(exprs: Vec<&mut Expr>, schema: &DFSchema) {
    let types = types_of(&exprs, schema);
    if !types.iter().any(is_span) || !types.iter().all(|own| is_span(own) || own.is_string() || own.is_null()) {
        return unify(exprs, schema);
    }
    for (expr, own) in exprs.into_iter().zip(&types) {
        *expr = length(std::mem::take(expr), own);
    }
}

fn is_comparison(operator: Operator) -> bool {
    use Operator::*;
    matches!(operator, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

/// Gives each difference of two times its whole days as days.
fn split_days(exprs: Vec<&mut Expr>, schema: &DFSchema) {
    for (own, expr) in types_of(&exprs, schema).iter().zip(exprs) {
        if matches!(own, DataType::Duration(_)) {
            *expr = as_interval(std::mem::take(expr), own);
        }
    }
}

/// The same rows, whose columns are converted where they have a float in `floats`.
fn converted_plan(plan: &Arc<LogicalPlan>, floats: &[Option<DataType>]) -> Result<Arc<LogicalPlan>> {
    let columns = plan.schema().iter().zip(floats).map(|((qualifier, field), float)| {
        let column = Expr::Column((qualifier, field).into());
        converted(column, field.data_type(), float.as_ref()).alias_qualified(qualifier.cloned(), field.name())
    });
    Ok(LogicalPlan::Projection(Projection::try_new(columns.collect(), plan.clone())?).into())
}

fn in_expression(mut expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    match &mut expr {
        Expr::BinaryExpr(it) if is_comparison(it.op) => compare(vec![&mut it.left, &mut it.right], schema),
        Expr::BinaryExpr(it) if it.op.is_numerical_operators() => unify(vec![&mut it.left, &mut it.right], schema),
        Expr::Between(it) => compare(vec![&mut it.expr, &mut it.low, &mut it.high], schema),
        Expr::InList(it) => compare(it.list.iter_mut().chain([&mut *it.expr]).collect(), schema),
        Expr::ScalarFunction(call) if call.name() == "date_part" => split_days(call.args.iter_mut().collect(), schema),
        Expr::ScalarFunction(call) if UNIFYING.contains(&call.name()) => {
            let types = types_of(&Vec::from_iter(&mut call.args), schema);
            if types.iter().any(|own| matches!(own, DataType::Interval(_))) {
                split_days(call.args.iter_mut().collect(), schema);
            }
            unify(call.args.iter_mut().collect(), schema);
        }
        Expr::Cast(_) | Expr::TryCast(_) => return casts::rewrite(expr, schema),
        Expr::Case(case) => {
            let (tests, values): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(a, b)| (&mut **a, &mut **b)).unzip();
            compare(tests.into_iter().chain(case.expr.as_deref_mut()).collect(), schema);
            unify(values.into_iter().chain(case.else_expr.as_deref_mut()).collect(), schema);
        }
        Expr::InSubquery(it) if let [field] = &it.subquery.subquery.schema().fields()[..] => {
            let own = it.expr.get_type(schema)?;
            if let float @ Some(_) = common_float(&[own.clone(), field.data_type().clone()]) {
                *it.expr = converted(std::mem::take(&mut it.expr), &own, float.as_ref());
                it.subquery.subquery = converted_plan(&it.subquery.subquery, &[float])?;
            }
        }
        _ => {}
    }
    Ok(Transformed::yes(expr))
}

pub fn apply(step: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let step = match step {
        LogicalPlan::Union(union) => {
            let types =
                |column| Vec::from_iter(union.inputs.iter().map(|it| it.schema().field(column).data_type().clone()));
            let floats = Vec::from_iter((0..union.schema.fields().len()).map(|column| common_float(&types(column))));
            if floats.iter().all(Option::is_none) {
                return Ok(Transformed::no(LogicalPlan::Union(union)));
            }
            let inputs = union.inputs.iter().map(|input| converted_plan(input, &floats)).collect::<Result<_>>()?;
            LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?)
        }
        LogicalPlan::Join(mut join) => {
            let schema = join.left.schema().join(join.right.schema());
            for (left, right) in join.on.iter_mut() {
                schema.iter().for_each(|schema| compare(vec![left, right], schema));
            }
            LogicalPlan::Join(join)
        }
        LogicalPlan::Values(Values { schema, mut values }) => {
            // The binder has cast each cell to its column's type.
            let was_float = |cell: &Expr| match cell {
                Expr::Cast(cast) => cast.expr.get_type(&DFSchema::empty()).is_ok_and(|own| own.is_floating()),
                _ => false,
            };
            let is_rounded = |&column: &usize| {
                matches!(schema.field(column).data_type(), DataType::Decimal128(14.., 7..))
                    && values.iter().any(|row| was_float(&row[column]))
            };
            let columns = Vec::from_iter((0..schema.fields().len()).filter(is_rounded));
            if columns.is_empty() {
                return Ok(Transformed::no(LogicalPlan::Values(Values { schema, values })));
            }
            for row in &mut values {
                for &column in &columns {
                    row[column] = match std::mem::take(&mut row[column]) {
                        Expr::Cast(own) => cast(*own.expr, DataType::Float64),
                        cell => cast(cell, DataType::Float64),
                    };
                }
            }
            LogicalPlanBuilder::values(values)?.build()?
        }
        other => other,
    };
    map_expressions(step, in_expression)?.map_data(LogicalPlan::recompute_schema)
}
