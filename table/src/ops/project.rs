//! Choosing columns, computing them, and taking them from the caller.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema};
use brimful::batch::{Batch, Batches, Place};
use brimful::table::{Column, Format, Table, WriteOptions};
use brimful::{BoxError, Error, Rdd, Result, Shared};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::DataFrame;
use crate::names::parse_list;
use crate::operand::Operand;
use crate::output::Export;
use crate::plan::{Lineage, Operator, Plan};

/// Computes a column from a batch of others. Any closure of that form is one.
pub trait Expression: Shared {
    /// One value for each row. The array counts as your own memory, so keep it about as large as the batch.
    fn evaluate(&self, inputs: &RecordBatch) -> Result<ArrayRef, BoxError>;

    /// For how many of the first rows it takes about `bytes` at most, and what the first row takes if that is more. A
    /// [`Relation`](crate::relation::Relation) asks before it evaluates them. By default, all rows fit.
    fn rows_within(&self, inputs: &RecordBatch, bytes: usize) -> (usize, usize) {
        (inputs.num_rows(), bytes)
    }
}

impl<F: Fn(&RecordBatch) -> Result<ArrayRef, BoxError> + Shared> Expression for F {
    fn evaluate(&self, inputs: &RecordBatch) -> Result<ArrayRef, BoxError> {
        self(inputs)
    }
}

impl<F: Fn(&[usize]) -> Result<Batches> + Shared> Operator for F {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        self(needed)
    }
}

impl DataFrame {
    /// The table with these columns alone, in this order.
    pub fn select(&self, columns: &[impl AsRef<str>]) -> Result<Self> {
        let operands = parse_list(columns, |name| self.plan.find(name))?;
        let columns = operands.iter().map(Operand::passed_on).collect();
        let input = self.plan.clone();
        let select = move |needed: &[usize]| input.batches(needed.iter().map(|&column| &operands[column]));
        Ok(self.with(Plan::new(&[&self.plan], columns, select)))
    }

    /// The table with one more column, which an `expression` computes from the `inputs`. Those have the types that
    /// [`DataFrame::batches`] would give them.
    ///
    /// ```
    /// # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
    /// # let (path, out) = (folder.path().join("in.csv"), folder.path().join("out.csv"));
    /// # std::fs::write(&path, "id,qty\n007,2\n").unwrap();
    /// use brimful_table::arrow_array::{ArrayRef, Int64Array, RecordBatch, cast::AsArray, types::Int64Type};
    /// use brimful_table::arrow_schema::{DataType, Field};
    ///
    /// let double = |inputs: &RecordBatch| {
    ///     let doubled: Int64Array = inputs.column(0).as_primitive::<Int64Type>().unary(|qty| 2 * qty);
    ///     Ok(std::sync::Arc::new(doubled) as ArrayRef)
    /// };
    /// let table = brimful_table::DataFrame::read(&ctx, &path)?;
    /// table.with_column(&Field::new("twice", DataType::Int64, true), &["qty"], double)?.save(&out)?;
    /// assert_eq!(std::fs::read_to_string(out).unwrap(), "id,qty,twice\n007,2,4\n");
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn with_column(&self, field: &Field, inputs: &[impl AsRef<str>], expression: impl Expression) -> Result<Self> {
        let inputs = parse_list(inputs, |name| self.plan.find(name))?;
        let operands = self.plan.operands()?;
        let computed = Column::of_field(field);
        let value_type = computed.value_type().cloned().expect("it has a field");
        let columns = operands.iter().map(Operand::passed_on).chain([(computed, Lineage::Computed(None))]).collect();
        let (input, expression) = (self.plan.clone(), std::sync::Arc::new(expression));
        let compute = move |needed: &[usize]| {
            let passed = Vec::from_iter(needed.iter().filter_map(|&column| operands.get(column).cloned()));
            if passed.len() == needed.len() {
                return input.batches(&passed);
            }
            let (mut batches, typed) = input.typed_batches(&inputs, &passed)?;
            let mut passed = batches.places.split_off(inputs.len()).into_iter();
            let export = Export::new(typed, &batches.places);
            let (own, expression) = (value_type.clone(), expression.clone());
            let computed = batches.derive_values(value_type.clone(), move |batch| {
                let array = expression.evaluate(&export.of(batch)?).map_err(Error::user)?;
                if array.len() != batch.len {
                    return Err(Error::misuse(format!(
                        "an expression gave {} values for {} rows",
                        array.len(),
                        batch.len
                    )));
                }
                own.adopt(&array)
            });
            let place = |column: &usize| if *column < operands.len() { passed.next() } else { Some(computed.clone()) };
            Ok(batches.with_places(needed.iter().filter_map(place).collect()))
        };
        Ok(self.with(Plan::new(&[&self.plan], columns, compute)))
    }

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
        let columns = columns.into_iter().map(|column| (column, Lineage::Computed(None))).collect();
        Self { plan: Plan::new(&[], columns, move |needed: &[usize]| Ok(batches.clone().select(needed))), style }
    }
}
