//! The order of inner joins. Whatever order they were written in, the two parts whose join looks smallest come first.

use std::collections::HashMap;
use std::sync::Arc;

use brimful::JoinKind;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DFSchema, JoinType};
use datafusion_expr::utils::{conjunction, split_conjunction};
use datafusion_expr::{BinaryExpr, Expr, LogicalPlan, Operator};

use super::join::{Condition, Key, Output, key_domain, keys_of};
use super::{Lowered, Lowering, as_column};
use crate::error::{Result, unsupported};
use crate::syntax::unused;

/// A bit for each of the tables that are joined.
type Tables = u64;

/// The tables of neighbouring inner joins, and all that their rows must pass.
#[derive(Default)]
struct Graph {
    parts: Vec<(Tables, Lowered)>,
    /// Each column has a name of its own here.
    owners: HashMap<Column, Tables>,
    /// Sets of columns that must all be equal, so that any two tables in a set can be joined. No table has two columns
    /// in one. Within a part, the columns of a set are equal already.
    equal_columns: Vec<Vec<Column>>,
    /// The keys that those sets do not stand for.
    keys: Vec<Key>,
    tests: Vec<Expr>,
}

/// Whether a step is an inner join, or only picks columns or rows of one.
fn is_joined(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Join(join) => join.join_type == JoinType::Inner,
        LogicalPlan::Filter(filter) => is_joined(&filter.input),
        LogicalPlan::SubqueryAlias(alias) => is_joined(&alias.input),
        LogicalPlan::Projection(it) => it.expr.iter().all(|expr| as_column(expr).is_some()) && is_joined(&it.input),
        _ => false,
    }
}

/// An expression of the columns of `schema`, in terms of the graph's `columns`.
fn renamed(expr: &Expr, schema: &DFSchema, columns: &[Column]) -> Result<Expr> {
    let rename = |expr| match expr {
        Expr::Column(column) => Ok(Transformed::yes(Expr::Column(columns[schema.index_of_column(&column)?].clone()))),
        other => Ok(Transformed::no(other)),
    };
    Ok(expr.clone().transform_up(rename)?.data)
}

impl Graph {
    fn tables(&self, expr: &Expr) -> Tables {
        expr.column_refs().into_iter().fold(0, |tables, column| tables | self.owners[column])
    }

    fn add_table(&mut self, table: Lowered) -> Result<Vec<Column>> {
        let Some(own) = Tables::checked_shl(1, self.parts.len() as u32) else {
            return unsupported(format!("a join of more than {} tables", Tables::BITS), "join");
        };
        let mut fields = Vec::new();
        for (qualifier, field) in table.schema.iter() {
            let name = Column::from((qualifier, field)).flat_name();
            let name = unused(&name, |name| self.owners.contains_key(&Column::from_name(name)));
            self.owners.insert(Column::from_name(&name), own);
            fields.push((None, Arc::new(field.as_ref().clone().with_name(name))));
        }
        let schema = Arc::new(DFSchema::new_with_metadata(fields, HashMap::new())?);
        let columns = schema.columns();
        self.parts.push((own, Lowered { schema, ..table }));
        Ok(columns)
    }

    /// The part that has a column, and the column's place in it.
    fn locate(&self, column: &Column) -> (&Lowered, usize) {
        let (_, part) = self.parts.iter().find(|(own, _)| own & self.owners[column] != 0).expect("it has a part");
        (part, part.schema.index_of_column(column).expect("a part has its columns"))
    }

    fn add_key(&mut self, key: Key) {
        let value_type = |column| {
            let (part, place) = self.locate(column);
            part.relation.value_type(place)
        };
        let columns = match &key {
            Key { sides: [Expr::Column(a), Expr::Column(b)], nulls_match: false } if value_type(a) == value_type(b) => {
                [a, b]
            }
            _ => return self.keys.push(key),
        };
        let set_of = |column: &Column| self.equal_columns.iter().find(|set| set.contains(column)).cloned();
        let [own, other] = columns.map(|column| set_of(column).unwrap_or_else(|| vec![column.clone()]));
        if own.iter().all(|a| other.iter().all(|b| self.owners[a] != self.owners[b])) {
            self.equal_columns.retain(|set| *set != own && *set != other);
            self.equal_columns.push([own, other].concat());
        } else if own != other || own.len() == 1 {
            self.keys.push(key);
        }
    }

