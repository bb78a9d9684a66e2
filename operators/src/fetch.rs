//! Loads records into the processor's cache before a loop that visits them out of order needs them.

use brimful_memory::prefetch;

/// How many turns of a loop ahead its data is fetched.
pub(crate) const LOOK_AHEAD: usize = 16;
/// How many records are fetched together. A lone prefetch holds up the loop until its address is translated, and of a
/// long burst many are dropped.
pub(crate) const GROUP: usize = 8;
pub(crate) const CACHE_LINE: usize = 64;

/// Starts loading about `len` bytes for each of the first [`GROUP`] `items`, from where `locate` says.
#[inline(always)]
pub(crate) fn fetch_group<T>(items: &[T], locate: impl Fn(&T) -> *const u8, len: usize) {
    let Some(group) = items.first_chunk::<GROUP>() else { return };
    let mut places = [std::ptr::null(); GROUP];
    places.iter_mut().zip(group).for_each(|(place, item)| *place = locate(item));
    let fetch = |offset: usize| places.iter().for_each(|place| prefetch(place.wrapping_add(offset)));
    fetch(0);
    fetch(len.min(CACHE_LINE));
    if len > CACHE_LINE {
        fetch(len.min(2 * CACHE_LINE));
    }
}

/// Call it in each `turn` of a loop over `items`.
#[inline(always)]
pub(crate) fn fetch_ahead<T>(items: &[T], turn: usize, locate: impl Fn(&T) -> *const u8, len: usize) {
    if turn.is_multiple_of(GROUP) {
        fetch_group(items.get(turn + LOOK_AHEAD..).unwrap_or_default(), locate, len);
    }
}
