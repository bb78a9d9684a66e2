//! A file or a pipe, seen through its compression and its encoding.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use brimful_memory::{Charge, Error, Need, Result, Sizing};
use brimful_storage::{Run, RunWriter};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use parking_lot::Mutex;

use crate::compression::Compression;
use crate::identity::Identity;
use crate::zip::Member;
use crate::{Format, Rewrite, descriptor, file_error, foreign};

type Stream = Box<dyn Read + Send>;

/// Something to read. A file is open only while it is read, so a job may have any number of them.
pub struct Input {
    path: PathBuf,
    content: Content,
    compression: Option<Compression>,
    encoding: &'static Encoding,
    byte_order_mark: u64,
    named_format: Option<Format>,
    rewrite: Option<Rewrite>,
    /// A copy of a rewritten text needs no `rewrite` any more, and must not get another.
    is_rewritten: bool,
    /// The descriptor, while somebody [keeps](Input::keep_open) one.
    kept: Mutex<Weak<File>>,
}

enum Content {
    File(Identity),
    /// What cannot be opened twice: the text read so far, and the rest. `None` once it is handed out.
    Pipe(Mutex<Option<(Vec<u8>, Stream)>>),
    /// The text and its length, once it is [`copied`](Input::copied).
    Copy(Arc<Run>, u64),
}

/// A copy, from an offset on.
struct CopyReader(Arc<Run>, u64);

impl Read for CopyReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read_at(buffer, self.1).map_err(io::Error::other)?;
        self.1 += len as u64;
        Ok(len)
    }
}

/// A file as far as it went when it was first opened, which fails if it is changed meanwhile.
struct CheckedReader(io::Take<File>, Identity);

impl Read for CheckedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.0.read(buffer)?;
        self.1.check(self.0.get_ref())?;
        Ok(len)
    }
}

/// Carries a charge for the decoder that reads from it.
struct PaidReader {
    stream: Stream,
    _charge: Option<Charge>,
}

