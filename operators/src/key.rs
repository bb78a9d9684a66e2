//! Keys: bytes that sort as their values do, and are equal exactly when their values are.

use std::cmp::Reverse;

use brimful_memory::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Record;

/// A value to sort by. Scalars, strings, tuples, slices, vectors, arrays, `Option` and `Reverse` are keys, and
/// `#[derive(Key)]` makes a struct or an enum one. For floats, `-0.0` is `0.0`, and all NaNs are one value that sorts last.
///
/// ```
/// use brimful_operators::Key;
///
/// let bytes = |key: (&str, i32)| key.key_bytes(&mut Vec::new()).to_vec();
/// assert!(bytes(("a", 5)) < bytes(("ab", -5)));
/// ```
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a key, so it cannot be sorted, grouped or joined by",
    note = "use a number, a string or a tuple of them, or add `#[derive(brimful::Key)]` to your type"
)]
pub trait Key {
    /// Appends the key. Unless it is the `last` thing written, no key's bytes may be the start of another's.
    fn write_key(&self, out: &mut Vec<u8>, last: bool);

    /// The bytes of this key on its own. `scratch` is overwritten, unless the value is its own bytes.
    #[inline]
    fn key_bytes<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        scratch.clear();
        self.write_key(scratch, true);
        scratch
    }

    /// Some keys as they are, if they are bytes. Those have a shorter form than other lists.
    #[doc(hidden)]
    #[inline(always)]
    fn plain_bytes(_: &[Self]) -> Option<&[u8]>
    where
        Self: Sized,
    {
        None
    }
}

/// A key that can be read back from among others.
pub trait ReadKey: Key + Sized {
    /// Takes what [`Key::write_key`] wrote from the front of `bytes`.
    fn read_key(bytes: &mut &[u8], last: bool) -> Option<Self>;

    /// Takes a list of keys, each of which follows a `true`.
    #[doc(hidden)]
    fn read_list(bytes: &mut &[u8], _last: bool) -> Option<Vec<Self>> {
        let mut list = Vec::new();
        while bool::read_key(bytes, false)? {
            list.push(Self::read_key(bytes, false)?);
        }
        Some(list)
    }
}

/// A key that is stored only as its key bytes: `str`, `[u8]`, and every owned key that is a [`Record`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be the key of a pair; for a borrowed key, write `map_to_pair(|word| (word, 1))`",
    note = "your own type needs `#[derive(Serialize, Deserialize, brimful::Key)]`"
)]
pub trait GroupKey: Key + Record {
    /// Reads what [`Key::key_bytes`] returned.
    fn from_key(bytes: &[u8]) -> Result<Self::Decoded<'_>>;
}

#[diagnostic::do_not_recommend]
impl<T: ReadKey + Serialize + DeserializeOwned + 'static> GroupKey for T {
    #[inline]
    fn from_key(mut bytes: &[u8]) -> Result<T> {
        let unreadable = || Error::data(format!("a {} key is not read as it is written", std::any::type_name::<T>()));
        T::read_key(&mut bytes, true).ok_or_else(unreadable)
    }
}

/// Makes a struct a key that orders by its fields as listed. All of them must be listed.
///
/// ```
/// #[derive(serde::Serialize, serde::Deserialize)]
/// struct Route { origin: String, stops: u8 }
/// brimful_operators::key!(Route { origin, stops });
/// ```
#[macro_export]
macro_rules! key {
    ($name:ident { $($field:tt),+ $(,)? }) => {
        impl $crate::Key for $name {
            fn write_key(&self, out: &mut Vec<u8>, _: bool) {
                $($crate::Key::write_key(&self.$field, out, false);)+
            }
        }

        impl $crate::ReadKey for $name {
            fn read_key(bytes: &mut &[u8], _: bool) -> Option<Self> {
                Some(Self { $($field: $crate::ReadKey::read_key(bytes, false)?),+ })
            }
        }
    };
}

/// A key that is stored as another.
macro_rules! via {
    ($($key:ty => $stored:ty, $store:expr, $restore:expr;)*) => {$(
        impl Key for $key {
            #[inline]
            fn write_key(&self, out: &mut Vec<u8>, last: bool) {
                <$stored>::write_key(&$store(*self), out, last);
            }
        }

        impl ReadKey for $key {
            #[inline]
            fn read_key(bytes: &mut &[u8], last: bool) -> Option<Self> {
                $restore(<$stored>::read_key(bytes, last)?)
            }
        }
    )*};
}

macro_rules! integers {
    ($($unsigned:ty, $signed:ty;)*) => {$(
        impl Key for $unsigned {
            #[inline]
            fn write_key(&self, out: &mut Vec<u8>, _: bool) {
                out.extend_from_slice(&self.to_be_bytes());
            }
        }

        impl ReadKey for $unsigned {
            #[inline]
            fn read_key(bytes: &mut &[u8], _: bool) -> Option<Self> {
                bytes.split_off(..size_of::<Self>())?.try_into().ok().map(Self::from_be_bytes)
            }
        }

        via!($signed => $unsigned, |n| (n ^ Self::MIN) as $unsigned, |n| Some(n as Self ^ Self::MIN););
    )*};
}

