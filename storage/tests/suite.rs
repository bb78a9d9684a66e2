//! Runs, spill files and the cache.

use std::fs::File;
use std::io::{self, IoSlice, Read};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::{Arc, OnceLock};

use brimful_memory::{ErrorKind, Events, Layout, MemoryManager, Regions, Usage};
use brimful_storage::StorageLevel::{MemoryAndDisk, MemoryOnly};
use brimful_storage::{Cache, Device, Disk, RunReader, RunWriter, SystemDevice};

const MIB: usize = 1 << 20;
/// Two small blocks fit, and three do not.
const SMALL: usize = 4 * MIB;

fn disk_on(device: impl Device + 'static, limit: Option<u64>) -> Arc<Disk> {
    let layout =
        Layout { pools: Regions { unified: 12 << 20, storage: 6 << 20 }, ..Layout::from_budget(32 << 20).unwrap() };
    Disk::on(Arc::new(device), &MemoryManager::new(layout, 1, Events::default()), std::env::temp_dir(), limit)
}

fn disk() -> Arc<Disk> {
    disk_on(SystemDevice, None)
}

fn content(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i / 1000 + i) as u8).collect()
}

fn read(reader: &mut RunReader) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).map(|_| bytes)
}

fn unroll(cache: &Cache, len: usize) -> brimful_memory::Result<bool> {
    let mut unroll = cache.unroll(0);
    for record in content(len).chunks(1000) {
        unroll.append(record.len())?.into_iter().for_each(|room| room.copy_from_slice(record));
    }
    unroll.finish()
}

fn assert_empty(disk: &Disk) {
    assert_eq!(
        (disk.manager().usage(), disk.manager().pages().in_use(), disk.used(), disk.open_files()),
        (Usage::default(), 0, 0, 0)
    );
}

#[test]
fn a_run_goes_to_disk_only_when_memory_is_full_and_reads_back_the_same() {
    for (len, spills) in [(0, false), (5 * MIB, false), (30 * MIB, true)] {
        let disk = disk();
        let mut writer = RunWriter::new(&disk);
        writer.write(&content(len)).unwrap();
        let run = writer.finish().unwrap();
        assert_eq!(disk.used() > 0, spills);
        assert!(read(&mut RunReader::new(run)).unwrap() == content(len));
        assert_empty(&disk);
    }
}

#[test]
fn a_large_block_is_mapped_and_charged_and_outlives_its_run() {
    let disk = disk();
    let mut writer = RunWriter::new(&disk);
    writer.append(3 * MIB).unwrap().copy_from_slice(&content(3 * MIB));
    let run = writer.finish().unwrap();
    run.move_to_disk().unwrap();
    let block = RunReader::new(run.clone()).next_block().unwrap().unwrap();
    assert!(block == content(3 * MIB) && disk.manager().pages().in_use() >= 3 * MIB);
    run.release_before(u64::MAX);
    drop(run);
    assert!(block == content(3 * MIB), "a block changed under its reader");
    drop(block);
    assert_empty(&disk);
}

#[test]
#[cfg(target_os = "linux")]
fn released_blocks_give_their_space_back_and_the_rest_stay_whole() {
    struct Shares(Arc<OnceLock<File>>);
    impl Device for Shares {
        fn write(&self, file: &File, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
            self.0.get_or_init(|| file.try_clone().unwrap());
            SystemDevice.write(file, parts, offset)
        }
    }
    let file = Arc::new(OnceLock::new());
    let disk = disk_on(Shares(file.clone()), None);
    let written = |len| {
        let mut writer = RunWriter::new(&disk);
        writer.write(&content(len)).unwrap();
        writer.finish().inspect(|run| run.move_to_disk().unwrap()).unwrap()
    };
    let (neighbour, run) = (written(100), written(30 * MIB));
    let (mut reader, mut seen) = (RunReader::new(run.clone()), Vec::new());
    while let Some(block) = reader.next_block().unwrap() {
        seen.extend_from_slice(&block);
        run.release_before(reader.position());
    }
    // A write first punches the holes that the sweeper has not come to.
    written(100);
    assert!(seen == content(30 * MIB) && read(&mut RunReader::new(neighbour)).unwrap() == content(100));
    let blocks = std::os::unix::fs::MetadataExt::blocks(&file.get().unwrap().metadata().unwrap());
    assert!(512 * blocks < MIB as u64, "{blocks} blocks are left");
}

