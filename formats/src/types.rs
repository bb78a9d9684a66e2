//! The types of values: the few that batches use, and the narrowest that holds two others.

use std::fmt;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int64Array, new_null_array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::extension::{EXTENSION_TYPE_METADATA_KEY, EXTENSION_TYPE_NAME_KEY};
use arrow_schema::{DataType, Field, FieldRef, TimeUnit};
use brimful_memory::Result;

use crate::{Numbers, arrow_error};

pub(crate) const JSON: &str = "arrow.json";
pub(crate) const UUID: &str = "arrow.uuid";
/// Parquet's twelve bytes of months, days and milliseconds, for which Arrow's reader has no type.
pub(crate) const INTERVAL: &str = "parquet.interval";
/// Marks doubles that were computed, which are spelt without a fraction where they have none.
pub(crate) const COMPUTED: &str = "brimful.computed";
const UTC: &str = "+00:00";

/// The type of a column's values in a [`Batch`](crate::Batch).
///
/// Strings are views, so that a repeated value is not copied for each row. Those of a column itself, as against those
/// inside a list, are in a binary array, so that they are checked only once.
#[derive(Clone, Debug, PartialEq)]
pub struct ValueType(FieldRef);

/// What values of a type are, as far as comparing and adding go.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Class {
    /// True and false.
    Boolean,
    /// Integers and decimals, with this many decimals.
    Exact(i8),
    /// Floating-point numbers.
    Float,
    /// Dates and timestamps, in units of this many nanoseconds.
    Instant(i64),
    /// Times of day, in units of this many nanoseconds.
    Time(i64),
    /// Months, days and milliseconds.
    Interval,
    /// Strings.
    Text,
    /// Bytes.
    Binary,
    /// Strings that hold JSON.
    Json,
    /// All else, such as lists.
    Other,
}

/// A column's type, with what a file needs to give it back as it came.
#[derive(Debug, PartialEq)]
pub(crate) struct StoredType {
    pub value_type: ValueType,
    /// As Arrow programs see it, with its time zone or its dictionary.
    pub declared: Field,
    /// The leaves whose Parquet type says more than Arrow's does, as a geometry's does, by their numbers.
    #[cfg(feature = "parquet")]
    pub annotated: Vec<(usize, parquet::schema::types::TypePtr)>,
}

/// The same field with `change` made to each leaf.
pub(crate) fn map_leaves(field: &Field, change: &mut dyn FnMut(Field) -> Field) -> Field {
    let mut inner = |field: &FieldRef| Arc::new(map_leaves(field, change));
    let data_type = match field.data_type() {
        DataType::List(item)
        | DataType::LargeList(item)
        | DataType::FixedSizeList(item, _)
        | DataType::ListView(item)
        | DataType::LargeListView(item) => DataType::List(inner(item)),
        DataType::Map(entries, sorted) => DataType::Map(inner(entries), *sorted),
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(inner).collect()),
        _ => return change(field.clone()),
    };
    field.clone().with_data_type(data_type)
}

/// The type that batches use for a leaf.
pub(crate) fn in_flight(leaf: &DataType) -> DataType {
    use DataType::*;
    let stored = |unit: TimeUnit| unit.max(TimeUnit::Millisecond);
    match leaf {
        Utf8 | LargeUtf8 => Utf8View,
        Binary | LargeBinary => BinaryView,
        Dictionary(_, values) => in_flight(values),
        &Decimal32(precision, scale) | &Decimal128(precision @ ..=18, scale) => Decimal64(precision, scale),
        Timestamp(unit, zone) => Timestamp(stored(*unit), zone.as_ref().map(|_| UTC.into())),
        Time32(unit) => Time32(stored(*unit)),
        Date64 => Date32,
        Duration(_) => Int64,
        other => other.clone(),
    }
}

/// The type that other programs expect for a leaf of a batch.
fn usual(leaf: &DataType) -> DataType {
    match *leaf {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Decimal64(precision, scale) => DataType::Decimal128(precision, scale),
        DataType::Timestamp(unit, Some(_)) => DataType::Timestamp(unit, Some("UTC".into())),
        ref other => other.clone(),
    }
}

fn retyped(field: &Field, change: fn(&DataType) -> DataType) -> Field {
    map_leaves(field, &mut |leaf| {
        let data_type = change(leaf.data_type());
        leaf.with_data_type(data_type)
    })
}

impl StoredType {
    pub fn of(field: &Field) -> Self {
        let declared = field.clone().with_name("").with_nullable(true);
        Self {
            value_type: ValueType(retyped(&declared, in_flight).into()),
            declared,
            #[cfg(feature = "parquet")]
            annotated: Vec::new(),
        }
    }

    /// One whose values are as in `field`, and that Arrow programs see as `declared` or else in the usual way.
    pub fn held_as(field: &Field, declared: Option<&Field>) -> Self {
        let declared = Self::of(&declared.cloned().unwrap_or_else(|| retyped(field, usual))).declared;
        Self { declared, ..Self::of(field) }
    }

