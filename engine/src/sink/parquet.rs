//! Saving a table as Parquet. Each task encodes whole row groups, of neighbouring partitions.

use std::path::Path;

use brimful_formats::parquet::{ParquetFooter, ParquetWriter, RowGroup, RowGroupWriter};
use brimful_formats::{Batch, Column, Output, Place};
use brimful_memory::{Charge, Error, Need, Result, Sizing};
use brimful_storage::Spiller;
use parking_lot::Mutex;

use super::folder::Part;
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
        batches.rdd().0.run_save(path, "parquet", |job, output, pipeline, share| {
            let writer = ParquetWriter::new(&columns, output.path(), job.sizing())?;
            let _compressor = job.runtime().retain(Output::need(path))?;
            let _footer = job.runtime().retain(writer.footer_need())?;
            // A lot that is large ends up as several row groups.
            let pipeline = pipeline.in_lots(share, job.sizing().slots, writer.most_groups() / 2);
            let properties = pipeline.properties.then(&RowGroups::needs(&writer, job.sizing()));
            let stage = OrderedWriter::stage(job, "save", &properties);
            let encoding = Encoding { pipeline, places: &batches.places, writer: &writer, footer: Mutex::default() };
            let mut file = File { output, header: ParquetWriter::MAGIC };
            OrderedWriter::run(&stage, &mut file, |task, lot, out| encoding.write_lot(task, lot, out))?;
            file.output.put(file.header)?;
            job.runtime().with_heap(writer.footer_need(), |_| writer.finish(encoding.footer.into_inner(), file.output))
        })
    }
}

struct Encoding<'a> {
    pipeline: Pipeline<Batch, ()>,
    places: &'a [Place],
    writer: &'a ParquetWriter,
    footer: Mutex<ParquetFooter>,
}

impl Encoding<'_> {
    fn write_lot(&self, task: &Task<'_>, lot: Partition, out: &mut TaskWriter<'_, '_>) -> Result<bool> {
        let spillers = [task.spiller()?, task.spiller()?];
        let mut groups = RowGroups::new(task, self.writer, &spillers)?;
        let mut note = |group| self.writer.note(&mut self.footer.lock(), task.partition_number(), group);
        let mut send = |bytes: &[u8]| out.send(bytes);
        let found =
            self.pipeline.drain_batches(task, lot, |batch| groups.push(batch, self.places, &mut note, &mut send))?;
        groups.flush(&mut note, &mut send).map(|()| found)
    }
}

/// One task's row groups. Each is noted for the footer, and then its bytes are sent.
pub(super) struct RowGroups<'a> {
    writer: &'a ParquetWriter,
    spillers: &'a [Spiller; 2],
    open: Option<RowGroupWriter<'a>>,
    has_large_values: bool,
    _encoder: Charge,
}

type Note<'a> = &'a mut dyn FnMut(RowGroup) -> Result<()>;
type Bytes<'a> = &'a mut dyn FnMut(&[u8]) -> Result<()>;

impl<'a> RowGroups<'a> {
    /// Its encoder and its spillers.
    pub fn needs(writer: &ParquetWriter, sizing: &Sizing) -> [Need; 3] {
        [writer.encoder_need(), Spiller::need(sizing), Spiller::need(sizing)]
    }

    fn new(task: &Task<'_>, writer: &'a ParquetWriter, spillers: &'a [Spiller; 2]) -> Result<Self> {
        let need = writer.encoder_need();
        let _encoder = task.memory.charge(need)?;
        Ok(Self { writer, spillers, open: None, has_large_values: false, _encoder })
    }

    fn push(&mut self, batch: &Batch, places: &[Place], note: Note<'_>, send: Bytes<'_>) -> Result<()> {
        let batch = batch.columns(places);
        let ordinary = self.spillers[0].memory().task().sizing().ordinary_record;
        if !self.has_large_values && batch.bytes() > 2 * ordinary {
            self.has_large_values = true;
            self.flush(note, send)?;
        }
        let group = match &mut self.open {
            Some(group) => group,
            none => none.insert(self.writer.row_group(self.spillers, self.has_large_values)?),
        };
        group.write(batch.arrays)?;
        if group.is_full() { self.flush(note, send) } else { Ok(()) }
    }

    fn flush(&mut self, note: Note<'_>, send: Bytes<'_>) -> Result<()> {
        let Some(group) = self.open.take() else { return Ok(()) };
        let (group, bytes) = group.finish()?;
        note(group)?;
        let mut reader = self.spillers[0].reader(bytes.clone(), 0);
        while let Some(block) = reader.next_block()? {
            send(&block)?;
            bytes.release_before(reader.position());
        }
        Ok(())
    }
}

/// A file that one task writes alone.
pub(super) struct ParquetPart<'a> {
    groups: RowGroups<'a>,
    footer: ParquetFooter,
}

impl<'a> ParquetPart<'a> {
    pub fn start(
        task: &Task<'_>,
        writer: &'a ParquetWriter,
        spillers: &'a [Spiller; 2],
        output: &mut Output,
    ) -> Result<Self> {
        output.put(ParquetWriter::MAGIC)?;
        Ok(Self { groups: RowGroups::new(task, writer, spillers)?, footer: ParquetFooter::default() })
    }
}

impl Part for ParquetPart<'_> {
    fn write(&mut self, batch: &Batch, places: &[Place], output: &mut Output) -> Result<()> {
        let writer = self.groups.writer;
        self.groups.push(batch, places, &mut |group| writer.note(&mut self.footer, 0, group), &mut |it| output.put(it))
    }

    fn finish(&mut self, output: &mut Output) -> Result<()> {
        let writer = self.groups.writer;
        self.groups.flush(&mut |group| writer.note(&mut self.footer, 0, group), &mut |it| output.put(it))?;
        writer.finish(std::mem::take(&mut self.footer), output)
    }
}
