//! Filters. What compares a column with constants is tested first, and can be applied to a file's statistics.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use arrow::datatypes::DataType;
use brimful_table::relation::{Comparison, Computation};
use datafusion_common::{Column, DFSchema, ScalarValue};
use datafusion_expr::utils::{conjunction, split_conjunction_owned};
use datafusion_expr::{BinaryExpr, Expr, ExprSchemable, Operator};

use super::{Lowered, Lowering};
use crate::error::Result;

/// A longer list is looked up in a hash set.
const MOST_CONSTANTS: usize = 16;

fn accepted(operator: Operator) -> Option<&'static [Ordering]> {
    Some(match operator {
        Operator::Eq => &[Equal],
        Operator::NotEq => &[Less, Greater],
        Operator::Lt => &[Less],
        Operator::LtEq => &[Less, Equal],
        Operator::Gt => &[Greater],
        Operator::GtEq => &[Greater, Equal],
        _ => return None,
    })
}

/// The column, the orderings and the constants of a test, if it has the form of a [`Comparison`].
fn parts(test: &Expr) -> Option<(&Column, &'static [Ordering], Vec<ScalarValue>)> {
    match test {
        Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
            let (mut left, right) = parts(left).zip(parts(right)).filter(|(a, b)| (a.0, a.1) == (b.0, b.1))?;
            left.2.extend(right.2);
            Some(left)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => match (&**left, &**right) {
            (Expr::Column(column), Expr::Literal(value, _)) => Some((column, accepted(*op)?, vec![value.clone()])),
            (Expr::Literal(value, _), Expr::Column(column)) => {
                Some((column, accepted(op.swap()?)?, vec![value.clone()]))
            }
            _ => None,
        },
        Expr::InList(list) if !list.negated => {
            let constants = list.list.iter().map(|item| item.as_literal().cloned()).collect::<Option<_>>()?;
            Some((list.expr.try_as_col()?, &[Equal], constants))
        }
        _ => None,
    }
}

fn comparison(input: &Lowered, test: &Expr) -> Option<Comparison> {
    let (column, accepted, constants) = parts(test)?;
    let column = input.schema.index_of_column(column).ok()?;
    let (own, stored) = (input.schema.field(column).data_type(), input.relation.value_type(column));
    let is_alike = |value: &ScalarValue| !value.is_null() && value.data_type() == *own;
    if constants.len() > MOST_CONSTANTS || !constants.iter().all(is_alike) || !Comparison::suits(stored) {
        return None;
    }
    let constants = stored.adopt(&ScalarValue::iter_to_array(constants).ok()?).ok()?;
    Some(Comparison { column, accepted, constants })
}

impl Lowering {
    pub(super) fn filter(&mut self, input: &Lowered, test: &Expr) -> Result<Lowered> {
        let mut filtered = input.clone();
        filtered.estimate.rows *= input.estimate.selectivity(test, &input.schema);
        let mut comparisons = Vec::new();
        let mut others = Vec::new();
        for part in split_conjunction_owned(self.without_subqueries(test.clone().unalias_nested().data)?) {
            match comparison(input, &part) {
                Some(comparison) => comparisons.push(comparison),
                None => others.push(part),
            }
        }
        if !comparisons.is_empty() {
            filtered.relation = filtered.relation.compare(&comparisons)?;
        }
        if let Some(rest) = conjunction(others) {
            filtered.relation = filtered.relation.filter(self.compile_test(rest, &input.schema)?);
        }
        Ok(filtered)
    }

    /// A bare `NULL` has a type of its own, and is a test that no row passes.
    pub(super) fn compile_test(&mut self, test: Expr, schema: &DFSchema) -> Result<Computation> {
        self.compile(&test.cast_to(&DataType::Boolean, schema)?, schema)
    }
}
