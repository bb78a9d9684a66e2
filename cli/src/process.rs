//! Settings of the whole process, which a library must leave to its host.
#![allow(unsafe_code)]

/// Call it first, while there is one thread.
pub fn prepare() {
    // glibc raises this threshold as large blocks are freed, and then keeps such blocks resident in every arena.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it sets a number in the allocator, and no other thread is allocating.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
    // A file size limit should be an error with a message, and not a core dump.
    // SAFETY: ignoring a signal installs no handler.
    unsafe {
        libc::signal(libc::SIGXFSZ, libc::SIG_IGN);
    }
}