/// Flipping all but the sign of a negative float's bits makes them sort as a signed integer, and undoes itself.
macro_rules! floats {
    ($($float:ty, $signed:ty;)*) => {$(
        via!($float => $signed,
            |x: Self| {
                let bits = if x.is_nan() { <$signed>::MAX } else { (x + 0.0).to_bits().cast_signed() };
                if bits < 0 { bits ^ <$signed>::MAX } else { bits }
            },
            |n: $signed| Some(Self::from_bits(if n < 0 { n ^ <$signed>::MAX } else { n }.cast_unsigned()));
        );
    )*};
}

integers!(u16, i16; u32, i32; u64, i64; u128, i128; usize, isize;);
floats!(f32, i32; f64, i64;);
via! {
    i8 => u8, |n| (n ^ Self::MIN) as u8, |n| Some(n as Self ^ Self::MIN);
    bool => u8, u8::from, |n| Some(n != 0);
    char => u32, u32::from, char::from_u32;
    () => [u8; 0], |()| [], |_| Some(());
}

impl<T: Key, const N: usize> Key for [T; N] {
    #[inline]
    fn write_key(&self, out: &mut Vec<u8>, _: bool) {
        match T::plain_bytes(self) {
            Some(bytes) => out.extend_from_slice(bytes),
            None => self.iter().for_each(|item| item.write_key(out, false)),
        }
    }
}

impl<T: ReadKey, const N: usize> ReadKey for [T; N] {
    #[inline]
    fn read_key(bytes: &mut &[u8], _: bool) -> Option<Self> {
        let items = [(); N].map(|()| T::read_key(bytes, false));
        items.iter().all(Option::is_some).then(|| items.map(|item| item.expect("all were read")))
    }
}

/// An unsigned key that takes one byte below 248, and a byte more than its significant ones above that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Compact(pub u64);

impl Compact {
    const LARGEST_SHORT: u8 = 247;
}

impl Key for Compact {
    #[inline]
    fn write_key(&self, out: &mut Vec<u8>, _: bool) {
        if self.0 <= Self::LARGEST_SHORT.into() {
            return out.push(self.0 as u8);
        }
        let spare = self.0.leading_zeros() / 8;
        out.push(u8::MAX - spare as u8);
        out.extend_from_slice(&(self.0 << (8 * spare)).to_be_bytes());
        out.truncate(out.len() - spare as usize);
    }
}

impl ReadKey for Compact {
    #[inline]
    fn read_key(bytes: &mut &[u8], _: bool) -> Option<Self> {
        Some(Self(match *bytes.split_off_first()? {
            short @ ..=Self::LARGEST_SHORT => short.into(),
            long => {
                let digits = bytes.split_off(..usize::from(long - Self::LARGEST_SHORT))?;
                digits.iter().fold(0, |n, &digit| n << 8 | u64::from(digit))
            }
        }))
    }
}

/// Bytes that something follows end in 0, so their own 0 and 1 are written as 1, 1 and 1, 2.
#[inline]
fn write_bytes(bytes: &[u8], out: &mut Vec<u8>, last: bool) {
    if last || bytes.iter().fold(true, |plain, &byte| plain & (byte > 1)) {
        out.extend_from_slice(bytes);
    } else {
        bytes.iter().for_each(|&byte| if byte > 1 { out.push(byte) } else { out.extend([1, byte + 1]) });
    }
    if !last {
        out.push(0);
    }
}

impl Key for u8 {
    #[inline]
    fn write_key(&self, out: &mut Vec<u8>, _: bool) {
        out.push(*self);
    }

    #[inline(always)]
    fn plain_bytes(bytes: &[u8]) -> Option<&[u8]> {
        Some(bytes)
    }
}

impl ReadKey for u8 {
    #[inline]
    fn read_key(bytes: &mut &[u8], _: bool) -> Option<Self> {
        bytes.split_off_first().copied()
    }

    fn read_list(bytes: &mut &[u8], last: bool) -> Option<Vec<u8>> {
        if last {
            return Some(std::mem::take(bytes).into());
        }
        let mut escaped = bytes.split_off(..memchr::memchr(0, bytes)?)?.iter();
        bytes.split_off_first();
        let mut plain = Vec::with_capacity(escaped.len());
        while let Some(&byte) = escaped.next() {
            plain.push(if byte == 1 { escaped.next()? - 1 } else { byte });
        }
        Some(plain)
    }
}

