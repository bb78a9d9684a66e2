//! Saving to a file.

use std::path::Path;

use brimful_formats::{Columns, Format, Output, Row, RowWriter, WriteOptions};
use brimful_memory::Result;

use super::outbox::{Destination, Outbox};
use crate::Rdd;
use crate::exec::{Dataset, Task};

/// Rows with their columns.
///
/// ```
/// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
/// # let (csv, jsonl) = (folder.path().join("in.csv"), folder.path().join("out.jsonl"));
/// # std::fs::write(&csv, "id;name\n007;Bond\n").unwrap();
/// ctx.table(&csv, &Default::default())?.all().save(&jsonl)?;
/// assert_eq!(std::fs::read_to_string(jsonl).unwrap(), "{\"id\":\"007\",\"name\":\"Bond\"}\n");
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone)]
pub struct Table {
    /// The columns.
    pub columns: Columns,
    /// The rows, each with a cell for each column.
    pub rows: Rdd<Row>,
}

impl Table {
    /// Writes the file at `path` in the format of its extension, or else as CSV. It appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(&path, Format::of_path(path.as_ref()).unwrap_or(Format::Csv).into())
    }

    /// The same in any format. The path `-` is standard output.
    pub fn save_as(&self, path: impl AsRef<Path>, options: WriteOptions) -> Result<()> {
        if options.format == Format::Parquet {
            #[cfg(feature = "parquet")]
            return super::parquet::save(self, path.as_ref());
            #[cfg(not(feature = "parquet"))]
            return Err(crate::no_parquet());
        }
        let writer = RowWriter::new(&self.columns, options);
        self.rows
            .0
            .save(path.as_ref(), options.format.extension(), &writer.header()?, |row, (), out| writer.write(row, out))
    }
}

struct TextFile<'a> {
    output: &'a mut Output,
    /// Written with the first record, so that a job that fails before that has written nothing.
    header: &'a [u8],
}

impl Destination for TextFile<'_> {
    fn write(&mut self, _: &Task<'_>, chunk: &[u8]) -> Result<()> {
        self.output.put(std::mem::take(&mut self.header))?;
        self.output.put(chunk)
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Dataset<K, V> {
    /// Writes `header` to a path, or to parts with an extension, and then what `render` appends for each record.
    pub fn save(
        &self,
        path: &Path,
        extension: &str,
        header: &[u8],
        render: impl Fn(&K, &V, &mut Vec<u8>) -> Result<()> + Sync,
    ) -> Result<()> {
        self.run_save(path, extension, |job, output, feed, share| {
            let stage = Outbox::stage(job, "save", &feed.shape).with_heap(output.memory()).only(share);
            let mut file = TextFile { output, header };
            Outbox::run(&stage, &feed, &mut file, u64::MAX, || &render)?;
            file.output.put(file.header)
        })
    }
}
