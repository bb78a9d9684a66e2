//! Aggregates as operations on state bytes, and the one that merges small serde values.

use std::cell::Cell;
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

/// An aggregate whose state is one of its values, which hold nothing on the heap, and which a function merges.
pub struct Reduce<V, Merge> {
    merge: Merge,
    value: PhantomData<fn(V) -> V>,
}

thread_local!(static SCRATCH: Cell<Vec<u8>> = const { Cell::new(Vec::new()) });

/// A value of its own. Not every value that can be stored can be cloned.
#[inline(always)]
pub fn copy_of<V: Serialize + DeserializeOwned>(value: &V) -> Result<V> {
    let mut stored = SCRATCH.take();
    stored.clear();
    codec::encode(value, &mut stored)?;
    let copy = codec::decode(&stored);
    SCRATCH.set(if stored.capacity() < 4096 { stored } else { Vec::new() });
    copy
}

impl<V, Merge> Reduce<V, Merge> {
    /// The aggregate of this function.
    pub fn new(merge: Merge) -> Self {
        Self { merge, value: PhantomData }
    }
}

impl<V, Merge> Aggregate<V> for Reduce<V, Merge>
where
    V: Serialize + DeserializeOwned + 'static,
    Merge: Fn(V, V) -> V + Send + Sync + 'static,
{
    #[inline(always)]
    fn start(&self, value: &V, state: &mut Vec<u8>) -> Result<()> {
        codec::encode(value, state)
    }

    #[inline(always)]
    fn merge(&self, state: &mut [u8], other: &[u8], tail: &mut Vec<u8>) -> Result<usize> {
        codec::encode(&(self.merge)(codec::decode(state)?, codec::decode(other)?), tail).map(|()| 0)
    }
}
