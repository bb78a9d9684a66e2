//! The public faces of a dataset. The names are Spark's, in snake case.

mod accumulator;
mod actions;
mod by_key;
mod common;
mod emitter;
mod joins;
mod pair_rdd;
mod rdd;

pub use accumulator::Accumulator;
pub use emitter::Emitter;
pub use pair_rdd::PairRdd;
pub use rdd::Rdd;

/// A closure that tasks share.
pub trait Shared: Send + Sync + 'static {}

impl<T: Send + Sync + 'static> Shared for T {}
