//! From DataFusion's logical plan to a relation.

mod aggregate;
mod filter;
mod join;
mod join_order;
mod subquery;
mod unnest;
mod window;

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, new_null_array};
use arrow::datatypes::{DataType, Field, Schema};
use brimful::Context;
use brimful_table::relation::{Computation, Relation, SortKey};
use datafusion_common::config::ConfigOptions;
use datafusion_common::tree_node::TreeNodeRecursion;
use datafusion_common::{Column, DFSchema, DFSchemaRef, ScalarValue};
use datafusion_expr::execution_props::ExecutionProps;
use datafusion_expr::{
    Expr, ExprSchemable, FetchType, Limit, LogicalPlan, SkipType, SortExpr, TableScan, Union, Values, cast,
};

use crate::error::{Result, unsupported};
use crate::estimate::{ColumnEstimate, Estimate};
use crate::expression::{compile, constant};
use crate::functions::time;
use crate::tables::Table;

/// A part of a plan.
#[derive(Clone)]
pub struct Lowered {
    relation: Relation,
    /// The names and types by which expressions know the relation's columns.
    schema: DFSchemaRef,
    estimate: Estimate,
    step: Arc<Step>,
}

/// What `EXPLAIN` says of a part.
#[derive(Default)]
struct Step {
    text: String,
    rows: f64,
    inputs: Vec<Arc<Step>>,
}

impl Step {
    fn write(&self, depth: usize, lines: &mut Vec<String>) {
        lines.push(format!("{}{} (about {:.0} rows)", "  ".repeat(depth), self.text, self.rows));
        self.inputs.iter().for_each(|input| input.write(depth + 1, lines));
    }
}

impl Lowered {
    /// The same with a step of its own above its `inputs`.
    fn explained(self, text: impl ToString, inputs: &[&Self]) -> Self {
        let inputs = inputs.iter().map(|input| input.step.clone()).collect();
        let text: String = text.to_string().chars().take(400).collect();
        let relation = self.relation.measured(&text);
        Self { relation, step: Step { text, rows: self.estimate.rows, inputs }.into(), ..self }
    }

    fn width(&self) -> usize {
        self.relation.width()
    }

    fn column(&self, column: usize) -> Expr {
        Expr::Column(self.schema.qualified_field(column).into())
    }

    /// These columns, under the names of `schema`.
    fn select(&self, columns: &[usize], schema: &DFSchemaRef) -> Self {
        let estimate = self.estimate.select(columns);
        Self { relation: self.relation.select(columns), schema: schema.clone(), estimate, step: self.step.clone() }
    }
}

pub struct Lowering {
    ctx: Context,
    properties: ExecutionProps,
    /// How many columns have been given a name of our own.
    names: usize,
    runs_subqueries: bool,
    /// The subqueries that stand for one value, in the order in which they were met.
    subqueries: Vec<Arc<Step>>,
    values: HashMap<Arc<LogicalPlan>, ScalarValue>,
    /// The groupings that the plan has more than once, as a table of `WITH` may. Each is computed once, and kept.
    repeated: HashMap<LogicalPlan, Option<Lowered>>,
}

impl Lowering {
    pub fn new(ctx: &Context, config: &Arc<ConfigOptions>, plan: &LogicalPlan) -> Result<Self> {
        let mut seen = HashSet::new();
        let mut repeated = HashMap::new();
        plan.apply_with_subqueries(|step| {
            if !matches!(step, LogicalPlan::Aggregate(_)) || seen.insert(step.clone()) {
                return Ok(TreeNodeRecursion::Continue);
            }
            repeated.insert(step.clone(), None);
            Ok(TreeNodeRecursion::Jump)
        })?;
        let mut properties = ExecutionProps::new();
        properties.mark_start_execution(config.clone());
        let (subqueries, values) = Default::default();
        Ok(Self { ctx: ctx.clone(), properties, names: 0, runs_subqueries: false, subqueries, values, repeated })
    }

    /// The lines that describe a plan, after those of its subqueries.
    pub fn explain(&self, lowered: &Lowered) -> Vec<String> {
        let mut lines = Vec::new();
        self.subqueries.iter().chain([&lowered.step]).for_each(|step| step.write(0, &mut lines));
        lines
    }

    /// The relation, with text in place of intervals, which the formats cannot hold.
    pub fn printable(&mut self, lowered: &Lowered) -> Result<Relation> {
        let printable = |column: usize| match lowered.schema.field(column).data_type() {
            own if time::is_span(own) => cast(time::as_interval(lowered.column(column), own), DataType::Utf8View),
            DataType::Null => cast(lowered.column(column), DataType::Utf8View),
            _ => lowered.column(column),
        };
        let exprs = Vec::from_iter((0..lowered.width()).map(printable));
        Ok(self.project(lowered, &exprs, &lowered.schema)?.relation)
    }

