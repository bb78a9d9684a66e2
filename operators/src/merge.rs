//! Reads a range of keys from many sorted runs as one, through a tree of losers.

use std::hint::select_unpredictable;
use std::sync::Arc;

use brimful_memory::{Reservation, Result, TaskMemory, prefetch};
use brimful_storage::RunReader;
use bytes::Bytes;

use crate::fetch::CACHE_LINE;
use crate::frame::{self, Bounds};
use crate::overflow::{LargeRecord, Overflow};
use crate::sorted_run::SortedRun;
use crate::{KeyRange, short};

/// One run's place.
struct Cursor {
    reader: RunReader,
    /// Empty at the end of the run.
    block: Bytes,
    start: usize,
    bounds: Bounds,
}

impl Cursor {
    #[inline(always)]
    fn advance(&mut self, task: &TaskMemory) -> Result<()> {
        self.start += self.bounds.end;
        if self.start == self.block.len() {
            return self.next_block(task);
        }
        // The processor follows only a few streams by itself, and each run is one.
        for ahead in [4, 5] {
            prefetch(self.block.as_ptr().wrapping_add(self.start + ahead * CACHE_LINE));
        }
        self.bounds = Bounds::of(&self.block[self.start..]);
        Ok(())
    }

    #[cold]
    fn next_block(&mut self, task: &TaskMemory) -> Result<()> {
        task.check_cancelled()?;
        self.block = Bytes::new();
        self.start = 0;
        self.bounds = Bounds::default();
        if let Some(block) = self.reader.next_block()? {
            self.bounds = Bounds::of(&block);
            self.block = block;
        }
        Ok(())
    }

    /// The bytes from its frame on.
    #[inline(always)]
    fn frame(&self) -> &[u8] {
        &self.block[self.start..]
    }

    #[inline(always)]
    fn key(&self) -> &[u8] {
        &self.block[self.start + self.bounds.key..self.start + self.bounds.value]
    }
}

/// The frames of a key range, in order. Equal keys come in any order.
pub struct Merge {
    cursors: Vec<Cursor>,
    /// For each cursor, the [`prefix`] of its key from `shared` on, or [`ENDED`].
    prefixes: Vec<u128>,
    /// The cursor that won, then the one that lost at each node. Cursor `i` is leaf `cursors.len() + i`.
    tree: Vec<usize>,
    /// The range's end, with its prefix.
    end: Option<(Vec<u8>, u128)>,
    /// The bytes that the range's ends, and so all keys in it, start with.
    shared: usize,
    /// Set if the runs may hold stubs.
    overflow: Option<Arc<Overflow>>,
    /// The current record, if its frame is a stub.
    large: Option<LargeRecord>,
    memory: Reservation,
}

/// No key's prefix is this.
const ENDED: u128 = u128::MAX;
const PREFIX_BYTES: usize = 15;

/// Fifteen of the `len` bytes that start `bytes`, then how many there are, up to 16. Below 16, a tie means equal keys.
#[inline(always)]
fn prefix(bytes: &[u8], len: usize) -> u128 {
    short::prefix(bytes, len.min(PREFIX_BYTES)) | len.min(PREFIX_BYTES + 1) as u128
}

/// Whether the key goes on after this prefix.
#[inline(always)]
fn is_partial(prefix: u128) -> bool {
    usize::from(prefix as u8) == PREFIX_BYTES + 1
}

impl Merge {
    /// Opens runs for their frames as they are. `memory` pays for a block of each, and two more with an `overflow`.
    pub(crate) fn of_frames(
        memory: Reservation,
        runs: &[SortedRun],
        overflow: Option<Arc<Overflow>>,
        range: &KeyRange,
    ) -> Result<Self> {
        let task = memory.task();
        let mut cursors = Vec::with_capacity(runs.len());
        for sorted in runs {
            let reader = RunReader::new(sorted.run.clone(), sorted.index.seek(&range.start), &memory);
            let mut cursor = Cursor { reader, block: Bytes::new(), start: 0, bounds: Bounds::default() };
            cursor.next_block(task)?;
            while !cursor.block.is_empty() && cursor.key() < &range.start[..] {
                cursor.advance(task)?;
            }
            if !cursor.block.is_empty() {
                cursors.push(cursor);
            }
        }
        let shared = range.end.as_ref().map_or(0, |end| short::common_prefix(&range.start, end));
        let end = range.end.clone().map(|end| {
            let prefix = prefix(&end[shared..], end.len() - shared);
            (end, prefix)
        });
        let count = cursors.len();
        let prefixes = vec![ENDED; count.max(1)];
        let tree = vec![0; count.max(1)];
        let mut merge = Self { cursors, prefixes, tree, end, shared, overflow, large: None, memory };
        for i in 0..count {
            merge.prefixes[i] = merge.prefix(i);
        }
        if count > 0 {
            merge.tree[0] = merge.play(1)?;
        }
        Ok(merge)
    }

