//! The Arrow types of a user's own type, and batches of its values.

use std::sync::Arc;

use arrow_schema::{DataType, FieldRef};
use brimful_memory::{Error, Result, Sizing, TaskMemory};
use brimful_operators::heap_bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_arrow::ArrayBuilder;
use serde_arrow::schema::{SchemaLike, TracingOptions};
use serde_arrow::utils::Item;

use super::Shape;
use crate::{Batch, Column, Columns};

/// A column for each field of a struct or a tuple, and else one named `value`.
#[derive(Clone)]
pub struct RecordSchema {
    fields: Arc<[FieldRef]>,
    columns: Arc<Columns>,
    is_one_value: bool,
}

/// Whether a type or any inside it is one that `is` holds for.
fn contains(data_type: &DataType, is: fn(&DataType) -> bool) -> bool {
    is(data_type)
        || match data_type {
            DataType::List(inner) | DataType::Map(inner, _) => contains(inner.data_type(), is),
            DataType::Struct(fields) => fields.iter().any(|field| contains(field.data_type(), is)),
            _ => false,
        }
}

fn failed(error: serde_arrow::Error) -> Error {
    Error::data(error.to_string())
}

impl RecordSchema {
    /// `None` if a field's type depends on its value, as that of an enum with data or of a `serde_json::Value` does.
    pub fn of<T: DeserializeOwned>() -> Option<Self> {
        let options = TracingOptions::default()
            .enums_without_data_as_strings(true)
            .map_as_struct(false)
            .sequence_as_large_list(false)
            .strings_as_large_utf8(false)
            .bytes_as_large_binary(false);
        let (fields, name): (_, fn(usize, &str) -> String) = match Shape::of::<T>() {
            Shape::Struct(_) => (Vec::<FieldRef>::from_type::<T>(options), |_, name| name.into()),
            Shape::Tuple(_) => (Vec::from_type::<T>(options), |position, _| (position + 1).to_string()),
            Shape::Other => (Vec::from_type::<Item<T>>(options), |_, _| "value".into()),
        };
        let is_unfit =
            |own: &DataType| matches!(own, DataType::Union(..)) || *own == DataType::Struct(Default::default());
        let fields =
            fields.ok().filter(|all| !all.is_empty() && !all.iter().any(|it| contains(it.data_type(), is_unfit)))?;
        let column =
            |(position, field): (usize, &FieldRef)| Column::of_field(field).renamed(name(position, field.name()));
        let columns = Arc::new(fields.iter().enumerate().map(column).collect());
        Some(Self { fields: fields.into(), columns, is_one_value: matches!(Shape::of::<T>(), Shape::Other) })
    }

    /// The columns.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    pub(super) fn is_all_optional(&self) -> bool {
        self.fields.iter().all(|field| field.is_nullable())
    }

    /// Whether such columns have the text that serde's JSON has. Bytes, a map and a tuple inside a field do not.
    pub fn spells_as_json(columns: &Columns) -> bool {
        let differs = |own: &DataType| match own {
            DataType::Struct(fields) => fields.first().is_some_and(|first| first.name() == "0"),
            other => matches!(other, DataType::Map(..) | DataType::Binary),
        };
        columns.iter().filter_map(Column::field).all(|field| !contains(field.data_type(), differs))
    }

    /// Makes batches of records.
    pub fn batcher(&self, sizing: &Sizing) -> Result<RecordBatcher<'_>> {
        let builder = ArrayBuilder::from_arrow(&self.fields).map_err(failed)?;
        Ok(RecordBatcher { schema: self, builder, len: 0, bytes: 0, most_bytes: sizing.batch() })
    }
}

/// Makes batches of records.
pub struct RecordBatcher<'a> {
    schema: &'a RecordSchema,
    builder: ArrayBuilder,
    len: usize,
    bytes: usize,
    most_bytes: usize,
}

impl RecordBatcher<'_> {
    /// Adds a record, and lends the batch if that fills it.
    pub fn push<T: Serialize>(
        &mut self,
        record: &T,
        memory: &TaskMemory,
        sink: &mut dyn FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        let bytes = heap_bytes(record);
        memory.allow_record(bytes)?;
        let pushed = if self.schema.is_one_value { self.builder.push(Item(record)) } else { self.builder.push(record) };
        pushed.map_err(failed)?;
        self.len += 1;
        self.bytes += bytes;
        if self.len == Batch::MOST_ROWS || self.bytes >= self.most_bytes { self.flush(sink) } else { Ok(()) }
    }

    /// Lends the records that are left, if there are any.
    pub fn flush(&mut self, sink: &mut dyn FnMut(&Batch) -> Result<()>) -> Result<()> {
        if self.len == 0 {
            return Ok(());
        }
        let types = self.schema.columns.iter().filter_map(Column::value_type);
        let arrays = self.builder.to_arrow().map_err(failed)?;
        let arrays = types.zip(&arrays).map(|(own, array)| own.adopt(array)).collect::<Result<_>>()?;
        self.bytes = 0;
        sink(&Batch::new(std::mem::take(&mut self.len), arrays))
    }
}