    /// The keys between two parts, with the side of the first one first.
    fn keys_between(&self, parts: [Tables; 2]) -> Vec<Key> {
        let is_within = |expr: &Expr, part: Tables| self.tables(expr) != 0 && self.tables(expr) & !part == 0;
        let oriented = |key: &Key| {
            let [a, b] = &key.sides;
            let sides = [[a, b], [b, a]].into_iter().find(|[a, b]| is_within(a, parts[0]) && is_within(b, parts[1]))?;
            Some(Key { sides: sides.map(Expr::clone), ..*key })
        };
        // Keys that come from the same table are then seen to depend on each other.
        let of_largest_table = |set: &[Column], part: Tables| {
            let source_rows = |column| {
                let (part, place) = self.locate(column);
                part.estimate.columns[place].source_rows
            };
            let own = set.iter().filter(|column| self.owners[column] & part != 0);
            own.max_by(|a, b| source_rows(a).total_cmp(&source_rows(b))).cloned().map(Expr::Column)
        };
        let of_set = |set: &Vec<Column>| {
            Some(Key {
                sides: [of_largest_table(set, parts[0])?, of_largest_table(set, parts[1])?],
                nulls_match: false,
            })
        };
        self.equal_columns.iter().filter_map(of_set).chain(self.keys.iter().filter_map(oriented)).collect()
    }

    /// Takes out all that can be tested once two parts are joined.
    fn take_condition(&mut self, parts: [Tables; 2]) -> Condition {
        let keys = self.keys_between(parts);
        let is_due = |graph: &Self, expr: &Expr| graph.tables(expr) & !(parts[0] | parts[1]) == 0;
        let (mut tests, later): (Vec<_>, _) =
            std::mem::take(&mut self.tests).into_iter().partition(|it| is_due(self, it));
        self.tests = later;
        for key in std::mem::take(&mut self.keys) {
            let [a, b] = key.sides.clone();
            if !(is_due(self, &a) && is_due(self, &b)) {
                self.keys.push(key);
            } else if !keys.iter().any(|it| it.sides.contains(&a) && it.sides.contains(&b)) {
                let operator = if key.nulls_match { Operator::IsNotDistinctFrom } else { Operator::Eq };
                tests.push(Expr::BinaryExpr(BinaryExpr::new(a.into(), operator, b.into())));
            }
        }
        Condition { keys, test: conjunction(tests) }
    }

    /// The two parts to join next. Those without keys between them come last.
    fn cheapest(&self) -> [usize; 2] {
        let cost = |&[a, b]: &[usize; 2]| {
            let [(own, left), (other, right)] = [&self.parts[a], &self.parts[b]];
            let keys = self.keys_between([*own, *other]);
            (keys.is_empty(), left.estimate.rows * right.estimate.rows / key_domain([left, right], &keys))
        };
        let pairs = (1..self.parts.len()).flat_map(|b| (0..b).map(move |a| [a, b]));
        let costs = pairs.map(|pair| (cost(&pair), pair));
        costs.min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1))).expect("there are two parts").1
    }
}

impl Lowering {
    pub(super) fn inner_joins(&mut self, plan: &LogicalPlan) -> Result<Lowered> {
        let mut graph = Graph::default();
        let columns = self.gather(plan, &mut graph)?;
        while graph.parts.len() > 1 {
            let [a, b] = graph.cheapest();
            let Condition { keys, test } = graph.take_condition([graph.parts[a].0, graph.parts[b].0]);
            let (other, right) = graph.parts.remove(b);
            let (own, left) = graph.parts[a].clone();
            let mut joined =
                self.pair([&left, &right], &Condition { keys, test: None }, Output::Rows(JoinKind::Inner))?;
            if let Some(test) = test {
                joined = self.filter(&joined, &test)?.explained(format!("Filter: {test}"), &[&joined]);
            }
            graph.parts[a] = (own | other, joined);
        }
        self.project(&graph.parts[0].1, &Vec::from_iter(columns.into_iter().map(Expr::Column)), plan.schema())
    }

    /// Adds a step to the graph, and returns what its columns are called there.
    fn gather(&mut self, plan: &LogicalPlan, graph: &mut Graph) -> Result<Vec<Column>> {
        if !is_joined(plan) {
            return graph.add_table(self.lower(plan)?);
        }
        let mut columns = Vec::new();
        let mut schema = DFSchema::empty();
        for input in plan.inputs() {
            columns.extend(self.gather(input, graph)?);
            schema = schema.join(input.schema())?;
        }
        let test = match plan {
            LogicalPlan::Projection(projection) => {
                let sources = projection.expr.iter().filter_map(as_column);
                return sources.map(|source| Ok(columns[schema.index_of_column(source)?].clone())).collect();
            }
            LogicalPlan::Filter(filter) => Some(&filter.predicate),
            LogicalPlan::Join(join) => {
                for Key { sides: [a, b], nulls_match } in keys_of(join) {
                    let sides = [renamed(&a, &schema, &columns)?, renamed(&b, &schema, &columns)?];
                    graph.add_key(Key { sides, nulls_match });
                }
                join.filter.as_ref()
            }
            _ => None,
        };
        for part in test.into_iter().flat_map(split_conjunction) {
            graph.tests.push(renamed(part, &schema, &columns)?);
        }
        Ok(columns)
    }
}
