//! gzip and zstd, with the memory that they need.

use std::io::{self, Read, Write};
use std::path::Path;

use crate::gzip::GzipReader;

/// Buffers and tables, besides a zstd window.
const CODEC_STATE: usize = 640 << 10;
const WRITTEN_WINDOW_LOG: u32 = 19;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Zstd { window_log: u32 },
}

/// A writer that has something left to do after the last byte.
pub(crate) enum Encoder<W: Write> {
    Plain(W),
    Gzip(Box<flate2::write::GzEncoder<W>>),
    Zstd(zstd::Encoder<'static, W>),
}

impl Compression {
    /// How many bytes [`Compression::of_content`] looks at.
    pub const MAGIC: usize = 18;

    pub fn of_path(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()?.to_ascii_lowercase().as_str() {
            "gz" | "gzip" => Some(Self::Gzip),
            "zst" | "zstd" => Some(Self::Zstd { window_log: WRITTEN_WINDOW_LOG }),
            _ => None,
        }
    }

    pub fn suffix(self) -> &'static str {
        if self == Self::Gzip { ".gz" } else { ".zst" }
    }

    /// Later zstd frames may have a window of `spare` bytes, or of the first frame's size.
    pub fn of_content(start: &[u8], spare: u64) -> Option<Self> {
        let window = match *start {
            [0x1F, 0x8B, 8, ..] => return Some(Self::Gzip),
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
            Self::Gzip => CODEC_STATE / 4,
            Self::Zstd { window_log } => CODEC_STATE + (1 << window_log),
        }
    }

    pub fn encoder_memory(self) -> usize {
        match self {
            Self::Gzip => CODEC_STATE,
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
        })
    }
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
        })
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::Plain(out) => out,
            Self::Gzip(encoder) => encoder,
            Self::Zstd(encoder) => encoder,
        }
    }

    pub fn finish(self) -> io::Result<W> {
        match self {
            Self::Plain(out) => Ok(out),
            Self::Gzip(encoder) => encoder.finish(),
            Self::Zstd(encoder) => encoder.finish(),
        }
    }
}
