//! Parquet, through Arrow.
//!
//! A value that is no string becomes the cell that Arrow's JSON writer makes of it, and goes back through Arrow's JSON
//! reader with the type that its [`Column`](crate::Column) remembers. So one path serves every type, nested ones too.

mod cells;
mod pages;
mod read;
mod schema;
mod write;

pub use read::{Cost, ParquetFile};
pub use schema::{ParquetSchema, Survey};
pub use write::{ParquetWriter, Shelf};
