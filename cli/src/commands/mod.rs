//! The commands that read data, each a short pipeline.

mod convert;
mod distinct;
mod group_by;
mod join;
mod sort;
mod word_count;

pub use convert::convert;
pub use distinct::distinct;
pub use group_by::group_by;
pub use join::join;
pub use sort::sort;
pub use word_count::word_count;
