use brimful_formats::value::*;
use brimful_formats::*;
use brimful_operators::Key;

use crate::each_seed;

#[test]
fn noise_is_read_alike_by_the_quick_and_the_general_parsers() {
    let parts =
        ["1", "0", "92", "007", ".", "-", ",", "e", " ", "/", ":", "+", "2024", "May", "PM", "T", "é", "\u{A0}"];
    let (mut numbers, mut dates) = (0, 0);
    each_seed(|random| {
        for _ in 0..100 {
            let parts = &parts[..random.usize(5..=parts.len())];
            let text = String::from_iter((0..random.usize(..12)).map(|_| *random.choice(parts).unwrap()));
            let general = Digits::parse(text.as_bytes(), b'.');
            // What stands before a cell decides which of the quick parsers reads it.
            let mut row = RowBuilder::default();
            let before = &"-9.9-9.9-9.9-9.9"[..random.usize(..16)];
            [before, &text, &"9".repeat(random.usize(..80))].iter().for_each(|text| row.push(Cell::text(text)));
            let mut rows = RowsBuilder::default();
            (0..random.usize(1..30)).for_each(|_| rows.push(row.clone().finish().as_bytes()));
            let batch = Batch::new(1, vec![rows.finish()]);
            let quick = Cells::of(&batch, &Place::Cell { array: 0, index: 1, width: 3 }).decimal(0, b'.');
            assert_eq!(quick, short_decimal(text.as_bytes(), b'.'), "{text:?}");
            if let Some((units, decimals)) = quick {
                let general = general.unwrap();
                assert_eq!((general.units(), general.decimals()), (Some(units.into()), decimals.into()), "{text:?}");
                numbers += 1;
            }
            if let (Some(general), Ok(double)) = (general, text.parse::<f64>()) {
                assert_eq!(general.to_double(), double, "{text:?}");
            }
            let orders = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];
            dates += orders.into_iter().filter_map(|order| Date::parse(text.as_bytes(), order)).count();
        }
    });
    assert!(numbers > 1000 && dates > 0, "{numbers} numbers and {dates} dates");
}

#[test]
fn a_decimal_is_written_and_keyed_as_its_text_is_read() {
    each_seed(|random| {
        for _ in 0..50 {
            let zeros = 10i64.pow(random.u32(..6));
            let (units, decimals) = ((random.i64(..) >> random.u32(..64)) / zeros * zeros, random.u32(..20));
            let digits = format!("{:01$}", units.unsigned_abs(), decimals as usize + 1);
            let (whole, fraction) = digits.split_at(digits.len() - decimals as usize);
            let expected = format!("{}{whole}.{fraction}", if units < 0 { "-" } else { "" });
            let [mut text, mut key, mut spelled] = [const { Vec::new() }; 3];
            write_decimal(units, decimals as usize, &mut text);
            assert_eq!(str::from_utf8(&text), Ok(expected.trim_end_matches('.')));

            Digits::write_short_key(units, decimals, &mut key);
            assert_eq!(key, Digits::parse(&text, b'.').unwrap().key_bytes(&mut Vec::new()), "{expected}");
            for descending in [false, true] {
                let (mut row, mut rows, mut quick) = (RowBuilder::default(), RowsBuilder::default(), Vec::new());
                [b"first cell", &text[..]].into_iter().for_each(|text| row.push(Cell { kind: Kind::Text, text }));
                rows.take_row(&mut row);
                let batch = Batch::new(1, vec![rows.finish()]);
                let cells = Cells::of(&batch, &Place::Cell { array: 0, index: 1, width: 2 });
                if cells.write_number_key(0, b'.', descending, &mut quick) || text.len() <= 18 {
                    assert_eq!(quick, Vec::from_iter(key.iter().map(|&byte| if descending { !byte } else { byte })));
                }
            }
            Digits::spell_key(&key, &mut spelled);
            assert_eq!(Digits::parse(&spelled, b'.').unwrap().floor(decimals.into()), (units.into(), true));
        }
    });
}

#[test]
fn a_sparse_row_holds_what_a_dense_one_does() {
    let mut sparse = 0;
    each_seed(|random| {
        let rarity = random.u32(1..40);
        let cells =
            Vec::from_iter((0..random.usize(..300)).map(|i| (random.u32(..rarity) == 0).then(|| i.to_string())));
        let mut builder = RowBuilder::default();
        for (i, text) in cells.iter().enumerate().filter_map(|(i, text)| Some((i, text.as_ref()?))) {
            builder.skip_to(i);
            builder.push(Cell::text(text));
        }
        builder.skip_to(cells.len());
        let row = builder.finish().to_owned();
        sparse += usize::from(row.as_bytes().len() < cells.len());
        let start = random.usize(..=cells.len());
        let part = start..random.usize(start..=cells.len());
        builder.extend_from(&row, part.clone());
        for (row, cells) in [(&*row, &cells[..]), (builder.finish(), &cells[part])] {
            assert!(row.cells().eq(cells.iter().map(|text| text.as_ref().map_or(Cell::ABSENT, Cell::text))));
        }
    });
    assert!(sparse > 10);
}
