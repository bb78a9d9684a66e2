//! The rows of a table as values of the program's own types.

use brimful_formats::RecordReader;
use brimful_memory::Result;
use serde::de::DeserializeOwned;

use super::{IntoPaths, Source, TableSource};
use crate::notes::Note;
use crate::{Context, PairRdd, Rdd};

impl Context {
    /// The rows of CSV, TSV, JSON Lines or Parquet files as `T`. A struct's fields find their columns by name, in any
    /// case. A missing value reads as `None`. A tuple's go by position, and a first row that it can hold is no header,
    /// unless all its fields are text. A row of empty cells is a record if all fields are options.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let path = folder.path().join("flights.csv");
    /// # std::fs::write(&path, "Origin,Delay\nJFK,5\nEWR,NA\n").unwrap();
    /// #[derive(serde::Deserialize)]
    /// struct Flight { origin: String, delay: Option<i32> }
    ///
    /// assert_eq!(ctx.records::<Flight>(&path).map(|flight| flight.delay).collect()?, [Some(5), None]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    #[doc(alias = "csv")]
    pub fn records<T: DeserializeOwned + 'static>(&self, paths: impl IntoPaths) -> Rdd<T> {
        Rdd(self.lazily("records", paths, |source| Ok(source.records()?.0)))
    }

    /// The same, each under the path of its file.
    pub fn records_by_file<T: DeserializeOwned + 'static>(&self, paths: impl IntoPaths) -> PairRdd<str, T> {
        PairRdd(self.lazily("records", paths, |source| Ok(source.without_notes().0.by_file(&source.records()?))))
    }

    /// What the latest jobs on [`records`](Self::records) have passed over or filled in, such as a title above the
    /// header, or a row of nothing but delimiters.
    pub fn notes(&self) -> Vec<Note> {
        self.notes.lock().iter().flat_map(|(name, notes)| notes.list(name)).collect()
    }
}

impl Source {
    fn records<T: DeserializeOwned + 'static>(&self) -> Result<Rdd<T>> {
        const MOST_NOTES: usize = 64;
        let mut source = self.rewritten()?;
        source.options.keep_empty_rows = RecordReader::<T>::is_all_optional();
        let mut table = source.table()?;
        if table.style().header && RecordReader::<T>::new(&table.columns, &[]).takes_header() {
            source.options.no_header = true;
            table = source.table()?;
        }
        let mut notes = self.ctx.notes.lock();
        notes.retain(|(name, _)| *name != self.name());
        let forgotten = notes.len().saturating_sub(MOST_NOTES - 1);
        notes.drain(..forgotten);
        notes.push((self.name(), table.notes.clone()));
        Ok(table.records())
    }
}

impl TableSource {
    /// The rows as `T`. See [`Context::records`].
    pub fn records<T: DeserializeOwned + 'static>(&self) -> Rdd<T> {
        let nulls = &self.source.options.nulls;
        self.only(RecordReader::<T>::new(&self.columns, nulls).needed()).records(nulls)
    }
}
