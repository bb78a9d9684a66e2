//! When a block comes back from disk damaged, its job runs again from the sources.

use brimful_memory::{Error, ErrorKind, Result};

/// The failed attempts at one action.
#[derive(Default)]
pub(crate) struct Retries {
    count: usize,
    damage: Option<Error>,
}

impl Retries {
    const MOST: usize = 2;

    /// Allows another attempt after `error`, or returns the error to report.
    pub fn allow(&mut self, error: Error) -> Result<()> {
        match error.kind() {
            ErrorKind::Damaged if self.count < Self::MOST => {
                self.count += 1;
                self.damage = Some(error);
                Ok(())
            }
            // The source cannot be read again, or does not give the same records.
            ErrorKind::Misuse => Err(self.damage.take().unwrap_or(error)),
            _ => Err(error),
        }
    }
}
