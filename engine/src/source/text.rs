//! One input's records, and how to cut them from a stream.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use brimful_formats::{FormatError, Framing, Input, ScanState};
use brimful_memory::{ByteSize, Error, Result, Sizing};
use brimful_storage::RunWriter;
use parking_lot::Mutex;

use super::rejects::Check;
use super::stream::{Cutter, PIECE, Piece};

/// The buffer in which lines are counted.
const BUFFER: usize = PIECE / 4;

/// The records of one input.
pub(super) struct Text {
    pub input: Arc<Input>,
    pub framing: Framing,
    /// The offset of the first record.
    pub start: u64,
    /// What the last record is given if it has no newline.
    pub line_end: &'static [u8],
    /// Set if bad records are passed over.
    pub check: Option<Box<Check>>,
    /// The offset that lines were last counted to, and how many there are before it.
    counted: Mutex<(u64, u64)>,
}

pub(super) fn count_lines(bytes: &[u8], framing: &Framing) -> u64 {
    memchr::memchr_iter(framing.newline, bytes).count() as u64
}

impl Text {
    pub fn new(input: &Arc<Input>, framing: Framing, start: u64, line_end: &'static [u8]) -> Self {
        Self { input: input.clone(), framing, start, line_end, check: None, counted: Mutex::default() }
    }

    /// The lines of a seekable text are counted only for a message, and from where the last count ended.
    pub fn lines_before(&self, offset: u64) -> Result<u64> {
        let mut counted = self.counted.lock();
        let (known, known_lines) = if offset < counted.0 / 2 { (0, 0) } else { *counted };
        let mut buffer = vec![0; BUFFER];
        let mut between = 0;
        for start in (known.min(offset)..known.max(offset)).step_by(BUFFER) {
            let part = &mut buffer[..BUFFER.min((known.max(offset) - start) as usize)];
            self.input.read_at(part, start)?;
            between += count_lines(part, &self.framing);
        }
        *counted = (offset, if offset < known { known_lines - between } else { known_lines + between });
        Ok(counted.1)
    }

    /// The error for the last record that starts in `bytes`.
    pub fn too_long(&self, sizing: &Sizing, bytes: &[u8], at: &mut usize) -> Error {
        let framing = &self.framing;
        let state = loop {
            let Some((first, rest)) = bytes[*at..].split_at_checked(1) else { break ScanState::START };
            match framing.next_start(framing.advance(ScanState::START, first), rest) {
                Ok(len) => *at += 1 + len,
                Err(state) => break state,
            }
        };
        let limit = sizing.largest_record as u64;
        if state.is_quoted() {
            return FormatError::LongQuote { limit }.into();
        }
        let (limit, budget) = (ByteSize(limit), ByteSize(sizing.budget() as u64));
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

pub(super) struct TextCutter {
    text: Arc<Text>,
    reader: BufReader<Box<dyn Read + Send>>,
    lines: u64,
    limit: usize,
}

impl TextCutter {
    /// The heap that one for `text` takes. A pipe's decoder was paid for when the pipe was opened.
    pub fn memory(text: &Text, sizing: &Sizing) -> usize {
        sizing.batch() + if text.input.size().is_some() { text.input.decoder_memory() } else { 0 }
    }

    pub fn open(text: &Arc<Text>, sizing: &Sizing) -> Result<Self> {
        // A decompressor is slow wherever it refers back to before its buffer, so a longer one pays.
        let mut reader = BufReader::with_capacity(sizing.batch(), text.input.stream()?);
        let lines =
            skip_lines(&mut (&mut reader).take(text.start), &text.framing).map_err(|error| text.input.error(error))?;
        Ok(Self { text: text.clone(), reader, lines, limit: sizing.largest_record })
    }
}

impl Cutter for TextCutter {
    fn cut(&mut self, out: &mut RunWriter) -> Result<Piece> {
        let Text { input, framing, line_end, .. } = &*self.text;
        let mut piece = Piece { lines_before: self.lines, ..Piece::default() };
        let mut state = ScanState::START;
        while (piece.len < PIECE || state != ScanState::START) && !piece.is_cut_short {
            let bytes = match self.reader.fill_buf() {
                Err(error) if error.kind() == std::io::ErrorKind::Interrupted => continue,
                read => read.map_err(|error| input.error(error))?,
            };
            if bytes.is_empty() {
                let missing = if state == ScanState::START { &[] } else { *line_end };
                out.write(missing)?;
                piece.len += missing.len();
                break;
            }
            let len = match PIECE.checked_sub(piece.len) {
                Some(room @ 1..) => room.min(bytes.len()),
                _ => framing.next_start(state, bytes).unwrap_or(bytes.len()),
            };
            state = framing.advance(state, &bytes[..len]);
            self.lines += count_lines(&bytes[..len], framing);
            out.write(&bytes[..len])?;
            self.reader.consume(len);
            piece.len += len;
            piece.is_cut_short = piece.len > PIECE + self.limit;
        }
        Ok(piece)
    }

    fn can_reopen(&self) -> bool {
        self.text.input.size().is_some()
    }
}
