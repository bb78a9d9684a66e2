//! Which mark is the decimal one. A column's first rows settle it, and nothing that reads two ways is guessed.

use std::sync::Arc;

use brimful::Result;
use brimful::batch::value::{Digits, infinity};
use brimful::table::{Cell, Kind, RowBuf, is_missing_word};

use super::amount::without_unit;
use crate::ValueError;

/// What holds for all columns of a table.
#[derive(Default)]
pub struct Conventions {
    pub nulls: Arc<[String]>,
    stated_mark: Option<u8>,
    delimiter: u8,
    evidence: Evidence,
}

/// What some cells show.
#[derive(Clone, Default)]
struct Evidence {
    /// A cell that is a number only with a decimal point.
    point: Option<String>,
    /// The same with a decimal comma.
    comma: Option<String>,
    /// A cell such as `1,234`.
    unsure_comma: Option<String>,
    /// A cell such as `1.234`.
    unsure_point: Option<String>,
    /// Numbers, with or without a unit.
    numbers: usize,
    has_units: bool,
    others: usize,
}

pub fn reads_two_ways(text: &[u8]) -> bool {
    matches!(b".,".map(|mark| Digits::parse(text, mark)), [Some(a), Some(b)] if a.is_grouped != b.is_grouped)
}

impl Evidence {
    fn of<'a>(cells: impl Iterator<Item = Cell<'a>>) -> Self {
        let mut seen = Self::default();
        for Cell { text, .. } in
            cells.filter(|cell| cell.kind == Kind::Text && !cell.text.is_empty() && !is_missing_word(cell.text))
        {
            let amount = without_unit(text);
            let text = amount.map_or(text, |(_, number)| number);
            let example = match b".,".map(|mark| Digits::parse(text, mark).is_some()) {
                [false, false] if infinity(text).is_some() => None,
                [false, false] => {
                    seen.others += 1;
                    continue;
                }
                [true, false] => Some(&mut seen.point),
                [false, true] => Some(&mut seen.comma),
                _ if !reads_two_ways(text) => None,
                _ => Some(if text.contains(&b',') { &mut seen.unsure_comma } else { &mut seen.unsure_point }),
            };
            example.map(|example| example.get_or_insert_with(|| String::from_utf8_lossy(text).into()));
            seen.numbers += 1;
            seen.has_units |= amount.is_some();
        }
        seen
    }

    fn is_numeric(&self) -> bool {
        self.numbers >= self.others
    }

    fn mark(&self) -> Option<u8> {
        match (&self.point, &self.comma) {
            (Some(_), None) => Some(b'.'),
            (None, Some(_)) => Some(b','),
            _ => None,
        }
    }
}

impl Conventions {
    pub fn new(nulls: &[String], stated_mark: Option<u8>, delimiter: u8, first_rows: &[RowBuf]) -> Arc<Self> {
        let mut evidence = Evidence::default();
        for column in 0..first_rows.first().map_or(0, |row| row.len()) {
            let own = Evidence::of(first_rows.iter().map(|row| row.cell(column)));
            if own.is_numeric() && !own.has_units {
                evidence.point = evidence.point.or(own.point);
                evidence.comma = evidence.comma.or(own.comma);
                evidence.unsure_comma = evidence.unsure_comma.or(own.unsure_comma);
            }
        }
        Arc::new(Self { nulls: nulls.into(), stated_mark, delimiter, evidence })
    }

    /// The mark for computed numbers in a file like this one.
    pub fn usual_mark(&self) -> u8 {
        let by_delimiter =
            (self.delimiter == b';' && self.evidence.point.is_none() && self.evidence.unsure_comma.is_some())
                .then_some(b',');
        self.stated_mark.or(self.evidence.mark()).or(by_delimiter).unwrap_or(b'.')
    }
}

