//! Finding the narrowest type that loses no value of any cell of a column.

use std::ops::Range;

use arrow_schema::TimeUnit;
use serde::{Deserialize, Serialize};

use super::{CellRules, CellType, Date, DateOrder, Digits, infinity};
use crate::{Cell, Cells, Kind};

/// The most digits of a decimal that is stored in 64 bits, and in 128.
const SHORT_DIGITS: usize = 18;
const MOST_DIGITS: usize = 38;
/// A double gives back every number of this many digits.
const DOUBLE_DIGITS: usize = 15;

/// What the cells of one column have been so far.
///
/// ```
/// use brimful_formats::value::{CellRules, CellType, Survey};
/// use brimful_formats::Cell;
///
/// let (rules, mut survey) = (CellRules::of_text(Some(b'.')), Survey::default());
/// ["12", "", "-7"].iter().for_each(|text| survey.add(Cell::text(text), &rules));
/// assert_eq!(survey.cell_type(&rules), CellType::Integer);
/// survey.add(Cell::text("007"), &rules);
/// assert_eq!(survey.cell_type(&rules), CellType::Text);
/// ```
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Survey {
    /// A set of the constants below.
    seen: u16,
    /// The most digits before the mark and after it.
    whole: usize,
    fraction: usize,
}

const TEXT: u16 = 1;
const NESTED: u16 = 1 << 1;
const BOOLEAN: u16 = 1 << 2;
const NUMBER: u16 = 1 << 3;
const NOT_INTEGER: u16 = 1 << 4;
const NOT_DECIMAL: u16 = 1 << 5;
const NOT_DOUBLE: u16 = 1 << 6;
/// `NaN` or an infinity, which are words unless there are numbers too.
const NOT_FINITE: u16 = 1 << 7;
const DATE: u16 = 1 << 8;
const LOCAL_TIME: u16 = 1 << 9;
const UTC_TIME: u16 = 1 << 10;
const NEEDS_NANOSECONDS: u16 = 1 << 11;
const BEYOND_NANOSECONDS: u16 = 1 << 12;
/// A time's offset is not zero, and a timestamp would keep the instant alone.
const OFFSET: u16 = 1 << 13;

/// A leading zero or plus sign marks a code, as in a postcode or a telephone number.
#[inline(always)]
fn is_code(text: &[u8]) -> bool {
    matches!(text, [b'+', ..] | [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..])
}

fn survives_as_double(number: &Digits<'_>) -> bool {
    use brimful_operators::Key;
    let digits = number.whole.len() + number.fraction.len();
    // Long whole numbers are ids, even where a double happens to hit them.
    if number.exponent == 0 && (digits <= DOUBLE_DIGITS || number.fraction.is_empty()) {
        return digits <= DOUBLE_DIGITS;
    }
    let mut buffer = ryu::Buffer::new();
    let shortest = Digits::parse(buffer.format(number.to_double()).as_bytes(), b'.');
    shortest.is_some_and(|shortest| shortest.key_bytes(&mut Vec::new()) == number.key_bytes(&mut Vec::new()))
}

impl Survey {
    /// The survey of a column that holds text.
    pub fn of_text() -> Self {
        Self { seen: TEXT, ..Self::default() }
    }

    /// Whether no further cell can change the type.
    pub fn is_settled(&self, rules: &CellRules) -> bool {
        self.seen & if rules.is_text { TEXT } else { NESTED } != 0
    }

    /// Looks at the first `len` cells of a column.
    pub fn add_all(&mut self, cells: Cells<'_>, len: usize, rules: &CellRules) {
        let quick_mark = rules.mark.filter(|_| rules.is_text && rules.nulls.is_empty());
        let mut row = 0;
        while row < len && !self.is_settled(rules) {
            row = quick_mark.map_or(row, |mark| self.add_usual(cells, row..len, mark));
            if row < len {
                self.add(cells.get(row), rules);
                row += 1;
            }
        }
    }

    /// Looks at cells for as long as they are empty, or short numbers and no codes. Returns the first row that is not such.
    #[inline(never)]
    fn add_usual(&mut self, cells: Cells<'_>, mut rows: Range<usize>, mark: u8) -> usize {
        let mut own = *self;
        let unusual = rows.find(|&row| {
            let Some((&[first, second, ..], len)) = cells.text_and_rest(row) else { return true };
            if len == 0 {
                return false;
            }
            let Some((_, decimals, _)) = cells.quick_decimal(row, mark) else { return true };
            // The value is not used, so it is not computed.
            let is_negative = first == b'-';
            let whole = len - usize::from(decimals) - usize::from(decimals > 0) - usize::from(is_negative);
            let has_leading_zero = (whole > 1) & (if is_negative { second } else { first } == b'0');
            if (len > DOUBLE_DIGITS) | has_leading_zero | (whole == 0) {
                return true;
            }
            own.add_number(whole, decimals.into());
            false
        });
        *self = own;
        unusual.unwrap_or(rows.end)
    }

