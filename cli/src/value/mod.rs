//! What a cell means. A cell keeps its text, and is read as a number or a date only to compare or add it.

mod date;
mod digits;
mod exact;
mod field;
mod notation;
mod test;

pub use digits::Digits;
pub use exact::{Exact, write_double, write_small};
pub use field::{Field, Literal, Modifiers, Order, equality_key, unquote};
pub use notation::Conventions;
pub use test::Test;

#[cfg(test)]
mod tests {
    use brimful::table::{Cell, RowBuilder};

    use super::date::{Date, DateOrder};
    use super::*;

    /// `BRIMFUL_ROUNDS` makes it longer.
    #[test]
    fn noise_is_read_alike_by_the_fast_and_the_general_parsers() {
        let rounds: u64 = std::env::var("BRIMFUL_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
        let mut random = fastrand::Rng::with_seed(1);
        let parts =
            ["1", "0", "92", "007", ".", "-", ",", "e", " ", "/", ":", "+", "2024", "May", "PM", "T", "é", "\u{A0}"];
        let (mut numbers, mut dates) = (0, 0);
        for _ in 0..100 * rounds {
            let parts = &parts[..random.usize(5..=parts.len())];
            let text = String::from_iter((0..random.usize(..12)).map(|_| *random.choice(parts).unwrap()));
            let written = |number: Exact| {
                let mut out = Vec::new();
                number.write(&mut out);
                String::from_utf8(out).unwrap()
            };
            let general = Digits::parse(text.as_bytes(), b'.').filter(|digits| digits.exponent.abs() < 400);
            let general = general.map(|digits| written(Exact::from_digits(&digits).unwrap()));
            // What stands before a cell decides which of the fast parsers reads it.
            let mut row = RowBuilder::default();
            [&"-9.9-9.9"[..random.usize(..8)], &text].iter().for_each(|text| row.push(Cell::text(text)));
            if let Some((units, decimals)) = row.finish().decimal(1, b'.') {
                assert_eq!(Some(written(Exact::new(units, decimals.into()))), general, "{text:?}");
                numbers += 1;
                let mut quick = Vec::new();
                write_small((units, decimals), &mut quick);
                assert_eq!(String::from_utf8(quick).ok(), general);
            }
            if let (Some(ours), Ok(double)) = (&general, text.parse::<f64>()) {
                assert_eq!(ours.parse(), Ok(double), "{text:?}");
            }
            let orders = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
            dates += orders.into_iter().filter_map(|order| Date::parse(text.as_bytes(), order)).count();
        }
        assert!(numbers > rounds && dates > 0, "{numbers} numbers and {dates} dates");
    }
}
