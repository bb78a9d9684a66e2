//! The actions: where a job's records end up.

mod fold;
mod outbox;
mod results;
mod save;

pub use results::Iter;
pub use save::Table;
