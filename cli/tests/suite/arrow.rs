//! Arrow IPC. The tests in `python/` exchange it with other programs.

use crate::{Desk, scatter};

#[test]
fn a_pipe_between_two_jobs_keeps_the_types() {
    let desk = Desk::with("t.csv", "code,price,day\n1,1.50,2024-01-31\n2,,\n");
    let piped = desk.job("convert t.csv --types code:text --to arrow | job sort --reverse --by code --to jsonl");
    assert_eq!(piped, r#"{"code":"2","price":null,"day":null} {"code":"1","price":1.50,"day":"2024-01-31"}"#);
    assert_eq!(desk.job("convert t.csv --where code=3 --to arrow | job convert --to csv"), "code,price,day");
}

#[test]
fn a_file_and_a_stream_larger_than_the_budget_read_back() {
    let desk = Desk::new();
    desk.write_lines("t.csv", "n,text\n", (0..400_000).map(|n| format!("{n},x{:0100}", scatter(n))));
    for (name, magic) in [("t.arrow", &b"ARROW1"[..]), ("t.arrows", &[0xFF; 4])] {
        desk.job(&format!("convert t.csv -o {name}"));
        assert!(std::fs::read(desk.path(name)).unwrap().starts_with(magic));
        desk.ok(&format!(
            "job convert {name} --to csv | cmp - t.csv && cat {name} | job convert --to csv | cmp - t.csv"
        ));
        assert_eq!(desk.job(&format!("group-by {name} --to csv")), "count 400000");
    }
}

#[test]
fn a_stream_that_is_cut_short_or_damaged_is_refused() {
    let desk = Desk::with("t.csv", "k,v\na,1\nb,2\n");
    for name in ["t.arrow", "t.arrows"] {
        desk.job(&format!("convert t.csv -o {name}"));
        let whole = std::fs::read(desk.path(name)).unwrap();
        for len in [12, whole.len() / 2, whole.len() - 8] {
            desk.write("cut", &whole[..len]);
            desk.fails("convert cut --to csv", 1, &["cut short"]);
        }
        let random = &mut fastrand::Rng::with_seed(1);
        for _ in 0..60 {
            let mut damaged = whole.clone();
            damaged[random.usize(8..whole.len())] = random.u8(..);
            desk.write("damaged", damaged);
            let outcome = desk.sh("job convert damaged --to csv > /dev/null");
            assert!(outcome.status <= 1 && !outcome.err.contains("panicked"), "{}", outcome.err);
        }
    }
}
