//! Parquet's plain encoding, in which values stand one after another. Dictionaries are stored so too.

use std::sync::Arc;

use arrow_array::builder::BinaryViewBuilder;
use arrow_array::{ArrayRef, make_array};
use arrow_buffer::{ArrowNativeType, Buffer};
use arrow_data::ArrayData;
use arrow_schema::DataType;
use bytes::{Buf, Bytes};
use parquet::basic::Type as PhysicalType;
use parquet::schema::types::ColumnDescriptor;

use crate::ValueType;
use crate::batch::Selection;

/// The bytes of the length before a string.
const LENGTH: usize = size_of::<u32>();

/// How the stored values of a column become an array.
pub(super) struct Plain {
    form: Form,
    data_type: DataType,
}

#[derive(Clone, Copy)]
enum Form {
    /// Numbers of so many bytes, as an array has them.
    Native(usize),
    /// Decimals of four bytes.
    Widened,
    /// Decimals of so many bytes, up to eight, with the highest first.
    BigEndian(usize),
    /// Each value comes after its length.
    Bytes { is_text: bool },
}

impl Plain {
    /// `None` for the rarer types, such as booleans and long decimals.
    pub fn of(leaf: &ColumnDescriptor, value_type: &ValueType) -> Option<Self> {
        use PhysicalType::*;
        let data_type = value_type.field().data_type();
        let form = match (leaf.physical_type(), data_type, data_type.primitive_width()) {
            (INT32 | FLOAT, _, Some(4)) => Form::Native(4),
            (INT64 | DOUBLE, _, Some(8)) => Form::Native(8),
            (INT32, DataType::Decimal64(..), _) => Form::Widened,
            (FIXED_LEN_BYTE_ARRAY, DataType::Decimal64(..), _) if (1..=8).contains(&leaf.type_length()) => {
                Form::BigEndian(leaf.type_length() as usize)
            }
            (BYTE_ARRAY, DataType::Utf8View, _) => Form::Bytes { is_text: true },
            (BYTE_ARRAY, DataType::BinaryView, _) => Form::Bytes { is_text: false },
            _ => return None,
        };
        Some(Self { form, data_type: value_type.array_type().clone() })
    }

    /// Passes the next values of a `page`, and returns the selected ones. It is `None` if they are not valid.
    pub fn take(&self, page: &mut Bytes, selection: Selection<'_>) -> Option<ArrayRef> {
        fn fixed<const N: usize>(value: &[u8]) -> [u8; N] {
            value.try_into().expect("it has the width of its form")
        }
        match self.form {
            Form::Native(width) if selection.count() == selection.len => {
                let values = (selection.len * width <= page.len()).then(|| page.split_to(selection.len * width))?;
                self.array(values.into(), selection.len)
            }
            Form::Native(4) => self.take_fixed(page, selection, 4, |value| i32::from_le_bytes(fixed(value))),
            Form::Native(_) => self.take_fixed(page, selection, 8, |value| i64::from_le_bytes(fixed(value))),
            Form::Widened => self.take_fixed(page, selection, 4, |value| i64::from(i32::from_le_bytes(fixed(value)))),
            Form::BigEndian(width) => self.take_fixed(page, selection, width, |value| {
                value[1..].iter().fold(i64::from(value[0] as i8), |high, &byte| high << 8 | i64::from(byte))
            }),
            Form::Bytes { is_text } => take_bytes(page, selection, is_text),
        }
    }

    #[inline(always)]
    fn take_fixed<T: ArrowNativeType>(
        &self,
        page: &mut Bytes,
        selection: Selection<'_>,
        width: usize,
        decode: impl Fn(&[u8]) -> T,
    ) -> Option<ArrayRef> {
        let bytes = page.get(..selection.len * width)?;
        let values: Vec<T> = match selection.offsets() {
            Some(offsets) => offsets.map(|offset| decode(&bytes[offset * width..][..width])).collect(),
            None => bytes.chunks_exact(width).map(decode).collect(),
        };
        page.advance(selection.len * width);
        self.array(values.into(), selection.count())
    }

    /// The values are copied only if they are not aligned.
    fn array(&self, values: Buffer, len: usize) -> Option<ArrayRef> {
        let data = ArrayData::builder(self.data_type.clone()).len(len).add_buffer(values);
        data.align_buffers(true).build().ok().map(make_array)
    }

    /// The most that an array takes beside its page, if that has up to so many `bytes` and `values`.
    pub fn array_bytes(&self, bytes: usize, values: usize) -> usize {
        let (stored, decoded) = match self.form {
            Form::Native(width) => (width, width),
            Form::Widened => (size_of::<i32>(), size_of::<i64>()),
            Form::BigEndian(width) => (width, size_of::<i64>()),
            Form::Bytes { .. } => (LENGTH, size_of::<u128>()),
        };
        values.min(bytes / stored).saturating_mul(decoded)
    }
}

/// The values are views of the page.
fn take_bytes(page: &mut Bytes, selection: Selection<'_>, is_text: bool) -> Option<ArrayRef> {
    let bytes = &page[..];
    let mut views = BinaryViewBuilder::with_capacity(selection.count().min(bytes.len() / LENGTH));
    let block = views.append_block(page.clone().into());
    let mut wanted = selection.offsets().map(Iterator::peekable);
    let mut end = 0;
    for row in 0..selection.len {
        let len = u32::from_le_bytes(*bytes[end..].first_chunk()?);
        let start = end + LENGTH;
        end = Some(start + len as usize).filter(|&end| end <= bytes.len())?;
        if wanted.as_mut().is_none_or(|offsets| offsets.next_if_eq(&row).is_some()) {
            views.try_append_view(block, start as u32, len).ok()?;
        }
    }
    let values = views.finish();
    // The lengths of short values are ASCII themselves, so one look mostly settles all.
    let is_valid = !is_text
        || 4 * selection.count() > selection.len && bytes[..end].is_ascii()
        || values.bytes_iter().all(|value| simdutf8::basic::from_utf8(value).is_ok());
    page.advance(end);
    is_valid.then(|| Arc::new(values) as _)
}
