//! The program's code in RSS. A large program has more than a small budget can spare.
//!
//! Code that has run is taken out of RSS when it is in the way: once when a job first looks, after a step that the
//! caller names, and between stages if it is a large part of the budget. The pools give way to whatever remains.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use brimful_memory::{MemoryManager, process_status, program_data};

use super::{MIB, rss};

/// The bytes of files in RSS.
fn mapped() -> u64 {
    process_status(["RssFile:", "RssShmem:"]).iter().sum()
}

/// The code that has been taken out of RSS, as far as a job may bring it back at once.
static RETURNING_CODE: AtomicU64 = AtomicU64::new(0);

static PROGRAM: LazyLock<u64> =
    LazyLock::new(|| std::env::current_exe().and_then(std::fs::metadata).map_or(12 * MIB, |file| file.len()));

static HAS_FORGOTTEN: AtomicBool = AtomicBool::new(false);

/// Whether the program's code may be taking room that the pools need.
fn is_crowded(manager: &MemoryManager) -> bool {
    let uncrowded = manager.sizing().uncrowded();
    *PROGRAM > manager.layout().reserved && (*PROGRAM > uncrowded || rss().0 > uncrowded)
}

fn forget_code(manager: &MemoryManager, may_return: bool) {
    const MOST_FOR_A_JOB: u64 = 10 * MIB;
    RETURNING_CODE.fetch_max(if may_return { mapped().min(MOST_FOR_A_JOB) } else { 0 }, Relaxed);
    HAS_FORGOTTEN.store(true, Relaxed);
    brimful_memory::forget_code(manager.sizing());
}

/// Takes the code that has run so far out of RSS, if it is in the way. What came before the first call was for starting.
pub(crate) fn forget_finished_code(manager: &MemoryManager) {
    if is_crowded(manager) {
        forget_code(manager, HAS_FORGOTTEN.load(Relaxed));
    }
}

/// The same between stages, where it is worth its time only if the code is a large part of the budget.
pub(crate) fn forget_code_of_stages(manager: &MemoryManager) {
    let most = manager.sizing().most_code();
    if *PROGRAM > most && mapped() > most {
        forget_code(manager, true);
    }
}

/// The room for code that has not run yet, in a program that has more than the reserve covers.
pub(crate) fn code_to_come(manager: &MemoryManager) -> u64 {
    PROGRAM.saturating_sub(manager.layout().reserved).min(manager.sizing().new_code())
}

/// How far the program's resident code may outgrow the reserve. A large or unoptimised program has more than a small
/// budget sets aside, and the pools give way to the rest.
pub(crate) fn code_beyond(manager: &MemoryManager) -> u64 {
    /// Beyond this and the size of the program, what the process has mapped is data of the host's own.
    const LIBRARIES: u64 = 4 * MIB;
    /// For stacks and bookkeeping, and for the code that the next stage will touch.
    const HEADROOM: u64 = 5 * MIB / 2;
    if !HAS_FORGOTTEN.load(Relaxed) && is_crowded(manager) {
        forget_code(manager, true);
    }
    let code = mapped().max(RETURNING_CODE.load(Relaxed)).min(*PROGRAM + LIBRARIES);
    (code + program_data() + HEADROOM).saturating_sub(manager.layout().reserved)
}
