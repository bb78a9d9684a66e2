//! Parquet to batches and back, in memory that is known beforehand.

mod bounds;
mod cost;
mod flat;
mod group;
mod hybrid;
mod pages;
mod plain;
mod read;
mod schema;
mod snappy;
mod spool;
mod write;

pub use cost::Cost;
pub use group::Request;
pub use read::ParquetFile;
pub use write::{ParquetFooter, ParquetWriter, RowGroup, RowGroupWriter};
