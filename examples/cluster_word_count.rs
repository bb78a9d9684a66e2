//! Word count into a file: `cargo run --release --example cluster_word_count -- INPUT OUTPUT`.
//!
//! The same program runs on a Spark cluster, where OUTPUT becomes a folder of parts. See `docs/cluster.md`.

use brimful::{Context, Error, Result, cluster, words};

fn main() -> Result<()> {
    let args = Vec::from_iter(std::env::args().skip(1));
    let [input, output] = &args[..] else { return Err(Error::setting("give an input and an output")) };

    cluster::run(Context::builder().memory("64m"), |ctx| {
        let counts = ctx.text_file(input).flat_map(|line, out| out.extend(words(line))).count_by_value();
        counts.sort_by_key().map(|word, count| format!("{word} {count}")).save_as_text_file(output)
    })
}
