//! Where records come from.

mod arrangement;
mod bookkeeping;
mod checkpoints;
mod collections;
mod csv;
mod files;
mod json;
mod notes;
mod opened;
#[cfg(feature = "parquet")]
mod parquet;
mod pieces;
mod pruning;
#[cfg(feature = "parquet")]
mod row_group;
mod strays;
mod stream;
mod table;
mod text;

pub use files::{IntoPaths, Source};
pub use notes::Note;
pub(crate) use notes::Notes;
pub use pruning::{ColumnTest, Pruning};
pub use table::TableSource;
