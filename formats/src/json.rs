//! JSON Lines. Values keep their text, so a 22-digit number or `1.50` comes out as it went in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use brimful_memory::{Error, Result};
use brimful_operators::Key;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::value::Digits;
use crate::{Cell, Column, Kind, Row, RowBuilder, check_utf8};

/// No part of JSON, but Python writes them.
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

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

/// The length of the string that starts `text`, with its quotes, if it has no escape.
#[inline(always)]
fn plain_string(text: &[u8]) -> Option<usize> {
    let inner = text.strip_prefix(b"\"")?;
    let end = inner.iter().position(|&byte| byte == b'"' || byte == b'\\' || byte < b' ')?;
    (inner[end] == b'"').then_some(end + 2)
}

/// The length of the number that starts `text`, if it has no exponent.
#[inline(always)]
fn plain_number(text: &[u8]) -> Option<usize> {
    let digits_end = |from: usize| Some(from + text.get(from..)?.iter().position(|byte| !byte.is_ascii_digit())?);
    let start = usize::from(text.first() == Some(&b'-'));
    let whole = digits_end(start).filter(|&end| end == start + 1 || end > start && text[start] != b'0')?;
    let end = if text[whole] == b'.' { digits_end(whole + 1).filter(|&end| end > whole + 1)? } else { whole };
    (text[end] | 0x20 != b'e').then_some(end)
}

/// Visits the members of a valid object whose keys have no escapes, in a fraction of the general parser's time.
#[inline(always)]
fn plain_members<'a>(object: &'a str, visit: &mut impl FnMut(Cow<'a, str>, &'a str)) -> Option<()> {
    let bytes = object.as_bytes();
    let after_space = |at: usize| at + bytes[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\r')).count();
    let after = |at: usize, mark: u8| (*bytes.get(at)? == mark).then(|| after_space(at + 1));
    let mut key = after(0, b'{')?;
    loop {
        let key_end = key + plain_string(&bytes[key..])?;
        let value = after(key_end, b':')?;
        let general = || {
            let parsed = serde_json::Deserializer::from_str(&object[value..]).into_iter::<&RawValue>().next()?.ok()?;
            (parsed.get().as_ptr() == bytes[value..].as_ptr()).then(|| parsed.get().len())
        };
        let word = || NOT_FINITE.iter().find(|word| object[value..].starts_with(**word)).map(|word| word.len());
        let plain = plain_string(&bytes[value..]).or_else(|| plain_number(&bytes[value..]));
        let end = value + plain.or_else(word).or_else(general)?;
        visit(object[key + 1..key_end - 1].into(), &object[value..end]);
        match after(end, b',') {
            Some(next) => key = next,
            None => return (after(end, b'}')? == bytes.len()).then_some(()),
        }
    }
}

/// Visits each key and the text of its value. It may start again from the first.
#[inline(always)]
fn members<'a>(object: &'a str, mut visit: impl FnMut(Cow<'a, str>, &'a str)) -> Result<()> {
    if plain_members(object, &mut visit).is_some() {
        return Ok(());
    }
    let mut parser = serde_json::Deserializer::from_str(object);
    (parser.deserialize_map(Members(visit)).and_then(|()| parser.end())).map_err(|error| {
        let remedy = "JSON must be an array of objects, or have one whole object on each line";
        Error::data(format!("{} at character {}; {remedy}", reason(&error), error.column().max(1)))
    })
}

/// Lends each key of the object on a line, at least once, unless that is blank.
pub fn json_keys(line: &[u8], mut visit: impl FnMut(&str)) -> Result<()> {
    if line.trim_ascii().is_empty() { Ok(()) } else { members(check_utf8(line, &mut 0)?, |key, _| visit(&key)) }
}

/// Adds the cell for a JSON value. No value at all is an absent cell.
#[inline]
pub(crate) fn push_value(builder: &mut RowBuilder, value: &str) -> Result<()> {
    match value.as_bytes() {
        [] => builder.push(Cell::ABSENT),
        b"null" => builder.push(Cell::NULL),
        [b'"', inner @ .., b'"'] if inner.iter().fold(true, |plain, &byte| plain & (byte != b'\\')) => {
            builder.push(Cell::text(inner))
        }
        [b'"', ..] => {
            let text: String = serde_json::from_str(value).map_err(|error| Error::data(reason(&error)))?;
            builder.push(Cell::text(&text));
        }
        [b'N' | b'I', ..] | [b'-', b'I', ..] => builder.push(Cell::text(value)),
        [b'-' | b'0'..=b'9', ..] => builder.push(Cell::number(value)),
        text => builder.push(Cell { kind: Kind::Json, text }),
    }
    Ok(())
}

