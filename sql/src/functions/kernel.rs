//! A scalar function of our own, made from a function of arrays.

use std::hash::{Hash, Hasher};

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility};

type Compute = fn(&[ArrayRef]) -> Result<ArrayRef>;

#[derive(Debug)]
struct Kernel {
    name: &'static str,
    returns: DataType,
    compute: Compute,
    signature: Signature,
}

/// A function that takes its arguments as they are. No two have the same `name`.
pub fn function(name: &'static str, returns: DataType, compute: Compute) -> ScalarUDF {
    Kernel { name, returns, compute, signature: Signature::variadic_any(Volatility::Immutable) }.into()
}

/// A call of such a [`function`].
pub fn call<const N: usize>(name: &'static str, args: [Expr; N], returns: DataType, compute: Compute) -> Expr {
    function(name, returns, compute).call(args.into())
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        result_of(&call, (self.compute)(&ColumnarValue::values_to_arrays(&call.args)?)?)
    }
}

/// A function of constants gives a constant.
pub(super) fn result_of(call: &ScalarFunctionArgs, values: ArrayRef) -> Result<ColumnarValue> {
    if call.args.iter().all(|value| matches!(value, ColumnarValue::Scalar(_))) {
        return Ok(ColumnarValue::Scalar(ScalarValue::try_from_array(&values, 0)?));
    }
    Ok(ColumnarValue::Array(values))
}
