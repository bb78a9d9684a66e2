//! The public faces of a dataset. The names are Spark's, in snake case.

mod accumulator;
mod actions;
mod by_key;
mod common;
mod emitter;
mod external_sort;
mod joins;
mod pair_rdd;
mod rdd;
mod table;
mod tuples;

pub use accumulator::Accumulator;
pub(crate) use accumulator::accumulators_exist;
pub use emitter::Emitter;
pub use external_sort::ExternalSorter;
pub use table::Table;
pub use tuples::Pairs;
