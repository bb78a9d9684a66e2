//! Rewrites of what DataFusion's binder would take in another way than other engines do.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CastKind, DataType, ExactNumberInfo, Expr, Ident, Interval, LimitClause, OrderByExpr,
    OrderByKind, Query, Select, SelectItem, SetExpr, Subscript, Value, VisitMut, VisitorMut,
};

use super::using::Merged;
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
            merged.forget(is_alias);
            keys.visit(&mut merged)?;
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<QueryError> {
        if select.projection.is_empty() {
            select.projection.push(SelectItem::Wildcard(Default::default()));
        }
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
