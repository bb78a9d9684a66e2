//! A shuffle's way through Spark: out of one process as sorted blocks, and into others through their sorters.
//!
//! A block leaves with its first and last key, by which the launcher sends it to every task whose range it touches. It
//! arrives with the place of its shuffle among the task's inputs, and the task keeps the keys that are its own.

use std::sync::Arc;

use brimful_memory::{Need, Result};
use brimful_operators::{KeyRange, Runs, Shuffle, Sorter, frame};
use brimful_storage::{SpillError, block};

use super::channel::{Channel, Order};
use crate::exec::{Properties, Scheduler, append_frame};

/// Bounds are taken from keys that are cut to this, so the rest of a key cannot change where it goes.
const LONGEST_BOUND: usize = 255;
const LARGEST_BLOCK: usize = 256 << 10;

/// Sends frames, of which the last starts at `last`.
fn send(channel: &Channel, frames: &[u8], last: usize) -> Result<()> {
    let [first, last] = [0, last].map(|at| {
        let (key, _) = frame::take(&mut &frames[at..]).unwrap_or_default();
        &key[..key.len().min(LONGEST_BOUND)]
    });
    channel.send_block(&[&[first.len() as u8, last.len() as u8], first, last, &block::header(frames), frames])
}

/// Sends all of `runs`, in blocks of which each of `tasks` gets several.
pub(super) fn export(scheduler: &Scheduler, channel: &Channel, runs: &Runs, tasks: u32) -> Result<()> {
    let size = (runs.bytes() as usize / 8 / tasks as usize).clamp(1 << 10, LARGEST_BLOCK);
    let buffer = Need::new("outgoing block", 2 * LARGEST_BLOCK);
    scheduler.stage("export", &Properties::chosen("spark", 1, &[runs.need()]), &[buffer]).run(&|task| {
        let _buffer = task.memory.charge(buffer)?;
        task.each_partition(|_| {
            let mut frames = Vec::new();
            let mut last = 0;
            runs.open(&task.memory, &KeyRange::default())?.try_for_each(|key, value| {
                last = frames.len();
                append_frame(&mut frames, key, value);
                if frames.len() >= size {
                    send(channel, &frames, last)?;
                    frames.clear();
                }
                Ok(())
            })?;
            if !frames.is_empty() {
                send(channel, &frames, last)?;
            }
            Ok(true)
        })
    })
}

/// The place of a block's shuffle among the task's inputs, and its frames.
fn unpack(item: &[u8]) -> Result<(usize, &[u8])> {
    match item.split_first_chunk() {
        Some((input, block)) if block::is_intact(block) => {
            Ok((u16::from_le_bytes(*input).into(), &block[block::HEADER..]))
        }
        _ => Err(SpillError::Damaged { folder: "Spark's shuffle".into() }.into()),
    }
}

/// Takes in the blocks of the task's inputs, in any order.
pub(super) fn import(scheduler: &Scheduler, channel: &Channel, order: &Order) -> Result<Vec<Arc<Shuffle>>> {
    let runtime = &scheduler.runtime;
    let shuffles = Vec::from_iter(order.ranges.iter().map(|_| Shuffle::new(&runtime.disk, None)));
    let buffer = Need::new("incoming block", (LARGEST_BLOCK + runtime.sizing().ordinary_record).next_power_of_two());
    let sorters = Sorter::needs(runtime.sizing()).repeat(shuffles.len());
    scheduler.stage("import", &Properties::chosen("spark", 1, &[buffer]), &sorters).run(&|task| {
        let memory = task.memory.reserve(buffer)?;
        let sorters = shuffles.iter().map(|shuffle| Sorter::new(&task.memory, shuffle)).collect::<Result<Vec<_>>>()?;
        task.each_partition(|_| {
            while let len @ 1.. = channel.next_len()? {
                let mut page = memory.page(len.max(buffer.bytes))?;
                channel.read(&mut page[..len])?;
                let (input, mut frames) = unpack(&page[..len])?;
                let (start, end) = &order.ranges[input];
                while let Some((key, value)) = frame::take(&mut frames) {
                    if key >= &start[..] && end.as_ref().is_none_or(|end| key < &end[..]) {
                        sorters[input].borrow_mut().insert(key, value)?;
                    }
                }
            }
            Ok(true)
        })?;
        sorters.iter().try_for_each(|sorter| sorter.borrow_mut().finish())
    })?;
    Ok(shuffles)
}
