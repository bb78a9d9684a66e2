//! From a bound plan to a simplified one, by DataFusion's rules and a few guards of our own.

mod casts;
mod coercion;
mod decorrelate;
mod numbered;

use std::sync::Arc;

use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::expr_rewriter::NamePreserver;
use datafusion_expr::utils::merge_schema;
use datafusion_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, Volatility, lit};
use datafusion_optimizer::{Analyzer, Optimizer, OptimizerContext};

use crate::error::{QueryError, Result, unsupported};
use crate::expression::sizing_argument;
use crate::functions::{checked, opaque};

/// A table that `WITH` names is planned again for each use, so a short query can make a large plan.
const MOST_STEPS: usize = 1000;

pub fn optimize(plan: LogicalPlan, config: &Arc<ConfigOptions>) -> Result<LogicalPlan> {
    check(&plan)?;
    let plan = plan.transform_up_with_subqueries(|step| coercion::apply(step)?.transform_data(numbered::rewrite))?.data;
    if !is_correlated(&plan)? {
        return simplify(plan, config);
    }
    // DataFusion's ways to turn a subquery into a join give better plans, and ours works for more of them.
    if !decorrelate::skips_a_level(&plan)?
        && let Ok(simplified) = simplify(plan.clone(), config)
        && !is_correlated(&simplified)?
    {
        return Ok(simplified);
    }
    let plan = decorrelate::all(plan)?;
    check(&plan)?;
    simplify(plan, config)
}

fn simplify(plan: LogicalPlan, config: &Arc<ConfigOptions>) -> Result<LogicalPlan> {
    let plan = Analyzer::new().execute_and_check(plan, config, |_, _| {})?;
    let plan = plan.transform_up_with_subqueries(|step| map_expressions(step, guard))?.data;
    Ok(Optimizer::new().optimize(plan, &OptimizerContext::new_with_config_options(config.clone()), |_, _| {})?)
}

/// Whether any subquery refers to a column outside it.
fn is_correlated(plan: &LogicalPlan) -> Result<bool> {
    let stop = |step: &LogicalPlan| {
        Ok(if step.contains_outer_reference() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    Ok(plan.apply_with_subqueries(stop)? == TreeNodeRecursion::Stop)
}

/// Changes each expression of a step from its leaves up, given the columns that it may refer to. Their names stay.
fn map_expressions(
    step: LogicalPlan,
    change: impl Fn(Expr, &DFSchema) -> datafusion_common::Result<Transformed<Expr>>,
) -> datafusion_common::Result<Transformed<LogicalPlan>> {
    let schema = merge_schema(&step.inputs());
    let names = NamePreserver::new(&step);
    step.map_expressions(|expr| {
        let name = names.save(&expr);
        Ok(expr.transform_up(|expr| change(expr, &schema))?.update_data(|expr| name.restore(expr)))
    })
}

fn check(plan: &LogicalPlan) -> Result<()> {
    let mut steps = 0;
    let mut changing = None;
    plan.apply_with_subqueries(|step| {
        steps += 1;
        step.apply_expressions(|expr| {
            expr.apply(|expr| {
                if let Expr::ScalarFunction(call) = expr
                    && call.func.signature().volatility != Volatility::Immutable
                {
                    changing = Some(call.name().to_owned());
                }
                Ok(TreeNodeRecursion::Continue)
            })
        })?;
        Ok(if steps > MOST_STEPS { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    })?;
    if steps > MOST_STEPS {
        let message =
            format!("the query has more than {MOST_STEPS} steps, counting each use of a WITH table; split it");
        return Err(QueryError::new(message).into());
    }
    match changing.filter(|_| brimful::cluster::is_member()) {
        Some(name) => unsupported(format!("on a cluster, whose processes would not agree on it, {name}"), &name),
        None => Ok(()),
    }
}

/// Makes integers fail where they overflow, and keeps the optimiser from computing a value that may be huge.
fn guard(expr: Expr, schema: &DFSchema) -> datafusion_common::Result<Transformed<Expr>> {
    Ok(Transformed::yes(match expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
            right,
        }) if left.get_type(schema)?.is_integer() && left.get_type(schema)? == right.get_type(schema)? => {
            checked(*left, op, *right)
        }
        Expr::Negative(value) if value.get_type(schema)?.is_integer() => {
            checked(lit(ScalarValue::new_zero(&value.get_type(schema)?)?), Operator::Minus, *value)
        }
        Expr::ScalarFunction(mut call) if let Some(number) = sizing_argument(&call) => {
            call.args[number] = opaque(call.args[number].clone());
            Expr::ScalarFunction(call)
        }
        other => return Ok(Transformed::no(other)),
    }))
}
