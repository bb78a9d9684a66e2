//! Rows to users' own types and back, through serde.

use std::marker::PhantomData;
use std::sync::Arc;

use brimful_memory::{Error, Result};
use serde::Serialize;
use serde::de::{self, DeserializeOwned, Deserializer, Visitor};
use serde_json::value::RawValue;

use crate::{Column, Columns, Format, JsonParser, Row, RowBuilder, RowWriter, json};

/// Whether a cell is one of the words that stand for a missing number: `NA`, `N/A`, `NaN`, `NULL` or `\N`, in any case.
pub fn is_missing_word(text: &[u8]) -> bool {
    ["NA", "N/A", "NaN", "NULL", r"\N"].iter().any(|word| word.as_bytes().eq_ignore_ascii_case(text.trim_ascii()))
}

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

/// Reads rows as `T`. A struct's fields find their columns by name, in any case; a tuple's, by position.
pub struct RecordReader<T> {
    names: Arc<csv::StringRecord>,
    nulls: Arc<[String]>,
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
        Self { names, nulls, as_json, by_position: self.by_position, cells, text, json, record }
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
        let is_text = columns.iter().all(|column| column.is_text);
        let as_json = (!is_text).then(|| Arc::new(RowWriter::new(&named, Format::Jsonl.into())));
        let names = Arc::new(named.iter().map(|column| &column.name).collect());
        let (cells, text, json, record) = Default::default();
        let by_position = matches!(shape, Shape::Tuple(_));
        Self { names, nulls: nulls.into(), as_json, by_position, cells, text, json, record }
    }

    /// The columns that `T` has a use for.
    pub fn needed(&self) -> Vec<usize> {
        let shape = Shape::of::<T>();
        let is_needed =
            |&i: &usize| if let Shape::Struct(fields) = shape { fields.contains(&&self.names[i]) } else { true };
        (0..self.names.len()).filter(is_needed).collect()
    }

    /// Reads one row.
    pub fn read(&mut self, row: &Row) -> Result<T> {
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
                let missing = self.cells.contains(&i) || self.nulls.iter().any(|null| null.as_bytes() == cell.text);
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
                let (name, cell) = (&self.names[i], row.get(i).unwrap_or_default());
                let remedy = if self.text[i].is_empty() { "; make the field an Option" } else { "" };
                return Err(Error::data(format!("column {name:?} holds {cell:.40?}: {}{remedy}", error.kind())));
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
