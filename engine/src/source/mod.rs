//! Where records come from.

mod collections;
mod csv;
mod files;
mod json;
#[cfg(feature = "parquet")]
mod parquet;
mod pieces;
mod places;
mod stream;
mod table;

pub use files::{IntoPaths, Source};
pub use table::TableSource;

/// The size that inputs are cut to. It is the same at every budget, and fits in a processor's cache.
const PIECE: usize = 256 << 10;
