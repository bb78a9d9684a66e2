//! What is written in terms of `row_number`: `DISTINCT ON`, and `INTERSECT ALL` and `EXCEPT ALL`, which DataFusion binds
//! without regard to how often a row occurs.

use datafusion_common::tree_node::Transformed;
use datafusion_common::{Column, JoinType, NullEquality, Result};
use datafusion_expr::expr::WindowFunction;
use datafusion_expr::{Distinct, Expr, Join, LogicalPlan, LogicalPlanBuilder, SortExpr, WindowFrame, lit};
use datafusion_functions_window::row_number::row_number_udwf;

pub fn columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

/// The rows, with their number within a `partition` as a last column of this `name`.
pub fn numbered(
    plan: LogicalPlan,
    partition: Vec<Expr>,
    order: Vec<SortExpr>,
    name: &str,
) -> Result<(LogicalPlanBuilder, Expr)> {
    let mut call = WindowFunction::new(row_number_udwf(), Vec::new());
    call.params.partition_by = partition;
    call.params.order_by = order;
    call.params.window_frame = WindowFrame::new(None);
    Ok((LogicalPlanBuilder::from(plan).window([Expr::from(call).alias(name)])?, Expr::Column(Column::from_name(name))))
}

/// Whether it is such a set operation, which is the only join in which the binder lets nulls match.
fn counts_copies(join: &Join) -> bool {
    join.null_equality == NullEquality::NullEqualsNull
        && matches!(join.join_type, JoinType::LeftSemi | JoinType::LeftAnti)
        && join.schema.fields().len() == join.on.len()
}

pub fn rewrite(step: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let rewritten = match step {
        LogicalPlan::Distinct(Distinct::On(on)) => {
            let order = on.sort_expr.unwrap_or_default();
            let (rows, number) = numbered(LogicalPlan::clone(&on.input), on.on_expr, order.clone(), "#first")?;
            let firsts = rows.filter(number.eq(lit(1u64)))?;
            let names = on.schema.iter().zip(on.select_expr);
            let exprs = names
                .map(|((qualifier, field), expr)| expr.unalias().alias_qualified(qualifier.cloned(), field.name()));
            if order.is_empty() { firsts } else { firsts.sort(order)? }.project(exprs)?
        }
        // The n-th copy of a row on the left meets the n-th on the right.
        LogicalPlan::Join(join) if counts_copies(&join) && !is_distinct(&join.left) => {
            let (mut lefts, mut rights): (Vec<_>, Vec<_>) = join.on.iter().cloned().unzip();
            let (left, left_number) = numbered(LogicalPlan::clone(&join.left), lefts.clone(), Vec::new(), "#left")?;
            let (right, right_number) =
                numbered(LogicalPlan::clone(&join.right), rights.clone(), Vec::new(), "#right")?;
            lefts.push(left_number);
            rights.push(right_number);
            let (left, right) = (left.build()?.into(), right.build()?.into());
            let own = columns(&join.left);
            let joined = Join { left, right, on: lefts.into_iter().zip(rights).collect(), ..join };
            LogicalPlanBuilder::from(LogicalPlan::Join(joined).recompute_schema()?).project(own)?
        }
        other => return Ok(Transformed::no(other)),
    };
    Ok(Transformed::yes(rewritten.build()?))
}

fn is_distinct(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => is_distinct(&alias.input),
        other => matches!(other, LogicalPlan::Distinct(Distinct::All(_))),
    }
}
