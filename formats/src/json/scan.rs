//! Finding the keys and the values of an object, without parsing those.

use std::borrow::Cow;
use std::fmt;

use brimful_memory::{Error, Result};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use wide::u8x16;

/// No part of JSON, but Python writes them.
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

#[derive(serde::Deserialize)]
pub(super) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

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
pub(super) fn plain_string(text: &[u8]) -> Option<usize> {
    let inner = text.strip_prefix(b"\"")?;
    let each = u8x16::splat;
    let stops = |lane: u8x16| lane.simd_eq(each(b'"')) | lane.simd_eq(each(b'\\')) | lane.min(each(0x1F)).simd_eq(lane);
    let end = find_stop(inner, stops, |byte| byte == b'"' || byte == b'\\' || byte < b' ')?;
    (inner[end] == b'"').then_some(end + 2)
}

/// The length of the number that starts `text`, if it has no exponent.
#[inline(always)]
pub(super) fn plain_number(text: &[u8]) -> Option<usize> {
    let stops = |lane: u8x16| (lane - u8x16::splat(b'0')).max(u8x16::splat(10)).simd_eq(lane - u8x16::splat(b'0'));
    let digits_end = |from: usize| Some(from + find_stop(text.get(from..)?, stops, |byte| !byte.is_ascii_digit())?);
    let start = usize::from(text.first() == Some(&b'-'));
    let whole = digits_end(start).filter(|&end| (end == start + 1) | (end > start) & (text[start] != b'0'))?;
    let end = if text[whole] == b'.' { digits_end(whole + 1).filter(|&end| end > whole + 1)? } else { whole };
    (text[end] | 0x20 != b'e').then_some(end)
}

/// The length of the valid array or object that starts `text`, unless it is unusual: very deep, or with an escape, an
/// exponent, or other white space than one blank after a comma or a colon.
pub(super) fn plain_nested(text: &[u8]) -> Option<usize> {
    const DEEPEST: u32 = 32;
    after_nested(text, DEEPEST).map(|rest| text.len() - rest.len())
}

fn after_nested(text: &[u8], levels: u32) -> Option<&[u8]> {
    let without_blank = |text| <[u8]>::strip_prefix(text, b" ").unwrap_or(text);
    let (close, mut rest) = match text {
        [b'[', b']', rest @ ..] | [b'{', b'}', rest @ ..] => return Some(rest),
        [b'[', rest @ ..] => (b']', rest),
        [b'{', rest @ ..] => (b'}', rest),
        _ => return None,
    };
    loop {
        if close == b'}' {
            rest = without_blank(rest[plain_string(rest)?..].strip_prefix(b":")?);
        }
        rest = match *rest.first()? {
            b'"' => &rest[plain_string(rest)?..],
            b'[' | b'{' => after_nested(rest, levels.checked_sub(1)?)?,
            b'n' => rest.strip_prefix(b"null")?,
            b't' => rest.strip_prefix(b"true")?,
            b'f' => rest.strip_prefix(b"false")?,
            _ => &rest[plain_number(rest)?..],
        };
        match rest.split_first()? {
            (b',', later) => rest = without_blank(later),
            (&last, later) => return (last == close).then_some(later),
        }
    }
}

/// Visits the members of a valid object, in a fraction of the general parser's time.
#[inline(always)]
fn plain_members<'a>(object: &'a str, visit: &mut impl FnMut(Cow<'a, str>, &'a str)) -> Option<()> {
    let bytes = object.as_bytes();
    let after_space =
        |at: usize| at + bytes[at..].iter().take_while(|byte| matches!(byte, b' ' | b'\t' | b'\r')).count();
    let after = |at: usize, mark: u8| {
        let at = after_space(at);
        (*bytes.get(at)? == mark).then(|| after_space(at + 1))
    };
    let mut key = after(0, b'{')?;
    loop {
        let general = |start: usize| {
            let parsed = serde_json::Deserializer::from_str(&object[start..]).into_iter::<&RawValue>().next()?.ok()?;
            (parsed.get().as_ptr() == bytes[start..].as_ptr()).then(|| parsed.get().len())
        };
        let (name, key_end) = match plain_string(&bytes[key..]) {
            Some(len) => (object[key + 1..key + len - 1].into(), key + len),
            None => {
                let end = key + general(key)?;
                (serde_json::from_str::<Text<'_>>(&object[key..end]).ok()?.0, end)
            }
        };
        let value = after(key_end, b':')?;
        let word = || NOT_FINITE.iter().find(|word| object[value..].starts_with(**word)).map(|word| word.len());
        let plain = plain_string(&bytes[value..]).or_else(|| plain_number(&bytes[value..]));
        let end = value + plain.or_else(|| plain_nested(&bytes[value..])).or_else(word).or_else(|| general(value))?;
        visit(name, &object[value..end]);
        match after(end, b',') {
            Some(next) => key = next,
            None => return (after(end, b'}')? == bytes.len()).then_some(()),
        }
    }
}

/// Visits each key and the text of its value. It may start again from the first.
#[inline(always)]
pub(super) fn members<'a>(object: &'a str, mut visit: impl FnMut(Cow<'a, str>, &'a str)) -> Result<()> {
    if plain_members(object, &mut visit).is_some() {
        return Ok(());
    }
    let mut parser = serde_json::Deserializer::from_str(object);
    (parser.deserialize_map(Members(visit)).and_then(|()| parser.end())).map_err(|error| {
        let remedy = "JSON must be an array of objects, or have one whole object on each line";
        Error::data(format!("{} at character {}; {remedy}", reason(&error), error.column().max(1)))
    })
}
