//! Saving a table as Arrow IPC. Tasks encode messages side by side.

use std::path::Path;

use brimful_formats::ipc::{IpcEncoder, IpcFooter, IpcWriter};
use brimful_formats::{Batch, Column, Output, Place};
use brimful_memory::{Charge, Result};
use brimful_storage::Spiller;

use super::folder::Part;
use super::ordered::{Destination, OrderedWriter};
use super::save::File;
use crate::batches::Batches;
use crate::exec::Task;

/// A file whose messages are noted for its footer.
struct Messages<'a> {
    file: File<'a>,
    writer: &'a IpcWriter,
    footer: IpcFooter,
}

impl Destination for Messages<'_> {
    fn write(&mut self, messages: &[u8], spiller: &Spiller) -> Result<()> {
        self.writer.note(&mut self.footer, messages)?;
        self.file.write(messages, spiller)
    }
}

fn encoder<'a>(task: &Task<'_>, writer: &'a IpcWriter) -> Result<(IpcEncoder<'a>, Charge)> {
    let need = writer.encoder_need();
    let charge = task.memory.charge(need)?;
    Ok((writer.encoder()?, charge))
}

impl Batches {
    pub(super) fn save_arrow(&self, columns: &[Column], path: &Path) -> Result<()> {
        let (batches, columns) = self.typed(columns, false)?;
        let writer = IpcWriter::new(&columns, path, self.context().sizing());
        batches.rdd().0.run_save(path, "arrow", |job, output, pipeline, share| {
            let _compressor = job.runtime().retain(Output::need(path))?;
            let _footer = job.runtime().retain(writer.footer_need())?;
            let stage = OrderedWriter::stage(job, "save", &pipeline.properties.then(&[writer.encoder_need()]));
            let (header, footer) = writer.start()?;
            let mut messages = Messages { file: File { output, header: &header }, writer: &writer, footer };
            OrderedWriter::run(&stage.only(share), &mut messages, |task, partition, out| {
                let (mut encoder, _charge) = encoder(task, &writer)?;
                let found = pipeline.drain_batches(task, partition, |batch| {
                    encoder.push(&batch.columns(&batches.places), |message| out.send(message))
                })?;
                encoder.flush(|message| out.send(message)).map(|()| found)
            })?;
            messages.file.output.put(messages.file.header)?;
            writer.finish(&messages.footer, messages.file.output)
        })
    }
}

/// A file that one task writes alone.
pub(super) struct ArrowPart<'a> {
    writer: &'a IpcWriter,
    encoder: IpcEncoder<'a>,
    footer: IpcFooter,
    _charge: Charge,
}

impl<'a> ArrowPart<'a> {
    pub fn start(task: &Task<'_>, writer: &'a IpcWriter, output: &mut Output) -> Result<Self> {
        let (encoder, _charge) = encoder(task, writer)?;
        let (header, footer) = writer.start()?;
        output.put(&header)?;
        Ok(Self { writer, encoder, footer, _charge })
    }
}

impl Part for ArrowPart<'_> {
    fn write(&mut self, batch: &Batch, places: &[Place], output: &mut Output) -> Result<()> {
        let send = |message: &[u8]| self.writer.note(&mut self.footer, message).and_then(|()| output.put(message));
        self.encoder.push(&batch.columns(places), send)
    }

    fn finish(&mut self, output: &mut Output) -> Result<()> {
        let send = |message: &[u8]| self.writer.note(&mut self.footer, message).and_then(|()| output.put(message));
        self.encoder.flush(send)?;
        self.writer.finish(&self.footer, output)
    }
}
