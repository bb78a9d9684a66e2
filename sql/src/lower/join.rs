//! Joins of two sides.

use arrow::datatypes::DataType;
use brimful::JoinKind;
use brimful_table::relation::{self, JoinKey};
use datafusion_common::{JoinType, NullEquality, ScalarValue};
use datafusion_expr::utils::conjunction;
use datafusion_expr::{Expr, Join, LogicalPlan, lit, when};

use super::{Lowered, Lowering};
use crate::error::{Result, unsupported};

/// Two expressions that must be equal.
#[derive(Clone)]
pub struct Key {
    /// Of the left side, and of the right.
    pub sides: [Expr; 2],
    pub nulls_match: bool,
}

/// Which rows match.
#[derive(Clone)]
pub struct Condition {
    pub keys: Vec<Key>,
    pub test: Option<Expr>,
}

/// What a join gives.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Rows(JoinKind),
    /// The left rows, with a last column that is true for those with a match and null for the others.
    Marks,
}

/// Among how many values the `keys` of two sides are spread. Each side is taken to have no values that the smaller
/// lacks, and the keys that come from the same two tables to be no more varied than the smaller of those.
pub fn key_domain([left, right]: [&Lowered; 2], keys: &[Key]) -> f64 {
    let mut pairs: Vec<([f64; 2], f64)> = Vec::new();
    for Key { sides, .. } in keys {
        let [a, b] = [left.estimate.of(&sides[0], &left.schema), right.estimate.of(&sides[1], &right.schema)];
        let (tables, distinct) = ([a.source_rows, b.source_rows], a.distinct.min(b.distinct));
        match pairs.iter_mut().find(|(other, _)| *other == tables) {
            Some((_, product)) => *product *= distinct,
            None => pairs.push((tables, distinct)),
        }
    }
    pairs.into_iter().map(|([a, b], distinct)| distinct.min(a).min(b)).product()
}

impl Lowering {
    pub(super) fn join(&mut self, plan: &LogicalPlan, join: &Join) -> Result<Lowered> {
        let (output, is_mirrored) = match join.join_type {
            JoinType::Inner => return self.inner_joins(plan),
            JoinType::Left => (Output::Rows(JoinKind::Left), false),
            JoinType::Right => (Output::Rows(JoinKind::Right), false),
            JoinType::Full => (Output::Rows(JoinKind::Full), false),
            JoinType::LeftSemi => (Output::Rows(JoinKind::Semi), false),
            JoinType::RightSemi => (Output::Rows(JoinKind::Semi), true),
            JoinType::LeftAnti => (Output::Rows(JoinKind::Anti), false),
            JoinType::RightAnti => (Output::Rows(JoinKind::Anti), true),
            JoinType::LeftMark => (Output::Marks, false),
            JoinType::RightMark => (Output::Marks, true),
        };
        let mut sides = [self.lower(&join.left)?, self.lower(&join.right)?];
        let mut condition = Condition { keys: keys_of(join), test: join.filter.clone() };
        if is_mirrored {
            sides.reverse();
            condition.keys.iter_mut().for_each(|key| key.sides.reverse());
        }
        let [left, right] = &sides;
        let mut columns = Vec::from_iter((0..left.width()).map(|column| left.column(column)));
        if join.null_aware {
            let (marked, is_among) = self.among(left, right, condition, join.null_aware_value_keys.max(1))?;
            if output != Output::Marks {
                let lacking = self.filter(&marked, &!is_among)?;
                return self.project(&lacking, &columns, &join.schema);
            }
            columns.push(is_among);
            return self.project(&marked, &columns, &join.schema);
        }
        let joined = self.pair([left, right], &condition, output)?;
        if output != Output::Marks {
            return Ok(Lowered { schema: join.schema.clone(), ..joined });
        }
        columns.push(joined.column(left.width()).is_not_null());
        self.project(&joined, &columns, &join.schema)
    }

