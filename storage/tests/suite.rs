//! Runs, spill files and the cache.

use std::fs::File;
use std::io::{self, IoSlice};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::sync::{Arc, OnceLock};

use brimful_memory::{ErrorKind, Events, Layout, MemoryManager, Regions, Usage};
use brimful_storage::StorageLevel::{MemoryAndDisk, MemoryOnly};
use brimful_storage::{Cache, Device, Disk, DiskSettings, Run, SpillError, Spiller, SystemDevice};

const MIB: usize = 1 << 20;
/// Two small blocks fit, and three do not.
const SMALL: usize = 4 * MIB;

fn disk_with(settings: DiskSettings) -> Arc<Disk> {
    // A spiller takes the rest.
    let pools = Regions { unified: (12 << 20) + (132 << 10), storage: 6 << 20 };
    let layout = Layout { pools, ..Layout::from_budget(32 << 20).unwrap() };
    Disk::new(&MemoryManager::new(layout, 1, Events::default()), std::env::temp_dir(), settings)
}

fn disk_on(device: impl Device + 'static, limit: Option<u64>) -> Arc<Disk> {
    disk_with(DiskSettings { device: Some(Arc::new(device)), limit, ..Default::default() })
}

fn disk() -> Arc<Disk> {
    disk_with(Default::default())
}

fn spiller(disk: &Arc<Disk>) -> Spiller {
    Spiller::alone(disk).unwrap()
}

fn on_disk(disk: &Arc<Disk>, len: usize) -> brimful_memory::Result<Arc<Run>> {
    let mut writer = spiller(disk).writer();
    writer.write(&content(len))?;
    let run = writer.finish()?;
    run.move_to_disk()?;
    Ok(run)
}

/// A run of one block that is large enough to be mapped.
fn large_block(disk: &Arc<Disk>) -> Arc<Run> {
    let mut writer = spiller(disk).writer();
    writer.append(3 * MIB).unwrap().copy_from_slice(&content(3 * MIB));
    writer.finish().inspect(|run| run.move_to_disk().unwrap()).unwrap()
}

fn content(len: usize) -> Vec<u8> {
    (0..len).map(|i| (i / 1000 + i) as u8).collect()
}

fn read(disk: &Arc<Disk>, run: Arc<Run>) -> Vec<u8> {
    let mut reader = spiller(disk).reader(run, 0);
    Vec::from_iter(std::iter::from_fn(|| reader.next_block().unwrap()).flatten())
}

fn unroll(disk: &Arc<Disk>, cache: &Cache, len: usize) -> brimful_memory::Result<bool> {
    let mut unroll = cache.unroll(0, spiller(disk).memory());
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
        let mut writer = spiller(&disk).writer();
        writer.write(&content(len)).unwrap();
        let run = writer.finish().unwrap();
        assert_eq!(disk.used() > 0, spills);
        assert!(read(&disk, run) == content(len));
        assert_empty(&disk);
    }
}

#[test]
fn a_large_block_is_mapped_and_charged_and_outlives_its_run() {
    let disk = disk();
    let run = large_block(&disk);
    let block = spiller(&disk).reader(run.clone(), 0).next_block().unwrap().unwrap();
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
    let written = |len| on_disk(&disk, len).unwrap();
    let (neighbour, run) = (written(100), written(30 * MIB));
    let (mut reader, mut seen) = (spiller(&disk).reader(run.clone(), 0), Vec::new());
    while let Some(block) = reader.next_block().unwrap() {
        seen.extend_from_slice(&block);
        run.release_before(reader.position());
    }
    // A write first punches the holes that the sweeper has not come to.
    written(100);
    assert!(seen == content(30 * MIB) && read(&disk, neighbour) == content(100));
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
        let disk = disk_on(Flips(bit), None);
        let run = on_disk(&disk, 20).unwrap();
        assert_eq!(spiller(&disk).reader(run, 0).next_block().unwrap_err().kind(), ErrorKind::Damaged);
    }
}

#[test]
fn unrolling_evicts_the_oldest_and_a_block_that_fails_leaves_no_grant() {
    let disk = disk();
    let caches = [1, 2, 3, 4].map(|dataset| Cache::new(&disk, dataset, MemoryOnly));
    let cached = || caches.each_ref().map(|cache| cache.get(0).is_some());
    assert!(unroll(&disk, &caches[0], SMALL).unwrap() && unroll(&disk, &caches[1], SMALL).unwrap());
    assert_eq!(cached(), [true, true, false, false]);
    assert!(unroll(&disk, &caches[2], SMALL).unwrap());
    assert_eq!(cached(), [false, true, true, false]);

    let pinned = caches[2].get(0).unwrap();
    assert!(!unroll(&disk, &caches[3], 10 * SMALL).unwrap());
    assert_eq!(cached(), [false, false, true, false], "what was evicted on the way stays so");
    assert_eq!(disk.manager().usage().storage, pinned.run.resident_bytes());
    drop((pinned, caches));
    assert_empty(&disk);
}

