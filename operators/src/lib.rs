//! The encodings, and the operators that work on encoded records in pages.
//!
//! A [`Record`] is a value that can be stored, and a [`Key`] is one whose bytes sort as it does. The [`Sorter`] and
//! the [`HashAggregate`] fill pages while they are granted memory, and then write a sorted run to a [`Shuffle`]. A
//! [`Merge`] reads any range of keys from those runs in order, and grouping and joining walk along it.
//!
//! ```
//! use brimful_memory::{Cancel, Events, Layout, MemoryManager, Need, TaskMemory};
//! use brimful_operators::{Shuffle, Sorter};
//! use brimful_storage::Disk;
//!
//! let manager = MemoryManager::new(Layout::from_budget(32 << 20)?, 1, Events::default());
//! let shuffle = Shuffle::new(&Disk::new(&manager, std::env::temp_dir(), Default::default()), None);
//! let task = TaskMemory::admit(&manager, Need::new("example", 4 << 20), Cancel::default())?;
//!
//! let sorter = Sorter::new(&task, &shuffle)?;
//! sorter.borrow_mut().insert(b"pear", b"2")?;
//! sorter.borrow_mut().insert(b"apple", b"1")?;
//! sorter.borrow_mut().finish()?;
//!
//! let merge = shuffle.finish().open(&task, &Default::default())?;
//! assert_eq!(merge.current(), Some((&b"apple"[..], &b"1"[..])));
//! # Ok::<(), brimful_memory::Error>(())
//! ```

mod aggregate;
mod batch;
mod bucket;
mod codec;
mod demand;
mod fetch;
pub mod frame;
mod hash_aggregate;
mod hash_index;
mod join;
mod join_table;
mod key;
mod live;
mod merge;
mod overflow;
mod partitioning;
mod prefix_sort;
mod probe;
mod ranges;
mod record;
mod runs;
mod short;
mod shuffle;
mod sorted_run;
mod sorter;
mod spool;

pub use aggregate::{Aggregate, Reduce, copy_of, merge_states};
pub use bucket::{GroupedKey, key_hash, stable_hash, start_listed_key};
pub use codec::{EncodingError, heap_bytes};
pub use hash_aggregate::HashAggregate;
pub use join::{BucketJoin, JoinRule, merge_join};
pub use join_table::{JoinTable, Matches, Shard, ShardSize};
pub use key::{Compact, GroupKey, Key, ReadKey};
pub use live::{Fold, LiveAggregate, merge_live_states};
pub use merge::Merge;
pub use partitioning::Cut;
pub use probe::{Found, Probe};
pub use ranges::KeyRange;
pub use record::Record;
pub use runs::Runs;
pub use shuffle::Shuffle;
pub use sorter::Sorter;
pub use spool::{Spool, SpoolReader};