    /// Those of the leaves that are durations.
    pub fn duration_units(&self) -> Vec<TimeUnit> {
        let mut units = Vec::new();
        map_leaves(&self.declared, &mut |leaf| {
            if let DataType::Duration(unit) = leaf.data_type() {
                units.push(*unit);
            }
            leaf
        });
        units
    }

    pub fn common(&self, other: &Self) -> Option<Self> {
        let field = common_field(&self.value_type.0, &other.value_type.0)?;
        Some(Self {
            #[cfg(feature = "parquet")]
            annotated: if self.annotated == other.annotated { self.annotated.clone() } else { Vec::new() },
            ..Self::held_as(&field, Some(&self.declared).filter(|&own| *own == other.declared))
        })
    }
}

/// The digits before the point and after it.
fn digits(exact: &DataType) -> Option<(i16, i16)> {
    use DataType::*;
    match *exact {
        Decimal64(precision, scale) | Decimal128(precision, scale) | Decimal256(precision, scale) => {
            Some((i16::from(precision) - i16::from(scale), scale.into()))
        }
        UInt64 => Some((20, 0)),
        _ => exact
            .is_integer()
            .then(|| (exact.primitive_width().map_or(0, |width| [3, 5, 10, 19][width.ilog2() as usize]), 0)),
    }
}

fn common_number(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    if a.is_floating() || b.is_floating() {
        // A double would alter a long integer, a decimal, and the spelling of a shorter float.
        let fits = |kind: &DataType| *kind == Float64 || kind.is_integer() && kind.primitive_width() <= Some(4);
        return (fits(a) && fits(b)).then_some(Float64);
    }
    if a.is_integer() && b.is_integer() {
        let is_signed = a.is_signed_integer() || b.is_signed_integer();
        let width =
            |kind: &DataType| kind.primitive_width().unwrap_or(8) << u8::from(is_signed && kind.is_unsigned_integer());
        let integers = if is_signed { [Int8, Int16, Int32, Int64] } else { [UInt8, UInt16, UInt32, UInt64] };
        if let Some(integer) = integers.get(width(a).max(width(b)).ilog2() as usize) {
            return Some(integer.clone());
        }
    }
    let (a, b) = (digits(a)?, digits(b)?);
    let scale = a.1.max(b.1);
    match a.0.max(b.0) + scale {
        precision @ ..=38 => Some(in_flight(&Decimal128(precision as u8, scale as i8))),
        precision @ ..=76 => Some(Decimal256(precision as u8, scale as i8)),
        _ => None,
    }
}

fn common_field(a: &Field, b: &Field) -> Option<Field> {
    use DataType::*;
    let inner = |a: &FieldRef, b: &FieldRef| common_field(a, b).map(Arc::new);
    let data_type = match (a.data_type(), b.data_type()) {
        (Null, _) => return Some(b.clone().with_name(a.name()).with_nullable(true)),
        (_, Null) => return Some(a.clone().with_nullable(true)),
        _ if a.extension_type_name() != b.extension_type_name() => return None,
        (a, b) if a == b => a.clone(),
        (Utf8View, BinaryView) | (BinaryView, Utf8View) => BinaryView,
        // Nanoseconds span too few years for the dates of any other type.
        (Timestamp(a, _), Timestamp(b, _)) if a != b && *a.max(b) == TimeUnit::Nanosecond => return None,
        (Date32, Timestamp(TimeUnit::Nanosecond, _)) | (Timestamp(TimeUnit::Nanosecond, _), Date32) => return None,
        (Date32, moment @ Timestamp(..)) | (moment @ Timestamp(..), Date32) => moment.clone(),
        (Timestamp(a, zone), Timestamp(b, other_zone)) => Timestamp(*a.max(b), zone.clone().or(other_zone.clone())),
        (Time32(a) | Time64(a), Time32(b) | Time64(b)) => Time64(*a.max(b)),
        (List(a), List(b)) => List(inner(a, b)?),
        (Map(a, _), Map(b, _)) => Map(inner(a, b)?, false),
        (Struct(a), Struct(b)) if a.iter().map(|it| it.name()).eq(b.iter().map(|it| it.name())) => {
            Struct(a.iter().zip(b).map(|(a, b)| inner(a, b)).collect::<Option<_>>()?)
        }
        (a, b) => common_number(a, b)?,
    };
    Some(a.clone().with_data_type(data_type).with_nullable(a.is_nullable() || b.is_nullable()))
}

pub(crate) fn cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, to, &CastOptions { safe: false, ..Default::default() }).map_err(arrow_error)
}

/// The nanoseconds in the unit of a date or a timestamp.
fn instant_unit(data_type: &DataType) -> Option<i64> {
    match *data_type {
        DataType::Date32 => Some(86_400 * ValueType::nanoseconds(TimeUnit::Second)),
        DataType::Timestamp(unit, _) => Some(ValueType::nanoseconds(unit)),
        _ => None,
    }
}

