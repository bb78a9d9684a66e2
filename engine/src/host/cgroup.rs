//! The memory limits of the process's control group and of all groups above it, in cgroup v1 and v2.

use std::fs;
use std::path::{Path, PathBuf};

/// An amount of memory, and how much of it is not in use.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Allowance {
    pub total: u64,
    pub free: u64,
}

impl Allowance {
    pub const UNLIMITED: Self = Self { total: u64::MAX, free: u64::MAX };

    pub fn new(total: u64, used: u64) -> Self {
        Self { total, free: total.saturating_sub(used) }
    }

    pub fn min(self, other: Self) -> Self {
        Self { total: self.total.min(other.total), free: self.free.min(other.free) }
    }
}

/// The names that one version gives its files and counters.
struct Version {
    limits: &'static [&'static str],
    /// It counts the group and all below it.
    usage: &'static str,
    /// The part of that which the kernel takes back before it kills. Files in tmpfs are not on these lists.
    page_cache: [&'static str; 2],
}

const V1: Version = Version {
    limits: &["memory.limit_in_bytes"],
    usage: "memory.usage_in_bytes",
    page_cache: ["total_active_file", "total_inactive_file"],
};

/// Above `memory.high` a group is throttled so hard that it is as good as a limit.
const V2: Version = Version {
    limits: &["memory.max", "memory.high"],
    usage: "memory.current",
    page_cache: ["active_file", "inactive_file"],
};

impl Version {
    fn allowance(&self, group: &Path) -> Allowance {
        let read = |name: &str| fs::read_to_string(group.join(name)).unwrap_or_default();
        let number = |name: &str| read(name).trim().parse::<u64>().ok();
        let stat = read("memory.stat");
        let counter =
            |name: &str| stat.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok());
        // In v1 this also tells of groups above the root that a container sees.
        let inherited = counter("hierarchical_memory_limit");
        let Some(limit) = self.limits.iter().filter_map(|name| number(name)).chain(inherited).min() else {
            return Allowance::UNLIMITED;
        };
        let page_cache = self.page_cache.into_iter().filter_map(counter).sum();
        Allowance::new(limit, number(self.usage).unwrap_or(0).saturating_sub(page_cache))
    }
}

/// The folders of the group and of its visible ancestors, if this line of `mountinfo` has the memory controller.
fn groups_under(mount: &str, membership: &str) -> Option<(&'static Version, Vec<PathBuf>)> {
    let (place, file_system) = mount.split_once(" - ")?;
    let has_memory = |list: &str| list.split(',').any(|name| name == "memory");
    let is_v2 = match *Vec::from_iter(file_system.split(' ')) {
        ["cgroup2", ..] => true,
        ["cgroup", _, options] if has_memory(options) => false,
        _ => return None,
    };
    let group = membership.lines().find_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        (if is_v2 { controllers.is_empty() } else { has_memory(controllers) }).then_some(group)
    })?;
    // The kernel escapes a space, and a backslash such as those in systemd's names.
    let mut fields = place.split(' ').skip(3).map(|field| field.replace("\\040", " ").replace("\\134", "\\"));
    let (root, mount_point) = (fields.next()?, fields.next()?);
    let below_root = Path::new(group).strip_prefix(root).unwrap_or(Path::new(""));
    let folders = below_root.ancestors().map(|ancestor| Path::new(&mount_point).join(ancestor));
    Some((if is_v2 { &V2 } else { &V1 }, folders.collect()))
}

fn tightest(mounts: &str, membership: &str) -> Allowance {
    let mut tightest = Allowance::UNLIMITED;
    for (version, groups) in mounts.lines().filter_map(|mount| groups_under(mount, membership)) {
        for group in groups {
            tightest = tightest.min(version.allowance(&group));
        }
    }
    tightest
}

/// The least limit on the way to the root, and the least that is free under any. A parent's usage includes siblings'.
pub(super) fn allowance() -> Allowance {
    let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned();
    tightest(&read("/proc/self/mountinfo"), &read("/proc/self/cgroup"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn found(mount: &str, membership: &str, files: &[(&str, &str)]) -> (u64, u64) {
        let folder = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = folder.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        let Allowance { total, free } = tightest(&mount.replace("HERE", folder.path().to_str().unwrap()), membership);
        (total, free)
    }

    const MOUNT_V2: &str = "30 23 0:26 / HERE rw shared:4 - cgroup2 cgroup2 rw,nsdelegate";

    #[test]
    fn a_parents_limit_counts_with_what_siblings_use_but_not_their_page_cache() {
        let files = [
            ("pod/memory.max", "1000\n"),
            ("pod/memory.current", "900\n"),
            ("pod/memory.stat", "anon 500\nfile 400\nshmem 100\ninactive_file 200\nactive_file 100\n"),
            ("pod/job/memory.max", "max\n"),
            ("pod/job/memory.current", "10\n"),
        ];
        assert_eq!(found(MOUNT_V2, "0::/pod/job\n", &files), (1000, 400));
    }

    #[test]
    fn memory_high_is_a_limit() {
        let files = [("memory.max", "1000\n"), ("memory.high", "300\n"), ("memory.current", "20\n")];
        assert_eq!(found(MOUNT_V2, "0::/\n", &files), (300, 280));
        assert_eq!(found(MOUNT_V2, "0::/\n", &[("memory.max", "max\n")]), (u64::MAX, u64::MAX));
    }

    #[test]
    fn a_v1_container_sees_its_own_group_at_the_mount_point_and_inherits_a_limit() {
        let mount = "1 2 0:3 /docker/abc HERE ro - cgroup cgroup rw,memory\n4 5 0:6 / /none rw - cgroup cgroup rw,cpu";
        let files = [
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("memory.usage_in_bytes", "500\n"),
            ("memory.stat", "inactive_file 1\nhierarchical_memory_limit 800\ntotal_inactive_file 300\n"),
        ];
        assert_eq!(found(mount, "2:cpu:/other\n4:memory:/docker/abc\n0::/\n", &files), (800, 600));
    }
}
