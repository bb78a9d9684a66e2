//! `word-count`.

use std::cmp::Reverse;

use brimful::table::{Cell, Column, Format, Kind, RowBuilder, Table};
use brimful::{Compact, Emitter, Key, Rdd, ReadKey, Result, byte_words};
use bstr::ByteSlice;

use crate::args::WordCount;
use crate::session::Session;
use crate::sheet::Sheet;
use crate::value::{Conventions, write_small};

pub fn word_count(session: &Session<'_>, args: &WordCount) -> Result<()> {
    let mut words = session.open(&args.files, false)?.lines()?.flat_map(|line, out| out.extend(byte_words(line)));
    if args.letters {
        words = words.flat_map(split_at_punctuation);
    }
    if args.ignore_case {
        words = words.flat_map_with(Vec::new, |lower, word, out| {
            lower.clear();
            word.to_lowercase_into(lower);
            out.push(&lower[..]);
            Ok(())
        });
    }
    // A count and its word become one record that is its own sort key.
    let ranked: Rdd<[u8]> = words.count_by_value().flat_map_with(Vec::new, |key, word, &count, out| {
        out.push((Reverse(Compact(count)), word).key_bytes(key));
        Ok(())
    });
    let (tests, columns) = (&session.args.input.tests, [Column::text("word"), Column::typed("count")]);
    let sorted = args.top.filter(|_| tests.is_empty()).map_or_else(|| ranked.sort(), |top| ranked.least(top));
    let rows = sorted.flat_map_with(RowBuilder::default, |row, mut key, out| {
        let Reverse(Compact(count)) = ReadKey::read_key(&mut key, false).expect("it was written with a count");
        row.push(Cell::text(key));
        row.push_with(Kind::Number, |out| write_small((count as i64, 0), out));
        out.push(row.finish());
        Ok(())
    });

    let style = Format::Csv.into();
    let conventions = Conventions::new(&session.args.input, style, &[]);
    let sheet =
        Sheet::new(columns.into_iter().collect(), |_| Ok(Vec::new()), conventions, style, move |_| rows.clone());
    let Table { columns, rows } = sheet.filtered(tests)?.select(&session.args.output.select)?;
    let rows =
        args.top.filter(|_| !tests.is_empty()).map_or_else(|| rows.clone(), |top| rows.least_with(top, |_, _| Ok(())));
    session.save(Table { columns, rows }, style)
}

fn split_at_punctuation(word: &[u8], out: &mut Emitter<'_, [u8]>) {
    if word.iter().all(u8::is_ascii_alphanumeric) {
        return out.push(word);
    }
    out.extend(word.words().filter(|word| word.chars().any(char::is_alphanumeric)).map(str::as_bytes));
}
