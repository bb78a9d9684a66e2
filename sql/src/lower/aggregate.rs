//! Grouping. Most aggregates are folded in one pass. Each of the others has a pass of its own, whose groups are then
//! joined to those of the first.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Schema};
use brimful::JoinKind;
use brimful_table::relation::{Aggregate, Frame, Spread, Window, WindowFunction};
use datafusion_common::{DFSchema, DFSchemaRef, ScalarValue};
use datafusion_expr::expr::{AggregateFunction, NullTreatment};
use datafusion_expr::utils::grouping_set_to_exprlist;
use datafusion_expr::{self as logical, Expr, ExprSchemable, GroupingSet, SortExpr, cast, lit, when};
use datafusion_functions_nested::expr_fn::array_to_string;

use super::join::{Condition, Key, Output};
use super::{Lowered, Lowering};
use crate::error::{QueryError, Result, unsupported};
use crate::expression::constant;

/// Each set is a pass over the input.
const MOST_GROUPING_SETS: usize = 64;

/// The aggregate that folds the values of a call, and the expression for those. Without one, it counts rows.
pub fn folded(name: &str, args: &[Expr], filter: Option<&Expr>) -> Result<Option<(Aggregate, Option<Expr>)>> {
    let spread = |is_sample, is_root| Aggregate::Spread(Spread { is_sample, is_root });
    let aggregate = match name {
        "count" | "count_if" => Aggregate::Count,
        "approx_distinct" => Aggregate::CountDistinct,
        "sum" => Aggregate::Sum,
        "avg" => Aggregate::Mean,
        "min" | "bool_and" => Aggregate::Min,
        "max" | "bool_or" => Aggregate::Max,
        "any_value" => Aggregate::First,
        "last" => Aggregate::Last,
        "stddev" => spread(true, true),
        "stddev_pop" => spread(false, true),
        "var_samp" => spread(true, false),
        "var_pop" => spread(false, false),
        "median" => Aggregate::Quantile(0.5),
        "quantile_cont" => match constant(&args[1]) {
            Ok(ScalarValue::Float64(Some(share @ 0.0..=1.0))) => Aggregate::Quantile(share),
            _ => return Err(QueryError::new("the share of a quantile must be a constant from 0 to 1").into()),
        },
        _ => return Ok(None),
    };
    let mut value = match args {
        [test] if name == "count_if" => when(test.clone(), lit(true)).end()?,
        [_, _, ..] if name == "count" => return unsupported("a count of several expressions", "count"),
        _ => args.first().cloned().unwrap_or(lit(true)),
    };
    if let Some(filter) = filter {
        value = when(filter.clone(), value).end()?;
    }
    let counts_rows = aggregate == Aggregate::Count && value.as_literal().is_some_and(|value| !value.is_null());
    Ok(Some((aggregate, (!counts_rows).then_some(value))))
}

/// Refuses the least or the greatest of a type whose stored values are not in order.
pub fn check_order(aggregate: Aggregate, data_type: &DataType) -> Result<()> {
    match (aggregate, data_type) {
        (Aggregate::Min | Aggregate::Max, DataType::Interval(_) | DataType::Decimal256(..)) => {
            unsupported(format!("the least or greatest of {data_type}"), "")
        }
        _ => Ok(()),
    }
}

/// The same for a call in a grouping, if one pass can fold it.
fn foldable(call: &AggregateFunction) -> Result<Option<(Aggregate, Option<Expr>)>> {
    let params = &call.params;
    let found = folded(call.func.name(), &params.args, params.filter.as_deref())?;
    Ok(match (found, params.distinct) {
        (Some((Aggregate::Count, value)), true) => Some((Aggregate::CountDistinct, value.or(Some(lit(true))))),
        (Some((Aggregate::Sum | Aggregate::Mean | Aggregate::Spread(_) | Aggregate::Quantile(_), _)), true) => None,
        (Some((Aggregate::First | Aggregate::Last, _)), _) if !params.order_by.is_empty() => None,
        (Some((Aggregate::Quantile(share), value)), _) if params.order_by.first().is_some_and(|key| !key.asc) => {
            Some((Aggregate::Quantile(1.0 - share), value))
        }
        (found, _) => found,
    })
}

