//! Reading record batches, in memory that their headers tell beforehand.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::convert::try_fb_to_schema;
use arrow_ipc::reader::{FileDecoder, read_footer_length};
use arrow_ipc::{Block, MetadataVersion, root_as_footer, root_as_message};
use arrow_schema::{DataType, SchemaRef};
use brimful_memory::{Error, Result, Sizing};

use super::{CONTINUATION, FILE_START, PREFIX};
use crate::types::map_leaves;
use crate::{Batch, Column, Format, Input, MOST_COLUMNS, arrow_error, too_many_columns};

/// A file or a stream whose headers have been read.
pub struct IpcFile {
    input: Arc<Input>,
    schema: SchemaRef,
    /// The columns.
    pub columns: Vec<Column>,
    /// All its record batches, in order.
    pub lots: Vec<Lot>,
}

/// Neighbouring record batches with the same dictionaries, which one task reads.
#[derive(Default)]
pub struct Lot {
    dictionaries: Arc<[Message]>,
    batches: Vec<Message>,
    /// The number of its rows.
    pub rows: u64,
    /// The bytes of its batches in the file.
    pub bytes: u64,
}

#[derive(Clone, Copy)]
struct Message {
    block: Block,
    rows: u64,
    /// The heap that it takes while it is decoded.
    heap: usize,
}

enum Content {
    Schema(SchemaRef),
    Dictionary { id: i64, is_delta: bool },
    Batch,
}

impl Lot {
    /// The most heap that reading it takes.
    pub fn heap(&self) -> usize {
        // A delta is copied once more, to join the dictionary before it.
        let dictionaries = self.dictionaries.iter().map(|it| it.heap.saturating_mul(2)).fold(0, usize::saturating_add);
        dictionaries.saturating_add(self.batches.iter().map(|it| it.heap).max().unwrap_or(0))
    }
}

struct Headers<'a> {
    input: &'a Input,
    len: u64,
    sizing: &'a Sizing,
}

impl Headers<'_> {
    fn damaged(&self, reason: impl std::fmt::Display) -> Error {
        self.input.damaged(Format::Arrow, reason)
    }

    fn bytes(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        if offset.saturating_add(len as u64) > self.len {
            return Err(self.damaged("it ends too early"));
        }
        if len > self.sizing.arrow_metadata() {
            let what = format!("the metadata of {}", self.input.name());
            return Err(self.sizing.too_small(what, len, self.sizing.arrow_metadata()));
        }
        let mut bytes = vec![0; len];
        self.input.read_at(&mut bytes, offset)?;
        Ok(bytes)
    }

    fn schema(&self, schema: Option<arrow_ipc::Schema<'_>>) -> Result<SchemaRef> {
        let schema = schema.ok_or_else(|| self.damaged("it has no schema"))?;
        if !schema.endianness().equals_to_target_endianness() {
            return Err(self.damaged("its numbers have another byte order"));
        }
        self.input.guarded(Format::Arrow, || try_fb_to_schema(schema).map(Arc::new))
    }

    /// The schema of the file form, and where its messages are.
    fn footer(&self) -> Result<(SchemaRef, Vec<u64>)> {
        const TRAILER: usize = 10;
        let end = self.len.saturating_sub(TRAILER as u64);
        let trailer = self.bytes(end, TRAILER)?.try_into().expect("that many were read");
        let len = read_footer_length(trailer).map_err(|error| self.damaged(error))?;
        let footer = self.bytes(end.saturating_sub(len as u64), len)?;
        let footer = root_as_footer(&footer).map_err(|_| self.damaged("its footer is not valid"))?;
        let blocks = [footer.dictionaries(), footer.recordBatches()].into_iter().flatten().flatten();
        Ok((self.schema(footer.schema())?, blocks.map(|block| block.offset() as u64).collect()))
    }

    /// The message at `offset`, unless the stream ends there. Without its end mark, it may be from a job that failed.
    fn message(&self, offset: u64) -> Result<Option<(Message, Content)>> {
        let prefix = self.bytes(offset, PREFIX)?;
        let [CONTINUATION, len] = *prefix.as_chunks().0 else { return Err(self.damaged("a message is not valid")) };
        let header = self.bytes(offset + PREFIX as u64, u32::from_le_bytes(len) as usize)?;
        if header.is_empty() {
            return Ok(None);
        }
        let message = root_as_message(&header).map_err(|_| self.damaged("a message is not valid"))?;
        let block = Block::new(offset as i64, (PREFIX + header.len()) as i32, message.bodyLength());
        let body = offset + block.metaDataLength() as u64;
        let body_len = message.bodyLength() as u64;
        if body.saturating_add(body_len) > self.len {
            return Err(self.damaged("it ends too early"));
        }
        let (batch, content) = match (message.header_as_record_batch(), message.header_as_dictionary_batch()) {
            (Some(batch), _) => (Some(batch), Content::Batch),
            (_, Some(it)) => (it.data(), Content::Dictionary { id: it.id(), is_delta: it.isDelta() }),
            _ => (None, Content::Schema(self.schema(message.header_as_schema())?)),
        };
        let mut expanded = 0u64;
        for buffer in batch.and_then(|batch| batch.buffers()).into_iter().flatten() {
            if (buffer.offset() as u64).saturating_add(buffer.length() as u64) > body_len {
                return Err(self.damaged("a buffer lies outside its message"));
            }
            // A compressed buffer starts with its real length, or with -1 if it was left as it is.
            if buffer.length() >= 8 && batch.is_some_and(|batch| batch.compression().is_some()) {
                let len = i64::from_le_bytes(self.bytes(body + buffer.offset() as u64, 8)?.as_chunks().0[0]);
                expanded = expanded.saturating_add(len.max(buffer.length()) as u64);
            }
        }
        // A buffer that is not compressed may be copied to align it.
        let heap = usize::try_from(body_len.saturating_add(expanded.max(body_len))).unwrap_or(usize::MAX);
        let rows = batch.map_or(0, |batch| batch.length().max(0) as u64);
        Ok(Some((Message { block, rows, heap: heap.saturating_add(header.len()) }, content)))
    }
}

