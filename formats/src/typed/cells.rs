//! A row as a struct or a tuple whose fields each take one cell. A field that asks for a number parses its cell,
//! whichever format or folder that came from.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::de::value::BorrowedStrDeserializer;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::scalar::{quick_decimal, short_double};
use crate::{Cell, Kind, Row, RowBuf, RowBuilder};

/// A field, and the column that it is read from.
#[derive(Clone, Copy)]
pub(super) struct Binding {
    pub field: &'static str,
    pub column: usize,
    /// Whether the column is all text, so that an empty cell is a missing value.
    pub is_text: bool,
}

pub(super) struct Fields<'a> {
    pub row: &'a Row,
    pub bindings: &'a [Binding],
    pub nulls: &'a [String],
    /// Whether the bindings are all fields of a struct, in their order, and no cell can be absent. Such a struct is
    /// read as a sequence, which saves comparing names.
    pub is_in_order: bool,
}

/// What is not read here is left to the general reader, which also has the messages.
#[derive(Debug, thiserror::Error)]
#[error("the row is unusual")]
pub(super) struct Unusual;

impl de::Error for Unusual {
    fn custom<T: Display>(_: T) -> Self {
        Self
    }
}

impl<'a> Fields<'a> {
    #[inline(always)]
    fn next_cell(&mut self) -> Option<Value<'a>> {
        let binding = self.bindings.split_off_first()?;
        let is_listed = !self.nulls.is_empty()
            && binding.is_text
            && crate::is_listed(self.nulls, self.row.cell(binding.column).text);
        Some(if is_listed { Value::empty() } else { Value { row: self.row, binding } })
    }
}

impl<'de> Deserializer<'de> for Fields<'de> {
    type Error = Unusual;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Unusual> {
        Err(Unusual)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(mut self, _: &str, _: &[&str], visitor: V) -> Result<V::Value, Unusual> {
        if !self.is_in_order {
            return visitor.visit_map(self);
        }
        let record = visitor.visit_seq(&mut self)?;
        // An alias counts among the fields, and takes no cell of its own.
        if self.bindings.is_empty() { Ok(record) } else { Err(Unusual) }
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, _: usize, visitor: V) -> Result<V::Value, Unusual> {
        visitor.visit_seq(self)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple_struct map enum identifier ignored_any
    }
}

impl<'de> MapAccess<'de> for Fields<'de> {
    type Error = Unusual;

    #[inline(always)]
    fn next_key_seed<K: DeserializeSeed<'de>>(&mut self, seed: K) -> Result<Option<K::Value>, Unusual> {
        while self.bindings.first().is_some_and(|it| !it.is_text && self.row.cell(it.column).kind == Kind::Absent) {
            self.bindings.split_off_first();
        }
        self.bindings.first().map(|it| seed.deserialize(BorrowedStrDeserializer::new(it.field))).transpose()
    }

    #[inline(always)]
    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Unusual> {
        seed.deserialize(self.next_cell().ok_or(Unusual)?)
    }
}

impl<'de> SeqAccess<'de> for Fields<'de> {
    type Error = Unusual;

    #[inline(always)]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Unusual> {
        self.next_cell().map(|cell| seed.deserialize(cell)).transpose()
    }
}

/// It is two words, so that it stays in registers on its way through serde.
struct Value<'a> {
    row: &'a Row,
    binding: &'a Binding,
}

impl<'a> Value<'a> {
    /// What a cell that is listed as missing reads as.
    #[cold]
    fn empty() -> Self {
        static ROW: LazyLock<RowBuf> = LazyLock::new(|| {
            let mut row = RowBuilder::default();
            row.push(Cell::text(""));
            row.finish().to_owned()
        });
        Self { row: &ROW, binding: &Binding { field: "", column: 0, is_text: true } }
    }

