//! Spark's unified memory model, over a pool of real pages.
//!
//! A [`Layout`] divides a budget. The [`MemoryManager`] grants its unified part to tasks and to cached blocks by
//! Spark's rules. A task's [`TaskMemory`] shares its grants among named [`Reservation`]s, whose owners spill for each
//! other. Beneath the grants, the [`PagePool`] counts the bytes that are really resident.
//!
//! ```
//! use brimful_memory::{Cancel, Events, Layout, MemoryManager, TaskMemory};
//!
//! let manager = MemoryManager::new(Layout::from_budget(64 << 20)?, 2, Events::default());
//! let task = TaskMemory::admit(&manager, 1 << 20, Cancel::default())?;
//! let mut reservation = task.reserve("example", 0)?;
//! assert!(reservation.try_grow(4 << 20)?);
//! assert!(!reservation.try_grow(64 << 20)?, "a refusal means: spill, then ask again");
//! # Ok::<(), brimful_memory::Error>(())
//! ```

mod address;
mod error;
mod event;
mod layout;
mod manager;
mod page_pool;
mod page_table;
mod policy;
mod raw;
#[cfg(test)]
mod schedules;
mod size;
mod spark;
mod storage;
mod task;
mod unmanaged;

pub use address::{Address, ShufflePointer};
pub use error::{BoxError, Error, ErrorKind, Result};
pub use event::{Decision, Event, Events, Side, TaskId};
pub use layout::{Layout, PageKind, Policy, Regions, Sizing};
pub use manager::{Cancel, MemoryManager, Usage};
pub use page_pool::{Charge, Page, PagePool, Reclaim};
pub use page_table::PageTable;
pub use policy::BlockId;
pub use raw::prefetch;
pub use size::{ByteSize, parse_size};
pub use spark::SparkConf;
pub use storage::{Evict, Pin, StorageGrant};
pub use task::{Reservation, Spill, TaskMemory};
pub use unmanaged::Unmanaged;
