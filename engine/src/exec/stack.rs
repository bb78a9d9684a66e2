//! A lineage may be thousands of steps long, and preparing or dropping it recurses once for each.

use std::ops::Deref;

/// Runs `work` with stack to spare, on a new piece of stack if need be.
pub(crate) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 << 10, 1 << 20, work)
}

/// A link in a long chain, which is dropped [`with_stack`].
#[derive(Clone)]
pub(crate) struct StackSafe<T>(Option<T>);

impl<T> From<T> for StackSafe<T> {
    fn from(link: T) -> Self {
        Self(Some(link))
    }
}

impl<T> Deref for StackSafe<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is only taken on drop")
    }
}

impl<T> Drop for StackSafe<T> {
    fn drop(&mut self) {
        with_stack(|| self.0 = None);
    }
}