    pub fn lower(&mut self, plan: &LogicalPlan) -> Result<Lowered> {
        match matches!(plan, LogicalPlan::Aggregate(_)).then(|| self.repeated.get(plan)).flatten() {
            None => self.lower_step(plan),
            Some(Some(kept)) => Ok(kept.clone()),
            Some(None) => {
                let lowered = self.lower_step(plan)?;
                let kept = Lowered { relation: lowered.relation.persisted(), ..lowered.clone() }
                    .explained("Kept", &[&lowered]);
                self.repeated.insert(plan.clone(), Some(kept.clone()));
                Ok(kept)
            }
        }
    }

    fn lower_step(&mut self, plan: &LogicalPlan) -> Result<Lowered> {
        let input = match plan {
            LogicalPlan::TableScan(scan) => return Ok(Self::scan(scan).explained(plan.display(), &[])),
            LogicalPlan::EmptyRelation(empty) => return self.empty(empty.produce_one_row, plan.schema()),
            LogicalPlan::Values(values) => return self.values(values),
            LogicalPlan::Union(union) => return self.union(union),
            LogicalPlan::Join(join) => return self.join(plan, join),
            LogicalPlan::AsOfJoin(_) => return unsupported("ASOF JOIN", "asof"),
            _ if let [input] = plan.inputs()[..] => self.lower(input)?,
            _ => return unsupported(plan.display(), ""),
        };
        let lowered = match plan {
            LogicalPlan::SubqueryAlias(_) => return Ok(Lowered { schema: plan.schema().clone(), ..input }),
            LogicalPlan::Subquery(subquery) if subquery.outer_ref_columns.is_empty() => return Ok(input),
            LogicalPlan::Subquery(_) => return unsupported("this form of LATERAL", "lateral"),
            LogicalPlan::Projection(projection) => self.project(&input, &projection.expr, plan.schema())?,
            LogicalPlan::Filter(filter) => self.filter(&input, &filter.predicate)?,
            LogicalPlan::Aggregate(aggregate) => self.aggregate(&input, aggregate)?,
            LogicalPlan::Window(window) => self.window(&input, window)?,
            LogicalPlan::Unnest(unnest) => self.unnest(&input, unnest)?,
            LogicalPlan::Limit(limit) => Self::limit(&input, limit)?,
            LogicalPlan::Sort(sort) => {
                let mut keyed = input.clone();
                let keys = self.sort_keys(&mut keyed, &sort.expr)?;
                keyed.relation = keyed.relation.sort(&keys, sort.fetch.map(|top| top as u64));
                keyed.estimate.rows = keyed.estimate.rows.min(sort.fetch.map_or(f64::MAX, |top| top as f64));
                keyed.select(&Vec::from_iter(0..input.width()), plan.schema())
            }
            _ => return unsupported(plan.display(), ""),
        };
        Ok(lowered.explained(plan.display(), &[&input]))
    }

    /// A field with a name that no other has.
    fn unnamed(&mut self, data_type: DataType) -> Field {
        self.names += 1;
        Field::new(format!("#{}", self.names), data_type, true)
    }

    /// Gives `lowered` a `relation` that has its columns and then more, of these `types`.
    fn widen(&mut self, lowered: &mut Lowered, relation: Relation, types: Vec<DataType>) -> Result<Vec<usize>> {
        let added = Vec::from_iter(lowered.width()..relation.width());
        let more = Schema::new(Vec::from_iter(types.into_iter().map(|data_type| self.unnamed(data_type))));
        lowered.schema = lowered.schema.join(&more.try_into()?)?.into();
        lowered.estimate.columns.resize(relation.width(), ColumnEstimate::unknown(lowered.estimate.rows));
        lowered.relation = relation;
        Ok(added)
    }

    fn compile(&mut self, expr: &Expr, schema: &DFSchema) -> Result<Computation> {
        let expr = self.without_subqueries(expr.clone())?;
        Ok(compile(&expr, schema, &self.properties)?)
    }

    /// The columns that hold some expressions. Those that are not there yet are added.
    fn columns(&mut self, lowered: &mut Lowered, exprs: &[Expr]) -> Result<Vec<usize>> {
        let mut computations = Vec::new();
        let mut known: HashMap<Expr, usize> = HashMap::new();
        let mut columns = Vec::new();
        for expr in exprs {
            let expr = expr.clone().unalias_nested().data;
            let column = match (&expr, known.get(&expr)) {
                (Expr::Column(column), _) => lowered.schema.index_of_column(column)?,
                (_, Some(&column)) if !expr.is_volatile() => column,
                _ => {
                    computations.push(self.compile(&expr, &lowered.schema)?);
                    lowered.width() + computations.len() - 1
                }
            };
            known.insert(expr, column);
            columns.push(column);
        }
        if !computations.is_empty() {
            let types = computations.iter().map(|computation| computation.field.data_type().clone()).collect();
            self.widen(lowered, lowered.relation.extend(computations), types)?;
        }
        Ok(columns)
    }

    fn column(&mut self, lowered: &mut Lowered, expr: Expr) -> Result<usize> {
        Ok(self.columns(lowered, &[expr])?[0])
    }

    fn project(&mut self, input: &Lowered, exprs: &[Expr], schema: &DFSchemaRef) -> Result<Lowered> {
        let mut extended = input.clone();
        let columns = self.columns(&mut extended, exprs)?;
        Ok(extended.select(&columns, schema))
    }

