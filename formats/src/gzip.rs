//! Reading gzip with a decoder that is used again and again.
//!
//! A decoder's state is an aligned allocation, whose space glibc cannot give to the next one if anything small was
//! allocated meanwhile. A new decoder for each of thousands of files would leave RSS at tens of KiB a file.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;
use parking_lot::Mutex;

type Compressed = Box<dyn BufRead + Send>;

static IDLE: Mutex<Option<GzDecoder<Compressed>>> = Mutex::new(None);

/// Reads all members of a file, one after another. It is `None` only during drop.
pub(crate) struct GzipReader(Option<GzDecoder<Compressed>>);

fn nothing() -> Compressed {
    Box::new(io::empty())
}

/// Passes over zeros, with which tapes and some tools fill a file's last block.
fn has_another_member(rest: &mut Compressed) -> io::Result<bool> {
    loop {
        let bytes = rest.fill_buf()?;
        let zeros = bytes.iter().take_while(|&&byte| byte == 0).count();
        if zeros == 0 {
            return Ok(!bytes.is_empty());
        }
        rest.consume(zeros);
    }
}

impl GzipReader {
    pub fn new(compressed: Box<dyn Read + Send>) -> Self {
        let mut decoder = IDLE.lock().take().unwrap_or_else(|| GzDecoder::new(nothing()));
        decoder.reset(Box::new(BufReader::with_capacity(32 << 10, compressed)));
        Self(Some(decoder))
    }
}

impl Read for GzipReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Some(decoder) = &mut self.0 else { return Ok(0) };
        loop {
            let len = decoder.read(buffer)?;
            if len > 0 || buffer.is_empty() || !has_another_member(decoder.get_mut())? {
                return Ok(len);
            }
            let rest = std::mem::replace(decoder.get_mut(), nothing());
            decoder.reset(rest);
        }
    }
}

impl Drop for GzipReader {
    fn drop(&mut self) {
        if let Some(mut decoder) = self.0.take() {
            *decoder.get_mut() = nothing();
            *IDLE.lock() = Some(decoder);
        }
    }
}
