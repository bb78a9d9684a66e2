//! Tables whose columns all have types and go by position, for a front end that has bound its own names. `brimful-sql`
//! lowers queries to them. Values compare as they do in SQL: text by its bytes, whatever it spells.
//!
//! ```
//! # let (ctx, folder) = (brimful::Context::builder().memory("32m").build()?, tempfile::tempdir().unwrap());
//! # let [sales, out] = ["sales.csv", "out.csv"].map(|name| folder.path().join(name));
//! # std::fs::write(&sales, "region,qty\nnorth,2\nnorth,3\n").unwrap();
//! use brimful_table::DataFrame;
//! use brimful_table::relation::{Aggregate, Files};
//!
//! let (sales, _) = Files::of(&DataFrame::read(&ctx, &sales)?)?.relation(|_| true)?;
//! sales.aggregate(&[0], &[(Aggregate::Sum, Some(1))])?.named(&["region", "total"]).save(&out)?;
//! assert_eq!(std::fs::read_to_string(out).unwrap(), "region,total\nnorth,5\n");
//! # Ok::<(), brimful::Error>(())
//! ```

mod compute;
mod files;
mod join;
mod presumed;
mod unnest;
mod window;

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::{Field as ArrowField, Schema};
use brimful::batch::{Batches, Place, ValueType};
use brimful::table::{Column, Columns, Format};
use brimful::{Rdd, Result, Shared};
pub use compute::{Comparison, Computation};
pub use files::Files;
pub use join::Join;
use parking_lot::Mutex;
pub use window::{Bound, Frame, Window, WindowFunction};

use crate::DataFrame;
use crate::operand::Operand;
pub use crate::ops::{Aggregate, JoinKey, Spread};
use crate::ops::{Aggregation, Sorting, aggregate};
use crate::plan::{Operator, Plan};
use crate::pruning::Hint;
use crate::value::{Field, Purpose};

/// A lazy table of typed columns. A column that is not there is a bug in the caller, and panics.
#[derive(Clone)]
pub struct Relation {
    plan: Plan,
    columns: Arc<Columns>,
}

/// A column to sort by.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct SortKey {
    /// The column.
    pub column: usize,
    /// Whether the greatest values come first.
    pub descending: bool,
    /// Whether nulls come before all values.
    pub nulls_first: bool,
}

type MakeBatches = dyn Fn(&Relation, &[usize]) -> Result<Batches> + Send + Sync;

/// An operator with one input.
#[derive(Clone)]
struct Step {
    input: Relation,
    columns: Arc<Columns>,
    /// For each column, the one of the input that a test of it may be applied to first.
    sources: Arc<[Option<usize>]>,
    batches: Arc<MakeBatches>,
}

impl Step {
    fn relation(self) -> Relation {
        let columns = self.columns.clone();
        Relation { plan: Plan::computed(&[&self.input.plan.clone()], columns.clone(), self), columns }
    }
}

impl Operator for Step {
    fn batches(&self, needed: &[usize]) -> Result<Batches> {
        (self.batches)(&self.input, needed)
    }

    fn hinted(&self, hint: &Hint) -> Option<Plan> {
        let source = self.input.operand(self.sources[hint.operand().index()?]?);
        let input = Relation { plan: self.input.plan.hinted(&hint.clone().of(&source)), ..self.input.clone() };
        Some(Self { input, ..self.clone() }.relation().plan)
    }
}

impl Relation {
    fn of_plan(plan: Plan) -> Result<Self> {
        Ok(Self { columns: plan.columns(true)?, plan })
    }

    fn of_operator(inputs: &[&Plan], columns: impl IntoIterator<Item = Column>, operator: impl Operator) -> Self {
        let columns: Arc<Columns> = Arc::new(columns.into_iter().collect());
        Self { plan: Plan::computed(inputs, columns.clone(), operator), columns }
    }

    /// The table of Arrow `batches`, which all have this `schema`.
    pub fn of_batches(schema: &Schema, batches: &Rdd<RecordBatch>) -> Result<Self> {
        Self::of_plan(DataFrame::of_batches(schema, batches).plan)
    }

    /// How many columns it has.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// The type of a column.
    pub fn value_type(&self, column: usize) -> &ValueType {
        self.columns[column].value_type().expect("the columns of a relation have types")
    }

    /// A column as Arrow programs see it.
    pub fn field(&self, column: usize) -> ArrowField {
        self.columns[column].field().expect("the columns of a relation have types")
    }

    fn operand(&self, column: usize) -> Operand {
        Operand::new(&self.columns, column)
    }

    fn stored(&self, column: usize, purpose: Purpose) -> Field {
        Field::stored(self.operand(column), purpose)
    }

    fn order_field(&self, key: SortKey) -> Field {
        let mut field = self.stored(key.column, Purpose::Order);
        field.modifiers.descending = key.descending;
        field.modifiers.nulls_first = key.nulls_first;
        field
    }

    fn batches(&self, columns: impl IntoIterator<Item = usize>) -> Result<Batches> {
        self.plan.batches(&Vec::from_iter(columns.into_iter().map(|column| self.operand(column))))
    }

