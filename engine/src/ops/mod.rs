//! The transformations, on datasets of pairs. `api` gives them their public faces.

mod broadcast;
mod combine;
mod consumer;
mod group;
mod join;
mod partitions;
mod persist;
mod sample;
mod sort;

pub use broadcast::{Broadcast, BroadcastValue};
pub(crate) use combine::{Count, Nothing};
pub use consumer::Consumer;
pub use group::Values;
pub use join::JoinKind;
pub(crate) use join::{HeldSide, JoinedRows, Order, Router};
pub(crate) use partitions::union;
pub use sort::SortKey;
pub(crate) use sort::read_sorted;
