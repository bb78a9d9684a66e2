//! Gives disk space back by punching holes, on a thread of its own.
//!
//! A file system may wait for the device to discard each hole, and a reader that did so would hold up its run.

use std::fs::File;
use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle};

use crossbeam_channel::{Receiver, Sender};

/// Whoever finds this many holes waiting punches their own.
const MOST_WAITING: usize = 256;

/// It does not keep its file open, since closing that frees all its space at once.
struct Hole(Weak<File>, Range<u64>);

impl Hole {
    /// Where there are no holes, the space comes back when the file is closed.
    fn punch(self) {
        #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
        let (Some(file), Range { start, end }) = (self.0.upgrade(), self.1) else { return };
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{FallocateFlags, fallocate};
            _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, start, end - start);
        }
    }
}

/// Its thread starts with the first hole, and ends on drop.
#[derive(Default)]
pub(crate) struct Sweeper(OnceLock<Queue>);

struct Queue {
    sender: Sender<Hole>,
    waiting: Receiver<Hole>,
    /// `None` if the system refused one.
    thread: Option<JoinHandle<()>>,
}

impl Sweeper {
    /// Frees a range of `file` that is never used again.
    pub fn free(&self, file: &Arc<File>, range: Range<u64>) {
        let queue = self.0.get_or_init(|| {
            let (sender, waiting) = crossbeam_channel::bounded(MOST_WAITING);
            let holes = waiting.clone();
            let thread = thread::Builder::new().name("brimful-sweeper".into()).stack_size(128 << 10);
            Queue { sender, waiting, thread: thread.spawn(|| holes.into_iter().for_each(Hole::punch)).ok() }
        });
        if let Err(full) = queue.sender.try_send(Hole(Arc::downgrade(file), range)) {
            full.into_inner().punch();
        }
    }

    /// Punches the holes that are waiting.
    pub fn catch_up(&self) {
        self.0.get().into_iter().flat_map(|queue| queue.waiting.try_iter()).for_each(Hole::punch);
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some(Queue { sender, thread: Some(thread), .. }) = self.0.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}