impl Read for PaidReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.stream.read(buffer)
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
    /// Looks at the first bytes of `path`, or of standard input for `-`. A pipe's decoder lives from then on, and
    /// `retain` pays for it.
    pub fn open(
        path: &Path,
        encoding: Option<&str>,
        sizing: &Sizing,
        retain: impl FnOnce(Need) -> Result<Option<Charge>>,
    ) -> Result<Self> {
        let encoding = encoding.map_or(Ok(UTF_8), |name| {
            (Encoding::for_label_no_replacement(name.as_bytes()))
                .or_else(|| Encoding::for_label_no_replacement(name.replace(['-', '_'], "").as_bytes()))
                .ok_or_else(|| Error::setting(format!("{name:?} is not an encoding; try windows-1252 or utf-16le")))
        })?;
        let mut input = Self { encoding, ..Self::plain(path, Content::Pipe(Mutex::default())) };
        let mut stream: Stream = if path == "-" {
            input.path = "standard input".into();
            Box::new(io::stdin())
        } else {
            let file = input.file()?;
            input.identify(&file).map_err(|error| input.error(error))?;
            Box::new(file)
        };
        let magic = peek(&mut stream, Compression::MAGIC).map_err(|error| input.error(error))?;
        input.compression = Compression::of_content(&magic, sizing.later_zstd_window() as u64);
        if magic.starts_with(Member::MAGIC) && input.size().is_some() {
            let (member, name) = Member::find(input.file()?).map_err(|error| input.error(error))?;
            input.compression = Some(Compression::Zip(member));
            input.named_format = Format::of_path(Path::new(&name));
        }
        if input.decoder_memory() > sizing.largest_decoder() {
            let what = format!("the window that decompresses {}", input.name());
            return Err(sizing.too_small(what, input.decoder_memory(), sizing.largest_decoder()));
        }
        if input.size().is_none() {
            let _charge = retain(Need::new("a pipe's decoder", input.decoder_memory()))?;
            stream = Box::new(PaidReader { stream, _charge });
        }
        input.find_encoding(stream).map_err(|error| input.error(error))?;
        Ok(input)
    }

    fn plain(path: &Path, content: Content) -> Self {
        Self {
            path: path.into(),
            content,
            compression: None,
            encoding: UTF_8,
            byte_order_mark: 0,
            named_format: Format::of_path(path),
            rewrite: None,
            is_rewritten: false,
            kept: Mutex::default(),
        }
    }

    fn identify(&mut self, file: &File) -> io::Result<()> {
        let metadata = file.metadata()?;
        // Files of the kernel's have content and a size of 0.
        if metadata.is_file() && (metadata.len() > 0 || file.read_at(&mut [0], 0).is_ok_and(|len| len == 0)) {
            self.content = Content::File(Identity::of(file, &metadata)?);
        }
        Ok(())
    }

    /// The same text in a new run, where it can be read again and at any offset.
    /// `ends_at` sees the text part by part, and may say after how many bytes of one the copy is long enough.
    pub fn copied(&self, mut writer: RunWriter, mut ends_at: impl FnMut(&[u8]) -> Option<usize>) -> Result<Self> {
        let mut text = self.stream()?;
        let mut buffer = vec![0; 64 << 10];
        let mut len = 0;
        loop {
            let filled = match text.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read.map_err(|error| self.error(error))?,
            };
            let end = ends_at(&buffer[..filled]);
            let kept = &buffer[..end.unwrap_or(filled)];
            writer.write(kept)?;
            len += kept.len() as u64;
            if filled == 0 || end.is_some() {
                let copy = Self::plain(&self.path, Content::Copy(writer.finish()?, len));
                return Ok(Self { named_format: self.named_format, is_rewritten: self.is_rewritten, ..copy });
            }
        }
    }

    /// Runs a step of a crate that reads this `format`, and that panics on some damaged files.
    pub(crate) fn guarded<T, E: Display>(&self, format: Format, step: impl FnOnce() -> Result<T, E>) -> Result<T> {
        let reason = match catch_unwind(AssertUnwindSafe(step)) {
            Ok(Ok(done)) => return Ok(done),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "its content is not valid".into(),
        };
        Err(self.damaged(format, reason))
    }

    /// The error for content that does not follow its `format`.
    pub(crate) fn damaged(&self, format: Format, reason: impl Display) -> Error {
        self.error(io::Error::other(format!("{reason}; it may be cut short, damaged or not {format}")))
    }

    /// The same text, changed as it is read. That takes over a pipe.
    pub fn rewritten(&self, rewrite: Rewrite) -> Result<Self> {
        let content = match &self.content {
            Content::File(identity) => Content::File(identity.clone()),
            Content::Copy(run, len) => Content::Copy(run.clone(), *len),
            Content::Pipe(_) => Content::Pipe(Mutex::new(Some((Vec::new(), rewrite.apply(self.stream()?))))),
        };
        Ok(Self {
            path: self.path.clone(),
            content,
            rewrite: Some(rewrite),
            is_rewritten: true,
            kept: Mutex::default(),
            ..*self
        })
    }

    /// Whether it is [`rewritten`](Self::rewritten).
    pub fn is_rewritten(&self) -> bool {
        self.is_rewritten
    }

    fn find_encoding(&mut self, stream: Stream) -> io::Result<()> {
        let mut stream = self.decompressed(stream)?;
        let start = peek(&mut stream, foreign::MAGIC)?;
        foreign::check_input(&self.path, &start)?;
        if let Some((encoding, len)) = Encoding::for_bom(&start) {
            self.encoding = encoding;
            self.byte_order_mark = len as u64;
        } else if Format::of_content(&start).is_some() {
            self.encoding = UTF_8;
        }
        if let Content::Pipe(pipe) = &self.content {
            *pipe.lock() = Some((Vec::new(), self.decoded(stream)));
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
        let text = Box::new(
            DecodeReaderBytesBuilder::new().encoding(encoding).utf8_passthru(true).strip_bom(true).build(stream),
        );
        // In Unicode's own encodings, U+FFFD may be part of the text.
        if [UTF_8, UTF_16LE, UTF_16BE].contains(&self.encoding) {
            return text;
        }
        Rewrite::Undecoded(self.encoding.name()).apply(text)
    }

    /// The name for messages.
    pub fn name(&self) -> String {
        self.path.display().to_string()
    }

    /// The path.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The format that its name gives, or that of the file in its archive.
    pub fn named_format(&self) -> Option<Format> {
        self.named_format
    }

    /// The error for a failed read.
    pub fn error(&self, error: io::Error) -> Error {
        let error = match error.downcast() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        let remedy = match (self.compression, error.kind()) {
            (Some(_), io::ErrorKind::UnexpectedEof) => "the compressed data is cut short; fetch it again",
            (Some(_), _) if error.to_string().contains("memory") => "use a larger budget",
            _ => return file_error("read", &self.path, error),
        };
        file_error("read", &self.path, io::Error::new(error.kind(), format!("{error}; {remedy}")))
    }

    /// The memory that reading it as a stream takes.
    pub fn decoder_memory(&self) -> usize {
        self.compression.map_or(0, Compression::decoder_memory)
    }

    /// The size on disk, unless it is a pipe. A pipe can be read only once.
    pub fn size(&self) -> Option<u64> {
        match &self.content {
            Content::File(identity) => Some(identity.len()),
            Content::Copy(_, len) => Some(*len),
            Content::Pipe(_) => None,
        }
    }

    /// The length of the text, if it can be read at any offset.
    pub fn seekable_len(&self) -> Option<u64> {
        let size =
            self.size().filter(|_| self.compression.is_none() && self.encoding == UTF_8 && self.rewrite.is_none())?;
        Some(size.saturating_sub(self.byte_order_mark))
    }

    fn file(&self) -> Result<File> {
        // With more slots than the process may have open files, a task waits for another's read to end.
        for _ in 0..1000 {
            match descriptor::open(&self.path) {
                Err(error) if error.raw_os_error() == Some(rustix::io::Errno::MFILE.raw_os_error()) => {
                    std::thread::sleep(std::time::Duration::from_millis(2));
                }
                opened => return opened.map_err(|error| self.error(error)),
            }
        }
        Err(self.error(rustix::io::Errno::MFILE.into()))
    }

    /// Makes reads share one descriptor for as long as the result lives. Otherwise each opens the file.
    pub(crate) fn keep_open(&self) -> Option<Arc<File>> {
        let Content::File(_) = self.content else { return None };
        let mut kept = self.kept.lock();
        let file = kept.upgrade().or_else(|| self.file().ok().map(Arc::new))?;
        *kept = Arc::downgrade(&file);
        Some(file)
    }

    /// Fills `buffer` from `offset` of a seekable text.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> Result<()> {
        let read = match &self.content {
            Content::File(identity) => {
                let kept = self.kept.lock().upgrade();
                let file = kept.map_or_else(|| self.file().map(Arc::new), Ok)?;
                let read = file.read_exact_at(buffer, self.byte_order_mark + offset);
                // Afterwards, so that no change can come between the check and the read.
                identity.check(&file).and(read)
            }
            Content::Copy(run, _) => CopyReader(run.clone(), offset).read_exact(buffer),
            Content::Pipe(_) => Err(io::ErrorKind::NotSeekable.into()),
        };
        read.map_err(|error| self.error(error))
    }

    /// The first `len` bytes of the text, or all if it is shorter. A pipe keeps them for [`Input::stream`].
    pub fn head(&self, len: usize) -> Result<Vec<u8>> {
        let fill = |head: &mut Vec<u8>, stream: &mut Stream| {
            let missing = len.saturating_sub(head.len()) as u64;
            stream.take(missing).read_to_end(head).map_err(|error| self.error(error))
        };
        if let Content::Pipe(pipe) = &self.content
            && let Some((head, rest)) = &mut *pipe.lock()
        {
            fill(head, rest)?;
            return Ok(head[..len.min(head.len())].into());
        }
        let mut head = Vec::new();
        fill(&mut head, &mut self.stream()?)?;
        Ok(head)
    }

    /// The text from its start, as UTF-8 if an encoding is known.
    pub fn stream(&self) -> Result<Box<dyn Read + Send>> {
        let rewritten = |text: Stream| match self.rewrite {
            Some(rewrite) => rewrite.apply(text),
            None => text,
        };
        match &self.content {
            Content::File(identity) => {
                let file = CheckedReader(self.file()?.take(identity.len()), identity.clone());
                let text = self.decompressed(Box::new(file)).map_err(|error| self.error(error))?;
                Ok(rewritten(self.decoded(text)))
            }
            Content::Copy(run, _) => Ok(rewritten(Box::new(CopyReader(run.clone(), 0)))),
            Content::Pipe(pipe) => match pipe.lock().take() {
                Some((head, rest)) => Ok(Box::new(Cursor::new(head).chain(rest))),
                None => {
                    let name = self.name();
                    Err(Error::misuse(format!("{name} can be read only once; persist the dataset to reuse it")))
                }
            },
        }
    }
}
