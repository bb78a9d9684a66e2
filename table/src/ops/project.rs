//! Choosing columns, computing them, and taking them from the caller.

use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::Field;
use brimful::table::Column;
use brimful::{BoxError, Error, Result, Shared};

use crate::DataFrame;
use crate::names::parse_list;
use crate::operand::Operand;
use crate::output::Export;
use crate::plan::{Lineage, Plan};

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
}
