//! Typed tables that filter, group, sort and join inside a memory budget.
//!
//! A [`DataFrame`] is a lazy plan. Its steps name columns as the `brimful` command does, which is a thin layer over
//! this crate, and it ends in a file or in Arrow batches.
//!
//! ```
//! use brimful_table::DataFrame;
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let (sales, totals) = (folder.path().join("sales.csv"), folder.path().join("totals.jsonl"));
//! # std::fs::write(&sales, "region,qty,price\nnorth,2,1.50\nsouth,0,9\nnorth,1,2.25\n").unwrap();
//! let ctx = brimful::Context::builder().memory("32m").build()?;
//! DataFrame::read(&ctx, &sales)?
//!     .filter("qty > 0")?
//!     .group_by(&["region"], &["count", "sum:price"])?
//!     .in_key_order()?
//!     .save(&totals)?;
//! assert_eq!(std::fs::read_to_string(totals).unwrap(), "{\"region\":\"north\",\"count\":2,\"sum_price\":3.75}\n");
//! # Ok::<(), brimful::Error>(())
//! ```

mod error;
mod frame;
mod join_keys;
pub mod lines;
mod names;
mod operand;
mod ops;
mod output;
mod plan;
mod predicate;
mod pruning;
pub mod relation;
mod scan;
mod type_name;
mod typing;
mod value;

pub use error::ValueError;
pub use frame::DataFrame;
pub use ops::{Expression, Grouped, ScanOptions, Sort};
pub use output::RecordBatches;
pub use type_name::type_name;
pub use {arrow_array, arrow_schema};

#[cfg(doctest)]
#[doc = include_str!("../../docs/tables.md")]
struct Manual;
