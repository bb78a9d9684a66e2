//! Guesses at how many rows a step gives. They order joins and choose their held sides, and never change a result.

use std::collections::HashMap;

use brimful::batch::Numbers;
use datafusion_common::{DFSchema, ScalarValue};
use datafusion_expr::utils::split_conjunction;
use datafusion_expr::{BinaryExpr, Expr, Operator};

/// The share of rows that equal a constant, where the number of different values is not known.
const EQUAL: f64 = 0.1;
/// The share that passes any other test.
const OTHER: f64 = 1.0 / 3.0;

#[derive(Clone, Copy)]
pub struct ColumnEstimate {
    /// The rows of the table that it comes from. A filter leaves this and the next as they are, so that a join on a
    /// filtered key keeps the same share of the other side.
    pub source_rows: f64,
    /// How many different values it has there, at most.
    pub distinct: f64,
    /// Whether that number rests on more than the number of rows.
    is_counted: bool,
    /// In the units of its type.
    range: Option<(f64, f64)>,
}

impl ColumnEstimate {
    pub fn unknown(rows: f64) -> Self {
        Self { source_rows: rows.max(1.0), distinct: rows.max(1.0), range: None, is_counted: false }
    }

    pub fn among(values: f64, rows: f64) -> Self {
        Self { distinct: values.min(rows).max(1.0), is_counted: true, ..Self::unknown(rows) }
    }

    pub fn between(least: f64, greatest: f64, rows: f64) -> Self {
        Self { range: Some((least, greatest)), ..Self::among(greatest - least + 1.0, rows) }
    }
}

#[derive(Clone)]
pub struct Estimate {
    pub rows: f64,
    pub columns: Vec<ColumnEstimate>,
}

fn units(value: &ScalarValue) -> Option<f64> {
    match Numbers::of(&value.to_array().ok().filter(|_| !value.is_null())?)? {
        Numbers::Narrow(values) => Some(values[0] as f64),
        Numbers::Wide(values) => Some(values[0] as f64),
        Numbers::Float(_) => None,
    }
}

impl Estimate {
    pub fn unknown(rows: f64, width: usize) -> Self {
        Self { rows, columns: vec![ColumnEstimate::unknown(rows); width] }
    }

    pub fn select(&self, columns: &[usize]) -> Self {
        Self { rows: self.rows, columns: columns.iter().map(|&column| self.columns[column]).collect() }
    }

    /// That of the groups of some `keys`, with so many columns in all.
    pub fn grouped(&self, keys: &[usize], width: usize) -> Self {
        let rows = keys.iter().map(|&key| self.columns[key].distinct).product::<f64>().min(self.rows).max(1.0);
        let mut grouped = Self { rows, ..self.select(keys) };
        grouped.columns.resize(width, ColumnEstimate::unknown(rows));
        grouped
    }

    /// That of the columns of both sides of a join with so many `rows`.
    pub fn joined(&self, right: &Self, rows: f64) -> Self {
        Self { rows, columns: [&self.columns[..], &right.columns].concat() }
    }

    /// That of the column that `expr` is, or is cast from.
    pub fn of(&self, expr: &Expr, schema: &DFSchema) -> ColumnEstimate {
        match expr {
            Expr::Column(column) if let Ok(column) = schema.index_of_column(column) => self.columns[column],
            Expr::Cast(cast) => ColumnEstimate { range: None, ..self.of(&cast.expr, schema) },
            _ => ColumnEstimate::unknown(self.rows),
        }
    }

    /// The share of rows that pass a test.
    pub fn selectivity(&self, test: &Expr, schema: &DFSchema) -> f64 {
        // The bounds on one column are not independent.
        let mut bounds: HashMap<&Expr, (f64, f64)> = HashMap::new();
        let mut share = 1.0;
        for part in split_conjunction(test) {
            if let Expr::BinaryExpr(BinaryExpr { left, op, right }) = part
                && matches!(op, Operator::Lt | Operator::LtEq | Operator::Gt | Operator::GtEq)
                && let Some(value) = right.as_literal().and_then(units)
                && let Some((least, greatest)) = self.of(left, schema).range
            {
                let below = ((value - least) / (greatest - least + 1.0)).clamp(0.0, 1.0);
                let (from, to) = bounds.entry(left).or_insert((0.0, 1.0));
                if matches!(op, Operator::Lt | Operator::LtEq) { *to = to.min(below) } else { *from = from.max(below) }
            } else {
                share *= self.share_of(part, schema);
            }
        }
        let mut shares = Vec::from_iter(bounds.into_values().map(|(from, to)| (to - from).max(0.001)));
        // Every process of a cluster must round alike.
        shares.sort_by(f64::total_cmp);
        share * shares.into_iter().product::<f64>()
    }

    fn share_of(&self, test: &Expr, schema: &DFSchema) -> f64 {
        let equal = |expr: &Expr| match self.of(expr, schema) {
            ColumnEstimate { is_counted: true, distinct, .. } => 1.0 / distinct,
            _ => EQUAL,
        };
        let either = |negated: bool, share: f64| if negated { 1.0 - share } else { share };
        match test {
            Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::Eq | Operator::NotEq), .. }) => {
                either(*op == Operator::NotEq, equal(left))
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                (self.selectivity(left, schema) + self.selectivity(right, schema)).min(1.0)
            }
            Expr::InList(list) => either(list.negated, (equal(&list.expr) * list.list.len() as f64).min(0.9)),
            Expr::Like(like) => either(like.negated, EQUAL),
            Expr::Not(inner) => 1.0 - self.selectivity(inner, schema).min(0.9),
            Expr::IsNull(_) => EQUAL,
            Expr::IsNotNull(_) => 1.0 - EQUAL,
            _ => OTHER,
        }
    }
}
