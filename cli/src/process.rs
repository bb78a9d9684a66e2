//! Settings of the whole process, which a library must leave to its host.
#![allow(unsafe_code)]

/// Call it first.
pub fn prepare() {
    brimful::memory::limit_code_in_rss();
    brimful::memory::tune_allocator();
    // A file size limit should be an error with a message, and not a core dump.
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}
