//! The first row of each key.

use std::sync::Arc;

use arrow_array::Int64Array;
use arrow_schema::DataType;
use brimful::batch::{Assembler, Batch, Batches, Grouping, Groups, Packing, Place, Probe, Unpacker, take_value};
use brimful::table::{Cell, Column, Kind, Row, RowBuilder};
use brimful::{Aggregate, Key, PairRdd, Position, Rdd, ReadKey, Record, Result};

use super::prepared_keys;
use crate::DataFrame;
use crate::operand::Operand;
use crate::plan::{Lineage, Operator, Plan};
use crate::value::{Dictionary, Equality, Field, KeyForm, Keys, Purpose};

/// Makes a record of its key.
type Restore = for<'a> fn(&'a [u8], &'a mut RowBuilder) -> &'a [u8];

/// A state is a count if there is one, the first position, and what is kept of the record there.
#[derive(Clone, Copy)]
pub struct First {
    pub counted: bool,
}

impl First {
    fn count_len(self) -> usize {
        if self.counted { size_of::<u64>() } else { 0 }
    }

    pub fn state<'a>(self, position: Position, kept: &[u8], state: &'a mut Vec<u8>) -> &'a [u8] {
        state.clear();
        state.extend_from_slice(&1u64.to_le_bytes()[..self.count_len()]);
        position.write_key(state, false);
        state.extend_from_slice(kept);
        state
    }

    #[inline(always)]
    fn add(self, state: &mut [u8], more: &[u8]) {
        if let Some((count, more)) = state.first_chunk_mut().zip(more.first_chunk()).filter(|_| self.counted) {
            *count = (u64::from_le_bytes(*count) + u64::from_le_bytes(*more)).to_le_bytes();
        }
    }

    /// The merged `states` as records, in input order unless `unordered`. One that keeps nothing gets what `restore`
    /// makes of its key.
    pub fn records(self, states: &PairRdd<[u8], [u8]>, restore: Restore, unordered: bool) -> Rdd<[u8]> {
        // A record starts with its position, so it is its own sort key.
        let records = states.flat_map_with(Default::default, move |(record, builder), key, state, out| {
            let (count, mut kept) = state.split_at(self.count_len());
            kept.clone_into(record);
            Position::read_key(&mut kept, false);
            if kept.is_empty() {
                record.extend_from_slice(restore(key, builder));
            }
            record.extend_from_slice(count);
            out.push(&record[..]);
            Ok(())
        });
        if unordered { records } else { records.sort() }
    }

    /// The count and the content of one of those.
    pub fn read(self, mut record: &[u8]) -> (u64, &[u8]) {
        Position::read_key(&mut record, false);
        let (kept, count) = record.split_at(record.len() - self.count_len());
        (count.try_into().map_or(0, u64::from_le_bytes), kept)
    }
}

impl Aggregate<[u8]> for First {
    fn start(&self, made: &[u8], state: &mut Vec<u8>) -> Result<()> {
        state.extend_from_slice(made);
        Ok(())
    }

    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        self.add(state, other);
        let start = self.count_len();
        // Positions differ, and none is the start of another, so they decide.
        if state[start..] <= other[start..] {
            return Ok(state.len());
        }
        tail.extend_from_slice(&other[start..]);
        Ok(start)
    }
}

impl DataFrame {
    /// The first row of each key, in input order. Without any columns, the key is the whole row.
    pub fn distinct(&self, by: &[impl AsRef<str>]) -> Result<Self> {
        self.distinct_with(by, false, false)
    }

    /// The same, with a last column `count` if it is `counted`, and in any order if `unordered`, which saves a sort.
    pub fn distinct_with(&self, by: &[impl AsRef<str>], counted: bool, unordered: bool) -> Result<Self> {
        let keys = self.plan.fields_or_all(by, Purpose::Equality)?;
        let operands = self.plan.operands()?;
        let mut name = String::from("count");
        while operands.iter().any(|operand| operand.column().name == name) {
            name += "_";
        }
        let count = Column::of_type(name, DataType::Int64);
        let mut columns = Vec::from_iter(operands.iter().map(Operand::passed_on));
        columns.extend(counted.then(|| (count.clone(), Lineage::Computed(None))));
        let distinct = Distinct {
            input: self.plan.clone(),
            width: operands.len(),
            keys,
            count,
            first: First { counted },
            unordered,
        };
        Ok(self.with(Plan::new(&[&self.plan], columns, distinct)))
    }
}

