//! The planner's side of the launcher's protocol. `cluster/test` runs whole jobs.

use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::{env, thread};

use brimful::{Accumulator, Context, Result, cluster};

/// What the planner of `job` tells the launcher. The calling test runs again as that planner.
fn planned(job: impl FnOnce(&Context) -> Result<()>) -> Option<String> {
    if cluster::is_member() {
        _ = cluster::run(crate::small(), job);
        return None;
    }
    let mut planner = Command::new(env::current_exe().unwrap());
    planner.args(["--exact", thread::current().name().unwrap()]).env("BRIMFUL_CLUSTER", "0,2");
    let mut planner = planner.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    planner.stdin.as_ref().unwrap().write_all(b"J\x04\0\0\0null").unwrap();
    let mut answer = Vec::new();
    planner.stderr.take().unwrap().read_to_end(&mut answer).unwrap();
    planner.wait().unwrap();
    Some(String::from_utf8_lossy(&answer).into())
}

#[test]
fn a_plan_lists_the_stages_and_the_extension_of_the_parts() {
    let Some(answer) = planned(|ctx| ctx.range(0..9).distinct().sort().save_as_text_file("result.gz")) else { return };
    let routings = ["hash", "range", "single"].map(|routing| answer.find(&format!(r#""routing":"{routing}""#)));
    assert!(routings[0].is_some() && routings.is_sorted() && answer.contains(r#""extension":"txt.gz""#), "{answer}");
}

#[test]
fn an_accumulator_is_refused() {
    let answer = planned(|ctx| {
        let total = Accumulator::new(0);
        ctx.range(0..9).map(move |&n| (total.add(n), n).1).save_as_text_file("result")
    });
    assert!(
        answer.as_ref().is_none_or(|answer| answer.contains("an accumulator cannot run on a cluster")),
        "{answer:?}"
    );
}
