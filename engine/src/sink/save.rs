//! Saving to a file.

use std::path::Path;

use brimful_formats::{Column, Compressor, Format, Output, RowWriter, WriteOptions};
use brimful_memory::Result;
use brimful_storage::Spiller;

use super::ordered::{Destination, OrderedWriter};
use crate::batches::Batches;
use crate::dataset::Dataset;
use crate::exec::{Job, Pipeline, Properties, Reads, Share, Stage, check_outside};

/// A file of a typed format. Compressing it takes an [`Output::need`], which the caller retains.
pub(super) struct File<'a> {
    pub output: &'a mut Output,
    /// Written with the first record, so that a job that fails before that has written nothing.
    pub header: &'a [u8],
}

impl Destination for File<'_> {
    fn write(&mut self, chunk: &[u8], _: &Spiller) -> Result<()> {
        self.output.put(std::mem::take(&mut self.header))?;
        self.output.put(chunk)
    }
}

/// A file of text, whose parts the tasks compress if its name asks for that.
struct TextFile<'a> {
    output: &'a mut Output,
    /// As in a [`File`], and compressed already.
    header: Vec<u8>,
}

impl<'a> TextFile<'a> {
    /// The file, and the stage that writes it.
    fn start(job: &Job, output: &'a mut Output, header: &[u8], input: &Properties) -> Result<(Self, Stage)> {
        let need = Output::need(output.path());
        let mut stored = header.to_vec();
        if let Some(mut compressor) = Compressor::of_path(output.path()) {
            stored.clear();
            let mut keep = |compressed: &[u8]| {
                stored.extend_from_slice(compressed);
                Ok(())
            };
            job.runtime()
                .with_heap(need, |_| compressor.write(header, &mut keep).and_then(|()| compressor.end(keep)))?;
        }
        Ok((Self { output, header: stored }, OrderedWriter::stage(job, "save", &input.then(&[need]))))
    }

    fn finish(self) -> Result<()> {
        self.output.put_compressed(&self.header)
    }
}

impl Destination for TextFile<'_> {
    fn write(&mut self, chunk: &[u8], _: &Spiller) -> Result<()> {
        self.output.put_compressed(&std::mem::take(&mut self.header))?;
        self.output.put_compressed(chunk)
    }

    fn compressed_as(&self) -> Option<&Path> {
        Some(self.output.path())
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Dataset<K, V> {
    /// Runs a job that saves. `write` is given the output, the pipeline, and the partitions to write.
    pub(super) fn run_save(
        &self,
        path: &Path,
        extension: &str,
        write: impl Fn(&Job, &mut Output, Pipeline<K, V>, Share) -> Result<()>,
    ) -> Result<()> {
        check_outside()?;
        let deployment = &self.ctx.deployment;
        // The output is opened first, so that a path that cannot be written costs no work.
        let mut output = deployment.output(path, extension)?.as_deref().map(Output::create).transpose()?;
        let is_draft = output.as_ref().is_some_and(Output::is_draft);
        self.run(|job| {
            let mut save = || {
                deployment.begin(&job.scheduler, &self.step)?;
                let pipeline = self.prepare(job, Reads::Once)?;
                let share = deployment.last_stage(&pipeline.properties)?;
                let Some(output) = &mut output else { return Ok(()) };
                output.restart()?;
                write(job, output, pipeline, share)
            };
            if is_draft { job.drafting(save) } else { save() }
        })?;
        output.map_or(Ok(()), Output::finish)
    }

    /// Writes what `render` appends for each record, as a file of text.
    pub fn save(&self, path: &Path, render: impl Fn(&K, &V, &mut Vec<u8>) -> Result<()> + Sync) -> Result<()> {
        self.run_save(path, "txt", |job, output, pipeline, share| {
            let (mut file, stage) = TextFile::start(job, output, &[], &pipeline.properties)?;
            OrderedWriter::run_records(&stage.only(share), &pipeline, &mut file, u64::MAX, |_| &render)?;
            file.finish()
        })
    }
}

impl Batches {
    /// Writes the file at `path`, which appears whole or not at all. There is one of `columns` for each place.
    pub fn save(&self, columns: &[Column], path: &Path, options: WriteOptions) -> Result<()> {
        if options.format == Format::Parquet {
            #[cfg(feature = "parquet")]
            return self.save_parquet(columns, path);
            #[cfg(not(feature = "parquet"))]
            return Err(crate::error::no_parquet());
        }
        if options.format == Format::Arrow {
            return self.save_arrow(columns, path);
        }
        let writer = RowWriter::new(columns, options);
        let header = writer.header()?;
        self.rdd().0.run_save(path, options.format.extension(), |job, output, pipeline, share| {
            let (mut file, stage) = TextFile::start(job, output, &header, &pipeline.properties)?;
            OrderedWriter::run(&stage.only(share), &mut file, |task, partition, out| {
                pipeline.drain_batches(task, partition, |batch| {
                    let mut rows = writer.batch(batch, &self.places)?;
                    batch.each_row(|row| out.append(|buffer| rows.write(row, buffer)))
                })
            })?;
            file.finish()
        })
    }
}
