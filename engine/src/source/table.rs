//! Files as one table, matched by column name.

use std::sync::Arc;

use brimful_formats::{Cell, Column, Columns, Format, ReadOptions, RecordReader, RowBuf, RowBuilder, WriteOptions};
use brimful_memory::Result;
use serde::de::DeserializeOwned;

use super::files::File;
use super::notes::{Note, Notes};
use super::opened::{Arrangement, FIRST_BYTES, FIRST_ROWS, MakeRows};
use super::{IntoPaths, Source, csv, json};
use crate::api::Table;
use crate::{Context, Rdd};

/// Files whose columns are known, and whose rows have not been read.
///
/// ```
/// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
/// # let path = folder.path().join("prices.csv");
/// # std::fs::write(&path, "Item;Price\npen;2\n").unwrap();
/// let table = ctx.table(&path, &Default::default())?;
/// let item = table.columns().find("item")?;
/// let items = table.all().rows.map(move |row| row.get(item).map(String::from));
/// assert_eq!(items.collect()?, [Some("pen".into())]);
/// # Ok::<(), brimful::Error>(())
/// ```
pub struct TableSource {
    source: Source,
    columns: Columns,
    batches: Vec<Batch>,
    first_rows: Vec<RowBuf>,
    style: WriteOptions,
    notes: Arc<Notes>,
}

struct Batch {
    arrangements: Arc<[Arrangement]>,
    rows: Box<MakeRows>,
}

impl Context {
    /// Opens files as one table. See [`Source::table`].
    pub fn table(&self, paths: impl IntoPaths, options: &ReadOptions) -> Result<TableSource> {
        self.open(paths, options)?.table()
    }

    /// The rows of CSV, TSV, JSON Lines or Parquet files as `T`. A struct's fields find their columns by name, in any
    /// case. A missing value reads as `None`.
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
        self.lazily("records", paths, |source| Ok(source.table()?.records()))
    }
}

impl File {
    fn table_format(&self, options: &ReadOptions) -> Result<Format> {
        Ok(match self.format(options)? {
            Some(format) => format,
            None if self.input.head(4096)?.trim_ascii_start().starts_with(b"{") => Format::Jsonl,
            None => Format::Csv,
        })
    }
}

impl Source {
    /// Reads the files' headers. JSON Lines is read once through, since any line may bring a new key.
    pub fn table(&self) -> Result<TableSource> {
        let notes = Arc::new(Notes::default());
        let files = self.files.iter().map(|file| Ok((file, file.table_format(&self.options)?)));
        let files = files.collect::<Result<Vec<_>>>()?;
        let mut opened = Vec::new();
        for batch in files.chunk_by(|a, b| a.1 == b.1) {
            let (files, format) = (Vec::from_iter(batch.iter().map(|(file, _)| *file)), batch[0].1);
            opened.push(match format {
                Format::Jsonl => json::open(self, &files)?,
                #[cfg(not(feature = "parquet"))]
                Format::Parquet => return Err(crate::error::no_parquet()),
                #[cfg(feature = "parquet")]
                Format::Parquet => super::parquet::open(self, &files)?,
                Format::Csv | Format::Tsv | Format::Lines => csv::open(self, &files, format, &notes)?,
            });
        }
        let own = Vec::from_iter(opened.iter().flat_map(|batch| &batch.columns));
        let (columns, arrangements) = arrange(self, &own)?;

        let style = opened.first().map_or(Format::Csv.into(), |batch| batch.style);
        let mut table =
            TableSource { source: self.clone(), columns, batches: Vec::new(), first_rows: Vec::new(), style, notes };
        let (mut arrangements, mut builder) = (arrangements.into_iter(), RowBuilder::default());
        for batch in opened {
            let arrangements: Arc<[_]> = arrangements.by_ref().take(batch.columns.len()).collect();
            for (file, row) in batch.first_rows.iter().take(FIRST_ROWS - table.first_rows.len()) {
                arrangements[*file].pass(row, &mut builder, &mut |row, ()| {
                    table.first_rows.push(row.to_owned());
                    Ok(())
                })?;
            }
            table.batches.push(Batch { arrangements, rows: batch.rows });
        }
        Ok(table)
    }
}

