//! Paths such as `/dev/fd/3`, which name something that the process was given open.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

/// The descriptor that `path` names, if that is an open socket.
fn socket_at(path: &Path) -> Option<RawFd> {
    let number = path.strip_prefix("/dev/fd").ok()?.to_str()?.parse().ok()?;
    path.metadata().ok()?.file_type().is_socket().then_some(number)
}

/// Opens `path` for reading. Linux opens anything by the path of its descriptor, except a socket.
pub(crate) fn open(path: &Path) -> io::Result<File> {
    let Some(number) = socket_at(path) else { return File::open(path) };
    // SAFETY: the descriptor is open, since its path leads to a socket, and it is borrowed only to be duplicated.
    let socket = unsafe { BorrowedFd::borrow_raw(number) };
    Ok(socket.try_clone_to_owned()?.into())
}
