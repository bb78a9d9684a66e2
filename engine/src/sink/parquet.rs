//! Saving a table as Parquet.

use std::path::Path;
use std::sync::Arc;

use brimful_formats::parquet::{ParquetSchema, ParquetWriter, Shelf, Survey};
use brimful_formats::{Columns, Row};
use brimful_memory::{Error, Result};
use brimful_storage::{Run, RunWriter, Spiller, StorageLevel};
use parking_lot::Mutex;

use super::ordered::{Destination, OrderedWriter};
use crate::dataset::Dataset;

/// A row group's finished pages, in a run.
#[derive(Default)]
struct Pages(Mutex<State>);

#[derive(Default)]
struct State {
    /// That of the task whose turn it is.
    spiller: Option<Spiller>,
    run: Option<Arc<Run>>,
    /// For each ticket, the position of its first block and its length.
    places: Vec<(u64, usize)>,
    taken: usize,
}

impl Pages {
    fn with_spiller<T>(&self, spiller: &Spiller, work: impl FnOnce() -> T) -> T {
        self.0.lock().spiller = Some(spiller.clone());
        let result = work();
        self.0.lock().spiller = None;
        result
    }
}

impl Shelf for Pages {
    fn put(&self, bytes: &[u8]) -> Result<u64> {
        let State { spiller, run, places, .. } = &mut *self.0.lock();
        let spiller = spiller.as_ref().expect("the writer runs with a spiller");
        let mut writer = match run {
            Some(run) => RunWriter::new(run.clone(), spiller.memory()),
            None => spiller.short_lived_writer(),
        };
        places.push((writer.run().end(), bytes.len()));
        writer.write(bytes)?;
        *run = Some(writer.finish()?);
        Ok(places.len() as u64 - 1)
    }

    fn take(&self, ticket: u64) -> Result<Vec<u8>> {
        let state = &mut *self.0.lock();
        let (position, len) = state.places[ticket as usize];
        let spiller = state.spiller.as_ref().expect("the writer runs with a spiller");
        let run = state.run.clone().expect("a ticket's run is kept until all are taken");
        let mut bytes = vec![0; len];
        spiller.reader(run, position).read_exact(&mut bytes)?;
        state.taken += 1;
        if state.taken == state.places.len() {
            *state = State { spiller: state.spiller.take(), ..State::default() };
        }
        Ok(bytes)
    }
}

struct File<'a> {
    writer: ParquetWriter<'a>,
    pages: Arc<Pages>,
}

impl Destination for File<'_> {
    fn write(&mut self, chunk: &[u8], spiller: &Spiller) -> Result<()> {
        // Decoding, encoding and compressing each make a copy.
        let is_large = chunk.len() > spiller.memory().task().sizing().ordinary_record;
        let _copies = spiller.memory().charge(if is_large { 4 * chunk.len() } else { 0 })?;
        self.pages.with_spiller(spiller, || self.writer.write(chunk))
    }
}

impl Dataset<Row, ()> {
    pub fn save_parquet(&self, columns: &Columns, path: &Path) -> Result<()> {
        if columns.is_empty() {
            return Err(Error::data("a Parquet file needs a column, and the table has none"));
        }
        let mut survey = Survey::new(columns);
        let mut rows = self.clone();
        if survey.is_needed() {
            let what = "Parquet output of computed or JSON columns, whose types take a pass over all rows,";
            self.ctx.deployment.require_all_data(what)?;
            rows = rows.persist(StorageLevel::MemoryAndDisk);
            let look = |survey: &mut Survey, row: &Row, (): &()| {
                survey.add(row);
                Ok(())
            };
            survey = rows.fold("aggregate", |_| survey.clone(), look, Survey::merge)?.unwrap_or(survey);
        }
        let schema = ParquetSchema::new(columns, &survey);
        rows.run_save(path, "parquet", |job, output, pipeline, share| {
            let _heap = job.runtime().retain(ParquetWriter::need(&schema, job.sizing()))?;
            let pages = Arc::new(Pages::default());
            let mut file = File { writer: ParquetWriter::new(output, &schema, pages.clone(), job.sizing())?, pages };
            let stage = OrderedWriter::stage(job, "save", &pipeline.properties).only(share);
            let render = |row: &_, (): &(), out: &mut _| schema.render(row, out);
            OrderedWriter::run(&stage, &pipeline, &mut file, u64::MAX, |_| render)?;
            file.pages.with_spiller(&job.runtime().spiller()?, || file.writer.finish())
        })
    }
}
