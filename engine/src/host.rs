//! What the machine or the container allows, and what the process uses.

use std::path::{Path, PathBuf};

use brimful_memory::{Error, Result, parse_size};
use sysinfo::{ProcessRefreshKind, ProcessesToUpdate, System};

const MIB: u64 = 1 << 20;

/// The total and the free memory of the machine, or of the process's control group if that has less.
fn memory() -> (u64, u64) {
    let Ok(mut system) = System::new() else { return (0, 0) };
    system.refresh_memory();
    let limits = sysinfo::get_current_pid().ok().and_then(|pid| {
        let only_us = ProcessesToUpdate::Some(&[pid]);
        system.refresh_processes_specifics(only_us, false, ProcessRefreshKind::nothing().without_tasks());
        system.process(pid)?.cgroup_limits()
    });
    // A group's own figure for free memory leaves out the page cache, which gives way.
    let (total, free) =
        limits.map_or((u64::MAX, u64::MAX), |it| (it.total_memory, it.total_memory.saturating_sub(it.rss)));
    (system.total_memory().min(total), system.available_memory().min(free))
}

/// A quarter of what the machine or container has free, so that a pipeline of jobs fits, and 32 MiB at least.
pub fn default_budget() -> u64 {
    (memory().1 / 4 / MIB).max(32) * MIB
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
        Ok(percent) if percent > 0.0 && percent <= 100.0 => Ok((memory().0 as f64 * percent / 100.0) as u64),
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

/// Sizes from the kernel's account of the process, or zeros where there is no `/proc`.
fn status<const N: usize>(names: [&str; N]) -> [u64; N] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name| status.split_once(name)?.1.split_whitespace().next()?.parse::<u64>().ok();
    names.map(|name| field(name).unwrap_or(0) << 10)
}

/// The process's RSS and its peak. `ru_maxrss` would include a parent's peak.
pub(crate) fn rss() -> (u64, u64) {
    status(["VmRSS:", "VmHWM:"]).into()
}

/// How far the program's resident code may outgrow a `reserve`. A large or unoptimised program has more than a small
/// budget sets aside, and the pools give way to the rest.
pub(crate) fn code_beyond(reserve: u64) -> u64 {
    /// Beyond this, what the process has mapped is data of the host's own.
    const MOST_CODE: u64 = 16 * MIB;
    /// For stacks and bookkeeping, and for the code that the next stage will touch.
    const HEADROOM: u64 = 5 * MIB / 2;
    let [mapped, shared] = status(["RssFile:", "RssShmem:"]);
    ((mapped + shared).min(MOST_CODE) + HEADROOM).saturating_sub(reserve)
}
