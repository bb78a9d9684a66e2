//! Spark's unified memory model, over a pool of real pages.
//!
//! A [`Layout`] divides a budget. The [`MemoryManager`] grants its unified part to tasks and to cached blocks by
//! Spark's rules. A task is admitted for the sum of its [`Need`]s, and opens a [`Reservation`] for each. Only a
//! reservation gives memory: a [`Page`], or a [`Charge`] for the heap, each of which pays for itself until it is
//! dropped. Beneath the grants, the [`PagePool`] counts the bytes that are really resident.
//!
//! ```
//! use brimful_memory::{Cancel, Events, Layout, MemoryManager, Need, TaskMemory};
//!
//! let manager = MemoryManager::new(Layout::from_budget(64 << 20)?, 2, Events::default());
//! let need = Need::new("example", 1 << 20);
//! let reservation = TaskMemory::admit(&manager, need, Cancel::default())?.reserve(need)?;
//! let page = reservation.try_page(40 << 20)?;
//! assert!(page.is_some());
//! assert!(reservation.try_page(40 << 20)?.is_none(), "a refusal means: spill, then ask again");
//! drop(page);
//! assert!(reservation.try_page(40 << 20)?.is_some());
//! # Ok::<(), brimful_memory::Error>(())
//! ```

mod account;
mod address;
mod allocator;
mod code;
mod error;
mod event;
mod grant;
mod large;
mod layout;
mod manager;
mod page_pool;
mod page_table;
mod policy;
mod raw;
mod refusal;
#[cfg(test)]
mod schedules;
mod size;
mod sizing;
mod spark;
mod spill;
mod status;
mod storage;
mod task;
mod unmanaged;

pub use address::{Address, ShufflePointer};
pub use allocator::{arena_address_space, tune_allocator};
pub use code::{forget_code, limit_code_in_rss, program_data};
pub use error::{BoxError, Cause, Error, ErrorKind, Result};
pub use event::{BlockId, Events, MemoryEvent, Side, TaskId, Usage};
pub use grant::{Charge, Grant, Page};
pub use layout::{Layout, PageKind, Policy, Regions};
pub use manager::{Cancel, Evict, MemoryManager, TableRoom};
pub use page_pool::{PagePool, PoolPage, Reclaim};
pub use page_table::PageTable;
pub use raw::prefetch;
pub use refusal::MemoryError;
pub use size::{ByteSize, parse_size};
pub use sizing::Sizing;
pub use spark::SparkConf;
pub use spill::Spill;
pub use status::process_status;
pub use storage::{Pin, StorageGrant};
pub use task::{Need, Reservation, TaskMemory};
pub use unmanaged::Unmanaged;