/// How one column writes numbers.
#[derive(Clone)]
pub struct Notation {
    pub mark: u8,
    /// Whether cells have shown the mark. If not, a cell that has one reading with the other mark may have that.
    is_settled: bool,
    /// Whether `1,234` is taken as the mark says, where the mark is a point; and `1.234` where it is a comma.
    trusts_groups: bool,
    /// Whether the first rows are mostly numbers. In a column of text, what is no plain number is just text.
    pub is_numeric: bool,
    /// Whether some of those have a currency or percent sign.
    pub has_units: bool,
    /// What the first rows leave open.
    doubt: Option<String>,
}

impl Notation {
    /// What the first `cells` that are not missing show.
    pub fn new<'a>(cells: impl Iterator<Item = Cell<'a>>, table: &Conventions) -> Self {
        let own = Evidence::of(cells);
        let is_numeric = own.is_numeric();
        let has_units = is_numeric && own.has_units;
        if let Some(mark) = table.stated_mark {
            return Self { mark, is_settled: true, trusts_groups: true, is_numeric, has_units, doubt: None };
        }
        let shown = own.mark().filter(|_| is_numeric);
        let mark = shown.unwrap_or(if table.delimiter == b',' { b'.' } else { table.usual_mark() });
        let (as_groups, as_decimals) =
            if mark == b'.' { (&own.unsure_comma, &own.unsure_point) } else { (&own.unsure_point, &own.unsure_comma) };
        let in_doubt = match shown.or(table.evidence.mark().filter(|_| table.delimiter != b',')) {
            Some(_) => None,
            // Files with semicolons mostly have decimal commas, so a point there is no surer than a comma elsewhere.
            None if table.delimiter == b';' && mark == b'.' => as_groups.as_ref().or(as_decimals.as_ref()),
            None => as_groups.as_ref(),
        };
        let doubt = match (&own.point, &own.comma) {
            (Some(point), Some(comma)) => Some(format!("both {point:?} and {comma:?}")),
            _ => in_doubt.map(|cell| format!("{cell:?}, which reads two ways")),
        };
        let is_settled = shown.is_some() || table.delimiter == b',' || table.evidence.mark().is_some();
        Self {
            mark,
            is_settled,
            trusts_groups: as_groups.is_some(),
            is_numeric,
            has_units,
            doubt: doubt.filter(|_| is_numeric),
        }
    }

    /// The mark, unless the first rows leave it open.
    pub fn sure_mark(&self) -> Option<u8> {
        self.doubt.is_none().then_some(self.mark)
    }

    /// Fails if the first rows of the column `name` cannot be read for sure.
    pub fn check(&self, name: &str) -> Result<()> {
        self.doubt.as_ref().map_or(Ok(()), |doubt| Err(unsure(name, doubt)))
    }

    /// The number in a text cell of the column `name`, if it holds one.
    #[inline(always)]
    pub fn read<'a>(&self, text: &'a [u8], name: &str) -> Result<Option<Digits<'a>>> {
        match Digits::parse(text, self.mark) {
            Some(number) if !number.is_grouped => Ok(Some(number)),
            _ if !self.is_numeric => Ok(None),
            number => self.read_unusual(text, number, name),
        }
    }

    #[cold]
    fn read_unusual<'a>(&self, text: &'a [u8], number: Option<Digits<'a>>, name: &str) -> Result<Option<Digits<'a>>> {
        let shown = String::from_utf8_lossy(text);
        match (number, Digits::parse(text, self.mark ^ b'.' ^ b',')) {
            (Some(_), _) if !self.trusts_groups && reads_two_ways(text) => {
                Err(unsure(name, &format!("{shown:?}, which reads two ways")))
            }
            (None, Some(_)) if self.is_settled => {
                let mark = char::from(self.mark);
                Err(unsure(name, &format!("{shown:?}, though its decimal mark is {mark:?}")))
            }
            (number, other) => Ok(number.or(other)),
        }
    }
}

fn unsure(column: &str, what: &str) -> brimful::Error {
    ValueError::UnsureMark { column: column.into(), what: what.into() }.into()
}
