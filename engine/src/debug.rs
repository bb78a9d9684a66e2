//! `Debug` for the public types whose insides would say little.

use std::fmt;

use crate::table::{Source, TableSource};
use crate::{Accumulator, Broadcast, Builder, Canceller, Context, Emitter, ExternalSorter, Iter, SortKey, Values};

macro_rules! opaque {
    ($($name:ident $([$($generics:tt)*] [$($arguments:tt)*])?),* $(,)?) => {$(
        impl$(<$($generics)*>)? fmt::Debug for $name$(<$($arguments)*>)? {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

opaque! {
    Builder,
    Canceller,
    Source,
    Accumulator[T][T],
    Broadcast[T][T],
    Iter[T][T],
    ExternalSorter[T: ?Sized][T],
    Values[V: ?Sized][V],
    SortKey['a]['a],
    Emitter['a, K: ?Sized, V: ?Sized]['a, K, V],
}

impl fmt::Debug for Context {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sizing = self.sizing();
        f.debug_struct("Context")
            .field("budget", &sizing.budget())
            .field("slots", &sizing.slots)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for TableSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableSource").field("columns", self.columns()).finish_non_exhaustive()
    }
}
