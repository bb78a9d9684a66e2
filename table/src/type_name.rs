//! The names of types that users see.

use arrow_schema::DataType;

/// A type as a query would write it.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 | Utf8View => "text".into(),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => "binary".into(),
        Int8 => "tinyint".into(),
        Int16 => "smallint".into(),
        Int32 => "integer".into(),
        Int64 => "bigint".into(),
        UInt8 | UInt16 | UInt32 | UInt64 => {
            let signed = [Int8, Int16, Int32, Int64];
            format!("{} unsigned", type_name(&signed[data_type.primitive_width().unwrap_or(8).ilog2() as usize]))
        }
        Float16 | Float32 => "real".into(),
        Float64 => "double".into(),
        Decimal32(precision, scale)
        | Decimal64(precision, scale)
        | Decimal128(precision, scale)
        | Decimal256(precision, scale) => format!("decimal({precision},{scale})"),
        Date32 | Date64 => "date".into(),
        Time32(_) | Time64(_) => "time".into(),
        Timestamp(_, None) => "timestamp".into(),
        Timestamp(_, Some(_)) => "timestamp with time zone".into(),
        Interval(_) | Duration(_) => "interval".into(),
        List(item) | LargeList(item) | FixedSizeList(item, _) => format!("{}[]", type_name(item.data_type())),
        Struct(fields) => {
            let members = fields.iter().map(|field| format!("{} {}", field.name(), type_name(field.data_type())));
            format!("struct({})", Vec::from_iter(members).join(", "))
        }
        Dictionary(_, values) => type_name(values),
        Map(..) => "map".into(),
        other => other.to_string().to_lowercase(),
    }
}
