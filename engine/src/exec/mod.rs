//! How a dataset runs. A [`Job`] prepares it into a [`Feed`], running a [`Stage`] for each shuffle on the way. A
//! stage's [`Task`]s take partitions from the feed, on the context's [`Slots`].

mod bundle;
mod dataset;
mod deep;
mod exchange;
mod feed;
mod job;
mod retry;
mod shuffled;
mod slots;
mod stage;
mod step;
mod task;

pub(crate) use bundle::longest_bundle;
pub(crate) use dataset::Dataset;
pub(crate) use exchange::{Exchange, Frames, Side};
pub use feed::Position;
pub(crate) use feed::{Feed, Part, Segment, Shape, Sink, Split};
pub use job::Canceller;
pub(crate) use job::{Job, Reads};
pub(crate) use retry::Retries;
pub(crate) use shuffled::Shuffled;
pub(crate) use slots::Slots;
pub(crate) use stage::Stage;
pub(crate) use step::{Step, StepKind};
pub(crate) use task::{Task, check_outside};
