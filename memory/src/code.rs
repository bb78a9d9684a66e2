//! The program's own code and constants, which count in RSS as soon as they are touched.
#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::{LazyLock, Once};

use crate::Sizing;

/// Where the executable is in memory.
#[derive(Default)]
struct Program {
    /// The read-only mappings up to the end of its code, as far as they are the same as the file.
    code: Vec<Range<usize>>,
    /// The bytes of the mappings after those.
    data: usize,
}

static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::find().unwrap_or_default());

impl Program {
    fn find() -> Option<Self> {
        let path = std::env::current_exe().ok()?.into_os_string().into_string().ok()?;
        let listing = std::fs::read_to_string("/proc/self/smaps").ok()?;
        // Each mapping's first line, and whether any of its pages has been written to, as by a debugger.
        let mut own: Vec<(&str, bool)> = Vec::new();
        let mut lines = listing.lines();
        while let Some(first) = lines.find(|line| line.ends_with(&path)) {
            let written = lines.find_map(|line| line.strip_prefix("Anonymous:"))?;
            own.push((first, written.trim() != "0 kB"));
        }
        let range = |(line, _): &(&str, bool)| {
            let (start, end) = line.split_once(' ')?.0.split_once('-')?;
            Some(usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?)
        };
        let (code, data) = own.split_at(own.iter().rposition(|(line, _)| line.contains(" r-xp "))? + 1);
        let is_fixed = |(line, is_written): &&(&str, bool)| !is_written && !line.contains(" rw");
        let code = code.iter().filter(is_fixed).map(range).collect::<Option<_>>()?;
        Some(Self { code, data: data.iter().filter_map(range).map(|range| range.len()).sum() })
    }
}

/// The bytes of the program's mappings after its code. The loader writes addresses all over them, so they are resident
/// from the start, and count as no file's.
pub fn program_data() -> u64 {
    PROGRAM.data as u64
}

const STRIPE: usize = 32 << 10;
const USUAL_PERIOD: usize = 16 * STRIPE;

/// Linux maps a whole large folio of a file, of up to 2 MiB, when one byte is touched, unless the folio crosses the
/// end of a mapping. So one stripe in each `period` gets a harmless flag, which makes it a mapping of its own.
fn split_code(period: usize) {
    #[cfg(target_os = "linux")]
    for range in &PROGRAM.code {
        for start in range.clone().step_by(period) {
            // SAFETY: the flag only leaves the stripe out of core dumps, which take it from the file anyway.
            unsafe { libc::madvise(start as *mut _, STRIPE.min(range.end - start), libc::MADV_DONTDUMP) };
        }
    }
}

/// Keeps a program's start from bringing megabytes of unused code into RSS. A program that may get a small budget can
/// call it first, before it knows that budget.
pub fn limit_code_in_rss() {
    split_code(USUAL_PERIOD);
}

/// Takes the code that has run so far out of RSS. What is needed again comes back. A call after the first removes
/// the breakpoints that a debugger has set since.
pub fn forget_code(sizing: &Sizing) {
    static SPLIT: Once = Once::new();
    SPLIT.call_once(|| split_code(if sizing.spares_code() { 2 * STRIPE } else { USUAL_PERIOD }));
    for range in &PROGRAM.code {
        // SAFETY: these are read-only mappings of the executable, which nothing had written to. Their pages are
        // copies of the file, and come back when they are touched.
        unsafe { libc::madvise(range.start as *mut _, range.len(), libc::MADV_DONTNEED) };
    }
}