    /// Fills in the losers below `node`, and returns the winner.
    fn play(&mut self, node: usize) -> Result<usize> {
        if node >= self.cursors.len() {
            return Ok(node - self.cursors.len());
        }
        let a = self.play(2 * node)?;
        let b = self.play(2 * node + 1)?;
        let is_tie = self.prefixes[a] == self.prefixes[b] && is_partial(self.prefixes[a]);
        let a_wins = if is_tie { self.wins_tie(a, b)? } else { self.prefixes[a] < self.prefixes[b] };
        self.tree[node] = if a_wins { b } else { a };
        Ok(if a_wins { a } else { b })
    }

    #[inline(always)]
    fn prefix(&self, i: usize) -> u128 {
        let cursor = &self.cursors[i];
        let key = cursor.key();
        let Some(len) = key.len().checked_sub(self.shared).filter(|_| !cursor.block.is_empty()) else { return ENDED };
        let prefix = prefix(&cursor.block[cursor.start + cursor.bounds.key + self.shared..], len);
        match &self.end {
            Some((end, _)) if self.shared > 0 && !short::starts_with(key, &end[..self.shared]) => ENDED,
            Some((end, last)) if prefix >= *last && key >= &end[..] => ENDED,
            _ => prefix,
        }
    }

    /// Whether cursor `a` comes before `b`, which has the same partial prefix.
    #[inline(never)]
    fn wins_tie(&self, a: usize, b: usize) -> Result<bool> {
        let [a, b] = [&self.cursors[a], &self.cursors[b]];
        if let Some(overflow) = &self.overflow
            && (frame::is_stub(a.frame()) || frame::is_stub(b.frame()))
        {
            return Ok(overflow.compare_keys(&self.memory, [a.frame(), b.frame()])?.is_lt());
        }
        let tied = self.shared + PREFIX_BYTES;
        Ok(a.key()[tied..] < b.key()[tied..])
    }

    /// The bytes from the first frame not yet passed on.
    #[inline(always)]
    pub(crate) fn current_frame(&self) -> Option<&[u8]> {
        let winner = self.tree[0];
        (self.prefixes[winner] != ENDED).then(|| self.cursors[winner].frame())
    }

    /// Reads the current record into memory, if its frame is a stub.
    #[cold]
    pub(crate) fn load_large(&mut self) -> Result<()> {
        self.large = None;
        if let Some(overflow) = &self.overflow
            && let Some(stub) = self.current_frame().filter(|bytes| frame::is_stub(bytes))
        {
            self.large = Some(overflow.load(&self.memory, stub)?);
        }
        Ok(())
    }

    /// The key and the value of the first record not yet passed.
    #[inline(always)]
    pub fn current(&self) -> Option<(&[u8], &[u8])> {
        let winner = self.tree[0];
        if self.prefixes[winner] == ENDED {
            return None;
        }
        if let Some(large) = &self.large {
            return Some(large.key_and_value());
        }
        let Cursor { block, start, bounds, .. } = &self.cursors[winner];
        Some(block[start + bounds.key..start + bounds.end].split_at(bounds.value - bounds.key))
    }

    /// Passes the current record. There must be one.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        self.advance_frame()?;
        if self.overflow.is_some() { self.load_large() } else { Ok(()) }
    }

    /// The same for a reader of frames, which leaves large records where they are.
    #[inline(always)]
    pub(crate) fn advance_frame(&mut self) -> Result<()> {
        let mut winner = self.tree[0];
        self.cursors[winner].advance(self.memory.task())?;
        let mut best = self.prefix(winner);
        self.prefixes[winner] = best;
        let mut node = (self.cursors.len() + winner) / 2;
        while node > 0 {
            let rival = self.tree[node];
            let prefix = self.prefixes[rival];
            let beaten =
                if (prefix == best) & is_partial(best) { self.wins_tie(rival, winner)? } else { prefix < best };
            self.tree[node] = select_unpredictable(beaten, winner, rival);
            winner = select_unpredictable(beaten, rival, winner);
            best = select_unpredictable(beaten, prefix, best);
            node /= 2;
        }
        self.tree[0] = winner;
        Ok(())
    }

    /// Lends every frame that is left to `visit`.
    #[inline]
    pub fn try_for_each(&mut self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        while let Some((key, value)) = self.current() {
            visit(key, value)?;
            self.advance()?;
        }
        Ok(())
    }
}
