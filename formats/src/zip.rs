//! A zip archive of one file, which is read as that file.

use std::fs::File;
use std::io::{self, Read};

use flate2::CrcReader;
use flate2::read::DeflateDecoder;
use rawzip::{CompressionMethod, ZipArchive};

type Stream = Box<dyn Read + Send>;

/// Where the only file of an archive is, and how it is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Member {
    start: u64,
    end: u64,
    is_deflated: bool,
    checksum: u32,
}

impl Member {
    pub const MAGIC: &[u8] = b"PK\x03\x04";

    /// The member and its name. Folders, and what macOS adds, do not count.
    pub fn find(file: File) -> io::Result<(Self, String)> {
        let mut buffer = vec![0; rawzip::RECOMMENDED_BUFFER_SIZE];
        let archive = ZipArchive::from_file(file, &mut buffer).map_err(io::Error::other)?;
        let mut entries = archive.entries(&mut buffer);
        let mut found = None;
        while let Some(entry) = entries.next_entry().map_err(io::Error::other)? {
            let name = String::from_utf8_lossy(entry.file_path().as_ref()).into_owned();
            if entry.is_dir() || name.starts_with("__MACOSX/") {
                continue;
            }
            if found.is_some() {
                let remedy = "unpack it, or if it is a spreadsheet, save it as CSV";
                return Err(io::Error::other(format!("it is a zip archive of several files; {remedy}")));
            }
            let is_deflated = entry.compression_method() == CompressionMethod::DEFLATE;
            if entry.flags().is_encrypted() || !is_deflated && entry.compression_method() != CompressionMethod::STORE {
                return Err(io::Error::other("it is a zip archive that is encrypted or not deflated; unpack it"));
            }
            let (start, end) = archive.get_entry(entry.wayfinder()).map_err(io::Error::other)?.compressed_data_range();
            found = Some((Self { start, end, is_deflated, checksum: entry.crc32() }, name));
        }
        found.ok_or_else(|| io::Error::other("it is a zip archive with no file in it"))
    }

    /// Its content, given the whole `archive`.
    pub fn reader(self, archive: Stream) -> io::Result<Stream> {
        let mut stored = archive.take(self.end);
        io::copy(&mut stored.by_ref().take(self.start), &mut io::sink())?;
        let content: Stream = if self.is_deflated { Box::new(DeflateDecoder::new(stored)) } else { Box::new(stored) };
        Ok(Box::new(Verified(CrcReader::new(content), self.checksum)))
    }
}

struct Verified(CrcReader<Stream>, u32);

impl Read for Verified {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if !buffer.is_empty() && self.0.crc().sum() != self.1 => {
                Err(io::Error::new(io::ErrorKind::InvalidData, "its checksum is wrong; fetch it again"))
            }
            len => Ok(len),
        }
    }
}
