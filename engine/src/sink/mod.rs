//! The actions: where a job's records end up.

mod fold;
mod outbox;
#[cfg(feature = "parquet")]
mod parquet;
mod results;
mod save;

pub use results::Iter;
pub use save::Table;
