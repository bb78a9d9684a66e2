//! Sizes as people write and read them.

use std::fmt;

use crate::{Error, Result};

/// Reads a size such as `256m` or `1.5GiB`. Every unit is a power of 1024.
///
/// ```
/// assert_eq!(brimful_memory::parse_size("1.5g")?, 1536 << 20);
/// # Ok::<(), brimful_memory::Error>(())
/// ```
pub fn parse_size(text: &str) -> Result<u64> {
    parse_size::Config::new()
        .with_binary()
        .parse_size(text.trim())
        .map_err(|_| Error::setting(format!("{text:?} is not a size; write it like 256m or 1.5GiB")))
}

/// Shows a number of bytes in the largest unit that fits.
///
/// ```
/// assert_eq!(brimful_memory::ByteSize(455_501_414).to_string(), "434.4 MiB");
/// ```
#[derive(Clone, Copy, Debug)]
pub struct ByteSize(pub u64);

impl fmt::Display for ByteSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let number = format!("{:.1}", self.0 as f64 / (1u64 << (10 * power)) as f64);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB"][power as usize];
        f.pad(&format!("{} {unit}", number.trim_end_matches(".0")))
    }
}
