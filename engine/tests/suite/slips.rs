//! The likeliest slips get a compiler message that names the fix.

use std::io::Write;
use std::process::{Command, Stdio};

fn message(body: &str) -> String {
    let deps = std::env::current_exe().unwrap().with_file_name("");
    let is_ours = |path: &std::path::PathBuf| {
        path.to_str().is_some_and(|it| it.contains("/libbrimful-") && it.ends_with(".rlib"))
    };
    let libraries = std::fs::read_dir(&deps).unwrap().map(|entry| entry.unwrap().path()).filter(is_ours);
    let newest = libraries.max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap();
    let mut rustc = Command::new("rustc");
    rustc.args(["--edition=2024", "--crate-type=lib", "--emit=metadata=-", "-Dunused_must_use", "-", "-L"]).arg(&deps);
    rustc.arg(format!("--extern=brimful={}", newest.display()));
    let mut rustc = rustc.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    write!(rustc.stdin.take().unwrap(), "pub struct Own; pub fn slip(words: brimful::Rdd<str>) {{ {body}; }}").unwrap();
    String::from_utf8(rustc.wait_with_output().unwrap().stderr).unwrap()
}

#[test]
fn each_slip_names_its_fix() {
    for (slip, fix) in [
        ("words.map(|w| (w, 1)).reduce_by_key(|a, b| a + b).count()", "write `map_to_pair(|word| (word, 1))`"),
        ("words.map(|w| (w, 1)).count_by_key().count()", "write `map_to_pair(|word| (word, 1))`"),
        ("words.map(|_| Own).collect()", "#[derive(Serialize, Deserialize)]"),
        ("words.sort_by(|_| Own).count()", "#[derive(brimful::Key)]"),
        ("words.key_by(str::len).group_by_key().collect()", "map_values"),
        ("words.cache()", "lazy"),
    ] {
        assert!(message(slip).contains(fix), "{slip}\n{}", message(slip));
    }
}
