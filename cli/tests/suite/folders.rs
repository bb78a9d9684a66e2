//! Writing `key=value` folders, and reading only some of them.

use crate::Desk;

#[test]
fn thousands_of_folders_take_few_descriptors() {
    let desk = Desk::new();
    desk.write_lines("t.csv", "id,k\n", (0..60_000).map(|n| format!("{n},{}", n % 2000)));
    for format in ["csv", "parquet", "arrow"] {
        desk.ok(&format!("ulimit -n 64; job convert t.csv --partition-by k --to {format} -o {format}"));
        assert!(desk.ok(&format!("job sort {format} --by id --to csv")) == desk.read("t.csv"), "{format}");
    }
    assert!(desk.read("csv/k=7/part-00000.csv").starts_with("id\n7\n2007\n4007\n"));
}

#[test]
fn any_value_stays_inside_the_folder() {
    let values = ["../../x", "/", "a=b", "%2F", "x.tmp", "", "__HIVE_DEFAULT_PARTITION__", "é ü", "\"a\nb\"", "."];
    let desk = Desk::new();
    desk.write_lines("t.csv", "id,.k/\n", values.iter().enumerate().map(|(n, value)| format!("{n},{value}")));
    desk.job("convert t.csv --partition-by .k/ -o out.csv.gz");
    assert_eq!(desk.names(), ["out.csv.gz", "spill", "t.csv"]);
    assert_eq!(desk.ok("ls out.csv.gz/*/part-00000.csv.gz | wc -l"), "10\n");
    assert_eq!(desk.ok("job sort out.csv.gz --by id"), desk.read("t.csv"));
}

#[test]
fn a_folder_appears_whole_and_replaces_only_our_own() {
    let desk = Desk::with("t.csv", "k,v\na,1\nb,2\n");
    desk.write("bad.csv", "k,v\nc,1\nd,2,3\n");
    desk.write("long.csv", format!("k,v\nc,1\n{},2\n", "d".repeat(300)));
    desk.job("convert t.csv --partition-by k -o out");
    for bad in ["bad.csv", "long.csv"] {
        desk.fails(&format!("convert {bad} --partition-by k -o out"), 1, &[]);
    }
    assert_eq!(desk.names(), ["bad.csv", "long.csv", "out", "spill", "t.csv"]);
    desk.job("convert out --partition-by v -o out/");
    assert_eq!(desk.job("convert out"), "k,v a,1 b,2");
    desk.write("out/v=1/mine.txt", "mine");
    desk.write("spark/_SUCCESS", "");
    for taken in ["out", "spark", "t.csv"] {
        desk.fails(&format!("convert t.csv --partition-by k -o {taken}"), 1, &["did not write"]);
    }
    assert_eq!(desk.read("out/v=1/mine.txt"), "mine");
    desk.fails("convert t.csv --partition-by k,v -o all", 2, &["leave one"]);
}

#[test]
#[ignore = "needs strace"]
fn a_folder_that_is_ruled_out_is_not_opened() {
    let desk = Desk::with("chosen.csv", "month\n3\n");
    desk.write("both.csv", "v,month\n30,3\n");
    desk.write_lines("t.csv", "v,month\n", (1..=9).map(|month| format!("{},{month}", 10 * month)));
    for format in ["parquet", "csv", "jsonl", "arrow"] {
        desk.job(&format!("convert t.csv --partition-by month --to {format} -o t"));
        for job in [
            "convert t --where month=3",
            "sort t --where v>0 --where month>2 --where month<4 --by v",
            "join t chosen.csv --on month",
            "join chosen.csv t --on month --how left --where v>0 --select v,month",
            "join t both.csv --on v,month --how semi",
        ] {
            let job = job.replace('<', "\\<").replace('>', "\\>");
            let trace = format!("strace -f -e trace=openat -o trace $BRIMFUL {job} --to csv");
            assert_eq!(desk.ok(&trace), "v,month\n30,3\n");
            assert_eq!(desk.ok("grep -o 'month=./part' trace | sort -u | cut -c7 | xargs"), "3\n", "{format}: {job}");
        }
    }
    desk.job("convert t.csv --partition-by month --to parquet -o t");
    for month in [1, 5, 9] {
        desk.write(&format!("t/month={month}/part-00000.parquet"), "damaged");
    }
    assert_eq!(desk.job("convert t --where month=3 --to csv"), "v,month 30,3");
    assert_eq!(desk.job("group-by t --where month=77 --to csv"), "count 0");
    desk.fails("convert t --where month=5 --to csv", 1, &["month=5"]);
}

#[test]
fn a_column_that_only_a_middle_folder_has_is_found() {
    let desk = Desk::with("chosen.csv", "month\n2\n");
    for (month, table) in [(1, "v\n1\n"), (2, "v,more\n2,x\n"), (3, "v\n3\n")] {
        desk.write(&format!("t/month={month}/t.csv"), table);
    }
    assert_eq!(desk.job("convert t --where month=2"), "v,more,month 2,x,2");
    assert_eq!(desk.job("convert t --where more=x --select v"), "v 2");
    assert_eq!(desk.job("join t chosen.csv --on month"), "v,more,month 2,x,2");
    assert_eq!(desk.job("join t - --on month < chosen.csv"), "v,more,month 2,x,2");
    assert_eq!(desk.job("word-count t --where word=2,x"), "word,count \"2,x\",1");
}

#[test]
fn a_column_holds_the_path_of_each_rows_file() {
    let desk = Desk::with("t/a.csv", "k\n1\n2\n");
    desk.write("t/b.jsonl", "{\"k\": 3}\n");
    assert_eq!(desk.job("group-by 't/*' --file-column file --by file"), "file,count t/a.csv,2 t/b.jsonl,1");
    desk.job("convert t/a.csv -o a.parquet");
    assert_eq!(desk.job("head a.parquet -n 1 --file-column from --to csv"), "k,from 1,a.parquet");
    desk.fails("convert t --file-column K", 2, &["has a column \"K\""]);
}
