//! Window functions. Those that the table does not have are written in terms of those that it has.

use std::collections::HashMap;

use arrow::datatypes::DataType;
use brimful::JoinKind;
use brimful_table::relation::{Aggregate, Bound, Frame, Window, WindowFunction};
use datafusion_common::ScalarValue;
use datafusion_expr::expr::{AggregateFunction, NullTreatment, WindowFunction as Call, WindowFunctionParams};
use datafusion_expr::{
    self as logical, Expr, ExprSchemable, Operator, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
    binary_expr, cast, lit, when,
};
use datafusion_functions::math::expr_fn::isnan;

use super::aggregate::{check_order, folded};
use super::join::{Condition, Key, Output};
use super::{Lowered, Lowering};
use crate::error::{Result, unsupported};
use crate::expression::constant;

/// So many candidates for `nth_value` are held in memory.
const LAST_NTH: i64 = 1000;

const UP_TO_PEERS: Frame = Frame { start: Bound::Unbounded, end: Bound::Peers };

/// Makes a call's value of the values of its functions.
type Finish = Box<dyn FnOnce(&[Expr]) -> Result<Expr>>;

/// The functions that a call needs, each with its type.
type Functions = Vec<(WindowFunction, DataType)>;

fn count(frame: Frame) -> (WindowFunction, DataType) {
    (WindowFunction::Aggregate(Aggregate::Count, None, frame), DataType::Int64)
}

fn double(expr: Expr) -> Expr {
    cast(expr, DataType::Float64)
}

fn integer(name: &str, expr: Option<&Expr>) -> Result<i64> {
    match expr.map(|expr| constant(expr)?.cast_to(&DataType::Int64)) {
        None => Ok(1),
        Some(Ok(ScalarValue::Int64(Some(value)))) => Ok(value),
        _ => unsupported(format!("{name} with a count that is not a constant integer"), name),
    }
}

/// The number of the tile, among so many `tiles`, that a `row` of so many `rows` is in. The first tiles are longer.
fn tile(row: Expr, rows: Expr, tiles: i64) -> Result<Expr> {
    let before = row - lit(1i64);
    let short = rows.clone() / lit(tiles);
    let long = short.clone() + lit(1i64);
    let longer = rows % lit(tiles);
    let in_longer = longer.clone() * long.clone();
    let later = (before.clone() - in_longer.clone()) / short + longer;
    Ok(when(before.clone().lt(in_longer), before / long).otherwise(later)? + lit(1i64))
}

/// Whether a call cannot be kept up to date while rows enter and leave its frame.
fn needs_all_values(call: &Call) -> bool {
    call.params.distinct || ["median", "quantile_cont", "approx_distinct", "string_agg"].contains(&call.fun.name())
}

/// The least of all later rows is found from the other end, where no candidate ever leaves the frame.
fn is_reversed(call: &Call) -> bool {
    let WindowFunctionParams { order_by, window_frame: frame, .. } = &call.params;
    let is_suffix = !frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
    is_suffix && !order_by.is_empty() && ["min", "max"].contains(&call.fun.name())
}

fn reversed(call: &Call) -> Call {
    let mut call = call.clone();
    call.params.order_by = call.params.order_by.iter().map(|key| key.reverse()).collect();
    call.params.window_frame = call.params.window_frame.reverse();
    call
}

impl Lowering {
    pub(super) fn window(&mut self, input: &Lowered, plan: &logical::Window) -> Result<Lowered> {
        let call = |expr: &Expr| match expr.clone().unalias_nested().data {
            Expr::WindowFunction(call) => Ok(*call),
            other => unsupported(format!("the window function {other}"), "over"),
        };
        let calls = plan.window_expr.iter().map(call).collect::<Result<Vec<_>>>()?;
        let mut rows = input.clone();
        let mut values: HashMap<&Call, Expr> = HashMap::new();
        let (grouped, mut framed): (Vec<&Call>, Vec<&Call>) = calls.iter().partition(|call| needs_all_values(call));
        // A reversed window leaves ties in reverse order, so those that must agree with it come first.
        framed.sort_by_key(|call| is_reversed(call));
        let is_alike = |a: &&Call, b: &&Call| {
            (&a.params.partition_by, &a.params.order_by) == (&b.params.partition_by, &b.params.order_by)
                && is_reversed(a) == is_reversed(b)
        };
        for calls in framed.chunk_by(is_alike) {
            let reverses_ties = is_reversed(calls[0]);
            let run =
                Vec::from_iter(calls.iter().map(|&call| if reverses_ties { reversed(call) } else { call.clone() }));
            let partition = self.columns(&mut rows, &run[0].params.partition_by)?;
            let order = self.sort_keys(&mut rows, &run[0].params.order_by)?;
            let planned = run.iter().map(|call| self.functions(&mut rows, call)).collect::<Result<Vec<_>>>()?;
            let (functions, types) = planned.iter().flat_map(|(functions, _)| functions.clone()).unzip();
            let relation = rows.relation.window(Window { partition, order, functions, top: None, reverses_ties })?;
            let mut columns = self.widen(&mut rows, relation, types)?.into_iter();
            for (call, (functions, finish)) in calls.iter().zip(planned) {
                let own = Vec::from_iter(columns.by_ref().take(functions.len()).map(|column| rows.column(column)));
                values.insert(call, finish(&own)?);
            }
        }
        for call in grouped {
            values.insert(call, self.of_partition(input, &mut rows, call)?);
        }
        let own = (0..input.width()).map(|column| input.column(column));
        self.project(&rows, &Vec::from_iter(own.chain(calls.iter().map(|call| values[call].clone()))), &plan.schema)
    }

