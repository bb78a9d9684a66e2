use crate::Desk;

const SALES: &str = "id,region,qty,price,note\n1,north,2,1.50,\"a, \"\"b\"\"\nc\"\n2,south,5,2.5,\n3,north,1,10,x\n4,,3,NA,y\n5,North,2,0.25,x\n";

#[test]
fn word_count_orders_by_count_and_then_by_bytes() {
    let desk = Desk::with("t.csv", "b a, B\u{A0}don't\r\n\ta, b (don't)");
    assert_eq!(desk.job("word-count t.csv"), "word,count \"a,\",2 b,2 (don't),1 B,1 don't,1");
    assert_eq!(desk.job("word-count --letters --ignore-case --top 2 < t.csv"), "word,count b,3 a,2");
    assert_eq!(desk.job("word-count t.csv --where count=1 --top 1 --to jsonl"), r#"{"word":"(don't)","count":1}"#);
}

#[test]
fn group_by_has_every_aggregate() {
    let desk = Desk::with("s.csv", SALES);
    assert_eq!(desk.job("group-by s.csv --by region"), "region,count North,1 north,2 south,1 ,1");
    assert_eq!(
        desk.job("group-by s.csv --by region:nocase --agg count:note,sum:price,mean:qty,min:price,max:price,first:id,last:note --top 1"),
        "region,count_note,sum_price,mean_qty,min_price,max_price,first_id,last_note north,3,11.75,1.6666666666666667,0.25,10,1,x"
    );
    assert_eq!(
        desk.job("group-by s.csv --agg stddev:qty,count-distinct:note,median:price,p10:qty,p99:qty"),
        "stddev_qty,count-distinct_note,median_price,p10_qty,p99_qty 1.51657508881031,3,2,1.4,4.92"
    );
    assert_eq!(
        desk.job("group-by s.csv --where 'id>9' --agg count,sum:qty,median:qty,count-distinct:id | tail -1"),
        "0,,,0"
    );
    assert_eq!(desk.job("group-by s.csv --by qty --agg sum:price --sort sum_price:desc --select qty"), "qty 1 5 2 3");
}

#[test]
fn sort_takes_lines_or_keys() {
    let desk = Desk::with("s.csv", SALES);
    desk.write("lines", b"b\n\xFF\n10\n9\nb\n\na");
    assert_eq!(desk.sh("job sort lines").out, b"\n10\n9\na\nb\nb\n\xFF\n");
    assert_eq!(desk.sh("job sort lines --reverse --top 2").out, b"\xFF\nb\n");
    assert_eq!(desk.job("sort s.csv --by region,price:desc --select id"), "id 5 3 1 2 4");
    assert_eq!(desk.job("sort s.csv --by qty --reverse --select id"), "id 2 4 1 5 3");
    assert_eq!(desk.job("sort s.csv --by price:desc --top 1 --per region:nocase --select id"), "id 3 2 4");
    assert_eq!(desk.ok("job sort s.csv -o s.csv && cat s.csv"), SALES);
}

#[test]
fn distinct_keeps_the_first_in_input_order() {
    let desk = Desk::with("s.csv", SALES);
    assert_eq!(desk.ok("printf 'b\\r\\na\\r\\nb' | job distinct"), "b\r\na\r\n");
    assert_eq!(desk.ok("printf 'b\\na\\nb\\n' | job distinct --count"), "b\t2\na\t1\n");
    assert_eq!(desk.job("distinct s.csv --by region:nocase --count --select id"), "id,count 1,3 2,1 4,1");
    assert_eq!(desk.ok("job distinct s.csv s.csv"), SALES);
    let files = "printf 'a,b\\n1,\\n1,\\n' > x.csv; printf 'a\\n2\\n1\\n' > y.csv";
    let rows = desk.ok(&format!("{files}; job distinct x.csv y.csv --types text --to jsonl"));
    assert_eq!(rows, "{\"a\":\"1\",\"b\":\"\"}\n{\"a\":\"2\"}\n");
}

#[test]
fn join_gives_each_kind_of_rows() {
    let desk = Desk::with("l.csv", "dest,name\nJFK,a\nXXX,b\n,c\n");
    desk.write("r.csv", "name,faa,name_right\nk,JFK,1\nl,LGA,2\nm,,3\n");
    let rows = |how| desk.job(&format!("join l.csv r.csv --on dest=faa --how {how} | tail -n +2 | LC_ALL=C sort"));
    assert_eq!(
        ["inner", "left", "right", "semi", "anti"].map(rows),
        ["JFK,a,k,1", ",c,, JFK,a,k,1 XXX,b,,", ",,m,3 JFK,a,k,1 LGA,,l,2", "JFK,a", ",c XXX,b"]
    );
    assert_eq!(rows("full"), ",,m,3 ,c,, JFK,a,k,1 LGA,,l,2 XXX,b,,");
    assert_eq!(desk.job("join l.csv r.csv --on dest=faa | head -1"), "dest,name,name_right_right,name_right");
    assert_eq!(desk.job("join l.csv r.csv --on dest=faa --how full --where name_right=2 --select dest"), "dest LGA");
    let unmatched = desk.sh("job join l.csv r.csv --on name");
    assert!(
        unmatched.status == 0 && ["no rows matched", "\"a\"", "\"k\""].iter().all(|word| unmatched.err.contains(word))
    );
}

#[test]
fn where_compares_numbers_by_value_and_the_rest_as_text() {
    let desk = Desk::with("s.csv", SALES);
    let ids = |tests: &str| desk.job(&format!("sort s.csv --select id {tests} | tail -n +2"));
    let tests = [
        "--where 'price >= 1.5'",
        "--where price!=10",
        "--where region=north --where 'qty<2'",
        "--where region=",
        "--where 'note>w'",
    ];
    assert_eq!(tests.map(ids), ["1 2 3", "1 2 5", "3", "4", "3 4 5"]);
}

#[test]
fn files_and_folders_are_matched_by_column_name() {
    let desk = Desk::with("t/year=2024/a.csv", "\u{FEFF}\"id\",name\r\n1,a\r\n");
    desk.write("t/year=2025/b.csv", "\u{FEFF}\"Name\";id;more\r\nb;2;x\r\n");
    desk.write("t/_SUCCESS", "junk");
    assert_eq!(desk.job("sort t --by id:desc"), "id,name,more,year 2,b,x,2025 1,a,,2024");
    assert_eq!(desk.job("sort t/*/*.csv t/*4/a.csv --by id --select 1"), "id 1 1 2");
}

#[test]
fn json_keeps_its_types_and_every_key() {
    let desk = Desk::new();
    let line = |n: usize| format!(r#"{{"id":{n},"route":{{"origin":"{}"}},"price":1.50}}"#, ["JFK", "EWR"][n % 2]);
    desk.write_lines(
        "t.jsonl",
        "",
        (0..100_000).map(line).chain([r#"{"id":1234567890123456789012,"late":null}"#.into()]),
    );
    assert_eq!(
        desk.job("sort t.jsonl --by id:desc --top 2"),
        format!(r#"{{"id":1234567890123456789012,"late":null}} {}"#, line(99_999))
    );
    assert_eq!(
        desk.ok("cat t.jsonl | job sort --by id --top 1 --to csv"),
        "id,route,price,late\n0,\"{\"\"origin\"\":\"\"JFK\"\"}\",1.50,\n"
    );
    assert_eq!(
        desk.job("group-by t.jsonl --by route.origin --agg sum:price --top 1"),
        r#"{"route.origin":"EWR","sum_price":75000.00}"#
    );
    desk.fails("group-by t.jsonl --by route.dest", 2, &["route.dest", "\"price\""]);
    desk.write("ids.csv", "id\n007\n");
    assert_eq!(desk.job("join ids.csv t.jsonl --on id --select id,price --to jsonl"), r#"{"id":"007","price":1.50}"#);
}

#[test]
fn compression_and_encodings_need_no_option() {
    let desk = Desk::with("s.csv", SALES);
    assert_eq!(desk.ok("job sort s.csv -o a.csv.gz && gzip -dc a.csv.gz"), SALES);
    assert_eq!(desk.ok("job sort a.csv.gz -o b.zst && job sort --by id < b.zst"), SALES);
    assert_eq!(desk.ok("iconv -t UTF-16 s.csv | job sort --by id"), SALES);
    desk.write("old.csv", b"name\nok\nM\xFCller\n");
    desk.fails("sort old.csv", 1, &["old.csv, line 3", "--encoding"]);
    assert_eq!(desk.job("sort old.csv --encoding latin-1"), "name Müller ok");
}

#[test]
fn options_settle_what_a_file_leaves_open() {
    let desk = Desk::with("t.txt", "made today, by us\n# it's \"noise\nb   -  x\n a 2\n");
    assert_eq!(desk.job("group-by t.txt --skip 1 --comment '#' --delimiter whitespace --no-header --null - --by 1 --agg sum:2 --to csv"), "1,sum_2 a,2 b,");
    desk.write("t.tsv", "a\tb\n\"x\t1\ny\"y\t2\nz\"\t3\n");
    assert_eq!(desk.ok("job sort t.tsv --by b"), desk.read("t.tsv"));
    desk.write("short.csv", "Flights\na,b,c,d,e,f,g,h,i\n1,2,3,4,5,6\n1,2,3,4,5,7\n");
    let short = desk.sh("job sort short.csv --top 1");
    assert!(
        short.out.ends_with(b"i\n1,2,3,4,5,6,,,\n")
            && short.err.contains("2 rows had missing")
            && short.err.contains("line 1: skipped a title")
    );
    desk.write("long.csv", "a,b\n1,2\n3,4,5\n");
    desk.fails("sort long.csv -o out.csv", 1, &["long.csv, line 3", "--ragged"]);
    assert!(!desk.path("out.csv").exists());
    assert_eq!(desk.job("sort long.csv --ragged"), "a,b 1,2 3,4");
}

#[test]
fn empty_input_gives_empty_results() {
    let desk = Desk::with("none.csv", "");
    desk.write("head.csv", "a,b");
    let results = [
        "sort",
        "word-count",
        "sort none.csv",
        "sort head.csv",
        "group-by head.csv --by a",
        "group-by none.csv",
        "distinct none.csv",
    ];
    assert_eq!(results.map(|args| desk.job(args)), ["", "word,count", "", "a,b", "a,count", "count 0", ""]);
}

#[test]
fn a_wrong_call_is_status_2_and_says_what_is_right() {
    let desk = Desk::with("s.csv", SALES);
    desk.fails("sort s.csv --by cost", 2, &["\"cost\"", "\"price\""]);
    desk.fails("sort s.csv --by price:down", 2, &["desc"]);
    desk.fails("group-by s.csv --agg avg:qty", 2, &["mean"]);
    desk.fails("sort missing.csv", 1, &["missing.csv"]);
    assert_eq!(desk.sh("brimful sort s.csv -m 1m").status, 2);
    for command in ["word-count", "group-by", "sort", "distinct", "join", "plan", "completions"] {
        assert!(desk.ok(&format!("brimful {command} --help")).contains(&format!("Example:\n  brimful {command}")));
    }
    desk.ok("source <(brimful completions bash) && complete -p brimful");
}

#[test]
#[cfg(feature = "parquet")]
fn the_recipes_print_what_the_manual_shows() {
    let desk = Desk::with("sales.csv", brimful_testing::SALES);
    let recipes = brimful_testing::recipes();
    assert!(recipes.len() > 20);
    for (command, shown) in recipes.into_iter().filter(|(command, _)| !command.starts_with("brimful sql")) {
        assert_eq!(desk.ok(command).trim_end(), shown, "{command}");
    }
}
