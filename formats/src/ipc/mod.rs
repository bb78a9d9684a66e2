//! Arrow IPC to batches and back.
//!
//! A stream is a schema and then messages, each a header and a body. The file form is a stream between a magic word and
//! a footer, which says where the messages are.

mod read;
mod write;

pub use read::{IpcFile, Lot};
pub use write::{IpcEncoder, IpcFooter, IpcWriter};

const FILE_START: &[u8] = crate::format::ARROW_MAGIC;
const FILE_END: &[u8] = b"ARROW1";
/// What stands before the length of a message's header.
const CONTINUATION: [u8; 4] = [0xFF; 4];
/// The bytes of those two.
const PREFIX: usize = 8;
