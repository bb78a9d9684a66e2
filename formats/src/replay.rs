//! What has been given out and cannot be taken back.

use brimful_memory::{Error, Result};
use crc32fast::Hasher;

/// Lets a job that starts again go on where it stopped: it passes over the bytes that were given out before, and checks
/// that they are the same.
///
/// ```
/// let mut replay = brimful_formats::ReplayFilter::default();
/// assert_eq!(replay.unsent(b"abc")?, b"abc");
/// replay.restart();
/// assert_eq!(replay.unsent(b"abcde")?, b"de");
/// replay.restart();
/// assert!(replay.unsent(b"edcba").is_err());
/// # Ok::<(), brimful_memory::Error>(())
/// ```
#[derive(Default)]
pub struct ReplayFilter {
    /// The length and checksum of what earlier attempts gave out.
    sent: (u64, u32),
    /// The same of this attempt so far.
    len: u64,
    checksum: Hasher,
}

impl ReplayFilter {
    fn so_far(&self) -> (u64, u32) {
        (self.len, self.checksum.clone().finalize())
    }

    fn add(&mut self, bytes: &[u8]) {
        self.len += bytes.len() as u64;
        self.checksum.update(bytes);
    }

    /// Expects all bytes again, from the first.
    pub fn restart(&mut self) {
        let sent = if self.len > self.sent.0 { self.so_far() } else { self.sent };
        *self = Self { sent, ..Self::default() };
    }

    /// Takes the next bytes, and returns those that are new.
    pub fn unsent<'a>(&mut self, bytes: &'a [u8]) -> Result<&'a [u8]> {
        let (old, new) = bytes.split_at(self.sent.0.saturating_sub(self.len).min(bytes.len() as u64) as usize);
        self.add(old);
        if self.len == self.sent.0 {
            self.check_caught_up()?;
        }
        self.add(new);
        Ok(new)
    }

    /// Fails unless this attempt has repeated all that was given out before.
    pub fn check_caught_up(&self) -> Result<()> {
        if self.len > self.sent.0 || self.so_far() == self.sent {
            return Ok(());
        }
        let cause = "a spill file was damaged, and the records that were made again differ from those already given";
        Err(Error::misuse(format!("{cause}; run the job again")))
    }
}
