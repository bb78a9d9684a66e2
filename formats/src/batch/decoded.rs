//! A column whose values may still be codes in a dictionary.

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, UInt32Array};
use arrow_select::take::take;
use brimful_memory::Result;

use super::Selection;
use crate::arrow_error;

#[derive(Clone)]
pub(crate) struct Decoded {
    /// The values, or their codes as `u32`s. Each code that is not null is in the dictionary.
    pub array: ArrayRef,
    pub dictionary: Option<ArrayRef>,
}

impl Decoded {
    pub fn plain(array: ArrayRef) -> Self {
        Self { array, dictionary: None }
    }

    /// The selected rows of an array.
    pub fn selected(array: &ArrayRef, selection: Selection<'_>) -> Result<Self> {
        let all = Self::plain(array.clone());
        let Some(offsets) = selection.offsets() else { return Ok(all) };
        all.take(&UInt32Array::from_iter_values(offsets.map(|offset| offset as u32)))
    }

    /// The dictionary and the codes, if it has those.
    pub fn coded(&self) -> Option<(&ArrayRef, &UInt32Array)> {
        Some((self.dictionary.as_ref()?, self.array.as_primitive()))
    }

    /// The rows at some places. A place that is null gives a null.
    pub fn take(&self, places: &UInt32Array) -> Result<Self> {
        Ok(Self { array: take(&self.array, places, None).map_err(arrow_error)?, dictionary: self.dictionary.clone() })
    }

    pub fn values(&self) -> Result<ArrayRef> {
        match self.coded() {
            Some((dictionary, codes)) => take(dictionary, codes, None).map_err(arrow_error),
            None => Ok(self.array.clone()),
        }
    }

    /// The rows of some parts, which have no two dictionaries.
    #[cfg(feature = "parquet")]
    pub fn concat(mut parts: Vec<Self>) -> Result<Self> {
        if parts.len() == 1 {
            return Ok(parts.remove(0));
        }
        if parts.iter().any(|part| part.dictionary.is_none()) {
            parts = parts.iter().map(|part| part.values().map(Self::plain)).collect::<Result<_>>()?;
        }
        let array = arrow_select::concat::concat(&Vec::from_iter(parts.iter().map(|part| &*part.array)));
        Ok(Self { array: array.map_err(arrow_error)?, ..parts.remove(0) })
    }
}
