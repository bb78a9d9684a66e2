//! Dates as people write them, with an optional time and offset.

use chrono::{Month, NaiveDate, Weekday};

const SECOND: i128 = 1_000_000_000;

/// The order of a date's numbers. A date that starts with a year of four digits is read as such under any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    /// Day, month, year.
    Dmy,
    /// Month, day, year.
    Mdy,
    /// Year, month, day.
    Ymd,
}

/// A date, and how it was written.
///
/// ```
/// use brimful_formats::value::{Date, DateOrder};
///
/// let read = |text: &str| Date::parse(text.as_bytes(), DateOrder::Dmy).map(|date| date.nanoseconds());
/// assert_eq!(read("2024-03-01T10:00:00+02:00"), read("1 March 2024, 8:00 AM"));
/// ```
#[derive(Clone, Copy)]
pub struct Date {
    /// Seconds since 1970 in UTC, and nanoseconds.
    pub instant: (i64, u32),
    /// Whether it starts with its year.
    pub is_year_first: bool,
    /// Whether it is hard to take for anything else, as `1.2.10` is not.
    pub is_evident: bool,
    pub(crate) time: Option<Time>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Time {
    seconds: i64,
    nanoseconds: u32,
    /// In minutes east of UTC.
    pub offset: Option<i64>,
    /// Whether a timestamp cannot hold it as it is, as with a leap second.
    pub is_rounded: bool,
}

#[inline(always)]
fn take_while<'a>(text: &mut &'a [u8], test: impl Fn(&u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *text) = text.split_at(text.iter().take_while(|byte| test(byte)).count());
    taken
}

/// Takes `word`, in any case, if `text` starts with it.
#[inline(always)]
fn take_word(text: &mut &[u8], word: &[u8]) -> bool {
    let rest = text.split_at_checked(word.len()).filter(|(start, _)| start.eq_ignore_ascii_case(word));
    rest.map(|(_, rest)| *text = rest).is_some()
}

/// The value of one to `most` digits.
#[inline(always)]
fn number(digits: &[u8], most: usize) -> Option<u32> {
    let add = |value: u32, digit: &u8| digit.is_ascii_digit().then(|| value * 10 + u32::from(digit - b'0'));
    (1..=most).contains(&digits.len()).then(|| digits.iter().try_fold(0, add))?
}

#[inline(always)]
fn take_number(text: &mut &[u8]) -> Option<i64> {
    number(take_while(text, u8::is_ascii_digit), 2).map(i64::from)
}

fn month_by_name(token: &[u8]) -> Option<u32> {
    let name = if token.eq_ignore_ascii_case(b"sept") { "sep" } else { str::from_utf8(token).ok()? };
    Some(name.parse::<Month>().ok()?.number_from_month())
}

/// The minutes of `+02`, `-0530` or `+5:30`.
fn parse_offset(text: &[u8]) -> Option<i64> {
    let (sign, mut rest) = match text {
        [b'+', rest @ ..] => (1, rest),
        [b'-', rest @ ..] => (-1, rest),
        _ => return None,
    };
    let digits = take_while(&mut rest, u8::is_ascii_digit);
    let (hours, minutes) = match rest {
        [b':', minutes @ ..] => (digits, minutes),
        [] if digits.len() > 2 => digits.split_at(digits.len() - 2),
        [] => (digits, &b"0"[..]),
        _ => return None,
    };
    Some(sign * i64::from(number(hours, 2)? * 60 + number(minutes, 2)?))
}

#[inline]
fn parse_time(mut text: &[u8]) -> Option<Time> {
    let text = &mut text;
    let mut hour = take_number(text)?;
    let minute = take_word(text, b":").then(|| take_number(text))??;
    let second = if take_word(text, b":") { take_number(text)? } else { 0 };
    let has_fraction = take_word(text, b".") || take_word(text, b",");
    let fraction = take_while(text, |byte| has_fraction && byte.is_ascii_digit());
    let (fraction, finer) = fraction.split_at(fraction.len().min(9));
    let nanoseconds = number(fraction, 9).unwrap_or(0) * 10u32.pow(9 - fraction.len() as u32);
    *text = text.trim_ascii_start();
    if let Some(half) = [b"AM", b"PM"].iter().position(|half| take_word(text, *half)) {
        (hour <= 12 || half == 1 && hour < 24).then_some(())?;
        hour = hour % 12 + 12 * half as i64;
        *text = text.trim_ascii_start();
    }
    let is_utc = take_word(text, b"Z") || take_word(text, b"UTC") || take_word(text, b"GMT");
    let offset = if text.is_empty() { is_utc.then_some(0) } else { Some(parse_offset(text)?) };
    let ends_day = hour == 24 && minute == 0 && second == 0 && nanoseconds == 0;
    ((hour < 24 || ends_day) && minute < 60 && second <= 60).then(|| Time {
        seconds: (hour * 60 + minute - offset.unwrap_or(0)) * 60 + second,
        nanoseconds,
        offset,
        is_rounded: hour == 24 || second == 60 || finer.iter().any(|&digit| digit != b'0'),
    })
}