    /// Groups the `input` by a call's partitions, and joins that to the `rows`. Returns the call's value.
    fn of_partition(&mut self, input: &Lowered, rows: &mut Lowered, call: &Call) -> Result<Expr> {
        let WindowFunctionParams { args, partition_by, order_by, window_frame: frame, filter, distinct, .. } =
            call.params.clone();
        let is_whole = frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded();
        let (WindowFunctionDefinition::AggregateUDF(function), true) = (&call.fun, is_whole && order_by.is_empty())
        else {
            let name = call.fun.name();
            return unsupported(format!("this form of {name} over a window with an order or a frame"), name);
        };
        let aggregate = AggregateFunction::new_udf(function.clone(), args, distinct, filter, Vec::new(), None);
        let (groups, mut exprs) = self.groups(input, &partition_by, &[aggregate])?;
        let value = exprs.pop().expect("the value is last");
        let keys = partition_by.into_iter().zip(exprs).map(|sides| Key { sides: sides.into(), nulls_match: true });
        let count = rows.estimate.rows;
        *rows =
            self.pair([rows, &groups], &Condition { keys: keys.collect(), test: None }, Output::Rows(JoinKind::Inner))?;
        rows.estimate.rows = count;
        Ok(value)
    }

    fn functions(&mut self, rows: &mut Lowered, call: &Call) -> Result<(Functions, Finish)> {
        let (name, params) = (call.fun.name(), &call.params);
        let result = Expr::from(call.clone()).get_type(&rows.schema)?;
        let skips_nulls = params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let function = match name {
            "row_number" => WindowFunction::RowNumber,
            "rank" => WindowFunction::Rank,
            "dense_rank" => WindowFunction::DenseRank,
            "percent_rank" => {
                let share = |it: &[Expr]| {
                    let [before, others] = [0, 1].map(|number| double(it[number].clone()) - lit(1.0));
                    Ok(when(others.clone().gt(lit(0.0)), before / others).otherwise(lit(0.0))?)
                };
                return Ok((vec![(WindowFunction::Rank, DataType::Int64), count(Frame::WHOLE)], Box::new(share)));
            }
            "cume_dist" => {
                let share = |it: &[Expr]| Ok(double(it[0].clone()) / double(it[1].clone()));
                return Ok((vec![count(UP_TO_PEERS), count(Frame::WHOLE)], Box::new(share)));
            }
            "ntile" => {
                let tiles @ 1.. = integer(name, params.args.first())? else {
                    return unsupported("ntile without tiles", name);
                };
                let tile = move |it: &[Expr]| Ok(cast(tile(it[0].clone(), it[1].clone(), tiles)?, result));
                return Ok((vec![(WindowFunction::RowNumber, DataType::Int64), count(Frame::WHOLE)], Box::new(tile)));
            }
            "lag" | "lead" => return self.neighbour(rows, call, result),
            "first_value" | "last_value" | "nth_value" => {
                let nth @ 1..=LAST_NTH = integer(name, params.args.get(1))? else {
                    return unsupported(format!("nth_value outside 1 to {LAST_NTH}"), name);
                };
                let column = self.column(rows, params.args[0].clone())?;
                let nth = (name != "last_value").then_some(nth as u32);
                WindowFunction::Value { column, nth, skips_nulls, frame: self.frame(rows, params)? }
            }
            "array_agg" if params.filter.is_none() && !skips_nulls => {
                WindowFunction::List(self.column(rows, params.args[0].clone())?, self.frame(rows, params)?)
            }
            _ => match folded(name, &params.args, params.filter.as_deref())? {
                None | Some((Aggregate::Quantile(_) | Aggregate::CountDistinct, _)) => {
                    return unsupported(format!("{name} as a window function"), name);
                }
                Some((aggregate, value)) => {
                    check_order(aggregate, &result)?;
                    let skips_nan = matches!(aggregate, Aggregate::Min | Aggregate::Max) && result.is_floating();
                    let without_nan = |value: Expr| when(!isnan(value.clone()), value).end();
                    let value = if skips_nan { value.map(without_nan).transpose()? } else { value };
                    let column = value.map(|value| self.column(rows, value)).transpose()?;
                    WindowFunction::Aggregate(aggregate, column, self.frame(rows, params)?)
                }
            },
        };
        Ok((vec![(function, result)], Box::new(|values| Ok(values[0].clone()))))
    }

