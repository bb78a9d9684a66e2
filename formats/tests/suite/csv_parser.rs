use brimful_formats::*;
use fastrand::Rng;

use crate::{each_seed, read};

/// Three columns. Quoted cells hold anything, and the others may hold quotes after their first character.
fn generate(random: &mut Rng, most_rows: usize) -> Vec<u8> {
    let mut text = String::from("a,b,c\n");
    let (longest, line_end) = (1 + (random.usize(..90) >> random.u32(..5)), random.choice(["\n", "\r\n"]).unwrap());
    let quotes_in = 1 + (random.u32(..20) >> random.u32(..6));
    for cell in 0..3 * random.usize(..most_rows) {
        let quoted = random.u32(..quotes_in) == 0;
        let parts: &[&str] =
            if quoted { &["x", "é", ",", "\n", "\r\n", "\"\"", " "] } else { &["x", "y", "z", "é", " ", "xy", "\""] };
        let parts = &parts[..parts.len() - usize::from(!quoted && random.u32(..quotes_in) > 0)];
        let content = String::from_iter((0..random.usize(..longest)).map(|_| *random.choice(parts).unwrap()));
        text += &if quoted { format!("\"{content}\"") } else { format!("k{content}") };
        text += if cell % 3 == 2 { line_end } else { "," };
    }
    text.into()
}

fn commas() -> ReadOptions {
    ReadOptions { delimiter: Some(Delimiter::Byte(b',')), ..Default::default() }
}

fn reference(text: &[u8]) -> Vec<Vec<String>> {
    let records = csv::ReaderBuilder::new().has_headers(false).from_reader(text).into_records();
    records.map(|record| record.unwrap().iter().map(String::from).collect()).collect()
}

#[test]
fn the_fast_path_reads_what_the_csv_crate_reads() {
    each_seed(|random| {
        let text = generate(random, 60);
        assert_eq!(read(&text, &commas()).unwrap(), reference(&text));
    });
}

#[test]
fn blocks_of_every_size_are_cut_at_the_same_records() {
    each_seed(|random| {
        if random.u32(..20) > 0 {
            return;
        }
        let text = generate(random, 12);
        let framing = CsvHead::sniff(&text, true, true, &commas()).unwrap().unwrap().dialect.framing;
        let expected = reference(&text);
        for size in 1..=text.len() {
            let (mut place, mut starts) = (ScanState::START, Vec::new());
            for (i, block) in text.chunks(size).enumerate() {
                starts.extend(framing.next_start(place, block).map(|first| i * size + first));
                place = framing.advance(place, block);
            }
            starts.push(text.len());
            let pieces = starts.windows(2).filter(|piece| piece[0] < piece[1]);
            let rows = pieces.flat_map(|piece| {
                read(&[b"a,b,c\n", &text[piece[0]..piece[1]]].concat(), &commas()).unwrap().split_off(1)
            });
            assert_eq!(Vec::from_iter(rows), expected, "blocks of {size}");
        }
    });
}

#[test]
fn what_is_written_reads_back() {
    each_seed(|random| {
        let mut rows = reference(&generate(random, 12));
        rows.push(vec![String::new(); 3]);
        let writer = RowWriter::new(&["a", "b", "c"].map(Column::text), Format::Csv.into());
        let (mut text, mut builder) = (writer.header().unwrap(), RowBuilder::default());
        for row in &rows[1..] {
            row.iter().for_each(|cell| builder.push(Cell::text(cell)));
            writer.write(builder.finish(), &mut text).unwrap();
        }
        assert_eq!((&reference(&text), &read(&text, &commas()).unwrap()), (&rows, &rows));
    });
}
