//! The threads that tasks run on: a private rayon pool whose threads start when they are first needed.
//!
//! Tasks enter only from outside the pool and never wait inside rayon, so they run in order of arrival, and none starts
//! on top of a blocked one.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use brimful_formats::file_error;
use brimful_memory::{Error, Result};
use parking_lot::Mutex;
use rayon::{Scope, ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use crate::host;

pub(crate) struct Slots {
    /// `None` only during drop.
    pool: Option<ThreadPool>,
    count: usize,
    threads: Mutex<Threads>,
    /// Tasks that run, or wait for a slot.
    tasks: AtomicUsize,
    stages: AtomicUsize,
}

#[derive(Default)]
struct Threads {
    unstarted: Vec<ThreadBuilder>,
    started: Vec<JoinHandle<()>>,
}

impl Slots {
    pub fn new(count: usize) -> Result<Self> {
        let mut threads = Threads::default();
        let pool = ThreadPoolBuilder::new().num_threads(count).spawn_handler(|thread| {
            threads.unstarted.insert(0, thread);
            Ok(())
        });
        let pool = pool.build().map_err(|error| Error::setting(format!("cannot make {count} slots: {error}")))?;
        Ok(Self {
            count: pool.current_num_threads(),
            pool: Some(pool),
            threads: Mutex::new(threads),
            tasks: AtomicUsize::new(0),
            stages: AtomicUsize::new(0),
        })
    }

    /// Runs a stage's `driver` on this thread, and then waits for the tasks that it spawned.
    pub fn scope<'scope, T>(&self, driver: impl FnOnce(&Scope<'scope>) -> T) -> T {
        self.stages.fetch_add(1, Relaxed);
        let result = self.pool.as_ref().expect("it is only taken on drop").in_place_scope(driver);
        self.stages.fetch_sub(1, Relaxed);
        result
    }

    /// Queues `task`, which is told its slot and must not panic. `ended` runs once the slot counts as free.
    pub fn spawn<'scope>(
        &'scope self,
        scope: &Scope<'scope>,
        task: impl FnOnce(usize) + Send + 'scope,
        ended: impl FnOnce() + Send + 'scope,
    ) -> Result<()> {
        let mut threads = self.threads.lock();
        if self.tasks.load(Relaxed) >= threads.started.len()
            && let Some(thread) = threads.unstarted.pop()
        {
            let builder = thread::Builder::new().name(format!("brimful-{}", thread.index())).stack_size(host::STACK);
            match builder.spawn(|| thread.run()) {
                Ok(handle) => threads.started.push(handle),
                Err(error) if threads.started.is_empty() => return Err(file_error("start", "a thread", error)),
                Err(_) => {}
            }
        }
        self.tasks.fetch_add(1, Relaxed);
        scope.spawn(move |_| {
            task(rayon::current_thread_index().unwrap_or(0));
            self.tasks.fetch_sub(1, Relaxed);
            ended();
        });
        Ok(())
    }

    /// How many slots one stage may take, so that stages that run at once share them.
    pub fn fair_share(&self) -> usize {
        (self.count / self.stages.load(Relaxed).max(1)).max(1)
    }

    /// Whether a task waits for a slot.
    pub fn are_wanted(&self) -> bool {
        self.tasks.load(Relaxed) > self.count
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        self.pool = None;
        for handle in self.threads.get_mut().started.drain(..) {
            if handle.thread().id() != thread::current().id() {
                _ = handle.join();
            }
        }
    }
}
