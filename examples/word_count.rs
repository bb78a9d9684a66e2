//! The ten most frequent words of a file: `cargo run --release --example word_count -- FILE [BUDGET]`.

use brimful::{Context, Result, words};

fn main() -> Result<()> {
    let mut args = std::env::args().skip(1);
    let path = args.next().unwrap_or("README.md".into());
    let ctx = Context::builder().memory(args.next().unwrap_or("256m".into())).build()?;

    let counts = ctx
        .text_file(path)
        .flat_map(|line, out| out.extend(words(line)))
        .map_to_pair(|word| (word, 1u64))
        .reduce_by_key(|a, b| a + b);

    for (word, count) in counts.top_by(10, |_, &count| count)? {
        println!("{count:>10} {word}");
    }
    Ok(())
}
