//! Spark's sharing rules as a plain state machine: no locks, no waiting, no real memory.

mod blocks;
mod borrowing;
mod eviction;
mod fairness;
mod pools;

pub(crate) use fairness::Answer;
pub(crate) use pools::Pools;
