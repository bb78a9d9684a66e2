//! Compiles `peak.c`, since cargo cannot build one package's program for the tests of another.

use std::process::Command;

fn main() {
    let program = format!("{}/peak", std::env::var("OUT_DIR").expect("cargo sets it"));
    let compiled = Command::new("cc").args(["-Wall", "-Werror", "peak.c", "-o", &program]).status();
    assert!(compiled.expect("a C compiler is installed as cc").success());
    println!("cargo::rerun-if-changed=peak.c");
}
