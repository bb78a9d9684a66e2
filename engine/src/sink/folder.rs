//! Saving a table as `key=value` folders.
//!
//! The rows are sorted by their keys, so a task has one file open at a time however many folders there are.

use std::path::Path;

use brimful_formats::ipc::IpcWriter;
#[cfg(feature = "parquet")]
use brimful_formats::parquet::ParquetWriter;
use brimful_formats::{Batch, Cells, Column, FolderDraft, Format, Output, Packing, Place, RowWriter, Unpacker};
use brimful_formats::{WriteOptions, put_value, take_value};
use brimful_memory::{Error, Need, Result, Sizing};
use brimful_operators::Key;
use brimful_storage::Spiller;

use super::arrow::ArrowPart;
#[cfg(feature = "parquet")]
use super::parquet::{ParquetPart, RowGroups};
use crate::batches::{Batches, RowSorter, arrays_need};
use crate::exec::{Reads, Task, check_outside};

/// The encoder of a file that one task writes alone.
pub(super) trait Part {
    fn write(&mut self, batch: &Batch, places: &[Place], output: &mut Output) -> Result<()>;

    fn finish(&mut self, output: &mut Output) -> Result<()>;
}

/// What all files have in common.
enum Writer {
    Text(Box<RowWriter>),
    Arrow(IpcWriter),
    #[cfg(feature = "parquet")]
    Parquet(Box<ParquetWriter>),
}

impl Part for &RowWriter {
    fn write(&mut self, batch: &Batch, places: &[Place], output: &mut Output) -> Result<()> {
        const BUFFER: usize = 64 << 10;
        let mut rows = self.batch(batch, places)?;
        let mut text = Vec::new();
        for row in 0..batch.len {
            rows.write(row, &mut text)?;
            if text.len() > BUFFER || row + 1 == batch.len {
                output.put(&text)?;
                text.clear();
            }
        }
        Ok(())
    }

    fn finish(&mut self, _: &mut Output) -> Result<()> {
        Ok(())
    }
}

impl Writer {
    fn new(columns: &[Column], path: &Path, options: WriteOptions, sizing: &Sizing) -> Result<Self> {
        Ok(match options.format {
            #[cfg(feature = "parquet")]
            Format::Parquet => Self::Parquet(ParquetWriter::new(columns, path, sizing)?.into()),
            #[cfg(not(feature = "parquet"))]
            Format::Parquet => return Err(crate::error::no_parquet()),
            Format::Arrow => Self::Arrow(IpcWriter::new(columns, path, sizing)),
            _ => Self::Text(RowWriter::new(columns, options).into()),
        })
    }

    /// What a task reserves for a part, with the two spillers that it is lent.
    fn needs(&self, sizing: &Sizing) -> Vec<Need> {
        let spiller = Spiller::need(sizing);
        match self {
            Self::Text(_) => vec![spiller; 2],
            Self::Arrow(writer) => vec![writer.encoder_need(), spiller, spiller],
            #[cfg(feature = "parquet")]
            Self::Parquet(writer) => RowGroups::needs(writer, sizing).into(),
        }
    }

    /// The most for the footer of a part.
    fn footer_bytes(&self) -> usize {
        match self {
            Self::Text(_) => 0,
            Self::Arrow(writer) => writer.footer_need().bytes,
            #[cfg(feature = "parquet")]
            Self::Parquet(writer) => writer.footer_need().bytes,
        }
    }

    #[cfg_attr(not(feature = "parquet"), expect(unused_variables, reason = "only Parquet spills its pages"))]
    fn start<'a>(
        &'a self,
        task: &Task<'_>,
        spillers: &'a [Spiller; 2],
        output: &mut Output,
    ) -> Result<Box<dyn Part + 'a>> {
        Ok(match self {
            Self::Text(writer) => {
                output.put(&writer.header()?)?;
                Box::new(&**writer)
            }
            Self::Arrow(writer) => Box::new(ArrowPart::start(task, writer, output)?),
            #[cfg(feature = "parquet")]
            Self::Parquet(writer) => Box::new(ParquetPart::start(task, writer, spillers, output)?),
        })
    }
}

