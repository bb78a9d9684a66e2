//! The columns that `USING` merges, where DataFusion's binder would give them the wrong side's values.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    CaseWhen, Expr, Ident, Join, JoinConstraint, JoinOperator, Query, ReplaceSelectElement, ReplaceSelectItem, Select,
    SelectItem, TableFactor, TableWithJoins, VisitMut, VisitorMut, helpers::attached_token::AttachedToken,
};

use crate::error::QueryError;

/// The columns of `USING` in a right or a full join, each with its value: the left side's, or else the right's.
/// DataFusion would take the left side's alone. Also those that a chain of other joins shares, which it finds ambiguous.
#[derive(Default)]
pub struct Merged {
    columns: Vec<(Ident, Expr)>,
    /// How deep in subqueries a visit is, which have names of their own.
    depth: usize,
}

fn table_name(table: &TableFactor) -> Option<Ident> {
    match table {
        TableFactor::Table { alias: Some(alias), .. } | TableFactor::Derived { alias: Some(alias), .. } => {
            Some(alias.name.clone())
        }
        TableFactor::Table { name, .. } => name.0.last()?.as_ident().cloned(),
        _ => None,
    }
}

/// The columns that the first join and a later one have in `USING`, if all joins keep the first table's values.
fn chained(from: &TableWithJoins) -> Vec<(Ident, Expr)> {
    use JoinOperator::{Inner, Join, Left, LeftOuter};
    let mut lists = Vec::new();
    for join in &from.joins {
        let (Join(on) | Inner(on) | Left(on) | LeftOuter(on)) = &join.join_operator else { return Vec::new() };
        lists.push(if let JoinConstraint::Using(columns) = on { &columns[..] } else { &[] });
    }
    let Some((table, (first, later))) = table_name(&from.relation).zip(lists.split_first()) else { return Vec::new() };
    let shared = first.iter().filter(|column| later.iter().any(|list| list.contains(column)));
    let names = shared.filter_map(|column| column.0.last()?.as_ident());
    names.map(|name| (name.clone(), Expr::CompoundIdentifier(vec![table.clone(), name.clone()]))).collect()
}

/// The constraint of a right or a full join that merges columns.
fn merging(join: &Join) -> Option<&JoinConstraint> {
    use JoinOperator::{FullOuter, Right, RightOuter};
    let (Right(on) | RightOuter(on) | FullOuter(on)) = &join.join_operator else { return None };
    matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural).then_some(on)
}

fn shares_no_column(join: &Join) -> bool {
    use JoinOperator::*;
    let (Join(on) | Inner(on) | CrossJoin(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on)
    | Semi(on) | LeftSemi(on) | Anti(on) | LeftAnti(on)) = &join.join_operator
    else {
        return false;
    };
    matches!(on, JoinConstraint::On(_) | JoinConstraint::None)
}

fn without_parentheses(from: &TableWithJoins) -> &TableWithJoins {
    match &from.relation {
        TableFactor::NestedJoin { table_with_joins, alias: None } if from.joins.is_empty() => {
            without_parentheses(table_with_joins)
        }
        _ => from,
    }
}

fn tables(from: &TableWithJoins) -> impl Iterator<Item = &TableFactor> {
    std::iter::once(&from.relation).chain(from.joins.iter().map(|join| &join.relation))
}

/// Whether it is joins in parentheses, of which one is [`merging`].
fn hides_merge(table: &TableFactor) -> bool {
    let TableFactor::NestedJoin { table_with_joins: inner, .. } = table else { return false };
    inner.joins.iter().any(|join| merging(join).is_some()) || tables(inner).any(hides_merge)
}

fn refusal() -> QueryError {
    let message = "a right or full join is not supported with NATURAL, or with USING unless it is the first join, of \
        two named tables, and all others have ON; write ON and coalesce";
    QueryError::new(message).near("join")
}

impl Merged {
    pub fn of(select: &Select) -> ControlFlow<QueryError, Self> {
        let mut merged = Self::default();
        for from in &select.from {
            let from = without_parentheses(from);
            if tables(from).any(hides_merge) {
                return ControlFlow::Break(refusal());
            }
            merged.columns.extend(chained(from));
            for (number, join) in from.joins.iter().enumerate() {
                let Some(on) = merging(join) else { continue };
                let tables = table_name(&from.relation).zip(table_name(&join.relation));
                let shares_more = !from.joins[1..].iter().all(shares_no_column);
                let (columns, (left, right)) = match (on, tables) {
                    (JoinConstraint::Using(columns), Some(tables)) if number == 0 && !shares_more => (columns, tables),
                    _ => return ControlFlow::Break(refusal()),
                };
                for name in columns.iter().filter_map(|column| column.0.last()?.as_ident()) {
                    let [left, right] =
                        [&left, &right].map(|table| Expr::CompoundIdentifier(vec![table.clone(), name.clone()]));
                    let value = Expr::Case {
                        case_token: AttachedToken::empty(),
                        end_token: AttachedToken::empty(),
                        operand: None,
                        conditions: vec![CaseWhen { condition: Expr::IsNull(left.clone().into()), result: right }],
                        else_result: Some(left.into()),
                    };
                    merged.columns.push((name.clone(), value));
                }
            }
        }
        ControlFlow::Continue(merged)
    }

    /// Leaves alone the names that mean something else.
    pub fn forget(&mut self, is_other: impl Fn(&Ident) -> bool) {
        self.columns.retain(|(name, _)| !is_other(name));
    }

    pub fn apply(mut self, select: &mut Select) -> ControlFlow<QueryError> {
        if self.columns.is_empty() {
            return ControlFlow::Continue(());
        }
        for item in &mut select.projection {
            match item {
                SelectItem::UnnamedExpr(Expr::Identifier(name)) if self.value(name).is_some() => {
                    *item = SelectItem::ExprWithAlias { expr: Expr::Identifier(name.clone()), alias: name.clone() };
                }
                SelectItem::Wildcard(options) => {
                    let replaced =
                        &mut options.opt_replace.get_or_insert(ReplaceSelectItem { items: Vec::new() }).items;
                    for (name, value) in self.columns.iter().cloned() {
                        replaced.push(ReplaceSelectElement { expr: value, column_name: name, as_keyword: true }.into());
                    }
                }
                _ => {}
            }
        }
        select.visit(&mut self)
    }

    fn value(&self, name: &Ident) -> Option<&Expr> {
        self.columns.iter().find(|(own, _)| own.value == name.value).map(|(_, value)| value)
    }
}

impl VisitorMut for Merged {
    type Break = QueryError;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<QueryError> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<QueryError> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<QueryError> {
        if let Expr::Identifier(name) = expr
            && let Some(value) = self.value(name).filter(|_| self.depth == 0)
        {
            *expr = value.clone();
        }
        ControlFlow::Continue(())
    }
}
