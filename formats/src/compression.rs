//! The kinds of compression, with the memory that they need.

use std::io::{self, Read};
use std::path::Path;

use liblzma::stream::{self as xz, Stream as XzStream};

use crate::gzip::GzipReader;
use crate::zip::Member;

/// Buffers and tables, besides a zstd window.
const CODEC_STATE: usize = 640 << 10;
const WRITTEN_WINDOW_LOG: u32 = 19;
/// The quickest of xz's presets, which takes 3 MiB to write and has a dictionary of 256 KiB.
pub(crate) const XZ_PRESET: u32 = 0;
/// bzip2 takes 8 bytes to write, and 4 to read, for each of a block's. A block has 100,000 times the level.
pub(crate) const BZIP2_LEVEL: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compression {
    Gzip,
    Zstd { window_log: u32 },
    Xz { window_log: u32 },
    Bzip2,
    Zip(Member),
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
