//! Going on past bad rows.

use fastrand::Rng;

use crate::Desk;

fn rejected_lines(desk: &Desk) -> Vec<u64> {
    let line = |reject: &str| serde_json::from_str::<serde_json::Value>(reject).unwrap()["line"].as_u64().unwrap();
    desk.read("bad.jsonl").lines().map(line).collect()
}

#[test]
fn a_bad_row_is_listed_with_its_place_and_reason() {
    let desk = Desk::with("t.csv", b"k,v\n\"a\n\",1\nb,2,3\n\xFF,4\nc,x\nd,5");
    desk.fails("group-by t.csv --agg sum:v", 1, &["t.csv, line"]);
    let outcome = desk.sh("job group-by t.csv --agg count,sum:v --rejects bad.csv");
    assert_eq!(
        (&outcome.out[..], &*outcome.err),
        (&b"count,sum_v\n2,6\n"[..], "brimful: 3 bad rows written to bad.csv\n")
    );
    assert_eq!(
        desk.job("convert bad.csv --select file,line,text"),
        r#"file,line,text t.csv,4,"b,2,3" t.csv,5,"\xFF,4" t.csv,6,"c,x""#
    );
    assert!(["more cells", "not UTF-8", "\"\"x\"\""].iter().all(|reason| desk.read("bad.csv").contains(reason)));
    desk.write("good.csv", "k\n1\n");
    desk.job("convert good.csv --rejects bad.csv");
    assert_eq!(desk.read("bad.csv"), "file,line,reason,text\n");
    desk.fails("convert t.csv --rejects out.csv -o ./out.csv", 2, &["another file"]);
}

#[test]
fn the_result_is_that_of_the_good_rows() {
    /// A format, its header, the row for a value, and two rows that are broken.
    type Case = (&'static str, &'static str, fn(&str) -> String, [&'static [u8]; 2]);
    let formats: [Case; 2] = [
        ("csv", "k,v\n", |v| format!("\"a,b\",{v}"), [b"a,1,2", b"\xC3,1"]),
        (
            "jsonl",
            "",
            |v| format!("{{\"k\": \"a\", \"v\": \"{v}\"}}"),
            [b"{\"other\": 1, \"v\"", b"{\"k\": \"\\ud800\"}"],
        ),
    ];
    let desk = Desk::new();
    for (seed, (format, header, row, broken)) in (0..).zip(formats) {
        let random = &mut Rng::with_seed(seed);
        let (mut all, mut good, mut bad_lines) = (header.as_bytes().to_vec(), header.to_owned(), Vec::new());
        for line in 1 + header.lines().count() as u64..80_000 {
            // A stretch of the file has nothing but bad rows.
            if random.u32(..100) > 0 && !(40_000..43_000).contains(&line) {
                good += &(row(&line.to_string()) + "\n");
                all.extend(row(&line.to_string()).bytes());
            } else {
                bad_lines.push(line);
                all.extend(random.choice([broken[0], broken[1], row("many").as_bytes()]).unwrap());
            }
            all.push(b'\n');
        }
        desk.write("all", all);
        desk.write("good", good);
        for job in ["group-by --by k --agg count,sum:v", "sort --by v:desc --types v:integer --to jsonl"] {
            let expected = desk.job(&format!("{job} good --format {format}"));
            for input in ["all", "< <(gzip < all)"] {
                let result = desk.job(&format!("{job} --format {format} --rejects bad.jsonl {input}"));
                assert!(result == expected && rejected_lines(&desk) == bad_lines, "{format}: {job} {input}");
            }
        }
    }
}