    /// Marks the left rows for `IN`, whose first so many keys are the `values` that are looked for. Returns the
    /// expression for its answer, which is null where no row matches but one might, if its nulls were known.
    fn among(
        &mut self,
        left: &Lowered,
        right: &Lowered,
        condition: Condition,
        values: usize,
    ) -> Result<(Lowered, Expr)> {
        let Some((values, scope)) = condition.keys.split_at_checked(values) else {
            return unsupported("this form of IN with a subquery", "in");
        };
        let mut marked = self.pair([left, right], &condition, Output::Marks)?;
        let is_found = marked.column(left.width()).is_not_null();
        let mut scope = Condition { keys: scope.into(), test: condition.test.clone() };
        let mut has_match = |lowering: &mut Self, right: &Lowered, condition: &Condition| {
            marked = lowering.pair([&marked, right], condition, Output::Marks)?;
            Result::Ok(marked.column(marked.width() - 1).is_not_null())
        };
        let is_unknown = if let [Key { sides: [value, other], .. }] = values {
            let nulls = self.filter(right, &other.clone().is_null())?;
            let meets_null = has_match(self, &nulls, &scope)?;
            meets_null.or(value.clone().is_null().and(has_match(self, right, &scope)?))
        } else {
            let may_be_equal = values.iter().map(|Key { sides: [a, b], .. }| a.clone().eq(b.clone()).is_not_false());
            scope.test = conjunction(may_be_equal.chain(scope.test));
            has_match(self, right, &scope)?
        };
        let answer =
            when(is_found, lit(true)).when(is_unknown, lit(ScalarValue::Boolean(None))).otherwise(lit(false))?;
        Ok((marked, answer))
    }

    /// Joins two sides, whose columns have different names.
    pub(super) fn pair(&mut self, sides: [&Lowered; 2], condition: &Condition, output: Output) -> Result<Lowered> {
        let mut keyed = sides.map(Lowered::clone);
        let mut columns = Vec::new();
        for (side, keyed) in keyed.iter_mut().enumerate() {
            let exprs = Vec::from_iter(condition.keys.iter().map(|key| key.sides[side].clone()));
            columns.push(self.columns(keyed, &exprs)?);
        }
        let key = |(number, key): (usize, &Key)| JoinKey {
            columns: [columns[0][number], columns[1][number]],
            nulls_match: key.nulls_match,
        };
        let on = condition.keys.iter().enumerate().map(key).collect();
        let [left, right] = &keyed;
        let test = match &condition.test {
            Some(test) => Some(self.compile_test(test.clone(), &left.schema.join(&right.schema)?)?),
            None => None,
        };

        let rows = sides.map(|side| side.estimate.rows);
        let domain = key_domain(sides, &condition.keys);
        let pairs = rows[0] * rows[1] / domain * if test.is_some() { 0.5 } else { 1.0 };
        let held = match output {
            Output::Rows(kind) => kind.side_to_hold(rows),
            // Every left row is given, with its mark.
            Output::Marks => JoinKind::Left.side_to_hold(rows),
        };
        let join = relation::Join { on, test, held };
        let lefts = 0..sides[0].width();
        let mut joined = sides[0].clone();
        match output {
            Output::Marks => {
                let marked =
                    left.relation.mark(&right.relation, join)?.select(&Vec::from_iter(lefts.chain([left.width()])));
                self.widen(&mut joined, marked, vec![DataType::Boolean])?;
            }
            Output::Rows(kind) if kind.is_filter() => {
                joined.relation = left.relation.join(&right.relation, kind, join)?.select(&Vec::from_iter(lefts));
                let matched = (rows[1] / domain).min(0.9);
                joined.estimate.rows *= if kind == JoinKind::Semi { matched } else { 1.0 - matched };
            }
            Output::Rows(kind) => {
                let both = Vec::from_iter(lefts.chain(left.width()..left.width() + sides[1].width()));
                let lone = [0, 1].map(|side| if kind.keeps_lone(side) { rows[side] } else { 0.0 });
                joined.relation = left.relation.join(&right.relation, kind, join)?.select(&both);
                joined.schema = sides[0].schema.join(&sides[1].schema)?.into();
                joined.estimate = sides[0].estimate.joined(&sides[1].estimate, pairs.max(lone[0]).max(lone[1]));
            }
        }
        let tests = condition.keys.iter().map(|Key { sides: [a, b], .. }| format!("{a} = {b}"));
        let tests = Vec::from_iter(tests.chain(condition.test.as_ref().map(Expr::to_string))).join(" AND ");
        let kind = if let Output::Rows(kind) = output { format!("{kind:?}") } else { "Mark".into() };
        Ok(joined.explained(format!("{kind} join that holds its {} side: {tests}", ["first", "second"][held]), &sides))
    }
}

pub fn keys_of(join: &Join) -> Vec<Key> {
    let nulls_match = join.null_equality == NullEquality::NullEqualsNull;
    join.on.iter().map(|(left, right)| Key { sides: [left.clone(), right.clone()], nulls_match }).collect()
}