/// The nanoseconds since midnight of a time without a date.
pub fn time_of_day(text: &[u8]) -> Option<i128> {
    parse_time(text.trim_ascii()).map(|time| i128::from(time.seconds) * SECOND + i128::from(time.nanoseconds))
}

/// Takes three numbers, or two and a month's name, or a month's name and a year. Returns the numbers and the month.
fn take_parts<'a>(text: &mut &'a [u8]) -> Option<([&'a [u8]; 3], Option<u32>)> {
    let (mut numbers, mut count, mut month): ([&[u8]; 3], _, _) = ([b""; 3], 0, None);
    while count + usize::from(month.is_some()) < 3 && !text.is_empty() {
        take_while(text, |byte| b" ,./-".contains(byte));
        if text.first()?.is_ascii_digit() {
            numbers[count] = take_while(text, u8::is_ascii_digit);
            count += 1;
            continue;
        }
        match take_while(text, u8::is_ascii_alphabetic) {
            word if let (Some(named), None) = (month_by_name(word), month) => month = Some(named),
            b"st" | b"nd" | b"rd" | b"th" | b"of" => {}
            word => _ = str::from_utf8(word).ok()?.parse::<Weekday>().ok()?,
        }
    }
    Some((numbers, month))
}

impl Date {
    /// Reads a date whose numbers, unless it starts with its year, are in this `order`.
    #[inline]
    pub fn parse(text: &[u8], order: DateOrder) -> Option<Self> {
        let whole = text.trim_ascii();
        let mut rest = whole;
        let (numbers, named) = match whole {
            [_, _, _, _, b'-', _, _, b'-', _, _] | [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', ..] => {
                rest = &whole[10..];
                ([&whole[..4], &whole[5..7], &whole[8..10]], None)
            }
            _ => take_parts(&mut rest)?,
        };
        let is_year_first = numbers[0].len() == 4 && whole[0].is_ascii_digit();
        let starts_with_year = is_year_first || order == DateOrder::Ymd;
        let [year, month, day]: [&[u8]; 3] = match (named, numbers) {
            (Some(_), [year, [], _]) if year.len() == 4 => [year, b"", b"1"],
            (Some(_), [year, day, _]) if starts_with_year => [year, b"", day],
            (Some(_), [day, year, _]) => [year, b"", day],
            (None, [year, month, day]) if starts_with_year => [year, month, day],
            (None, [day, month, year]) if order == DateOrder::Dmy => [year, month, day],
            (None, [month, day, year]) => [year, month, day],
        };
        // As in POSIX, the years from 69 are in the last century.
        let full_year = match (year.len(), number(year, 4)? as i32) {
            (2, short) => short + if short < 69 { 2000 } else { 1900 },
            (4, full) => full,
            _ => return None,
        };
        let date = NaiveDate::from_ymd_opt(full_year, named.or_else(|| number(month, 2))?, number(day, 2)?)?;
        take_while(&mut rest, |byte| matches!(byte, b' ' | b',' | b'T' | b':'));
        let time = if rest.is_empty() { None } else { Some(parse_time(rest)?) };
        let Time { seconds, nanoseconds, .. } = time.unwrap_or_default();
        let is_padded = month.len() == 2 && day.len() == 2;
        Some(Self {
            instant: (i64::from(date.to_epoch_days()) * 86_400 + seconds, nanoseconds),
            is_year_first,
            is_evident: year.len() == 4 || named.is_some() || is_padded || whole.contains(&b'/'),
            time,
        })
    }

    /// The instant, as nanoseconds since 1970 in UTC.
    pub fn nanoseconds(&self) -> i128 {
        i128::from(self.instant.0) * SECOND + i128::from(self.instant.1)
    }
}
