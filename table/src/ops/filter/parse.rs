//! Reading a test such as `price >= 10`.

use std::cmp::Ordering::{self, Equal, Greater, Less};

use brimful::{Error, Result};
use wildmatch::WildMatchPattern;

use crate::plan::Plan;
use crate::predicate::{Condition, Test};
use crate::value::{Field, Literal, Modifiers, Purpose, unquote};

#[derive(Clone, Copy, PartialEq)]
enum Operator {
    Compare(&'static [Ordering]),
    IsNull,
    In,
    Like,
    ILike,
}

const DIFFERS: &[Ordering] = &[Less, Greater];

/// Longer symbols come before those that they start with.
const SYMBOLS: [(&str, &[Ordering]); 8] = [
    ("<=", &[Less, Equal]),
    (">=", &[Greater, Equal]),
    ("!=", DIFFERS),
    ("<>", DIFFERS),
    ("==", &[Equal]),
    ("=", &[Equal]),
    ("<", &[Less]),
    (">", &[Greater]),
];

/// What follows a word, in any case, that stands after white space at the start of `text`.
fn after_word<'a>(text: &'a str, word: &str) -> Option<&'a str> {
    let (first, rest) = text.strip_prefix(char::is_whitespace)?.trim_start().split_at_checked(word.len())?;
    (first.eq_ignore_ascii_case(word) && !rest.starts_with(char::is_alphanumeric)).then_some(rest)
}

/// The operator that `text` starts with, whether it is negated, and what follows it.
fn operator(text: &str) -> Option<(Operator, bool, &str)> {
    if let Some((accepted, rest)) =
        SYMBOLS.iter().find_map(|(symbol, accepted)| Some((accepted, text.strip_prefix(symbol)?)))
    {
        return Some((Operator::Compare(accepted), false, rest));
    }
    let after_is = after_word(text, "is");
    let text = after_is.unwrap_or(text);
    let after_not = after_word(text, "not");
    let words = match after_is {
        Some(_) => &[("null", Operator::IsNull)][..],
        None => &[("in", Operator::In), ("like", Operator::Like), ("ilike", Operator::ILike)],
    };
    let found =
        words.iter().find_map(|&(word, operator)| Some((operator, after_word(after_not.unwrap_or(text), word)?)));
    let is_whole = |&(operator, rest): &(Operator, &str)| match operator {
        Operator::In => rest.trim_start().starts_with('('),
        Operator::Like | Operator::ILike => !rest.trim_start().starts_with(['=', '<', '>', '!']),
        _ => true,
    };
    found.filter(is_whole).map(|(operator, rest)| (operator, after_not.is_some(), rest))
}

/// The items of `(a, 'b, c')`.
fn items(list: &str) -> Option<Vec<&str>> {
    let mut rest = list.strip_prefix('(')?.strip_suffix(')')?.trim();
    let mut items = Vec::new();
    loop {
        let quoted = match rest.chars().next()? {
            quote @ ('"' | '\'') => 2 + rest[1..].find(quote)?,
            _ => 0,
        };
        let end = rest[quoted..].find(',').map_or(rest.len(), |comma| quoted + comma);
        let item = rest[..end].trim();
        if item.is_empty() || quoted > 0 && item.len() > quoted || quoted == 0 && item.contains(['(', ')']) {
            return None;
        }
        items.push(item);
        let Some(later) = rest.get(end + 1..) else { return Some(items) };
        rest = later.trim_start();
    }
}

/// A column's name may hold an operator too, so each is tried until what is before it names a column.
fn split<'a>(test: &'a str, plan: &Plan) -> Result<(Field, Operator, bool, &'a str)> {
    let mut failure = None;
    for (at, _) in test.char_indices() {
        let Some((operator, negated, value)) = operator(&test[at..]) else { continue };
        match plan.find_modified(test[..at].trim()) {
            Ok((operand, modifiers)) => {
                let as_text = modifiers.as_text || matches!(operator, Operator::Like | Operator::ILike);
                let field = Field::new(plan, operand, Modifiers { as_text, ..modifiers }, Purpose::Test)?;
                return Ok((field, operator, negated, value.trim()));
            }
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    let forms = "'price >= 10', 'price is not null', 'size in (S, M)' or 'name like A%'";
    Err(failure.unwrap_or_else(|| Error::setting(format!("{test:?} is no test; write it like {forms}"))))
}

/// Refuses what would pass for text, but is likelier to be a second test, another column or a missing value.
fn check_is_value(value: &str, field: &Field, plan: &Plan) -> Result<()> {
    let lower = value.to_ascii_lowercase();
    let mut tails = [" and ", " or ", "&&", "||"].iter().flat_map(|word| lower.match_indices(word));
    let mistake = if tails.any(|(at, word)| split(&value[at + word.len()..], plan).is_ok()) {
        "give one test at a time, and several for \"and\""
    } else if value.starts_with(char::is_alphabetic) && plan.columns(false)?.iter().any(|column| column.name == value) {
        "a test compares with a value, and not with another column"
    } else if lower == "null" {
        "no value equals null; write 'is null' or 'is not null'"
    } else {
        return Ok(());
    };
    let is_one_text = unquote(value).is_some_and(|inner| !inner.contains(&value[..1]));
    if is_one_text || plan.sample(&field.operand)?.cells().any(|cell| cell.text == value.as_bytes()) {
        return Ok(());
    }
    Err(Error::setting(format!("{mistake}; if {value:?} is meant as text, put it in quotes")))
}

impl Test {
    pub fn parse(test: &str, plan: &Plan) -> Result<Self> {
        let (field, operator, negated, value) = split(test, plan)?;
        let literal = |value: &str, is_ordering| {
            check_is_value(value, &field, plan)?;
            Literal::new(&field, value, is_ordering)
        };
        let is_empty = value.is_empty() || unquote(value) == Some("") && (field.rules.is_text || field.is_numeric());
        let condition = match operator {
            Operator::Compare(accepted @ ([Equal] | [Less, Greater])) if is_empty => {
                Condition::IsMissing { or_empty: true, negated: accepted == DIFFERS }
            }
            Operator::Compare(accepted) => {
                let is_ordering = accepted.contains(&Less) != accepted.contains(&Greater);
                Condition::Compares { accepted, literals: vec![literal(value, is_ordering)?], negated }
            }
            Operator::IsNull if value.is_empty() => Condition::IsMissing { or_empty: false, negated },
            Operator::In if let Some(items) = items(value) => Condition::Compares {
                accepted: if negated { DIFFERS } else { &[Equal] },
                literals: items.into_iter().map(|item| literal(item, false)).collect::<Result<_>>()?,
                negated,
            },
            Operator::Like | Operator::ILike => {
                check_is_value(value, &field, plan)?;
                let any_case = operator == Operator::ILike || field.modifiers.any_case;
                let new = if any_case { WildMatchPattern::new_case_insensitive } else { WildMatchPattern::new };
                Condition::Matches { pattern: new(unquote(value).unwrap_or(value)), negated }
            }
            Operator::IsNull | Operator::In => {
                let forms = "'COL is null' or 'COL in (a, b)'";
                return Err(Error::setting(format!("{test:?} is not like {forms}; give one test at a time")));
            }
        };
        Ok(Self { field, condition })
    }
}