/// The columns of all files, then those of their folders, and how each file's are arranged among them.
fn arrange(source: &Source, own: &[&Arc<[Column]>]) -> Result<(Columns, Vec<Arrangement>)> {
    let mut columns = Columns::default();
    let alike = Vec::from_iter(own.chunk_by(|a, b| Arc::ptr_eq(a, b)));
    let places = alike.iter().map(|files| columns.unite(files[0])).collect::<Result<Vec<_>>>()?;
    let mut arrangements = Vec::new();
    for file in source.files.iter() {
        let keys = Vec::from_iter(file.partition.iter().map(|(key, _)| Column::text(key)));
        let values = file.partition.iter().map(|(_, value)| value.clone());
        let places = if keys.is_empty() { Vec::new() } else { columns.unite(&keys)? };
        arrangements.push(Arrangement { cells: None, constants: places.into_iter().zip(values).collect() });
    }
    let mut unset = arrangements.iter_mut();
    for (files, places) in alike.iter().zip(places) {
        source.bookkeeping.add(columns.len() * size_of::<Option<usize>>())?;
        let mut cells = vec![None; columns.len()];
        places.iter().enumerate().for_each(|(i, &place)| cells[place] = Some(i));
        let cells = (!places.iter().copied().eq(0..columns.len())).then(|| Arc::from(cells));
        unset.by_ref().take(files.len()).for_each(|arrangement| arrangement.cells = cells.clone());
    }
    Ok((columns, arrangements))
}

impl TableSource {
    /// The columns.
    pub fn columns(&self) -> &Columns {
        &self.columns
    }

    /// Up to a thousand rows from the start, for a look at the data, in which all but the `needed` cells may be absent.
    /// Reading them does not use up a pipe.
    pub fn first_rows(&self, needed: &[usize]) -> Result<Vec<RowBuf>> {
        if self.style.format != Format::Parquet || needed.is_empty() {
            return Ok(self.first_rows.clone());
        }
        // Its pages may be large, so it takes a job to read them inside the budget.
        let short = self.only(needed.iter().copied()).rows.flat_map_with(RowBuilder::default, |builder, row, out| {
            row.cells().for_each(|cell| builder.push(if cell.text.len() > 100 { Cell::text("long") } else { cell }));
            out.push(builder.finish());
            Ok(())
        });
        Rdd(short.0.local()).take(FIRST_ROWS.min(FIRST_BYTES / (self.columns.len() + 1)))
    }

    /// How to write a file like the first one.
    pub fn style(&self) -> WriteOptions {
        self.style
    }

    /// The table.
    pub fn all(&self) -> Table {
        self.only(0..self.columns.len())
    }

    /// The table, in whose rows the cells of all but the `needed` columns may be absent, if that saves reading them.
    pub fn only(&self, needed: impl IntoIterator<Item = usize>) -> Table {
        let mut is_needed = vec![false; self.columns.len()];
        needed.into_iter().filter(|&i| i < self.columns.len()).for_each(|i| is_needed[i] = true);
        let mut datasets =
            Vec::from_iter(self.batches.iter().map(|batch| (batch.rows)(batch.arrangements.clone(), &is_needed)));
        let rows = if datasets.len() == 1 { datasets.remove(0) } else { self.source.ctx.union(datasets) };
        Table { columns: self.columns.clone(), rows }
    }

    /// The rows as `T`. See [`Context::records`].
    pub fn records<T: DeserializeOwned + 'static>(&self) -> Rdd<T> {
        let reader = RecordReader::<T>::new(&self.columns, &self.source.options.nulls);
        Rdd(self.only(reader.needed()).rows.0.narrow_with("deserialize", &[], move |input, sink| {
            let mut reader = reader.clone();
            input.each(|row, ()| sink(&reader.read(row)?, &()))
        }))
    }

    /// What reading has passed over or filled in so far.
    pub fn notes(&self) -> Vec<Note> {
        self.notes.list(&self.source.name())
    }
}
