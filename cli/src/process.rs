//! Settings of the whole process, which a library must leave to its host.
#![allow(unsafe_code)]

/// Call it first.
pub fn prepare() {
    forget_code();
    brimful::memory::tune_allocator();
    // A file size limit should be an error with a message, and not a core dump.
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}

/// Takes the code that has run so far out of RSS. What is needed again comes back.
pub fn forget_code() {
    #[cfg(target_os = "linux")]
    map_code_sparingly();
}

/// Keeps the code and constants that are not in use out of RSS, where they would be a third of the least budget.
///
/// Linux maps a whole large folio of a file, of up to 2 MiB, when one byte is touched, unless the folio crosses the
/// end of a mapping. So every other stripe gets a harmless flag, which makes each a mapping of its own.
#[cfg(target_os = "linux")]
fn map_code_sparingly() {
    const STRIPE: usize = 128 << 10;
    unsafe extern "C" {
        static __executable_start: u8;
        static etext: u8;
    }
    let start = (&raw const __executable_start).cast_mut();
    let len = ((&raw const etext).addr() - start.addr()) / STRIPE * STRIPE;
    for offset in (0..len).step_by(2 * STRIPE) {
        // SAFETY: the flag only leaves the stripe out of core dumps.
        unsafe { libc::madvise(start.wrapping_add(offset).cast(), STRIPE, libc::MADV_DONTDUMP) };
    }
    // SAFETY: the linker's symbols bound read-only segments of the executable. Their pages are copies of the file,
    // and come back when they are touched.
    unsafe { libc::madvise(start.cast(), len, libc::MADV_DONTNEED) };
}
