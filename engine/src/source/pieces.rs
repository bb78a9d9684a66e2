//! Cuts text into pieces of whole records, exactly.
//!
//! Piece `i` of a file holds the records that start in its `i`th stretch of [`PIECE`] bytes.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use brimful_formats::{Framing, Input, Place};
use brimful_memory::{ByteSize, Error, Event, Result, Sizing};
use brimful_storage::RunWriter;

use super::PIECE;
use super::places::Places;
use super::stream::{Cutter, Piece, Stream, buffer, buffer_len};
use crate::Context;
use crate::exec::{Segment, Split, Task};

/// Read past a stretch in the hope that its last record ends there.
const OVERHANG: usize = 4096;
const LONGEST_LINE_END: usize = 2;

/// The records of one input.
pub(super) struct Text {
    pub input: Arc<Input>,
    pub framing: Framing,
    /// The offset of the first record.
    pub start: u64,
    /// What the last record is given if it has no newline.
    pub line_end: &'static [u8],
}

/// One job's way through a [`Text`].
pub(super) enum Pieces {
    /// With its length.
    File(Arc<Text>, u64, Places),
    Stream(Arc<Text>, Box<Stream>),
}

fn count_lines(bytes: &[u8], framing: &Framing) -> u64 {
    memchr::memchr_iter(framing.newline, bytes).count() as u64
}

impl Pieces {
    pub fn new(text: &Arc<Text>, ctx: &Context) -> Result<Self> {
        if let Some(len) = text.input.seekable_len() {
            return Ok(Self::File(text.clone(), len, Places::new(ctx, text, len)?));
        }
        let (source, limit) = (text.clone(), ctx.sizing().largest_record);
        let stream = Stream::new(text.input.size().is_some(), move || Ok(Box::new(TextCutter::open(&source, limit)?)));
        Ok(Self::Stream(text.clone(), Box::new(stream)))
    }

    pub fn segment(&self) -> Segment {
        let parts = match self {
            Self::File(text, len, _) => Some(len.saturating_sub(text.start).div_ceil(PIECE as u64) as u32),
            Self::Stream(..) => None,
        };
        Segment { parts, split: Split::Pieces }
    }

    pub fn memory(&self, sizing: &Sizing) -> usize {
        match self {
            Self::File(..) => buffer_len(sizing),
            Self::Stream(text, _) => Stream::memory(sizing) + text.input.memory(),
        }
    }

    /// Lends a piece, which ends with a newline. `parse` keeps its second argument on the record in hand.
    pub fn read(
        &self,
        task: &Task<'_>,
        index: u32,
        parse: impl FnOnce(&[u8], &mut usize) -> Result<()>,
    ) -> Result<bool> {
        let (Self::File(text, ..) | Self::Stream(text, _)) = self;
        // Gives the line within the piece, if a record is at fault.
        let parse = |bytes: &[u8], is_cut_short: bool| {
            task.ctx().emit(Event::Read { bytes: bytes.len() as u64 });
            let mut at = 0;
            let parsed = if is_cut_short { Err(text.too_long(task, bytes, &mut at)) } else { parse(bytes, &mut at) };
            parsed.map_err(|error| (error, 1 + count_lines(&bytes[..at.min(bytes.len())], &text.framing)))
        };
        let locate = |(error, line): (Error, u64), before: Result<u64>| match before {
            Ok(before) if error.blames_record() => error.at(text.input.name(), before + line),
            _ => error,
        };
        match self {
            Self::Stream(_, stream) => {
                let _codec = task.memory.set_aside_heap("input codec", text.input.memory())?;
                stream.read(task, index, |bytes, piece| {
                    parse(bytes, piece.is_cut_short).map_err(|failure| locate(failure, Ok(piece.lines_before)))
                })
            }
            Self::File(_, len, places) => {
                let _memory = task.memory.set_aside("input", buffer_len(task.memory.sizing()))?;
                text.read_stretch(task, *len, places, index, |bytes, offset, is_cut_short| {
                    parse(bytes, is_cut_short).map_err(|failure| match failure.0.blames_record() {
                        true => locate(failure, text.lines_before(offset)),
                        false => failure.0,
                    })
                })?;
                Ok(true)
            }
        }
    }
}

