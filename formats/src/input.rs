//! A file or a pipe, seen through its compression and its encoding.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use brimful_memory::{Error, ErrorKind, Layout, Result};
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use parking_lot::Mutex;

use crate::compression::Compression;

type Stream = Box<dyn Read + Send>;

/// Something to read. A file is open only while it is read, so a job may have any number of them.
pub struct Input {
    path: PathBuf,
    /// The size of a regular file.
    size: Option<u64>,
    compression: Option<Compression>,
    encoding: &'static Encoding,
    byte_order_mark: u64,
    /// What cannot be opened twice: the text read so far, and the rest. `None` once it is handed out.
    pipe: Mutex<Option<(Vec<u8>, Stream)>>,
    /// Stands in for the file, once it is [`spooled`](Input::spooled).
    copy: Option<Arc<Copy>>,
}

enum Copy {
    Memory(Vec<u8>),
    File(File),
}

impl Copy {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        match self {
            Self::Memory(bytes) => bytes.get(offset as usize..).unwrap_or_default().read(buffer),
            Self::File(file) => file.read_at(buffer, offset),
        }
    }
}

/// A [`Copy`], from an offset on.
struct CopyReader(Arc<Copy>, u64);

impl Read for CopyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read_at(buffer, self.1).inspect(|&len| self.1 += len as u64)
    }
}

/// Reads up to `len` bytes, and puts them back.
fn peek(stream: &mut Stream, len: usize) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    stream.take(len as u64).read_to_end(&mut start)?;
    *stream = Box::new(Cursor::new(start.clone()).chain(std::mem::replace(stream, Box::new(io::empty()))));
    Ok(start)
}

impl Input {
    /// Looks at the first bytes of `path`, or of standard input for `-`.
    pub fn open(path: &Path, encoding: Option<&str>, layout: &Layout) -> Result<Self> {
        let encoding = encoding.map_or(Ok(UTF_8), |name| {
            (Encoding::for_label_no_replacement(name.as_bytes()))
                .or_else(|| Encoding::for_label_no_replacement(name.replace(['-', '_'], "").as_bytes()))
                .ok_or_else(|| Error::setting(format!("{name:?} is not an encoding; try windows-1252 or utf-16le")))
        })?;
        let mut input = Self { encoding, ..Self::plain(path) };
        let mut stream: Stream = if path == "-" {
            input.path = "standard input".into();
            Box::new(io::stdin())
        } else {
            let file = input.file()?;
            let metadata = file.metadata().map_err(|error| input.error(error))?;
            // Files of the kernel's have content and a size of 0.
            input.size = Some(metadata.len()).filter(|&size| metadata.is_file() && size > 0);
            Box::new(file)
        };
        let magic = peek(&mut stream, Compression::MAGIC).map_err(|error| input.error(error))?;
        input.compression = Compression::of_content(&magic, layout.budget / 16);
        let (needed, available) = (input.memory() as u64, layout.execution_limit() / 2);
        if needed > available {
            return Err(layout.too_small(format!("the zstd window of {}", input.name()), needed, available));
        }
        input.find_encoding(stream).map_err(|error| input.error(error))?;
        Ok(input)
    }

    fn plain(path: &Path) -> Self {
        let (size, compression, byte_order_mark, pipe, copy) = Default::default();
        Self { path: path.into(), size, compression, encoding: UTF_8, byte_order_mark, pipe, copy }
    }

    /// The same text, seekable. If it is long, `spool` copies it to a file, and returns that with its length.
    pub fn spooled(&self, spool: impl FnOnce(&mut dyn Read) -> Result<(File, u64)>) -> Result<Self> {
        const KEPT_IN_MEMORY: usize = 256 << 10;
        let head = self.head(KEPT_IN_MEMORY)?;
        let (size, copy) = match head.len() {
            KEPT_IN_MEMORY => spool(&mut self.stream()?).map(|(file, len)| (len, Copy::File(file)))?,
            len => (len as u64, Copy::Memory(head)),
        };
        Ok(Self { size: Some(size), copy: Some(copy.into()), ..Self::plain(&self.path) })
    }