/// Gathers messages into lots.
#[derive(Default)]
struct Lots {
    lots: Vec<Lot>,
    /// For each dictionary, its messages since it was last replaced.
    dictionaries: BTreeMap<i64, Vec<Message>>,
    have_changed: bool,
}

impl Lots {
    /// Returns the bytes that keeping it takes.
    fn add(&mut self, message: Message, content: &Content) -> usize {
        /// Each lot decodes its dictionaries again, so it is far larger than those.
        const LEAST_BYTES: u64 = 4 << 20;
        if let &Content::Dictionary { id, is_delta } = content {
            let parts = self.dictionaries.entry(id).or_default();
            if !is_delta {
                parts.clear();
            }
            parts.push(message);
            self.have_changed = true;
            return 2 * size_of::<Message>();
        }
        let is_full = |lot: &Lot| {
            lot.bytes > LEAST_BYTES + 4 * lot.dictionaries.iter().map(|it| it.block.bodyLength() as u64).sum::<u64>()
        };
        let mut kept = 2 * size_of::<Message>();
        if std::mem::take(&mut self.have_changed) || self.lots.last().is_none_or(is_full) {
            let dictionaries: Arc<[_]> = self.dictionaries.values().flatten().copied().collect();
            kept += 4 * size_of::<Lot>() + size_of_val(&*dictionaries);
            self.lots.push(Lot { dictionaries, ..Lot::default() });
        }
        let lot = self.lots.last_mut().expect("there is a lot");
        lot.batches.push(message);
        lot.rows = lot.rows.saturating_add(message.rows);
        lot.bytes += message.block.bodyLength() as u64;
        kept
    }
}

fn check_types(schema: &SchemaRef, input: &Input) -> Result<()> {
    if schema.fields().len() > MOST_COLUMNS {
        return Err(too_many_columns());
    }
    for field in schema.fields() {
        let mut is_known = true;
        map_leaves(field, &mut |leaf| {
            is_known &= match leaf.data_type() {
                DataType::Union(..) | DataType::RunEndEncoded(..) => false,
                DataType::Dictionary(_, values) => !values.is_nested(),
                _ => true,
            };
            leaf
        });
        if !is_known {
            let (input, name, own) = (input.name(), field.name(), field.data_type());
            return Err(Error::data(format!("{input}: column {name:?} is a {own}; cast it to a plain type")));
        }
    }
    Ok(())
}

