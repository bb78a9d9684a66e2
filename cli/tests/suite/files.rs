//! Files and folders as other tools write them.

use crate::Desk;

const TABLE: &str = "k,v\na,1\nb,2\n";

#[test]
fn every_compression_is_written_and_read_inside_the_budget() {
    let desk = Desk::new();
    desk.write_lines("t.csv", "k,v\n", (0..100_000).map(|n| format!("{},{n}", crate::scatter(n))));
    for (name, magic) in [("t.csv.xz", &b"\xFD7zXZ"[..]), ("t.csv.bz2", b"BZh")] {
        desk.job(&format!("convert t.csv -o {name}"));
        let written = std::fs::read(desk.path(name)).unwrap();
        assert!(written.starts_with(magic));
        assert!(desk.ok(&format!("cat {name} | job convert --format csv")) == desk.read("t.csv"));
        desk.write("cut", &written[..written.len() / 2]);
        desk.fails("group-by cut --agg sum:v", 1, &["cut"]);
    }
}

#[test]
fn zeros_after_gzip_are_padding() {
    let desk = Desk::with("t.csv", TABLE);
    desk.ok("gzip t.csv && head -c 512 /dev/zero >> t.csv.gz");
    assert_eq!(desk.job("group-by t.csv.gz --agg sum:v"), "sum_v 3");
}

#[test]
#[ignore = "needs Python"]
fn a_zip_archive_of_one_file_is_that_file() {
    let desk = Desk::with("t.csv", TABLE);
    desk.write("u.csv", TABLE);
    desk.ok("python3 -m zipfile -c one.zip t.csv && python3 -m zipfile -c two.zip t.csv u.csv");
    assert_eq!(desk.job("group-by one.zip"), "count 2");
    desk.fails("group-by two.zip", 1, &["several files"]);
    desk.fails("group-by < <(cat one.zip)", 1, &["zip archive"]);
}

#[test]
fn other_formats_are_refused_by_name() {
    let desk = Desk::with("t.csv", TABLE);
    desk.ok("tar czf t.tar.gz t.csv");
    desk.fails("word-count t.tar.gz", 1, &["tar archive"]);
    desk.fails("convert t.csv -o t.xlsx", 1, &["Excel"]);
    desk.write("delta/a.csv", TABLE);
    desk.write("delta/_delta_log/0.json", "{}");
    for path in ["delta", "'delta/*.csv'"] {
        desk.fails(&format!("group-by {path}"), 1, &["Delta table"]);
    }
}

#[test]
fn a_folder_is_its_data_alone() {
    let desk = Desk::with("t/a.csv", TABLE);
    for name in ["t/_day=1/b.csv", "t/c.csv._COPYING_", "t/_SUCCESS"] {
        desk.write(name, TABLE);
    }
    desk.write("t/README.md", "Sales\nof the shop\n");
    desk.write("t/manifest.json", "{\"files\": 2}\n");
    let outcome = desk.sh("job group-by t");
    assert!(outcome.out == b"count\n4\n" && outcome.err.contains("README.md: skipped"), "{}", outcome.err);
    assert!(desk.job("word-count t").contains("shop,1"));
    desk.write("t/todo.txt", "ask\nagain\n");
    desk.fails("group-by t --agg sum:v", 1, &["todo.txt has neither"]);
}

#[test]
fn named_files_keep_the_folders_in_which_they_differ() {
    let desk = Desk::with("t/year=2023/a.csv", TABLE);
    desk.write("t/year=2024/a.csv", "k,amount\nc,4\n");
    assert_eq!(desk.job("group-by t/*/*.csv --by year"), "year,count 2023,2 2024,1");
    assert_eq!(desk.job("convert t/year=2024/a.csv"), "k,amount c,4");
    assert!(desk.sh("job group-by t --agg sum:v").err.contains("year=2024/a.csv has no column \"v\""));
}

#[test]
fn tsv_whose_first_quote_comes_late_reads_back() {
    let desk = Desk::new();
    let last = ["\"a\tb \"\"c\"\"\nd\",y".to_owned(), "\"\",".to_owned()];
    desk.write_lines("t.csv", "a,b\n", (0..100_000).map(|_| "x,y".to_owned()).chain(last));
    for name in ["t.tsv", "t.tsv.gz"] {
        desk.job(&format!("convert t.csv -o {name}"));
        assert!(desk.ok(&format!("job convert {name} --to csv")) == desk.read("t.csv"), "{name}");
    }
}

#[test]
fn unusual_quoting_gives_the_clean_result() {
    let desk = Desk::with("spaced.csv", "k, v, n\na, \"x, y\", 1\nb, \"z\", 2\n");
    assert_eq!(desk.job("group-by spaced.csv --agg first:v,sum:n --select 1,2 | tail -n 1"), "\"x, y\",3");
    desk.write("escaped.csv", "k,v\n\"say \\\"hi\\\", \\\\ go\",1\n");
    desk.fails("convert escaped.csv", 1, &["--escape"]);
    assert_eq!(desk.job("convert escaped.csv --escape '\\'"), "k,v \"say \"\"hi\"\", \\ go\",1");
    desk.write("r.tsv", "\"x\"\t\"y\"\n\"r1\"\t10\t20\n\"r2\"\t30\t40\n");
    assert_eq!(desk.job("convert r.tsv --to csv"), "row_name,x,y r1,10,20 r2,30,40");
}