/// The file in hand.
struct OpenPart<'a> {
    /// The packed values of its folders.
    values: Vec<u8>,
    part: Box<dyn Part + 'a>,
    output: Output,
}

impl OpenPart<'_> {
    fn write(&mut self, rows: &mut Unpacker, places: &[Place]) -> Result<()> {
        let batch = rows.finish()?;
        if batch.len > 0 { self.part.write(&batch, places, &mut self.output) } else { Ok(()) }
    }

    fn finish(mut self, rows: &mut Unpacker, places: &[Place]) -> Result<()> {
        self.write(rows, places)?;
        self.part.finish(&mut self.output)?;
        self.output.finish()
    }
}

impl Batches {
    /// Writes a folder at `path`, which appears whole or not at all, with a `key=value` folder for each value of the
    /// `keys`. Each of those is a name and a place. The files have the `columns`, which for a typed format all have types.
    pub fn save_partitioned(
        &self,
        columns: &[Column],
        keys: &[(String, Place)],
        path: &Path,
        options: WriteOptions,
    ) -> Result<()> {
        check_outside()?;
        let ctx = self.context();
        ctx.deployment.require_all_data("an output in key=value folders")?;
        let mut batches = self.clone();
        let spelled = Vec::from_iter(keys.iter().map(|(_, place)| batches.spelled(place)));
        let packing = Packing::new(&self.places);
        let rows = packing.clone();
        let sorted = batches.sort(None, move |batch, RowSorter { first, sorter }| {
            let cells = Vec::from_iter(spelled.iter().map(|place| Cells::of(batch, place)));
            let mut packer = rows.packer(batch)?;
            let mut key = Vec::new();
            batch.each_row(|row| {
                key.clear();
                cells.iter().for_each(|cells| put_value(Some(cells.get(row).text), &mut key));
                first.plus(row).write_key(&mut key, true);
                sorter.insert(&key, packer.row(row))
            })
        });

        let writer = Writer::new(columns, path, options, ctx.sizing())?;
        let extension = format!("{}{}", options.format.extension(), Output::compression_suffix(path));
        let heap = Output::need(path).bytes + arrays_need(packing.arrays()).bytes + writer.footer_bytes();
        let heap = Need::new("a folder's file", heap);
        sorted.0.run(|job| {
            let draft = FolderDraft::create(path)?;
            let pipeline = sorted.0.prepare(job, Reads::Once)?;
            let share = pipeline.properties.all_partitions();
            let pipeline = pipeline.in_lots(share, job.sizing().slots, u32::MAX as usize);
            let needs = [&writer.needs(job.sizing())[..], &[heap]].concat();
            job.scheduler.stage("save", &pipeline.properties, &needs).run(&|task| {
                let _heap = task.memory.charge(heap)?;
                let spillers = [task.spiller()?, task.spiller()?];
                let mut rows = packing.unpacker(job.sizing())?;
                task.each_partition(|lot| {
                    let start = |key: &[u8]| {
                        let mut rest = key;
                        let values = keys.iter().map(|_| str::from_utf8(take_value(&mut rest).unwrap_or_default()));
                        let values =
                            values.collect::<Result<Vec<_>, _>>().map_err(|error| Error::data(error.to_string()))?;
                        let folder = draft.partition(keys.iter().map(|(name, _)| &**name).zip(values))?;
                        let mut output = Output::create(&folder.join(format!("part-{:05}.{extension}", lot.index)))?;
                        let part = writer.start(task, &spillers, &mut output)?;
                        Ok::<_, Error>(OpenPart { values: key[..key.len() - rest.len()].into(), part, output })
                    };
                    let mut open: Option<OpenPart<'_>> = None;
                    let found = pipeline.drain(task, lot, |key, row| {
                        if let Some(done) = open.take_if(|open| !key.starts_with(&open.values)) {
                            done.finish(&mut rows, &packing.places)?;
                        }
                        let open = match &mut open {
                            Some(open) => open,
                            none => none.insert(start(key)?),
                        };
                        rows.push(row);
                        if rows.is_full() { open.write(&mut rows, &packing.places) } else { Ok(()) }
                    })?;
                    open.map_or(Ok(()), |open| open.finish(&mut rows, &packing.places)).map(|()| found)
                })
            })?;
            draft.publish()
        })
    }
}
