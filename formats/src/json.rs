//! JSON Lines. Values keep their text, so a 22-digit number or `1.50` comes out as it went in.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::ops::Range;

use brimful_memory::{Error, Result};
use brimful_operators::Key;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use wide::u8x16;

use crate::scalar::Digits;
use crate::{Cell, Column, Kind, Row, RowBuilder, RowSink, check_utf8, for_each_line};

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

/// The offset of the first byte that `is_stop`. `stops` finds the same among sixteen at once.
#[inline(always)]
fn find_stop(mut text: &[u8], stops: impl Fn(u8x16) -> u8x16, is_stop: impl Fn(u8) -> bool) -> Option<usize> {
    let mut before = 0;
    while let Some((lane, rest)) = text.split_first_chunk() {
        let found = stops(u8x16::from_array(*lane)).to_bitmask();
        if found != 0 {
            return Some(before + found.trailing_zeros() as usize);
        }
        (text, before) = (rest, before + lane.len());
    }
    Some(before + text.iter().position(|&byte| is_stop(byte))?)
}

/// The length of the string that starts `text`, with its quotes, if it has no escape.
#[inline(always)]
fn plain_string(text: &[u8]) -> Option<usize> {
    let inner = text.strip_prefix(b"\"")?;
    let each = u8x16::splat;
    let stops = |lane: u8x16| lane.simd_eq(each(b'"')) | lane.simd_eq(each(b'\\')) | lane.min(each(0x1F)).simd_eq(lane);
    let end = find_stop(inner, stops, |byte| byte == b'"' || byte == b'\\' || byte < b' ')?;
    (inner[end] == b'"').then_some(end + 2)
}

/// The length of the number that starts `text`, if it has no exponent.
#[inline(always)]
fn plain_number(text: &[u8]) -> Option<usize> {
    let stops = |lane: u8x16| (lane - u8x16::splat(b'0')).max(u8x16::splat(10)).simd_eq(lane - u8x16::splat(b'0'));
    let digits_end = |from: usize| Some(from + find_stop(text.get(from..)?, stops, |byte| !byte.is_ascii_digit())?);
    let start = usize::from(text.first() == Some(&b'-'));
    let whole = digits_end(start).filter(|&end| (end == start + 1) | (end > start) & (text[start] != b'0'))?;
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
    places: HashMap<String, usize, ahash::RandomState>,
    is_wanted: Vec<bool>,
    starts: Vec<MemberStart>,
}

/// A key as it is usually written, with its quotes and its colon.
struct MemberStart {
    text: Box<[u8]>,
    /// Its first sixteen bytes, and a bit for each that it has.
    lane: u8x16,
    mask: u32,
}

impl MemberStart {
    fn new(name: &str) -> Self {
        let text = (serde_json::Value::from(name).to_string() + ":").into_bytes();
        let lane = u8x16::from_array(std::array::from_fn(|i| text.get(i).copied().unwrap_or(0)));
        Self { lane, mask: (1 << text.len().min(16)) - 1, text: text.into() }
    }

    #[inline(always)]
    fn strip<'a>(&self, bytes: &'a [u8]) -> Option<&'a [u8]> {
        match bytes.first_chunk().filter(|_| self.text.len() <= 16) {
            Some(lane) => {
                let equal = u8x16::from_array(*lane).simd_eq(self.lane).to_bitmask();
                (equal & self.mask == self.mask).then(|| &bytes[self.text.len()..])
            }
            None => bytes.strip_prefix(&*self.text),
        }
    }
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
        let starts = names.iter().map(|name| MemberStart::new(name)).collect();
        Self {
            keys: Keys { names, places, is_wanted, starts }.into(),
            values: Vec::new(),
            builder: RowBuilder::default(),
        }
    }

    /// Lends the row of each of some `lines` that is not blank, with its offset. It keeps `at` on the line in hand.
    #[inline]
    pub fn parse_into(&mut self, lines: &[u8], at: &mut usize, rows: &mut impl RowSink) -> Result<()> {
        let is_text = check_utf8(lines, &mut 0).is_ok();
        for_each_line(lines, b'\n', at, |line| {
            let offset = line.as_ptr().addr() - lines.as_ptr().addr();
            if is_text && self.push_usual(&lines[offset..], line.len()).is_some() {
                return match self.builder.finish_short(rows.room()) {
                    Some(len) => rows.keep(len, offset),
                    None => rows.push(self.builder.finish(), offset),
                };
            }
            self.parse(line)?.map_or(Ok(()), |row| rows.push(row, offset))
        })
    }

    /// Takes the cells of the usual line, which is the first `len` bytes of `text`. It has the first columns in their
    /// order, and only strings without escapes, plain numbers, booleans and nulls.
    #[inline(always)]
    fn push_usual(&mut self, text: &[u8], len: usize) -> Option<()> {
        let Keys { starts, is_wanted, .. } = &*self.keys;
        self.builder.clear();
        let mut rest = text.strip_prefix(b"{")?;
        for (place, (start, &is_wanted)) in starts.iter().zip(is_wanted).enumerate() {
            rest = start.strip(rest)?;
            rest = rest.strip_prefix(b" ").unwrap_or(rest);
            let (len, cell) = match *rest.first()? {
                b'"' => plain_string(rest).map(|len| (len, Cell::text(&rest[1..len - 1])))?,
                b'n' => rest.starts_with(b"null").then_some((4, Cell::NULL))?,
                b't' => rest.starts_with(b"true").then_some((4, Cell { kind: Kind::Json, text: b"true" }))?,
                b'f' => rest.starts_with(b"false").then_some((5, Cell { kind: Kind::Json, text: b"false" }))?,
                _ => plain_number(rest).map(|len| (len, Cell::number(&rest[..len])))?,
            };
            if is_wanted {
                self.builder.skip_to(place);
                self.builder.push(cell);
            }
            match &rest[len..] {
                [b',', b' ', later @ ..] | [b',', later @ ..] => rest = later,
                last => {
                    rest = last;
                    break;
                }
            }
        }
        self.builder.skip_to(starts.len());
        let end = text.len() - rest.len();
        (matches!(text.get(end..len)?, b"}" | b"}\r") && !matches!(text[end - 1], b',' | b' ')).then_some(())
    }

    /// The row for a line, unless that is blank.
    pub fn parse(&mut self, line: &[u8]) -> Result<Option<&Row>> {
        if line.trim_ascii().is_empty() {
            return Ok(None);
        }
        let line = check_utf8(line, &mut 0)?;
        let Keys { names, places, is_wanted, .. } = &*self.keys;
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
