//! Writing messages side by side. None depends on another, since they have no dictionaries.

use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow_ipc::convert::IpcSchemaEncoder;
use arrow_ipc::writer::StreamWriter;
use arrow_ipc::{Block, FooterBuilder, MetadataVersion, root_as_message};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::concat_batches;
use brimful_memory::{Error, Need, Result, Sizing};

use super::{CONTINUATION, FILE_END, FILE_START, PREFIX};
use crate::format::inner_extension;
use crate::types::map_leaves;
use crate::{Batch, Column, Output, arrow_error, unique_names};

/// What the messages of one file or stream have in common.
pub struct IpcWriter {
    columns: Vec<Column>,
    schema: SchemaRef,
    is_file_form: bool,
    sizing: Sizing,
}

/// Makes one message of several small batches.
pub struct IpcEncoder<'a> {
    file: &'a IpcWriter,
    stream: StreamWriter<Vec<u8>>,
    waiting: Vec<RecordBatch>,
    waiting_bytes: usize,
}

/// Where the messages so far stand.
pub struct IpcFooter {
    blocks: Vec<Block>,
    len: usize,
}

/// A view would bring the whole buffer that it points into, and a dictionary would tie messages together.
fn self_contained(data_type: &DataType) -> DataType {
    match data_type {
        DataType::Utf8View => DataType::Utf8,
        DataType::BinaryView => DataType::Binary,
        DataType::Dictionary(_, values) => self_contained(values),
        other => other.clone(),
    }
}

impl IpcWriter {
    /// A writer for columns that all have a [`Column::value_type`], in the form that `path` calls for.
    pub fn new(columns: &[Column], path: &Path, sizing: &Sizing) -> Self {
        let field = |(column, name): (&Column, String)| {
            let declared = column.field().expect("cells were given a type").with_name(name);
            map_leaves(&declared, &mut |leaf: Field| leaf.clone().with_data_type(self_contained(leaf.data_type())))
        };
        let fields = Vec::from_iter(columns.iter().zip(unique_names(columns)).map(field));
        let names_stream = inner_extension(path).is_some_and(|extension| extension.eq_ignore_ascii_case("arrows"));
        Self {
            columns: fields.iter().map(Column::of_field).collect(),
            schema: Arc::new(Schema::new(fields)),
            is_file_form: path != "-" && !names_stream,
            sizing: *sizing,
        }
    }

    /// What stands before the first batch, and the footer that goes on from there.
    pub fn start(&self) -> Result<(Vec<u8>, IpcFooter)> {
        let magic = if self.is_file_form { FILE_START } else { &[] };
        let stream = StreamWriter::try_new(magic.to_vec(), &self.schema).map_err(arrow_error)?;
        Ok((stream.get_ref().clone(), IpcFooter { blocks: Vec::new(), len: stream.get_ref().len() }))
    }

    /// The heap of one [`IpcEncoder`]: its batches, their concatenation and its message, in a buffer that has doubled.
    pub fn encoder_need(&self) -> Need {
        const PER_COLUMN: usize = 2 << 10;
        Need::new("the Arrow encoder", 8 * self.sizing.batch() + self.columns.len() * PER_COLUMN)
    }

    /// The heap of the [`IpcFooter`], and of its encoding.
    pub fn footer_need(&self) -> Need {
        Need::new("the Arrow footer", if self.is_file_form { self.sizing.arrow_metadata() } else { 0 })
    }

    /// Starts an encoder.
    pub fn encoder(&self) -> Result<IpcEncoder<'_>> {
        let stream = StreamWriter::try_new(Vec::new(), &self.schema).map_err(arrow_error)?;
        Ok(IpcEncoder { file: self, stream, waiting: Vec::new(), waiting_bytes: 0 })
    }

    /// Notes whole `messages`, which are the next in the file.
    pub fn note(&self, footer: &mut IpcFooter, mut messages: &[u8]) -> Result<()> {
        while self.is_file_form
            && let [CONTINUATION, len, ..] = *messages.as_chunks().0
        {
            let header = PREFIX + u32::from_le_bytes(len) as usize;
            let body = root_as_message(&messages[PREFIX..header])
                .map_err(|error| Error::data(error.to_string()))?
                .bodyLength();
            footer.blocks.push(Block::new(footer.len as i64, header as i32, body));
            footer.len += header + body as usize;
            messages = &messages[header + body as usize..];
        }
        let Need { name, bytes } = self.footer_need();
        if 3 * size_of_val(&*footer.blocks) > bytes {
            Err(self.sizing.too_small(name, 2 * bytes, bytes))
        } else {
            Ok(())
        }
    }

    /// Ends the file or the stream.
    pub fn finish(&self, footer: &IpcFooter, output: &mut Output) -> Result<()> {
        output.put(&[CONTINUATION, [0; 4]].concat())?;
        if !self.is_file_form {
            return Ok(());
        }
        let mut buffer = flatbuffers::FlatBufferBuilder::new();
        let dictionaries = buffer.create_vector::<Block>(&[]);
        let batches = buffer.create_vector(&footer.blocks);
        let schema = IpcSchemaEncoder::new().schema_to_fb_offset(&mut buffer, &self.schema);
        let mut root = FooterBuilder::new(&mut buffer);
        root.add_version(MetadataVersion::V5);
        root.add_schema(schema);
        root.add_dictionaries(dictionaries);
        root.add_recordBatches(batches);
        let root = root.finish();
        buffer.finish(root, None);
        let encoded = buffer.finished_data();
        [encoded, &(encoded.len() as u32).to_le_bytes(), FILE_END].iter().try_for_each(|part| output.put(part))
    }
}

impl IpcEncoder<'_> {
    /// Adds a batch with an array for each column, and sends a message if enough rows are waiting.
    pub fn push(&mut self, batch: &Batch, send: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        /// What an array takes besides its values.
        const PER_ARRAY: usize = 256;
        let columns = self.file.columns.iter().zip(&batch.arrays);
        let arrays = columns.map(|(column, array)| column.export(array)).collect::<Result<Vec<ArrayRef>>>()?;
        self.waiting_bytes += arrays.iter().map(|array| PER_ARRAY + array.get_buffer_memory_size()).sum::<usize>();
        let options = RecordBatchOptions::new().with_row_count(Some(batch.len)).with_match_field_names(false);
        let exported = RecordBatch::try_new_with_options(self.file.schema.clone(), arrays, &options);
        self.waiting.push(exported.map_err(arrow_error)?);
        if self.waiting_bytes < self.file.sizing.batch() { Ok(()) } else { self.flush(send) }
    }

    /// Sends a message with the rows that are waiting, if there are any.
    pub fn flush(&mut self, send: impl FnOnce(&[u8]) -> Result<()>) -> Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        let all = concat_batches(&self.file.schema, &std::mem::take(&mut self.waiting)).map_err(arrow_error)?;
        self.waiting_bytes = 0;
        self.stream.get_mut().clear();
        self.stream.write(&all).map_err(arrow_error)?;
        drop(all);
        send(self.stream.get_ref())?;
        self.stream.get_mut().clear();
        self.stream.get_mut().shrink_to(4 * self.file.sizing.batch());
        Ok(())
    }
}
