//! The rows of a sort that are among the top ones of their group.
//!
//! A candidate is its sort key, its packed row, the length of that and its rank, so candidates sort as their rows do. A group's
//! state keeps its best ones, and rejects most rows by one comparison. Where they would make it too long they go to the
//! group's list instead, and the state counts those.

use std::sync::Arc;

use brimful::batch::{Batch, Batches, Grouping, Groups, Packing, Probe, put_value, take_value};
use brimful::{Aggregate, Emitter, Key, Rdd, Result};

use super::{prepared, prepared_keys};
use crate::plan::{Operator, Plan};
use crate::value::{Dictionary, Equality, Field, Keys, OrderKeys};

/// Every row looks through its group's state, so that must stay short.
const MOST_KEPT: u64 = 32;
const WORD: usize = size_of::<u64>();
const HEADER: usize = 2 * WORD;

pub struct TopPer {
    pub input: Plan,
    pub keys: Vec<Field>,
    pub groups: Vec<Field>,
    pub top: u64,
}

/// A state is the length of the group's list, a bar, and then up to this many candidates in order. The bar is the
/// [rank](OrderKeys::rank) of the last once there are so many.
struct Best(usize);

/// The bar that no row is over. It also stands for the rank of a candidate that has none.
const NO_BAR: u64 = u64::MAX;

fn listed(state: &[u8]) -> u64 {
    state.first_chunk().copied().map_or(0, u64::from_le_bytes)
}

#[inline(always)]
fn bar(state: &[u8]) -> u64 {
    state[WORD..].first_chunk().copied().map_or(NO_BAR, u64::from_le_bytes)
}

fn candidates(state: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = &state[HEADER..];
    std::iter::from_fn(move || take_value(&mut rest))
}

impl Aggregate<[u8]> for Best {
    fn start(&self, made: &[u8], state: &mut Vec<u8>) -> Result<()> {
        state.extend_from_slice(made);
        Ok(())
    }

    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        let count = listed(state) + listed(other);
        state[..WORD].copy_from_slice(&count.to_le_bytes());
        let (mut own, mut others) = (candidates(state).peekable(), candidates(other).peekable());
        let better = std::iter::from_fn(|| {
            own.next_if(|own| others.peek().is_none_or(|other| own < other)).or_else(|| others.next())
        });
        tail.extend(NO_BAR.to_le_bytes());
        for (place, candidate) in (1..=self.0).zip(better) {
            put_value(Some(candidate), tail);
            if place == self.0 {
                tail[..WORD].copy_from_slice(&candidate[candidate.len() - WORD..]);
            }
        }
        Ok(WORD)
    }
}

