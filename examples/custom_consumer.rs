//! An operator of one's own that reverses a partition of any size: `cargo run --release --example custom_consumer`.
//!
//! It fills pages while they are granted and writes them out when they are not. It spills for the sorter that it
//! feeds, too.

use std::sync::Arc;

use brimful::memory::{Disk, Page, Reservation, Run, RunReader, RunWriter, Spill};
use brimful::{Consumer, Context, Result};

const NUMBER: usize = size_of::<u64>();

/// A stack of numbers, whose lower part may be in runs.
struct Stack {
    /// With the bytes of each that are filled.
    pages: Vec<(Page, usize)>,
    /// The run and the position of each page that was written out.
    written: Vec<(Arc<Run>, u64)>,
    disk: Arc<Disk>,
    /// Declared last, so that the pages are freed before it is given back.
    memory: Reservation,
}

impl Stack {
    /// A page in use, and two for writing or reading a run: a spill must not ask for memory.
    const LEAST_PAGES: usize = 3;

    fn page_size(&self) -> usize {
        self.memory.task().sizing().page
    }

    /// Reserve first, then allocate. A refusal means: spill yourself.
    fn add_page(&mut self) -> Result<&mut (Page, usize)> {
        let size = self.page_size();
        while !self.memory.try_grow((size * if self.memory.bytes() == 0 { Self::LEAST_PAGES } else { 1 }) as u64)? {
            self.spill()?;
        }
        Ok(self.pages.push_mut((self.memory.task().page(size)?, 0)))
    }
}

impl Spill for Stack {
    fn spill(&mut self) -> Result<()> {
        let mut writer = RunWriter::new(&self.disk);
        for (page, filled) in self.pages.drain(..).filter(|&(_, filled)| filled > 0) {
            self.written.push((writer.run().clone(), writer.run().end()));
            writer.append(filled)?.copy_from_slice(&page[..filled]);
            writer.end_block();
        }
        self.memory.spilled();
        Ok(())
    }
}

impl Consumer<u64> for Stack {
    type Output = u64;

    fn push(&mut self, number: &u64) -> Result<()> {
        let capacity = RunWriter::capacity(self.page_size());
        let (page, filled) = match self.pages.last_mut() {
            Some(last) if last.1 + NUMBER <= capacity => last,
            _ => self.add_page()?,
        };
        page[*filled..*filled + NUMBER].copy_from_slice(&number.to_le_bytes());
        *filled += NUMBER;
        Ok(())
    }

    fn pull(&mut self) -> Result<Option<u64>> {
        if self.pages.pop_if(|(_, filled)| *filled == 0).is_some() {
            self.memory.shrink(self.page_size() as u64);
        }
        if self.pages.is_empty() {
            let Some((run, position)) = self.written.pop() else { return Ok(None) };
            let (page, filled) = self.add_page()?;
            let block = RunReader::at(run, position).next_block()?.unwrap_or_default();
            page[..block.len()].copy_from_slice(&block);
            *filled = block.len();
        }
        Ok(self.pages.last_mut().and_then(|(page, filled)| {
            *filled -= NUMBER;
            page[*filled..].first_chunk().copied().map(u64::from_le_bytes)
        }))
    }
}

fn main() -> Result<()> {
    let ctx = Context::builder().memory("32m").slots(1).build()?;
    let minimum = Stack::LEAST_PAGES * ctx.sizing().page;
    let reversed = ctx.range_in(0..5_000_000, 1).consume("stack", minimum, |memory, disk| Stack {
        pages: Vec::new(),
        written: Vec::new(),
        disk: disk.clone(),
        memory,
    });

    // The sort is stable, so the even numbers come first, still reversed.
    let first = reversed.sort_by(|number| number % 2).take(3)?;
    assert_eq!(first, [4_999_998, 4_999_996, 4_999_994]);
    print!("{first:?}\n{}", ctx.metrics());
    Ok(())
}

#[test]
fn reverses_more_than_the_budget() {
    main().unwrap();
}