    fn sort_keys(&mut self, lowered: &mut Lowered, order: &[SortExpr]) -> Result<Vec<SortKey>> {
        let exprs = order.iter().map(|key| orderable(&key.expr, &lowered.schema)).collect::<Result<Vec<_>>>()?;
        let key =
            |(column, key): (usize, &SortExpr)| SortKey { column, descending: !key.asc, nulls_first: key.nulls_first };
        Ok(self.columns(lowered, &exprs)?.into_iter().zip(order).map(key).collect())
    }

    fn scan(scan: &TableScan) -> Lowered {
        let table: &Table = (&*scan.source as &dyn Any).downcast_ref().expect("the provider has no other tables");
        let all = Vec::from_iter(0..table.relation.width());
        let columns = scan.projection.as_ref().unwrap_or(&all);
        let (relation, estimate) = (table.relation.select(columns), table.estimate.select(columns));
        Lowered { relation, schema: scan.projected_schema.clone(), estimate, step: Arc::default() }
    }

    /// No rows, or one of nulls.
    fn empty(&self, has_row: bool, schema: &DFSchemaRef) -> Result<Lowered> {
        let nulls = schema.fields().iter().map(|field| new_null_array(field.data_type(), has_row.into()));
        self.constants(nulls.collect(), has_row.into(), schema)
    }

    fn values(&mut self, values: &Values) -> Result<Lowered> {
        let mut arrays = Vec::new();
        for (column, field) in values.schema.fields().iter().enumerate() {
            let mut cells = Vec::new();
            for row in &values.values {
                cells.push(constant(&self.without_subqueries(row[column].clone())?)?.cast_to(field.data_type())?);
            }
            arrays.push(ScalarValue::iter_to_array(cells)?);
        }
        self.constants(arrays, values.values.len(), &values.schema)
    }

    fn constants(&self, arrays: Vec<ArrayRef>, rows: usize, schema: &DFSchemaRef) -> Result<Lowered> {
        let fields = arrays.iter().map(|array| Field::new("", array.data_type().clone(), true));
        let own = Arc::new(Schema::new(Vec::from_iter(fields)));
        let batch = RecordBatch::try_new_with_options(
            own.clone(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(rows)),
        )?;
        let relation = Relation::of_batches(&own, &self.ctx.range(0..1).map(move |_| batch.clone()))?;
        let estimate = Estimate::unknown(rows as f64, relation.width());
        Ok(Lowered { relation, schema: schema.clone(), estimate, step: Arc::default() }.explained("Values", &[]))
    }

    fn union(&mut self, union: &Union) -> Result<Lowered> {
        let inputs = union.inputs.iter().map(|input| self.lower(input)).collect::<Result<Vec<_>>>()?;
        Ok(self.unite(&inputs, &union.schema)?.explained("Union", &Vec::from_iter(&inputs)))
    }

    /// The rows of all `inputs`, whose columns are cast to the types of `schema`.
    fn unite(&mut self, inputs: &[Lowered], schema: &DFSchemaRef) -> Result<Lowered> {
        let mut relations = Vec::new();
        for input in inputs {
            let conform = |(column, field): (usize, &Arc<Field>)| {
                let is_alike = input.schema.field(column).data_type() == field.data_type()
                    && input.relation.value_type(column) == inputs[0].relation.value_type(column);
                if is_alike { input.column(column) } else { cast(input.column(column), field.data_type().clone()) }
            };
            let exprs = Vec::from_iter(schema.fields().iter().enumerate().map(conform));
            relations.push(self.project(input, &exprs, schema)?.relation);
        }
        let estimate = Estimate::unknown(inputs.iter().map(|input| input.estimate.rows).sum(), schema.fields().len());
        Ok(Lowered {
            relation: relations[0].union(&relations[1..]),
            schema: schema.clone(),
            estimate,
            step: Arc::default(),
        })
    }

    fn limit(input: &Lowered, limit: &Limit) -> Result<Lowered> {
        let (SkipType::Literal(skip), FetchType::Literal(count)) = (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return unsupported("a LIMIT or an OFFSET that is not a constant", "limit");
        };
        let count = count.map_or(u64::MAX, |count| count as u64);
        let estimate = Estimate { rows: input.estimate.rows.min(count as f64), ..input.estimate.clone() };
        Ok(Lowered { relation: input.relation.limit(skip as u64, count), estimate, ..input.clone() })
    }
}

/// An expression that is stored in a form that orders as `expr` does.
fn orderable(expr: &Expr, schema: &DFSchema) -> Result<Expr> {
    match expr.get_type(schema)? {
        own @ DataType::Interval(_) => Ok(time::length(expr.clone(), &own)),
        DataType::Decimal256(..) => unsupported("ordering decimals of more than 38 digits", ""),
        _ => Ok(expr.clone()),
    }
}

/// The column that `expr` is, if it is one.
fn as_column(expr: &Expr) -> Option<&Column> {
    match expr {
        Expr::Alias(alias) => as_column(&alias.expr),
        other => other.try_as_col(),
    }
}
