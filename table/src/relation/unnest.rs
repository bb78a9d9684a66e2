//! A row for each item of a list.

use arrow_array::cast::AsArray;
use arrow_array::{Array, UInt32Array};
use arrow_schema::DataType;
use brimful::batch::{Batch, BatchSink, Place, ValueType, arrow_error};
use brimful::table::Column;
use brimful::{Error, Result};

use super::Relation;

impl Relation {
    /// Its columns, and then the items of each of some `lists`, side by side. A row comes once for each item of its
    /// longest list, and at the least `fewest` times.
    pub fn unnest(&self, lists: &[usize], fewest: usize) -> Result<Self> {
        let item = |&list: &usize| match self.value_type(list).array_type() {
            DataType::List(item) => Ok(Column::of_field(item)),
            _ => Err(Error::setting(format!("only a list can be unnested, and not {}", self.value_type(list)))),
        };
        let items = lists.iter().map(item).collect::<Result<Vec<_>>>()?;
        let types = Vec::from_iter(items.iter().filter_map(|item| item.value_type().cloned()));
        let lists = lists.to_vec();
        Ok(self.step(self.passed_on().chain(items.into_iter().map(|item| (item, None))), move |input, needed| {
            let passed = Vec::from_iter(needed.iter().copied().filter(|&column| column < input.width()));
            let batches = input.batches(passed.iter().chain(&lists).copied())?;
            let arrays = Vec::from_iter(batches.places.iter().map(Place::array));
            let mut kept = 0..;
            let place = |&column: &usize| match column.checked_sub(input.width()) {
                Some(list) => Some(Place::Values(passed.len() + list, types[list].clone())),
                None => Some(Place::Values(kept.next()?, input.value_type(column).clone())),
            };
            let layout = (arrays.len(), needed.iter().filter_map(place).collect());
            let types = types.clone();
            Ok(batches.flat_map("unnest", layout, move |batch, memory, sink| {
                let chosen = batch.with_arrays(arrays.iter().map(|&array| batch.arrays[array].clone()).collect());
                unnest(chosen, &types, fewest, memory.sizing().batch(), sink)
            }))
        }))
    }
}

/// The last arrays of `batch` are the lists, whose items have these `types`.
fn unnest(mut batch: Batch, types: &[ValueType], fewest: usize, most_bytes: usize, sink: BatchSink<'_>) -> Result<()> {
    let lists = batch.arrays.split_off(batch.arrays.len() - types.len());
    let lists = Vec::from_iter(lists.iter().map(|list| list.as_list::<i32>()));
    let len =
        |list: usize, row: usize| if lists[list].is_null(row) { 0 } else { lists[list].value_length(row) as usize };
    let mut flush = |rows: &mut Vec<u32>, positions: &mut Vec<usize>| {
        let mut unnested = batch.take(rows)?;
        for (number, (list, value_type)) in lists.iter().zip(types).enumerate() {
            let item = |(&row, &position): (&u32, &usize)| {
                (position < len(number, row as usize)).then(|| list.offsets()[row as usize] as u32 + position as u32)
            };
            let items = UInt32Array::from_iter(rows.iter().zip(&*positions).map(item));
            let items = arrow_select::take::take(list.values(), &items, None).map_err(arrow_error)?;
            unnested.arrays.push(value_type.adopt(&items)?);
        }
        rows.clear();
        positions.clear();
        sink(&unnested)
    };
    let (mut rows, mut positions) = (Vec::new(), Vec::new());
    let mut bytes = 0;
    for row in 0..batch.len {
        let row_bytes = batch.row_bytes(row);
        for position in 0..(0..lists.len()).map(|list| len(list, row)).fold(fewest, usize::max) {
            rows.push(row as u32);
            positions.push(position);
            bytes += row_bytes;
            if rows.len() == Batch::MOST_ROWS || bytes > most_bytes {
                flush(&mut rows, &mut positions)?;
                bytes = 0;
            }
        }
    }
    if rows.is_empty() { Ok(()) } else { flush(&mut rows, &mut positions) }
}
