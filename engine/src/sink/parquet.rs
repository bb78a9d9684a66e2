//! Saving a table as Parquet.

use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use brimful_formats::parquet::{ParquetSchema, ParquetWriter, Shelf, Survey};
use brimful_memory::{Error, Result, TaskMemory};
use brimful_storage::{Disk, RunReader, RunWriter, StorageLevel};
use parking_lot::Mutex;

use super::Table;
use super::outbox::{Destination, Outbox};
use crate::exec::Task;

/// A row group's finished pages, in a run.
struct Pages {
    disk: Arc<Disk>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    writer: Option<RunWriter>,
    /// For each ticket: the position of the block that its bytes start in, their offset there, and their length.
    places: Vec<(u64, u32, u32)>,
    taken: usize,
}

impl Shelf for Pages {
    fn put(&self, bytes: &[u8]) -> Result<u64> {
        let State { writer, places, .. } = &mut *self.state.lock();
        let writer = writer.get_or_insert_with(|| RunWriter::short_lived(&self.disk));
        places.push((writer.run().end(), writer.block().len() as u32, bytes.len() as u32));
        writer.write(bytes).map(|()| places.len() as u64 - 1)
    }

    fn take(&self, ticket: u64) -> Result<Vec<u8>> {
        let state = &mut *self.state.lock();
        let (position, offset, len) = state.places[ticket as usize];
        let writer = state.writer.as_mut().expect("a ticket's run is kept until all are taken");
        writer.end_block();
        let (mut reader, mut bytes) = (RunReader::at(writer.run().clone(), position), vec![0; len as usize]);
        let read = io::copy(&mut (&mut reader).take(offset.into()), &mut io::sink())
            .and_then(|_| reader.read_exact(&mut bytes));
        read.map_err(|error| error.downcast().unwrap_or_else(Error::user))?;
        state.taken += 1;
        if state.taken == state.places.len() {
            *state = State::default();
        }
        Ok(bytes)
    }
}

struct File<'a> {
    writer: ParquetWriter<'a>,
    pages: Arc<Pages>,
}

impl Destination for File<'_> {
    fn write(&mut self, task: &Task<'_>, chunk: &[u8]) -> Result<()> {
        // Decoding, encoding and compressing each make a copy.
        if chunk.len() > task.memory.sizing().ordinary_record {
            task.memory.allow_oversize("parquet", 0, 4 * chunk.len())?;
        }
        self.writer.write(chunk)
    }

    fn pause(&mut self) -> Result<()> {
        self.pages.state.lock().writer.as_mut().map_or(Ok(()), RunWriter::end_short_block)
    }
}

pub(super) fn save(table: &Table, path: &Path) -> Result<()> {
    if table.columns.is_empty() {
        return Err(Error::data("a Parquet file needs a column, and the table has none"));
    }
    let (mut survey, mut rows) = (Survey::new(&table.columns), table.rows.clone());
    if survey.is_needed() {
        rows.context()
            .check_local("Parquet output of computed or JSON columns, whose types take a pass over all rows,")?;
        rows = rows.persist(StorageLevel::MemoryAndDisk);
        survey = rows.aggregate(survey, Survey::with, Survey::merge)?;
    }
    let schema = ParquetSchema::new(&table.columns, &survey);
    rows.0.run_save(path, "parquet", |job, output, feed, share| {
        let ctx = &job.ctx;
        let heap = ParquetWriter::memory(&schema, ctx.layout()) + output.memory();
        let pages = Arc::new(Pages { disk: ctx.0.disk.clone(), state: Mutex::default() });
        let mut file = File { writer: ParquetWriter::new(output, &schema, pages.clone(), ctx.layout())?, pages };
        let stage = Outbox::stage(job, "save", &feed.shape).with_heap(heap).only(share);
        Outbox::run(&stage, &feed, &mut file, u64::MAX, || |row: &_, (): &(), out: &mut _| schema.render(row, out))?;

        let task =
            TaskMemory::admit(&ctx.0.manager, (heap + Outbox::memory(ctx.sizing())) as u64, job.cancel.flag.clone())?;
        let _heap = task.set_aside_heap("parquet", heap)?;
        file.writer.finish()
    })
}
