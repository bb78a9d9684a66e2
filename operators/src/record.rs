//! Values that can be stored and read back.

use std::borrow::Borrow;

use brimful_memory::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::codec;

/// A value that can cross a shuffle, be cached or be collected.
///
/// Every type with serde's `Serialize` and `Deserialize` is one, and so are `str` and `[u8]`. The encoding does not
/// describe itself, so `untagged`, `tag`, `flatten` and `skip_serializing_if` are errors.
///
/// ```
/// use brimful_operators::Record;
///
/// let mut scratch = Vec::new();
/// let pair = (7u8, Some("seven".to_owned()));
/// assert_eq!(<(u8, Option<String>)>::decode(pair.encode(&mut scratch)?)?, pair);
/// # Ok::<(), brimful_memory::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be stored, so it cannot be shuffled, cached or collected",
    note = "add `#[derive(Serialize, Deserialize)]` to your type, and let it own its data",
    note = "a group's `Values` are a stream: reduce them with `map_values` first"
)]
pub trait Record: 'static {
    /// What is read back, which may borrow from the stored bytes.
    type Decoded<'a>: Borrow<Self>;
    /// What an action hands to the caller.
    type Owned: 'static;

    /// The stored form. `scratch` is overwritten, unless the value is its own stored form.
    fn encode<'a>(&'a self, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]>;

    /// Reads what [`Record::encode`] returned.
    fn decode(bytes: &[u8]) -> Result<Self::Decoded<'_>>;

    /// The same, into a value of its own.
    fn decode_owned(bytes: &[u8]) -> Result<Self::Owned>;
}

#[diagnostic::do_not_recommend]
impl<T: Serialize + DeserializeOwned + 'static> Record for T {
    type Decoded<'a> = T;
    type Owned = T;

    #[inline]
    fn encode<'a>(&'a self, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        scratch.clear();
        codec::encode(self, scratch)?;
        Ok(scratch)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<T> {
        codec::decode(bytes)
    }

    #[inline]
    fn decode_owned(bytes: &[u8]) -> Result<T> {
        codec::decode(bytes)
    }
}

impl Record for str {
    type Decoded<'a> = &'a str;
    type Owned = String;

    #[inline]
    fn encode<'a>(&'a self, _: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        Ok(self.as_bytes())
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&str> {
        str::from_utf8(bytes).map_err(|error| Error::data(error.to_string()))
    }

    fn decode_owned(bytes: &[u8]) -> Result<String> {
        Self::decode(bytes).map(String::from)
    }
}

impl Record for [u8] {
    type Decoded<'a> = &'a [u8];
    type Owned = Vec<u8>;

    #[inline]
    fn encode<'a>(&'a self, _: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        Ok(self)
    }

    #[inline]
    fn decode(bytes: &[u8]) -> Result<&[u8]> {
        Ok(bytes)
    }

    fn decode_owned(bytes: &[u8]) -> Result<Vec<u8>> {
        Ok(bytes.into())
    }
}
