//! Functions that give their first argument, and that only our own rewrites call.

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Int64Type};
use datafusion_common::{Result, ScalarValue, exec_err};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

pub const SEVERAL_ROWS: &str = "a subquery that stands for one value gave more than one row";

#[derive(Debug, PartialEq, Eq, Hash)]
struct Guard(Signature);

fn guarded(args: Vec<Expr>) -> Expr {
    ScalarUDF::from(Guard(Signature::variadic_any(Volatility::Immutable))).call(args)
}

/// The same value, which the optimiser does not take for a constant.
pub fn opaque(value: Expr) -> Expr {
    guarded(vec![value])
}

/// The `value` of a subquery, which fails if that has more than one of `rows`.
pub fn only(value: Expr, rows: Expr) -> Expr {
    guarded(vec![value, rows])
}

impl ScalarUDFImpl for Guard {
    fn name(&self) -> &str {
        "value"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn should_evaluate_const(&self, _: &[&ScalarValue]) -> bool {
        false
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if let Some(rows) = call.args.get(1)
            && rows.to_array(call.number_rows)?.as_primitive::<Int64Type>().iter().flatten().any(|rows| rows > 1)
        {
            return exec_err!("{SEVERAL_ROWS}");
        }
        Ok(call.args.remove(0))
    }
}
