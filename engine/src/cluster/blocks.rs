//! A shuffle's way through Spark: out of one process as sorted blocks, and into others through their sorters.
//!
//! A block leaves with its first and last key, by which the launcher sends it to every task whose range it touches. It
//! arrives with the place of its shuffle among the task's inputs, and the task keeps the keys that are its own.

use std::sync::Arc;

use brimful_memory::{ErrorKind, PagePool, Result};
use brimful_operators::{KeyRange, Runs, Shuffle, Sorter, frame};
use brimful_storage::block;

use super::channel::{Channel, Order};
use crate::exec::{Job, Shape, Split, Stage};
use crate::ops::append_frame;

/// Bounds are taken from keys that are cut to this, so the rest of a key cannot change where it goes.
const LONGEST_BOUND: usize = 255;
const LARGEST_BLOCK: usize = 256 << 10;

fn one_task(job: &Job, name: &str, memory: usize) -> Stage {
    Stage::new(job, name, &Shape::new("spark", Some(1), Split::Chosen, memory), 0)
}

/// Sends all of `runs`, in blocks of which each of `tasks` gets several.
pub(super) fn export(job: &Job, channel: &Channel, runs: &Runs, tasks: u32) -> Result<()> {
    let size = (runs.bytes() as usize / 8 / tasks as usize).clamp(1 << 10, LARGEST_BLOCK);
    one_task(job, "export", runs.reader_memory()).with_heap(2 * LARGEST_BLOCK + runs.largest_frame()).run(&|task| {
        let (mut frames, mut last) = (Vec::new(), 0);
        let send = |frames: &mut Vec<u8>, last: usize| {
            let key = |at: usize| {
                frame::take(&mut &frames[at..]).map_or(&[][..], |(key, _)| &key[..key.len().min(LONGEST_BOUND)])
            };
            let (first, last) = (key(0), key(last));
            channel.send_block(&[
                &[first.len() as u8, last.len() as u8],
                first,
                last,
                &block::header(frames),
                frames,
            ])?;
            frames.clear();
            Ok(())
        };
        task.each_part(|_| {
            runs.open(&task.memory, &KeyRange::default())?.try_for_each(|key, value| {
                last = frames.len();
                append_frame(&mut frames, key, value);
                if frames.len() >= size { send(&mut frames, last) } else { Ok(()) }
            })?;
            if frames.is_empty() { Ok(true) } else { send(&mut frames, last).map(|()| true) }
        })
    })
}

/// Takes in the blocks of the task's inputs, in any order.
pub(super) fn import(job: &Job, channel: &Channel, order: &Order) -> Result<Vec<Arc<Shuffle>>> {
    let shuffles = Vec::from_iter(order.ranges.iter().map(|_| Shuffle::new(&job.ctx.0.disk, None)));
    let (sizing, buffer) = (job.ctx.sizing(), (LARGEST_BLOCK + job.ctx.sizing().ordinary_record).next_power_of_two());
    one_task(job, "import", buffer + shuffles.len() * Sorter::minimum(sizing)).run(&|task| {
        let _buffer = task.memory.set_aside("input", buffer)?;
        let sorters = shuffles.iter().map(|shuffle| Sorter::new(&task.memory, shuffle)).collect::<Result<Vec<_>>>()?;
        task.each_part(|_| {
            while let len @ 1.. = channel.next_len()? {
                if len > buffer {
                    task.memory.allow_oversize("input", PagePool::rounded(len), 0)?;
                }
                let mut page = task.memory.page(len.max(buffer))?;
                channel.read(&mut page[..len])?;
                let damaged = || ErrorKind::Damaged { folder: "Spark's shuffle".into() };
                let (input, block) =
                    page[..len].split_first_chunk().filter(|(_, it)| block::is_intact(it)).ok_or_else(damaged)?;
                let (input, mut frames) = (usize::from(u16::from_le_bytes(*input)), &block[block::HEADER..]);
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
