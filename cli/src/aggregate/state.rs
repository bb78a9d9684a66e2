//! A group's state: its parts, each after its length. That is one byte, or 255 and a `u32`.

use brimful::{Aggregate, Result};

use super::part::Merge;

const LONG: u8 = u8::MAX;

/// Appends the part that `write` appends.
#[inline(always)]
pub fn push_part<T>(state: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let header = state.len();
    state.push(0);
    let result = write(state);
    let len = state.len() - header - 1;
    state[header] = len.min(LONG.into()) as u8;
    if len >= LONG.into() {
        state.splice(header + 1..header + 1, (len as u32).to_le_bytes());
    }
    result
}

/// Where the content of the part at `at` is.
#[inline(always)]
fn bounds(state: &[u8], at: usize) -> Option<std::ops::Range<usize>> {
    match *state.get(at)? {
        LONG => Some(at + 5..at + 5 + u32::from_le_bytes(*state[at + 1..].first_chunk()?) as usize),
        len => Some(at + 1..at + 1 + usize::from(len)),
    }
}

/// The parts in order.
#[inline]
pub fn parts(state: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::successors(bounds(state, 0), |part| bounds(state, part.end)).map(|part| &state[part])
}

/// Merges states that are made before they reach it. They may end after any part.
pub struct Merger(pub Vec<Merge>);

impl Aggregate<[u8]> for Merger {
    #[inline(always)]
    fn start(&self, made: &[u8], state: &mut Vec<u8>) -> Result<()> {
        state.extend_from_slice(made);
        Ok(())
    }

    #[inline(always)]
    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        let (mut at, mut other_at, mut kept) = (0, 0, None);
        for merge in &self.0 {
            let (Some(part), Some(more)) = (bounds(state, at), bounds(other, other_at)) else { break };
            let header = std::mem::replace(&mut at, part.end);
            other_at = more.end;
            if !merge.in_place(&mut state[part.clone()], &other[more.clone()]) {
                kept.get_or_insert(header);
                push_part(tail, |out| merge.anew(&state[part], &other[more], out));
            } else if kept.is_some() {
                tail.extend_from_slice(&state[header..at]);
            }
        }
        Ok(kept.unwrap_or(state.len()))
    }
}
