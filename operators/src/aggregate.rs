//! Aggregates as operations on state bytes, and the one that stores any serde value.

use std::marker::PhantomData;

use brimful_memory::{Need, Result, TaskMemory};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::bucket::BUCKET_BYTES;
use crate::{Merge, codec, short};

/// Folds the values of a key into a state of bytes. States merge in any order, so merging must be associative and
/// commutative.
///
/// ```
/// use brimful_memory::Result;
/// use brimful_operators::Aggregate;
///
/// struct Longest;
///
/// impl Aggregate<str> for Longest {
///     fn start(&self, word: &str, state: &mut Vec<u8>) -> Result<()> {
///         state.extend(word.bytes());
///         Ok(())
///     }
///
///     fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
///         if (other.len(), other) <= (state.len(), state) {
///             return Ok(state.len());
///         }
///         tail.extend(other);
///         Ok(0)
///     }
/// }
/// ```
pub trait Aggregate<V: ?Sized>: Send + Sync + 'static {
    /// Whether [`update`](Self::update) mostly succeeds, and so is worth a try.
    const UPDATES: bool = false;

    /// Appends the state for one value.
    fn start(&self, value: &V, state: &mut Vec<u8>) -> Result<()>;

    /// A short cut for `start` and `merge`: folds a value into `state` in place, or changes nothing and returns `false`.
    #[inline(always)]
    fn update(&self, _state: &mut [u8], _value: &V) -> bool {
        false
    }

    /// Folds `other` into `state`, and returns how many bytes of `state` to keep. What it writes to the empty `tail`
    /// follows them. A state of fixed size is changed in place and kept whole.
    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize>;
}

/// Merges the states of each key that a [`HashAggregate`](crate::HashAggregate) wrote, and lends the results.
///
/// If the shuffle `has_lists`, the frames that follow a state under a [`start_listed_key`](crate::start_listed_key)
/// are lent as they are.
pub fn merge_states<V: ?Sized>(
    task: &TaskMemory,
    aggregate: &impl Aggregate<V>,
    mut states: Merge,
    has_lists: bool,
    mut emit: impl FnMut(&[u8], &[u8]) -> Result<()>,
) -> Result<()> {
    let mut key = Vec::new();
    let mut state = Vec::new();
    let mut tail = Vec::new();
    let memory = task.reserve(Need::new("aggregate state", 0))?;
    let mut growth = memory.charge(0)?;
    while let Some(first) = states.current() {
        short::assign(&mut key, first.0);
        short::assign(&mut state, first.1);
        // The caller has room for a few copies of a stored state, but not for one that outgrows them.
        let mut covered = state.len().max(task.sizing().ordinary_record);
        states.advance()?;
        while let Some((_, other)) = states.current().filter(|(next, _)| short::equal(next, &key)) {
            covered = covered.max(other.len());
            if state.len() > covered {
                let wanted = 3 * (state.len() - covered).next_multiple_of(1 << 18);
                if wanted > growth.bytes() {
                    growth.merge(memory.charge(wanted - growth.bytes())?);
                }
            }
            let kept = aggregate.merge(&mut state, other, &mut tail)?;
            state.truncate(kept);
            short::append(&mut state, &tail);
            tail.clear();
            states.advance()?;
        }
        emit(&key[BUCKET_BYTES..], &state)?;
        while let Some((next, value)) = states.current().filter(|(next, _)| has_lists && short::starts_with(next, &key))
        {
            emit(&next[BUCKET_BYTES..], value)?;
            states.advance()?;
        }
    }
    Ok(())
}

/// An aggregate whose state is any serde value: `start` makes one from a record, and `merge` makes one of two.
///
/// Decoding a long state for each short one would be quadratic. So the bytes are a stack of values, each followed by
/// its length, and a value is merged into the one below only once it is half as long.
pub struct Combine<S, Start, Merge> {
    start: Start,
    merge: Merge,
    state: PhantomData<fn(S) -> S>,
}

/// A length below this is one byte. A longer one is a `u32` and then this.
const LONG: u8 = u8::MAX;

#[inline(always)]
fn push<S: Serialize>(value: &S, stack: &mut Vec<u8>) -> Result<()> {
    let start = stack.len();
    codec::encode(value, stack)?;
    let len = stack.len() - start;
    if len >= LONG.into() {
        stack.extend((len as u32).to_le_bytes());
    }
    stack.push(len.min(LONG.into()) as u8);
    Ok(())
}

/// The rest of a stack, and its top value.
#[inline(always)]
fn pop(stack: &[u8]) -> Option<(&[u8], &[u8])> {
    let (rest, len) = match stack.split_last()? {
        (&LONG, rest) => rest.split_last_chunk().map(|(rest, len)| (rest, u32::from_le_bytes(*len) as usize))?,
        (&len, rest) => (rest, len.into()),
    };
    rest.split_at_checked(rest.len().checked_sub(len)?)
}

impl<S: Serialize + DeserializeOwned, Start, Merge: Fn(S, S) -> S> Combine<S, Start, Merge> {
    /// Joins the two functions. `start` lends the first state to the function that it is given, so it need not own one.
    pub fn new<V: ?Sized>(start: Start, merge: Merge) -> Self
    where
        Start: Fn(&V, &mut dyn FnMut(&S) -> Result<()>) -> Result<()>,
    {
        Self { start, merge, state: PhantomData }
    }

    /// The value that a state stands for.
    #[inline(always)]
    pub fn finish(&self, state: &[u8]) -> Result<S> {
        let (mut rest, top) = pop(state).unwrap_or_default();
        let mut value = codec::decode(top)?;
        while let Some((below, next)) = pop(rest) {
            (rest, value) = (below, (self.merge)(codec::decode(next)?, value));
        }
        Ok(value)
    }
}

impl<V: ?Sized, S, Start, Merge> Aggregate<V> for Combine<S, Start, Merge>
where
    S: Serialize + DeserializeOwned + 'static,
    Start: Fn(&V, &mut dyn FnMut(&S) -> Result<()>) -> Result<()> + Send + Sync + 'static,
    Merge: Fn(S, S) -> S + Send + Sync + 'static,
{
    #[inline(always)]
    fn start(&self, value: &V, state: &mut Vec<u8>) -> Result<()> {
        (self.start)(value, &mut |first| push(first, state))
    }

    #[inline(always)]
    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        const ALWAYS_MERGED: usize = 64;
        let (mut kept, mut value, mut len) = (&*state, self.finish(other)?, other.len());
        while let Some((below, top)) = pop(kept).filter(|(_, top)| top.len() <= (2 * len).max(ALWAYS_MERGED)) {
            (kept, value, len) = (below, (self.merge)(codec::decode(top)?, value), len + top.len());
        }
        push(&value, tail)?;
        Ok(kept.len())
    }
}