    /// Its own columns, each with itself as its source.
    fn passed_on(&self) -> impl Iterator<Item = (Column, Option<usize>)> {
        self.columns.iter().cloned().zip((0..).map(Some))
    }

    /// The same where no test may be applied first.
    fn sealed(&self) -> impl Iterator<Item = (Column, Option<usize>)> {
        self.columns.iter().map(|column| (column.clone(), None))
    }

    fn step(
        &self,
        columns: impl IntoIterator<Item = (Column, Option<usize>)>,
        batches: impl Fn(&Self, &[usize]) -> Result<Batches> + Shared,
    ) -> Self {
        let (columns, sources): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let columns = Arc::new(columns.into_iter().collect());
        Step { input: self.clone(), columns, sources: sources.into(), batches: Arc::new(batches) }.relation()
    }

    /// These columns alone, in this order.
    pub fn select(&self, columns: &[usize]) -> Self {
        let chosen = columns.to_vec();
        let columns = columns.iter().map(|&column| (self.columns[column].clone(), Some(column)));
        self.step(columns, move |input, needed| input.batches(needed.iter().map(|&column| chosen[column])))
    }

    /// The same rows, whose operator has this `name` in the context's metrics.
    pub fn measured(&self, name: &str) -> Self {
        let name = name.to_owned();
        self.step(self.passed_on(), move |input, needed| Ok(input.batches(needed.iter().copied())?.measured(&name)))
    }

    /// One row for each value of the `keys`, or for the whole table if there are none: the keys, and then the
    /// `aggregates`, each of a column. One without a column counts the rows.
    pub fn aggregate(&self, keys: &[usize], aggregates: &[(Aggregate, Option<usize>)]) -> Result<Self> {
        let mut aggregation = Aggregation::new(keys.iter().map(|&key| self.stored(key, Purpose::Equality)).collect());
        for &(aggregate, column) in aggregates {
            aggregation.add(String::new(), aggregate, column.map(|column| self.stored(column, aggregate.purpose())))?;
        }
        let columns = aggregation.columns().into_iter().enumerate();
        let columns = columns.map(|(number, (column, _))| (column, keys.get(number).copied()));
        let aggregation = Arc::new(aggregation);
        Ok(self.step(columns, move |input, needed| Ok(aggregate(&input.plan, &aggregation)?.select(needed))))
    }

    /// The rows in order, or only the `top` ones. Ties keep their order.
    pub fn sort(&self, keys: &[SortKey], top: Option<u64>) -> Self {
        let keys = Vec::from_iter(keys.iter().map(|&key| self.order_field(key)));
        self.step(self.sealed(), move |input, needed| {
            Sorting { input: input.plan.clone(), keys: keys.clone(), top, note: None }.batches(needed)
        })
    }

    /// Up to `count` rows after the first `skip`. The input is read no further than those need.
    pub fn limit(&self, skip: u64, count: u64) -> Self {
        self.step(self.sealed(), move |input, needed| Ok(input.batches(needed.iter().copied())?.limit(skip, count)))
    }

    /// The same rows, which are kept in memory or on disk once they have been computed.
    pub fn persisted(&self) -> Self {
        let kept: Mutex<Option<Batches>> = Mutex::default();
        self.step(self.sealed(), move |input, needed| {
            let kept = &mut *kept.lock();
            let all = kept.take().map_or_else(|| input.batches(0..input.width()).map(|all| all.persisted()), Ok)?;
            Ok(kept.insert(all).clone().select(needed))
        })
    }

    /// Its rows and then those of `others`, whose columns are given the types of its own.
    pub fn union(&self, others: &[Self]) -> Self {
        let inputs = Vec::from_iter([self].into_iter().chain(others).cloned());
        let plans = Vec::from_iter([self].into_iter().chain(others).map(|input| &input.plan));
        Self::of_operator(&plans, self.columns.iter().cloned(), move |needed: &[usize]| {
            let types = Vec::from_iter(needed.iter().map(|&column| inputs[0].value_type(column).clone()));
            let places =
                Vec::from_iter(types.iter().cloned().enumerate().map(|(array, own)| Place::Values(array, own)));
            let mut parts = Vec::new();
            for input in &inputs {
                let batches = input.batches(needed.iter().copied())?;
                let arrays = Vec::from_iter(batches.places.iter().map(Place::array).zip(types.clone()));
                let aligned = batches.flat_map("select", (places.len(), Vec::new()), move |batch, _, sink| {
                    let arrays = arrays.iter().map(|(array, own)| own.adopt(&batch.arrays[*array]));
                    sink(&batch.with_arrays(arrays.collect::<Result<_>>()?))
                });
                parts.push(aligned.rdd());
            }
            let all = parts[0].context().clone().union(parts);
            Ok(Batches::new(all, places.len(), places))
        })
    }

    /// The table whose columns have these `names`. It is written as CSV unless another format is asked for.
    pub fn named(&self, names: &[impl AsRef<str>]) -> DataFrame {
        let columns =
            self.passed_on().zip(names).map(|((column, source), name)| (column.renamed(name.as_ref()), source));
        let named = self.step(columns, |input, needed| input.batches(needed.iter().copied()));
        DataFrame { plan: named.plan, style: Format::Csv.into() }
    }
}
