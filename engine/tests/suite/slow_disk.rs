//! Spilling to a disk that is slower than compression.

use std::fs::File;
use std::io::{self, IoSlice};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use brimful::memory::{Device, Holdings, SystemDevice};

use crate::{scatter, small};

/// It writes 10 MB a second.
#[derive(Default)]
struct SlowDisk {
    compressed_blocks: AtomicU64,
}

impl Device for SlowDisk {
    fn write(&self, file: &File, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
        let len = SystemDevice.write(file, parts, offset)?;
        // The highest bit of a header's length marks a compressed block.
        if let [_, _, _, 0x80, _, _, _, _] = *parts[0] {
            self.compressed_blocks.fetch_add(1, Relaxed);
        }
        std::thread::sleep(Duration::from_nanos(100 * len as u64));
        Ok(len)
    }
}

#[test]
fn repetitive_runs_are_compressed_and_read_back_whole() {
    const RECORDS: u64 = 100_000;
    let text = |key: u64| format!("{key:020}").repeat(50);
    let disk = Arc::new(SlowDisk::default());
    let ctx = small().spill_device(disk.clone()).build().unwrap();
    let records = ctx.range(0..RECORDS).map(move |&number| (scatter(number), text(scatter(number))));
    let found = records.sort_by(|pair| pair.0).map(move |(key, own)| (*key, *own == text(*key))).collect().unwrap();
    let mut expected = Vec::from_iter((0..RECORDS).map(|number| (scatter(number), true)));
    expected.sort_unstable();
    assert!(found == expected);
    let compressed = disk.compressed_blocks.load(Relaxed);
    assert!(compressed > 100, "{compressed}");
    assert_eq!(ctx.holdings(), Holdings::default());
}
