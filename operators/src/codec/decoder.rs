//! Bytes to values.

use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};

use super::{LONG_LENGTH, Unfit};

/// The bytes not yet read.
pub(super) struct Decoder<'de>(pub &'de [u8]);

impl<'de> Decoder<'de> {
    #[inline]
    fn take<const N: usize>(&mut self) -> Result<[u8; N], Unfit> {
        let (taken, rest) = self.0.split_first_chunk().ok_or_else(Unfit::mismatch)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    fn length(&mut self) -> Result<usize, Unfit> {
        match self.take()? {
            [LONG_LENGTH] => Ok(u32::from_le_bytes(self.take()?) as usize),
            [short] => Ok(short.into()),
        }
    }

    #[inline]
    fn bytes(&mut self) -> Result<&'de [u8], Unfit> {
        let length = self.length()?;
        self.0.split_off(..length).ok_or_else(Unfit::mismatch)
    }

    /// The visitor must take exactly the fields that were written.
    #[inline]
    fn fields<V: Visitor<'de>>(&mut self, visitor: V) -> Result<V::Value, Unfit> {
        let mut parts = Parts { left: self.length()?, decoder: self, exact: true };
        let value = visitor.visit_seq(&mut parts)?;
        if parts.left == 0 { Ok(value) } else { Err(Unfit::mismatch()) }
    }
}

macro_rules! methods {
    ($decoder:ident, $visitor:ident; $($($method:ident($($unused:ty),*))|+ => $body:expr,)*) => {$($(
        #[inline]
        fn $method<V: Visitor<'de>>(self, $(_: $unused,)* $visitor: V) -> Result<V::Value, Unfit> {
            let $decoder = self;
            $body
        }
    )+)*};
}

impl<'de> Deserializer<'de> for &mut Decoder<'de> {
    type Error = Unfit;

    methods! { d, visitor;
        deserialize_u8() => visitor.visit_u8(u8::from_le_bytes(d.take()?)),
        deserialize_u16() => visitor.visit_u16(u16::from_le_bytes(d.take()?)),
        deserialize_u32() => visitor.visit_u32(u32::from_le_bytes(d.take()?)),
        deserialize_u64() => visitor.visit_u64(u64::from_le_bytes(d.take()?)),
        deserialize_u128() => visitor.visit_u128(u128::from_le_bytes(d.take()?)),
        deserialize_i8() => visitor.visit_i8(i8::from_le_bytes(d.take()?)),
        deserialize_i16() => visitor.visit_i16(i16::from_le_bytes(d.take()?)),
        deserialize_i32() => visitor.visit_i32(i32::from_le_bytes(d.take()?)),
        deserialize_i64() => visitor.visit_i64(i64::from_le_bytes(d.take()?)),
        deserialize_i128() => visitor.visit_i128(i128::from_le_bytes(d.take()?)),
        deserialize_f32() => visitor.visit_f32(f32::from_le_bytes(d.take()?)),
        deserialize_f64() => visitor.visit_f64(f64::from_le_bytes(d.take()?)),
        deserialize_bool() => visitor.visit_bool(d.take()? == [1]),
        deserialize_char() => {
            visitor.visit_char(char::from_u32(u32::from_le_bytes(d.take()?)).ok_or_else(Unfit::mismatch)?)
        },
        deserialize_str() | deserialize_string() => {
            visitor.visit_borrowed_str(str::from_utf8(d.bytes()?).map_err(|_| Unfit::mismatch())?)
        },
        deserialize_bytes() | deserialize_byte_buf() => visitor.visit_borrowed_bytes(d.bytes()?),
        deserialize_option() => if d.take()? == [0] { visitor.visit_none() } else { visitor.visit_some(d) },
        deserialize_newtype_struct(&'static str) => visitor.visit_newtype_struct(d),
        deserialize_seq() => visitor.visit_seq(Parts { left: d.length()?, decoder: d, exact: false }),
        deserialize_map() => visitor.visit_map(Parts { left: d.length()?, decoder: d, exact: false }),
        deserialize_tuple_struct(&'static str, usize) | deserialize_struct(&'static str, &'static [&'static str]) => {
            d.fields(visitor)
        },
        deserialize_enum(&'static str, &'static [&'static str]) => visitor.visit_enum(d),
    }

    methods! { _d, visitor;
        deserialize_unit() | deserialize_unit_struct(&'static str) => visitor.visit_unit(),
    }

    methods! { _d, _visitor;
        deserialize_any() | deserialize_identifier() | deserialize_ignored_any() => Err(Unfit::because(
            "it needs a format that describes itself; remove serde's `untagged`, `tag` or `flatten`, or keep it as text"
        )),
    }

    #[inline]
    fn deserialize_tuple<V: Visitor<'de>>(self, left: usize, visitor: V) -> Result<V::Value, Unfit> {
        visitor.visit_seq(Parts { decoder: self, left, exact: false })
    }

    fn is_human_readable(&self) -> bool {
        false
    }
}

struct Parts<'a, 'de> {
    decoder: &'a mut Decoder<'de>,
    left: usize,
    /// Whether asking for one more is an error, where a default would hide it.
    exact: bool,
}

impl<'de> de::SeqAccess<'de> for Parts<'_, 'de> {
    type Error = Unfit;

    #[inline]
    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Unfit> {
        if self.left == 0 {
            return if self.exact { Err(Unfit::mismatch()) } else { Ok(None) };
        }
        self.left -= 1;
        seed.deserialize(&mut *self.decoder).map(Some)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::MapAccess<'de> for Parts<'_, 'de> {
    type Error = Unfit;

    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>, Unfit> {
        de::SeqAccess::next_element_seed(self, seed)
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value, Unfit> {
        seed.deserialize(&mut *self.decoder)
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.left)
    }
}

impl<'de> de::EnumAccess<'de> for &mut Decoder<'de> {
    type Error = Unfit;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<(T::Value, Self), Unfit> {
        let variant = self.length()? as u32;
        Ok((seed.deserialize(IntoDeserializer::<Unfit>::into_deserializer(variant))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for &mut Decoder<'de> {
    type Error = Unfit;

    fn unit_variant(self) -> Result<(), Unfit> {
        Ok(())
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value, Unfit> {
        seed.deserialize(self)
    }

    methods! { d, visitor;
        tuple_variant(usize) | struct_variant(&'static [&'static str]) => d.fields(visitor),
    }
}
