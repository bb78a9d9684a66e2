//! A way to turn any subquery that refers to outer columns into a join, after Neumann and Kemper's "Unnesting Arbitrary
//! Queries". The *domain* is the distinct values of those columns. The subquery is rewritten to give its rows for all of
//! the domain at once, with the domain's columns last, and is joined to the outer rows on those.

use std::sync::Arc;

use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{Column, JoinType, NullEquality, Result, ScalarValue, not_impl_err};
use datafusion_expr::expr_rewriter::NamePreserver;
use datafusion_expr::utils::find_out_reference_exprs;
use datafusion_expr::{
    Distinct, Expr, ExprSchemable, FetchType, LogicalPlan, LogicalPlanBuilder, Operator, SkipType, SortExpr,
    binary_expr, lit, when,
};
use datafusion_functions_aggregate::expr_fn::count;

use super::numbered::{columns, numbered};
use crate::functions::{any_value, only};

pub fn all(plan: LogicalPlan) -> Result<LogicalPlan> {
    let mut names = Names(0);
    Ok(plan.transform_up_with_subqueries(|step| names.decorrelate(step).map(Transformed::yes))?.data)
}

/// Whether a subquery refers to a column from beyond the query that it stands in.
pub fn skips_a_level(plan: &LogicalPlan) -> Result<bool> {
    let found = plan.apply_with_subqueries(|step| {
        step.apply_subqueries(|subquery| {
            let mut inner = Vec::new();
            subquery.apply(|step| {
                inner.extend(own_references(step)?);
                Ok(TreeNodeRecursion::Continue)
            })?;
            let is_near = |column: &Column| step.inputs().iter().any(|input| input.schema().has_column(column));
            Ok(if inner.iter().all(is_near) { TreeNodeRecursion::Continue } else { TreeNodeRecursion::Stop })
        })
    })?;
    Ok(found == TreeNodeRecursion::Stop)
}

/// How many columns have been given a name of our own.
struct Names(usize);

struct Domain {
    /// The outer columns, and what the domain calls each.
    outer: Vec<Column>,
    names: Vec<String>,
    plan: LogicalPlan,
}

fn named(name: &str) -> Expr {
    Expr::Column(Column::from_name(name))
}

fn is_same(left: Expr, right: Expr) -> Expr {
    binary_expr(left, Operator::IsNotDistinctFrom, right)
}

