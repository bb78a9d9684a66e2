//! JSON Lines. Values keep their text, so a 22-digit number or `1.50` comes out as it went in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use brimful_memory::{Error, Result};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::{Cell, Column, Kind, Row, RowBuilder, check_utf8};

#[derive(serde::Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<F>(F);

impl<'de, F: FnMut(Cow<'de, str>, &'de str)> Visitor<'de> for Members<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut members: A) -> Result<(), A::Error> {
        while let Some((Text(key), value)) = members.next_entry::<_, &RawValue>()? {
            self.0(key, value.get());
        }
        Ok(())
    }
}

/// serde_json's message without its line, which is always 1.
pub(crate) fn reason(error: &serde_json::Error) -> String {
    let message = error.to_string();
    message.split_once(" at line ").map_or(&*message, |(reason, _)| reason).into()
}

fn members<'a>(object: &'a [u8], visit: impl FnMut(Cow<'a, str>, &'a str)) -> Result<()> {
    let mut parser = serde_json::Deserializer::from_str(check_utf8(object, &mut 0)?);
    (parser.deserialize_map(Members(visit)).and_then(|()| parser.end())).map_err(|error| {
        let remedy = "JSON Lines has one whole object on each line, as `jq -c '.[]'` makes of an array";
        Error::data(format!("{} at character {}; {remedy}", reason(&error), error.column().max(1)))
    })
}

/// Lends each key of the object on a line, unless that is blank.
pub fn json_keys(line: &[u8], mut visit: impl FnMut(&str)) -> Result<()> {
    if line.trim_ascii().is_empty() { Ok(()) } else { members(line, |key, _| visit(&key)) }
}

/// Adds the cell for a JSON value. No value at all is an absent cell.
pub(crate) fn push_value(builder: &mut RowBuilder, value: &str) -> Result<()> {
    match value.as_bytes() {
        [] => builder.push(Cell::ABSENT),
        b"null" => builder.push(Cell::NULL),
        [b'"', inner @ .., b'"'] if !inner.contains(&b'\\') => builder.push(Cell::text(inner)),
        [b'"', ..] => {
            let text: String = serde_json::from_str(value).map_err(|error| Error::data(reason(&error)))?;
            builder.push(Cell::text(&text));
        }
        [b'-' | b'0'..=b'9', ..] => builder.push(Cell::number(value)),
        text => builder.push(Cell { kind: Kind::Json, text }),
    }
    Ok(())
}

/// Adds the cell that `path` leads to, through nested objects by key and through arrays by position from 1. Returns
/// whether there is one.
pub fn json_member(cell: Cell<'_>, path: &[String], builder: &mut RowBuilder) -> Result<bool> {
    let mut value = check_utf8(cell.text, &mut 0)?;
    for step in path {
        let outer = std::mem::take(&mut value);
        if outer.starts_with('{') {
            let mut loose = "";
            let found = members(outer.as_bytes(), |key, member| match &*key {
                key if key == step => value = member,
                key if key.eq_ignore_ascii_case(step) => loose = member,
                _ => {}
            });
            value = if found.is_err() {
                ""
            } else if value.is_empty() {
                loose
            } else {
                value
            };
        } else if let Ok(position @ 1..) = step.parse::<usize>() {
            let items: Vec<&RawValue> = serde_json::from_str(outer).unwrap_or_default();
            value = items.get(position - 1).map_or("", |item| item.get());
        }
    }
    push_value(builder, value)?;
    Ok(!value.is_empty())
}

/// Turns lines into rows with a cell for each column. Keys that are no column are passed over.
#[derive(Clone)]
pub struct JsonParser {
    names: std::sync::Arc<(Vec<String>, HashMap<String, usize>)>,
    /// For each column, where its value is in the line.
    values: Vec<std::ops::Range<usize>>,
    builder: RowBuilder,
}

impl JsonParser {
    /// A parser for these columns.
    pub fn new(columns: &[Column]) -> Self {
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let places = names.iter().cloned().zip(0..).collect();
        Self { values: vec![0..0; names.len()], names: (names, places).into(), builder: RowBuilder::default() }
    }

    /// The row for a line, unless that is blank.
    pub fn parse(&mut self, line: &[u8]) -> Result<Option<&Row>> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let ((names, places), mut next) = (&*self.names, 0);
        self.values.fill(0..0);
        members(line, |key, value| {
            // Keys nearly always come in the order of the columns.
            let place =
                if names.get(next).is_some_and(|name| *name == key) { Some(next) } else { places.get(&*key).copied() };
            if let Some(place) = place {
                let start = value.as_ptr().addr() - line.as_ptr().addr();
                (self.values[place], next) = (start..start + value.len(), place + 1);
            }
        })?;
        let line = check_utf8(line, &mut 0)?;
        self.builder.clear();
        self.values.iter().try_for_each(|value| push_value(&mut self.builder, &line[value.clone()]))?;
        Ok(Some(self.builder.finish()))
    }
}

/// Appends a cell as a JSON value.
pub(crate) fn write_value(cell: Cell<'_>, out: &mut Vec<u8>) -> Result<()> {
    match cell.kind {
        Kind::Text => {
            let text = check_utf8(cell.text, &mut 0)?;
            serde_json::to_writer(out, text).map_err(|error| Error::data(error.to_string()))?;
        }
        Kind::Number | Kind::Json => out.extend_from_slice(cell.text),
        Kind::Null | Kind::Absent => out.extend_from_slice(b"null"),
    }
    Ok(())
}
