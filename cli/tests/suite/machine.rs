use std::io::Write;
use std::process::Stdio;

use crate::{Desk, scaled, scatter};

/// Lines of 10 KB, more than the budget holds.
fn desk() -> Desk {
    let desk = Desk::with("old", "older output");
    desk.write_lines(
        "t",
        "",
        (0..scaled(30_000).max(5000)).map(|n| format!("{:020}{}", scatter(n), "x".repeat(10_000))),
    );
    desk
}

#[test]
fn a_sort_writes_less_than_its_input_to_spill_files() {
    let desk = desk();
    desk.ok("job sort t --max-spill $(stat -c %s t) --metrics m.json | LC_ALL=C sort -c");
    let metrics: serde_json::Value = serde_json::from_str(&desk.read("m.json")).unwrap();
    for figure in ["budget", "peak_rss", "peak_execution", "spilled_memory", "spilled_disk", "spills", "seconds"] {
        assert!(metrics[figure].as_f64().unwrap() > 0.0, "{figure}");
    }
    assert!(metrics["stages"][0]["tasks"][0]["records"].as_u64().unwrap() > 0);
}

#[test]
fn a_full_or_missing_folder_is_an_error_that_names_it_and_spares_the_old_output() {
    let desk = desk();
    desk.fails("sort t --max-spill 10m -o old", 1, &["spill", "10 MiB"]);
    desk.fails("sort t -o missing/out", 1, &["missing/out"]);
    desk.fails("sort t -o /dev/full", 1, &["/dev/full"]);
    for (script, name) in [
        ("brimful sort t -m 32m --spill-dir gone -o old", "gone"),
        ("brimful sort t -m 32m --spill-dir /proc -o old", "/proc"),
        ("ulimit -f 1000; job sort t -o old", "spill"),
        ("ulimit -f 1000; brimful sort t -m 1g -o old", "old"),
    ] {
        let outcome = desk.sh(script);
        assert!(outcome.status == 1 && outcome.err.contains(name), "{script}: {}", outcome.err);
    }
    assert_eq!(
        (desk.names(), desk.read("old")),
        (["old", "spill", "t"].map(String::from).into(), "older output".into())
    );
}

#[test]
fn a_signal_while_spilling_leaves_nothing() {
    let desk = desk();
    for signal in ["INT", "TERM", "KILL"] {
        let mut child = desk
            .shell("exec env --default-signal \"$BRIMFUL\" sort -m 32m --spill-dir spill -o old")
            .stdin(Stdio::piped())
            .spawn()
            .unwrap();
        let mut input = child.stdin.take().unwrap();
        input.write_all(desk.read("t").as_bytes()).unwrap();
        assert!(desk.ok(&format!("ls -l /proc/{}/fd", child.id())).contains("/spill/#"), "it has not spilled");
        desk.ok(&format!("kill -{signal} {}", child.id()));
        assert!(!child.wait().unwrap().success());
        assert_eq!((desk.ok("ls -A . spill | wc -l"), desk.read("old")), ("7\n".into(), "older output".into()));
    }
}

#[test]
fn a_reader_that_leaves_or_dawdles_is_no_error() {
    let desk = desk();
    let early = desk.sh("job sort t | head -c 10");
    assert_eq!((early.status, early.out.len(), &*early.err), (0, 10, ""));
    assert_eq!(desk.ok("job sort t | (sleep 1; wc -c)"), desk.ok("wc -c < t"));
}

#[test]
fn few_descriptors_are_enough_for_many_files_and_slots() {
    let desk = desk();
    assert_eq!(
        desk.ok("mkdir parts; split -n l/300 t parts/; ulimit -n 32; job sort parts --slots 64 | wc -c"),
        desk.ok("wc -c < t")
    );
    assert_eq!(desk.ok("ulimit -n 32; brimful sort parts -m 1g --slots 64 | wc -c"), desk.ok("wc -c < t"));
}

#[test]
fn memory_that_the_system_refuses_is_an_error() {
    let outcome = desk().sh("ulimit -d 45000; brimful sort t t -m 1g --slots 1 -o old");
    assert!(outcome.status == 1 && outcome.err.contains("smaller budget"), "{}", outcome.err);
}

#[test]
fn compressed_input_that_is_cut_short_is_an_error() {
    let desk = desk();
    for kind in ["gz", "zst"] {
        desk.ok(&format!("job sort t -o t.{kind} && head -c 20000 t.{kind} > cut.{kind}"));
        desk.fails(&format!("sort cut.{kind} -o old"), 1, &["cut.", "cut short"]);
    }
    // A frame that asks for a window of 128 MiB.
    desk.write("long.zst", b"\x28\xB5\x2F\xFD\x00\x88\x01\x00\x00");
    desk.fails("sort long.zst", 1, &["window", "use a budget of"]);
}

#[test]
fn output_keeps_links_and_permissions() {
    let desk = Desk::with("t", "b\na\n");
    assert_eq!(
        desk.ok("chmod 600 t; ln -s t link; job sort link -o link; stat -c '%a %F' t; stat -c %F link; cat t"),
        "600 regular file\nsymbolic link\na\nb\n"
    );
    assert_eq!(desk.ok("echo first > log; job sort t -o /dev/stdout >> log; cat log"), "first\na\nb\n");
}