/// The outer columns that the expressions of one step refer to.
fn own_references(step: &LogicalPlan) -> Result<Vec<Column>> {
    let mut found = Vec::new();
    step.apply_expressions(|expr| {
        let column = |expr| if let Expr::OuterReferenceColumn(_, column) = expr { Some(column) } else { None };
        found.extend(find_out_reference_exprs(expr).into_iter().filter_map(column));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}

/// Those of a whole plan, each once.
fn references(plan: &LogicalPlan) -> Result<Vec<Column>> {
    let mut found = Vec::new();
    plan.apply_with_subqueries(|step| {
        found.extend(own_references(step)?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    found.sort();
    found.dedup();
    Ok(found)
}

impl Names {
    fn next(&mut self) -> String {
        self.0 += 1;
        format!("#outer {}", self.0)
    }

    /// The domain of a `subquery` over the rows of `outer`, unless it refers to none of their columns.
    fn domain(&mut self, subquery: &LogicalPlan, outer: &LogicalPlan) -> Result<Option<Domain>> {
        let mut columns = references(subquery)?;
        columns.retain(|column| outer.schema().has_column(column));
        if columns.is_empty() {
            return Ok(None);
        }
        let names = Vec::from_iter(columns.iter().map(|_| self.next()));
        let values = columns.iter().zip(&names).map(|(column, name)| Expr::Column(column.clone()).alias(name));
        let plan = LogicalPlanBuilder::from(outer.clone()).project(values)?.distinct()?.build()?;
        Ok(Some(Domain { outer: columns, names, plan }))
    }

    fn decorrelate(&mut self, step: LogicalPlan) -> Result<LogicalPlan> {
        let own = columns(&step);
        match step {
            LogicalPlan::Join(join) if let Some(domain) = self.domain(&join.right, &join.left)? => {
                let right = self.push(&domain, &join.right)?.build()?;
                let tests = join.on.iter().map(|(a, b)| a.clone().eq(b.clone())).chain(join.filter.clone());
                let left = LogicalPlanBuilder::from(join.left.clone());
                left.join_on(right, join.join_type, domain.keys().chain(tests))?.project(own)?.build()
            }
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Aggregate(_) => {
                let outer = step.inputs()[0].clone();
                let mut input = outer.clone();
                let names = NamePreserver::new(&step);
                let mut exprs = Vec::new();
                let mut has_subquery = false;
                for expr in step.expressions() {
                    let name = names.save(&expr);
                    let joined = expr.transform_up(|expr| self.join_subquery(expr, &outer, &mut input))?;
                    has_subquery |= joined.transformed;
                    exprs.push(name.restore(joined.data));
                }
                if !has_subquery {
                    return Ok(step);
                }
                LogicalPlanBuilder::from(step.with_new_exprs(exprs, vec![input])?).project(own)?.build()
            }
            other => Ok(other),
        }
    }

    /// If `expr` is a subquery over the rows of `outer`, joins its value to `input`, and returns that.
    fn join_subquery(&mut self, expr: Expr, outer: &LogicalPlan, input: &mut LogicalPlan) -> Result<Transformed<Expr>> {
        let subquery = match &expr {
            Expr::ScalarSubquery(subquery) => &subquery.subquery,
            Expr::Exists(exists) => &exists.subquery.subquery,
            Expr::InSubquery(among) => &among.subquery.subquery,
            _ => return Ok(Transformed::no(expr)),
        };
        let Some(domain) = self.domain(subquery, outer)? else { return Ok(Transformed::no(expr)) };
        let rows = self.push(&domain, subquery)?;
        let value = Expr::Column(rows.schema().qualified_field(0).into());
        let mut join = |names: &mut Self, keys: Vec<(Expr, Expr)>, measures: Vec<Expr>| -> Result<Vec<Expr>> {
            let own = Vec::from_iter((0..domain.names.len() + keys.len() + measures.len()).map(|_| names.next()));
            let (inner, outer): (Vec<_>, Vec<_>) = keys.into_iter().unzip();
            let groups = rows.clone().aggregate(domain.columns().chain(inner), measures)?;
            let renamed = columns(groups.plan()).into_iter().zip(&own).map(|(column, name)| column.alias(name));
            let mut own = own.iter().map(|name| named(name));
            let mut tests =
                Vec::from_iter(domain.outer.iter().zip(&mut own).map(|(a, b)| is_same(Expr::Column(a.clone()), b)));
            tests.extend(outer.into_iter().zip(&mut own).map(|(a, b)| a.eq(b)));
            *input = LogicalPlanBuilder::from(input.clone())
                .join_on(groups.project(renamed)?.build()?, JoinType::Left, tests)?
                .build()?;
            Ok(own.collect())
        };
        let negate = |is_negated: bool, test: Expr| if is_negated { !test } else { test };
        Ok(Transformed::yes(match expr {
            Expr::Exists(exists) => {
                negate(exists.negated, join(self, Vec::new(), vec![count(lit(1))])?.remove(0).is_not_null())
            }
            Expr::InSubquery(among) => {
                let found = join(self, vec![(value.clone(), *among.expr.clone())], vec![count(lit(1))])?.remove(0);
                let counts = join(self, Vec::new(), vec![count(lit(1)), count(value)])?;
                let has_null = among.expr.is_null().or(counts[1].clone().lt(counts[0].clone()));
                let is_unknown = counts[0].clone().is_not_null().and(has_null);
                let mut answer = when(found.is_not_null(), lit(true));
                negate(among.negated, answer.when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))?)
            }
            _ => {
                let mut found = join(self, Vec::new(), vec![any_value(value), count(lit(1))])?;
                only(found.remove(0), found.remove(0))
            }
        }))
    }

    /// The rows of `plan` for each row of the domain, whose columns come last.
    fn push(&mut self, domain: &Domain, plan: &LogicalPlan) -> Result<LogicalPlanBuilder> {
        let own = columns(plan);
        if !references(plan)?.iter().any(|column| domain.outer.contains(column)) {
            return LogicalPlanBuilder::from(plan.clone()).cross_join(domain.plan.clone());
        }
        let resolve = |exprs: &[Expr]| exprs.iter().map(|expr| domain.resolve(expr)).collect::<Result<Vec<_>>>();
        let pushed = match plan {
            LogicalPlan::Subquery(subquery) => self.push(domain, &subquery.subquery)?,
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.push(domain, &sort.input)?,
            LogicalPlan::SubqueryAlias(alias) => self.push(domain, &alias.input)?.alias(alias.alias.clone())?,
            LogicalPlan::Distinct(Distinct::All(input)) => self.push(domain, input)?.distinct()?,
            LogicalPlan::Filter(filter) => {
                self.push(domain, &filter.input)?.filter(domain.resolve(&filter.predicate)?)?
            }
            LogicalPlan::Projection(it) => {
                self.push(domain, &it.input)?.project(resolve(&it.expr)?.into_iter().chain(domain.columns()))?
            }
            LogicalPlan::Unnest(it) => self
                .push(domain, &it.input)?
                .unnest_columns_with_options(it.exec_columns.clone(), it.options.clone())?,
            LogicalPlan::Window(window) => {
                let partitioned = |expr: Expr| {
                    let name = expr.schema_name().to_string();
                    let mut call = expr.unalias_nested().data;
                    if let Expr::WindowFunction(call) = &mut call {
                        call.params.partition_by.extend(domain.columns());
                    }
                    call.alias(name)
                };
                self.push(domain, &window.input)?.window(resolve(&window.window_expr)?.into_iter().map(partitioned))?
            }
            LogicalPlan::Aggregate(it) if !it.group_expr.iter().any(|key| matches!(key, Expr::GroupingSet(_))) => {
                let keys = resolve(&it.group_expr)?.into_iter().chain(domain.columns());
                let groups = self.push(domain, &it.input)?.aggregate(keys, resolve(&it.aggr_expr)?)?;
                if it.group_expr.is_empty() { self.with_empty_groups(domain, groups, &it.aggr_expr)? } else { groups }
            }
            LogicalPlan::Limit(limit)
                if let (SkipType::Literal(skip), FetchType::Literal(count)) =
                    (limit.get_skip_type()?, limit.get_fetch_type()?) =>
            {
                let (rows, order, exprs) = ordered(&limit.input);
                let rows = self.push(domain, &rows)?.build()?;
                let (rows, number) = numbered(rows, domain.columns().collect(), order, &self.next())?;
                let last = count.map_or(u64::MAX, |count| (skip + count) as u64);
                let kept = rows.filter(number.clone().gt(lit(skip as u64)).and(number.lt_eq(lit(last))))?;
                kept.project(resolve(&exprs)?.into_iter().chain(domain.columns()))?
            }
            LogicalPlan::Union(union) => {
                let mut parts = Vec::new();
                for input in &union.inputs {
                    parts.push(self.push(domain, input)?.project(columns(input).into_iter().chain(domain.columns()))?);
                }
                let first = parts.remove(0);
                parts.into_iter().try_fold(first, |all, part| all.union(part.build()?))?
            }
            LogicalPlan::Join(join)
                if matches!(
                    join.join_type,
                    JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
                ) && join.null_equality == NullEquality::NullEqualsNothing =>
            {
                let tests = join.on.iter().map(|(a, b)| a.clone().eq(b.clone())).chain(join.filter.clone());
                let mut tests = Vec::from_iter(resolve(&Vec::from_iter(tests))?.into_iter().map(Expr::unalias));
                let mut right = LogicalPlan::clone(&join.right);
                if references(&right)?.iter().any(|column| domain.outer.contains(column)) {
                    let rows = self.push(domain, &right)?;
                    let (renamed, same) = self.rename(domain, columns(&right), rows)?;
                    right = renamed;
                    tests.extend(same);
                }
                self.push(domain, &join.left)?.join_on(right, join.join_type, tests)?
            }
            other => return not_impl_err!("a subquery that refers to outer columns below {}", other.display()),
        };
        pushed.project(own.into_iter().chain(domain.columns()))
    }

    /// The `own` columns of `rows` and the domain's under other names, and the tests that those equal the domain's own.
    fn rename(
        &mut self,
        domain: &Domain,
        own: Vec<Expr>,
        rows: LogicalPlanBuilder,
    ) -> Result<(LogicalPlan, Vec<Expr>)> {
        let names = Vec::from_iter(domain.names.iter().map(|_| self.next()));
        let aliases = domain.columns().zip(&names).map(|(column, name)| column.alias(name));
        let tests = domain.columns().zip(&names).map(|(column, name)| is_same(column, named(name)));
        Ok((rows.project(own.into_iter().chain(aliases))?.build()?, tests.collect()))
    }

    /// An aggregate without keys has a row even where it has no input.
    fn with_empty_groups(
        &mut self,
        domain: &Domain,
        groups: LogicalPlanBuilder,
        calls: &[Expr],
    ) -> Result<LogicalPlanBuilder> {
        let own = columns(groups.plan()).split_off(domain.names.len());
        let (groups, same) = self.rename(domain, own.clone(), groups)?;
        let mut exprs = Vec::new();
        for (column, call) in own.into_iter().zip(calls) {
            let Expr::AggregateFunction(call) = call.clone().unalias_nested().data else {
                return not_impl_err!("{call}");
            };
            let default = call.func.default_value(&column.get_type(groups.schema())?)?;
            let name = column.schema_name().to_string();
            exprs.push(when(column.clone().is_null(), lit(default)).otherwise(column)?.alias(name));
        }
        let all = LogicalPlanBuilder::from(domain.plan.clone()).join_on(groups, JoinType::Left, same)?;
        all.project(exprs.into_iter().chain(domain.columns()))
    }
}

/// The rows beneath a limit, their order, and the expressions that the limit gives of them.
fn ordered(plan: &Arc<LogicalPlan>) -> (Arc<LogicalPlan>, Vec<SortExpr>, Vec<Expr>) {
    match &**plan {
        LogicalPlan::Sort(sort) => (sort.input.clone(), sort.expr.clone(), columns(plan)),
        LogicalPlan::Projection(it) if let LogicalPlan::Sort(sort) = &*it.input => {
            (sort.input.clone(), sort.expr.clone(), it.expr.clone())
        }
        _ => (plan.clone(), Vec::new(), columns(plan)),
    }
}

impl Domain {
    fn columns(&self) -> impl Iterator<Item = Expr> {
        self.names.iter().map(|name| named(name))
    }

    /// The tests by which the outer rows find theirs.
    fn keys(&self) -> impl Iterator<Item = Expr> {
        self.outer.iter().zip(self.columns()).map(|(outer, own)| is_same(Expr::Column(outer.clone()), own))
    }

    /// The expression under the same name, with the domain's columns in place of the outer ones.
    fn resolve(&self, expr: &Expr) -> Result<Expr> {
        let name = NamePreserver::new_for_projection().save(expr);
        let resolved = expr.clone().transform_up(|expr| match &expr {
            Expr::OuterReferenceColumn(_, column)
                if let Some(number) = self.outer.iter().position(|it| it == column) =>
            {
                Ok(Transformed::yes(named(&self.names[number])))
            }
            _ => Ok(Transformed::no(expr)),
        })?;
        Ok(name.restore(resolved.data))
    }
}
