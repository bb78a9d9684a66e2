//! Jobs on lines and words, which may hold any bytes.

use std::cmp::Reverse;

use brimful::batch::value::write_decimal;
use brimful::table::{Cell, Column, Format, Kind, RowBuilder, Table};
use brimful::{Compact, Emitter, Key, Rdd, ReadKey, byte_words};
use bstr::ByteSlice;

use crate::DataFrame;
use crate::ops::First;

/// What counts as a word.
#[derive(Clone, Copy, Default)]
pub struct Words {
    /// Unicode words without punctuation, and not all that lies between white space.
    pub letters: bool,
    /// Words are counted in lower case.
    pub ignore_case: bool,
}

/// The columns `word` and `count`, by falling count and then by bytes, for all words or the `top` ones.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let lines = ctx.parallelize(["to be or not to be"]).map_ref(|line| line.as_bytes());
/// let counts = brimful_table::lines::count_words(&lines, Default::default(), Some(2));
/// assert_eq!(counts.batches()?.next().unwrap()?.num_rows(), 2);
/// # Ok::<(), brimful::Error>(())
/// ```
pub fn count_words(lines: &Rdd<[u8]>, rules: Words, top: Option<u64>) -> DataFrame {
    let mut words = lines.flat_map(|line, out| out.extend(byte_words(line)));
    if rules.letters {
        words = words.flat_map(split_at_punctuation);
    }
    if rules.ignore_case {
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
    let sorted = top.map_or_else(|| ranked.sort(), |top| ranked.least(top));
    let rows = sorted.flat_map_with(RowBuilder::default, |row, mut key, out| {
        let Reverse(Compact(count)) = ReadKey::read_key(&mut key, false).expect("it was written with a count");
        row.push(Cell::text(key));
        row.push_with(Kind::Number, |out| write_decimal(count, 0, out));
        out.push(row.finish());
        Ok(())
    });
    let columns = [Column::text("word"), Column::typed("count")].into_iter().collect();
    DataFrame::of_rows(&Table { columns, rows }, Format::Csv.into())
}

fn split_at_punctuation(word: &[u8], out: &mut Emitter<'_, [u8]>) {
    if word.iter().all(u8::is_ascii_alphanumeric) {
        return out.push(word);
    }
    out.extend(word.words().filter(|word| word.chars().any(char::is_alphanumeric)).map(str::as_bytes));
}

/// The first of each line, in input order unless `unordered`. If they are `counted`, a tab and the count follow.
pub fn distinct(lines: &Rdd<[u8]>, counted: bool, unordered: bool) -> Rdd<[u8]> {
    let first = First { counted };
    let states = lines.with_positions().flat_map_to_pairs(Vec::new, move |state, &position, line, out| {
        out.push_pair(line, first.state(position, &[], state));
        Ok(())
    });
    let firsts = first.records(&states.combine_by_key(first), |line, _| line, unordered);
    firsts.flat_map_with(Vec::new, move |counted_line, record, out| {
        let (count, line) = first.read(record);
        if !counted {
            out.push(line);
            return Ok(());
        }
        let (text, end) = line.split_at(line.len() - usize::from(line.ends_with(b"\r")));
        text.clone_into(counted_line);
        counted_line.push(b'\t');
        write_decimal(count, 0, counted_line);
        counted_line.extend_from_slice(end);
        out.push(&counted_line[..]);
        Ok(())
    })
}
