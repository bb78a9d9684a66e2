//! An operator of one's own that reverses a partition of any size: `cargo run --release --example custom_consumer`.
//!
//! It fills pages while they are granted and writes them out when they are not. It spills for the sorter that it
//! feeds, too.

use std::sync::Arc;

use brimful::memory::{Page, Reservation, Run, RunWriter, Spill, Spiller};
use brimful::{Consumer, Context, Result};

const NUMBER: usize = size_of::<u64>();

/// A stack of numbers, whose lower part may be in runs.
struct Stack {
    /// With the bytes of each that are filled.
    pages: Vec<(Page, usize)>,
    /// The run and the position of each page that was written out.
    written: Vec<(Arc<Run>, u64)>,
    memory: Reservation,
    spiller: Spiller,
}

impl Stack {
    fn page_size(&self) -> usize {
        self.memory.task().sizing().page
    }

    /// A refusal means: spill yourself. The first page is never refused, since it is the consumer's minimum.
    fn add_page(&mut self) -> Result<&mut (Page, usize)> {
        loop {
            match self.memory.try_page(self.page_size())? {
                Some(page) => return Ok(self.pages.push_mut((page, 0))),
                None => self.spill()?,
            }
        }
    }
}

impl Spill for Stack {
    fn spill(&mut self) -> Result<()> {
        let mut writer = self.spiller.writer();
        // A page gives its memory back as it is dropped.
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
        self.pages.pop_if(|(_, filled)| *filled == 0);
        if self.pages.is_empty() {
            let Some((run, position)) = self.written.pop() else { return Ok(None) };
            let mut reader = self.spiller.reader(run, position);
            let (page, filled) = self.add_page()?;
            let block = reader.next_block()?.unwrap_or_default();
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
    let minimum = ctx.sizing().page;
    let reversed = ctx.range_in(0..5_000_000, 1).consume("stack", minimum, |memory, spiller| Stack {
        pages: Vec::new(),
        written: Vec::new(),
        memory,
        spiller,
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
