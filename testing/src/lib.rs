//! What the tests measure peak RSS with, from outside the process.

/// The path of a program. `PEAK FILE COMMAND...` runs the command, appends its peak RSS in KiB to the file, and exits
/// as the command did.
pub const PEAK: &str = concat!(env!("OUT_DIR"), "/peak");