#[test]
fn tables_past_a_limit_are_refused_and_deep_json_is_no_trouble() {
    let desk = Desk::with("wide.csv", "c,".repeat(20_000) + "c\n");
    desk.fails("sort wide.csv", 1, &["16384 columns"]);
    desk.write_lines("keys.jsonl", "", (0..100_000).map(|n| format!(r#"{{"k{n}":1}}"#)));
    desk.fails("sort keys.jsonl", 1, &["16384 columns"]);
    desk.fails("sort keys.jsonl --format lines --skip 99999", 1, &["skipped lines", "budget"]);
    desk.write("deep.jsonl", format!("{{\"a\":{}{}}}\n", "[".repeat(500_000), "]".repeat(500_000)));
    desk.ok("job sort deep.jsonl | cmp - deep.jsonl");
}

#[test]
#[ignore = "needs root and the ACL tools"]
fn a_replaced_output_keeps_who_may_read_it_and_a_link_to_nothing_is_followed() {
    let desk = Desk::with("t", "b\na\n");
    assert_eq!(desk.ok("ln -s new link; job sort t -o link; stat -c %F link; cat new"), "symbolic link\na\nb\n");
    // Only root may give a file away.
    let before =
        desk.ok("chown 1234:2345 new; chmod 640 new; setfacl -m u:4321:r new && getfacl -n new; chmod u+s new");
    assert!(before.contains("user:4321:r--"), "{before}");
    assert_eq!(desk.ok("job sort t -o new; getfacl -n new"), before);
    let plain = desk.ok("setfacl -d -m u:4321:rw . && getfacl -n t");
    assert_eq!(desk.ok("job sort t -o t; getfacl -n t"), plain);
}

#[test]
#[ignore = "needs strace"]
fn an_output_is_synced_before_it_replaces_a_file_and_a_failed_close_spares_that() {
    let desk = Desk::with("t", "b\na\n");
    let calls =
        |output| desk.ok(&format!("strace -qqo log -e fsync,/^rename $BRIMFUL sort t -o {output}; cut -c 1-5 log"));
    assert_eq!((calls("new"), calls("new")), (String::new(), "fsync\nrenam\n".into()));

    // strace counts the calls, and how many come before the output's varies with the job's time.
    let attempt = |_| {
        desk.write("old", "older output");
        let closes = desk.ok("strace -qqo log -e close,fsync $BRIMFUL sort t -o new; sed /fsync/q log | wc -l");
        let inject = format!("-e close,fsync -e inject=close:error=EIO:when={}", closes.trim());
        let outcome = desk.sh(&format!("strace -qqo log {inject} $BRIMFUL sort t -o old"));
        desk.ok("sed -n '/fsync/{n;p}' log").contains("INJECTED").then_some(outcome)
    };
    let outcome = (0..50).find_map(attempt).unwrap();
    assert!(outcome.status == 1 && outcome.err.contains("cannot write old"), "{}", outcome.err);
    assert_eq!(desk.read("old"), "older output");
}

#[test]
fn a_copied_pipe_counts_against_the_spill_limit() {
    let desk = Desk { budget_mib: 32, ..Desk::new() };
    desk.write_lines("t.jsonl", "", (0..4000).map(|n| format!(r#"{{"k":"{n:010000}"}}"#)));
    desk.fails("convert --format jsonl --max-spill 5m < t.jsonl", 1, &["5 MiB", "--max-spill"]);
    // Either the copy or the sort's runs would fit, and both do not.
    desk.ok("job sort t.jsonl --by k:text --max-spill 85m -o /dev/null");
    desk.fails("sort --by k:text --max-spill 85m -o /dev/null < t.jsonl", 1, &["85 MiB"]);
}

#[test]
#[ignore = "needs pgrep"]
fn spill_files_are_closed_when_the_job_ends_and_not_only_with_the_process() {
    // Opening the pipe for its figures keeps the process waiting once the output is in place.
    let script = "mkfifo figures; brimful sort t -m 32m --spill-dir spill -o out --metrics figures & \
        until [ -e out ]; do sleep 0.05; done; sleep 0.2; ls -l /proc/$(pgrep -P $!)/fd; cat figures; wait";
    let seen = desk().ok(script);
    assert!(seen.contains(" 2 -> ") && !seen.contains("/spill/") && !seen.contains("\"spilled_disk\": 0,\n  \"spills"));
}

#[test]
fn the_default_budget_and_many_slots_fit_under_ulimit() {
    let desk = desk();
    for limit in ["-v 200000", "-d 200000"] {
        desk.ok(&format!("ulimit {limit}; brimful sort t t t t -o /dev/null"));
    }
    desk.ok("ulimit -v 500000; brimful sort t t t t t t -m 256m --slots 64 -o /dev/null");
}

#[test]
fn empty_files_hold_no_descriptors() {
    let desk = Desk::with("parts/rows", "a\n");
    assert_eq!(desk.ok("touch parts/{1..100}; ulimit -n 32; job sort parts"), "a\n");
}
