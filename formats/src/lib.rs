//! File formats: bytes to batches and back.
//!
//! An [`Input`] is a file or a pipe, seen through its compression and its encoding. A [`Framing`] finds where its
//! records end, so that it can be cut into pieces, and each format's parser turns a piece into [`Row`]s. Those travel
//! in a [`Batch`], beside the typed columns of Parquet and Arrow IPC. On the way out a [`RowWriter`] renders rows, and an [`Output`] appears whole or not at all.
//!
//! ```
//! use brimful_formats::{CsvHead, CsvParser, ReadOptions};
//!
//! let text = b"Prices\nname;price\n\"Smith; J\";1,50\n";
//! let head = CsvHead::sniff(text, true, true, &ReadOptions::default())?.unwrap();
//! assert_eq!(head.names, ["name", "price"]);
//! CsvParser::new(&head).parse(&text[head.start..], &mut 0, |row| {
//!     assert_eq!(row.get(0), Some("Smith; J"));
//!     Ok(())
//! })?;
//! # Ok::<(), brimful_memory::Error>(())
//! ```

mod batch;
mod column;
mod compression;
mod compressor;
mod csv;
mod descriptor;
mod draft;
mod error;
mod folder;
mod foreign;
mod format;
mod framing;
mod gzip;
mod identity;
mod input;
pub mod ipc;
mod json;
mod numbers;
mod output;
#[cfg(feature = "parquet")]
pub mod parquet;
mod paths;
mod replay;
mod rewrite;
mod row;
mod row_sink;
mod scalar;
mod typed;
mod types;
pub mod value;
mod words;
mod writer;
mod zip;

pub use batch::{ArrayBuilder, Batch, Batcher, Cells, Packer, Packing, Place, RowsBuilder, Spelling, Unpacker};
pub use batch::{Bounds, Sieve, Values, mask_of, put_value, take_value};
pub use column::{Column, ColumnUnion, Columns, MOST_COLUMNS, too_many_columns, unique_names};
pub use compressor::Compressor;
pub use error::{FileError, FormatError, RecordError, arrow_error, file_error};
pub use folder::FolderDraft;
pub use format::{Delimiter, Format, ReadOptions, WriteOptions};
pub use framing::{Framing, ScanState, check_utf8, for_each_line};
pub use input::Input;
pub use json::{JsonParser, json_check, json_identity, json_items, json_keys, json_member};
pub use numbers::Numbers;
pub use output::Output;
pub use paths::{Found, find_files};
pub use replay::ReplayFilter;
pub use rewrite::Rewrite;
pub use row::{Cell, Kind, Row, RowBuf, RowBuilder};
pub use row_sink::{RowSink, ShortRow};
pub use scalar::{is_listed, is_missing_word};
pub use typed::{RecordBatcher, RecordReader, RecordSchema, RecordWriter};
pub use types::{Class, ValueType};
pub use words::{byte_words, words};
pub use writer::{BatchWriter, RowWriter};

pub use self::csv::{CsvHead, CsvParser, Dialect, Irregular};
