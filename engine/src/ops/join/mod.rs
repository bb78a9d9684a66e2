//! The join, for datasets of pairs and of batches alike.
//!
//! One side is *held*: it is shuffled, which measures it, and as much of it as fits is loaded into a table that all
//! tasks share. If that is all of it, the other side streams past the table. If not, the other side is [`routed`].

mod held;
mod kind;
mod pairs;
mod routed;

pub(crate) use held::{HeldSide, Order};
pub use kind::JoinKind;
pub(crate) use routed::{JoinedRows, Router};