    #[inline(always)]
    fn add_number(&mut self, whole: usize, fraction: usize) {
        self.seen |= NUMBER | if fraction > 0 { NOT_INTEGER } else { 0 };
        self.whole = self.whole.max(whole);
        self.fraction = self.fraction.max(fraction);
    }

    /// Looks at one cell.
    pub fn add(&mut self, cell: Cell<'_>, rules: &CellRules) {
        if rules.is_missing(cell) {
            return;
        }
        let text = if rules.is_text { cell.text.trim_ascii() } else { cell.text };
        if let Some(number) = rules.digits(cell).filter(|number| !number.is_grouped && !is_code(text)) {
            self.add_number(number.whole.len(), number.fraction.len());
            let is_integer = number.exponent == 0 && number.units().is_some_and(|units| i64::try_from(units).is_ok());
            self.seen |= if is_integer { 0 } else { NOT_INTEGER };
            self.seen |= if number.exponent == 0 { 0 } else { NOT_DECIMAL };
            self.seen |= if survives_as_double(&number) { 0 } else { NOT_DOUBLE };
            return;
        }
        self.seen |= match cell.kind {
            Kind::Json if text.starts_with(b"[") || text.starts_with(b"{") => NESTED,
            Kind::Json => BOOLEAN,
            _ if rules.is_text && super::parse::boolean(text).is_some() => BOOLEAN,
            _ if rules.reads_words && (infinity(text).is_some() || text.eq_ignore_ascii_case(b"nan")) => NOT_FINITE,
            _ if rules.reads_words && self.seen & TEXT == 0 => moment(text).unwrap_or(TEXT),
            _ => TEXT,
        };
    }

    /// Adds what another survey of the column has seen.
    pub fn merge(&mut self, other: &Self) {
        self.seen |= other.seen;
        self.whole = self.whole.max(other.whole);
        self.fraction = self.fraction.max(other.fraction);
    }

    /// Whether all cells so far are missing.
    pub fn is_empty(&self) -> bool {
        self.seen == 0
    }

    /// The same for one who computes with the values, to whom a time with an offset is an instant.
    #[must_use]
    pub fn ignoring_offsets(self) -> Self {
        Self { seen: self.seen & !OFFSET, ..self }
    }

    /// The narrowest type that holds all cells so far.
    pub fn cell_type(&self, rules: &CellRules) -> CellType {
        let has = |flags: u16| self.seen & flags != 0;
        let kinds = [TEXT, BOOLEAN, NUMBER | NOT_FINITE, DATE | LOCAL_TIME, UTC_TIME];
        if has(NESTED) {
            CellType::Json
        } else if has(OFFSET) || kinds.into_iter().filter(|&kind| has(kind)).count() > 1 {
            CellType::Text
        } else if has(BOOLEAN) {
            CellType::Boolean
        } else if has(NUMBER) {
            self.number_type(rules)
        } else if has(LOCAL_TIME | UTC_TIME) && !(has(NEEDS_NANOSECONDS) && has(BEYOND_NANOSECONDS)) {
            let unit = if has(NEEDS_NANOSECONDS) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
            CellType::Timestamp { order: DateOrder::Ymd, unit, is_utc: has(UTC_TIME) }
        } else if has(DATE) && !has(LOCAL_TIME) {
            CellType::Date(DateOrder::Ymd)
        } else {
            CellType::Text
        }
    }

    fn number_type(&self, rules: &CellRules) -> CellType {
        let lacks = |flags: u16| self.seen & flags == 0;
        let decimal = |precision: usize| {
            let fits = lacks(NOT_DECIMAL | NOT_FINITE) && self.whole + self.fraction <= precision;
            fits.then_some(CellType::Decimal { precision: precision as u8, scale: self.fraction as i8 })
        };
        let integer = lacks(NOT_INTEGER | NOT_FINITE).then_some(CellType::Integer);
        // The numbers of JSON are doubles to nearly all who write and read them.
        let short_decimal = decimal(SHORT_DIGITS).filter(|_| rules.is_text);
        let double = lacks(NOT_DOUBLE).then_some(CellType::Double);
        integer.or(short_decimal).or(double).or(decimal(MOST_DIGITS)).unwrap_or(CellType::Text)
    }
}

/// What a year-first date or time is, unless it is finer than any timestamp.
fn moment(text: &[u8]) -> Option<u16> {
    let is_numeric = matches!(text, [_, _, _, _, b'-' | b'/', b'0'..=b'9', ..]);
    let date = is_numeric.then(|| Date::parse(text, DateOrder::Ymd))?.filter(|date| date.is_year_first)?;
    let kind = match date.time {
        None => DATE,
        Some(time) if time.is_rounded => return None,
        Some(time) => time.offset.map_or(LOCAL_TIME, |offset| if offset == 0 { UTC_TIME } else { UTC_TIME | OFFSET }),
    };
    let fineness = if date.instant.1 % 1000 == 0 { 0 } else { NEEDS_NANOSECONDS };
    Some(kind | fineness | if i64::try_from(date.nanoseconds()).is_ok() { 0 } else { BEYOND_NANOSECONDS })
}
