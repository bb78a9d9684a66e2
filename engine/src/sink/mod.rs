//! The actions: where a job's records end up.

mod fold;
mod ordered;
#[cfg(feature = "parquet")]
mod parquet;
mod results;
mod save;

pub use results::Iter;
