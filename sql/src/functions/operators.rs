//! Operators and window functions whose types differ from DataFusion's.

use arrow::datatypes::DataType;
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawFieldAccessExpr, RawWindowExpr};
use datafusion_expr::{Expr, ExprSchemable, GetFieldAccess, cast, lit, when};
use datafusion_functions::expr_fn::character_length;
use datafusion_sql::sqlparser::ast::BinaryOperator;

#[derive(Debug)]
pub struct Operators;

impl ExprPlanner for Operators {
    /// `/` keeps the fraction, and `//` drops that of integers.
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        if ![BinaryOperator::Divide, BinaryOperator::DuckIntegerDivide].contains(&raw.op) {
            return Ok(PlannerResult::Original(raw));
        }
        let types = [raw.left.get_type(schema)?, raw.right.get_type(schema)?];
        let are_all = |is: fn(&DataType) -> bool| types.iter().all(|own| is(own) || own.is_null());
        let is_whole = |own: &DataType| own.is_integer() || matches!(own, DataType::Decimal128(_, 0));
        let RawBinaryExpr { op, left, right } = raw;
        Ok(PlannerResult::Planned(match op {
            BinaryOperator::DuckIntegerDivide if are_all(DataType::is_integer) => left / right,
            BinaryOperator::DuckIntegerDivide if are_all(is_whole) => {
                let [left, right] = [left, right].map(|side| cast(side, DataType::Int64));
                left / right
            }
            _ if are_all(DataType::is_numeric) => cast(left, DataType::Float64) / cast(right, DataType::Float64),
            _ => left / right,
        }))
    }

    /// A negative start counts from the end.
    fn plan_substring(&self, mut args: Vec<Expr>) -> Result<PlannerResult<Vec<Expr>>> {
        if let [text, start, ..] = &mut args[..]
            && !matches!(start, Expr::Literal(ScalarValue::Int64(Some(0..)), _))
        {
            let from_end = character_length(text.clone()) + lit(1i64) + start.clone();
            *start = when(start.clone().lt(lit(0i64)), from_end).otherwise(start.clone())?;
        }
        Ok(PlannerResult::Original(args))
    }

    /// A map's key may be text of any kind.
    fn plan_field_access(
        &self,
        mut raw: RawFieldAccessExpr,
        schema: &DFSchema,
    ) -> Result<PlannerResult<RawFieldAccessExpr>> {
        if let GetFieldAccess::NamedStructField { name } = &mut raw.field_access
            && let DataType::Map(entries, _) = raw.expr.get_type(schema)?
            && let DataType::Struct(pair) = entries.data_type()
        {
            *name = name.cast_to(pair[0].data_type())?;
        }
        Ok(PlannerResult::Original(raw))
    }

    /// Ranks are signed, so that the difference of two may be negative.
    fn plan_window(&self, raw: RawWindowExpr) -> Result<PlannerResult<RawWindowExpr>> {
        if !["row_number", "rank", "dense_rank", "ntile"].contains(&raw.func_def.name()) {
            return Ok(PlannerResult::Original(raw));
        }
        let RawWindowExpr { func_def, args, partition_by, order_by, window_frame, filter, null_treatment, distinct } =
            raw;
        let params =
            WindowFunctionParams { args, partition_by, order_by, window_frame, filter, null_treatment, distinct };
        Ok(PlannerResult::Planned(cast(Expr::from(WindowFunction { fun: func_def, params }), DataType::Int64)))
    }
}
