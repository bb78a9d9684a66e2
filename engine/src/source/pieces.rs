//! Cuts texts into pieces of whole records, exactly.
//!
//! Piece `i` of a file holds the records that start in its `i`th stretch of [`PIECE`] bytes.

use std::sync::Arc;

use brimful_formats::RecordError;
use brimful_memory::{Error, Need, Result, Sizing};

use super::checkpoints::Checkpoints;
use super::rejects::Screening;
use super::stream::{PIECE, Piece, Streams, buffer_need};
use super::text::{Text, TextCutter, count_lines};
use crate::Context;
use crate::event::Event;
use crate::exec::{Partition, Segment, Split, Task};
use crate::reject_log::RejectLog;

/// Read past a stretch in the hope that its last record ends there.
const OVERHANG: usize = 4096;
const LONGEST_LINE_END: usize = 2;

/// One job's way through some texts, each of which is a segment.
pub(super) struct Pieces {
    texts: Arc<[Arc<Text>]>,
    /// `None` for a text that is a stream.
    files: Vec<Option<SeekableText>>,
    streams: Streams,
    /// Whether each stream is one partition, which a task reads alone.
    are_side_by_side: bool,
    rejects: Arc<RejectLog>,
}

struct SeekableText {
    len: u64,
    checkpoints: Checkpoints,
}

/// Whether files of these sizes keep slots busier one each than one after another. It depends on the data alone.
fn are_many(sizes: &[u64]) -> bool {
    const FEWEST: u64 = 4;
    sizes
        .iter()
        .max()
        .is_some_and(|&largest| sizes.iter().sum::<u64>() >= (FEWEST - 1) * largest && sizes.len() as u64 >= FEWEST)
}

impl Pieces {
    pub fn new(texts: &Arc<[Arc<Text>]>, ctx: &Context) -> Result<Self> {
        let mut files = Vec::with_capacity(texts.len());
        let mut decoder = 0;
        for text in texts.iter() {
            files.push(match text.input.seekable_len() {
                Some(len) => Some(SeekableText { len, checkpoints: Checkpoints::new(ctx, text, len, texts.len())? }),
                None => {
                    decoder = decoder.max(TextCutter::memory(text, ctx.sizing()));
                    None
                }
            });
        }
        let sizes = texts.iter().zip(&files).filter(|(_, file)| file.is_none()).map(|(text, _)| text.input.size());
        let are_side_by_side = sizes.collect::<Option<Vec<u64>>>().is_some_and(|sizes| are_many(&sizes));
        let sizing = *ctx.sizing();
        let all = texts.clone();
        let streams =
            Streams::new(decoder, move |segment| Ok(Box::new(TextCutter::open(&all[segment as usize], &sizing)?)));
        Ok(Self { texts: texts.clone(), files, streams, are_side_by_side, rejects: ctx.rejects.clone() })
    }

    pub fn segments(&self) -> impl Iterator<Item = Segment> {
        self.texts.iter().zip(&self.files).map(|(text, file)| {
            let parts = file.as_ref().map(|file| file.len.saturating_sub(text.start).div_ceil(PIECE as u64) as u32);
            Segment { parts: parts.or(self.are_side_by_side.then_some(1)), split: Split::Pieces }
        })
    }

    /// What [`Pieces::read`] reserves.
    pub fn needs(&self, sizing: &Sizing) -> Vec<Need> {
        if self.files.iter().any(Option::is_none) {
            self.streams.needs(sizing).into()
        } else {
            vec![buffer_need(sizing)]
        }
    }

