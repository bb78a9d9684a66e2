//! The threads that tasks run on. They start when they are first needed, and take tasks in order of arrival.
//!
//! They are plain threads, so a closure that uses rayon or any other pool finds that as it would anywhere else.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::thread::{self, JoinHandle};

use brimful_formats::file_error;
use brimful_memory::Result;
use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use crate::host;

/// A task, which is told its slot.
type Work<'a> = Box<dyn FnOnce(usize) + Send + 'a>;

/// Nothing is ever sent on it. Its receiver waits until the last of these is dropped.
type Running = Sender<()>;

type Queued = (Work<'static>, Running);

pub(crate) struct Slots {
    /// `None` only during drop.
    queue: Option<(Sender<Queued>, Receiver<Queued>)>,
    count: usize,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Tasks that run, or wait for a slot.
    tasks: AtomicUsize,
    stages: AtomicUsize,
}

/// Tasks that may borrow whatever outlives `'env`.
pub(crate) struct Scope<'env> {
    /// `None` only during drop.
    running: Option<Running>,
    ended: Receiver<()>,
    /// The lifetime must not shrink.
    env: PhantomData<&'env mut &'env ()>,
}

/// Waits for the tasks, also in a panic.
impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.running = None;
        _ = self.ended.recv();
    }
}

impl Slots {
    pub fn new(count: usize) -> Self {
        let (threads, tasks, stages) = Default::default();
        Self { queue: Some(crossbeam_channel::unbounded()), count, threads, tasks, stages }
    }

    /// Runs a stage's `driver` on this thread, and then waits for the tasks that it spawned.
    pub fn scope<'env, T>(&self, driver: impl FnOnce(&Scope<'env>) -> T) -> T {
        let (running, ended) = crossbeam_channel::bounded(0);
        self.stages.fetch_add(1, Relaxed);
        let scope = Scope { running: Some(running), ended, env: PhantomData };
        let result = driver(&scope);
        drop(scope);
        self.stages.fetch_sub(1, Relaxed);
        result
    }

    /// Queues `task`, which is told its slot and must not panic. `ended` runs once the slot counts as free.
    pub fn spawn<'env>(
        &'env self,
        scope: &Scope<'env>,
        task: impl FnOnce(usize) + Send + 'env,
        ended: impl FnOnce() + Send + 'env,
    ) -> Result<()> {
        let (sender, receiver) = self.queue.as_ref().expect("it is only taken on drop");
        let mut threads = self.threads.lock();
        let slot = threads.len();
        if slot < self.count && self.tasks.load(Relaxed) >= slot {
            let queue = receiver.clone();
            let serve = move || queue.iter().for_each(|(work, _running)| work(slot));
            match thread::Builder::new().name(format!("brimful-{slot}")).stack_size(host::STACK).spawn(serve) {
                Ok(handle) => threads.push(handle),
                Err(error) if threads.is_empty() => return Err(file_error("start", "a thread", error)),
                Err(_) => {}
            }
        }
        self.tasks.fetch_add(1, Relaxed);
        let work: Work<'env> = Box::new(move |slot| {
            task(slot);
            self.tasks.fetch_sub(1, Relaxed);
            ended();
        });
        // SAFETY: only the lifetime changes. A scope exists only inside `Slots::scope`, which `'env` outlives, and
        // which does not end before every `Running` is dropped. This one is dropped after its work has returned.
        let work = unsafe { std::mem::transmute::<Work<'env>, Work<'static>>(work) };
        _ = sender.send((work, scope.running.clone().expect("it is only taken on drop")));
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
        self.queue = None;
        for handle in self.threads.get_mut().drain(..) {
            if handle.thread().id() != thread::current().id() {
                _ = handle.join();
            }
        }
    }
}
