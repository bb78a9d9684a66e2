//! Parquet to batches and back, in memory that is known beforehand.

mod bounds;
mod cost;
mod pages;
mod read;
mod schema;
mod spool;
mod write;

pub use cost::Cost;
pub use read::ParquetFile;
pub use write::{ParquetFooter, ParquetWriter, RowGroup, RowGroupWriter};
