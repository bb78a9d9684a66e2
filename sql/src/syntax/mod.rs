//! A query's text: its limits, its statement, and the spelling of its names.

mod adjust;
mod macros;
mod spellings;
mod using;

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion_sql::sqlparser::ast::{
    DescribeAlias, Expr, GroupByExpr, Ident, ObjectName, OrderByKind, Query, Select, SelectItem, SetExpr, Statement,
    TableFactor, Visit, VisitMut, Visitor, visit_relations_mut,
};
use datafusion_sql::sqlparser::dialect::GenericDialect;
use datafusion_sql::sqlparser::keywords::Keyword;
use datafusion_sql::sqlparser::parser::{Parser, ParserError};
use datafusion_sql::sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use self::adjust::Adjust;
use self::macros::Macros;
pub use self::spellings::{Spellings, folded, unused};
use crate::error::{QueryError, Result, unsupported};

/// The planner's memory is not spilled, and grows with the query.
pub const LONGEST_QUERY: usize = 64 << 10;
/// Of parentheses, calls and subqueries.
const DEEPEST_NESTING: usize = 100;
/// A chain such as `a OR b OR c` is as deep as it is long.
const DEEPEST_EXPRESSION: usize = 500;

/// What is asked about a query.
#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Run,
    Explain,
    Describe,
}

pub struct Syntax {
    tokens: Vec<TokenWithSpan>,
    pub verb: Verb,
    query: Box<Query>,
    /// The names that stand where a table may.
    pub relations: Vec<Ident>,
    /// How often each folded word occurs.
    words: HashMap<String, usize>,
    /// How often it uses columns without naming them.
    wildcards: usize,
}

fn syntax_error(error: ParserError, text: &str) -> QueryError {
    let (ParserError::TokenizerError(message) | ParserError::ParserError(message)) = error else {
        return QueryError::new(format!("the query is nested more than {DEEPEST_NESTING} deep; split it with WITH"));
    };
    let place = message.rsplit_once(" at Line: ").and_then(|(message, place)| {
        let (line, column) = place.split_once(", Column: ")?;
        Some(QueryError::new(format!("syntax error: {message}")).at(line.parse().ok()?, column.parse().ok()?))
    });
    let lines = text.trim_end().lines();
    let end = lines.clone().last().unwrap_or_default().chars().count() + 1;
    place.unwrap_or_else(|| QueryError::new(format!("syntax error: {message}")).at(lines.count() as u64, end as u64))
}

/// Refuses what engines read in different ways, and lets a column be called `user`.
fn check_tokens(tokens: &mut [TokenWithSpan]) -> Result<()> {
    let mut number_end = None;
    for TokenWithSpan { token, span } in tokens {
        let refusal = |message: &str| Err(QueryError::new(message).at(span.start.line, span.start.column).into());
        match token {
            Token::Caret => return refusal("^ is not supported; write power(a, b), or a XOR b for bits"),
            Token::Word(word) if number_end == Some(span.start) && word.value.starts_with('_') => {
                return refusal("write the number without underscores");
            }
            Token::Word(word) if word.keyword == Keyword::USER => word.keyword = Keyword::NoKeyword,
            Token::Number(..) => number_end = Some(span.end),
            _ => {}
        }
    }
    Ok(())
}

fn parse(tokens: Vec<TokenWithSpan>, text: &str) -> Result<(Verb, Box<Query>)> {
    let parser = || Parser::new(&GenericDialect).with_recursion_limit(DEEPEST_NESTING);
    let statements = parser().with_tokens_with_locations(tokens).parse_statements();
    let Ok([statement]) = <[_; 1]>::try_from(statements.map_err(|error| syntax_error(error, text))?) else {
        return Err(QueryError::new("give exactly one statement").into());
    };
    let (verb, statement) = match statement {
        Statement::Explain { analyze: true, .. } => {
            return Err(QueryError::new("EXPLAIN ANALYZE is not supported; run the query, and ask for its statistics")
                .near("analyze")
                .into());
        }
        Statement::Explain { describe_alias: DescribeAlias::Explain, statement, .. } => (Verb::Explain, *statement),
        Statement::Explain { statement, .. } => (Verb::Describe, *statement),
        Statement::ExplainTable { table_name, .. } => {
            let all = parser().try_with_sql("SELECT * FROM t").and_then(|mut parser| parser.parse_query());
            let mut all = all.map_err(|error| syntax_error(error, text))?;
            _ = visit_relations_mut(&mut all, |name| {
                *name = table_name.clone();
                ControlFlow::<()>::Continue(())
            });
            return Ok((Verb::Describe, all));
        }
        other => (Verb::Run, other),
    };
    match statement {
        Statement::Query(query) => Ok((verb, query)),
        other => {
            let word = other.to_string().split(' ').next().unwrap_or_default().to_owned();
            unsupported(format!("{word}, like any statement but SELECT, EXPLAIN and DESCRIBE,"), &word)
        }
    }
}