#[test]
fn a_json_array_streams() {
    let desk =
        Desk::with("small.json", "[\n {\"k\": \"a, ]\\\"\",\n  \"v\": [1, 2]},\n {\"k\": \"b\", \"v\": NaN}\n]\n");
    assert_eq!(desk.job("convert small.json"), r#"{"k":"a, ]\"","v":[1,2]} {"k":"b","v":"NaN"}"#);
    let items = Vec::from_iter((0..400_000).map(|n| format!("{{\"v\": {n}, \"pad\": \"{:90}\"}}", "")));
    desk.write("large.json", format!("[{}]", items.join(",")));
    assert_eq!(desk.ok("cat large.json | job group-by --agg max:v --to csv"), "max_v\n399999\n");
    desk.write("cut.json", "[{\"v\": 1},");
    desk.fails("convert cut.json", 1, &["cut short"]);
}

#[test]
fn bytes_that_an_encoding_lacks_stop_the_job() {
    let desk = Desk::with("t.csv", b"k\n\x82\xa0\n\x83\xff\n");
    desk.fails("group-by t.csv --by k --encoding shift_jis", 1, &["line 3 has bytes"]);
}

#[test]
fn many_compressed_files_are_read_in_their_order() {
    let desk = Desk::new();
    desk.write_lines("all.txt", "", (0..400_000).map(|n| format!("{} {n}", crate::scatter(n))));
    desk.ok("mkdir parts && split -n l/6 all.txt parts/ && gzip -1 parts/*");
    desk.ok("job convert parts -o all.gz && gunzip < all.gz | cmp - all.txt");
    desk.ok("job convert /dev/null -o none.gz && gunzip < none.gz | cmp - /dev/null");
    desk.ok("(seq 100000; echo 1,2,3) | gzip > parts/az.gz");
    desk.fails("group-by parts --delimiter , --no-header", 1, &["az.gz, line 100001"]);
}

#[test]
fn a_pattern_passes_over_what_a_folder_does() {
    let desk = Desk::with("t/a/1.csv", "k\n1\n");
    desk.write("t/_temporary/2.csv", "k\n2\n");
    assert_eq!(desk.job("convert 't/*/*.csv'"), "k 1");
    assert_eq!(desk.job("convert 't/**/*.csv'"), "k 1");
    assert_eq!(desk.job("convert 't/_*/*.csv'"), "k 2");
    desk.write("t/a/_delta_log/0.json", "{}");
    desk.fails("convert 't/*/*.csv'", 1, &["Delta"]);
}

#[test]
fn padded_cells_keep_their_quotes_and_their_comments() {
    let desk = Desk::with("t.csv", "a, b\n\"x\" \"y\", \"z\"\n#it is,\"x\n3, \"4\"\n");
    assert_eq!(desk.job("convert t.csv --comment '#' --to tsv --select 2"), " b z 4");
    assert_eq!(desk.job("convert t.csv --comment '#' --to jsonl --select 1"), r#"{"a":"\"x\" \"y\""} {"a":"3"}"#);
}

#[test]
fn a_comment_is_no_row_of_lines_that_are_a_table() {
    assert_eq!(Desk::with("t.txt", "b\n#x\na\n").job("sort t.txt --format lines --comment '#' --by line"), "a b");
}

#[test]
fn a_last_line_without_a_newline_counts_among_the_first_lines() {
    let desk = Desk::with("a.txt", "a\nb");
    desk.write("b.txt", "c\nd\ne\n");
    assert_eq!(desk.job("head -n 3 a.txt b.txt"), "a b c");
}

#[test]
fn json_may_have_nan_beside_escaped_keys_and_spaces() {
    let desk = Desk::with("t.jsonl", "{\"caf\\u00e9\": NaN , \"n\" : 1}\n");
    assert_eq!(desk.job("convert t.jsonl --to csv"), "café,n NaN,1");
}

#[test]
fn an_impossible_time_stays_text() {
    for time in ["25:00 PM", "13:00 AM", "24:59"] {
        let desk = Desk::with("t.csv", format!("at\n2024-01-01 {time}\n"));
        assert_eq!(desk.job("convert t.csv --to arrow | job convert --to csv"), format!("at 2024-01-01 {time}"));
        desk.fails("convert t.csv --types at:timestamp", 1, &[time]);
    }
}

#[test]
fn the_extension_under_that_of_a_compression_counts() {
    let desk = Desk::with("t.csv", "k\n1\n");
    desk.fails("convert t.csv -o t.tar.gz", 1, &["its name says"]);
    desk.job("convert t.csv -o t.arrows.gz");
    assert_eq!(desk.ok("gzip -dc t.arrows.gz | head -c 4 | od -An -tx1"), " ff ff ff ff\n");
}
