//! Whether a newline ends a record depends on all the quotes before it, so each task hands the [`Place`] at the end of
//! its stretch to the next. A task that comes too early works it out itself, and so none waits.

use std::collections::BTreeMap;

use brimful_formats::{Framing, Place};
use brimful_memory::Result;
use parking_lot::Mutex;

use super::PIECE;
use super::pieces::Text;
use crate::Context;
use crate::exec::Task;

/// No more are kept. A forgotten one is found again from the last before it.
const MOST_PLACES: usize = 1024;

/// The places at the start of some of a file's stretches, the first among them.
pub(super) struct Places(Mutex<BTreeMap<usize, Place>>);

impl Places {
    pub fn new(ctx: &Context, text: &Text, len: u64) -> Result<Self> {
        // A cluster's tasks start far into a file, so their planner scans it for them.
        let known = match ctx.role() {
            Some(_) if text.framing.quotes => ctx.settled(text.input.name(), || scan(text, len))?,
            _ => Vec::new(),
        };
        Ok(Self(Mutex::new([(0, Place::START)].into_iter().chain(known).collect())))
    }

    pub fn note(&self, stretch: usize, place: Place) {
        let mut known = self.0.lock();
        if known.len() >= MOST_PLACES {
            *known = std::mem::take(&mut *known).into_iter().step_by(2).collect();
        }
        known.insert(stretch, place);
    }

    fn nearest(&self, stretch: usize) -> (usize, Place) {
        self.0.lock().range(..=stretch).next_back().map_or((0, Place::START), |(&stretch, &place)| (stretch, place))
    }

    /// The place at the start of a stretch. Those before it that no task has finished are scanned through `spare`.
    pub fn find(&self, task: &Task<'_>, text: &Text, stretch: usize, spare: &mut [u8]) -> Result<Place> {
        const STEP: usize = PIECE / 4;
        let goal = stretch * PIECE;
        if !text.framing.quotes && stretch > 0 {
            text.input.read_at(&mut spare[..1], text.start + goal as u64 - 1)?;
            return Ok(Framing { comment: None, ..text.framing }.advance(Place::START, &spare[..1]));
        }
        let (mut offset, mut place) = (0, Place::START);
        loop {
            // Another task may have got further meanwhile.
            if let (known, later) = self.nearest(stretch)
                && known * PIECE > offset
            {
                (offset, place) = (known * PIECE, later);
            }
            if offset == goal {
                return Ok(place);
            }
            task.memory.check_cancelled()?;
            text.input.read_at(&mut spare[..STEP], text.start + offset as u64)?;
            (offset, place) = (offset + STEP, text.framing.advance(place, &spare[..STEP]));
            if offset.is_multiple_of(PIECE) {
                self.note(offset / PIECE, place);
            }
        }
    }
}

/// Places that are evenly spread over a file, and leave room for as many more.
fn scan(text: &Text, len: u64) -> Result<Vec<(usize, Place)>> {
    let spacing = (len as usize).div_ceil(PIECE * MOST_PLACES / 2);
    let (mut known, mut place, mut bytes) = (Vec::new(), Place::START, vec![0; PIECE]);
    for (next, offset) in (1usize..).zip((text.start..len.saturating_sub(PIECE as u64)).step_by(PIECE)) {
        text.input.read_at(&mut bytes, offset)?;
        place = text.framing.advance(place, &bytes);
        known.extend(next.is_multiple_of(spacing).then_some((next, place)));
    }
    Ok(known)
}

#[test]
fn few_places_are_kept_and_the_first_is_among_them() {
    let places = Places(Mutex::new([(0, Place::START)].into()));
    (1..100_000).for_each(|stretch| places.note(stretch, Place::START));
    assert!(places.0.lock().len() <= MOST_PLACES && places.0.lock().contains_key(&0));
    assert_eq!(places.nearest(usize::MAX).0, 99_999);
}
