use crate::{Desk, scatter};

/// The page as Chromium has it after loading.
fn loaded(desk: &Desk) -> String {
    let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    desk.ok(&format!("chromium {flags} $([ $(id -u) = 0 ] && echo --no-sandbox) --user-data-dir=profile --dump-dom \"file://$PWD/r.html\""))
}

#[test]
#[ignore = "needs Chromium"]
fn the_report_loads_with_its_diagnosis_and_keeps_names_as_text() {
    let (desk, name) = (Desk::new(), "<img src=x onerror=document.write(6*7)>");
    desk.write_lines(name, "", (0..400_000).map(|n| format!("{:0100}", scatter(n))));
    desk.ok(&format!("job sort '{name}' --slots 16 --report r.html > /dev/null"));
    let page = loaded(&desk);
    for part in ["would have avoided spilling", "Too many slots", "&lt;img src=x", "<circle", "Adaptive decisions"] {
        assert!(page.contains(part), "{part}");
    }
    assert!(page.matches("<svg").count() == 4 && ["<img", "<script", "http"].iter().all(|part| !page.contains(part)));
}

fn metrics(desk: &Desk, job: &str, budget: u64) -> serde_json::Value {
    desk.ok(&format!("brimful {job} --memory {budget} --slots 1 --metrics m.json -o /dev/null"));
    serde_json::from_str(&desk.read("m.json")).unwrap()
}

#[test]
fn the_advised_budget_ends_the_spills_and_four_fifths_of_it_do_not() {
    let desk = Desk::new();
    desk.write_lines("t.csv", "k,v\n", (0..900_000).map(|n| format!("{:050},{n}", scatter(n % 600_000))));
    desk.write_lines("u.csv", "k,w\n", (0..400_000).map(|n| format!("{:050},{n}", scatter(n))));
    for job in ["sort t.csv --by v:desc", "group-by t.csv --by k --agg sum:v", "join t.csv u.csv --on k"] {
        let first = metrics(&desk, job, 32 << 20);
        let advised = first["advised_budget"].as_u64().unwrap();
        let spills = [advised, advised * 4 / 5].map(|budget| metrics(&desk, job, budget)["spills"].as_u64().unwrap());
        assert!(spills[0] == 0 && spills[1] > 0, "{spills:?} at {advised}: {job}");
        assert!(!first["decisions"].to_string().contains("hot key"));
    }
}

#[test]
fn a_failed_job_has_its_report() {
    let desk = Desk::with("t.csv", "v\n<b>\n");
    desk.fails("group-by t.csv --agg sum:v --report r.html", 1, &["line 2"]);
    assert!(desk.read("r.html").contains("The job failed") && desk.read("r.html").contains("&lt;b&gt;"));
    assert!(desk.read("r.html").contains("group-by t.csv --agg sum:v"));
    assert!(["It fit in memory", "Cache", "Adaptive"].iter().all(|part| !desk.read("r.html").contains(part)));
}
