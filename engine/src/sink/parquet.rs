//! Saving a table as Parquet. Each task encodes whole row groups, of neighbouring partitions.

use std::path::Path;

use brimful_formats::parquet::{ParquetFooter, ParquetWriter, RowGroupWriter};
use brimful_formats::{Batch, Column};
use brimful_memory::{Error, Result};
use brimful_storage::Spiller;
use parking_lot::Mutex;

use super::ordered::{OrderedWriter, TaskWriter};
use super::save::File;
use crate::batches::Batches;
use crate::exec::{Partition, Pipeline, Task};

impl Batches {
    pub(super) fn save_parquet(&self, columns: &[Column], path: &Path) -> Result<()> {
        if columns.is_empty() {
            return Err(Error::data("a Parquet file needs a column, and the table has none"));
        }
        let (batches, columns) = self.typed(columns, false)?;
        let arrays = Vec::from_iter(batches.places.iter().map(|place| place.array()));
        batches.rdd().0.run_save(path, "parquet", |job, output, pipeline, share| {
            let writer = ParquetWriter::new(&columns, output.path(), job.sizing())?;
            let _footer = job.runtime().retain(writer.footer_need())?;
            // A lot that is large ends up as several row groups.
            let pipeline = pipeline.in_lots(share, job.sizing().slots, writer.most_groups() / 2);
            let spiller = Spiller::need(job.sizing());
            let properties = pipeline.properties.then(&[writer.encoder_need(), spiller, spiller]);
            let stage = OrderedWriter::stage(job, "save", &properties);
            let encoding = Encoding { pipeline, arrays: &arrays, writer: &writer, footer: Mutex::default() };
            let mut file = File { output, header: ParquetWriter::MAGIC };
            OrderedWriter::run(&stage, &mut file, |task, lot, out| encoding.write_lot(task, lot, out))?;
            file.output.put(file.header)?;
            job.runtime().with_heap(writer.footer_need(), |_| writer.finish(encoding.footer.into_inner(), file.output))
        })
    }
}

struct Encoding<'a> {
    pipeline: Pipeline<Batch, ()>,
    /// The array of each column.
    arrays: &'a [usize],
    writer: &'a ParquetWriter,
    footer: Mutex<ParquetFooter>,
}

impl Encoding<'_> {
    fn write_lot(&self, task: &Task<'_>, lot: Partition, out: &mut TaskWriter<'_, '_>) -> Result<bool> {
        let need = self.writer.encoder_need();
        let _encoder = task.memory.reserve(need)?.charge(need.bytes)?;
        let spillers = [task.spiller()?, task.spiller()?];
        let mut send = |group: RowGroupWriter<'_>| {
            let (group, bytes) = group.finish()?;
            self.writer.note(&mut self.footer.lock(), task.partition_number(), group)?;
            let mut reader = spillers[0].reader(bytes.clone(), 0);
            while let Some(block) = reader.next_block()? {
                out.send(&block)?;
                bytes.release_before(reader.position());
            }
            Ok(())
        };
        let mut open = None;
        let mut has_large_values = false;
        let found = self.pipeline.drain_batches(task, lot, |batch| {
            let batch = Batch::new(batch.len, self.arrays.iter().map(|&array| batch.arrays[array].clone()).collect());
            if !has_large_values && batch.bytes() > 2 * task.memory.sizing().ordinary_record {
                has_large_values = true;
                open.take().map_or(Ok(()), &mut send)?;
            }
            let mut group = open.take().map_or_else(|| self.writer.row_group(&spillers, has_large_values), Ok)?;
            group.write(batch.arrays)?;
            if group.is_full() {
                return send(group);
            }
            open = Some(group);
            Ok(())
        })?;
        open.map_or(Ok(()), send).map(|()| found)
    }
}
