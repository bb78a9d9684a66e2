//! Gives disk space back by punching holes, on a thread of its own.
//!
//! A file system may wait for the device to discard each hole, and a reader that did so would hold up its run.

use std::ops::Range;
use std::sync::{Arc, OnceLock, Weak};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};

use crate::file::Space;

/// Whoever finds this many holes waiting punches their own.
const MOST_WAITING: usize = 256;

struct Hole {
    /// It does not keep its file open, since closing that frees all its space at once.
    space: Weak<Space>,
    range: Range<u64>,
    _pending: Arc<()>,
}

impl Hole {
    fn punch(self) {
        if let Some(space) = self.space.upgrade() {
            space.punch_hole(self.range);
        }
    }
}

/// Its thread starts with the first hole, and ends on drop.
#[derive(Default)]
pub(crate) struct Sweeper {
    queue: OnceLock<Queue>,
    /// Every hole holds a clone until it is punched.
    pending: Arc<()>,
}

struct Queue {
    sender: Sender<Hole>,
    waiting: Receiver<Hole>,
    /// `None` if the system refused one.
    thread: Option<JoinHandle<()>>,
}

impl Queue {
    fn start() -> Self {
        let (sender, waiting) = crossbeam_channel::bounded(MOST_WAITING);
        let holes = waiting.clone();
        let thread = thread::Builder::new().name("brimful-sweeper".into()).stack_size(128 << 10);
        Self { sender, waiting, thread: thread.spawn(|| holes.into_iter().for_each(Hole::punch)).ok() }
    }
}

impl Sweeper {
    /// Frees a range that is never used again.
    pub fn free(&self, space: &Arc<Space>, range: Range<u64>) {
        let hole = Hole { space: Arc::downgrade(space), range, _pending: self.pending.clone() };
        if let Err(full) = self.queue.get_or_init(Queue::start).sender.try_send(hole) {
            full.into_inner().punch();
        }
    }

    /// Punches the holes that are waiting.
    pub fn catch_up(&self) {
        if let Some(queue) = self.queue.get() {
            queue.waiting.try_iter().for_each(Hole::punch);
        }
    }

    /// The same, and waits for those that other threads are punching.
    pub fn wait(&self) {
        while Arc::strong_count(&self.pending) > 1 {
            self.catch_up();
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Sweeper {
    fn drop(&mut self) {
        if let Some(Queue { sender, thread: Some(thread), .. }) = self.queue.take() {
            drop(sender);
            _ = thread.join();
        }
    }
}
