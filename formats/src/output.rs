//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use brimful_memory::{Error, Result};
use tempfile::TempPath;

use crate::Ledger;
use crate::compression::{Compression, Encoder};

/// Where results go. A file is written without a name, and takes its place in [`Output::finish`]; dropped before that,
/// it leaves nothing. Devices, pipes and standard output are written directly. `.gz` and `.zst` are compressed.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// let path = folder.path().join("result.txt");
/// let mut output = brimful_formats::Output::create(&path)?;
/// output.put(b"whole\n")?;
/// assert!(!path.exists());
/// output.finish()?;
/// assert!(path.exists());
/// # Ok::<(), brimful_memory::Error>(())
/// ```
pub struct Output {
    path: PathBuf,
    encoder: Encoder<File>,
    draft: Draft,
    is_blank: bool,
}

enum Draft {
    /// What is written cannot be taken back.
    Direct(Ledger),
    /// With the path that it is to take.
    #[cfg(target_os = "linux")]
    Unnamed(PathBuf),
    /// Where the system has no unnamed files.
    Hidden(PathBuf, TempPath),
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Runs `make` on a free hidden name beside `target`.
fn hidden<T>(target: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    Ok(tempfile::Builder::new().prefix(".brimful-").make_in(folder(target), make)?.into_parts())
}

fn draft(target: PathBuf) -> io::Result<(File, Draft)> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        if Path::new("/proc/self/fd").exists()
            && let Ok(file) = rustix::fs::open(folder(&target), flags, Mode::from_raw_mode(0o666))
        {
            return Ok((file.into(), Draft::Unnamed(target)));
        }
    }
    let (file, name) = hidden(&target, |name| File::create_new(name))?;
    Ok((file, Draft::Hidden(target, name)))
}

fn open(path: &Path) -> io::Result<(File, Draft)> {
    if path == "-" {
        return Ok((io::stdout().as_fd().try_clone_to_owned()?.into(), Draft::Direct(Ledger::default())));
    }
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start));
    match fs::metadata(path) {
        Ok(old) if old.is_file() && !is_descriptor => {
            // Replacing a file must not get round its being read-only.
            File::options().append(true).open(path)?;
            let (file, draft) = draft(fs::canonicalize(path)?)?;
            file.set_permissions(old.permissions())?;
            Ok((file, draft))
        }
        Ok(_) => Ok((File::options().append(true).open(path)?, Draft::Direct(Ledger::default()))),
        Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => Err(io::ErrorKind::IsADirectory.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => draft(path.into()),
        Err(error) => Err(error),
    }
}

impl Output {
    /// Starts the file at `path`, or writes to standard output for `-`.
    pub fn create(path: &Path) -> Result<Self> {
        let name = if path == "-" { Path::new("standard output") } else { path };
        let failed = |error| Error::io("write", name, error);
        let (file, draft) = open(path).map_err(failed)?;
        let encoder = Encoder::new(Compression::of_path(path), file).map_err(failed)?;
        Ok(Self { path: name.into(), encoder, draft, is_blank: true })
    }

    /// The memory that its compression takes.
    pub fn memory(&self) -> usize {
        Compression::of_path(&self.path).map_or(0, Compression::encoder_memory)
    }

    /// Expects all bytes again, from the first. A file starts afresh, and a pipe is given only what it lacks.
    pub fn restart(&mut self) -> Result<()> {
        match &mut self.draft {
            Draft::Direct(ledger) => ledger.restart(),
            _ if self.is_blank => {}
            _ => *self = Self::create(&self.path)?,
        }
        Ok(())
    }

    /// The name for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes all of `bytes`.
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_all(bytes).map_err(|error| error.downcast().unwrap_or_else(|io| Error::io("write", &self.path, io)))
    }

    /// Puts the file in its place.
    pub fn finish(self) -> Result<()> {
        if let Draft::Direct(ledger) = &self.draft {
            ledger.check_caught_up()?;
        }
        let publish = |file: File| match self.draft {
            Draft::Direct(_) => Ok(()),
            Draft::Hidden(target, name) => Ok(name.persist(target)?),
            #[cfg(target_os = "linux")]
            Draft::Unnamed(target) => {
                use rustix::fs::{AtFlags, CWD, linkat};
                let source = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
                let link = |name: &Path| Ok(linkat(CWD, &source, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
                // A link cannot replace a file, and a rename can.
                link(&target).or_else(|_: io::Error| Ok(hidden(&target, link)?.1.persist(&target)?))
            }
        };
        self.encoder.finish().and_then(publish).map_err(|error| Error::io("write", &self.path, error))
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.is_blank = false;
        let unsent = match &mut self.draft {
            Draft::Direct(ledger) => ledger.unsent(bytes).map_err(io::Error::other)?,
            _ => bytes,
        };
        self.encoder.writer().write_all(unsent).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.encoder.writer().flush()
    }
}
