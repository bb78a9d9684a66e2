//! Values to bytes.

use serde::Serialize;
use serde::ser::{self, Serializer};

use super::{LONG_LENGTH, Unfit};

type Done = Result<(), Unfit>;

pub(super) struct Encoder<'a>(pub &'a mut Vec<u8>);

impl Encoder<'_> {
    #[inline]
    fn length(self, length: usize) -> Result<Self, Unfit> {
        if length < usize::from(LONG_LENGTH) {
            self.0.push(length as u8);
        } else {
            self.0.push(LONG_LENGTH);
            self.0.extend(u32::try_from(length).map_err(|_| Unfit::because("it is too long"))?.to_le_bytes());
        }
        Ok(self)
    }

    #[inline]
    fn counted(self, length: Option<usize>) -> Result<Self, Unfit> {
        self.length(length.ok_or_else(|| Unfit::because("its length is not known; remove serde's `flatten`"))?)
    }
}

macro_rules! numbers {
    ($($method:ident $number:ty),*) => {$(
        #[inline]
        fn $method(self, number: $number) -> Done {
            self.0.extend_from_slice(&number.to_le_bytes());
            Ok(())
        }
    )*};
}

impl Serializer for Encoder<'_> {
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
    numbers!(serialize_f32 f32, serialize_f64 f64);

    fn serialize_bool(self, value: bool) -> Done {
        self.serialize_u8(value.into())
    }

    fn serialize_char(self, value: char) -> Done {
        self.serialize_u32(value.into())
    }

    #[inline]
    fn serialize_str(self, text: &str) -> Done {
        self.serialize_bytes(text.as_bytes())
    }

    #[inline]
    fn serialize_bytes(self, bytes: &[u8]) -> Done {
        self.length(bytes.len())?.0.extend_from_slice(bytes);
        Ok(())
    }

    fn serialize_none(self) -> Done {
        self.serialize_u8(0)
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(self.length(1)?)
    }

    #[inline]
    fn serialize_unit(self) -> Done {
        Ok(())
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        Ok(())
    }

    fn serialize_unit_variant(self, _: &str, variant: u32, _: &str) -> Done {
        self.length(variant as usize).map(drop)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(self, _: &str, variant: u32, _: &str, value: &T) -> Done {
        value.serialize(self.length(variant as usize)?)
    }

    #[inline]
    fn serialize_seq(self, length: Option<usize>) -> Result<Self, Unfit> {
        self.counted(length)
    }

    #[inline]
    fn serialize_tuple(self, _: usize) -> Result<Self, Unfit> {
        Ok(self)
    }

    fn serialize_tuple_struct(self, _: &str, fields: usize) -> Result<Self, Unfit> {
        self.length(fields)
    }

    fn serialize_tuple_variant(self, _: &str, variant: u32, _: &str, fields: usize) -> Result<Self, Unfit> {
        self.length(variant as usize)?.length(fields)
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Self, Unfit> {
        self.counted(length)
    }

    #[inline]
    fn serialize_struct(self, _: &str, fields: usize) -> Result<Self, Unfit> {
        self.length(fields)
    }

    fn serialize_struct_variant(self, _: &str, variant: u32, _: &str, fields: usize) -> Result<Self, Unfit> {
        self.length(variant as usize)?.length(fields)
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

/// Every compound is its parts, one after the other.
macro_rules! compound {
    ($name:ident: $($method:ident($($label:ty)?)),* $(; $skip:ident)?) => {
        impl ser::$name for Encoder<'_> {
            type Ok = ();
            type Error = Unfit;

            $(#[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $(_: $label,)? part: &T) -> Done {
                part.serialize(Encoder(self.0))
            })*

            $(fn $skip(&mut self, field: &'static str) -> Done {
                Err(Unfit::because(format!("its field `{field}` is left out; remove serde's `skip_serializing_if`")))
            })?

            #[inline]
            fn end(self) -> Done {
                Ok(())
            }
        }
    };
}

compound!(SerializeSeq: serialize_element());
compound!(SerializeTuple: serialize_element());
compound!(SerializeTupleStruct: serialize_field());
compound!(SerializeTupleVariant: serialize_field());
compound!(SerializeMap: serialize_key(), serialize_value());
compound!(SerializeStruct: serialize_field(&'static str); skip_field);
compound!(SerializeStructVariant: serialize_field(&'static str); skip_field);
