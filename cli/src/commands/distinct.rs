//! `distinct`.

use brimful::table::{Cell, Column, Row, RowBuilder, Table};
use brimful::{Aggregate, PairRdd, Position, Rdd, Record, Result};

use crate::args::Distinct;
use crate::projection::Projection;
use crate::session::Session;
use crate::sheet::parse_list;
use crate::value::{Field, equality_key};

/// A state is a count, the first position, and what is kept of the record there.
struct First;

const COUNT: usize = size_of::<u64>();
const KEPT: usize = COUNT + size_of::<u128>();

fn first_state<'a>(position: &Position, kept: &[u8], state: &'a mut Vec<u8>) -> &'a [u8] {
    state.clear();
    state.extend_from_slice(&1u64.to_le_bytes());
    state.extend_from_slice(&position.to_bits().to_be_bytes());
    state.extend_from_slice(kept);
    state
}

fn count(state: &[u8]) -> u64 {
    state.first_chunk().copied().map_or(0, u64::from_le_bytes)
}

impl Aggregate<[u8]> for First {
    fn start(&self, made: &[u8], state: &mut Vec<u8>) -> Result<()> {
        state.extend_from_slice(made);
        Ok(())
    }

    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        let total = count(state) + count(other);
        state[..COUNT].copy_from_slice(&total.to_le_bytes());
        if state[COUNT..KEPT] <= other[COUNT..KEPT] {
            return Ok(state.len());
        }
        tail.extend_from_slice(&other[COUNT..]);
        Ok(COUNT)
    }
}

/// The merged states, in input order unless `unordered`. With `keep_keys`, each has its key at the end.
fn firsts(states: &PairRdd<[u8], [u8]>, keep_keys: bool, unordered: bool) -> Rdd<[u8]> {
    let merged = states.combine_by_key(First).flat_map_with(Vec::new, move |both, key, state, out| {
        state.clone_into(both);
        both.extend_from_slice(if keep_keys { key } else { &[] });
        out.push(&both[..]);
        Ok(())
    });
    if unordered {
        return merged;
    }
    merged.sort_with(|state, order| {
        order.push_with(|out| out.extend_from_slice(&state[COUNT..KEPT]));
        Ok(())
    })
}

pub fn distinct(session: &Session<'_>, args: &Distinct) -> Result<()> {
    let (source, counted) = (session.open(&args.files, !args.by.is_empty())?, args.count);
    if let Some(lines) = session.plain_lines(&source)?.filter(|_| args.by.is_empty()) {
        let states = lines.with_positions().flat_map_to_pairs(Vec::new, |state, position, line, out| {
            out.push_pair(line, first_state(position, &[], state));
            Ok(())
        });
        let lines: Rdd<[u8]> =
            firsts(&states, true, args.unordered).flat_map_with(Vec::new, move |line, state, out| {
                state[KEPT..].clone_into(line);
                if counted {
                    let end = line.len() - usize::from(line.ends_with(b"\r"));
                    line.splice(end..end, [b'\t'].into_iter().chain(itoa::Buffer::new().format(count(state)).bytes()));
                }
                out.push(&line[..]);
                Ok(())
            });
        return lines.save_lines(session.path());
    }

    let sheet = session.sheet(&source)?.filtered(&session.args.input.tests)?;
    let keys = sheet.fields_or_all(&args.by)?;
    keys.iter().filter(|key| key.modifiers.as_number).try_for_each(Field::check_numbers)?;
    let mut count_name = String::from("count");
    while sheet.columns.iter().any(|column| column.name == count_name) {
        count_name += "_";
    }
    // `--select` may place the count, which comes last otherwise.
    let choose = |name: &str| if counted && name == count_name { Ok(None) } else { sheet.find(name).map(Some) };
    let mut selection = parse_list(&session.args.output.select, choose)?;
    if selection.is_empty() {
        selection.extend((0..sheet.columns.len()).map(Some));
    }
    if counted && !selection.contains(&None) {
        selection.push(None);
    }

    let kept = Projection::new(selection.iter().flatten().copied());
    let rows = sheet.rows(keys.iter().map(|key| key.index).chain(selection.iter().flatten().copied()));
    let buffers = <(Vec<u8>, Vec<u8>, RowBuilder)>::default;
    let states = rows.with_positions().flat_map_to_pairs(buffers, move |(key, state, builder), position, row, out| {
        let (key, _) = equality_key(&keys, row, key)?;
        let row = kept.of(row, builder);
        out.push_pair(key, first_state(position, row.as_bytes(), state));
        Ok(())
    });
    let count_place = selection.iter().position(Option::is_none);
    let rows = firsts(&states, false, args.unordered).flat_map_with(RowBuilder::default, move |builder, state, out| {
        let row = Row::decode(&state[KEPT..])?;
        let Some(place) = count_place else {
            out.push(row);
            return Ok(());
        };
        builder.extend_from(row, 0..place);
        builder.push(Cell::number(itoa::Buffer::new().format(count(state))));
        builder.extend_from(row, place..row.len());
        out.push(builder.finish());
        Ok(())
    });
    let columns =
        selection.iter().map(|column| column.map_or_else(|| Column::typed(&count_name), |it| sheet.column(it)));
    session.save(Table { columns: columns.collect(), rows }, sheet.style)
}