struct Distinct {
    input: Plan,
    /// The number of the input's columns.
    width: usize,
    keys: Vec<Field>,
    count: Column,
    first: First,
    unordered: bool,
}

/// The row of text cells that has this key.
fn row_of_key<'a>(mut key: &'a [u8], builder: &'a mut RowBuilder) -> &'a [u8] {
    while !key.is_empty() {
        builder.push(Cell::text(take_value(&mut key).unwrap_or_default()));
    }
    builder.finish().as_bytes()
}

impl Distinct {
    /// Whether [`row_of_key`] gives the packed row of the `kept` columns, if their cells are text. Such a row need not be
    /// kept beside its key, which nearly halves what is spilled.
    fn keys_are_rows(&self, kept: &[usize], packing: &Packing) -> bool {
        let spells = |(number, (key, &column)): (usize, (&Field, &usize))| {
            (key.operand.index(), key.operand.path()) == (Some(column), None)
                && KeyForm::of(key) == KeyForm::Text
                && key.rules.nulls.is_empty()
                && matches!(packing.places[number], Place::Cell { array: 0, index, .. } if index == number)
        };
        self.keys.len() == kept.len() && self.keys.iter().zip(kept).enumerate().all(spells)
    }
}

impl Operator for Distinct {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        let kept = Vec::from_iter(needed.iter().copied().filter(|&column| column < self.width));
        let (mut batches, own) = self.input.batches_and(&kept, self.keys.iter().map(|key| &key.operand))?;
        let fields = prepared_keys(&mut batches, &self.keys, &own);
        let packing = Packing::new(&batches.places);
        let first = self.first;
        let keys_are_rows = self.keys_are_rows(&kept, &packing);
        let shared = Arc::new((fields, packing.clone()));
        let states = batches.group(Arc::new(first), Grouping::default(), move |_| {
            let shared = shared.clone();
            let mut keys = Keys::default();
            let mut dictionary = Dictionary::new(Dictionary::FEW);
            let mut probe = Probe::default();
            move |batch: &Batch, out: &mut Groups<'_, First>| {
                if batch.len == 0 {
                    return Ok(());
                }
                let (fields, packing) = &*shared;
                Equality::new(batch, fields)?.fill(batch, &mut keys)?;
                let table = &mut *out.table.borrow_mut();
                dictionary.number(&keys);
                dictionary.probe(&keys, table, &mut probe);
                // A task takes its rows in order, so a state that it finds has an earlier one.
                probe.found.iter().for_each(|&found| first.add(table.state(found), &1u64.to_le_bytes()));
                let mut packer = packing.packer(batch)?;
                let mut state = Vec::new();
                for row in probe.missing.iter().map(|&row| row as usize) {
                    let packed = packer.row(row);
                    let is_its_key = keys_are_rows && Row::decode(packed)?.cells().all(|cell| cell.kind == Kind::Text);
                    let kept = if is_its_key { &[] } else { packed };
                    table.insert(keys.get(row), first.state(out.first.plus(row), kept, &mut state))?;
                }
                keys.shrink();
                Ok(())
            }
        });
        let records = first.records(&states, row_of_key, self.unordered).flat_map_to_pairs(
            || (),
            |(), record, out| {
                out.push_pair(&[][..], record);
                Ok(())
            },
        );
        let count = Place::Values(packing.arrays(), self.count.value_type().cloned().expect("it has a type"));
        let mut places = packing.places.iter();
        let places = needed.iter().filter_map(|&column| if column < self.width { places.next() } else { Some(&count) });
        let places = places.cloned().collect();
        Ok(Batches::assemble(&records, packing.arrays() + 1, places, move |sizing| {
            Ok(Counted { first, rows: packing.unpacker(sizing)?, counts: Vec::new() })
        }))
    }
}

/// Makes batches of rows and, last, their counts.
struct Counted {
    first: First,
    rows: Unpacker,
    counts: Vec<i64>,
}

impl Assembler for Counted {
    fn push(&mut self, _: &[u8], record: &[u8]) -> Result<()> {
        let (count, row) = self.first.read(record);
        self.counts.push(count as i64);
        self.rows.push(row);
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    fn take_batch(&mut self) -> Result<Batch> {
        let mut batch = self.rows.finish()?;
        batch.arrays.push(Arc::new(Int64Array::from(std::mem::take(&mut self.counts))));
        Ok(batch)
    }
}
