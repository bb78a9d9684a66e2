//! How work runs. A [`Job`] prepares a dataset into a [`Pipeline`], and runs a [`Stage`] for each shuffle on the way.
//! A stage's [`Task`]s take partitions from its queue, on the slots of the [`Runtime`]. The [`Deployment`] says which
//! of those partitions are this process's.

mod bundle;
mod cancel;
mod deployment;
mod exchange;
mod job;
mod lots;
mod packing;
mod partition;
mod pipeline;
mod properties;
mod queue;
mod retry;
mod runtime;
mod shuffled;
mod slots;
mod stack;
mod stage;
mod stash;
mod step;
mod task;

pub(crate) use bundle::longest_bundle;
pub use cancel::Canceller;
pub(crate) use deployment::{Deployment, Local, ShuffleStage};
pub(crate) use exchange::{Exchange, Frames, ShuffleOutput, merge_until_few};
pub(crate) use job::{Job, Reads};
pub(crate) use packing::{Encoder, append_frame, for_each_frame, unpack};
pub use partition::Position;
pub(crate) use partition::{MOST_PARTITIONS, Partition, Segment, Share, Split, check_partitions};
pub(crate) use pipeline::{Enough, Pipeline, Sink};
pub(crate) use properties::Properties;
pub(crate) use retry::Retries;
pub(crate) use runtime::Runtime;
pub(crate) use shuffled::Shuffled;
pub(crate) use slots::Slots;
pub(crate) use stack::{StackSafe, with_stack};
pub(crate) use stage::{Scheduler, Stage};
pub(crate) use stash::{Stash, StashWriter};
pub(crate) use step::{Step, StepKind};
pub(crate) use task::{Task, check_outside};
