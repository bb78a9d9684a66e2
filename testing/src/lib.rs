//! What the tests of several crates share.

/// The path of a program. `PEAK FILE COMMAND...` runs the command, appends its peak RSS in KiB to the file, and exits
/// as the command did.
pub const PEAK: &str = concat!(env!("OUT_DIR"), "/peak");

/// The commands of `docs/recipes.md`, each with what it prints. They expect to run in order, in a folder that holds
/// [`SALES`] as `sales.csv`.
pub fn recipes() -> Vec<(&'static str, &'static str)> {
    let blocks = include_str!("../../docs/recipes.md").split("```console").skip(1);
    let sessions = blocks.filter_map(|block| block.split("\n```").next());
    let steps = sessions.flat_map(|session| session.split("\n$ ").skip(1));
    steps.map(|step| step.split_once('\n').unwrap_or((step, ""))).collect()
}

/// The table that the manual's examples read.
pub const SALES: &str = include_str!("../../examples/sales.csv");
