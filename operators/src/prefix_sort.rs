//! Sorts records that stay where they are, by sorting (key prefix, address) pairs.

use brimful_memory::{Address, PageTable, prefetch};
use bytemuck::{Pod, Zeroable};

use crate::fetch::{LOOK_AHEAD, fetch_ahead};
use crate::frame::{self, Bounds};
use crate::short;

const PREFIX_BYTES: usize = 7;
/// Up to this many ties are settled by comparing their keys.
const FEW: usize = 4;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Entry {
    /// Seven bytes of the key, then how many bytes it has from there, up to 8. Below 8, a tie means equal keys.
    prefix: u64,
    pub address: Address,
}

impl Entry {
    /// The entry for the frame that starts `bytes`, with its key taken from `depth` on.
    #[inline(always)]
    pub fn new(bytes: &[u8], address: Address, depth: usize) -> Self {
        let bounds = Bounds::of(bytes);
        let left = bounds.value - bounds.key - depth;
        let word = (short::prefix(&bytes[bounds.key + depth..], left) >> 64) as u64;
        Self { prefix: word & !0xFF | left.min(PREFIX_BYTES + 1) as u64, address }
    }
}

/// Sorts entries whose prefixes were taken at depth 0.
pub(crate) fn sort(entries: &mut [Entry], pages: &PageTable) {
    sort_from(entries, pages, 0, 0);
}

fn sort_from(entries: &mut [Entry], pages: &PageTable, depth: usize, level: u32) {
    /// Keys can be built to part one at a time, which would cost a pass and a stack frame each.
    const DEEPEST: u32 = 32;
    entries.sort_unstable_by_key(|entry| entry.prefix);
    let depth = depth + PREFIX_BYTES;
    let rest = |entry: &Entry| &frame::read(pages.get(entry.address)).0[depth..];
    let mut start = 0;
    // Small ties are met one after another, so their records are fetched ahead of the loop.
    let mut fetched = 0;
    while let Some(first) = entries.get(start).map(|entry| entry.prefix) {
        let end = start + entries[start..].iter().take_while(|entry| entry.prefix == first).count();
        if end - start > 1 && usize::from(first as u8) > PREFIX_BYTES {
            let horizon = (start + 4 * LOOK_AHEAD).min(entries.len());
            for pair in entries[fetched.max(start)..horizon].windows(2).filter(|pair| pair[0].prefix == pair[1].prefix)
            {
                pair.iter().for_each(|entry| prefetch(&pages.get(entry.address)[0]));
            }
            fetched = horizon - 1;
            let ties = &mut entries[start..end];
            if ties.len() <= FEW || level == DEEPEST {
                ties.sort_unstable_by(|a, b| rest(a).cmp(rest(b)));
            } else {
                let depth = take_prefixes(ties, pages, depth);
                sort_from(ties, pages, depth, level + 1);
            }
        }
        start = end;
    }
}

/// Gives the entries prefixes from where their keys first differ, which is at `depth` or later. Returns that depth.
fn take_prefixes(entries: &mut [Entry], pages: &PageTable, depth: usize) -> usize {
    let rest = |entry: &Entry| &frame::read(pages.get(entry.address)).0[depth..];
    // A few keys mostly tell what all share. The entries before one that shares less are then taken a second time.
    let mut shared = rest(&entries[0]);
    for entry in entries.iter().rev().step_by(entries.len().div_ceil(FEW)) {
        shared = &shared[..short::common_prefix(shared, rest(entry))];
    }
    let mut stale = 0;
    for i in 0..entries.len() {
        fetch_ahead(entries, i, |entry| pages.locate(entry.address), depth + shared.len() + PREFIX_BYTES);
        if !short::starts_with(rest(&entries[i]), shared) {
            shared = &shared[..short::common_prefix(shared, rest(&entries[i]))];
            stale = i;
        }
        entries[i] = Entry::new(pages.get(entries[i].address), entries[i].address, depth + shared.len());
    }
    let depth = depth + shared.len();
    for i in 0..stale {
        fetch_ahead(entries, i, |entry| pages.locate(entry.address), depth + PREFIX_BYTES);
        entries[i] = Entry::new(pages.get(entries[i].address), entries[i].address, depth);
    }
    depth
}