/// Finds what a query names, and refuses what is too deep.
#[derive(Default)]
struct Survey {
    relations: Vec<Ident>,
    wildcards: usize,
    depth: usize,
}

/// Refuses the first of some clauses that is present, near its word. The binder would pass over them in silence.
fn refuse_any<const N: usize>(clauses: [(bool, &str, &str); N]) -> ControlFlow<QueryError> {
    match clauses.into_iter().find(|(is_present, ..)| *is_present) {
        Some((_, name, word)) => ControlFlow::Break(QueryError::new(format!("{name} is not supported")).near(word)),
        None => ControlFlow::Continue(()),
    }
}

impl Visitor for Survey {
    type Break = QueryError;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<QueryError> {
        if query.with.as_ref().is_some_and(|with| with.recursive) {
            return ControlFlow::Break(QueryError::new("WITH RECURSIVE is not supported").near("recursive"));
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<QueryError> {
        let is_wildcard =
            |item: &&SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        self.wildcards +=
            select.projection.iter().filter(is_wildcard).count() + usize::from(select.projection.is_empty());
        let (GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)) = &select.group_by;
        refuse_any([
            (select.into.is_some(), "SELECT INTO", "into"),
            (select.prewhere.is_some(), "PREWHERE", "prewhere"),
            (!select.connect_by.is_empty(), "CONNECT BY", "connect"),
            (!modifiers.is_empty(), "a modifier after the keys of GROUP BY, unlike ROLLUP (a, b),", "group"),
        ])
    }

    fn pre_visit_table_factor(&mut self, table: &TableFactor) -> ControlFlow<QueryError> {
        let TableFactor::Table { alias, sample, with_ordinality, version, partitions, json_path, .. } = table else {
            return ControlFlow::Continue(());
        };
        self.wildcards += 2 * usize::from(alias.as_ref().is_some_and(|alias| !alias.columns.is_empty()));
        refuse_any([
            (sample.is_some(), "TABLESAMPLE", "tablesample"),
            (*with_ordinality, "WITH ORDINALITY", "ordinality"),
            (version.is_some(), "a version of a table", "from"),
            (!partitions.is_empty(), "a list of a table's partitions", "partition"),
            (json_path.is_some(), "a path into a table", "from"),
        ])
    }

    fn pre_visit_relation(&mut self, name: &ObjectName) -> ControlFlow<QueryError> {
        if let [part] = &name.0[..] {
            self.relations.extend(part.as_ident().cloned());
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, _: &Expr) -> ControlFlow<QueryError> {
        self.depth += 1;
        if self.depth > DEEPEST_EXPRESSION {
            let message =
                format!("an expression is more than {DEEPEST_EXPRESSION} operators deep; use IN for a long list");
            return ControlFlow::Break(QueryError::new(message));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<QueryError> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

/// The `SELECT` that names a query's columns.
fn first_select(body: &mut SetExpr) -> Option<&mut Select> {
    match body {
        SetExpr::Select(select) => Some(select),
        SetExpr::Query(query) => first_select(&mut query.body),
        SetExpr::SetOperation { left, .. } => first_select(left),
        _ => None,
    }
}

impl Syntax {
    pub fn new(text: &str) -> Result<Self> {
        if text.len() > LONGEST_QUERY {
            let message =
                format!("the query is longer than {} KiB; put long lists in a file, and join it", LONGEST_QUERY >> 10);
            return Err(QueryError::new(message).into());
        }
        let tokens = Tokenizer::new(&GenericDialect, text).tokenize_with_location();
        let mut tokens = tokens.map_err(|error| syntax_error(error.into(), text))?;
        tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
        check_tokens(&mut tokens)?;
        let (verb, query) = parse(tokens.clone(), text)?;
        let mut survey = Survey::default();
        if let ControlFlow::Break(error) = Visit::visit(&query, &mut survey) {
            return Err(error.into());
        }
        let mut words = HashMap::new();
        for token in &tokens {
            if let Token::Word(word) = &token.token {
                *words.entry(folded(&word.value)).or_default() += 1;
            }
        }
        let wildcards = survey.wildcards + 2 * usize::from(words.contains_key("natural"));
        Ok(Self { tokens, verb, query, relations: survey.relations, words, wildcards })
    }

    /// Its `SELECT`, if that only picks columns and rows of one table.
    fn plain_select(&self) -> Option<&Select> {
        let SetExpr::Select(select) = &*self.query.body else { return None };
        let is_ungrouped = matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
        let has_one_table = matches!(&select.from[..], [from] if from.joins.is_empty() && matches!(from.relation, TableFactor::Table { .. }));
        let orders_by_name = self.query.order_by.as_ref().is_none_or(|order| match &order.kind {
            OrderByKind::Expressions(keys) => {
                let is_position = |expr: &Expr| matches!(expr, Expr::Value(_));
                !keys.iter().any(|key| is_position(&key.expr)) && !self.words.contains_key("all")
            }
            OrderByKind::All(_) => false,
        });
        let is_alone = self.query.with.is_none() && self.query.pipe_operators.is_empty() && self.relations.len() == 1;
        (is_alone
            && has_one_table
            && is_ungrouped
            && orders_by_name
            && select.distinct.is_none()
            && self.wildcards <= 1)
            .then_some(select)
    }

    /// How often it has this name.
    pub fn mentions(&self, name: &str) -> usize {
        self.words.get(&folded(name)).copied().unwrap_or(0)
    }

    /// Whether a column needs a type. One that is only written out as it is does not, if it `may_stay_text`.
    pub fn uses(&self, column: &str, may_stay_text: bool) -> bool {
        let name = folded(column);
        let mentions = self.mentions(column);
        let Some(select) = self.plain_select().filter(|_| may_stay_text && self.verb == Verb::Run) else {
            return mentions > 0 || self.wildcards > 0;
        };
        let is_bare = |item: &&SelectItem| matches!(item, SelectItem::UnnamedExpr(Expr::Identifier(own)) if folded(&own.value) == name);
        mentions > select.projection.iter().filter(is_bare).count()
    }

    /// The query for the binder, and the names that its result's columns get in place of the binder's.
    pub fn respelt(mut self, spellings: &mut Spellings, text: &str) -> Result<(Box<Query>, HashMap<String, String>)> {
        for token in &mut self.tokens {
            if let Token::Word(word) = &mut token.token {
                word.value = spellings.spell(&word.value);
            }
        }
        let (_, mut query) = parse(self.tokens, text)?;
        let mut names = HashMap::new();
        if let Some((written, select)) = first_select(&mut self.query.body).zip(first_select(&mut query.body)) {
            let mut seen = HashSet::new();
            for (number, (written, item)) in written.projection.iter().zip(&mut select.projection).enumerate() {
                match (written, &*item) {
                    (SelectItem::ExprWithAlias { alias: written, .. }, SelectItem::ExprWithAlias { alias, .. }) => {
                        names.insert(alias.value.clone(), written.value.clone());
                    }
                    (SelectItem::UnnamedExpr(written), SelectItem::UnnamedExpr(expr)) => {
                        let name = match expr {
                            Expr::Identifier(_) | Expr::CompoundIdentifier(_) if seen.insert(expr.clone()) => continue,
                            // A struct that is unnested makes several columns.
                            Expr::Function(function) if folded(&function.name.to_string()) == "unnest" => continue,
                            _ => written.to_string(),
                        };
                        // An expression's text may be another column's name too, so it is put back only at the end.
                        let alias = format!(" {number} ");
                        *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', &alias) };
                        names.insert(alias, name);
                    }
                    _ => {}
                }
            }
        }
        let mut rewrite = || {
            VisitMut::visit(&mut query, &mut Adjust)?;
            VisitMut::visit(&mut query, &mut Macros::default())
        };
        match rewrite() {
            ControlFlow::Break(error) => Err(error.into()),
            ControlFlow::Continue(()) => Ok((query, names)),
        }
    }
}
