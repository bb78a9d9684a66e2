use crate::Desk;

#[test]
fn text_gets_the_narrowest_type_that_loses_nothing() {
    let desk = Desk::new();
    let late = ["NA,2.25,TRUE,99501,x7,1e-400,".into()];
    desk.write_lines(
        "t.csv",
        "n,price,ok,zip,late,tiny,none\n",
        vec![" 1,1.50,false,01234,7,1,".into(); 50_000].into_iter().chain(late),
    );
    let ends = |options: &str| desk.job(&format!("convert {options} --to jsonl | sed -n '1p;$p'"));
    let typed = [
        r#"{"n":1,"price":1.50,"ok":false,"zip":"01234","late":"7","tiny":"1","none":null}"#,
        r#"{"n":null,"price":2.25,"ok":true,"zip":"99501","late":"x7","tiny":"1e-400","none":null}"#,
    ];
    assert_eq!([ends("t.csv --null NA"), ends("--null NA < t.csv")], [typed.join(" "), typed.join(" ")]);
    assert_eq!(ends("t.csv --types text --select n,none"), r#"{"n":" 1","none":""} {"n":"NA","none":""}"#);
    assert_eq!(
        ends("t.csv --types zip:integer,price:text,n:'decimal(4,1)' --select zip,price,n"),
        r#"{"zip":1234,"price":"1.50","n":1.0} {"zip":99501,"price":"2.25","n":null}"#
    );
    desk.fails("convert t.csv --types late:integer", 1, &["line 50002", "\"x7\"", "integer", "--null"]);
    desk.fails("convert t.csv --types late:number", 2, &["decimal(P,S)"]);
    desk.write("eu.csv", "price;day\n1,5;31.12.2024\n");
    assert_eq!(desk.job("convert eu.csv --types 'day:date dmy' --to jsonl"), r#"{"price":1.5,"day":"2024-12-31"}"#);
}

#[test]
fn instants_amounts_and_infinities_order_by_value() {
    let desk = Desk::with(
        "t.csv",
        "id,at,price,x\nb,2024-03-01T09:00:00Z,\"$1,200.00\",1\na,2024-03-01T10:00:00+02:00,-$900.00,-inf\nc,2024/3/1 9:00:00.5,$3000,Inf\n",
    );
    for key in ["at", "price", "x"] {
        assert_eq!(desk.job(&format!("sort t.csv --by {key} --select id")), "id a b c");
    }
    for test in ["at < 2024-03-01 09:00", "price < \\$1000", "x < 0"] {
        assert_eq!(desk.job(&format!("convert t.csv --where \"{test}\" --select id")), "id a");
    }
}

#[test]
fn a_missing_value_passes_only_is_null_and_a_wrong_literal_is_refused() {
    let desk = Desk::with("t.csv", "id,n,day,name\n1,60,2024-01-01,\"Ann, B\"\n2,,,\n3,7,2024-07-01,bo\n");
    let ids = |test: &str| desk.job(&format!("convert t.csv --where \"{test}\" --select id | tail -n +2"));
    let tests = [
        "day < 2024-06",
        "name != bo",
        "n is null",
        "name in ('Ann, B', x)",
        "n not in (7)",
        "name ilike B_",
        "name not like b%",
    ];
    assert_eq!(tests.map(ids), ["1", "1", "2", "1", "1", "3", "1"]);
    for (test, word) in [
        ("n > id+10", "id+10"),
        ("n = 1_000", "1_000"),
        ("n != null", "is not null"),
        ("day > soon", "date"),
        ("n in (1", "in (a, b)"),
    ] {
        desk.fails(&format!("convert t.csv --where '{test}'"), 2, &[word]);
    }
}

#[test]
fn keys_are_equal_by_what_they_hold() {
    let desk = Desk::with(
        "t.jsonl",
        ["{\"a\":1,\"b\":2.0}", "{\"b\": 2, \"a\": 1}", "true", "\"true\"", "\"\"", "null"]
            .map(|it| format!("{{\"k\":{it}}}\n"))
            .concat(),
    );
    assert_eq!(desk.job("distinct t.jsonl --count --select count --to csv"), "count 2 1 1 1 1");
    assert_eq!(desk.job("group-by t.jsonl --agg count:k --to csv"), "count_k 5");
    desk.write("l.csv", "id,x\n2.0,b\n1.10,c\n");
    desk.write("r.csv", "id,y\n2,q\n1.1,r\n");
    assert_eq!(desk.job("join l.csv r.csv --on id"), "id,x,y 2.0,b,q");
    assert_eq!(desk.job("join l.csv r.csv --on id:text"), "id,x,y");
    desk.write("none.jsonl", "");
    assert_eq!(desk.job("distinct none.jsonl --by id --count --select x --to csv"), "x,count");
}

#[test]
fn a_table_costs_what_it_holds() {
    let desk = Desk { budget_mib: 32, ..Desk::new() };
    let spilled = |job: &str| {
        desk.ok(&format!("job {job} -o /dev/null --metrics m.json"));
        serde_json::from_str::<serde_json::Value>(&desk.read("m.json")).unwrap()["spilled_disk"].clone()
    };
    desk.write_lines("t.jsonl", "", (0..20_000).map(|n| format!(r#"{{"id":{},"k{}":1}}"#, n % 977, n % 8000)));
    assert_eq!(spilled("sort t.jsonl --by id"), 0);
    desk.write_lines("t.csv", "g,v\n", (0..1_500_000).map(|n| format!("{},{n}", n % 10)));
    assert_eq!(spilled("sort t.csv --by v:desc --top 3 --per g"), 0);
    (0..2000).for_each(|n| desk.write(&format!("own/{n}.csv"), format!("day,s{n}\n1,2\n")));
    assert_eq!(desk.job("group-by own --agg count,sum:s1999"), "count,sum_s1999 2000,2");
}
