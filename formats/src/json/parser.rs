//! Lines of JSON to rows.

use std::collections::HashMap;
use std::ops::Range;

use brimful_memory::{Error, Result};
use wide::u8x16;

use super::push_value;
use super::scan::{members, plain_nested, plain_number, plain_string};
use crate::{Cell, Column, Kind, Row, RowBuilder, RowSink, check_utf8, for_each_line};

/// Turns lines into rows with a cell for each column. Keys that are no column are passed over.
#[derive(Clone)]
pub struct JsonParser {
    keys: std::sync::Arc<Keys>,
    /// The columns that a line has, and where their values are in it.
    values: Vec<(usize, Range<usize>)>,
    builder: RowBuilder,
    refuses_other_keys: bool,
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
            refuses_other_keys: false,
        }
    }

    /// Says whether a key that is no column is an error.
    #[must_use]
    pub fn refusing_other_keys(self, refuses_other_keys: bool) -> Self {
        Self { refuses_other_keys, ..self }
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
    /// order, and only strings without escapes, plain numbers, booleans, nulls and nested values of those.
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
                b'[' | b'{' => plain_nested(rest).map(|len| (len, Cell { kind: Kind::Json, text: &rest[..len] }))?,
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
        let mut has_other_key = false;
        self.values.clear();
        members(line, |key, value| {
            // Keys nearly always come in the order of the columns.
            let is_next = names.get(next).is_some_and(|name| *name == key);
            let Some(place) = (if is_next { Some(next) } else { places.get(&*key).copied() }) else {
                has_other_key = true;
                return;
            };
            next = place + 1;
            if is_wanted[place] {
                let start = value.as_ptr().addr() - line.as_ptr().addr();
                self.values.push((place, start..start + value.len()));
            }
        })?;
        if has_other_key && self.refuses_other_keys {
            return Err(Error::data("the line has a key that the first lines lack"));
        }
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
