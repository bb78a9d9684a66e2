//! JSON Lines. Values keep their text, so a 22-digit number or `1.50` comes out as it went in.

mod parser;
mod scan;

use brimful_memory::{Error, Result};
use brimful_operators::Key;
pub use parser::JsonParser;
pub(crate) use scan::reason;
use scan::{Text, members};
use serde_json::value::RawValue;

use crate::scalar::Digits;
use crate::{Cell, Kind, RowBuilder, check_utf8};

/// Lends each key of the object on a line, at least once, unless that is blank.
pub fn json_keys(line: &[u8], mut visit: impl FnMut(&str)) -> Result<()> {
    if line.trim_ascii().is_empty() { Ok(()) } else { members(check_utf8(line, &mut 0)?, |key, _| visit(&key)) }
}

/// Fails if a line would give no row, whichever columns are wanted.
pub fn json_check(line: &[u8]) -> Result<()> {
    if line.trim_ascii().is_empty() {
        return Ok(());
    }
    let mut checked = Ok(());
    members(check_utf8(line, &mut 0)?, |_, value| {
        if value.contains('\\') && checked.is_ok() {
            checked = push_value(&mut RowBuilder::default(), value);
        }
    })?;
    checked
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
