//! What is wrong with a query, and where.

use std::fmt;

use brimful::ErrorKind;
use brimful::cause::Cause;
use datafusion_common::{DataFusionError, SchemaError};

/// A query that is not valid, or that asks for what is not supported. It is the cause of an [`ErrorKind::Setting`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub struct QueryError {
    /// What is wrong.
    pub message: String,
    /// The line and the column at fault, both counted from 1, if one is.
    pub place: Option<(usize, usize)>,
    /// A word of the query that is at fault, for want of a place.
    word: Option<String>,
    /// The line at the place.
    line: String,
}

impl Cause for QueryError {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Setting
    }
}

impl fmt::Display for QueryError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CONTEXT: usize = 60;
        write!(f, "{}", self.message)?;
        let Some((line, column)) = self.place else { return Ok(()) };
        let skipped = column.saturating_sub(1 + CONTEXT);
        let harmless = |c: char| if c.is_control() { ' ' } else { c };
        let shown: String = self.line.chars().skip(skipped).take(2 * CONTEXT).map(harmless).collect();
        write!(f, "\n  line {line}, column {column}:\n  {shown}\n  {:>1$}", "^", column - skipped)
    }
}

impl QueryError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), place: None, word: None, line: String::new() }
    }

    /// Points at the first time that the query has this word.
    pub(crate) fn near(self, word: &str) -> Self {
        Self { word: Some(word.to_lowercase()), ..self }
    }

    pub(crate) fn at(self, line: u64, column: u64) -> Self {
        Self { place: (line > 0).then_some((line as usize, column.max(1) as usize)), ..self }
    }

    /// Finds the place in the `query`.
    pub(crate) fn placed_in(mut self, query: &str) -> Self {
        let find = |word: &String| {
            query.to_lowercase().lines().zip(1..).find_map(|(line, number)| {
                let is_whole = |&(at, _): &(usize, _)| {
                    let is_part = |c: char| c.is_alphanumeric() || c == '_';
                    !line[..at].ends_with(is_part) && !line[at + word.len()..].starts_with(is_part)
                };
                let (at, _) = line.match_indices(word).find(is_whole)?;
                Some((number, line[..at].chars().count() + 1))
            })
        };
        self.place = self.place.or_else(|| self.word.as_ref().and_then(find));
        self.line = self.place.and_then(|(line, _)| query.lines().nth(line - 1)).unwrap_or_default().into();
        self
    }
}

/// A failure while a query is planned.
#[derive(Debug)]
pub(crate) enum Failure {
    Query(Box<QueryError>),
    /// One of reading the files, or of running a subquery.
    Job(brimful::Error),
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// Refuses `what`, which the query spells with this `word`.
pub(crate) fn unsupported<T>(what: impl fmt::Display, word: &str) -> Result<T> {
    Err(QueryError::new(format!("{what} is not supported")).near(word).into())
}

impl From<QueryError> for Failure {
    fn from(error: QueryError) -> Self {
        Self::Query(error.into())
    }
}

impl From<brimful::Error> for Failure {
    fn from(error: brimful::Error) -> Self {
        Self::Job(error)
    }
}

impl From<arrow::error::ArrowError> for Failure {
    fn from(error: arrow::error::ArrowError) -> Self {
        DataFusionError::from(error).into()
    }
}

/// What DataFusion says, without the names of its own parts and the plea for a bug report.
pub(crate) fn plain_message(error: &DataFusionError) -> String {
    let message = match error.find_root() {
        DataFusionError::SchemaError(error, _) if let SchemaError::FieldNotFound { field, valid_fields } = &**error => {
            const LISTED: usize = 40;
            let mut names = Vec::from_iter(valid_fields.iter().map(|column| format!("{:?}", column.name)));
            names.dedup();
            let more = if names.len() > LISTED { format!(" and {} more", names.len() - LISTED) } else { String::new() };
            names.truncate(LISTED);
            let known = if names.is_empty() {
                "there are none".into()
            } else {
                format!("the columns are {}{more}", names.join(", "))
            };
            return format!("there is no column {:?}; {known}", field.flat_name());
        }
        DataFusionError::NotImplemented(message) => format!("this is not supported: {message}"),
        DataFusionError::Internal(message) => message.clone(),
        DataFusionError::ArrowError(error, _) => error.to_string(),
        root => root.message().into_owned(),
    };
    let message = message.split(DataFusionError::BACK_TRACE_SEP).next().unwrap_or_default();
    message.split("\nThis issue was likely caused").next().unwrap_or_default().trim().chars().take(1000).collect()
}

impl From<DataFusionError> for Failure {
    fn from(mut error: DataFusionError) -> Self {
        let span = error.diagnostic().and_then(|diagnostic| diagnostic.span);
        let mut own = QueryError::new(plain_message(&error));
        loop {
            error = match error {
                DataFusionError::Context(_, inner) | DataFusionError::Diagnostic(_, inner) => *inner,
                DataFusionError::Collection(mut all) if !all.is_empty() => return all.swap_remove(0).into(),
                DataFusionError::External(other) if other.is::<brimful::Error>() => {
                    return Self::Job(brimful::Error::user(other));
                }
                DataFusionError::SchemaError(error, _) => {
                    if let SchemaError::FieldNotFound { field, .. } | SchemaError::AmbiguousReference { field } = *error
                    {
                        own = own.near(&field.name);
                    }
                    break;
                }
                _ => break,
            };
        }
        // Most messages about a function name it first, in single quotes.
        if let Some(name) = own.message.split('\'').nth(1).filter(|_| own.word.is_none()).map(String::from) {
            own = own.near(name.split('(').next().unwrap_or_default());
        }
        match span {
            Some(span) => own.at(span.start.line, span.start.column).into(),
            None => own.into(),
        }
    }
}

/// An error of the engine, to be passed through DataFusion.
pub fn external(error: brimful::Error) -> DataFusionError {
    DataFusionError::External(error.into())
}
