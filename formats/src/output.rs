//! A file that appears whole or not at all.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use brimful_memory::{Need, Result};

use crate::compression::Compression;
use crate::draft::Draft;
use crate::{Compressor, ReplayFilter, file_error, foreign};

/// Where results go. A file is written without a name, and takes its place in [`Output::finish`]; dropped before that,
/// it leaves nothing. Devices, pipes and standard output are written directly. The extension may ask for compression.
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
    file: File,
    target: Target,
    /// Unless it is not compressed.
    compressor: Option<Compressor>,
    is_blank: bool,
}

enum Target {
    /// What is written cannot be taken back.
    Stream(ReplayFilter),
    File(Draft),
}

fn open(path: &Path) -> io::Result<(File, Target)> {
    let stream = |file: File| Ok((file, Target::Stream(ReplayFilter::default())));
    if path == "-" {
        return stream(io::stdout().as_fd().try_clone_to_owned()?.into());
    }
    let is_descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|start| path.starts_with(start));
    // Opening the old file also keeps a replacement from getting round its being read-only.
    let append = || File::options().append(true).open(path);
    let old = match fs::metadata(path) {
        Ok(old) if old.is_file() && !is_descriptor => Some(append()?),
        Ok(_) => return stream(append()?),
        Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => return Err(io::ErrorKind::IsADirectory.into()),
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        Err(error) => return Err(error),
    };
    let (file, draft) = Draft::create(path, old.as_ref())?;
    Ok((file, Target::File(draft)))
}

impl Output {
    /// The memory that compressing the file at `path` takes.
    pub fn need(path: &Path) -> Need {
        Need::new("the output's compressor", Compression::of_path(path).map_or(0, Compression::encoder_memory))
    }

    /// The extension, with its dot, by which `path` asks for compression. It is empty if there is none.
    pub fn compression_suffix(path: &Path) -> &'static str {
        Compression::of_path(path).map_or("", Compression::suffix)
    }

    /// Starts the file at `path`, or writes to standard output for `-`.
    pub fn create(path: &Path) -> Result<Self> {
        let name = if path == "-" { Path::new("standard output") } else { path };
        let failed = |error| file_error("write", name, error);
        foreign::check_output(path).map_err(failed)?;
        let (file, target) = open(path).map_err(failed)?;
        Ok(Self { path: name.into(), file, target, compressor: Compressor::of_path(path), is_blank: true })
    }

    /// Expects all bytes again, from the first. A file starts afresh, and a pipe is given only what it lacks.
    pub fn restart(&mut self) -> Result<()> {
        match &mut self.target {
            Target::Stream(replay) => replay.restart(),
            Target::File(_) if self.is_blank => {}
            Target::File(_) => *self = Self::create(&self.path)?,
        }
        // It may hold bytes that have not reached the file.
        self.compressor = Compressor::of_path(&self.path);
        Ok(())
    }

    /// Whether what is written stays unseen until [`Output::finish`].
    pub fn is_draft(&self) -> bool {
        matches!(self.target, Target::File(_))
    }

    /// The name for messages.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Writes all of `bytes`.
    pub fn put(&mut self, bytes: &[u8]) -> Result<()> {
        let Some(mut compressor) = self.compressor.take() else { return self.put_compressed(bytes) };
        let written = compressor.write(bytes, |compressed| self.put_compressed(compressed));
        self.compressor = Some(compressor);
        written
    }

    /// Writes what a [`Compressor`] for its path has made. Nothing may have been [`put`](Self::put) before.
    pub fn put_compressed(&mut self, bytes: &[u8]) -> Result<()> {
        self.is_blank &= bytes.is_empty();
        let unsent = match &mut self.target {
            Target::Stream(replay) => replay.unsent(bytes)?,
            Target::File(_) => bytes,
        };
        self.file.write_all(unsent).map_err(|error| file_error("write", &self.path, error))
    }

    /// Puts the file in its place.
    pub fn finish(mut self) -> Result<()> {
        if let Some(mut compressor) = self.compressor.take() {
            // A file of no bytes would not be a compressed one.
            if self.is_blank {
                compressor.start()?;
            }
            compressor.end(|compressed| self.put_compressed(compressed))?;
        }
        let failed = |error| file_error("write", &self.path, error);
        match self.target {
            Target::Stream(replay) => {
                replay.check_caught_up()?;
                nix::unistd::close(self.file).map_err(|error| failed(error.into()))
            }
            Target::File(draft) => draft.publish(self.file).map_err(failed),
        }
    }
}

#[test]
fn a_restart_forgets_what_the_compressor_held() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.zst");
    let mut output = Output::create(&path).unwrap();
    output.put(b"first").unwrap();
    output.restart().unwrap();
    output.put(b"second").unwrap();
    output.finish().unwrap();
    assert_eq!(zstd::decode_all(File::open(path).unwrap()).unwrap(), b"second");
}
