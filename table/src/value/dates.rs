//! Whether a column of text holds dates, and in which order.

use brimful::batch::value::{Date, DateOrder};

/// What a column's first cells show.
#[derive(Clone, PartialEq)]
pub enum Dates {
    /// Most are no dates.
    None,
    /// They start with the year, so there is one way to read them.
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
        if dates.len() * 2 <= cells.len() {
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
