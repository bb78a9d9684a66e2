//! Whether a newline ends a record depends on all the quotes before it, so each task hands the [`ScanState`] at the end of
//! its stretch to the next. A task that comes too early works it out itself, and so none waits.

use std::collections::BTreeMap;

use brimful_formats::{Framing, ScanState};
use brimful_memory::Result;
use parking_lot::Mutex;

use super::stream::PIECE;
use super::text::Text;
use crate::Context;
use crate::exec::Task;

/// No more are kept for all files of a source together. A forgotten one is found again from the last before it.
const MOST_CHECKPOINTS: usize = 1024;

/// The states at the start of some of a file's stretches, the first among them.
pub(super) struct Checkpoints {
    known: Mutex<BTreeMap<usize, ScanState>>,
    most: usize,
}

impl Checkpoints {
    /// Those of one of this many `files`.
    pub fn new(ctx: &Context, text: &Text, len: u64, files: usize) -> Result<Self> {
        // What one node of the map holds anyway.
        let most = (MOST_CHECKPOINTS / files).max(10);
        let mut known = BTreeMap::from([(0, ScanState::START)]);
        if text.framing.quotes {
            // A process that starts far into the file is spared a scan of all before that.
            let name = format!("{} from byte {} as {:?}", text.input.name(), text.start, text.framing);
            known.extend(ctx.precompute(&name, || scan(text, len, most))?.unwrap_or_default());
        }
        Ok(Self { known: Mutex::new(known), most })
    }

    pub fn note(&self, stretch: usize, state: ScanState) {
        let mut known = self.known.lock();
        if known.len() >= self.most {
            // The newest is the one that the next task starts from.
            let newest = known.pop_last();
            *known = std::mem::take(&mut *known).into_iter().step_by(2).chain(newest).collect();
        }
        known.insert(stretch, state);
    }

    fn nearest(&self, stretch: usize) -> (usize, ScanState) {
        self.known
            .lock()
            .range(..=stretch)
            .next_back()
            .map_or((0, ScanState::START), |(&stretch, &state)| (stretch, state))
    }

    /// The state at the start of a stretch. Those before it that no task has finished are scanned through `spare`.
    pub fn find(&self, task: &Task<'_>, text: &Text, stretch: usize, spare: &mut [u8]) -> Result<ScanState> {
        const STEP: usize = PIECE / 4;
        let goal = stretch * PIECE;
        if !text.framing.quotes && stretch > 0 {
            text.input.read_at(&mut spare[..1], text.start + goal as u64 - 1)?;
            return Ok(Framing { comment: None, ..text.framing }.advance(ScanState::START, &spare[..1]));
        }
        let mut offset = 0;
        let mut state = ScanState::START;
        loop {
            // Another task may have got further meanwhile.
            if let (known, later) = self.nearest(stretch)
                && known * PIECE > offset
            {
                offset = known * PIECE;
                state = later;
            }
            if offset == goal {
                return Ok(state);
            }
            task.memory.check_cancelled()?;
            text.input.read_at(&mut spare[..STEP], text.start + offset as u64)?;
            offset += STEP;
            state = text.framing.advance(state, &spare[..STEP]);
            if offset.is_multiple_of(PIECE) {
                self.note(offset / PIECE, state);
            }
        }
    }
}

/// States that are evenly spread over a file, and leave room for as many more.
fn scan(text: &Text, len: u64, most: usize) -> Result<Vec<(usize, ScanState)>> {
    let spacing = (len as usize).div_ceil(PIECE * most / 2).max(1);
    let mut known = Vec::new();
    let mut state = ScanState::START;
    let mut bytes = vec![0; PIECE];
    for (next, offset) in (1usize..).zip((text.start..len.saturating_sub(PIECE as u64)).step_by(PIECE)) {
        text.input.read_at(&mut bytes, offset)?;
        state = text.framing.advance(state, &bytes);
        known.extend(next.is_multiple_of(spacing).then_some((next, state)));
    }
    Ok(known)
}

#[test]
fn few_states_are_kept_and_the_first_is_among_them() {
    let states = Checkpoints { known: Mutex::new([(0, ScanState::START)].into()), most: MOST_CHECKPOINTS };
    (1..100_000).for_each(|stretch| states.note(stretch, ScanState::START));
    assert!(states.known.lock().len() <= MOST_CHECKPOINTS && states.known.lock().contains_key(&0));
    assert_eq!(states.nearest(usize::MAX).0, 99_999);
}
