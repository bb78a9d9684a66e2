//! Where records come from.

mod arrangement;
mod arrow;
mod bookkeeping;
mod checkpoints;
mod collections;
mod csv;
mod detect;
mod files;
#[cfg(feature = "parquet")]
mod footers;
mod json;
mod lines;
mod opened;
#[cfg(feature = "parquet")]
mod parquet;
mod pieces;
mod presumed;
mod pruning;
mod records;
mod rejects;
#[cfg(feature = "parquet")]
mod row_group;
mod start;
mod strays;
mod stream;
mod table;
mod text;
mod typed;

pub use files::{IntoPaths, Source};
pub use pruning::{ColumnTest, Pruning};
pub use table::TableSource;
