//! The partitions of a stage that are yet to be begun, and how many tasks may take them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use parking_lot::Mutex;

use super::partition::{Partition, Share};
use super::runtime::Runtime;

pub(crate) struct PartitionQueue {
    runtime: Arc<Runtime>,
    /// The most tasks that memory allows.
    pub(super) most_tasks: usize,
    claims: Mutex<Claims>,
    /// No partition with this number or a higher one is begun.
    horizon: AtomicU64,
    running: AtomicUsize,
    wake: (Sender<()>, Receiver<()>),
}

struct Claims {
    share: Share,
    next: Partition,
    /// How many have been begun.
    count: u64,
    /// How many may be.
    limit: u64,
}

impl Claims {
    /// Moves past segments that are used up, and returns whether a partition is left.
    fn settle(&mut self) -> bool {
        while let Some(segment) = self.share.get(self.next.segment as usize) {
            self.next.index = self.next.index.max(segment.start);
            if self.next.index < segment.end {
                return true;
            }
            self.next = Partition { segment: self.next.segment + 1, index: 0 };
        }
        false
    }
}

impl PartitionQueue {
    pub(super) fn new(runtime: &Arc<Runtime>, share: Share, most_tasks: usize) -> Self {
        Self {
            runtime: runtime.clone(),
            most_tasks,
            claims: Mutex::new(Claims { share, next: Partition::default(), count: 0, limit: u64::MAX }),
            horizon: AtomicU64::new(u64::MAX),
            running: AtomicUsize::new(0),
            wake: crossbeam_channel::bounded(1),
        }
    }

    pub(super) fn set_share(&mut self, share: Share) {
        self.claims.get_mut().share = share;
    }

    /// How many partitions have been begun, which is the next one's number.
    pub fn begun(&self) -> u64 {
        self.claims.lock().count
    }

    pub fn is_exhausted(&self) -> bool {
        !self.claims.lock().settle()
    }

    /// Makes the stage's next run stop after `count` more partitions.
    pub fn allow(&self, count: u64) {
        let mut claims = self.claims.lock();
        claims.limit = claims.count.saturating_add(count);
    }

    /// Lets no more partitions begin, since the stage has failed.
    pub(super) fn close(&self) {
        self.claims.lock().limit = 0;
    }

    /// Lets no more partitions begin, since none is needed.
    pub fn end(&self) {
        self.claims.lock().share.clear();
    }

    pub(super) fn is_closed(&self) -> bool {
        self.claims.lock().limit == 0
    }

    /// How many partitions tasks should be let run ahead of an ordered output.
    pub fn lead(&self) -> u64 {
        2 * self.width() as u64 + 1
    }

    /// Holds back the partitions that are too far past `next`, whose turn it is at an ordered output. Tasks end rather
    /// than wait for them, so they hold no memory.
    pub fn follow(&self, next: u64) {
        self.horizon.store(next + self.lead(), Ordering::Relaxed);
        if self.running() < self.width() {
            self.wake_driver();
        }
    }

    fn may_claim(&self, claims: &mut Claims) -> bool {
        claims.settle() && claims.count < claims.limit.min(self.horizon.load(Ordering::Relaxed))
    }

    /// The next partition's number, if it may be begun now.
    pub(super) fn claimable(&self) -> Option<u64> {
        let mut claims = self.claims.lock();
        self.may_claim(&mut claims).then_some(claims.count)
    }

    /// The next partition, with its number.
    pub(super) fn claim(&self) -> Option<(Partition, u64)> {
        let mut claims = self.claims.lock();
        if !self.may_claim(&mut claims) {
            return None;
        }
        let claim = (claims.next, claims.count);
        claims.next.index += 1;
        claims.count += 1;
        if self.running() < self.width() && self.may_claim(&mut claims) {
            self.wake_driver();
        }
        Some(claim)
    }

    /// Notes that a stream has no such partition.
    pub(super) fn end_segment(&self, partition: Partition) {
        let mut claims = self.claims.lock();
        claims.next = claims.next.max(Partition { segment: partition.segment + 1, index: 0 });
    }

    /// How many tasks may run at once.
    pub(super) fn width(&self) -> usize {
        self.runtime.slots.fair_share().min(self.most_tasks).max(1)
    }

    pub(super) fn running(&self) -> usize {
        self.running.load(Ordering::Acquire)
    }

    pub(super) fn task_started(&self) {
        self.running.fetch_add(1, Ordering::Relaxed);
    }

    pub(super) fn task_ended(&self) {
        self.running.fetch_sub(1, Ordering::Release);
        self.wake_driver();
    }

    fn wake_driver(&self) {
        _ = self.wake.0.try_send(());
    }

    /// Waits until a task may be worth starting, or has ended.
    pub(super) fn wait(&self, timeout: Duration) {
        _ = self.wake.1.recv_timeout(timeout);
    }
}