/// Adds a cell for each item of a JSON array.
pub fn json_items(array: &str, builder: &mut RowBuilder) -> Result<()> {
    let not_array = |_| Error::data(format!("'{array:.40}' is not a JSON array"));
    let items: Vec<&RawValue> = serde_json::from_str(array).map_err(not_array)?;
    items.iter().try_for_each(|item| push_value(builder, item.get()))
}

/// Adds the cell that `path` leads to, through nested objects by key and through arrays by position from 1. Returns
/// whether there is one.
pub fn json_member(cell: Cell<'_>, path: &[String], builder: &mut RowBuilder) -> Result<bool> {
    let mut value = check_utf8(cell.text, &mut 0)?;
    for step in path {
        let outer = std::mem::take(&mut value);
        if outer.starts_with('{') {
            let mut loose = "";
            let found = members(outer, |key, member| match &*key {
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

/// Appends bytes that are the same for JSON values with the same content, whatever their spacing and key order.
pub fn json_identity(value: &[u8], out: &mut Vec<u8>) -> Result<()> {
    /// Each level is parsed again, so deeper values count by their text.
    const DEEPEST: usize = 32;
    write_identity(check_utf8(value, &mut 0)?, DEEPEST, out)
}

fn write_identity(value: &str, levels: usize, out: &mut Vec<u8>) -> Result<()> {
    let invalid = |error| Error::data(reason(&error));
    let first = value.bytes().next().filter(|_| levels > 0);
    match first {
        Some(b'{') => {
            let mut sorted = std::collections::BTreeMap::new();
            members(value, |key, member| _ = sorted.insert(key, member))?;
            (b'{', sorted.len() as u64).write_key(out, false);
            for (key, member) in sorted {
                key.as_bytes().write_key(out, false);
                write_identity(member, levels - 1, out)?;
            }
        }
        Some(b'[') => {
            let items: Vec<&RawValue> = serde_json::from_str(value).map_err(invalid)?;
            (b'[', items.len() as u64).write_key(out, false);
            items.iter().try_for_each(|item| write_identity(item.get(), levels - 1, out))?;
        }
        Some(b'"') => {
            let Text(text) = serde_json::from_str(value).map_err(invalid)?;
            (b'"', text.as_bytes()).write_key(out, false);
        }
        _ => match Digits::parse(value.as_bytes(), b'.') {
            Some(number) => (b'0', number).write_key(out, false),
            None => (b' ', value.as_bytes()).write_key(out, false),
        },
    }
    Ok(())
}

/// Turns lines into rows with a cell for each column. Keys that are no column are passed over.
#[derive(Clone)]
pub struct JsonParser {
    keys: std::sync::Arc<Keys>,
    /// The columns that a line has, and where their values are in it.
    values: Vec<(usize, Range<usize>)>,
    builder: RowBuilder,
}

struct Keys {
    names: Vec<String>,
    places: HashMap<String, usize>,
    is_wanted: Vec<bool>,
}

impl JsonParser {
    /// A parser for these columns.
    pub fn new(columns: &[Column]) -> Self {
        Self::only(columns, vec![true; columns.len()])
    }

    /// The same, which leaves the cells of unwanted columns absent.
    pub fn only(columns: &[Column], is_wanted: Vec<bool>) -> Self {
        let names: Vec<String> = columns.iter().map(|column| column.name.clone()).collect();
        let places = names.iter().cloned().zip(0..).collect();
        Self { keys: Keys { names, places, is_wanted }.into(), values: Vec::new(), builder: RowBuilder::default() }
    }

    /// The row for a line, unless that is blank.
    pub fn parse(&mut self, line: &[u8]) -> Result<Option<&Row>> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let line = check_utf8(line, &mut 0)?;
        let Keys { names, places, is_wanted } = &*self.keys;
        let mut next = 0;
        self.values.clear();
        members(line, |key, value| {
            // Keys nearly always come in the order of the columns.
            let is_next = names.get(next).is_some_and(|name| *name == key);
            let Some(place) = (if is_next { Some(next) } else { places.get(&*key).copied() }) else { return };
            next = place + 1;
            if is_wanted[place] {
                let start = value.as_ptr().addr() - line.as_ptr().addr();
                self.values.push((place, start..start + value.len()));
            }
        })?;
        if !self.values.is_sorted_by(|a, b| a.0 < b.0) {
            // Of a repeated key, the last value counts.
            self.values.sort_unstable_by_key(|(place, value)| (*place, std::cmp::Reverse(value.start)));
            self.values.dedup_by_key(|(place, _)| *place);
        }
        self.builder.clear();
        for (place, value) in &self.values {
            self.builder.skip_to(*place);
            push_value(&mut self.builder, &line[value.clone()])?;
        }
        self.builder.skip_to(names.len());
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