#[test]
fn blocks_that_are_pinned_or_being_unrolled_are_safe() {
    let disk = disk();
    let caches = [1, 2, 3].map(|dataset| Cache::new(&disk, dataset, MemoryOnly));
    let _pins = [0, 1].map(|i| unroll(&disk, &caches[i], SMALL).map(|_| caches[i].get(0).unwrap()));
    let before = disk.manager().usage().storage;
    let spiller = spiller(&disk);
    let open = Vec::from_iter((0..6).map(|partition| caches[2].unroll(partition, spiller.memory())));
    assert_eq!(Vec::from_iter(open.iter().map(|unroll| unroll.is_wanted())), [true, true, true, false, false, false]);
    assert_eq!(disk.manager().usage().storage, before + 3 * MIB as u64);
}

#[test]
fn a_block_that_does_not_fit_goes_to_disk_in_order() {
    let disk = disk();
    let cache = Cache::new(&disk, 1, MemoryAndDisk);
    assert!(unroll(&disk, &cache, 10 * SMALL).unwrap());
    assert_eq!(disk.manager().usage(), Usage::default());
    assert!(read(&disk, cache.get(0).unwrap().run) == content(10 * SMALL));
    drop(cache);
    assert_empty(&disk);
}

#[test]
fn a_block_of_known_size_is_built_only_if_it_is_granted() {
    let disk = disk();
    let cache = Cache::new(&disk, 1, MemoryOnly);
    assert!(!cache.put(0, 13 << 20, |_| unreachable!()).unwrap());
    assert!(cache.put(0, 10 << 20, |_| Ok(())).unwrap());
    assert_eq!(disk.manager().usage().storage, 10 << 20);
}

#[test]
fn a_victim_that_cannot_be_written_is_an_error_and_is_not_lost() {
    let disk = disk_on(SystemDevice, Some(MIB as u64));
    let caches = [1, 2].map(|dataset| Cache::new(&disk, dataset, MemoryAndDisk));
    assert!(unroll(&disk, &caches[0], 2 * SMALL).unwrap());
    assert!(matches!(unroll(&disk, &caches[1], 2 * SMALL).unwrap_err().kind(), ErrorKind::Spill));
    assert!(read(&disk, caches[0].get(0).unwrap().run) == content(2 * SMALL));
    drop(caches);
    assert_empty(&disk);
}

#[test]
fn the_limit_counts_space_that_the_file_system_does_not_take_back() {
    struct NoHoles;
    impl Device for NoHoles {
        fn punch_hole(&self, _: &File, _: std::ops::Range<u64>) -> io::Result<()> {
            Err(io::ErrorKind::Unsupported.into())
        }
    }
    let limit = Some(10 * MIB as u64);
    let outcomes = [disk_on(SystemDevice, limit), disk_on(NoHoles, limit)].map(|disk| {
        let keeps_the_file_open = on_disk(&disk, 100).unwrap();
        let outcome = (0..20).try_for_each(|_| on_disk(&disk, 3 * MIB).map(drop));
        drop(keeps_the_file_open);
        assert_empty(&disk);
        outcome
    });
    assert!(outcomes[0].is_ok());
    assert!(matches!(outcomes[1].as_ref().unwrap_err().cause(), Some(SpillError::LimitReached { .. })));
}

#[test]
fn a_large_block_that_a_device_never_wrote_is_an_error() {
    struct Loses;
    impl Device for Loses {
        fn write(&self, file: &File, parts: &[IoSlice<'_>], offset: u64) -> io::Result<usize> {
            SystemDevice.write(file, parts, offset).inspect(|_| file.set_len(MIB as u64).unwrap())
        }
    }
    let disk = disk_on(Loses, None);
    let run = large_block(&disk);
    assert_eq!(spiller(&disk).reader(run, 0).next_block().unwrap_err().kind(), ErrorKind::Spill);
}

#[test]
#[cfg(target_os = "linux")]
fn a_mapped_block_that_cannot_be_read_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let disk = Disk::new(disk().manager(), folder.path().into(), Default::default());
    let run = large_block(&disk);
    let descriptors = std::fs::read_dir("/proc/self/fd").unwrap().map(|entry| entry.unwrap().path());
    let mut ours = descriptors.filter(|path| path.read_link().is_ok_and(|target| target.starts_with(folder.path())));
    File::options().write(true).open(ours.next().unwrap()).unwrap().set_len(MIB as u64).unwrap();
    let error = spiller(&disk).reader(run, 0).next_block().unwrap_err();
    assert!(matches!(error.cause(), Some(SpillError::Read { .. })), "{error}");
}

#[test]
fn a_stream_is_read_at_any_offset_from_memory_and_from_disk() {
    let disk = disk();
    let mut writer = spiller(&disk).writer();
    writer.write(&content(14 * MIB)).unwrap();
    let run = writer.finish().unwrap();
    let expected = content(14 * MIB);
    for offset in (0..15 * MIB).step_by(99_991) {
        let mut buffer = [0; 5000];
        let len = run.read_at(&mut buffer, offset as u64).unwrap();
        assert_eq!(len == 0, offset >= expected.len());
        assert!(expected[offset.min(expected.len())..].starts_with(&buffer[..len]));
    }
}