    /// Lends a piece, which ends with a newline. `parse` keeps its second argument on the record in hand,
    /// or past the end if no one record is at fault.
    pub fn read(
        &self,
        task: &Task<'_>,
        partition: Partition,
        mut parse: impl FnMut(&[u8], &mut usize) -> Result<()>,
    ) -> Result<bool> {
        let text = &self.texts[partition.segment as usize];
        let mut parse = |bytes: &[u8], is_cut_short: bool, lines_before: &dyn Fn() -> Result<u64>| {
            task.runtime.events.emit(Event::Read { bytes: bytes.len() as u64 });
            let mut at = 0;
            let parsed = match text.check.as_deref() {
                _ if is_cut_short => Err(text.too_long(task.memory.sizing(), bytes, &mut at)),
                Some(check) => {
                    Screening { task, text, check, log: &self.rejects, bytes, lines_before }.run(&mut at, &mut parse)
                }
                None => parse(bytes, &mut at),
            };
            parsed.map_err(|error| match bytes.get(..at) {
                Some(parsed) => locate(error, text, parsed, lines_before),
                None => error,
            })
        };
        let Some(file) = &self.files[partition.segment as usize] else {
            let parse = |bytes: &[u8], piece: Piece| parse(bytes, piece.is_cut_short, &|| Ok(piece.lines_before));
            return match self.are_side_by_side {
                true => self.streams.read_alone(task, partition.segment, parse).map(|()| true),
                false => self.streams.read(task, partition, parse),
            };
        };
        text.read_stretch(task, file, partition.index as usize, |bytes, offset, is_cut_short| {
            parse(bytes, is_cut_short, &|| text.lines_before(offset))
        })?;
        Ok(true)
    }
}

/// Adds the line to an error, if the record after `parsed` is at fault.
fn locate(error: Error, text: &Text, parsed: &[u8], lines_before: &dyn Fn() -> Result<u64>) -> Error {
    if RecordError::applies_to(&error)
        && let Ok(before) = lines_before()
    {
        return RecordError::at(text.input.name(), before + count_lines(parsed, &text.framing) + 1, error);
    }
    error
}

impl Text {
    /// Lends the records that start in a stretch, with their offset and whether the last was too long to read.
    fn read_stretch(
        &self,
        task: &Task<'_>,
        file: &SeekableText,
        index: usize,
        parse: impl FnOnce(&[u8], u64, bool) -> Result<()>,
    ) -> Result<()> {
        let offset = |index: usize| self.start + (index * PIECE) as u64;
        let limit = task.memory.sizing().largest_record;
        let left = usize::try_from(file.len - offset(index)).unwrap_or(usize::MAX);
        let stretch = left.min(PIECE);
        let mut filled = left.min(PIECE + OVERHANG);
        let need = buffer_need(task.memory.sizing());
        let memory = task.memory.reserve(need)?;
        let mut page = memory.page(need.bytes)?;
        self.input.read_at(&mut page[..filled], offset(index))?;

        let first_state = file.checkpoints.find(task, self, index, &mut page[PIECE + OVERHANG..])?;
        let mut state = self.framing.advance(first_state, &page[..stretch]);
        if self.framing.quotes {
            file.checkpoints.note(index + 1, state);
        }
        let Some(first) = self.framing.next_start(first_state, &page[..stretch]).ok().filter(|&first| first < stretch)
        else {
            return Ok(());
        };

        // The last record's end is found before there is room for it, so one that is too long is never held.
        let mut end = stretch;
        let mut window = stretch..filled;
        let ends_in_newline = loop {
            match self.framing.next_start(state, &page[window.clone()]) {
                Ok(rest) => {
                    end += rest;
                    break true;
                }
                Err(later) => {
                    state = later;
                    end += window.len();
                }
            }
            if end == left {
                break false;
            }
            if end - stretch > limit {
                return parse(&page[first..stretch], offset(index) + first as u64, true);
            }
            let room = page.len() - LONGEST_LINE_END;
            let start = if end < room { end } else { stretch };
            window = start..start + (left - end).min(room - start).min(end - stretch);
            self.input.read_at(&mut page[window.clone()], offset(index) + end as u64)?;
            filled = if start == end { window.end } else { 0 };
        };
        if end > filled {
            drop(page);
            page = memory.page(need.bytes.max(end + LONGEST_LINE_END))?;
            self.input.read_at(&mut page[..end], offset(index))?;
        }
        if !ends_in_newline {
            page[end..end + self.line_end.len()].copy_from_slice(self.line_end);
            end += self.line_end.len();
        }
        parse(&page[first..end], offset(index) + first as u64, false)
    }
}
