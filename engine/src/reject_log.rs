//! The rows that jobs have passed over.

use std::sync::Arc;

use brimful_memory::Result;
use brimful_operators::{Record, frame};
use brimful_storage::{Run, RunWriter};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::exec::Task;

/// A row that was passed over, since it would have stopped the job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reject {
    /// The input's name.
    pub file: String,
    /// The line on which it starts, or its row in a typed file, from 1.
    pub line: u64,
    /// What was wrong.
    pub reason: String,
    /// The record as it stands in a text, without its line end. Bytes that are not UTF-8 are written as in `\xFF`.
    pub text: String,
}

/// A frame for each reject.
#[derive(Default)]
pub(crate) struct RejectLog(Mutex<Option<Arc<Run>>>);

impl RejectLog {
    /// It takes a [`Spiller::need`](brimful_storage::Spiller::need).
    pub fn add(&self, task: &Task<'_>, rejects: impl IntoIterator<Item = Reject>) -> Result<()> {
        let mut rejects = rejects.into_iter().peekable();
        if rejects.peek().is_none() {
            return Ok(());
        }
        let spiller = task.spiller()?;
        let run = self.0.lock().get_or_insert_with(|| Run::new(&task.runtime.disk)).clone();
        // Each block is whole, so it does not matter how those of several tasks interleave.
        let mut writer = RunWriter::new(run, spiller.memory());
        let mut scratch = Vec::new();
        for reject in rejects {
            let stored = reject.encode(&mut scratch)?;
            frame::write(writer.append(frame::len(stored.len(), 0))?, stored, &[]);
        }
        writer.finish().map(drop)
    }

    pub fn take(&self) -> Option<Arc<Run>> {
        self.0.lock().take()
    }
}
