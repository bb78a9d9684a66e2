//! Sources that can only be read from the front. Whichever task needs a piece cuts all up to it, and of a file a few
//! more. The others parse those meanwhile, and then one of them takes over, so the decompressor seldom rests.
//!
//! Streams that tasks share are read one after another, so one is open, and one decoder is paid for. Where there are
//! many, each task can read one alone instead.

use std::collections::BTreeMap;
use std::sync::Arc;

use brimful_memory::{Charge, MemoryError, Need, Result, Sizing};
use brimful_storage::{Run, RunWriter, Spiller};
use parking_lot::Mutex;

use crate::exec::{Partition, Task, longest_bundle};

/// The size that inputs are cut to. It is the same at every budget, and fits in a processor's cache.
pub(super) const PIECE: usize = 256 << 10;

/// Cuts a stream into pieces of whole records. It holds the reader's lock, so it must not ask for memory.
pub(super) trait Cutter: Send {
    /// Writes the next piece, which is empty at the end.
    fn cut(&mut self, out: &mut RunWriter) -> Result<Piece>;

    /// Whether the stream could be opened again, for a piece that was passed over.
    fn can_reopen(&self) -> bool;
}

#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    pub len: usize,
    /// How many lines come before it.
    pub lines_before: u64,
    /// Its last record is over the limit, and was not read to its end.
    pub is_cut_short: bool,
}

/// Opens the stream of a segment.
type Open = dyn Fn(u32) -> Result<Box<dyn Cutter>> + Send + Sync;

pub(super) struct Streams {
    open: Box<Open>,
    decoder: Need,
    /// It is locked before the shelf.
    reader: Mutex<Reader>,
    shelf: Mutex<Shelf>,
}

#[derive(Default)]
struct Reader {
    current: Option<OpenStream>,
    /// The stage that is cutting, left set if that fails.
    broken_in: Option<u64>,
}

#[derive(Default)]
struct Shelf {
    /// The number of pieces of each segment that has been read to its end.
    ends: BTreeMap<u32, u32>,
    /// Pieces that are cut, for the tasks that claim them.
    parked: BTreeMap<Partition, (Arc<Run>, Piece)>,
}

impl Shelf {
    fn is_past_end(&self, wanted: Partition) -> bool {
        self.ends.get(&wanted.segment).is_some_and(|&end| wanted.index >= end)
    }
}

struct OpenStream {
    cutter: Box<dyn Cutter>,
    next: Partition,
    _decoder: Charge,
}

/// The buffer that holds a piece with its last record, if that is ordinary.
pub(super) fn buffer_need(sizing: &Sizing) -> Need {
    Need::new("input", (PIECE + sizing.ordinary_record).next_power_of_two())
}

fn lend(
    task: &Task<'_>,
    spiller: &Spiller,
    run: Arc<Run>,
    piece: Piece,
    parse: impl FnOnce(&[u8], Piece) -> Result<()>,
) -> Result<()> {
    let len = if piece.is_cut_short { PIECE } else { piece.len };
    let need = buffer_need(task.memory.sizing());
    let mut buffer = task.memory.reserve(need)?.page(len.max(need.bytes))?;
    spiller.reader(run, 0).read_exact(&mut buffer[..len])?;
    parse(&buffer[..len], piece)
}

impl Streams {
    /// Streams whose cutters take up to `decoder` bytes of the heap.
    pub fn new(decoder: usize, open: impl Fn(u32) -> Result<Box<dyn Cutter>> + Send + Sync + 'static) -> Self {
        Self {
            open: Box::new(open),
            decoder: Need::new("decoder", decoder),
            reader: Mutex::default(),
            shelf: Mutex::default(),
        }
    }

    /// What [`Streams::read`] reserves.
    pub fn needs(&self, sizing: &Sizing) -> [Need; 3] {
        [buffer_need(sizing), Spiller::need(sizing), self.decoder]
    }

    /// Lends a piece to `parse`, unless its stream ends before it.
    pub fn read(
        &self,
        task: &Task<'_>,
        wanted: Partition,
        parse: impl FnOnce(&[u8], Piece) -> Result<()>,
    ) -> Result<bool> {
        let spiller = task.spiller()?;
        let Some((run, piece)) = self.take(task, &spiller, wanted)? else { return Ok(false) };
        lend(task, &spiller, run, piece, parse).map(|()| true)
    }

