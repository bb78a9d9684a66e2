//! The command, run as users run it. Every run is held to its budget from outside, and must name no spill file.
//!
//! Large cases have an eighth of their rows and half their budget, unless `BRIMFUL_FULL_SIZE` is set. Tests that need
//! a program beyond bash, gzip and the usual text tools are ignored unless they are asked for, as `.ci/run` does.

mod arrow;
mod budget;
mod commands;
#[cfg(feature = "parquet")]
mod decoding;
mod files;
#[cfg(feature = "parquet")]
mod folders;
mod large;
#[cfg(feature = "parquet")]
mod looking;
mod machine;
#[cfg(feature = "parquet")]
mod parquet;
mod plan;
#[cfg(feature = "parquet")]
mod pruning;
mod rejects;
mod report;
mod shapes;
mod types;
mod values;

use std::fs;
use std::io::{BufWriter, Read, Write};
use std::path::PathBuf;
use std::process::{ChildStdout, Command, Stdio};

const BRIMFUL: &str = env!("CARGO_BIN_EXE_brimful");

fn is_full_size() -> bool {
    std::env::var_os("BRIMFUL_FULL_SIZE").is_some()
}

fn scaled(full: u64) -> u64 {
    if is_full_size() { full } else { full / 8 }
}

fn scatter(n: u64) -> u64 {
    n.wrapping_mul(0x9E37_79B9_7F4A_7C15).rotate_left(29)
}

/// A folder to work in.
struct Desk {
    folder: tempfile::TempDir,
    budget_mib: u64,
}

struct Outcome {
    status: i32,
    out: Vec<u8>,
    err: String,
}

impl Desk {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir(folder.path().join("spill")).unwrap();
        Self { folder, budget_mib: if is_full_size() { 64 } else { 32 } }
    }

    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let desk = Self::new();
        desk.write(name, content);
        desk
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn write_lines(&self, name: &str, header: &str, lines: impl Iterator<Item = String>) {
        let mut file = BufWriter::new(fs::File::create(self.path(name)).unwrap());
        file.write_all(header.as_bytes()).unwrap();
        lines.for_each(|line| writeln!(file, "{line}").unwrap());
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn names(&self) -> Vec<String> {
        let mut names = Vec::from_iter(
            fs::read_dir(self.path("")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()),
        );
        names.sort();
        names
    }

    /// A shell, in which `brimful` is the command as it is and `job` is the command with the budget, whose peak is noted.
    fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("bash");
        let job = r#"job() { "$PEAK" "$PEAKS" "$BRIMFUL" "$@" --memory "$BUDGET" --spill-dir spill; }"#;
        shell.arg("-c").arg(format!("set -o pipefail; brimful() {{ \"$BRIMFUL\" \"$@\"; }}; {job}; {script}"));
        shell
            .env("BRIMFUL", BRIMFUL)
            .env("PEAK", brimful_testing::PEAK)
            .env("BUDGET", format!("{}m", self.budget_mib))
            .env("PEAKS", self.path("spill/peaks"));
        shell.current_dir(self.path("")).stdin(Stdio::null());
        shell
    }

    /// Runs a script whose output `read` takes as it comes.
    fn watch<T: Send>(&self, script: &str, read: impl FnOnce(ChildStdout) -> T + Send) -> (T, Outcome) {
        self.write("spill/peaks", "");
        let folder_changed = || fs::metadata(self.path("spill")).unwrap().modified().unwrap();
        let before = folder_changed();
        let mut child = self.shell(script).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let out = child.stdout.take().unwrap();
        let (output, found) = std::thread::scope(|scope| {
            let reader = scope.spawn(|| read(out));
            (child.wait_with_output().unwrap(), reader.join().unwrap())
        });
        for peak_kib in self.read("spill/peaks").lines().map(|peak| peak.parse::<u64>().unwrap()) {
            assert!(peak_kib <= self.budget_mib << 10, "{peak_kib} KiB at {} MiB: {script}", self.budget_mib);
        }
        assert_eq!(folder_changed(), before, "a spill file had a name, which a signal would leave behind: {script}");
        let (status, err) = (output.status.code().unwrap_or(-1), String::from_utf8_lossy(&output.stderr).into());
        (found, Outcome { status, out: Vec::new(), err })
    }

    fn sh(&self, script: &str) -> Outcome {
        let mut out = Vec::new();
        let (_, outcome) = self.watch(script, |mut pipe| pipe.read_to_end(&mut out).unwrap());
        Outcome { out, ..outcome }
    }

    /// The output of a script that succeeds.
    fn ok(&self, script: &str) -> String {
        let outcome = self.sh(script);
        assert_eq!(outcome.status, 0, "{script}: {}", outcome.err);
        String::from_utf8(outcome.out).unwrap()
    }

    /// The same for one job, with spaces for line ends.
    fn job(&self, args: &str) -> String {
        self.ok(&format!("job {args}")).trim_end().replace('\n', " ")
    }

    /// Checks that a job fails with `status` and a message that holds all of `words`.
    fn fails(&self, args: &str, status: i32, words: &[&str]) {
        let outcome = self.sh(&format!("job {args}"));
        assert!(
            outcome.status == status && words.iter().all(|word| outcome.err.contains(word)),
            "{args}: {} {}",
            outcome.status,
            outcome.err
        );
    }
}