    fn find_encoding(&mut self, stream: Stream) -> io::Result<()> {
        let mut stream = self.decompressed(stream)?;
        if let Some((encoding, len)) = Encoding::for_bom(&peek(&mut stream, 3)?) {
            (self.encoding, self.byte_order_mark) = (encoding, len as u64);
        }
        if self.size.is_none() {
            *self.pipe.get_mut() = Some((Vec::new(), self.decoded(stream)));
        }
        Ok(())
    }

    fn decompressed(&self, stream: Stream) -> io::Result<Stream> {
        match self.compression {
            Some(compression) => compression.decoder(stream),
            None => Ok(stream),
        }
    }

    fn decoded(&self, stream: Stream) -> Stream {
        let encoding = Some(self.encoding).filter(|&encoding| encoding != UTF_8);
        Box::new(DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(stream))
    }

    /// The name for messages.
    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// The path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The error for a failed read.
    pub fn error(&self, error: io::Error) -> Error {
        let remedy = match (self.compression, error.kind()) {
            (Some(_), io::ErrorKind::UnexpectedEof) => "the compressed data is cut short; fetch it again",
            (Some(_), _) if error.to_string().contains("too much memory") => "use a larger budget",
            _ => return Error::io("read", &self.path, error),
        };
        Error::io("read", &self.path, io::Error::new(error.kind(), format!("{error}; {remedy}")))
    }

    /// The memory that reading it as a stream takes.
    pub fn memory(&self) -> usize {
        self.compression.map_or(0, Compression::decoder_memory)
    }

    /// The size on disk, unless it is a pipe. A pipe can be read only once.
    pub fn size(&self) -> Option<u64> {
        self.size
    }

    /// The length of the text, if it can be read at any offset.
    pub fn seekable_len(&self) -> Option<u64> {
        let size = self.size.filter(|_| self.compression.is_none() && self.encoding == UTF_8)?;
        Some(size.saturating_sub(self.byte_order_mark))
    }

    fn file(&self) -> Result<File> {
        // With more slots than the process may have open files, a task waits for another's read to end.
        for _ in 0..1000 {
            match File::open(&self.path) {
                Err(error) if error.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) => {
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
                opened => return opened.map_err(|error| self.error(error)),
            }
        }
        Err(self.error(rustix::io::Errno::MFILE.into()))
    }

    /// Fills `buffer` from `offset` of a seekable text.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let read = match &self.copy {
            Some(copy) => CopyReader(copy.clone(), offset).read_exact(buffer),
            None => self.file()?.read_exact_at(buffer, self.byte_order_mark + offset),
        };
        read.map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.error(io::Error::other("it shrank during the job; run that again")),
            _ => self.error(error),
        })
    }

    /// The first `len` bytes of the text, or all if it is shorter. A pipe keeps them for [`Input::stream`].
    pub fn head(&self, len: usize) -> Result<Vec<u8>> {
        let fill = |head: &mut Vec<u8>, stream: &mut Stream| {
            let missing = len.saturating_sub(head.len()) as u64;
            stream.take(missing).read_to_end(head).map_err(|error| self.error(error))
        };
        if let Some((head, rest)) = &mut *self.pipe.lock() {
            fill(head, rest)?;
            return Ok(head[..len.min(head.len())].into());
        }
        let mut head = Vec::new();
        fill(&mut head, &mut self.stream()?)?;
        Ok(head)
    }

    /// The text from its start, as UTF-8 if an encoding is known.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        if let Some(copy) = &self.copy {
            return Ok(Box::new(CopyReader(copy.clone(), 0)));
        }
        if self.size.is_some() {
            return Ok(self.decoded(self.decompressed(Box::new(self.file()?)).map_err(|error| self.error(error))?));
        }
        let Some((head, rest)) = self.pipe.lock().take() else {
            let name = self.name();
            return Err(
                ErrorKind::Misuse(format!("{name} can be read only once; persist the dataset to reuse it")).into()
            );
        };
        Ok(Box::new(Cursor::new(head).chain(rest)))
    }
}