    /// Lends all pieces of a stream that no other task reads.
    pub fn read_alone(
        &self,
        task: &Task<'_>,
        segment: u32,
        mut parse: impl FnMut(&[u8], Piece) -> Result<()>,
    ) -> Result<()> {
        let spiller = task.spiller()?;
        let _decoder = self.charge_decoder(task)?;
        let mut cutter = (self.open)(segment)?;
        loop {
            task.memory.check_cancelled()?;
            let mut out = spiller.short_lived_writer();
            let piece = cutter.cut(&mut out)?;
            if piece.len == 0 {
                return Ok(());
            }
            lend(task, &spiller, out.finish()?, piece, &mut parse)?;
        }
    }

    /// The task that opens a stream pays for its decoder, and the charge goes on after that task has ended.
    fn charge_decoder(&self, task: &Task<'_>) -> Result<Charge> {
        // The need may be paying for a stream that an earlier source of a union has left open.
        let memory = task.memory.reserve(self.decoder).or_else(|_| task.memory.reserve(Need::new("decoder", 0)))?;
        memory.charge(self.decoder.bytes)
    }

    fn take(&self, task: &Task<'_>, spiller: &Spiller, wanted: Partition) -> Result<Option<(Arc<Run>, Piece)>> {
        let mut decoder = None;
        loop {
            let mut shelf = self.shelf.lock();
            let parked = shelf.parked.remove(&wanted);
            if parked.is_some() || shelf.is_past_end(wanted) {
                return Ok(parked);
            }
            drop(shelf);

            let mut reader = self.reader.lock();
            let shelf = self.shelf.lock();
            let is_settled = shelf.parked.contains_key(&wanted) || shelf.is_past_end(wanted);
            drop(shelf);
            let goes_on = |stream: &mut OpenStream| {
                stream.next.segment == wanted.segment && (is_settled || stream.next <= wanted)
            };
            if let Some(stream) = reader.current.take_if(goes_on) {
                self.cut(task, spiller, &mut reader, stream, wanted)?;
            } else if is_settled {
                continue;
            } else if reader.broken_in == Some(task.stage) {
                // The task that broke it reports why.
                return Err(MemoryError::Cancelled.into());
            } else if let Some(_decoder) = decoder.take() {
                reader.current = None;
                let cutter = (self.open)(wanted.segment)?;
                let stream = OpenStream { cutter, next: Partition { index: 0, ..wanted }, _decoder };
                self.cut(task, spiller, &mut reader, stream, wanted)?;
            } else {
                reader.current = None;
                // A charge may take a wait, which the manager must be able to see.
                drop(reader);
                decoder = Some(self.charge_decoder(task)?);
            }
        }
    }

    /// Parks the pieces up to the `wanted` one, and maybe some after it.
    fn cut(
        &self,
        task: &Task<'_>,
        spiller: &Spiller,
        reader: &mut Reader,
        mut stream: OpenStream,
        wanted: Partition,
    ) -> Result<()> {
        /// So many pieces are cut in a turn, since each change of turns leaves the decompressor idle for a while.
        const TURN: u32 = 6;
        let sizing = task.memory.sizing();
        // A pipe may be slow to give more, and a job that wants only the first rows should read no others.
        let reads_ahead = stream.cutter.can_reopen() && sizing.cores > 1 && wanted.index >= TURN;
        let ahead = (stream.next.index.saturating_sub(wanted.index) + TURN).min(2 * TURN);
        let last = wanted.index + if reads_ahead { ahead } else { 0 };
        // Pieces further back than this are nobody's: they were cached, or their job has stopped.
        let most_parked = 1024.max(2 * sizing.slots as u32 * longest_bundle(wanted.index));
        while stream.next.index <= last {
            if let Err(cancelled) = task.memory.check_cancelled() {
                reader.current = Some(stream);
                return Err(cancelled);
            }
            reader.broken_in = Some(task.stage);
            let mut out = spiller.short_lived_writer();
            let piece = stream.cutter.cut(&mut out)?;
            let run = out.finish()?;
            reader.broken_in = None;

            let partition = stream.next;
            stream.next.index += 1;
            let is_claimed = !stream.cutter.can_reopen() || wanted.index.saturating_sub(partition.index) < most_parked;
            let mut shelf = self.shelf.lock();
            if piece.len > 0 && is_claimed {
                shelf.parked.insert(partition, (run, piece));
            }
            if piece.len == 0 || piece.is_cut_short {
                shelf.ends.insert(partition.segment, partition.index + u32::from(piece.is_cut_short));
                return Ok(());
            }
        }
        reader.current = Some(stream);
        Ok(())
    }
}
