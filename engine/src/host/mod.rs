//! What the machine or the container allows, and what the process uses.

mod cgroup;
mod code;

use std::path::{Path, PathBuf};

use brimful_memory::{Error, Result, Sizing, arena_address_space, parse_size, process_status};
use cgroup::Allowance;
pub(crate) use code::{code_beyond, code_to_come, forget_code_of_stages, forget_finished_code};
use rustix::process::{Resource, getrlimit};
use sysinfo::System;

const MIB: u64 = 1 << 20;
/// The stack of a slot's thread.
pub(crate) const STACK: usize = 8 << 20;

/// What the machine, the control groups and the process's own limits allow together.
fn memory() -> Allowance {
    let machine = System::new().map_or(Allowance::new(0, 0), |mut system| {
        system.refresh_memory();
        Allowance { total: system.total_memory(), free: system.available_memory() }
    });
    machine
        .min(cgroup::allowance())
        .min(process_limit(Resource::As, "VmSize:"))
        .min(process_limit(Resource::Data, "VmData:"))
}

/// What `ulimit` allows of a resource whose use the kernel reports in `field`.
fn process_limit(resource: Resource, field: &str) -> Allowance {
    getrlimit(resource).current.map_or(Allowance::UNLIMITED, |limit| Allowance::new(limit, process_status([field])[0]))
}

/// A quarter of the memory that is free, and 32 MiB at least. That is the least of what the machine has, what each
/// control group above the process leaves, and what `ulimit -v` and `ulimit -d` do.
pub fn default_budget() -> u64 {
    Sizing::default_budget(memory().free)
}

/// How many slots fit beside `budget` under `ulimit -v`, which counts all of a thread's stack and arena.
pub(crate) fn slots_in_address_space(budget: u64) -> usize {
    /// For aligning huge pages, and for the heap's growth.
    const SLACK: u64 = 32 * MIB;
    let free = process_limit(Resource::As, "VmSize:").free;
    // One arena is the sweeper's, and making one takes twice its size for a moment.
    let spare = free.saturating_sub(budget + SLACK + 2 * arena_address_space());
    (spare / (STACK as u64 + arena_address_space())).max(1) as usize
}

/// The cores that the process may use.
pub fn default_slots() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Reads a size such as `256m` or `1.5GiB`, or a part of the machine's or container's memory such as `25%`.
///
/// ```
/// assert_eq!(brimful::memory::parse_budget("256m")?, 256 << 20);
/// # Ok::<(), brimful::Error>(())
/// ```
pub fn parse_budget(text: &str) -> Result<u64> {
    let Some(percent) = text.trim().strip_suffix('%') else { return parse_size(text) };
    match percent.trim().parse::<f64>() {
        Ok(percent) if percent > 0.0 && percent <= 100.0 => Ok((memory().total as f64 * percent / 100.0) as u64),
        _ => Err(Error::setting(format!("{text:?} is not a percentage above 0 and up to 100"))),
    }
}

/// The folder for temporary files, unless that is in RAM and another is not.
pub(crate) fn default_spill_folder() -> PathBuf {
    let usable = |folder: &Path| !is_in_ram(folder) && rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok();
    let usual = std::env::temp_dir();
    if !is_in_ram(&usual) {
        return usual;
    }
    let others = [Some("/var/tmp".into()), Some("/tmp".into()), std::env::current_dir().ok(), std::env::home_dir()];
    others.into_iter().flatten().find(|folder: &PathBuf| usable(folder)).unwrap_or(usual)
}

fn is_in_ram(folder: &Path) -> bool {
    const TMPFS: u32 = 0x0102_1994;
    const RAMFS: u32 = 0x8584_58F6;
    cfg!(target_os = "linux") && rustix::fs::statfs(folder).is_ok_and(|fs| matches!(fs.f_type as u32, TMPFS | RAMFS))
}

/// The process's RSS and its peak. `ru_maxrss` would include a parent's peak.
pub(crate) fn rss() -> (u64, u64) {
    process_status(["VmRSS:", "VmHWM:"]).into()
}
