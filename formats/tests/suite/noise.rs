use brimful_formats::*;
use fastrand::Rng;

use crate::{each_seed, read};

fn noise(random: &mut Rng, parts: &[&[u8]]) -> Vec<u8> {
    let parts = &parts[..random.usize(2..=parts.len())];
    (0..random.usize(..160)).flat_map(|_| random.choice(parts).unwrap().iter().copied()).collect()
}

#[test]
fn csv_noise_gives_rows_of_one_width_or_an_error() {
    let (mut tables, mut errors) = (0, 0);
    each_seed(|random| {
        let text = noise(
            random,
            &[b"a", b"\n", b",", b"1", b"\"", b"\r", b";", b"\t", b" ", b"#", "é".as_bytes(), b"|", b"\xFF"],
        );
        let options = ReadOptions {
            format: random.bool().then_some(Format::Tsv),
            delimiter: (random.u32(..8) == 0).then_some(Delimiter::Whitespace),
            comment: random.bool().then_some(b'#'),
            no_header: random.bool(),
            ragged: random.bool(),
            skip: random.usize(..2),
            ..Default::default()
        };
        _ = CsvHead::sniff(&text, false, random.bool(), &options);
        let Ok(rows) = read(&text, &options) else { return errors += 1 };
        assert!(rows.iter().all(|row| row.len() == rows[0].len()));
        tables += usize::from(rows.len() > 2);
    });
    assert!(tables > errors / 2 && errors > tables / 10, "{tables} tables and {errors} errors");
}

#[test]
fn scanning_by_blocks_ends_where_scanning_by_bytes_does() {
    each_seed(|random| {
        let part = |_| noise(random, &[b"abcdefgh", b"\"", b",", b"\n", b"a", b"#"]);
        let text = Vec::from_iter((0..4).flat_map(part));
        let framing =
            Framing { newline: b'\n', delimiter: b',', quotes: random.bool(), comment: random.bool().then_some(b'#') };
        assert_eq!(
            framing.advance(ScanState::START, &text),
            text.chunks(1).fold(ScanState::START, |state, byte| framing.advance(state, byte))
        );
    });
}

#[test]
fn json_noise_is_rejected_or_written_back_with_the_same_value() {
    let columns = ["a", "b"].map(Column::typed);
    let mut compared = 0;
    each_seed(|random| {
        let mut line = br#"{"a": {"x": [1, "\u00e9\n", null]}, "b": "say \"\\\"", "a": -1.5e3 }"#.to_vec();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..line.len() - 4);
            line.splice(
                at..at + random.usize(..4),
                random.bool().then(|| *random.choice(b"{}[]\",:\\u0 \xFF").unwrap()),
            );
        }
        let (mut parser, mut out) = (JsonParser::new(&columns), Vec::new());
        let before = serde_json::from_slice::<serde_json::Value>(&line).ok().filter(serde_json::Value::is_object);
        let Ok(Some(row)) = parser.parse(&line) else { return assert_eq!(before, None, "a valid line was refused") };
        _ = json_member(row.cell(0), &["x".into(), "2".into()], &mut RowBuilder::default());
        RowWriter::new(&columns, Format::Jsonl.into()).write(row, &mut out).unwrap();
        let Some(before) = before else { return };
        let after: serde_json::Value = serde_json::from_slice(&out).unwrap();
        assert_eq!((&before["a"], &before["b"]), (&after["a"], &after["b"]));
        compared += 1;
    });
    assert!(compared > 0);
}

#[test]
fn words_are_those_of_the_standard_library() {
    let spaces = Vec::from_iter(('\0'..='\u{3100}').filter(|c| c.is_whitespace()));
    each_seed(|random| {
        let pick = |random: &mut Rng| match random.u32(..8) {
            0 => *random.choice(&spaces).unwrap(),
            1 => random.char('\0'..'\u{3100}'),
            _ => 'a',
        };
        let text = String::from_iter((0..random.usize(..200)).map(|_| pick(random)));
        assert!(words(&text).eq(text.split_whitespace()), "{text:?}");
    });
}

#[test]
fn plain_nested_json_is_valid_exactly_if_serde_says_so() {
    let mut verdicts = [0, 0];
    each_seed(|random| {
        let mut line = br#"{"a":{"x":[1, -2.50,{"y": true},[]],"z":null},"b":["c",{},false]}"#.to_vec();
        for _ in 0..random.usize(..3) {
            let at = random.usize(..line.len() - 4);
            line.splice(at..at + random.usize(..3), random.bool().then(|| *random.choice(b"{}[]\",:0.- ").unwrap()));
        }
        let is_valid = serde_json::from_slice::<serde_json::Value>(&line).is_ok_and(|value| value.is_object());
        assert_eq!(json_check(&line).is_ok(), is_valid, "{}", line.escape_ascii());
        verdicts[usize::from(is_valid)] += 1;
    });
    assert!(verdicts.iter().all(|&count| count > 10), "{verdicts:?}");
}
