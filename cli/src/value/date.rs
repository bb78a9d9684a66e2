//! Dates as people write them, with an optional time and offset.

use chrono::{Month, NaiveDate, Weekday};

/// The order of a date's numbers. A date that starts with a year of four digits is read as such under any.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy)]
pub struct Date {
    /// Seconds since 1970 in UTC, and nanoseconds.
    pub instant: (i64, u32),
    /// Whether it starts with its year.
    pub is_year_first: bool,
    /// Whether it is hard to take for anything else, as `1.2.10` is not.
    pub is_evident: bool,
    /// Whether such dates order rightly by their bytes.
    pub orders_as_text: bool,
}

/// Takes a run of digits or of letters, after any of `separators`.
fn take_token<'a>(text: &mut &'a str, separators: &str) -> Option<&'a str> {
    let rest = text.trim_start_matches(|c| separators.contains(c));
    let is_same: fn(&u8) -> bool =
        if rest.bytes().next()?.is_ascii_digit() { u8::is_ascii_digit } else { u8::is_ascii_alphabetic };
    let token;
    (token, *text) = rest.split_at(rest.bytes().take_while(is_same).count());
    Some(token).filter(|token| !token.is_empty())
}

fn month_by_name(token: &str) -> Option<u32> {
    let name = if token.eq_ignore_ascii_case("sept") { "sep" } else { token };
    Some(name.parse::<Month>().ok()?.number_from_month())
}

/// Seconds and nanoseconds from midnight UTC, and whether the hour has two digits on a 24-hour clock.
fn parse_time(text: &str) -> Option<(i64, u32, bool)> {
    let text = text.trim_start_matches([' ', ',', 'T', ':']).to_ascii_uppercase();
    if text.is_empty() {
        return Some((0, 0, true));
    }
    let (clock, rest) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit() && !":.,".contains(c)).unwrap_or(text.len()));
    let (clock, fraction) = clock.split_once(['.', ',']).unwrap_or((clock, ""));
    let mut parts = clock.split(':').map(|part| part.parse::<u8>().ok().map(i64::from));
    let (mut hour, minute, second) = (parts.next()??, parts.next()??, parts.next().unwrap_or(Some(0))?);
    let mut zone = rest.trim_start();
    let meridiem = ["AM", "PM"].iter().position(|half| zone.starts_with(half));
    if let Some(half) = meridiem {
        (hour, zone) = (hour % 12 + 12 * half as i64, zone[2..].trim_start());
    }
    let offset = match zone.trim_start_matches("UTC").trim_start_matches("GMT") {
        "" | "Z" => 0,
        signed => {
            let number: i16 = signed.strip_prefix(['+', '-']).and(signed.replace(':', "").parse().ok())?;
            i64::from(if signed.len() <= 3 { number * 60 } else { number / 100 * 60 + number % 100 })
        }
    };
    let nanoseconds = format!("{fraction:0<9.9}").parse().ok()?;
    let is_regular = meridiem.is_none() && clock.find(':') == Some(2);
    (hour <= 24 && minute < 60 && second <= 60).then_some((
        (hour * 60 + minute - offset) * 60 + second,
        nanoseconds,
        is_regular,
    ))
}

impl Date {
    pub fn parse(text: &[u8], order: DateOrder) -> Option<Self> {
        let whole = str::from_utf8(text).ok()?.trim();
        let (mut rest, mut numbers, mut count, mut named) = (whole, [""; 3], 0, None);
        while count + usize::from(named.is_some()) < 3 && !rest.is_empty() {
            match take_token(&mut rest, " ,./-")? {
                digits if digits.starts_with(|c: char| c.is_ascii_digit()) => {
                    (numbers[count], count) = (digits, count + 1)
                }
                word if let (Some(month), None) = (month_by_name(word), named) => named = Some(month),
                "st" | "nd" | "rd" | "th" | "of" => {}
                word => _ = word.parse::<Weekday>().ok()?,
            }
        }
        let is_year_first = numbers[0].len() == 4 && whole.starts_with(numbers[0]);
        let [year, month, day] = match (named, &numbers[..count], order) {
            (Some(_), &[year], _) if year.len() == 4 => [year, "", "1"],
            (Some(_), &[year, day], _) if is_year_first || order == DateOrder::Ymd => [year, "", day],
            (Some(_), &[day, year], _) => [year, "", day],
            (None, &[year, month, day], _) if is_year_first || order == DateOrder::Ymd => [year, month, day],
            (None, &[day, month, year], DateOrder::Dmy) | (None, &[month, day, year], _) => [year, month, day],
            _ => return None,
        };
        // As in POSIX, the years from 69 are in the last century.
        let full_year = match (year.len(), year.parse::<i32>().ok()?) {
            (2, short) => short + if short < 69 { 2000 } else { 1900 },
            (4, full) => full,
            _ => return None,
        };
        let date = NaiveDate::from_ymd_opt(full_year, named.or_else(|| month.parse().ok())?, day.parse().ok()?)?;
        let (seconds, nanoseconds, is_regular) = parse_time(rest)?;
        let is_padded = month.len() == 2 && day.len() == 2;
        Some(Self {
            instant: (date.and_time(Default::default()).and_utc().timestamp() + seconds, nanoseconds),
            is_year_first,
            is_evident: year.len() == 4 || named.is_some() || is_padded || whole.contains('/'),
            orders_as_text: is_year_first && is_padded && is_regular,
        })
    }
}

/// What a column's first cells show.
#[derive(Clone, PartialEq)]
pub enum Dates {
    /// They are no dates, or they order as text.
    None,
    /// They start with the year, and need reading all the same, as `2024/1/5` does.
    YearFirst,
    /// They do not: one of them, and the orders that fit them all.
    Other(String, Vec<DateOrder>),
}

impl Dates {
    pub fn of(cells: &[&[u8]]) -> Self {
        let read =
            |order| Vec::from_iter(cells.iter().map(|cell| Date::parse(cell, order).filter(|date| date.is_evident)));
        let (dmy, mdy) = (read(DateOrder::Dmy), read(DateOrder::Mdy));
        let dates = Vec::from_iter((0..cells.len()).filter_map(|i| Some((i, dmy[i].or(mdy[i])?))));
        if dates.len() * 2 <= cells.len() || dates.iter().all(|(_, date)| date.orders_as_text) {
            return Self::None;
        }
        let Some(&(example, _)) = dates.iter().find(|(_, date)| !date.is_year_first) else { return Self::YearFirst };
        let mut fitting = vec![DateOrder::Dmy, DateOrder::Mdy];
        fitting.retain(|&order| {
            dates.iter().all(|&(i, _)| if order == DateOrder::Dmy { &dmy } else { &mdy }[i].is_some())
        });
        // With month names both read the same, and the one to suggest is the one that they are written in.
        if cells[example].iter().take(12).any(|&byte| byte.is_ascii_alphabetic() && byte != b'T') && fitting.len() == 2
        {
            let instants =
                |dates: &[Option<Date>]| Vec::from_iter(dates.iter().map(|date| date.map(|date| date.instant)));
            if instants(&dmy) == instants(&mdy) {
                fitting.remove(usize::from(cells[example][0].is_ascii_digit()));
            }
        }
        Self::Other(String::from_utf8_lossy(cells[example]).into(), fitting)
    }
}