#[test]
fn a_flipped_bit_is_found_and_spill_files_are_private() {
    struct Flips(usize);
    impl Device for Flips {
        fn read(&self, file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
            assert_eq!(file.metadata()?.permissions().mode() & 0o777, 0o600);
            file.read_exact_at(buffer, offset).map(|()| buffer[self.0 / 8] ^= 1 << (self.0 % 8))
        }
    }
    for bit in 0..8 * (8 + 20) {
        let mut writer = RunWriter::new(&disk_on(Flips(bit), None));
        writer.write(&content(20)).unwrap();
        let run = writer.finish().unwrap();
        run.move_to_disk().unwrap();
        assert!(matches!(RunReader::new(run).next_block().unwrap_err().kind(), ErrorKind::Damaged { .. }));
    }
}

#[test]
fn unrolling_evicts_the_oldest_and_a_block_that_fails_leaves_no_grant() {
    let disk = disk();
    let caches = [1, 2, 3, 4].map(|dataset| Cache::new(&disk, dataset, MemoryOnly));
    let cached = || caches.each_ref().map(|cache| cache.get(0).is_some());
    assert!(unroll(&caches[0], SMALL).unwrap() && unroll(&caches[1], SMALL).unwrap());
    assert_eq!(cached(), [true, true, false, false]);
    assert!(unroll(&caches[2], SMALL).unwrap());
    assert_eq!(cached(), [false, true, true, false]);

    let pinned = caches[2].get(0).unwrap();
    assert!(!unroll(&caches[3], 10 * SMALL).unwrap());
    assert_eq!(cached(), [false, false, true, false], "what was evicted on the way stays so");
    assert_eq!(disk.manager().usage().storage, pinned.run.resident_bytes());
    drop((pinned, caches));
    assert_empty(&disk);
}

#[test]
fn blocks_that_are_pinned_or_being_unrolled_are_safe() {
    let disk = disk();
    let caches = [1, 2, 3].map(|dataset| Cache::new(&disk, dataset, MemoryOnly));
    let _pins = [0, 1].map(|i| unroll(&caches[i], SMALL).map(|_| caches[i].get(0).unwrap()));
    let before = disk.manager().usage().storage;
    let open = Vec::from_iter((0..6).map(|partition| caches[2].unroll(partition)));
    assert_eq!(Vec::from_iter(open.iter().map(|unroll| unroll.is_wanted())), [true, true, true, false, false, false]);
    assert_eq!(disk.manager().usage().storage, before + 3 * MIB as u64);
}

#[test]
fn a_block_that_does_not_fit_goes_to_disk_in_order() {
    let disk = disk();
    let cache = Cache::new(&disk, 1, MemoryAndDisk);
    assert!(unroll(&cache, 10 * SMALL).unwrap());
    assert_eq!(disk.manager().usage(), Usage::default());
    assert!(read(&mut RunReader::new(cache.get(0).unwrap().run)).unwrap() == content(10 * SMALL));
    drop(cache);
    assert_empty(&disk);
}

#[test]
fn a_block_of_known_size_is_built_only_if_it_is_granted() {
    let disk = disk();
    let cache = Cache::new(&disk, 1, MemoryOnly);
    assert!(!cache.put(0, 13 << 20, |_| unreachable!()).unwrap());
    assert!(cache.put(0, 10 << 20, |writer| writer.write(b"built")).unwrap());
    assert_eq!(disk.manager().usage().storage, 10 << 20);
}

#[test]
fn a_victim_that_cannot_be_written_is_an_error_and_is_not_lost() {
    let disk = disk_on(SystemDevice, Some(MIB as u64));
    let caches = [1, 2].map(|dataset| Cache::new(&disk, dataset, MemoryAndDisk));
    assert!(unroll(&caches[0], 2 * SMALL).unwrap());
    assert!(matches!(unroll(&caches[1], 2 * SMALL).unwrap_err().kind(), ErrorKind::Spill { .. }));
    assert!(read(&mut RunReader::unreserved(caches[0].get(0).unwrap().run)).unwrap() == content(2 * SMALL));
    drop(caches);
    assert_empty(&disk);
}
