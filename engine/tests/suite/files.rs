use std::fs;

use serde::{Deserialize, Serialize};

use crate::{at_each_budget, small};

const PIECE: usize = 256 << 10;

#[test]
fn a_quoted_record_is_whole_wherever_a_piece_ends() {
    let (ctx, folder) = (small().build().unwrap(), tempfile::tempdir().unwrap());
    let awkward = "\"a\n\"\"b,\"\"\r\n\",5\" pipe\r\n\"\n\",\"\"\n";
    for (shift, long) in (0..awkward.len() + 2).flat_map(|shift| [(shift, 0), (shift, 3 * PIECE)]) {
        let (padding, long) = ("x".repeat(PIECE - shift - 3), "y\n".repeat(long / 4));
        let (plain, packed) = (folder.path().join("t.csv"), folder.path().join("t.csv.gz"));
        let text = format!("a,b\n{padding},1\n{awkward}\"{long}\",2\nlast,3");
        fs::write(&plain, &text).unwrap();
        ctx.parallelize([text]).save_as_text_file(&packed).unwrap();
        let expected = [(&*padding, "1"), ("a\n\"b,\"\r\n", "5\" pipe"), ("\n", ""), (&long, "2"), ("last", "3")];
        for path in [plain, packed] {
            let rows = ctx.records::<(String, String)>(path).collect().unwrap();
            assert!(rows.iter().map(|(a, b)| (&**a, &**b)).eq(expected), "shifted by {shift}");
        }
    }
}

#[test]
fn compressed_files_of_many_pieces_come_whole_and_in_order() {
    const LINES: u64 = 30 * PIECE as u64 / 100;
    let folder = tempfile::tempdir().unwrap();
    let paths = ["a.gz", "b.zst"].map(|name| folder.path().join(name));
    for (path, first) in paths.iter().zip([0, LINES]) {
        let lines = small().build().unwrap().range(first..first + LINES).map(|number| format!("{number:099}"));
        lines.save_as_text_file(path).unwrap();
    }
    at_each_budget(|ctx| {
        let numbers = ctx.text_file(&paths[..]).try_map(str::parse::<u64>);
        // The first job leaves pieces behind that were cut ahead.
        assert!(numbers.take(LINES as usize / 2).unwrap().into_iter().eq(0..LINES / 2));
        assert!(numbers.iter().unwrap().map(Result::unwrap).eq(0..2 * LINES));
    });
}

#[test]
fn lines_of_two_files_never_fuse() {
    let (ctx, folder) = (small().build().unwrap(), tempfile::tempdir().unwrap());
    let paths = ["a", "b"].map(|name| folder.path().join(name));
    fs::write(&paths[1], "\u{FEFF}next\r\n").unwrap();
    for len in [PIECE, PIECE + 4096, 2 * PIECE].into_iter().flat_map(|edge| edge - 3..edge + 3) {
        fs::write(&paths[0], "x".repeat(len)).unwrap();
        assert_eq!(ctx.text_file(&paths[..]).map(str::len).collect().unwrap(), [len, 4]);
    }
}

#[test]
fn the_first_bad_line_is_the_one_reported() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("numbers.txt");
    fs::write(&path, String::from_iter((1..500_000).map(|n| if n < 77_777 { format!("{n}\n") } else { "x\n".into() })))
        .unwrap();
    at_each_budget(|ctx| {
        let error = ctx.text_file(&path).try_map(str::parse::<u64>).sort().count().unwrap_err();
        assert!(matches!(error.cause(), Some(brimful::cause::RecordError { line: 77_777, .. })), "{error}");
    });
}

#[test]
fn an_input_that_shrinks_is_an_error() {
    let (ctx, file) = (small().slots(1).build().unwrap(), tempfile::NamedTempFile::new().unwrap());
    fs::write(&file, "line\n".repeat(PIECE)).unwrap();
    let error = ctx.text_file(file.path()).try_for_each(|_| file.as_file().set_len(10)).unwrap_err();
    assert!(error.to_string().contains("shrank"), "{error}");
}

