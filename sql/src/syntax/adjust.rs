//! Rewrites of what DataFusion's binder would take in another way than other engines do.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    CaseWhen, CastKind, DataType, ExactNumberInfo, Expr, Ident, JoinConstraint, JoinOperator, OrderByKind, Query,
    ReplaceSelectElement, ReplaceSelectItem, Select, SelectItem, SetExpr, TableFactor, Value, VisitMut, VisitorMut,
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
        if let SetExpr::Select(select) = &*query.body
            && let Some(OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|order| &mut order.kind)
        {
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

    /// A number with an exponent is a double.
    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<QueryError> {
        if let Expr::Value(value) = expr
            && let Value::Number(digits, _) = &value.value
            && digits.contains(['e', 'E'])
        {
            let text = Expr::Value(Value::SingleQuotedString(digits.clone()).with_span(value.span));
            let data_type = DataType::Double(ExactNumberInfo::None);
            *expr = Expr::Cast { kind: CastKind::Cast, expr: text.into(), data_type, format: None };
        }
        ControlFlow::Continue(())
    }
}

/// The columns of `USING` in a right or a full join, each with its value: the left side's, or else the right's.
/// DataFusion would take the left side's alone.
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

impl Merged {
    fn of(select: &Select) -> ControlFlow<QueryError, Self> {
        let mut merged = Self::default();
        for from in &select.from {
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
