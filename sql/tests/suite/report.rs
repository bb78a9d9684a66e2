//! What the metrics and the report say of a query.

use serde_json::Value;

use crate::command::run_in;

const JOINED: &str = "SELECT count(*) AS n, max(a.s) AS s FROM (SELECT range AS i, lpad(CAST(range AS text), 200, '0') AS s \
    FROM range(1200000)) a JOIN range(2000000) b ON a.i = b.range";
const GROUPED: &str =
    "SELECT count(*) AS n FROM (SELECT DISTINCT lpad(CAST(range % 900000 AS text), 200, '0') FROM range(2000000))";

fn metrics(query: &str, budget_mib: u64) -> Value {
    let folder = tempfile::tempdir().unwrap();
    let (status, message) = run_in(folder.path(), &format!("sql \"{query}\" --metrics m.json"), (budget_mib, 1));
    assert_eq!(status, 0, "{message}");
    serde_json::from_slice(&std::fs::read(folder.path().join("m.json")).unwrap()).unwrap()
}

#[test]
fn the_advised_budget_ends_the_spills_and_four_fifths_of_it_do_not() {
    for query in [JOINED, GROUPED] {
        let advised = metrics(query, 160)["advised_budget"].as_u64().unwrap() >> 20;
        let spills = [advised, advised * 4 / 5].map(|budget| metrics(query, budget)["spills"].as_u64().unwrap());
        assert!(spills[0] == 0 && spills[1] > 0, "{spills:?} at {advised} MiB: {query}");
    }
}

#[test]
fn each_operator_has_its_rows_and_its_spills() {
    let metrics = metrics(GROUPED, 160);
    let operators = metrics["operators"].as_array().unwrap();
    let is_aggregate = |operator: &&Value| operator["name"].as_str().unwrap().starts_with("Aggregate");
    let [count, distinct] = operators.iter().filter(is_aggregate).collect::<Vec<_>>()[..] else {
        panic!("{operators:?}")
    };
    let scan = operators.last().unwrap();
    assert_eq!([count, distinct, scan].map(|operator| operator["rows"].as_u64().unwrap()), [1, 900_000, 2_000_000]);
    assert!(
        count["depth"].as_u64() < distinct["depth"].as_u64() && distinct["depth"].as_u64() < scan["depth"].as_u64()
    );
    assert!(distinct["spills"] == metrics["spills"] && distinct["spills"].as_u64() > Some(0));
    assert_eq!(distinct["peak_execution"], metrics["peak_execution"]);
    let seconds = operators.iter().map(|operator| operator["seconds"].as_f64().unwrap());
    assert!(seconds.clone().all(|own| own >= 0.0) && seconds.sum::<f64>() <= metrics["seconds"].as_f64().unwrap());
}

#[test]
fn the_page_shows_the_plan_and_keeps_its_text_as_text() {
    let folder = tempfile::tempdir().unwrap();
    run_in(folder.path(), "sql \"SELECT range || '<b>' FROM range(7)\" --report r.html", (160, 1));
    let page = std::fs::read_to_string(folder.path().join("r.html")).unwrap();
    assert!(page.contains("Projection") && page.contains("\"Rows\">7<") && !page.contains("<b>"));
}
