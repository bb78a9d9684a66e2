//! The aggregates of `group-by`.
//!
//! Most fold a group into a few bytes, its [`state`]. Quantiles and distinct counts need all values, so they count
//! each one under a key of its own, and read those counts in order afterwards. Both ways spill.

mod measure;
mod pick;
mod state;
mod total;

pub use measure::Aggregation;
