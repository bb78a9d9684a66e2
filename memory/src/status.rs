//! The kernel's account of this process.

/// Sizes in bytes from `/proc/self/status`, by names such as `VmRSS:`. They are zeros where there is no such file.
pub fn process_status<const N: usize>(names: [&str; N]) -> [u64; N] {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let field = |name| status.split_once(name)?.1.split_whitespace().next()?.parse::<u64>().ok();
    names.map(|name| field(name).unwrap_or(0) << 10)
}
