//! A file that takes its place whole, or leaves nothing.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// How the names of unfinished files and folders start.
pub(crate) const HIDDEN: &str = ".brimful-";

/// Where a file that is being written will go.
pub(crate) struct Draft {
    target: PathBuf,
    /// Its name meanwhile, where the system has no unnamed files.
    hidden: Option<TempPath>,
}

pub(crate) fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Runs `make` on a free hidden name beside `target`.
fn hidden<T>(target: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new().prefix(HIDDEN).make_in(folder(target), make)?.into_parts())
}

/// Where a chain of links ends, whether or not there is a file.
pub(crate) fn follow_links(path: &Path) -> io::Result<PathBuf> {
    /// As in Linux.
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path = folder(&path).join(target);
    }
    Err(rustix::io::Errno::LOOP.into())
}

impl Draft {
    /// Starts the file for `path`. If it replaces an `old` one, it is no more widely readable than that at any time.
    pub fn create(path: &Path, old: Option<&File>) -> io::Result<(File, Self)> {
        let target = follow_links(path)?;
        let mode = if old.is_some() { 0o600 } else { 0o666 };
        let (file, hidden) = match unnamed::create(folder(&target), mode) {
            Some(file) => (file, None),
            None => {
                use std::os::unix::fs::OpenOptionsExt;
                let (file, name) =
                    hidden(&target, |name| File::options().write(true).create_new(true).mode(mode).open(name))?;
                (file, Some(name))
            }
        };
        if let Some(old) = old {
            inherit_access(&file, old)?;
        }
        Ok((file, Self { target, hidden }))
    }

    /// Puts `file` in its place.
    pub fn publish(self, file: File) -> io::Result<()> {
        // What is replaced may be the only copy of the input, so a crash must leave either that or all of this.
        if self.target.symlink_metadata().is_ok() {
            file.sync_all()?;
        }
        // A network file system may report a failed write only when a descriptor is closed.
        nix::unistd::close(file.try_clone()?)?;
        let name = match self.hidden {
            Some(name) => name,
            None if unnamed::link(&file, &self.target).is_ok() => return Ok(()),
            // A link cannot replace a file, and a rename can.
            None => hidden(&self.target, |name| unnamed::link(&file, name))?.1,
        };
        Ok(name.persist(&self.target)?)
    }
}

/// Gives `new` the owner, group, mode and ACL of `old`, as far as this process may. Set-id bits do not carry over.
fn inherit_access(new: &File, old: &File) -> io::Result<()> {
    let metadata = old.metadata()?;
    let keeps_group = fchown(new, None, Some(metadata.gid())).is_ok();
    // Where the file system has no modes, there is nothing to keep.
    _ = new.set_permissions(Permissions::from_mode(inherited_mode(&metadata, keeps_group)));
    #[cfg(target_os = "linux")]
    inherit_acl(new, old, keeps_group)?;
    _ = fchown(new, Some(metadata.uid()), None);
    Ok(())
}

/// Another group gets no more than everybody had.
fn inherited_mode(old: &Metadata, keeps_group: bool) -> u32 {
    let mode = old.mode() & 0o777;
    if keeps_group { mode } else { mode & (0o707 | (mode & 0o7) << 3) }
}

#[cfg(target_os = "linux")]
fn inherit_acl(new: &File, old: &File, keeps_group: bool) -> io::Result<()> {
    use rustix::fs::{XattrFlags, fgetxattr, fremovexattr, fsetxattr};
    const NAME: &str = "system.posix_acl_access";
    const LONGEST_ATTRIBUTE: usize = 64 << 10;
    let mut acl = vec![0; LONGEST_ATTRIBUTE];
    match fgetxattr(old, NAME, &mut acl) {
        Ok(len) if keeps_group && fsetxattr(new, NAME, &acl[..len], XattrFlags::empty()).is_ok() => return Ok(()),
        // With an ACL, the mode's group bits are its mask, which the group itself may not have had.
        Ok(_) => new.set_permissions(Permissions::from_mode(inherited_mode(&old.metadata()?, false)))?,
        Err(_) => {}
    }
    // The folder's default ACL may have given the new file one.
    _ = fremovexattr(new, NAME);
    Ok(())
}

/// Files that have no name until they are linked, so that even a killed process leaves nothing.
#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat};

    use super::{File, Path, io};

    pub fn create(folder: &Path, mode: u32) -> Option<File> {
        Path::new("/proc/self/fd").exists().then_some(())?;
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).ok().map(File::from)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(linkat(CWD, format!("/proc/self/fd/{}", file.as_raw_fd()), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::{File, Path, io};

    pub fn create(_: &Path, _: u32) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
