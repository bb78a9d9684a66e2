//! Tables to and from the datasets of the core.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use brimful::batch::{Batch, Batches, Place};
use brimful::table::{Column, Format, Table, WriteOptions};
use brimful::{Error, Rdd, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::DataFrame;
use crate::plan::Plan;

impl DataFrame {
    /// The table of Arrow `batches`, which all have this `schema`. Each counts as your own memory while it is lent.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// use brimful_table::arrow_array::record_batch;
    ///
    /// let batch = record_batch!(("n", Int32, [3, 1, 2])).unwrap();
    /// let table = brimful_table::DataFrame::of_batches(&batch.schema(), &ctx.range(0..2).map(move |_| batch.clone()));
    /// assert_eq!(table.distinct(&["n"])?.batches()?.next().unwrap()?.num_rows(), 3);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn of_batches(schema: &Schema, batches: &Rdd<RecordBatch>) -> Self {
        let columns = Vec::from_iter(schema.fields().iter().map(|field| Column::of_field(field)));
        let types = Vec::from_iter(columns.iter().filter_map(|column| column.value_type().cloned()));
        let places = Vec::from_iter(types.iter().cloned().enumerate().map(|(array, own)| Place::Values(array, own)));
        let most_bytes = batches.context().sizing().batch();
        let bounded = batches.try_flat_map(move |whole, out| {
            if whole.num_columns() != types.len() {
                return Err(Error::misuse("a batch has other columns than the table's schema").into());
            }
            let whole = Batch::new(whole.num_rows(), whole.columns().into());
            Ok(whole.each_slice(Batch::MOST_ROWS, |slice| {
                let arrays =
                    types.iter().zip(&slice.arrays).map(|(own, array)| own.adopt(array)).collect::<Result<_>>()?;
                slice.with_arrays(arrays).each_bounded(most_bytes, &mut |batch, _| {
                    out.extend((batch.len > 0).then_some(batch));
                    Ok(())
                })
            })?)
        });
        Self::of(columns, Batches::new(bounded, places.len(), places), Format::Parquet.into())
    }

    /// The table of your own records, with a column for each field. [`DataFrame::records`] leads back.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// #[derive(serde::Serialize, serde::Deserialize)]
    /// struct Sale { shop: String, qty: u32 }
    ///
    /// let sales = ctx.range(0..4).map(|&n| Sale { shop: "north".into(), qty: n as u32 });
    /// let totals = brimful_table::DataFrame::of_records(&sales).group_by(&["shop"], &["sum:qty"])?.unordered();
    /// assert_eq!(totals.records::<(String, u64)>()?.collect()?, [("north".to_owned(), 6)]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn of_records<T: Serialize + DeserializeOwned + 'static>(records: &Rdd<T>) -> Self {
        match records.to_batches() {
            Some((columns, batches)) => Self::of(columns.to_vec(), batches, Format::Csv.into()),
            None => Self::of_rows(&records.to_table(), Format::Csv.into()),
        }
    }

    /// The rows as your own records, which find their columns as those of [`Context::records`](brimful::Context::records) do.
    pub fn records<T: DeserializeOwned + 'static>(&self) -> Result<Rdd<T>> {
        Ok(self.to_rows()?.records(&self.plan.conventions().nulls))
    }

    /// The rows as cells, in which typed values have their spelling. [`DataFrame::of_rows`] leads back.
    pub fn to_rows(&self) -> Result<Table> {
        let rows = self.plan.batches(&self.plan.operands()?)?.rows();
        Ok(Table { columns: self.columns()?.iter().cloned().collect(), rows })
    }

    /// The table of rows of cells, as [`Rdd::to_table`] makes them of your own records.
    pub fn of_rows(table: &Table, style: WriteOptions) -> Self {
        let cells = table.columns.iter().map(|own| if own.is_text { own.clone() } else { Column::typed(&own.name) });
        Self::of(cells.collect(), Batches::of_rows(&table.rows, table.columns.len()), style)
    }

    fn of(columns: Vec<Column>, batches: Batches, style: WriteOptions) -> Self {
        let select = move |needed: &[usize]| Ok(batches.clone().select(needed));
        Self { plan: Plan::computed(&[], Arc::new(columns.into_iter().collect()), select), style }
    }
}
