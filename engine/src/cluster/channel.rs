//! The two pipes to the launcher. Standard output stays the program's own.
//!
//! Each item is a kind, a little-endian `u32` length, and that many bytes. In come an [`Order`], blocks and an end;
//! out go blocks and a [`Message`].

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::path::PathBuf;

use brimful_formats::file_error;
use brimful_memory::{Error, Result};
use serde::{Deserialize, Serialize};

/// It holds the numbers of two descriptors, to read and to write.
const VARIABLE: &str = "BRIMFUL_CLUSTER";
const JSON: u8 = b'J';
const BLOCK: u8 = b'B';

/// What all processes of a job must agree on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct StageGraph {
    pub fingerprint: String,
    pub budget: u64,
    pub input_bytes: u64,
    /// In an order in which they can run. Each but the last writes the shuffle of its number.
    pub stages: Vec<PlannedStage>,
    pub output: PathBuf,
    pub extension: String,
    /// What took a pass over the input, done once for all.
    pub settled: BTreeMap<String, serde_json::Value>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PlannedStage {
    pub name: String,
    /// The shuffles that it reads.
    pub inputs: Vec<usize>,
    pub routing: Routing,
}

/// How a shuffle's keys are shared among tasks.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Routing {
    /// All to the first.
    Single,
    /// By equal ranges of buckets.
    Hash,
    /// By bounds from a sample.
    Range,
}

/// One task of a plan. Without one, the process is to make the plan.
#[derive(Deserialize)]
pub(super) struct Order {
    pub plan: StageGraph,
    pub stage: usize,
    pub task: u32,
    pub tasks: u32,
    pub slots: usize,
    /// For each input, the keys that are this task's: from the first up to the second, if there is one.
    pub ranges: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// Where the last stage writes.
    pub part: PathBuf,
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Message {
    Planned(StageGraph),
    Done { peak_rss: u64 },
    Failed { message: String, retry: bool, is_wrong_call: bool },
}

pub(super) struct Channel {
    input: File,
    output: File,
}

fn broken(error: impl Into<io::Error>) -> Error {
    file_error("talk to", "the launcher", io::Error::other(error.into()))
}

impl Channel {
    pub fn is_offered() -> bool {
        std::env::var_os(VARIABLE).is_some()
    }

    pub fn open() -> Result<Option<(Self, Option<Order>)>> {
        let Ok(descriptors) = std::env::var(VARIABLE) else { return Ok(None) };
        let (input, output) = descriptors.split_once(',').ok_or_else(|| broken(io::ErrorKind::InvalidInput))?;
        let input = File::open(format!("/dev/fd/{input}")).map_err(broken)?;
        let channel =
            Self { input, output: File::options().write(true).open(format!("/dev/fd/{output}")).map_err(broken)? };
        channel.end_with_launcher()?;
        let len = channel.next_len()?;
        let order = serde_json::from_reader(io::BufReader::new((&channel.input).take(len as u64))).map_err(broken)?;
        Ok(Some((channel, order)))
    }

    /// The launcher keeps its end of the input open for as long as it wants this process.
    fn end_with_launcher(&self) -> Result<()> {
        use rustix::event::{PollFd, PollFlags, poll};
        let input = self.input.try_clone().map_err(broken)?;
        let watch = move || {
            // With no event asked for, it returns only on a hang-up.
            _ = rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&input, PollFlags::empty())], None));
            std::process::exit(1);
        };
        std::thread::Builder::new().spawn(watch).map(drop).map_err(broken)
    }

    /// The length of the next item, which is 0 at the end.
    pub fn next_len(&self) -> Result<usize> {
        let mut header = [0; 5];
        self.read(&mut header)?;
        Ok(u32::from_le_bytes([header[1], header[2], header[3], header[4]]) as usize)
    }

    pub fn read(&self, buffer: &mut [u8]) -> Result<()> {
        (&self.input).read_exact(buffer).map_err(broken)
    }

    fn write(&self, kind: u8, parts: &[&[u8]]) -> Result<()> {
        let [a, b, c, d] = (parts.iter().map(|part| part.len()).sum::<usize>() as u32).to_le_bytes();
        for part in [&[kind, a, b, c, d][..]].iter().chain(parts) {
            (&self.output).write_all(part).map_err(broken)?;
        }
        Ok(())
    }

    pub fn send_block(&self, parts: &[&[u8]]) -> Result<()> {
        self.write(BLOCK, parts)
    }

    pub fn send(&self, message: &Message) -> Result<()> {
        self.write(JSON, &[&serde_json::to_vec(message).map_err(broken)?])
    }
}