impl IpcFile {
    /// Reads the headers of a seekable input. `pay` is told of the bytes that are kept for them.
    pub fn open(input: &Arc<Input>, sizing: &Sizing, pay: impl Fn(usize) -> Result<()>) -> Result<Self> {
        let _file = input.keep_open();
        let headers = Headers { input, len: input.seekable_len().unwrap_or(0), sizing };
        let mut lots = Lots::default();
        let mut add = |message, content| match content {
            Content::Schema(_) => Err(headers.damaged("it has a second schema")),
            content => pay(lots.add(message, &content)),
        };
        let schema = if headers.bytes(0, FILE_START.len())? == FILE_START {
            let (schema, offsets) = headers.footer()?;
            for offset in offsets {
                let (message, content) = headers.message(offset)?.ok_or_else(|| headers.damaged("a batch is lost"))?;
                add(message, content)?;
            }
            schema
        } else {
            let Some((first, Content::Schema(schema))) = headers.message(0)? else {
                return Err(headers.damaged("it has no schema"));
            };
            let end = |it: Block| (it.offset() + i64::from(it.metaDataLength()) + it.bodyLength()) as u64;
            let mut offset = end(first.block);
            while let Some((message, content)) = headers.message(offset)? {
                offset = end(message.block);
                add(message, content)?;
            }
            if offset + (PREFIX as u64) < headers.len {
                return Err(headers.damaged("more follows the end of its stream"));
            }
            schema
        };
        check_types(&schema, input)?;
        let columns = schema.fields().iter().map(|field| Column::of_field(field)).collect();
        Ok(Self { input: input.clone(), schema, columns, lots: lots.lots })
    }

    fn load(&self, block: &Block) -> Result<Buffer> {
        let mut bytes = MutableBuffer::from_len_zeroed(block.metaDataLength() as usize + block.bodyLength() as usize);
        self.input.read_at(&mut bytes, block.offset() as u64)?;
        Ok(bytes.into())
    }

    /// Lends batches of up to `most_rows`, with an array for each of `columns`. Without columns, nothing is read.
    pub fn read(
        &self,
        lot: &Lot,
        columns: &[usize],
        most_rows: usize,
        mut visit: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<()> {
        if columns.is_empty() {
            return Batch::new(lot.rows as usize, Vec::new()).each_slice(most_rows, visit);
        }
        // The decoder takes this version to mean that of each message.
        let mut decoder = FileDecoder::new(self.schema.clone(), MetadataVersion::V1).with_projection(columns.into());
        for Message { block, .. } in &*lot.dictionaries {
            let bytes = self.load(block)?;
            self.input.guarded(Format::Arrow, || decoder.read_dictionary(block, &bytes))?;
        }
        for Message { block, .. } in lot.batches.iter().filter(|message| message.rows > 0) {
            let bytes = self.load(block)?;
            let Some(whole) = self.input.guarded(Format::Arrow, || decoder.read_record_batch(block, &bytes))? else {
                continue;
            };
            Batch::new(whole.num_rows(), whole.columns().into()).each_slice(most_rows, |slice| {
                let types = columns.iter().filter_map(|&column| self.columns[column].value_type());
                let arrays = types.zip(&slice.arrays).map(|(own, array)| own.adopt(&trimmed(array)?));
                visit(&slice.with_arrays(arrays.collect::<Result<_>>()?))
            })?;
        }
        Ok(())
    }
}

/// A slice of a list still has the items of all rows, which a cast would go through again for every slice.
fn trimmed(array: &ArrayRef) -> Result<ArrayRef> {
    if !array.data_type().is_nested() {
        return Ok(array.clone());
    }
    arrow_select::take::take(array, &UInt32Array::from_iter_values(0..array.len() as u32), None).map_err(arrow_error)
}