    #[inline(always)]
    fn cell(&self) -> Cell<'a> {
        self.row.cell(self.binding.column)
    }

    #[inline(always)]
    fn text(&self) -> Result<&'a str, Unusual> {
        let cell = self.cell();
        if cell.kind == Kind::Text { str::from_utf8(cell.text).map_err(|_| Unusual) } else { Err(Unusual) }
    }

    /// The units and the decimals of a usual number.
    #[inline(always)]
    fn decimal(&self) -> Option<(i64, u8)> {
        let row = self.row;
        // Zero may have a sign.
        quick_decimal(row.as_bytes(), row.short_cell(self.binding.column)?, b'.').filter(|(units, _)| *units != 0)
    }

    #[inline(always)]
    fn integer<T: TryFrom<i64>>(&self) -> Option<T> {
        self.decimal().filter(|(_, decimals)| *decimals == 0)?.0.try_into().ok()
    }

    #[inline(always)]
    fn double(&self) -> Option<f64> {
        let (units, decimals) = self.decimal()?;
        short_double(units, decimals)
    }

    fn parse<T: FromStr>(cell: Cell<'_>) -> Result<T, Unusual> {
        str::from_utf8(cell.text).ok().and_then(|text| text.parse().ok()).ok_or(Unusual)
    }

    fn json(&self) -> Result<serde_json::Deserializer<serde_json::de::SliceRead<'a>>, Unusual> {
        let is_json = matches!(self.cell().kind, Kind::Json | Kind::Number);
        is_json.then(|| serde_json::Deserializer::from_slice(self.cell().text)).ok_or(Unusual)
    }
}

macro_rules! parsed {
    ($quickly:expr; $($method:ident $visit:ident),*) => {$(
        #[inline(always)]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unusual> {
            visitor.$visit($quickly(&self).map_or_else(|| Self::parse(self.cell()), Ok)?)
        }
    )*};
}

macro_rules! nested {
    ($($method:ident($($argument:ident: $type:ty),*)),*) => {$(
        fn $method<V: Visitor<'de>>(self, $($argument: $type,)* visitor: V) -> Result<V::Value, Unusual> {
            (&mut self.json()?).$method($($argument,)* visitor).map_err(|_| Unusual)
        }
    )*};
}

impl<'de> Deserializer<'de> for Value<'de> {
    type Error = Unusual;

    parsed!(Self::integer; deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64);
    parsed!(Self::integer; deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32, deserialize_i64 visit_i64);
    parsed!(Self::integer; deserialize_u128 visit_u128, deserialize_i128 visit_i128);
    parsed!(Self::double; deserialize_f64 visit_f64);
    parsed!(|_| None; deserialize_f32 visit_f32, deserialize_bool visit_bool);
    nested!(deserialize_seq(), deserialize_map(), deserialize_tuple(len: usize), deserialize_bytes(), deserialize_byte_buf());
    nested!(deserialize_struct(name: &'static str, fields: &'static [&'static str]), deserialize_unit());
    nested!(deserialize_tuple_struct(name: &'static str, len: usize), deserialize_unit_struct(name: &'static str));

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unusual> {
        match self.cell().kind {
            Kind::Text if !self.binding.is_text => self.deserialize_str(visitor),
            _ => (&mut self.json()?).deserialize_any(visitor).map_err(|_| Unusual),
        }
    }

    #[inline(always)]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unusual> {
        visitor.visit_borrowed_str(self.text()?)
    }

    #[inline(always)]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unusual> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unusual> {
        self.deserialize_str(visitor)
    }

    #[inline(always)]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Unusual> {
        let cell = self.cell();
        let is_missing = cell.text.is_empty() && (self.binding.is_text || cell.kind != Kind::Text);
        if is_missing { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Unusual> {
        // That is how serde_json's own raw values ask.
        if name.starts_with('$') { Err(Unusual) } else { visitor.visit_newtype_struct(self) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Unusual> {
        match self.cell().kind {
            Kind::Text => BorrowedStrDeserializer::new(self.text()?).deserialize_enum(name, variants, visitor),
            _ => (&mut self.json()?).deserialize_enum(name, variants, visitor).map_err(|_| Unusual),
        }
    }

    serde::forward_to_deserialize_any!(identifier ignored_any);
}
