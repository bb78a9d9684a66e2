//! Plans against a plain model, and through Arrow's types.

mod arrow;
mod model;

fn context(budget: &str) -> brimful::Context {
    brimful::Context::builder().memory(budget).slots(2).build().unwrap()
}
