//! Dates, times and intervals, where DataFusion's own rules would lose a part of a value or refuse it.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::compute::kernels::numeric;
use arrow::datatypes::{
    DataType, Decimal128Type, DurationMicrosecondType, Field, FieldRef, IntervalMonthDayNano, IntervalMonthDayNanoType,
    IntervalUnit, TimeUnit,
};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr, TypePlanner};
use datafusion_expr::{Expr, ExprSchemable, cast, lit};
use datafusion_sql::sqlparser::ast::{self, BinaryOperator, TimezoneInfo};

use super::{UNIFYING, kernel};
use crate::expression::constant;

const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
const DURATION: DataType = DataType::Duration(TimeUnit::Microsecond);
/// Nanoseconds would end in the year 2262.
const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
const MICROSECONDS_A_DAY: i64 = 86_400_000_000;

/// Whether it is an interval, or the difference of two times.
pub fn is_span(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Interval(_) | DataType::Duration(_))
}

/// A span of type `own` in months, days and a rest. The difference of two times has all its whole days as days.
pub fn as_interval(span: Expr, own: &DataType) -> Expr {
    if !matches!(own, DataType::Duration(_)) {
        return cast(span, INTERVAL);
    }
    kernel::call("in_days", [cast(span, DURATION)], INTERVAL, |args| {
        let split = |micros: i64| {
            IntervalMonthDayNano::new(0, (micros / MICROSECONDS_A_DAY) as i32, micros % MICROSECONDS_A_DAY * 1000)
        };
        Ok(Arc::new(args[0].as_primitive::<DurationMicrosecondType>().unary::<_, IntervalMonthDayNanoType>(split)))
    })
}

/// The nanoseconds of a span of type `own`, by which spans compare. A month has 30 days.
pub fn length(span: Expr, own: &DataType) -> Expr {
    kernel::call("span_length", [as_interval(span, own)], DataType::Decimal128(38, 0), |args| {
        let nanoseconds = |span: IntervalMonthDayNano| {
            let days = i128::from(span.months) * 30 + i128::from(span.days);
            days * i128::from(MICROSECONDS_A_DAY) * 1000 + i128::from(span.nanoseconds)
        };
        let lengths = args[0].as_primitive::<IntervalMonthDayNanoType>().unary::<_, Decimal128Type>(nanoseconds);
        Ok(Arc::new(lengths.with_precision_and_scale(38, 0)?))
    })
}

/// The type that text and dates get beside the first timestamp among `types`, or text beside a date.
pub fn common_time(types: &[DataType]) -> Option<DataType> {
    let timestamp = types.iter().find_map(|own| match own {
        DataType::Timestamp(unit, zone) => Some(DataType::Timestamp(TimeUnit::Microsecond.max(*unit), zone.clone())),
        _ => None,
    });
    timestamp.or(types.contains(&DataType::Date32).then_some(DataType::Date32))
}

fn scaled(span: Expr, own: &DataType, factor: Expr) -> Expr {
    let args = [as_interval(span, own), cast(factor, DataType::Float64)];
    kernel::call("scaled", args, INTERVAL, |args| Ok(numeric::mul(&args[0], &args[1])?))
}

/// A date as a timestamp, unless the `span` that moves it is a constant of whole days.
fn movable(date: Expr, span: &Expr) -> Expr {
    match constant(span) {
        Ok(ScalarValue::IntervalMonthDayNano(Some(span))) if span.nanoseconds == 0 => date,
        _ => cast(date, TIMESTAMP),
    }
}

#[derive(Debug)]
pub struct Times;

impl ExprPlanner for Times {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::{Divide, Minus, Multiply, Plus};
        if ![Plus, Minus, Multiply, Divide].contains(&raw.op) {
            return Ok(PlannerResult::Original(raw));
        }
        let (a, b) = (raw.left.get_type(schema)?, raw.right.get_type(schema)?);
        let RawBinaryExpr { op, left, right } = raw;
        let (left, right) = match op {
            Multiply if is_span(&a) && b.is_numeric() => return Ok(PlannerResult::Planned(scaled(left, &a, right))),
            Multiply if a.is_numeric() && is_span(&b) => return Ok(PlannerResult::Planned(scaled(right, &b, left))),
            Divide if is_span(&a) && b.is_numeric() => {
                return Ok(PlannerResult::Planned(scaled(left, &a, lit(1.0) / cast(right, DataType::Float64))));
            }
            Plus | Minus if a == DataType::Date32 && is_span(&b) => (movable(left, &right), right),
            Plus if is_span(&a) && b == DataType::Date32 => (left.clone(), movable(right, &left)),
            _ => (left, right),
        };
        Ok(PlannerResult::Original(RawBinaryExpr { op, left, right }))
    }

    fn plan_scalar(&self, mut raw: RawScalarExpr, schema: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        if UNIFYING.contains(&raw.func.name()) {
            let types = raw.args.iter().map(|arg| arg.get_type(schema)).collect::<Result<Vec<_>>>()?;
            let Some(time) = common_time(&types) else { return Ok(PlannerResult::Original(raw)) };
            for (arg, _) in raw.args.iter_mut().zip(&types).filter(|(_, own)| own.is_string()) {
                *arg = cast(std::mem::take(arg), time.clone());
            }
        }
        Ok(PlannerResult::Original(raw))
    }
}

impl TypePlanner for Times {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match written {
            ast::DataType::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            ast::DataType::Timestamp(None, _) | ast::DataType::Datetime(None) => TIMESTAMP,
            _ => return Ok(None),
        };
        Ok(Some(Field::new("", data_type, true).into()))
    }
}
