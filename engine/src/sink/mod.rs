//! The actions: where a job's records end up.

mod arrow;
mod fold;
mod folder;
mod ordered;
#[cfg(feature = "parquet")]
mod parquet;
mod results;
mod save;

pub use results::Iter;