impl ValueType {
    /// The nanoseconds in a unit.
    pub fn nanoseconds(unit: TimeUnit) -> i64 {
        match unit {
            TimeUnit::Second => 1_000_000_000,
            TimeUnit::Millisecond => 1_000_000,
            TimeUnit::Microsecond => 1000,
            TimeUnit::Nanosecond => 1,
        }
    }

    /// A field without a name.
    pub fn field(&self) -> &Field {
        &self.0
    }

    /// The type of its arrays.
    pub fn array_type(&self) -> &DataType {
        match self.0.data_type() {
            DataType::Utf8View => &DataType::BinaryView,
            other => other,
        }
    }

    /// What its values are.
    pub fn class(&self) -> Class {
        use DataType::*;
        match (self.0.data_type(), self.0.extension_type_name()) {
            (Utf8View, Some(JSON)) => Class::Json,
            (FixedSizeBinary(12), Some(INTERVAL)) => Class::Interval,
            (Utf8View, _) => Class::Text,
            (BinaryView, _) => Class::Binary,
            (Boolean, _) => Class::Boolean,
            (&Decimal64(_, scale @ 0..) | &Decimal128(_, scale @ 0..), _) => Class::Exact(scale),
            (kind, _) if let Some(unit) = instant_unit(kind) => Class::Instant(unit),
            (&Time32(unit) | &Time64(unit), _) => Class::Time(Self::nanoseconds(unit)),
            (kind, _) if kind.is_integer() => Class::Exact(0),
            (kind, _) if kind.is_floating() => Class::Float,
            _ => Class::Other,
        }
    }

    /// Whether its values are UUIDs.
    pub fn is_uuid(&self) -> bool {
        self.0.extension_type_name() == Some(UUID)
    }

    /// An array of nulls.
    pub fn nulls(&self, len: usize) -> ArrayRef {
        new_null_array(self.array_type(), len)
    }

    /// The first value of an array, `len` times.
    pub fn repeat(&self, array: &ArrayRef, len: usize) -> Result<ArrayRef> {
        arrow_select::take::take(array, &arrow_array::UInt32Array::from(vec![0; len]), None).map_err(arrow_error)
    }

    /// Gives this type to an array whose values it can hold.
    pub fn adopt(&self, array: &ArrayRef) -> Result<ArrayRef> {
        match (array.data_type(), self.array_type()) {
            (own, wanted) if own == wanted => Ok(array.clone()),
            // What is too far away for the finer unit stood for infinity, and still does.
            (own, wanted @ DataType::Timestamp(unit, _))
                if let Some(factor @ 1..) = instant_unit(own).map(|own| own / Self::nanoseconds(*unit))
                    && let Some(Numbers::Narrow(values)) = Numbers::of(array) =>
            {
                let finer = Int64Array::new(
                    values.iter().map(|value| value.saturating_mul(factor)).collect(),
                    array.nulls().cloned(),
                );
                cast(&finer, wanted)
            }
            (DataType::Utf8View, DataType::BinaryView) => Ok(Arc::new(array.as_string_view().clone().to_binary_view())),
            // These two steps share the bytes, and a direct cast would copy each value.
            (DataType::Utf8 | DataType::LargeUtf8, DataType::BinaryView) => {
                self.adopt(&cast(array, &DataType::Utf8View)?)
            }
            (DataType::Dictionary(..), DataType::BinaryView) => self.adopt(&cast(array, self.0.data_type())?),
            (_, wanted) => cast(array, wanted),
        }
    }
}

impl fmt::Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match (self.class(), self.0.data_type()) {
            (Class::Boolean, _) => "a boolean",
            (Class::Exact(0), _) => "an integer",
            (Class::Exact(_), _) | (_, DataType::Decimal256(..)) => "a decimal",
            (Class::Float, _) => "a floating-point number",
            (_, DataType::Date32) => "a date",
            (Class::Instant(_), _) => "a timestamp",
            (Class::Time(_), _) => "a time of day",
            (Class::Interval, _) => "an interval",
            (Class::Text, _) => "text",
            (Class::Json, _) => "JSON",
            (_, DataType::List(_)) => "a list",
            (_, DataType::Map(..)) => "a map",
            (_, DataType::Struct(_)) => "a struct",
            _ if self.is_uuid() => "a UUID",
            _ => "binary",
        })
    }
}

/// The same field, marked as one of Arrow's extension types.
pub(crate) fn with_extension(mut field: Field, name: &str) -> Field {
    field.metadata_mut().insert(EXTENSION_TYPE_NAME_KEY.to_owned(), name.to_owned());
    field.metadata_mut().insert(EXTENSION_TYPE_METADATA_KEY.to_owned(), String::new());
    field
}