impl Lowering {
    pub(super) fn aggregate(&mut self, input: &Lowered, plan: &logical::Aggregate) -> Result<Lowered> {
        let call = |expr: &Expr| match expr.clone().unalias_nested().data {
            Expr::AggregateFunction(call) => Ok(call),
            other => unsupported(format!("the aggregate {other}"), ""),
        };
        let calls = plan.aggr_expr.iter().map(call).collect::<Result<Vec<_>>>()?;
        if !matches!(plan.group_expr[..], [Expr::GroupingSet(_)]) {
            let (groups, exprs) = self.groups(input, &plan.group_expr, &calls)?;
            return self.project(&groups, &exprs, &plan.schema);
        }
        let all = grouping_set_to_exprlist(&plan.group_expr)?;
        let sets = match plan.group_expr[0].clone() {
            Expr::GroupingSet(GroupingSet::GroupingSets(sets)) => sets,
            Expr::GroupingSet(GroupingSet::Rollup(keys)) => {
                (0..=keys.len()).rev().map(|len| keys[..len].into()).collect()
            }
            Expr::GroupingSet(GroupingSet::Cube(keys)) => {
                let chosen = |bits: usize| keys.iter().enumerate().filter(move |(key, _)| bits >> key & 1 == 0);
                (0..1 << keys.len().min(7)).map(|bits| chosen(bits).map(|(_, key)| key.clone()).collect()).collect()
            }
            other => vec![vec![other]],
        };
        if sets.len() > MOST_GROUPING_SETS || all.len() > 56 {
            return unsupported(format!("a grouping with more than {MOST_GROUPING_SETS} sets"), "group");
        }
        let mut seen: HashMap<u64, u64> = HashMap::new();
        let mut parts = Vec::new();
        for set in sets {
            let keys = Vec::from_iter(all.iter().copied().filter(|key| set.contains(key)).cloned());
            let (groups, mut own) = self.groups(input, &keys, &calls)?;
            let measures = own.split_off(keys.len());
            let mut own = own.into_iter();
            let mut exprs = Vec::new();
            for (key, field) in all.iter().zip(plan.schema.fields()) {
                let null = lit(ScalarValue::try_from(field.data_type())?);
                exprs.push(if set.contains(key) { own.next().unwrap_or(null) } else { null });
            }
            // A bit for each key that is left out, below a count of the same sets before this one.
            let left_out = all.iter().fold(0, |bits, key| bits << 1 | u64::from(!set.contains(key)));
            let repeats = seen.entry(left_out).and_modify(|count| *count += 1).or_default();
            exprs.push(cast(lit(*repeats << all.len() | left_out), plan.schema.field(all.len()).data_type().clone()));
            exprs.extend(measures);
            parts.push(self.project(&groups, &exprs, &plan.schema)?);
        }
        self.unite(&parts, &plan.schema)
    }

    /// A schema with names of our own.
    fn anonymous(&mut self, types: impl IntoIterator<Item = DataType>) -> Result<DFSchemaRef> {
        let fields = Vec::from_iter(types.into_iter().map(|data_type| self.unnamed(data_type)));
        Ok(Arc::new(DFSchema::try_from(Schema::new(fields))?))
    }

    /// The `keys` and then the `measures`, whose values have these types.
    fn fold(
        &mut self,
        input: &Lowered,
        keys: &[Expr],
        measures: &[((Aggregate, Option<Expr>), DataType)],
    ) -> Result<Lowered> {
        let mut input = input.clone();
        let values = measures.iter().filter_map(|((_, value), _)| value.clone());
        let exprs = Vec::from_iter(keys.iter().cloned().chain(values));
        let columns = self.columns(&mut input, &exprs)?;
        let (keys, values) = columns.split_at(keys.len());
        let mut values = values.iter().copied();
        let mut aggregates = Vec::new();
        for ((aggregate, value), data_type) in measures {
            check_order(*aggregate, data_type)?;
            aggregates.push((*aggregate, value.as_ref().and_then(|_| values.next())));
        }
        let key_types = keys.iter().map(|&key| input.schema.field(key).data_type().clone());
        let schema = self.anonymous(key_types.chain(measures.iter().map(|(_, data_type)| data_type.clone())))?;
        let relation = input.relation.aggregate(keys, &aggregates)?;
        let estimate = input.estimate.grouped(keys, relation.width());
        Ok(Lowered { relation, schema, estimate, step: input.step })
    }

