//! Values as bytes, each after its length.
//!
//! The length is one byte more than it, 0 for a null, or 255 and a `u32`. A number drops its high zero bytes. Equal
//! values have equal bytes, so the same form serves as a key.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BinaryViewArray};
use arrow_buffer::{Buffer, NullBuffer};
use arrow_row::Rows;
use arrow_schema::DataType;
use brimful_memory::Result;

use super::build::{INLINE, converter, fixed_width};
use crate::arrow_error;

pub(super) const NULL: u8 = 0;
const LONG: u8 = u8::MAX;

/// Appends a value or a null.
#[inline(always)]
pub fn put_value(value: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(value) = value else { return out.push(NULL) };
    out.push((value.len() + 1).min(LONG.into()) as u8);
    if value.len() + 1 >= LONG.into() {
        out.extend_from_slice(&(value.len() as u32).to_le_bytes());
    }
    out.extend_from_slice(value);
}

#[inline(always)]
pub(super) fn take_len(bytes: &mut &[u8]) -> Option<usize> {
    match *bytes.split_off_first()? {
        NULL => None,
        LONG => Some(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?) as usize),
        header => Some(usize::from(header) - 1),
    }
}

/// Takes what [`put_value`] appended. Past the end there are nulls.
#[inline(always)]
pub fn take_value<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = take_len(bytes)?;
    bytes.split_off(..len)
}

/// The values of an array as bytes.
pub struct Values<'a> {
    nulls: Option<NullBuffer>,
    form: Form<'a>,
}

enum Form<'a> {
    Four(Buffer),
    Eight(Buffer),
    Fixed(Buffer, usize),
    Views(&'a BinaryViewArray),
    Nested(Box<Rows>),
}

#[inline(always)]
fn of_word(word: u64) -> u128 {
    u128::from(word) << 8 | u128::from((79 - word.leading_zeros()) / 8)
}

#[inline(always)]
fn of_inline_view(view: u128) -> u128 {
    view >> 32 << 8 | u128::from((view as u8).wrapping_add(1))
}

/// Appends a value that is not null, and that fits in a word with its header.
#[inline(always)]
fn put_short(packed: u128, out: &mut Vec<u8>) {
    let end = out.len() + usize::from(packed as u8);
    out.extend_from_slice(&packed.to_le_bytes());
    out.truncate(end);
}

impl<'a> Values<'a> {
    /// The values of an array of a batch.
    pub fn of(array: &'a ArrayRef) -> Result<Self> {
        let buffer = |width: usize| {
            let data = array.to_data();
            data.buffers()[0].slice(data.offset() * width)
        };
        let form = match (array.data_type(), fixed_width(array.data_type())) {
            (DataType::Null, _) => Form::Fixed(Buffer::default(), 0),
            (DataType::Boolean, _) => {
                Form::Fixed(Vec::from_iter(array.as_boolean().values().iter().map(u8::from)).into(), 1)
            }
            (DataType::BinaryView, _) => Form::Views(array.as_binary_view()),
            (_, Some(4)) => Form::Four(buffer(4)),
            (_, Some(8)) => Form::Eight(buffer(8)),
            (_, Some(width)) => Form::Fixed(buffer(width), width),
            (nested, None) => {
                let rows = converter(nested)?.convert_columns(std::slice::from_ref(array));
                Form::Nested(rows.map_err(arrow_error)?.into())
            }
        };
        Ok(Self { nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), form })
    }

    /// Whether any row is null.
    pub fn has_nulls(&self) -> bool {
        self.nulls.is_some()
    }

    /// Whether a row is null.
    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    /// Gives `put` each of the `keys` with what [`Values::put`] would append for its row, as the low bytes of a word
    /// and their number. Returns `false` unless all fit in one.
    #[inline(always)]
    pub fn each_short<K>(&self, keys: impl Iterator<Item = K>, mut put: impl FnMut(K, u128, u8)) -> bool {
        #[inline(always)]
        fn each<K>(
            keys: impl Iterator<Item = K>,
            words: impl Iterator<Item = u128>,
            nulls: Option<&NullBuffer>,
            put: &mut impl FnMut(K, u128, u8),
        ) {
            let Some(nulls) = nulls else { return keys.zip(words).for_each(|(key, word)| put(key, word, word as u8)) };
            for ((key, word), is_valid) in keys.zip(words).zip(nulls) {
                let word = if is_valid { word } else { NULL.into() };
                put(key, word, (word as u8).max(1));
            }
        }

        let nulls = self.nulls.as_ref();
        let mut longest = 0;
        match &self.form {
            Form::Four(bytes) => {
                let words = bytes.as_chunks().0.iter().map(|&word| of_word(u32::from_le_bytes(word).into()));
                each(keys, words, nulls, &mut put);
            }
            Form::Eight(bytes) => {
                each(keys, bytes.as_chunks().0.iter().map(|&word| of_word(u64::from_le_bytes(word))), nulls, &mut put);
            }
            Form::Views(array) => {
                let words = array.views().iter().map(|&view| {
                    longest = longest.max(view as u32);
                    of_inline_view(view)
                });
                each(keys, words, nulls, &mut put);
            }
            _ => return false,
        }
        longest as usize <= INLINE
    }

    /// Appends the value of a row that is not null, without its length.
    pub fn put_bare(&self, row: usize, out: &mut Vec<u8>) {
        let start = out.len();
        self.put(row, out);
        let mut value = &out[start..];
        take_len(&mut value);
        let header = start..out.len() - value.len();
        out.drain(header);
    }

    /// Appends the value of a row, as [`put_value`] does.
    #[inline(always)]
    pub fn put(&self, row: usize, out: &mut Vec<u8>) {
        match &self.form {
            _ if self.is_null(row) => out.push(NULL),
            Form::Four(bytes) => put_short(of_word(u32::from_le_bytes(bytes.as_chunks().0[row]).into()), out),
            Form::Eight(bytes) => put_short(of_word(u64::from_le_bytes(bytes.as_chunks().0[row])), out),
            Form::Fixed(bytes, width) => {
                let value = &bytes[row * width..][..*width];
                put_value(Some(&value[..value.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]), out);
            }
            Form::Views(array) => {
                let view = array.views()[row];
                if view as u32 as usize > INLINE {
                    return put_value(Some(array.value(row)), out);
                }
                put_short(of_inline_view(view), out);
            }
            Form::Nested(rows) => put_value(Some(rows.row(row).data()), out),
        }
    }
}
