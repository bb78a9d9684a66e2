//! Text in an unusual dialect, rewritten to the usual one as it is read. The parsers then need to know only that.

use std::io::{self, BufRead, BufReader, Read};

/// What to change in a text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Rewrite {
    /// Delimited text in which `escape` hides a quote or itself inside quotes, or in which spaces may stand between a
    /// `delimiter` and an opening quote. The quotes are doubled, and the spaces dropped.
    Quoting {
        /// What separates cells.
        delimiter: u8,
        /// What hides a quote, if it is not a second one.
        escape: Option<u8>,
        /// What starts a line that is left alone.
        comment: Option<u8>,
    },
    /// A JSON array becomes a line for each item.
    JsonArray,
    /// Nothing, but it fails where a decoder has put U+FFFD in place of bytes that this encoding does not have.
    Undecoded(&'static str),
}

/// Takes a text a byte at a time.
trait Machine: Send {
    fn step(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), String>;

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<(), String> {
        Ok(())
    }
}

impl Rewrite {
    pub(crate) fn apply(self, text: Box<dyn Read + Send>) -> Box<dyn Read + Send> {
        match self {
            Self::Quoting { delimiter, escape, comment } => {
                rewritten(text, Quoting { delimiter, escape, comment, at: InCell::FirstOfLine })
            }
            Self::JsonArray => rewritten(text, JsonArray::default()),
            Self::Undecoded(encoding) => rewritten(text, Undecoded { encoding, last: [0; 3], line: 1 }),
        }
    }
}

fn rewritten(text: Box<dyn Read + Send>, machine: impl Machine + 'static) -> Box<dyn Read + Send> {
    Box::new(Rewritten { text: BufReader::new(text), machine, ready: io::Cursor::default(), has_ended: false })
}

struct Rewritten<M> {
    text: BufReader<Box<dyn Read + Send>>,
    machine: M,
    ready: io::Cursor<Vec<u8>>,
    has_ended: bool,
}

impl<M: Machine> Read for Rewritten<M> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.ready.fill_buf()?.is_empty() && !self.has_ended {
            let bytes = self.text.fill_buf()?;
            let len = bytes.len();
            self.ready.set_position(0);
            let out = self.ready.get_mut();
            out.clear();
            self.has_ended = len == 0;
            let done = match bytes {
                [] => self.machine.finish(out),
                _ => bytes.iter().try_for_each(|&byte| self.machine.step(byte, out)),
            };
            done.map_err(|message| io::Error::new(io::ErrorKind::InvalidData, message))?;
            self.text.consume(len);
        }
        self.ready.read(buffer)
    }
}

struct Quoting {
    delimiter: u8,
    escape: Option<u8>,
    comment: Option<u8>,
    at: InCell,
}

#[derive(Clone, Copy)]
enum InCell {
    FirstOfLine,
    Comment,
    /// After so many spaces, which are held back until it is known whether a quote follows.
    Start {
        spaces: u8,
    },
    Plain,
    Quoted,
    /// After a quote that has closed the cell, unless a second one follows.
    Closed,
    Escaped(u8),
}

impl Machine for Quoting {
    fn step(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), String> {
        let outside = match byte {
            b'\n' | b'\r' => InCell::FirstOfLine,
            _ if byte == self.delimiter => InCell::Start { spaces: 0 },
            _ => InCell::Plain,
        };
        self.at = match (self.at, byte) {
            (InCell::FirstOfLine, _) if Some(byte) == self.comment => InCell::Comment,
            (InCell::FirstOfLine, _) => {
                self.at = InCell::Start { spaces: 0 };
                return self.step(byte, out);
            }
            (InCell::Comment, b'\n' | b'\r') => InCell::FirstOfLine,
            (InCell::Comment, _) => InCell::Comment,
            (InCell::Start { .. } | InCell::Closed, b'"') => InCell::Quoted,
            (InCell::Start { spaces }, b' ') if self.delimiter != b' ' && spaces < u8::MAX => {
                self.at = InCell::Start { spaces: spaces + 1 };
                return Ok(());
            }
            (InCell::Start { spaces }, _) => {
                out.extend(std::iter::repeat_n(b' ', spaces.into()));
                outside
            }
            (InCell::Plain | InCell::Closed, _) => outside,
            (InCell::Quoted, b'"') => InCell::Closed,
            (InCell::Quoted, _) if Some(byte) == self.escape => {
                self.at = InCell::Escaped(byte);
                return Ok(());
            }
            (InCell::Quoted, _) => InCell::Quoted,
            (InCell::Escaped(escape), _) => {
                out.extend(if byte == b'"' { Some(b'"') } else { (byte != escape).then_some(escape) });
                InCell::Quoted
            }
        };
        out.push(byte);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), String> {
        self.step(b'\n', out).map(|()| _ = out.pop())
    }
}

#[derive(Default)]
struct JsonArray {
    depth: u64,
    is_in_string: bool,
    is_escaped: bool,
    /// Whether white space has come since the last byte of a number or a word, which must not run into the next.
    has_gap: bool,
    last: u8,
}

impl Machine for JsonArray {
    #[inline(always)]
    fn step(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), String> {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            out.push(byte);
            return Ok(());
        }
        if byte.is_ascii_whitespace() {
            self.has_gap = self.last.is_ascii_alphanumeric();
            return Ok(());
        }
        if std::mem::take(&mut self.has_gap) && !b",]}".contains(&byte) {
            out.push(b' ');
        }
        self.last = byte;
        let is_between_items = match (self.depth, byte) {
            (0, b'[') | (1, b',' | b']') => true,
            (0, _) => return Err("there is more after the end of its JSON array".into()),
            _ => false,
        };
        match byte {
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth -= 1,
            _ => self.is_in_string = byte == b'"',
        }
        match byte {
            _ if !is_between_items => out.push(byte),
            b'[' => {}
            _ => out.push(b'\n'),
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<(), String> {
        if self.depth == 0 { Ok(()) } else { Err("its JSON array is cut short; fetch it again".into()) }
    }
}

struct Undecoded {
    encoding: &'static str,
    last: [u8; 3],
    line: u64,
}

impl Machine for Undecoded {
    #[inline(always)]
    fn step(&mut self, byte: u8, out: &mut Vec<u8>) -> Result<(), String> {
        self.last = [self.last[1], self.last[2], byte];
        self.line += u64::from(byte == b'\n');
        if self.last == "\u{FFFD}".as_bytes() {
            return Err(format!(
                "line {} has bytes that are not {}; name the right encoding",
                self.line, self.encoding
            ));
        }
        out.push(byte);
        Ok(())
    }
}
