//! The kinds of compression, with the memory that they need.

use std::io::{self, Read, Write};
use std::path::Path;

use liblzma::stream::{self as xz, Stream as XzStream};

use crate::gzip::GzipReader;
use crate::zip::Member;

/// Buffers and tables, besides a zstd window.
const CODEC_STATE: usize = 640 << 10;
const WRITTEN_WINDOW_LOG: u32 = 19;
/// The quickest of xz's presets, which takes 3 MiB to write and has a dictionary of 256 KiB.
const XZ_PRESET: u32 = 0;
/// bzip2 takes 8 bytes to write, and 4 to read, for each of a block's. A block has 100,000 times the level.
const BZIP2_LEVEL: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Zstd { window_log: u32 },
    Xz { window_log: u32 },
    Bzip2,
    Zip(Member),
}

/// A writer that has something left to do after the last byte.
pub(crate) enum Encoder<W: Write> {
    Plain(W),
    Gzip(Box<flate2::write::GzEncoder<W>>),
    Zstd(zstd::Encoder<'static, W>),
    Xz(Box<liblzma::write::XzEncoder<W>>),
    Bzip2(bzip2::write::BzEncoder<W>),
}

impl Compression {
    /// How many bytes [`Compression::of_content`] looks at.
    pub const MAGIC: usize = 64;

    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd { window_log: WRITTEN_WINDOW_LOG }),
            "xz" => Some(Self::Xz { window_log: WRITTEN_WINDOW_LOG }),
            "bz2" => Some(Self::Bzip2),
            _ => None,
        }
    }

    pub fn suffix(self) -> &'static str {
        match self {
            Self::Gzip => ".gz",
            Self::Zstd { .. } => ".zst",
            Self::Xz { .. } => ".xz",
            Self::Bzip2 => ".bz2",
            Self::Zip(_) => ".zip",
        }
    }

    /// Later zstd frames may have a window of `spare` bytes, or of the first frame's size.
    pub fn of_content(start: &[u8], spare: u64) -> Option<Self> {
        let window = match *start {
            [0x1F, 0x8B, 8, ..] => return Some(Self::Gzip),
            [0xFD, b'7', b'z', b'X', b'Z', 0, ..] => return Some(Self::Xz { window_log: xz_window_log(start) }),
            // A level, and the mark of a block or of the end.
            [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, 0x59, 0x26, ..]
            | [b'B', b'Z', b'h', _, 0x17, 0x72, 0x45, 0x38, ..] => {
                return Some(Self::Bzip2);
            }
            // RFC 8878: a single segment's window is its content, and any other frame describes its own.
            [0x28, 0xB5, 0x2F, 0xFD, flags, ..] if flags & 0x20 != 0 => {
                zstd::zstd_safe::get_frame_content_size(start).ok().flatten().unwrap_or(0)
            }
            [0x28, 0xB5, 0x2F, 0xFD, _, window, ..] => (8 + u64::from(window & 7)) << (7 + (window >> 3)),
            [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => 0,
            _ => return None,
        };
        Some(Self::Zstd { window_log: window.min(1 << 31).next_power_of_two().max(spare.min(1 << 27)).ilog2() })
    }

    pub fn decoder_memory(self) -> usize {
        match self {
            Self::Gzip | Self::Zip(_) => CODEC_STATE / 4,
            Self::Zstd { window_log } | Self::Xz { window_log } => CODEC_STATE + (1 << window_log),
            Self::Bzip2 => CODEC_STATE / 4 + 4 * 900_000,
        }
    }

    pub fn encoder_memory(self) -> usize {
        match self {
            Self::Gzip | Self::Zip(_) => CODEC_STATE,
            Self::Xz { .. } => CODEC_STATE + (3 << 20),
            Self::Bzip2 => CODEC_STATE + 8 * 100_000 * BZIP2_LEVEL as usize,
            Self::Zstd { window_log } => 3 * CODEC_STATE + (1 << window_log),
        }
    }

    pub fn decoder(self, compressed: Box<dyn Read + Send>) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Gzip => Box::new(GzipReader::new(compressed)),
            Self::Zstd { window_log } => {
                let mut decoder = zstd::Decoder::new(compressed)?;
                decoder.window_log_max(window_log)?;
                Box::new(decoder)
            }
            Self::Xz { window_log } => {
                Box::new(liblzma::read::XzDecoder::new_stream(compressed, xz_decoder(window_log)?))
            }
            Self::Bzip2 => Box::new(bzip2::read::MultiBzDecoder::new(compressed)),
            Self::Zip(member) => member.reader(compressed)?,
        })
    }
}

fn xz_decoder(window_log: u32) -> Result<XzStream, xz::Error> {
    const BESIDE_THE_WINDOW: u64 = 128 << 10;
    XzStream::new_stream_decoder(BESIDE_THE_WINDOW + (1 << window_log), xz::CONCATENATED)
}

/// The least window in which the decoder accepts the first block's header.
fn xz_window_log(start: &[u8]) -> u32 {
    let accepts = |&window_log: &u32| {
        let started = xz_decoder(window_log).and_then(|mut decoder| decoder.process(start, &mut [0], xz::Action::Run));
        started != Err(xz::Error::MemLimit)
    };
    (WRITTEN_WINDOW_LOG..32).find(accepts).unwrap_or(32)
}

impl<W: Write> Encoder<W> {
    pub fn new(compression: Option<Compression>, out: W) -> io::Result<Self> {
        Ok(match compression {
            None => Self::Plain(out),
            Some(Compression::Gzip) => {
                Self::Gzip(flate2::write::GzEncoder::new(out, flate2::Compression::new(4)).into())
            }
            Some(Compression::Zstd { window_log }) => {
                let mut encoder = zstd::Encoder::new(out, 3)?;
                encoder.window_log(window_log)?;
                encoder.include_checksum(true)?;
                Self::Zstd(encoder)
            }
            Some(Compression::Xz { .. }) => Self::Xz(liblzma::write::XzEncoder::new(out, XZ_PRESET).into()),
            Some(Compression::Bzip2) => {
                Self::Bzip2(bzip2::write::BzEncoder::new(out, bzip2::Compression::new(BZIP2_LEVEL)))
            }
            Some(Compression::Zip(_)) => return Err(io::ErrorKind::Unsupported.into()),
        })
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(out) => out,
            Self::Gzip(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
            Self::Xz(encoder) => encoder,
            Self::Bzip2(encoder) => encoder,
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(out) => Ok(out),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
            Self::Xz(encoder) => encoder.finish(),
            Self::Bzip2(encoder) => encoder.finish(),
        }
    }
}