    /// The groups, and expressions of them for the `keys` and then the `calls`.
    pub(super) fn groups(
        &mut self,
        input: &Lowered,
        keys: &[Expr],
        calls: &[AggregateFunction],
    ) -> Result<(Lowered, Vec<Expr>)> {
        let result_type = |call: &AggregateFunction| Expr::AggregateFunction(call.clone()).get_type(&input.schema);
        let mut measures = Vec::new();
        let mut places = Vec::new();
        for call in calls {
            let found = foldable(call)?;
            places.push(found.as_ref().map(|_| keys.len() + measures.len()));
            measures.extend(found.zip(Some(result_type(call)?)));
        }
        if measures.is_empty() && keys.is_empty() {
            measures.push(((Aggregate::Count, None), DataType::Int64));
        }
        let mut groups = self.fold(input, keys, &measures)?;
        let mut exprs = Vec::from_iter((0..keys.len()).map(|key| groups.column(key)));
        for (call, place) in calls.iter().zip(places) {
            if let Some(place) = place {
                exprs.push(groups.column(place));
                continue;
            }
            let (own, value) = self.own_pass(input, keys, call, result_type(call)?)?;
            let key = |key: usize| Key { sides: [groups.column(key), own.column(key)], nulls_match: true };
            let condition = Condition { keys: (0..keys.len()).map(key).collect(), test: None };
            let rows = groups.estimate.rows;
            groups = self.pair([&groups, &own], &condition, Output::Rows(JoinKind::Left))?;
            groups.estimate.rows = rows;
            exprs.push(value.cast_to(&result_type(call)?, &groups.schema)?);
        }
        Ok((groups, exprs))
    }

    /// The groups that have a value for a `call`, with their `keys` first, and the expression for that value.
    fn own_pass(
        &mut self,
        input: &Lowered,
        keys: &[Expr],
        call: &AggregateFunction,
        result: DataType,
    ) -> Result<(Lowered, Expr)> {
        let (name, params) = (call.func.name(), &call.params);
        if name == "string_agg" && params.args[1].any_column_refs() {
            return unsupported("string_agg with a separator that is not a constant", name);
        }
        let mut keys = keys.to_vec();
        let mut value = params.args[0].clone();
        let mut order = params.order_by.clone();
        let mut tests = Vec::from_iter(params.filter.as_deref().cloned());
        if let ("arg_min" | "arg_max", [_, by]) = (name, &params.args[..]) {
            order.insert(0, by.clone().sort(name == "arg_min", false));
            tests.push(by.clone().is_not_null());
        }
        let keeps_nulls = ["first_value", "last_value", "array_agg"].contains(&name);
        if !keeps_nulls || params.null_treatment == Some(NullTreatment::IgnoreNulls) {
            tests.push(value.clone().is_not_null());
        }
        let mut rows = tests.iter().try_fold(input.clone(), |rows, test| self.filter(&rows, test))?;
        if params.distinct {
            let is_by_value = |key: &SortExpr| key.expr == value;
            if !order.iter().all(is_by_value) {
                return unsupported("ordering the DISTINCT values of an aggregate by another expression", "distinct");
            }
            rows = self.fold(&rows, &[&keys[..], &[value]].concat(), &[])?;
            keys = (0..keys.len()).map(|key| rows.column(key)).collect();
            value = rows.column(keys.len());
            order.iter_mut().for_each(|key| key.expr = value.clone());
        }
        let args = [&[value.clone()], &params.args[1..]].concat();
        if let Some(measure) =
            folded(name, &args, None)?.filter(|it| !matches!(it.0, Aggregate::First | Aggregate::Last))
        {
            let groups = self.fold(&rows, &keys, &[(measure, result)])?;
            let value = groups.column(keys.len());
            return Ok((groups, value));
        }

        let value_type = value.get_type(&rows.schema)?;
        let mut partition = self.columns(&mut rows, &[&keys[..], &[value]].concat())?;
        let column = partition.pop().expect("the value is last");
        let (function, own_type) = match name {
            "array_agg" | "string_agg" => {
                (WindowFunction::List(column, Frame::WHOLE), DataType::new_list(value_type, true))
            }
            _ => {
                let nth = (!name.starts_with("last")).then_some(1);
                (WindowFunction::Value { column, nth, skips_nulls: false, frame: Frame::WHOLE }, value_type)
            }
        };
        let order = self.sort_keys(&mut rows, &order)?;
        let window = Window {
            partition: partition.clone(),
            order,
            functions: vec![function],
            top: Some(1),
            reverses_ties: false,
        };
        let relation = rows.relation.window(window)?.select(&[&partition[..], &[rows.width()]].concat());
        let key_types = partition.iter().map(|&key| rows.schema.field(key).data_type().clone());
        let schema = self.anonymous(key_types.chain([own_type]))?;
        let estimate = rows.estimate.grouped(&partition, relation.width());
        let groups = Lowered { relation, schema, estimate, step: rows.step };
        let value = groups.column(keys.len());
        Ok((groups, if name == "string_agg" { array_to_string(value, params.args[1].clone()) } else { value }))
    }
}
