//! Rewrites of what DataFusion's binder would take in another way than other engines do.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, CastKind, DataType, ExactNumberInfo, Expr, Ident, Interval, JoinConstraint,
    JoinOperator, LimitClause, OrderByExpr, OrderByKind, Query, ReplaceSelectElement, ReplaceSelectItem, Select,
    SelectItem, SetExpr, Subscript, TableFactor, TableWithJoins, Value, VisitMut, VisitorMut,
    helpers::attached_token::AttachedToken,
};

use crate::error::QueryError;

pub struct Adjust;

impl VisitorMut for Adjust {
    type Break = QueryError;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<QueryError> {
        for table in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            table.materialized = None;
        }
        fetch_as_limit(query);
        if let SetExpr::Select(select) = &*query.body
            && let Some(OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|order| &mut order.kind)
        {
            order_by_position(select, keys);
            let mut merged = Merged::of(select)?;
            let is_alias = |name: &Ident| {
                let is_named = |item: &SelectItem| matches!(item, SelectItem::ExprWithAlias { alias, .. } if alias.value == name.value);
                select.projection.iter().any(is_named)
            };
            merged.columns.retain(|(name, _)| !is_alias(name));
            keys.visit(&mut merged)?;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<QueryError> {
        Merged::of(select)?.apply(select)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<QueryError> {
        match expr {
            // A number with an exponent is a double.
            Expr::Value(value)
                if let Value::Number(digits, _) = &value.value
                    && digits.contains(['e', 'E']) =>
            {
                let text = Expr::Value(Value::SingleQuotedString(digits.clone()).with_span(value.span));
                let data_type = DataType::Double(ExactNumberInfo::None);
                *expr = Expr::Cast { kind: CastKind::Cast, expr: text.into(), data_type, format: None };
            }
            // The binder wants the count of an interval in quotes.
            Expr::Interval(interval @ Interval { leading_field: Some(_), .. }) => match &*interval.value {
                Expr::Value(count) if let Value::Number(digits, _) = &count.value => *interval.value = quoted(digits),
                Expr::Nested(_) | Expr::Identifier(_) => {
                    let count = std::mem::replace(&mut interval.value, quoted("1").into());
                    *expr = Expr::BinaryOp { left: count, op: BinaryOperator::Multiply, right: expr.clone().into() };
                }
                _ => {}
            },
            // And it wants `items[1].price` as `items[1]['price']`.
            Expr::CompoundFieldAccess { access_chain, .. } => {
                for access in access_chain.iter_mut().skip_while(|access| matches!(access, AccessExpr::Dot(_))) {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        *access = AccessExpr::Subscript(Subscript::Index { index: quoted(&name.value) });
                    }
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}

fn quoted(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.into()))
}

fn number(value: usize) -> Expr {
    Expr::value(Value::Number(value.to_string(), false))
}

fn fetch_as_limit(query: &mut Query) {
    let offset = match &query.limit_clause {
        None => None,
        Some(LimitClause::LimitOffset { limit: None, offset, .. }) => offset.clone(),
        Some(_) => return,
    };
    if let Some(fetch) = query.fetch.take_if(|fetch| !fetch.with_ties && !fetch.percent) {
        let limit = fetch.quantity.or(Some(number(1)));
        query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    }
}

/// Spells out `ORDER BY ALL`, and refers by position to a call that is also a column of the result. The binder would
/// look for the call's arguments among the result's names.
fn order_by_position(select: &Select, keys: &mut Vec<OrderByExpr>) {
    let columns = select.projection.iter().map(|item| match item {
        SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => Some(expr),
        _ => None,
    });
    let Some(columns) = columns.collect::<Option<Vec<_>>>() else { return };
    if let [key] = &keys[..]
        && key.expr.to_string().eq_ignore_ascii_case("all")
    {
        *keys = (1..=columns.len()).map(|position| OrderByExpr { expr: number(position), ..key.clone() }).collect();
    }
    for key in keys.iter_mut().filter(|key| matches!(key.expr, Expr::Function(_))) {
        if let Some(column) = columns.iter().position(|column| **column == key.expr) {
            key.expr = number(column + 1);
        }
    }
}

/// The columns of `USING` in a right or a full join, each with its value: the left side's, or else the right's.
/// DataFusion would take the left side's alone. Also those that a chain of other joins shares, which it finds ambiguous.
#[derive(Default)]
struct Merged {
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

impl Merged {
    fn of(select: &Select) -> ControlFlow<QueryError, Self> {
        let mut merged = Self::default();
        for from in &select.from {
            merged.columns.extend(chained(from));
            for (number, join) in from.joins.iter().enumerate() {
                let (JoinOperator::Right(on) | JoinOperator::RightOuter(on) | JoinOperator::FullOuter(on)) =
                    &join.join_operator
                else {
                    continue;
                };
                let tables = table_name(&from.relation).zip(table_name(&join.relation));
                let shares_more = from.joins[1..].iter().any(|later| !later.to_string().contains(" ON "));
                let (columns, (left, right)) = match (on, tables) {
                    (JoinConstraint::On(_) | JoinConstraint::None, _) => continue,
                    (JoinConstraint::Using(columns), Some(tables)) if number == 0 && !shares_more => (columns, tables),
                    _ => {
                        let message = "a right or full join is not supported with NATURAL, or with USING unless it is \
                            the first join, of two named tables, and all others have ON; write ON and coalesce";
                        return ControlFlow::Break(QueryError::new(message).near("join"));
                    }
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

    fn apply(mut self, select: &mut Select) -> ControlFlow<QueryError> {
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
