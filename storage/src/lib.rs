//! Where bytes rest between operators: in memory while there is room, and on disk after that.
//!
//! A [`Run`] is a sequence of blocks, written once and read many times. Shuffle output, sorted spills, cached
//! partitions and results are all runs. The [`Disk`] holds the blocks that the page pool reclaims, and a [`Cache`]
//! keeps runs under storage memory.
//!
//! ```
//! use brimful_memory::{Events, Layout, MemoryManager};
//! use brimful_storage::{Disk, RunReader, RunWriter};
//!
//! let manager = MemoryManager::new(Layout::from_budget(32 << 20)?, 1, Events::default());
//! let disk = Disk::new(&manager, std::env::temp_dir(), None);
//! let mut writer = RunWriter::new(&disk);
//! writer.write(b"some bytes")?;
//! let run = writer.finish()?;
//! run.move_to_disk()?;
//! assert_eq!(RunReader::new(run).next_block()?.unwrap(), &b"some bytes"[..]);
//! # Ok::<(), brimful_memory::Error>(())
//! ```

pub mod block;
mod cache;
mod disk;
mod extents;
mod reader;
mod run;
mod sweeper;
mod window;
mod writer;

pub use cache::{Cache, CachedRun, StorageLevel, Unroll};
pub use disk::{Device, Disk, SystemDevice};
pub use reader::RunReader;
pub use run::Run;
pub use writer::RunWriter;
