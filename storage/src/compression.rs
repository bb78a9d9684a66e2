//! Compressing blocks with LZ4 on their way to disk, while that pays.
//!
//! Whether it does depends on the data, on the disk, and on whether the page cache still has room. So it is decided by
//! timing the writes, and by trying a block now and then.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// While it does not pay, one block in so many is tried.
const TRIAL: u64 = 64;
/// Writes stall in bursts, so their cost is that of about so many bytes.
const REMEMBERED_WRITES: f64 = (128 << 20) as f64;
const REMEMBERED_TRIALS: f64 = (4 << 20) as f64;

pub(crate) struct Compressor {
    /// Until so much is written, it is not worth a try.
    threshold: u64,
    costs: Mutex<Costs>,
}

#[derive(Default)]
struct Costs {
    written: u64,
    blocks: u64,
    /// The seconds for writing a byte, and for compressing one.
    writing: Rate,
    compressing: Rate,
    /// The share of the bytes that compressing saves.
    saving: Rate,
}

/// An amount for each of the latest bytes.
#[derive(Default)]
struct Rate {
    amount: f64,
    bytes: f64,
}

impl Rate {
    fn add(&mut self, amount: f64, bytes: usize, remembered: f64) {
        let kept = if self.bytes > remembered { 0.5 } else { 1.0 };
        self.amount = kept * self.amount + amount;
        self.bytes = kept * self.bytes + bytes as f64;
    }

    fn get(&self) -> f64 {
        self.amount / self.bytes.max(1.0)
    }
}

impl Costs {
    /// Decompressing takes up to half as long again. A saved byte need not be read either, but reading may be free.
    fn pays(&self) -> bool {
        self.saving.get() * self.writing.get() > 1.5 * self.compressing.get()
    }

    fn note_trial(&mut self, plain: usize, compressed: usize, time: Duration) {
        self.compressing.add(time.as_secs_f64(), plain, REMEMBERED_TRIALS);
        self.saving.add(plain.saturating_sub(compressed) as f64, plain, REMEMBERED_TRIALS);
    }
}

impl Compressor {
    pub fn new(threshold: u64) -> Self {
        Self { threshold, costs: Mutex::default() }
    }

    pub fn note_write(&self, bytes: usize, time: Duration) {
        let costs = &mut self.costs.lock();
        costs.written += bytes as u64;
        costs.writing.add(time.as_secs_f64(), bytes, REMEMBERED_WRITES);
    }

    /// The compressed form of a payload, if that is what should be written.
    pub fn compress(&self, payload: &[u8]) -> Option<Vec<u8>> {
        let mut costs = self.costs.lock();
        costs.blocks += 1;
        if costs.written < self.threshold || !costs.pays() && !costs.blocks.is_multiple_of(TRIAL) {
            return None;
        }
        drop(costs);
        let started = Instant::now();
        let compressed = lz4_flex::compress(payload);
        let time = started.elapsed();
        let costs = &mut self.costs.lock();
        costs.note_trial(payload.len(), compressed.len(), time);
        (costs.pays() && compressed.len() < payload.len()).then_some(compressed)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// With the speeds in megabytes a second.
    fn run(costs: &mut Costs, disk: f64, lz4: f64, shrinks_to: f64) -> bool {
        const BLOCK: usize = 1_000_000;
        for _ in 0..1000 {
            costs.writing.add(1.0 / disk, BLOCK, REMEMBERED_WRITES);
            costs.note_trial(BLOCK, (shrinks_to * BLOCK as f64) as usize, Duration::from_secs_f64(1.0 / lz4));
        }
        costs.pays()
    }

    #[test]
    fn it_pays_only_while_the_disk_is_slow_and_the_data_shrinks() {
        let costs = &mut Costs::default();
        assert!(!costs.pays());
        assert!(run(costs, 100.0, 600.0, 0.4));
        assert!(!run(costs, 2000.0, 600.0, 0.4));
        assert!(!run(costs, 100.0, 600.0, 1.01));
        assert!(run(costs, 400.0, 2000.0, 0.2));
    }
}
