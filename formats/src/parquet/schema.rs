//! Parquet's types to columns and back. What Arrow's types would lose goes round them.

use std::sync::Arc;

use arrow_schema::{DataType, Field, Schema, TimeUnit};
use parquet::arrow::{ArrowSchemaConverter, parquet_to_arrow_schema};
use parquet::basic::{ConvertedType, LogicalType, Type as PhysicalType};
use parquet::errors::Result;
use parquet::file::metadata::FileMetaData;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor, Type, TypePtr};

use crate::Column;
use crate::types::{INTERVAL, JSON, StoredType, in_flight, map_leaves, with_extension};

/// The same type, in which each leaf takes the annotation of the one that `model` gives for it, if any.
fn annotate(node: &TypePtr, model: &mut dyn FnMut(&TypePtr) -> Result<Option<TypePtr>>) -> Result<TypePtr> {
    let info = node.get_basic_info();
    let id = info.has_id().then(|| info.id());
    if node.is_group() {
        let fields = node.get_fields().iter().map(|field| annotate(field, model)).collect::<Result<_>>()?;
        let group = Type::group_type_builder(node.name())
            .with_converted_type(info.converted_type())
            .with_logical_type(info.logical_type_ref().cloned())
            .with_id(id)
            .with_fields(fields);
        let group = if info.has_repetition() { group.with_repetition(info.repetition()) } else { group };
        return group.build().map(Arc::new);
    }
    match model(node)?.as_deref() {
        Some(&Type::PrimitiveType { ref basic_info, physical_type, type_length, .. })
            if physical_type == node.get_physical_type() =>
        {
            let leaf = Type::primitive_type_builder(node.name(), physical_type)
                .with_repetition(info.repetition())
                .with_length(type_length)
                .with_converted_type(basic_info.converted_type())
                .with_logical_type(basic_info.logical_type_ref().cloned());
            leaf.with_id(id).build().map(Arc::new)
        }
        _ => Ok(node.clone()),
    }
}

/// The schema with plain bytes for intervals, if it has any. Arrow's reader would drop their months.
pub(super) fn without_intervals(schema: &SchemaDescriptor) -> Result<Option<SchemaDescriptor>> {
    if schema.columns().iter().all(|leaf| leaf.converted_type() != ConvertedType::INTERVAL) {
        return Ok(None);
    }
    let bytes = Arc::new(Type::primitive_type_builder("", PhysicalType::FIXED_LEN_BYTE_ARRAY).with_length(12).build()?);
    let is_interval = |leaf: &TypePtr| leaf.get_basic_info().converted_type() == ConvertedType::INTERVAL;
    let root = annotate(&schema.root_schema_ptr(), &mut |leaf| Ok(is_interval(leaf).then(|| bytes.clone())))?;
    Ok(Some(SchemaDescriptor::new(root)))
}

fn says_more_than_arrow(leaf: &ColumnDescriptor) -> bool {
    use LogicalType::{Geography, Geometry, Time};
    matches!(leaf.converted_type(), ConvertedType::INTERVAL | ConvertedType::ENUM | ConvertedType::BSON)
        || matches!(leaf.logical_type_ref(), Some(Geometry { .. } | Geography { .. } | Time { .. }))
}

/// The type to ask the reader for.
fn to_read(field: Field, leaf: &ColumnDescriptor) -> Field {
    let data_type = match (field.data_type(), leaf.physical_type()) {
        // In nanoseconds, Spark's timestamps after 2262 would wrap round.
        (_, PhysicalType::INT96) => DataType::Timestamp(TimeUnit::Microsecond, None),
        (_, _) if leaf.converted_type() == ConvertedType::ENUM => DataType::Utf8View,
        (decimal @ DataType::Decimal128(..), physical) if physical != PhysicalType::INT64 => decimal.clone(),
        (other, _) => in_flight(other),
    };
    field.with_data_type(data_type)
}

fn with_annotation(field: Field, leaf: &ColumnDescriptor) -> Field {
    match leaf.converted_type() {
        ConvertedType::INTERVAL => with_extension(field, INTERVAL),
        ConvertedType::JSON => with_extension(field, JSON),
        _ => field,
    }
}

/// A file's columns, and the schema to read it with. `original` is its schema before [`without_intervals`].
pub(super) fn columns(file: &FileMetaData, original: &SchemaDescriptor) -> Result<(Vec<Column>, Schema)> {
    let plain = parquet_to_arrow_schema(file.schema_descr(), None)?;
    let hinted =
        parquet_to_arrow_schema(file.schema_descr(), file.key_value_metadata()).unwrap_or_else(|_| plain.clone());
    let mut later = original.columns();
    let mut columns = Vec::new();
    let mut fields = Vec::new();
    for (plain, hinted) in plain.fields().iter().zip(hinted.fields()) {
        let mut leaves = Vec::new();
        let read = map_leaves(plain, &mut |field| match later.split_off_first() {
            Some(leaf) => {
                leaves.push(leaf);
                to_read(field, leaf)
            }
            None => field,
        });
        let mut unmarked = leaves.iter();
        let held = map_leaves(&read, &mut |field| {
            unmarked.next().into_iter().fold(field, |it, leaf| with_annotation(it, leaf))
        });
        let has_int96 = leaves.iter().any(|leaf| leaf.physical_type() == PhysicalType::INT96);
        let annotated = leaves.iter().enumerate().filter(|(_, leaf)| says_more_than_arrow(leaf));
        let stored = StoredType {
            annotated: annotated.map(|(number, leaf)| (number, leaf.self_type_ptr())).collect(),
            ..StoredType::held_as(&held, Some(&**hinted).filter(|_| !has_int96))
        };
        columns.push(Column { stored: Some(stored.into()), ..Column::typed(plain.name()) });
        fields.push(read);
    }
    Ok((columns, Schema::new(fields)))
}

/// The schema of a file with these columns. Every one may hold nulls, since a join or an aggregate can make them.
pub(super) fn to_parquet(columns: &[(&String, &StoredType)]) -> Result<SchemaDescriptor> {
    let fields = columns.iter().map(|(name, stored)| stored.value_type.field().clone().with_name(*name));
    let converted = ArrowSchemaConverter::new().convert(&Schema::new(Vec::from_iter(fields)))?;
    let roots = converted.root_schema().get_fields().iter().zip(columns).map(|(root, (_, stored))| {
        let mut numbers = 0..;
        annotate(root, &mut |_| {
            let number = numbers.next();
            Ok(stored.annotated.iter().find(|(own, _)| Some(*own) == number).map(|(_, leaf)| leaf.clone()))
        })
    });
    let root = Type::group_type_builder("schema").with_fields(roots.collect::<Result<_>>()?).build()?;
    Ok(SchemaDescriptor::new(root.into()))
}
