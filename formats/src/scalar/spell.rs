//! The usual spelling of single values.

use std::io::Write;

use chrono::{Datelike, NaiveDate};

use super::decimal::{eight_digits, write_decimal};

const SECOND: i64 = 1_000_000_000;

pub(crate) fn double(number: f64, out: &mut Vec<u8>) {
    if number.abs() < 1e-4 {
        _ = write!(out, "{number:?}");
    } else {
        out.extend_from_slice(ryu::Buffer::new().format_finite(number).as_bytes());
    }
}

/// The shortest form that reads back as `number`, with an exponent where JavaScript would use one.
pub(crate) fn computed(number: f64, out: &mut Vec<u8>) {
    match number.abs() {
        1e-4..1e16 => out.extend_from_slice(ryu::Buffer::new().format_finite(number).trim_end_matches(".0").as_bytes()),
        0.0 | 1e-7..1e21 => _ = write!(out, "{}", number + 0.0),
        _ => _ = write!(out, "{number:e}"),
    }
}

#[inline(always)]
fn two_digits(number: u32) -> [u8; 2] {
    [b'0' + (number / 10) as u8, b'0' + (number % 10) as u8]
}

/// The calendar ends some 262,000 years either way. What lies beyond stands for infinity, as in PostgreSQL and DuckDB.
/// Returns whether it was a date.
#[inline]
pub(crate) fn date(days: i64, out: &mut Vec<u8>) -> bool {
    let Some(date) = i32::try_from(days).ok().and_then(NaiveDate::from_epoch_days) else {
        out.extend_from_slice(if days < 0 { b"-infinity" } else { b"infinity" });
        return false;
    };
    if let year @ 0..=9999 = date.year() {
        let digits = eight_digits((year as u32 * 10_000 + date.month() * 100 + date.day()).into());
        let [a, b, c, d, e, f, g, h] = (digits | u64::from_le_bytes([b'0'; 8])).to_le_bytes();
        out.extend_from_slice(&[a, b, c, d, b'-', e, f, b'-', g, h]);
    } else {
        _ = write!(out, "{date}");
    }
    true
}

pub(crate) fn time(nanoseconds: i64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (nanoseconds.div_euclid(SECOND) as u32, nanoseconds.rem_euclid(SECOND));
    let [[a, b], [c, d], [e, f]] = [seconds / 3600 % 100, seconds / 60 % 60, seconds % 60].map(two_digits);
    out.extend_from_slice(&[a, b, b':', c, d, b':', e, f]);
    if fraction != 0 {
        let digits = 9 - 3 * (usize::from(fraction % 1000 == 0) + usize::from(fraction % 1_000_000 == 0));
        out.push(b'.');
        out.extend_from_slice(&itoa::Buffer::new().format(SECOND + fraction).as_bytes()[1..=digits]);
    }
}

pub(crate) fn timestamp(value: i64, unit: i64, suffix: &[u8], out: &mut Vec<u8>) {
    let day = 86_400 * SECOND / unit;
    let is_infinite = value.unsigned_abs() >= i64::MAX as u64;
    if date(if is_infinite { value } else { value.div_euclid(day) }, out) {
        out.push(b'T');
        time(value.rem_euclid(day) * unit, out);
        out.extend_from_slice(suffix);
    }
}

pub(crate) fn hex(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend(
        bytes.iter().flat_map(|byte| [byte >> 4, byte & 0xF]).map(|half| b"0123456789abcdef"[usize::from(half)]),
    );
}

/// Old writers leave text unmarked.
pub(crate) fn text_or_hex(bytes: &[u8], out: &mut Vec<u8>) {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) if !text.contains(|c: char| c.is_control() && !c.is_whitespace()) => out.extend_from_slice(bytes),
        _ => hex(bytes, out),
    }
}

pub(crate) fn uuid(bytes: &[u8], out: &mut Vec<u8>) {
    for group in [0..4, 4..6, 6..8, 8..10, 10..16] {
        out.extend((group.start > 0).then_some(b'-'));
        hex(&bytes[group], out);
    }
}

/// As an ISO 8601 duration, such as `P14M3DT0.500S`.
pub(crate) fn interval(bytes: &[u8], out: &mut Vec<u8>) {
    let [months, days, milliseconds] = [0, 1, 2].map(|part| u32::from_le_bytes(bytes.as_chunks().0[part]));
    _ = write!(out, "P{months}M{days}DT");
    let has_fraction = milliseconds % 1000 != 0;
    write_decimal(if has_fraction { milliseconds } else { milliseconds / 1000 }, 3 * usize::from(has_fraction), out);
    out.push(b'S');
}
