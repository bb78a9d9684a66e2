//! The parsers, against other readers and against noise. `BRIMFUL_ROUNDS` makes the random tests longer.

mod csv_parser;
mod noise;
mod sniffing;
mod values;

use brimful_formats::{CsvHead, CsvParser, ReadOptions};
use brimful_memory::Result;
use fastrand::Rng;

fn each_seed(mut test: impl FnMut(&mut Rng)) {
    struct Named(u64);
    impl Drop for Named {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("the seed was {}", self.0);
            }
        }
    }
    let rounds = std::env::var("BRIMFUL_ROUNDS").map_or(2000, |rounds| rounds.parse().unwrap());
    (0..rounds).map(Named).for_each(|seed| test(&mut Rng::with_seed(seed.0)));
}

/// The header and the rows.
fn read(text: &[u8], options: &ReadOptions) -> Result<Vec<Vec<String>>> {
    let head = CsvHead::sniff(text, true, true, options)?.unwrap();
    let (mut rows, mut body) = (vec![head.names.clone()], text[head.start..].to_vec());
    let newline = head.dialect.framing.newline;
    body.extend(body.last().is_some_and(|&last| last != newline).then_some(newline));
    CsvParser::new(&head).parse(&body, &mut 0, |row| {
        rows.push((0..row.len()).map(|i| row.get(i).unwrap().into()).collect());
        Ok(())
    })?;
    Ok(rows)
}
