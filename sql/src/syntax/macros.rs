//! Functions that other engines have, each defined by an expression.

use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, TableFactor, VisitorMut, visit_expressions_mut,
};
use datafusion_sql::sqlparser::dialect::GenericDialect;
use datafusion_sql::sqlparser::parser::Parser;

use super::{LONGEST_QUERY, folded};
use crate::error::QueryError;

/// A call and what it stands for. An argument in quotes must be written so, in any case.
const MACROS: [(&str, &str); 30] = [
    ("year(t)", "date_part('year', t)"),
    ("quarter(t)", "date_part('quarter', t)"),
    ("month(t)", "date_part('month', t)"),
    ("week(t)", "date_part('week', t)"),
    ("day(t)", "date_part('day', t)"),
    ("hour(t)", "date_part('hour', t)"),
    ("minute(t)", "date_part('minute', t)"),
    ("second(t)", "date_part('second', t)"),
    ("dayofweek(t)", "date_part('dow', t)"),
    ("dayofyear(t)", "date_part('doy', t)"),
    ("epoch(t)", "date_part('epoch', t)"),
    ("dayname(t)", "to_char(t, '%A')"),
    ("monthname(t)", "to_char(t, '%B')"),
    ("strftime(t, f)", "to_char(t, f)"),
    ("strptime(s, f)", "to_timestamp_micros(s, f)"),
    ("last_day(t)", "CAST(date_trunc('month', t) AS DATE) + INTERVAL '1 month' - INTERVAL '1 day'"),
    ("date_diff('year', a, b)", "date_part('year', b) - date_part('year', a)"),
    (
        "date_diff('month', a, b)",
        "12 * (date_part('year', b) - date_part('year', a)) + date_part('month', b) - date_part('month', a)",
    ),
    ("date_diff('week', a, b)", "(CAST(b AS DATE) - CAST(a AS DATE)) // 7"),
    ("date_diff('day', a, b)", "CAST(b AS DATE) - CAST(a AS DATE)"),
    (
        "date_diff('hour', a, b)",
        "CAST(floor(date_part('epoch', b) / 3600) - floor(date_part('epoch', a) / 3600) AS BIGINT)",
    ),
    (
        "date_diff('minute', a, b)",
        "CAST(floor(date_part('epoch', b) / 60) - floor(date_part('epoch', a) / 60) AS BIGINT)",
    ),
    ("date_diff('second', a, b)", "CAST(floor(date_part('epoch', b)) - floor(date_part('epoch', a)) AS BIGINT)"),
    ("if(test, a, b)", "CASE WHEN test THEN a ELSE b END"),
    ("regexp_matches(s, p)", "regexp_like(s, p)"),
    (
        "regexp_extract(s, p)",
        "CASE regexp_like(s, p) WHEN true THEN regexp_replace(s, '^(?s:.*?)(' || p || ')(?s:.*)$', '${1}') \
        WHEN false THEN '' END",
    ),
    (
        "regexp_extract(s, p, n)",
        "CASE regexp_like(s, p) WHEN true THEN regexp_replace(s, '^(?s:.*?)(' || p || ')(?s:.*)$', \
        '${' || (n + 1) || '}') WHEN false THEN '' END",
    ),
    ("string_split(s, by)", "string_to_array(s, by)"),
    ("list_contains(items, item)", "array_has(items, item)"),
    ("unnest(items)", "unnest(json_items(items))"),
];

/// Replaces the calls of macros.
#[derive(Default)]
pub struct Macros {
    /// The bytes of all arguments that have been copied. Nested calls multiply them.
    copied: usize,
}

fn parsed(text: &str) -> Expr {
    let expr = Parser::new(&GenericDialect).try_with_sql(text).and_then(|mut parser| parser.parse_expr());
    expr.expect("the definitions are valid")
}

/// The name and the arguments of a call that has nothing else.
fn plain_call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(Function { name, args: FunctionArguments::List(list), over: None, filter: None, .. }) = expr
    else {
        return None;
    };
    let args = list.args.iter().map(|arg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    let is_plain = list.duplicate_treatment.is_none() && list.clauses.is_empty();
    is_plain.then_some((folded(&name.to_string()), args.collect::<Option<_>>()?))
}

impl Macros {
    /// The expression of `text`, with the `values` in place of the `parameters`.
    fn substituted(&mut self, text: &str, parameters: &[&Expr], values: &[&Expr]) -> ControlFlow<QueryError, Expr> {
        let mut body = parsed(text);
        visit_expressions_mut(&mut body, |expr| {
            let is_name = matches!(expr, Expr::Identifier(_));
            if let Some(number) = parameters.iter().position(|parameter| is_name && *parameter == expr) {
                *expr = Expr::Nested(values[number].clone().into());
                self.copied += expr.to_string().len();
            }
            if self.copied > 4 * LONGEST_QUERY {
                return ControlFlow::Break(QueryError::new(
                    "the query's functions are nested too deep; split it with WITH",
                ));
            }
            ControlFlow::Continue(())
        })?;
        ControlFlow::Continue(body)
    }
}

impl VisitorMut for Macros {
    type Break = QueryError;

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<QueryError> {
        let Some((name, values)) = plain_call(expr) else { return ControlFlow::Continue(()) };
        let name = if name == "datediff" { "date_diff(".into() } else { name + "(" };
        let forms = Vec::from_iter(MACROS.iter().filter(|(form, _)| form.starts_with(&name)));
        for (form, text) in &forms {
            let form = parsed(form);
            let Some((_, parameters)) = plain_call(&form) else { continue };
            let suits = |(parameter, value): (&&Expr, &&Expr)| {
                matches!(parameter, Expr::Identifier(_)) || parameter.to_string() == folded(&value.to_string())
            };
            if parameters.len() == values.len() && parameters.iter().zip(&values).all(suits) {
                *expr = self.substituted(text, &parameters, &values)?;
                return ControlFlow::Continue(());
            }
        }
        if forms.is_empty() {
            return ControlFlow::Continue(());
        }
        let forms = Vec::from_iter(forms.iter().map(|(form, _)| *form)).join(" or ");
        ControlFlow::Break(QueryError::new(format!("write the call as {forms}")).near(name.trim_end_matches('(')))
    }

    fn post_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<QueryError> {
        if let TableFactor::UNNEST { array_exprs, .. } = table {
            for items in array_exprs {
                *items = self.substituted("json_items(items)", &[&parsed("items")], &[items])?;
            }
        }
        ControlFlow::Continue(())
    }
}
