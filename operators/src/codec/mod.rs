//! The serde format of stored values.
//!
//! Numbers are little-endian and of fixed width, so a sum is updated in place. Lengths, variants and a struct's count
//! of fields are one byte, or 255 and then a `u32`. That count is what the ready-made compact formats lack: with them,
//! a field that is skipped on one side shifts the others silently.

mod decoder;
mod encoder;
mod heap;

use std::any::type_name;
use std::fmt;

use brimful_memory::{Cause, Error, ErrorKind, Result};
pub use heap::heap_bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

const LONG_LENGTH: u8 = u8::MAX;

/// Appends `value` to `out`.
#[inline]
pub(crate) fn encode<T: Serialize>(value: &T, out: &mut Vec<u8>) -> Result<()> {
    value.serialize(encoder::Encoder(out)).map_err(Unfit::of::<T>)
}

/// Reads a value that takes all of `bytes`.
#[inline]
pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let mut decoder = decoder::Decoder(bytes);
    match T::deserialize(&mut decoder) {
        Ok(value) if decoder.0.is_empty() => Ok(value),
        Ok(_) => Err(Unfit::mismatch().of::<T>()),
        Err(unfit) => Err(unfit.of::<T>()),
    }
}

/// Why a type does not fit the format.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unfit(Box<str>);

impl Unfit {
    #[cold]
    fn because(reason: impl fmt::Display) -> Self {
        Self(reason.to_string().into())
    }

    #[cold]
    fn mismatch() -> Self {
        Self::because("it is not read as it is written; remove serde's `skip_serializing` or `skip_deserializing`")
    }

    #[cold]
    fn of<T>(self) -> Error {
        EncodingError { type_name: type_name::<T>(), reason: self.0.into() }.into()
    }
}

/// A type's values cannot be stored and read back.
#[derive(Debug, thiserror::Error)]
#[error("cannot store a {type_name}: {reason}")]
pub struct EncodingError {
    /// The type.
    pub type_name: &'static str,
    /// What it does that the encoding cannot follow.
    pub reason: String,
}

impl Cause for EncodingError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Encoding
    }
}

impl serde::ser::Error for Unfit {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::because(reason)
    }
}

impl serde::de::Error for Unfit {
    fn custom<T: fmt::Display>(reason: T) -> Self {
        Self::because(reason)
    }
}
