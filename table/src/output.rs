//! The ends of a plan. Cells get types only if the destination has them.

use std::fmt;
use std::path::Path;

use arrow_array::{RecordBatch, RecordBatchOptions};
use arrow_schema::{Schema, SchemaRef};
use brimful::batch::{Batch, Batches, Packing, Place, Unpacker, arrow_error};
use brimful::table::{Column, Format, WriteOptions};
use brimful::{Error, Iter, Rdd, Result};

use crate::DataFrame;
use crate::names::parse_list;
use crate::operand::Operand;

/// Makes Arrow's record batches of some columns, which all have values.
pub struct Export {
    pub schema: SchemaRef,
    columns: Vec<(Column, usize)>,
}

impl Export {
    pub fn new(columns: Vec<Column>, places: &[Place]) -> Self {
        let schema = Schema::new(Vec::from_iter(columns.iter().filter_map(Column::field))).into();
        Self { schema, columns: columns.into_iter().zip(places.iter().map(Place::array)).collect() }
    }

    pub fn of(&self, batch: &Batch) -> Result<RecordBatch> {
        let arrays =
            self.columns.iter().map(|(column, array)| column.export(&batch.arrays[*array])).collect::<Result<_>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.len));
        RecordBatch::try_new_with_options(self.schema.clone(), arrays, &options).map_err(arrow_error)
    }
}

/// A table's rows in order, as Arrow batches. They are computed as they are asked for, and dropping this ends the job.
pub struct RecordBatches {
    rows: Iter<Vec<u8>>,
    unpacker: Unpacker,
    export: Export,
}

impl RecordBatches {
    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.export.schema.clone()
    }

    fn try_next(&mut self) -> Result<Option<RecordBatch>> {
        while !self.unpacker.is_full()
            && let Some(row) = self.rows.next()
        {
            self.unpacker.push(&row?);
        }
        let batch = self.unpacker.finish()?;
        (batch.len > 0).then(|| self.export.of(&batch)).transpose()
    }
}

impl fmt::Debug for RecordBatches {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RecordBatches").field("schema", &self.export.schema).finish_non_exhaustive()
    }
}

impl Iterator for RecordBatches {
    type Item = Result<RecordBatch>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().transpose()
    }
}

impl DataFrame {
    /// Writes the file at `path` in the format of its extension, or else as CSV. It appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_as(&path, Format::of_path(path.as_ref()).unwrap_or(Format::Csv).into())
    }

    /// The same in any format. The path `-` is standard output.
    ///
    /// For Parquet, Arrow IPC and JSON, a column of text gets the narrowest type that loses no value of any of its cells. That
    /// takes a pass over the input, for which a pipe is copied.
    pub fn save_as(&self, path: impl AsRef<Path>, options: WriteOptions) -> Result<()> {
        let (batches, columns) = self.output(&self.plan.operands()?, &[], options)?;
        batches.save(&columns, path.as_ref(), options)
    }

    /// Writes a folder at `path` with a `key=value` folder for each value of the columns `by`, as Spark's `partitionBy`
    /// does. It appears whole or not at all, and replaces only a folder that was written so and has not changed since.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let (path, out) = (folder.path().join("in.csv"), folder.path().join("out"));
    /// # std::fs::write(&path, "shop,price\na,9\nb,3\n").unwrap();
    /// let sales = brimful_table::DataFrame::read(&ctx, &path)?;
    /// sales.save_partitioned(&out, &["shop"], sales.style())?;
    /// assert_eq!(std::fs::read_to_string(out.join("shop=b/part-00000.csv")).unwrap(), "price\n3\n");
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn save_partitioned(
        &self,
        path: impl AsRef<Path>,
        by: &[impl AsRef<str>],
        options: WriteOptions,
    ) -> Result<()> {
        let keys = parse_list(by, |name| self.plan.find(name))?;
        let mut operands = self.plan.operands()?;
        let has_columns = !operands.is_empty();
        operands.retain(|operand| !keys.iter().any(|key| key.is_same(operand)));
        if has_columns && operands.is_empty() {
            return Err(Error::setting("all columns would be folders; leave one for the files"));
        }
        if keys.iter().enumerate().any(|(i, key)| keys[..i].iter().any(|other| other.is_same(key))) {
            return Err(Error::setting("a column can make folders only once"));
        }
        let (mut batches, columns) = self.output(&operands, &keys, options)?;
        let names = keys.iter().map(|key| key.column().name.clone());
        let keys = Vec::from_iter(names.zip(batches.places.split_off(operands.len())));
        batches.save_partitioned(&columns, &keys, path.as_ref(), options)
    }

    /// The batches with the `written` operands as a format takes them, and then `others`. Returns the columns of the former.
    fn output(&self, written: &[Operand], others: &[Operand], options: WriteOptions) -> Result<(Batches, Vec<Column>)> {
        let batches = match options.format {
            Format::Parquet | Format::Arrow => return self.plan.typed_batches(written, others),
            Format::Jsonl => self.plan.json_batches(written, others)?,
            format if format == Format::Lines || options.decimal != self.style.decimal => {
                self.plan.retyped_batches(written, others)?
            }
            _ => self.plan.batches(written.iter().chain(others))?,
        };
        Ok((batches, written.iter().map(|operand| operand.column().clone()).collect()))
    }

    /// The rows in order, with the types that Parquet would get.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let path = folder.path().join("days.csv");
    /// # std::fs::write(&path, "day,visits\n2024-01-31,7\n").unwrap();
    /// use brimful_table::{DataFrame, arrow_schema::DataType};
    ///
    /// let batch = DataFrame::read(&ctx, &path)?.batches()?.next().unwrap()?;
    /// assert_eq!(batch.column(0).data_type(), &DataType::Date32);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn batches(&self) -> Result<RecordBatches> {
        let (batches, columns) = self.plan.typed_batches(&self.plan.operands()?, &[])?;
        let packing = Packing::new(&batches.places);
        let export = Export::new(columns, &packing.places);
        let unpacker = packing.unpacker(batches.context().sizing())?;
        Ok(RecordBatches { rows: batches.pack(&packing).values().iter()?, unpacker, export })
    }

    /// The same as a dataset, whose batches are lent to your closures on the engine's threads.
    pub fn to_rdd(&self) -> Result<(SchemaRef, Rdd<RecordBatch>)> {
        let (batches, columns) = self.plan.typed_batches(&self.plan.operands()?, &[])?;
        let export = Export::new(columns, &batches.places);
        Ok((export.schema.clone(), batches.rdd().try_map(move |batch| export.of(batch))))
    }
}
