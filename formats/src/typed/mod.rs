//! Rows to users' own types and back, through serde.

mod cells;
mod schema;

use std::marker::PhantomData;
use std::sync::Arc;

use brimful_memory::{Error, Result};
use serde::Serialize;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_json::value::RawValue;

use self::cells::{Binding, Fields, Unusual};
pub use self::schema::{RecordBatcher, RecordSchema};
use crate::{Cell, Column, Columns, Format, JsonParser, Row, RowBuilder, RowWriter, is_missing_word, json};

/// What a type asks a deserializer for.
enum Shape {
    Struct(&'static [&'static str]),
    Tuple(usize),
    Other,
}

impl Shape {
    fn of<T: DeserializeOwned>() -> Self {
        let mut shape = Self::Other;
        _ = T::deserialize(&mut shape);
        shape
    }
}

impl<'de> Deserializer<'de> for &mut Shape {
    type Error = de::value::Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
        Err(de::Error::custom("only the shape is wanted"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Self::Error> {
        *self = Shape::Struct(fields);
        self.deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Self::Error> {
        *self = Shape::Tuple(len);
        self.deserialize_any(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple_struct map enum identifier ignored_any
    }
}

fn rejects_unknown_fields<T: DeserializeOwned>() -> bool {
    let unknown = de::value::MapDeserializer::<_, de::value::Error>::new([("\0", ())].into_iter());
    T::deserialize(unknown).is_err_and(|error| error.to_string().starts_with("unknown field"))
}

/// Reads rows as `T`. A struct's fields find their columns by name, in any case; a tuple's, by position.
pub struct RecordReader<T> {
    names: Arc<csv::StringRecord>,
    nulls: Arc<[String]>,
    /// The column of each field, unless `T` is no struct or tuple, or must see the other columns too.
    bindings: Option<Arc<[Binding]>>,
    is_in_order: bool,
    /// Typed cells go through JSON, and text cells through the `csv` crate, which parses them.
    as_json: Option<Arc<RowWriter>>,
    by_position: bool,
    cells: Vec<usize>,
    text: csv::ByteRecord,
    json: Vec<u8>,
    record: PhantomData<fn() -> T>,
}

impl<T> Clone for RecordReader<T> {
    fn clone(&self) -> Self {
        let (names, nulls, as_json) = (self.names.clone(), self.nulls.clone(), self.as_json.clone());
        let (cells, text, json, record) = Default::default();
        Self {
            names,
            nulls,
            bindings: self.bindings.clone(),
            is_in_order: self.is_in_order,
            as_json,
            by_position: self.by_position,
            cells,
            text,
            json,
            record,
        }
    }
}

impl<T: DeserializeOwned> RecordReader<T> {
    /// A reader for rows with these columns. Empty cells and `nulls` read as `None`.
    pub fn new(columns: &Columns, nulls: &[String]) -> Self {
        let (mut named, shape) = (columns.to_vec(), Shape::of::<T>());
        if let Shape::Struct(fields) = shape {
            for field in fields {
                let spaced = || columns.named(&field.replace('_', " "));
                if let [only] = Some(columns.named(field)).filter(|found| !found.is_empty()).unwrap_or_else(spaced)[..]
                    && !fields.contains(&&*columns[only].name)
                {
                    named[only].name = (*field).into();
                }
            }
        }
        let bind = |column: usize, field| Binding { field, column, is_text: columns[column].is_text };
        let mut is_in_order = false;
        let bindings = match shape {
            Shape::Struct(fields) => {
                let field = |column: usize| Some(bind(column, fields.iter().find(|it| **it == named[column].name)?));
                let mut bindings = Vec::from_iter((0..named.len()).filter_map(field));
                bindings.sort_by_key(|binding| fields.iter().position(|field| *field == binding.field));
                is_in_order = bindings.iter().map(|it| it.field).eq(fields.iter().copied())
                    && bindings.iter().all(|it| it.is_text);
                (bindings.len() == named.len() || !rejects_unknown_fields::<T>()).then(|| bindings.into())
            }
            Shape::Tuple(len) => (len == named.len()).then(|| (0..len).map(|column| bind(column, "")).collect()),
            Shape::Other => None,
        };
        let is_text = columns.iter().all(|column| column.is_text);
        let as_json = (!is_text).then(|| Arc::new(RowWriter::new(&named, Format::Jsonl.into())));
        let names = Arc::new(named.iter().map(|column| &column.name).collect());
        let (cells, text, json, record) = Default::default();
        let by_position = matches!(shape, Shape::Tuple(_));
        Self { names, nulls: nulls.into(), bindings, is_in_order, as_json, by_position, cells, text, json, record }
    }

    /// The columns that `T` has a use for.
    pub fn needed(&self) -> Vec<usize> {
        let shape = Shape::of::<T>();
        let is_needed =
            |&i: &usize| if let Shape::Struct(fields) = shape { fields.contains(&&self.names[i]) } else { true };
        (0..self.names.len()).filter(is_needed).collect()
    }

    /// Reads one row.
    #[inline]
    pub fn read(&mut self, row: &Row) -> Result<T> {
        self.read_usual(row).or_else(|Unusual| self.read_unusual(row))
    }

    /// Lends the record of one row, which saves moving it.
    #[inline(always)]
    pub fn lend(&mut self, row: &Row, visit: impl FnOnce(&T) -> Result<()>) -> Result<()> {
        match &self.read_usual(row) {
            Ok(record) => visit(record),
            Err(Unusual) => visit(&self.read_unusual(row)?),
        }
    }

    #[inline(always)]
    fn read_usual(&self, row: &Row) -> Result<T, Unusual> {
        let bindings = self.bindings.as_deref().ok_or(Unusual)?;
        T::deserialize(Fields { row, bindings, nulls: &self.nulls, is_in_order: self.is_in_order })
    }

    fn takes<'a>(&mut self, cells: impl IntoIterator<Item = &'a str>) -> bool {
        let mut row = RowBuilder::default();
        cells.into_iter().for_each(|cell| row.push(Cell::text(cell)));
        self.as_json.is_none() && self.read(row.finish()).is_ok()
    }

    /// Whether the header of a text file is its first row of data: `T` is a tuple that takes it, and not just any text.
    pub fn takes_header(&mut self) -> bool {
        let names = self.names.clone();
        self.by_position && self.takes(&*names) && !self.takes(names.iter().map(|_| "a name"))
    }

    /// Whether every field of `T` may be missing, so that a row of empty cells is a record like any other.
    pub fn is_all_optional() -> bool {
        RecordSchema::of::<T>().is_some_and(|schema| schema.is_all_optional())
    }

    /// Reads a field that takes several cells or any type, a word for a missing number, and a row that is wrong.
    #[cold]
    fn read_unusual(&mut self, row: &Row) -> Result<T> {
        let Some(writer) = &self.as_json else { return self.read_text(row) };
        self.json.clear();
        if self.by_position {
            for (i, cell) in row.cells().enumerate() {
                self.json.push(if i == 0 { b'[' } else { b',' });
                json::write_value(cell, &mut self.json)?;
            }
            self.json.push(b']');
        } else {
            writer.write(row, &mut self.json)?;
        }
        serde_json::from_slice(&self.json).map_err(|error| Error::data(json::reason(&error)))
    }

    /// `NA` is text to a string and missing to a number. Only a failure tells which a field is, so the row is then
    /// read again with that cell emptied.
    fn read_text(&mut self, row: &Row) -> Result<T> {
        self.cells.clear();
        loop {
            self.text.clear();
            for (i, cell) in row.cells().enumerate() {
                let missing = self.cells.contains(&i) || crate::is_listed(&self.nulls, cell.text);
                self.text.push_field(if missing { b"" } else { cell.text });
            }
            let error = match self.text.deserialize(Some(self.names.as_byte_record())).map_err(csv::Error::into_kind) {
                Ok(record) => return Ok(record),
                Err(csv::ErrorKind::Deserialize { err, .. }) => err,
                Err(other) => return Err(Error::data(format!("{other:?}"))),
            };
            let Some(i) = error.field().map(|i| i as usize).filter(|&i| i < row.len()) else {
                return Err(Error::data(format!(
                    "{}; the columns are {:?}",
                    error.kind(),
                    Vec::from_iter(&*self.names)
                )));
            };
            if !is_missing_word(&self.text[i]) {
                let name = &self.names[i];
                let cell = format!("{:.40}", row.get(i).unwrap_or_default());
                let remedy = if self.text[i].is_empty() { "; make the field an Option" } else { "" };
                return Err(Error::data(format!("column {name:?} holds {cell:?}: {}{remedy}", error.kind())));
            }
            self.cells.push(i);
        }
    }
}

/// Makes rows of `T`: a column for each field of a struct or a tuple, and else one named `value`.
#[derive(Clone)]
pub struct RecordWriter {
    columns: Arc<Columns>,
    fields: Option<JsonParser>,
    is_tuple: bool,
    builder: RowBuilder,
    json: Vec<u8>,
}

impl RecordWriter {
    /// A writer for `T`.
    pub fn new<T: DeserializeOwned>() -> Self {
        let shape = Shape::of::<T>();
        let columns: Columns = match shape {
            Shape::Struct(fields) => fields.iter().copied().map(Column::typed).collect(),
            Shape::Tuple(len) => (1..=len).map(|position| Column::typed(position.to_string())).collect(),
            Shape::Other => [Column::typed("value")].into_iter().collect(),
        };
        let fields = matches!(shape, Shape::Struct(_)).then(|| JsonParser::new(&columns));
        let is_tuple = matches!(shape, Shape::Tuple(_));
        Self { columns: columns.into(), fields, is_tuple, builder: RowBuilder::default(), json: Vec::new() }
    }

    /// The columns of the rows.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// The row for a record.
    pub fn row<T: Serialize>(&mut self, record: &T) -> Result<&Row> {
        let failed = |error: serde_json::Error| Error::data(json::reason(&error));
        self.json.clear();
        serde_json::to_writer(&mut self.json, record).map_err(failed)?;
        if let Some(fields) = &mut self.fields {
            let mut unknown = None;
            json::json_keys(&self.json, |key| {
                unknown = unknown
                    .take()
                    .or_else(|| self.columns.iter().all(|column| column.name != key).then(|| key.to_owned()));
            })?;
            if let Some(key) = unknown {
                return Err(Error::data(format!(
                    "the field {key:?} is serialized but not deserialized, so it has no column"
                )));
            }
            return fields.parse(&self.json)?.ok_or_else(|| Error::data("a record is serialized as nothing"));
        }
        let values: Vec<&RawValue> = match self.is_tuple {
            true => serde_json::from_slice(&self.json).map_err(failed)?,
            false => vec![serde_json::from_slice(&self.json).map_err(failed)?],
        };
        values.iter().try_for_each(|value| json::push_value(&mut self.builder, value.get()))?;
        Ok(self.builder.finish())
    }
}