impl Text {
    /// Lends the records that start in a stretch, with their offset and whether the last was too long to read.
    fn read_stretch(
        &self,
        task: &Task<'_>,
        len: u64,
        places: &Places,
        index: u32,
        parse: impl FnOnce(&[u8], u64, bool) -> Result<()>,
    ) -> Result<()> {
        let offset = |index: usize| self.start + (index * PIECE) as u64;
        let (index, limit) = (index as usize, task.memory.sizing().largest_record);
        let left = usize::try_from(len - offset(index)).unwrap_or(usize::MAX);
        let (stretch, mut filled) = (left.min(PIECE), left.min(PIECE + OVERHANG));
        let mut page = buffer(task, 0)?;
        self.input.read_at(&mut page[..filled], offset(index))?;

        let first_place = places.find(task, self, index, &mut page[PIECE + OVERHANG..])?;
        let mut place = self.framing.advance(first_place, &page[..stretch]);
        if self.framing.quotes {
            places.note(index + 1, place);
        }
        let Some(first) = self.framing.next_start(first_place, &page[..stretch]).ok().filter(|&first| first < stretch)
        else {
            return Ok(());
        };

        // The last record's end is found before there is room for it, so one that is too long is never held.
        let (mut end, mut window) = (stretch, stretch..filled);
        let ends_in_newline = loop {
            match self.framing.next_start(place, &page[window.clone()]) {
                Ok(rest) => {
                    end += rest;
                    break true;
                }
                Err(later) => (place, end) = (later, end + window.len()),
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
            page = buffer(task, end + LONGEST_LINE_END)?;
            self.input.read_at(&mut page[..end], offset(index))?;
        }
        if !ends_in_newline {
            page[end..end + self.line_end.len()].copy_from_slice(self.line_end);
            end += self.line_end.len();
        }
        parse(&page[first..end], offset(index) + first as u64, false)
    }

    /// Lines are counted only for a message.
    fn lines_before(&self, offset: u64) -> Result<u64> {
        let mut reader = BufReader::with_capacity(PIECE / 4, self.input.stream()?.take(offset));
        skip_lines(&mut reader, &self.framing).map_err(|error| self.input.error(error))
    }

    /// The error for the last record that starts in `bytes`.
    fn too_long(&self, task: &Task<'_>, bytes: &[u8], at: &mut usize) -> Error {
        let framing = &self.framing;
        let place = loop {
            let Some((first, rest)) = bytes[*at..].split_at_checked(1) else { break Place::START };
            match framing.next_start(framing.advance(Place::START, first), rest) {
                Ok(len) => *at += 1 + len,
                Err(place) => break place,
            }
        };
        let limit = task.memory.sizing().largest_record as u64;
        if place.is_quoted() {
            return Error::data(format!(
                "a quote is not closed within {}; close it, read quotes as text with --quotes no, or use a larger budget",
                ByteSize(limit)
            ));
        }
        let (limit, budget) = (ByteSize(limit), ByteSize(task.ctx().layout().budget));
        Error::data(format!(
            "a record is longer than the {limit} that a budget of {budget} allows; use a budget of 16 times its length"
        ))
    }
}

/// Reads to the end, and returns how many lines that was.
fn skip_lines(reader: &mut impl BufRead, framing: &Framing) -> std::io::Result<u64> {
    let mut lines = 0;
    while let bytes @ [_, ..] = reader.fill_buf()? {
        let len = bytes.len();
        lines += count_lines(bytes, framing);
        reader.consume(len);
    }
    Ok(lines)
}

struct TextCutter {
    text: Arc<Text>,
    reader: BufReader<Box<dyn Read + Send>>,
    lines: u64,
    limit: usize,
}

impl TextCutter {
    fn open(text: &Arc<Text>, limit: usize) -> Result<Self> {
        let mut reader = BufReader::with_capacity(PIECE / 4, text.input.stream()?);
        let lines =
            skip_lines(&mut (&mut reader).take(text.start), &text.framing).map_err(|error| text.input.error(error))?;
        Ok(Self { text: text.clone(), reader, lines, limit })
    }
}

impl Cutter for TextCutter {
    fn cut(&mut self, out: &mut RunWriter) -> Result<Piece> {
        let Text { input, framing, line_end, .. } = &*self.text;
        let (mut piece, mut place) = (Piece { lines_before: self.lines, ..Piece::default() }, Place::START);
        while (piece.len < PIECE || place != Place::START) && !piece.is_cut_short {
            let bytes = match self.reader.fill_buf() {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
                read => read.map_err(|error| input.error(error))?,
            };
            if bytes.is_empty() {
                let missing = if place == Place::START { &[] } else { *line_end };
                out.write(missing)?;
                piece.len += missing.len();
                break;
            }
            let len = match PIECE.checked_sub(piece.len) {
                Some(room @ 1..) => room.min(bytes.len()),
                _ => framing.next_start(place, bytes).unwrap_or(bytes.len()),
            };
            place = framing.advance(place, &bytes[..len]);
            self.lines += count_lines(&bytes[..len], framing);
            out.write(&bytes[..len])?;
            self.reader.consume(len);
            piece.len += len;
            piece.is_cut_short = piece.len > PIECE + self.limit;
        }
        Ok(piece)
    }
}