    /// `lag` and `lead` are the value of a frame of one row, or their default if that frame is empty.
    fn neighbour(&mut self, rows: &mut Lowered, call: &Call, result: DataType) -> Result<(Functions, Finish)> {
        let (name, args) = (call.fun.name(), &call.params.args);
        let offset = integer(name, args.get(1))?.saturating_mul(if name == "lag" { -1 } else { 1 });
        let column = self.column(rows, args[0].clone().cast_to(&result, &rows.schema)?)?;
        let skips_nulls = call.params.null_treatment == Some(NullTreatment::IgnoreNulls);
        let (frame, nth) = match offset {
            _ if !skips_nulls || offset == 0 => (Frame { start: Bound::Rows(offset), end: Bound::Rows(offset) }, None),
            -1 => (Frame { start: Bound::Unbounded, end: Bound::Rows(-1) }, None),
            1..=LAST_NTH => (Frame { start: Bound::Rows(1), end: Bound::Unbounded }, Some(offset as u32)),
            _ => return unsupported(format!("{name} that ignores nulls and goes so far"), name),
        };
        let mut functions = vec![(WindowFunction::Value { column, nth, skips_nulls, frame }, result.clone())];
        let Some(default) = args.get(2) else { return Ok((functions, Box::new(|values| Ok(values[0].clone())))) };
        let default = default.clone().cast_to(&result, &rows.schema)?;
        functions.push(count(frame));
        let finish = move |it: &[Expr]| {
            let is_missing = if skips_nulls { it[0].clone().is_null() } else { it[1].clone().eq(lit(0i64)) };
            Ok(when(is_missing, default).otherwise(it[0].clone())?)
        };
        Ok((functions, Box::new(finish)))
    }

    fn frame(&mut self, rows: &mut Lowered, params: &WindowFunctionParams) -> Result<Frame> {
        let frame = &params.window_frame;
        Ok(Frame {
            start: self.bound(rows, params, &frame.start_bound)?,
            end: self.bound(rows, params, &frame.end_bound)?,
        })
    }

    fn bound(&mut self, rows: &mut Lowered, params: &WindowFunctionParams, bound: &WindowFrameBound) -> Result<Bound> {
        let units = params.window_frame.units;
        let (offset, is_before) = match bound {
            _ if bound.is_unbounded() => return Ok(Bound::Unbounded),
            WindowFrameBound::CurrentRow if units == WindowFrameUnits::Rows => return Ok(Bound::Rows(0)),
            WindowFrameBound::CurrentRow => return Ok(Bound::Peers),
            WindowFrameBound::Preceding(offset) => (offset, true),
            WindowFrameBound::Following(offset) => (offset, false),
        };
        match (units, &params.order_by[..]) {
            (WindowFrameUnits::Rows, _) => {
                let count = integer("a frame", Some(&lit(offset.clone())))?;
                Ok(Bound::Rows(if is_before { -count } else { count }))
            }
            (WindowFrameUnits::Range, [key]) => {
                let operator = if is_before == key.asc { Operator::Minus } else { Operator::Plus };
                // Integers of any width order alike, and a wide one does not overflow.
                let value = match key.expr.get_type(&rows.schema)? {
                    own if own.is_integer() => {
                        let wide = |expr| cast(expr, DataType::Decimal128(20, 0));
                        binary_expr(wide(key.expr.clone()), operator, wide(lit(offset.clone())))
                    }
                    DataType::Interval(_) => return unsupported("a RANGE frame over intervals", "range"),
                    _ => binary_expr(key.expr.clone(), operator, lit(offset.clone())),
                };
                Ok(Bound::Value(self.column(rows, value)?))
            }
            _ => unsupported("a GROUPS frame", "groups"),
        }
    }
}
