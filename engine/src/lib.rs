//! RDD-style dataflow that sorts, groups, joins and caches data of any size inside a memory budget.
//!
//! A [`Context`] owns the budget. It makes lazy [`Rdd`]s, which become [`PairRdd`]s when they have keys, and an action
//! such as `collect` runs them. Records are lent as `&T` down a fused pipeline, and are copied only where they are
//! stored: at a shuffle, in the cache, or as a result.
//!
//! ```
//! let ctx = brimful::Context::builder().memory("64m").build()?;
//! let mut counts = ctx
//!     .parallelize(["to be or", "not to be"])
//!     .flat_map(|line, out| out.extend(line.split_whitespace()))
//!     .map_to_pair(|word| (word, 1u64))
//!     .reduce_by_key(|a, b| a + b)
//!     .collect()?;
//! counts.sort();
//! assert_eq!(counts[0], ("be".to_owned(), 2));
//! # Ok::<(), brimful::Error>(())
//! ```

mod api;
mod batches;
mod builder;
pub mod cluster;
mod context;
mod dataset;
mod debug;
mod error;
mod event;
mod exec;
mod host;
pub mod metrics;
mod notes;
mod ops;
mod rdd;
mod reject_log;
mod sink;
mod source;

pub use api::{Accumulator, Emitter, ExternalSorter, Pairs};
pub use brimful_derive::Key;
pub use brimful_formats::{byte_words, words};
pub use brimful_memory::{BoxError, Error, ErrorKind, Result};
pub use brimful_operators::{Aggregate, Compact, GroupKey, Key, ReadKey, Record, key};
pub use brimful_storage::StorageLevel;
pub use builder::Builder;
pub use context::Context;
pub use exec::{Canceller, Position};
pub use ops::{Broadcast, BroadcastValue, Consumer, JoinKind, SortKey, Values};
pub use rdd::{PairRdd, Rdd, Shared};
pub use sink::Iter;
pub use source::IntoPaths;

/// The causes that [`Error::cause`] finds. Each comes from the layer that understands it.
pub mod cause {
    pub use brimful_formats::{FileError, FormatError, RecordError};
    pub use brimful_memory::{Cause, MemoryError};
    pub use brimful_operators::EncodingError;
    pub use brimful_storage::SpillError;

    pub use crate::error::JobError;
}

/// The memory model: layouts, events, and what a [`Consumer`] is made of.
pub mod memory {
    pub use brimful_memory::{
        BlockId, ByteSize, Charge, Grant, Layout, Need, Page, PageKind, PagePool, Policy, Regions, Reservation, Side,
        Sizing, SparkConf, Spill, TaskId, TaskMemory, Usage, limit_code_in_rss, parse_size, tune_allocator,
    };
    pub use brimful_storage::{Device, Run, RunReader, RunWriter, Spiller, SystemDevice};

    pub use crate::context::Holdings;
    pub use crate::event::{Decision, Event};
    pub use crate::host::{default_budget, default_slots, parse_budget};
}

/// Tables whose columns are known only at run time, and the formats that they are read from and written to.
pub mod table {
    pub use brimful_formats::{
        Cell, Column, Columns, Delimiter, Format, Kind, Output, ReadOptions, Row, RowBuf, RowBuilder, WriteOptions,
        is_listed, is_missing_word, json_items, json_member,
    };

    pub use crate::api::Table;
    pub use crate::notes::Note;
    pub use crate::reject_log::Reject;
    pub use crate::source::{Source, TableSource};
}

/// Batches of a table's rows, for those who write an operator of their own. `brimful-table` has the usual ones.
pub mod batch {
    pub use brimful_formats::{
        ArrayBuilder, Batch, Bounds, Cells, Class, Numbers, Packer, Packing, Place, RowsBuilder, Spelling, Unpacker,
        ValueType, Values, arrow_error, json_identity, mask_of, put_value, take_value, value,
    };
    pub use brimful_memory::{Charge, TaskMemory, prefetch};
    pub use brimful_operators::{Found, GroupedKey, HashAggregate, Probe, Sorter, Spool, SpoolReader, key_hash};

    pub use crate::batches::{
        Assembler, BatchSink, Batches, GroupReader, Grouping, Groups, JoinSide, Premise, RowKeys, RowSorter,
    };
    pub use crate::source::{ColumnTest, Pruning};
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
