//! Compressing in parts. Each of the formats allows one whole member after another, so tasks make theirs side by side.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use brimful_memory::Result;

use crate::compression::{BZIP2_LEVEL, Compression, XZ_PRESET};
use crate::file_error;

/// Makes one member after another for a compressed file. It takes an [`Output::need`](crate::Output::need) meanwhile.
pub struct Compressor {
    compression: Compression,
    path: PathBuf,
    member: Option<Encoder>,
}

enum Encoder {
    Gzip(Box<flate2::write::GzEncoder<Vec<u8>>>),
    Zstd(zstd::Encoder<'static, Vec<u8>>),
    Xz(Box<liblzma::write::XzEncoder<Vec<u8>>>),
    Bzip2(bzip2::write::BzEncoder<Vec<u8>>),
}

impl Encoder {
    fn new(compression: Compression) -> io::Result<Self> {
        let out = Vec::new();
        Ok(match compression {
            Compression::Gzip => Self::Gzip(flate2::write::GzEncoder::new(out, flate2::Compression::new(4)).into()),
            Compression::Zstd { window_log } => {
                let mut encoder = zstd::Encoder::new(out, 3)?;
                encoder.window_log(window_log)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Compression::Xz { .. } => Self::Xz(liblzma::write::XzEncoder::new(out, XZ_PRESET).into()),
            Compression::Bzip2 => Self::Bzip2(bzip2::write::BzEncoder::new(out, bzip2::Compression::new(BZIP2_LEVEL))),
            Compression::Zip(_) => return Err(io::ErrorKind::Unsupported.into()),
        })
    }

    /// Returns what is ready.
    fn write(&mut self, bytes: &[u8]) -> io::Result<&mut Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
            Self::Zstd(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
            Self::Xz(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
            Self::Bzip2(encoder) => encoder.write_all(bytes).map(|()| encoder.get_mut()),
        }
    }

    fn finish(self) -> io::Result<Vec<u8>> {
        match self {
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
            Self::Xz(encoder) => encoder.finish(),
            Self::Bzip2(encoder) => encoder.finish(),
        }
    }
}

/// The most that is compressed or sent at a time.
const STEP: usize = 32 << 10;

impl Compressor {
    /// One for the compression that the extension of `path` asks for, if any.
    pub fn of_path(path: &Path) -> Option<Self> {
        Some(Self { compression: Compression::of_path(path)?, path: path.into(), member: None })
    }

    /// Starts a member, unless one is open.
    pub(crate) fn start(&mut self) -> Result<()> {
        if self.member.is_none() {
            self.member = Some(Encoder::new(self.compression).map_err(|error| file_error("write", &self.path, error))?);
        }
        Ok(())
    }

    /// Adds `bytes` to the member, and sends what is ready of it.
    pub fn write(&mut self, bytes: &[u8], mut send: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        for part in bytes.chunks(STEP) {
            self.start()?;
            let member = self.member.as_mut().expect("it was started");
            let ready = member.write(part).map_err(|error| file_error("write", &self.path, error))?;
            ready.chunks(STEP).try_for_each(&mut send)?;
            ready.clear();
        }
        Ok(())
    }

    /// Sends the rest of the member, if one is open.
    pub fn end(&mut self, send: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let rest = self.member.take().map(Encoder::finish).transpose();
        rest.map_err(|error| file_error("write", &self.path, error))?
            .unwrap_or_default()
            .chunks(STEP)
            .try_for_each(send)
    }
}
