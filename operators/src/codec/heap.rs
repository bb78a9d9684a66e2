//! About how much memory a value holds, as far as serde shows it.

use serde::Serialize;
use serde::ser::{self, Serializer};

use super::Unfit;

type Done = Result<(), Unfit>;

/// A string or a collection itself, and what the allocator adds to its block.
const HANDLE: usize = 24;
const BLOCK: usize = 24;

/// About how many bytes all parts of a value take. A collection that has grown has room for more besides.
pub fn heap_bytes<T: Serialize>(value: &T) -> usize {
    let mut bytes = Heap(0);
    _ = value.serialize(&mut bytes);
    bytes.0
}

struct Heap(usize);

impl Heap {
    #[inline(always)]
    fn block(&mut self, len: usize) -> &mut Self {
        self.0 += HANDLE + if len > 0 { BLOCK } else { 0 };
        self
    }
}

macro_rules! numbers {
    ($($method:ident $number:ty),*) => {$(
        #[inline(always)]
        fn $method(self, _: $number) -> Done {
            self.0 += size_of::<$number>();
            Ok(())
        }
    )*};
}

impl Serializer for &mut Heap {
    type Ok = ();
    type Error = Unfit;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    numbers!(serialize_u8 u8, serialize_u16 u16, serialize_u32 u32, serialize_u64 u64, serialize_u128 u128);
    numbers!(serialize_i8 i8, serialize_i16 i16, serialize_i32 i32, serialize_i64 i64, serialize_i128 i128);
    numbers!(serialize_f32 f32, serialize_f64 f64, serialize_bool bool, serialize_char char);

    /// It takes the room of a value, whose size is not known.
    fn serialize_none(self) -> Done {
        self.serialize_u128(0)
    }

    fn serialize_unit(self) -> Done {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        Ok(())
    }

    fn serialize_unit_variant(self, _: &str, _: u32, _: &str) -> Done {
        self.serialize_u64(0)
    }

    fn serialize_str(self, text: &str) -> Done {
        self.serialize_bytes(text.as_bytes())
    }

    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.block(bytes.len()).0 += bytes.len();
        Ok(())
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        self.0 += align_of_val(value);
        value.serialize(self)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, _: u32, _: &str, value: &T) -> Done {
        self.serialize_some(value)
    }

    fn serialize_seq(self, len: Option<usize>) -> Result<Self, Unfit> {
        Ok(self.block(len.unwrap_or(1)))
    }

    fn serialize_map(self, len: Option<usize>) -> Result<Self, Unfit> {
        self.serialize_seq(len)
    }

    fn serialize_tuple(self, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &str, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    fn serialize_tuple_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    fn serialize_struct(self, _: &str, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    fn serialize_struct_variant(self, _: &str, _: u32, _: &str, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Every compound is its parts.
macro_rules! compound {
    ($name:ident: $($method:ident($($label:ty)?)),*) => {
        impl ser::$name for &mut Heap {
            type Ok = ();
            type Error = Unfit;

            $(#[inline(always)]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $label,)? part: &T) -> Done {
                part.serialize(&mut **self)
            })*

            fn end(self) -> Done {
                Ok(())
            }
        }
    };
}

compound!(SerializeSeq: serialize_element());
compound!(SerializeMap: serialize_key(), serialize_value());
compound!(SerializeTuple: serialize_element());
compound!(SerializeTupleStruct: serialize_field());
compound!(SerializeTupleVariant: serialize_field());
compound!(SerializeStruct: serialize_field(&'static str));
compound!(SerializeStructVariant: serialize_field(&'static str));
