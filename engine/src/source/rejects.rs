//! Going on past bad rows.
//!
//! A text is checked before it is parsed, and only the stretches between its bad records are passed on. So no step has to
//! take back half a batch. Each pass over a file logs its rejects again, and reading the log removes the repeats.

use std::ops::Range;

use brimful_formats::{Framing, ScanState};
use brimful_memory::{Error, ErrorKind, Need, Result};
use brimful_storage::Spiller;

use super::Source;
use super::text::{Text, count_lines};
use crate::dataset::Dataset;
use crate::exec::{Pipeline, Properties, StepKind, Task, for_each_frame};
use crate::reject_log::{Reject, RejectLog};
use crate::{Context, Rdd};

/// Fails if any of some whole records is bad.
pub(super) type Check = dyn Fn(&[u8]) -> Result<()> + Send + Sync;

impl Context {
    /// Takes the rows that jobs have passed over since the last call, by file and line. They do so only for a source
    /// with [`skip_bad_rows`](crate::table::ReadOptions::skip_bad_rows).
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let path = folder.path().join("t.csv");
    /// # std::fs::write(&path, "k,v\na,1\nb,2,3\n").unwrap();
    /// let options = brimful::table::ReadOptions { skip_bad_rows: true, ..Default::default() };
    /// assert_eq!(ctx.table(&path, &options)?.all().rows.count()?, 1);
    /// assert_eq!(ctx.take_rejects().map(|reject| reject.line).collect()?, [3]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn take_rejects(&self) -> Rdd<Reject> {
        let Some(run) = self.rejects.take() else { return self.parallelize([]) };
        let rejects: Rdd<Reject> =
            Rdd(Dataset::new(self, "rejects", StepKind::Source(run.end()), &[], move |job, _| {
                let run = run.clone();
                let properties = Properties::chosen("rejects", 1, &[Spiller::need(job.sizing())]);
                Ok(Pipeline::new(properties, move |task, _, sink| {
                    let mut reader = task.spiller()?.reader(run.clone(), 0);
                    while let Some(block) = reader.next_block()? {
                        task.memory.allow_record(block.len())?;
                        for_each_frame(&block, sink)?;
                    }
                    Ok(true)
                }))
            }));
        let by_place = rejects.key_by(|reject| (reject.file.clone(), reject.line));
        let distinct = by_place.reduce_by_key(|a, b| if a.reason <= b.reason { a } else { b });
        distinct.sort_by_key().values()
    }
}

impl Source {
    /// What a task that reads it needs for logging rejects.
    pub(super) fn rejects_need(&self) -> Need {
        let spiller = Spiller::need(self.ctx.sizing());
        if self.options.skip_bad_rows { spiller } else { Need { bytes: 0, ..spiller } }
    }
}

/// The length of the whole records that start in the first `size` of `bytes`.
fn whole_records(framing: &Framing, bytes: &[u8], size: usize) -> usize {
    let (first, rest) = bytes.split_at(size.min(bytes.len()));
    first.len() + framing.next_start(framing.advance(ScanState::START, first), rest).unwrap_or(rest.len())
}

fn readable(record: &[u8]) -> String {
    let record = record.strip_suffix(b"\n").unwrap_or(record);
    let record = record.strip_suffix(b"\r").unwrap_or(record);
    let escaped = |chunk: std::str::Utf8Chunk<'_>| {
        chunk.invalid().iter().fold(chunk.valid().to_owned(), |text, byte| text + &format!("\\x{byte:02X}"))
    };
    record.utf8_chunks().map(escaped).collect()
}

/// One piece of a text whose bad records are passed over.
pub(super) struct Screening<'a> {
    pub task: &'a Task<'a>,
    pub text: &'a Text,
    pub check: &'a Check,
    pub log: &'a RejectLog,
    pub bytes: &'a [u8],
    pub lines_before: &'a dyn Fn() -> Result<u64>,
}

/// The offset of each bad record in its piece, and its reason.
type Faults = Vec<(usize, String)>;

impl Screening<'_> {
    /// Gives `parse` the stretches of good records. After an error, `at` is as `parse` has left it, in the whole piece.
    pub fn run(&self, at: &mut usize, mut parse: impl FnMut(&[u8], &mut usize) -> Result<()>) -> Result<()> {
        /// So many faults at most are held, and a step may add a window's worth.
        const MOST_HELD: usize = 256;
        const WINDOW: usize = 32 << 10;
        let mut faults = Faults::new();
        let mut start = 0;
        while start < self.bytes.len() {
            let end = start + whole_records(&self.text.framing, &self.bytes[start..], WINDOW);
            let bad = self.first_bad(start..end, &[WINDOW, 2 << 10, 1])?;
            let good = start..bad.as_ref().map_or(end, |(record, _)| record.start);
            if !good.is_empty() {
                let parsed = parse(&self.bytes[good.clone()], at);
                *at = at.saturating_add(good.start);
                parsed?;
            }
            let dropped = self.task.rejected.take();
            faults.extend(dropped.into_iter().map(|(origin, reason)| (good.start + origin as usize, reason)));
            start = bad.as_ref().map_or(end, |(record, _)| record.end);
            faults.extend(bad.map(|(record, error)| (record.start, error.to_string())));
            if !faults.is_empty() && (faults.len() > MOST_HELD || start == self.bytes.len()) {
                *at = usize::MAX;
                self.log(std::mem::take(&mut faults))?;
            }
        }
        Ok(())
    }

    /// The first bad record of some, which is looked for in windows of ever smaller `sizes`.
    fn first_bad(&self, mut records: Range<usize>, sizes: &[usize]) -> Result<Option<(Range<usize>, Error)>> {
        let Some((&size, smaller)) = sizes.split_first() else { return Ok(None) };
        while !records.is_empty() {
            let end = records.start + whole_records(&self.text.framing, &self.bytes[records.clone()], size);
            let window = std::mem::replace(&mut records.start, end)..end;
            match (self.check)(&self.bytes[window.clone()]) {
                Ok(()) => {}
                Err(error) if error.kind() != ErrorKind::Data => return Err(error),
                Err(error) => return Ok(self.first_bad(window.clone(), smaller)?.or(Some((window, error)))),
            }
        }
        Ok(None)
    }

    fn log(&self, mut faults: Faults) -> Result<()> {
        faults.sort();
        let mut line = (self.lines_before)()? + 1;
        let mut counted = 0;
        let framing = &self.text.framing;
        let record = |offset: usize| &self.bytes[offset..][..whole_records(framing, &self.bytes[offset..], 1)];
        self.task.memory.allow_record(faults.iter().map(|(offset, _)| record(*offset).len()).max().unwrap_or(0))?;
        let rejects = faults.into_iter().map(|(offset, reason)| {
            line += count_lines(&self.bytes[std::mem::replace(&mut counted, offset)..offset], framing);
            Reject { file: self.text.input.name(), line, reason, text: readable(record(offset)) }
        });
        self.log.add(self.task, rejects)
    }
}
