//! SQL on files of any size, inside a memory budget.
//!
//! A [`Catalog`] knows the tables. It has DataFusion parse, bind and simplify a query, and lowers the result to the
//! operators of [`brimful_table`], which hold all data. The answer is a [`DataFrame`], to be saved or read as batches.
//!
//! ```
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("sales.csv");
//! # std::fs::write(&path, "Region,Qty\nnorth,2\nsouth,9\nnorth,1\n").unwrap();
//! let ctx = brimful::Context::builder().memory("96m").build()?;
//! let catalog = brimful_sql::Catalog::new(&ctx).with_table("sales", &path);
//! let totals = catalog.query("SELECT region, sum(qty) AS total FROM sales GROUP BY 1 ORDER BY 2 DESC")?;
//! let batch = totals.batches()?.next().unwrap()?;
//! assert_eq!((batch.num_rows(), batch.schema().field(0).name().as_str()), (2, "Region"));
//! # Ok::<(), brimful::Error>(())
//! ```

mod catalog;
mod error;
mod estimate;
mod expression;
mod functions;
mod lower;
mod optimize;
mod provider;
mod syntax;
mod tables;

pub use brimful_table::DataFrame;
pub use catalog::Catalog;
pub use error::QueryError;

#[cfg(doctest)]
#[doc = include_str!("../../docs/sql.md")]
struct Manual;
