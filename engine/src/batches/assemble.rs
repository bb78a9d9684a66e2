//! Stored rows back to batches.

use brimful_formats::{Batch, Packing, Place, Unpacker};
use brimful_memory::{Result, Sizing};

use super::{Batches, arrays_need};
use crate::{PairRdd, Rdd, Shared, StorageLevel};

/// Makes batches of the pairs of one partition.
pub trait Assembler {
    /// Takes a pair.
    fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    /// Is told that no pair follows.
    fn end(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether it has enough rows for a batch.
    fn is_full(&self) -> bool;

    /// The rows since the last call, of which there may be none.
    fn take_batch(&mut self) -> Result<Batch>;
}

/// The values are packed rows.
impl Assembler for Unpacker {
    #[inline(always)]
    fn push(&mut self, _: &[u8], value: &[u8]) -> Result<()> {
        Unpacker::push(self, value);
        Ok(())
    }

    #[inline(always)]
    fn is_full(&self) -> bool {
        Unpacker::is_full(self)
    }

    fn take_batch(&mut self) -> Result<Batch> {
        self.finish()
    }
}

impl Batches {
    /// The batches, of so many `arrays`, that an assembler from `start` makes of each partition of `pairs`.
    pub fn assemble<A: Assembler>(
        pairs: &PairRdd<[u8], [u8]>,
        arrays: usize,
        places: Vec<Place>,
        start: impl Fn(&Sizing) -> Result<A> + Shared,
    ) -> Self {
        let need = arrays_need(arrays);
        let batches = pairs.0.narrow_with("batch", &[need], move |input, sink| {
            let _arrays = input.task.memory.charge(need)?;
            let mut assembler = start(input.task.memory.sizing())?;
            let found = input.each(|key, value| {
                assembler.push(key, value)?;
                if assembler.is_full() { sink(&assembler.take_batch()?, &()) } else { Ok(()) }
            })?;
            assembler.end()?;
            let last = assembler.take_batch()?;
            if last.len > 0 {
                sink(&last, &())?;
            }
            Ok(found)
        });
        Self::new(Rdd(batches), arrays, places)
    }

    /// The batches of rows that are the values of `pairs`.
    pub fn unpack(pairs: &PairRdd<[u8], [u8]>, packing: &Packing) -> Self {
        let own = packing.clone();
        Self::assemble(pairs, packing.arrays(), packing.places.to_vec(), move |sizing| own.unpacker(sizing))
    }

    /// The rows as values under empty keys, which is what [`Batches::unpack`] reads.
    pub fn pack(&self, packing: &Packing) -> PairRdd<[u8], [u8]> {
        let packing = packing.clone();
        PairRdd(self.rdd().0.narrow("pack", move |batch, (), sink| {
            let mut packer = packing.packer(batch)?;
            batch.each_row(|row| sink(&[][..], packer.row(row)))
        }))
    }

    /// The same columns, which are kept in memory or on disk once they have been computed.
    pub fn persisted(&self) -> Self {
        let packing = Packing::new(&self.places);
        Self::unpack(&self.pack(&packing).persist(StorageLevel::MemoryAndDisk), &packing)
    }
}