impl<T: Key> Key for [T] {
    #[inline]
    fn write_key(&self, out: &mut Vec<u8>, last: bool) {
        if let Some(bytes) = T::plain_bytes(self) {
            return write_bytes(bytes, out, last);
        }
        for item in self {
            (true, item).write_key(out, false);
        }
        false.write_key(out, false);
    }

    #[inline]
    fn key_bytes<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        if let Some(bytes) = T::plain_bytes(self) {
            return bytes;
        }
        scratch.clear();
        self.write_key(scratch, true);
        scratch
    }
}

impl<T: Key> Key for Vec<T> {
    #[inline]
    fn write_key(&self, out: &mut Vec<u8>, last: bool) {
        self[..].write_key(out, last);
    }

    #[inline]
    fn key_bytes<'a>(&'a self, scratch: &'a mut Vec<u8>) -> &'a [u8] {
        self[..].key_bytes(scratch)
    }
}

impl<T: ReadKey> ReadKey for Vec<T> {
    fn read_key(bytes: &mut &[u8], last: bool) -> Option<Self> {
        T::read_list(bytes, last)
    }
}

impl ReadKey for String {
    fn read_key(bytes: &mut &[u8], last: bool) -> Option<Self> {
        Self::from_utf8(u8::read_list(bytes, last)?).ok()
    }
}

macro_rules! byte_strings {
    ($($key:ty),*) => {$(
        impl Key for $key {
            #[inline]
            fn write_key(&self, out: &mut Vec<u8>, last: bool) {
                <[u8]>::write_key(self.as_ref(), out, last);
            }

            #[inline]
            fn key_bytes<'a>(&'a self, _: &'a mut Vec<u8>) -> &'a [u8] {
                self.as_ref()
            }
        }
    )*};
}

byte_strings!(str, String);

impl GroupKey for str {
    #[inline]
    fn from_key(bytes: &[u8]) -> Result<&str> {
        Self::decode(bytes)
    }
}

impl GroupKey for [u8] {
    #[inline]
    fn from_key(bytes: &[u8]) -> Result<&[u8]> {
        Ok(bytes)
    }
}

impl<T: Key + ?Sized> Key for &T {
    #[inline]
    fn write_key(&self, out: &mut Vec<u8>, last: bool) {
        T::write_key(self, out, last);
    }
}

impl<T: Key> Key for Option<T> {
    fn write_key(&self, out: &mut Vec<u8>, last: bool) {
        out.push(self.is_some().into());
        self.iter().for_each(|key| key.write_key(out, last));
    }
}

impl<T: ReadKey> ReadKey for Option<T> {
    fn read_key(bytes: &mut &[u8], last: bool) -> Option<Self> {
        if bool::read_key(bytes, false)? { T::read_key(bytes, last).map(Some) } else { Some(None) }
    }
}

impl<T: Key> Key for Reverse<T> {
    #[inline]
    fn write_key(&self, out: &mut Vec<u8>, _: bool) {
        let start = out.len();
        self.0.write_key(out, false);
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

impl<T: ReadKey> ReadKey for Reverse<T> {
    #[inline]
    fn read_key(bytes: &mut &[u8], _: bool) -> Option<Self> {
        let read = |mut flipped: &[u8]| {
            let len = flipped.len();
            T::read_key(&mut flipped, false).map(|key| (key, len - flipped.len()))
        };
        // Most keys are short, and need no allocation.
        let (short, len) = ((!crate::short::prefix(bytes, bytes.len())).to_be_bytes(), bytes.len().min(16));
        let (key, len) = read(&short[..len]).or_else(|| read(&Vec::from_iter(bytes.iter().map(|byte| !byte))))?;
        *bytes = &bytes[len..];
        Some(Self(key))
    }
}

macro_rules! tuples {
    ($($($part:ident $index:tt)* ; $last:ident $last_index:tt,)*) => {$(
        impl<$($part: Key,)* $last: Key> Key for ($($part,)* $last,) {
            #[inline]
            fn write_key(&self, out: &mut Vec<u8>, last: bool) {
                $(self.$index.write_key(out, false);)*
                self.$last_index.write_key(out, last);
            }
        }

        impl<$($part: ReadKey,)* $last: ReadKey> ReadKey for ($($part,)* $last,) {
            #[inline]
            fn read_key(bytes: &mut &[u8], last: bool) -> Option<Self> {
                Some(($($part::read_key(bytes, false)?,)* $last::read_key(bytes, last)?,))
            }
        }
    )*};
}

tuples! {
    ; A 0,
    A 0; B 1,
    A 0 B 1; C 2,
    A 0 B 1 C 2; D 3,
    A 0 B 1 C 2 D 3; E 4,
    A 0 B 1 C 2 D 3 E 4; F 5,
    A 0 B 1 C 2 D 3 E 4 F 5; G 6,
    A 0 B 1 C 2 D 3 E 4 F 5 G 6; H 7,
}
