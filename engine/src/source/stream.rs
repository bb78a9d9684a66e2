//! Sources that can only be read from the front. Whichever task needs a piece cuts all up to it.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::Arc;

use brimful_memory::{Error, ErrorKind, Page, Result, Sizing};
use brimful_storage::{Run, RunReader, RunWriter};
use parking_lot::Mutex;

use super::PIECE;
use crate::exec::{Task, longest_bundle};

/// Cuts a stream into pieces of whole records. It holds the stream's lock, so it must not ask for memory.
pub(super) trait Cutter: Send {
    /// Writes the next piece, which is empty at the end.
    fn cut(&mut self, out: &mut RunWriter) -> Result<Piece>;
}

#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    pub len: usize,
    /// How many lines come before it.
    pub lines_before: u64,
    /// Its last record is over the limit, and was not read to its end.
    pub is_cut_short: bool,
}

type Open = dyn Fn() -> Result<Box<dyn Cutter>> + Send + Sync;

pub(super) struct Stream {
    open: Box<Open>,
    can_reopen: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    cutter: Option<Box<dyn Cutter>>,
    next: u32,
    end: Option<u32>,
    /// The stage that is cutting, left set if that fails.
    broken_in: Option<u64>,
    /// Pieces that are cut, for the tasks that have claimed them.
    parked: BTreeMap<u32, (Arc<Run>, Piece)>,
}

/// The buffer that holds a piece with its last record, if that is ordinary.
pub(super) fn buffer_len(sizing: &Sizing) -> usize {
    (PIECE + sizing.ordinary_record).next_power_of_two()
}

/// A buffer for a piece of `len` bytes, under a reservation of [`buffer_len`] or the oversize allowance.
pub(super) fn buffer(task: &Task<'_>, len: usize) -> Result<Page> {
    let usual = buffer_len(task.memory.sizing());
    if len > usual {
        task.allow_large("input", len)?;
    }
    task.memory.page(len.max(usual))
}

impl Stream {
    pub fn new(can_reopen: bool, open: impl Fn() -> Result<Box<dyn Cutter>> + Send + Sync + 'static) -> Self {
        Self { open: Box::new(open), can_reopen, state: Mutex::default() }
    }

    /// What reading takes from a task's first grant.
    pub fn memory(sizing: &Sizing) -> usize {
        buffer_len(sizing) + RunWriter::memory(sizing.page, 0)
    }

    /// Lends a piece to `parse`, unless the stream ends before it.
    pub fn read(&self, task: &Task<'_>, index: u32, parse: impl FnOnce(&[u8], Piece) -> Result<()>) -> Result<bool> {
        let _memory = task.memory.set_aside("input", Self::memory(task.memory.sizing()))?;
        let Some((run, piece)) = self.take(task, index)? else { return Ok(false) };
        let len = if piece.is_cut_short { PIECE } else { piece.len };
        let mut buffer = buffer(task, len)?;
        let read = RunReader::new(run).read_exact(&mut buffer[..len]);
        read.map_err(|error| error.downcast().unwrap_or_else(Error::user))?;
        parse(&buffer[..len], piece).map(|()| true)
    }

    fn take(&self, task: &Task<'_>, index: u32) -> Result<Option<(Arc<Run>, Piece)>> {
        // Pieces further back than this are nobody's: they were cached, or their job has stopped.
        let most_parked = 1024.max(2 * task.memory.sizing().slots as u32 * longest_bundle(index));
        let state = &mut *self.state.lock();
        if let Some(parked) = state.parked.remove(&index) {
            return Ok(Some(parked));
        }
        if state.end.is_some_and(|end| index >= end) {
            return Ok(None);
        }
        // The task that broke it reports why.
        if state.broken_in == Some(task.stage.id()) {
            return Err(ErrorKind::Cancelled.into());
        }
        if state.cutter.is_none() || state.broken_in.is_some() || index < state.next {
            state.cutter = Some((self.open)()?);
            state.next = 0;
        }
        while let Some(cutter) = &mut state.cutter {
            task.memory.check_cancelled()?;
            let mut out = RunWriter::short_lived(task.disk());
            state.broken_in = Some(task.stage.id());
            let piece = cutter.cut(&mut out)?;
            let (number, run) = (state.next, out.finish()?);
            (state.next, state.broken_in) = (number + 1, None);
            if piece.len == 0 || piece.is_cut_short {
                (state.cutter, state.end) = (None, Some(number + u32::from(piece.is_cut_short)));
            }
            if piece.len > 0 && number == index {
                return Ok(Some((run, piece)));
            }
            if piece.len > 0 && (!self.can_reopen || index - number < most_parked) {
                state.parked.insert(number, (run, piece));
            }
        }
        Ok(None)
    }
}
