//! Arrays of numbers, dates and times, in three widths.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float16Type, Float32Type};
use arrow_array::{Array, ArrowNativeTypeOp};
use arrow_buffer::ScalarBuffer;
use arrow_schema::DataType;

/// The values of an array, widened so that an operator has three cases. Those of null rows are arbitrary.
pub enum Numbers {
    /// Booleans, integers, dates, times and short decimals, in their units.
    Narrow(ScalarBuffer<i64>),
    /// Long decimals in their units, and unsigned 64-bit integers.
    Wide(ScalarBuffer<i128>),
    /// Floating-point numbers.
    Float(ScalarBuffer<f64>),
}

fn native<T: ArrowNativeTypeOp>(array: &dyn Array) -> ScalarBuffer<T> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn narrow<T: ArrowNativeTypeOp + Into<i64>>(array: &dyn Array) -> Numbers {
    // A vector is filled several values at a time, and a buffer is not.
    Numbers::Narrow(Vec::from_iter(native::<T>(array).iter().map(|&value| value.into())).into())
}

impl Numbers {
    /// `None` if the array holds something else.
    pub fn of(array: &dyn Array) -> Option<Self> {
        use DataType::*;
        Some(match array.data_type() {
            Boolean => Self::Narrow(array.as_boolean().values().iter().map(i64::from).collect()),
            Int8 => narrow::<i8>(array),
            Int16 => narrow::<i16>(array),
            Int32 | Date32 | Time32(_) => narrow::<i32>(array),
            UInt8 => narrow::<u8>(array),
            UInt16 => narrow::<u16>(array),
            UInt32 => narrow::<u32>(array),
            Int64 | Decimal64(..) | Time64(_) | Timestamp(..) => Self::Narrow(native(array)),
            UInt64 => Self::Wide(native::<u64>(array).iter().map(|&value| value.into()).collect()),
            Decimal128(..) => Self::Wide(native(array)),
            Float16 => Self::Float(array.as_primitive::<Float16Type>().values().iter().map(|x| x.to_f64()).collect()),
            Float32 => Self::Float(array.as_primitive::<Float32Type>().values().iter().map(|&x| x.into()).collect()),
            Float64 => Self::Float(native(array)),
            _ => return None,
        })
    }
}
