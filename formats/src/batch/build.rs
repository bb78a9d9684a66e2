//! Making an array of any type from the bytes of its values.

use std::sync::Arc;

use arrow_array::builder::make_view;
use arrow_array::{ArrayRef, BinaryViewArray, BooleanArray, NullArray, make_array};
use arrow_buffer::{BooleanBuffer, NullBuffer, bit_util};
use arrow_data::ArrayData;
use arrow_row::{RowConverter, Rows, SortField};
use arrow_schema::DataType;
use brimful_memory::Result;

use crate::{ValueType, arrow_error};

/// A view holds a value of up to this many bytes itself.
pub(super) const INLINE: usize = arrow_data::MAX_INLINE_VIEW_LEN as usize;
/// Values of up to this width are copied as one integer.
pub(super) const WORD: usize = size_of::<u128>();

/// The width of each value, if they all have the same.
pub(super) fn fixed_width(data_type: &DataType) -> Option<usize> {
    match data_type {
        DataType::Boolean => Some(1),
        DataType::Null => Some(0),
        DataType::FixedSizeBinary(width) => Some(*width as usize),
        other => other.primitive_width(),
    }
}

/// The first bytes as the low ones of a word. Fewer than fill it are taken in two loads that may overlap, since a copy
/// of their length would be a call.
#[inline(always)]
fn first_word(bytes: &[u8]) -> u128 {
    let len = bytes.len();
    if let Some(&word) = bytes.first_chunk() {
        u128::from_le_bytes(word)
    } else if let (Some(&low), Some(&high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        u128::from(u64::from_le_bytes(low)) | u128::from(u64::from_le_bytes(high)) << (8 * (len - 8))
    } else if let (Some(&low), Some(&high)) = (bytes.first_chunk(), bytes.last_chunk()) {
        (u64::from(u32::from_le_bytes(low)) | u64::from(u32::from_le_bytes(high)) << (8 * (len - 4))).into()
    } else if len > 0 {
        [0, len / 2, len - 1].into_iter().fold(0, |word, at| word | u32::from(bytes[at]) << (8 * at)).into()
    } else {
        0
    }
}

/// Nested values are stored in Arrow's row format.
pub(super) fn converter(data_type: &DataType) -> Result<RowConverter> {
    RowConverter::new(vec![SortField::new(data_type.clone())]).map_err(arrow_error)
}

/// Takes values in the form that [`Values`](crate::Values) gives.
pub struct ArrayBuilder {
    data_type: DataType,
    form: Form,
    /// Values of a fixed width, or the long ones of views.
    bytes: Vec<u8>,
    len: usize,
    /// The rows that are null. Most columns have none, and then pay nothing.
    nulls: Vec<u32>,
}

enum Form {
    Fixed(usize),
    Views(Vec<u128>),
    Nested(Box<Nested>),
}

struct Nested {
    converter: RowConverter,
    rows: Rows,
    null: Rows,
}

impl ArrayBuilder {
    /// A builder with room for `capacity` values.
    pub fn new(value_type: &ValueType, capacity: usize) -> Result<Self> {
        let data_type = value_type.array_type().clone();
        let width = fixed_width(&data_type);
        let form = match width {
            Some(width) => Form::Fixed(width),
            None if data_type == DataType::BinaryView => Form::Views(Vec::with_capacity(capacity)),
            None => {
                let converter = converter(&data_type)?;
                let null = converter.convert_columns(&[value_type.nulls(1)]).map_err(arrow_error)?;
                Form::Nested(Box::new(Nested { rows: converter.empty_rows(0, 0), null, converter }))
            }
        };
        let bytes = Vec::with_capacity(width.map_or(0, |width| capacity * width + WORD));
        Ok(Self { data_type, form, bytes, len: 0, nulls: Vec::new() })
    }

    /// Adds a value of a fixed width of up to 16 bytes, which are the low ones of `bits`.
    #[inline(always)]
    pub fn push_bits(&mut self, bits: i128) {
        let Form::Fixed(width) = self.form else { unreachable!("only values of a fixed width have bits") };
        self.bytes.extend_from_slice(&bits.to_le_bytes());
        self.len += 1;
        self.bytes.truncate(self.len * width);
    }

    /// Adds a value or a null.
    #[inline(always)]
    pub fn push(&mut self, value: Option<&[u8]>) {
        self.push_first(value.unwrap_or_default(), value.map(<[u8]>::len));
    }

    /// Adds the value that is the first `len` of `bytes`. With more behind it, it is copied in one step.
    #[inline(always)]
    pub(crate) fn push_first(&mut self, bytes: &[u8], len: Option<usize>) {
        if len.is_none() {
            self.nulls.push(self.len as u32);
        }
        let value = &bytes[..len.unwrap_or(0)];
        match &mut self.form {
            Form::Fixed(..=WORD) => return self.push_bits((first_word(bytes) & MASKS[value.len()]) as i128),
            &mut Form::Fixed(width) => {
                self.bytes.extend_from_slice(value);
                self.bytes.resize((self.len + 1) * width, 0);
            }
            Form::Views(views) if value.len() <= INLINE => {
                views.push((first_word(bytes) & MASKS[value.len()]) << 32 | value.len() as u128);
            }
            Form::Views(views) => {
                views.push(make_view(value, 0, self.bytes.len() as u32));
                self.bytes.extend_from_slice(value);
            }
            Form::Nested(nested) => nested.push(len.map(|_| value)),
        }
        self.len += 1;
    }

    /// The values that were added since the last call.
    pub fn finish(&mut self) -> Result<ArrayRef> {
        let len = std::mem::take(&mut self.len);
        let foreseen = self.bytes.len().min(len * WORD) + WORD;
        let bytes = std::mem::replace(&mut self.bytes, Vec::with_capacity(foreseen));
        let nulls = (!self.nulls.is_empty()).then(|| {
            let mut valid = vec![u8::MAX; len.div_ceil(8)];
            self.nulls.drain(..).for_each(|row| bit_util::unset_bit(&mut valid, row as usize));
            NullBuffer::new(BooleanBuffer::new(valid.into(), 0, len))
        });
        let array: Result<ArrayRef, _> = match (&mut self.form, &self.data_type) {
            (_, DataType::Null) => Ok(Arc::new(NullArray::new(len))),
            (_, DataType::Boolean) => {
                Ok(Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(len, |row| bytes[row] != 0), nulls)))
            }
            (Form::Fixed(_), data_type) => {
                let data = ArrayData::builder(data_type.clone()).len(len).nulls(nulls).add_buffer(bytes.into());
                data.align_buffers(true).build().map(make_array)
            }
            (Form::Views(views), _) => {
                let views = std::mem::replace(views, Vec::with_capacity(len));
                BinaryViewArray::try_new(views.into(), vec![bytes.into()], nulls).map(|array| Arc::new(array) as _)
            }
            (Form::Nested(nested), _) => {
                let rows = std::mem::replace(&mut nested.rows, nested.converter.empty_rows(0, 0));
                nested.converter.convert_rows(&rows).map(|mut arrays| arrays.remove(0))
            }
        };
        array.map_err(arrow_error)
    }
}

impl Nested {
    fn push(&mut self, value: Option<&[u8]>) {
        let parser = self.converter.parser();
        self.rows.push(value.map_or(self.null.row(0), |bytes| parser.parse(bytes)));
    }
}

/// For each length, the mask of so many low bytes.
pub(super) const MASKS: [u128; WORD + 1] = {
    let (mut masks, mut len) = ([u128::MAX; WORD + 1], 0);
    while len < WORD {
        masks[len] = (1 << (8 * len)) - 1;
        len += 1;
    }
    masks
};
