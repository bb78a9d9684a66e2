//! Where bytes rest between operators: in memory while there is room, and on disk after that.
//!
//! A [`Run`] is a sequence of blocks, written once and read many times. Shuffle output, sorted spills, cached
//! partitions and results are all runs. The [`Disk`] holds the blocks that the page pool reclaims, and a [`Cache`]
//! keeps runs under storage memory.
//!
//! ```
//! use brimful_memory::{Events, Layout, MemoryManager};
//! use brimful_storage::{Disk, Spiller};
//!
//! let manager = MemoryManager::new(Layout::from_budget(32 << 20)?, 1, Events::default());
//! let spiller = Spiller::alone(&Disk::new(&manager, std::env::temp_dir(), Default::default()))?;
//! let mut writer = spiller.writer();
//! writer.write(b"some bytes")?;
//! let run = writer.finish()?;
//! run.move_to_disk()?;
//! assert_eq!(spiller.reader(run, 0).next_block()?.unwrap(), &b"some bytes"[..]);
//! # Ok::<(), brimful_memory::Error>(())
//! ```

pub mod block;
mod cache;
mod compression;
mod device;
mod disk;
mod error;
mod extents;
mod file;
mod reader;
mod run;
mod spiller;
mod sweeper;
mod window;
mod writer;

pub use cache::{Cache, CachedRun, StorageLevel, Unroll};
pub use device::{Device, SystemDevice};
pub use disk::{Disk, DiskEvent, DiskSettings};
pub use error::SpillError;
pub use reader::RunReader;
pub use run::Run;
pub use spiller::Spiller;
pub use writer::RunWriter;