impl Operator for TopPer {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        let fields = self.keys.iter().chain(&self.groups);
        let (mut batches, own) = self.input.batches_and(needed, fields.map(|field| &field.operand))?;
        let order = prepared(&mut batches, &self.keys, &own);
        let groups = prepared_keys(&mut batches, &self.groups, &own[self.keys.len()..]);
        let packing = Packing::new(&batches.places);
        let kept = if self.top <= MOST_KEPT { self.top as usize } else { 0 };
        let shared = Arc::new((order, groups, packing.clone()));
        let states = batches.group(Arc::new(Best(kept)), Grouping { has_lists: true, heap: 0 }, move |sizing| {
            let shared = shared.clone();
            let longest = sizing.best_rows().checked_div(kept).unwrap_or(0);
            let mut keys = Keys::default();
            let mut dictionary = Dictionary::new(Dictionary::FEW);
            let mut probe = Probe::default();
            move |batch: &Batch, out: &mut Groups<'_, Best>| {
                if batch.len == 0 {
                    return Ok(());
                }
                let (order, groups, packing) = &*shared;
                Equality::new(batch, groups)?.fill(batch, &mut keys)?;
                let (order, first) = (OrderKeys::new(batch, order), out.first);
                let write_key = |row: usize, key: &mut Vec<u8>| {
                    key.clear();
                    order.write(row, key, |_| true).inspect_err(|_| batch.blame(row))?;
                    first.plus(row).write_key(key, false);
                    Ok::<_, brimful::Error>(())
                };
                let mut candidate = Vec::new();
                let mut table = out.table.borrow_mut();
                dictionary.number(&keys);
                dictionary.probe(&keys, &table, &mut probe);
                for &found in &probe.found {
                    let (row, state) = (found.row as usize, &*table.state(found));
                    let may_win = match order.rank(row) {
                        Some(rank) if rank != bar(state) && bar(state) != NO_BAR => rank < bar(state),
                        _ => match kept.checked_sub(1).and_then(|last| candidates(state).nth(last)) {
                            Some(worst) => write_key(row, &mut candidate).map(|()| *candidate < *worst)?,
                            None => true,
                        },
                    };
                    probe.missing.extend(may_win.then_some(found.row));
                }
                drop(table);

                let mut packer = packing.packer(batch)?;
                let mut state = Vec::new();
                for row in probe.missing.iter().map(|&row| row as usize) {
                    write_key(row, &mut candidate)?;
                    let packed = packer.row(row);
                    candidate.reserve_exact(packed.len() + size_of::<u32>() + WORD);
                    candidate.extend_from_slice(packed);
                    candidate.extend((packed.len() as u32).to_le_bytes());
                    let rank = order.rank(row).unwrap_or(NO_BAR);
                    candidate.extend(rank.to_le_bytes());
                    let is_listed = candidate.len() > longest;
                    state.clear();
                    state.extend(u64::from(is_listed).to_le_bytes());
                    state.extend(if kept == 1 && !is_listed { rank } else { NO_BAR }.to_le_bytes());
                    if is_listed {
                        out.list(keys.get(row), &candidate[..], &[])?;
                    } else {
                        put_value(Some(&candidate), &mut state);
                    }
                    out.table.borrow_mut().insert(keys.get(row), &state[..])?;
                }
                keys.shrink();
                Ok(())
            }
        });
        let top = self.top;
        let winners: Rdd<[u8]> = states.flat_map_with(Group::default, move |group, key, value, out| {
            group.read(key, value, top, out);
            Ok(())
        });
        let rows = winners.sort().flat_map_to_pairs(
            || (),
            |(), candidate, out| {
                let (rest, len) =
                    candidate[..candidate.len() - WORD].split_last_chunk().expect("a length comes before its rank");
                out.push_pair(&[][..], &rest[rest.len() - u32::from_le_bytes(*len) as usize..]);
                Ok(())
            },
        );
        Ok(Batches::unpack(&rows, &packing))
    }
}

/// The group that is being read: its state, and then its list.
#[derive(Default)]
struct Group {
    key_len: usize,
    /// The state's candidates that are not yet passed on, from the worst to the best.
    waiting: Vec<Vec<u8>>,
    /// How many entries of the list are to come, and how many rows are still wanted.
    unread: u64,
    wanted: u64,
}

impl Group {
    fn read(&mut self, key: &[u8], value: &[u8], top: u64, out: &mut Emitter<'_, [u8]>) {
        if self.unread == 0 {
            if listed(value) == 0 {
                return out.extend(candidates(value));
            }
            *self = Self {
                key_len: key.len(),
                waiting: candidates(value).map(Vec::from).collect(),
                unread: listed(value),
                wanted: top,
            };
            return self.waiting.reverse();
        }
        let entry = &key[self.key_len..];
        self.unread -= 1;
        while let Some(better) = self.waiting.pop_if(|waiting| **waiting < *entry) {
            self.pass(&better, out);
        }
        self.pass(entry, out);
        while let Some(rest) = self.waiting.pop_if(|_| self.unread == 0) {
            self.pass(&rest, out);
        }
    }

    fn pass(&mut self, candidate: &[u8], out: &mut Emitter<'_, [u8]>) {
        if self.wanted > 0 {
            self.wanted -= 1;
            out.push(candidate);
        }
    }
}