#[derive(Serialize, Deserialize, Clone, Debug, PartialEq)]
struct Trip {
    id: u64,
    from_city: String,
    delay: Option<f64>,
    paid: bool,
}

#[test]
fn records_survive_every_format() {
    let (ctx, folder) = (small().memory("32m").build().unwrap(), tempfile::tempdir().unwrap());
    let trip = |id: u64| Trip {
        id,
        from_city: format!("\"{id}\",\n\té"),
        delay: (!id.is_multiple_of(3)).then_some(id as f64 / 7.0),
        paid: id.is_multiple_of(2),
    };
    let parquet = cfg!(feature = "parquet").then_some("parquet");
    for extension in ["csv", "tsv", "jsonl", "csv.gz", "jsonl.zst"].into_iter().chain(parquet) {
        let path = folder.path().join(format!("trips.{extension}"));
        ctx.range(0..20_000).map(move |&id| trip(id)).save(&path).unwrap();
        assert!(
            ctx.records::<Trip>(&path).iter().unwrap().map(Result::unwrap).eq((0..20_000).map(trip)),
            "{extension}"
        );
    }
}

#[test]
fn typed_csv_finds_its_columns_and_names_a_bad_cell() {
    let (ctx, folder) = (small().build().unwrap(), tempfile::tempdir().unwrap());
    let path = folder.path().join("trips.csv");
    fs::write(&path, "PAID;From City;Delay;ID\ntrue;NA;NA;1\nfalse;x;soon;2\n").unwrap();
    let trips = ctx.records::<Trip>(&path);
    assert_eq!(trips.take(1).unwrap(), [Trip { id: 1, from_city: "NA".into(), delay: None, paid: true }]);
    assert!(trips.count().unwrap_err().to_string().contains("line 3: column \"delay\" holds \"soon\""));
}

#[test]
fn an_input_may_grow_during_a_job_and_must_not_change_otherwise() {
    type Change = fn(&std::path::Path, &str);
    let changes: [(Change, Option<&str>); 4] = [
        (
            |path, _| {
                std::io::Write::write_all(&mut fs::File::options().append(true).open(path).unwrap(), b"b\n").unwrap()
            },
            None,
        ),
        (
            |path, other| {
                fs::write(path.with_extension("new"), other).and(fs::rename(path.with_extension("new"), path)).unwrap()
            },
            Some("replaced"),
        ),
        (|path, other| fs::write(path, other.repeat(2)).unwrap(), Some("changed")),
        (|path, other| fs::write(path, &other[2..]).unwrap(), Some("shrank")),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("lines.txt");
    for (change, word) in changes {
        fs::write(&path, "a\n".repeat(1 << 20)).unwrap();
        let mut lines = crate::small().build().unwrap().text_file(&path).iter().unwrap();
        change(&path, &"b\n".repeat(1 << 20));
        let outcome = lines.try_fold(0, |count, line| line.map(|line| count + usize::from(line == "a")));
        match word {
            Some(word) => assert!(outcome.unwrap_err().to_string().contains(word)),
            None => assert_eq!(outcome.unwrap(), 1 << 20),
        }
    }
}

#[test]
fn an_error_in_a_file_has_its_cause_and_names_no_option_of_the_command() {
    use brimful::cause::FormatError;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    for text in [&b"a,b\n1,\"2\n"[..], b"a,b\n1,2\n1,2,3\n", b"a,b\n1,\xFF\n", b"a,b;c\n1,2;3\n", b"a\0,b\n1,2\n"] {
        fs::write(&path, text).unwrap();
        let error = crate::small().build().unwrap().records::<Vec<String>>(&path).count().unwrap_err();
        assert!(error.cause::<FormatError>().is_some() && !error.to_string().contains("--"), "{error}");
    }
}
