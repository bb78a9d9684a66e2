//! Arrow's arrays to cells.

use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type};
use arrow_array::{Array, StringViewArray};
use arrow_json::writer::{Encoder, EncoderFactory, EncoderOptions, NullableEncoder, make_encoder};
use arrow_schema::{ArrowError, DataType, FieldRef};
use brimful_memory::Result;

use super::schema::{holds_json, map_leaves};
use crate::{Cell, RowBuilder, check_utf8, json};

/// JSON has no NaN or infinity, and Arrow would write them as nulls. As strings, it reads them back.
#[derive(Debug)]
struct AllFloats;

struct Floats<'a, F>(&'a [F]);

impl<F: Copy + Into<f64> + std::fmt::Debug> Encoder for Floats<'_, F> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let number = self.0[row];
        _ = if number.into().is_finite() { write!(out, "{number:?}") } else { write!(out, "\"{number:?}\"") };
    }
}

impl EncoderFactory for AllFloats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        let floats: Box<dyn Encoder> = match array.data_type() {
            DataType::Float32 => Box::new(Floats(array.as_primitive::<Float32Type>().values())),
            DataType::Float64 => Box::new(Floats(array.as_primitive::<Float64Type>().values())),
            _ => return Ok(None),
        };
        Ok(Some(NullableEncoder::new(floats, array.nulls().cloned())))
    }
}

pub(super) fn encoder_options() -> EncoderOptions {
    EncoderOptions::default().with_explicit_nulls(true).with_encoder_factory(Arc::new(AllFloats))
}

/// One column of a batch.
pub(super) enum Cells<'a> {
    Text(&'a StringViewArray),
    Json(&'a StringViewArray),
    Other(NullableEncoder<'a>),
}

impl<'a> Cells<'a> {
    pub fn new(field: &'a FieldRef, array: &'a dyn Array, options: &'a EncoderOptions) -> Result<Self, ArrowError> {
        let mut has_interval = false;
        map_leaves(field.data_type(), &mut |leaf| {
            has_interval |= matches!(leaf, DataType::Interval(_));
            leaf.clone()
        });
        if has_interval {
            return Err(ArrowError::NotYetImplemented("intervals, whose months Arrow drops".into()));
        }
        Ok(match array.as_string_view_opt() {
            Some(strings) if holds_json(field) => Self::Json(strings),
            Some(strings) => Self::Text(strings),
            None => Self::Other(make_encoder(field, array, options)?),
        })
    }

    #[inline]
    pub fn push(&mut self, row: usize, builder: &mut RowBuilder, scratch: &mut Vec<u8>) -> Result<()> {
        scratch.clear();
        match self {
            Self::Text(strings) if strings.is_valid(row) => {
                builder.push(Cell::text(strings.value(row)));
                return Ok(());
            }
            Self::Json(strings) if strings.is_valid(row) => {
                // What is not JSON stays text, and line breaks between tokens would end a line of JSON Lines.
                let text = strings.value(row).trim();
                if serde_json::from_str::<serde::de::IgnoredAny>(text).is_err() {
                    builder.push(Cell::text(text));
                    return Ok(());
                }
                scratch.extend(text.bytes().filter(|byte| !b"\r\n".contains(byte)));
            }
            Self::Other(values) if !values.is_null(row) => values.encode(row, scratch),
            _ => scratch.extend_from_slice(b"null"),
        }
        json::push_value(builder, check_utf8(scratch, &mut 0)?)
    }
}
