//! Rows whose columns are known only at run time.

use std::path::Path;

use brimful_formats::{Columns, Format, RecordReader, Row, WriteOptions};
use brimful_memory::Result;
use serde::de::DeserializeOwned;

use crate::Rdd;
use crate::batches::Batches;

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
#[derive(Clone, Debug)]
pub struct Table {
    /// The columns.
    pub columns: Columns,
    /// The rows, each with a cell for each column.
    pub rows: Rdd<Row>,
}

impl Table {
    /// The rows as `T`, as [`Context::records`](crate::Context::records) reads them. `nulls` count as missing.
    pub fn records<T: DeserializeOwned + 'static>(&self, nulls: &[String]) -> Rdd<T> {
        let reader = RecordReader::<T>::new(&self.columns, nulls);
        Rdd(self.rows.0.narrow_with("deserialize", &[], move |input, sink| {
            let mut reader = reader.clone();
            input.each(|row, ()| reader.lend(row, |record| sink(record, &())))
        }))
    }

    /// Writes the file at `path` in the format of its extension, or else as CSV. It appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(&path, Format::of_path(path.as_ref()).unwrap_or(Format::Csv).into())
    }

    /// The same in any format. The path `-` is standard output.
    pub fn save_as(&self, path: impl AsRef<Path>, options: WriteOptions) -> Result<()> {
        let mut batches = Batches::of_rows(&self.rows, self.columns.len());
        if options.format.is_typed() {
            batches.restore_types(&self.columns);
        }
        batches.save(&self.columns, path.as_ref(), options)
    }
}
