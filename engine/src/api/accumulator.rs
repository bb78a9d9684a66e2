//! A total that tasks add to.

use std::ops::AddAssign;
use std::sync::Arc;

use parking_lot::Mutex;

/// A total that closures add to on the side. As in Spark, a partition that is computed twice adds twice; only
/// `for_each` visits each record exactly once.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let total = brimful::Accumulator::new(0);
/// ctx.range(0..5).for_each(|&n| total.add(n))?;
/// assert_eq!(total.value(), 10);
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Accumulator<T>(Arc<Mutex<T>>);

impl<T: AddAssign + Clone> Accumulator<T> {
    /// A total that starts at `zero`. Clones share it.
    pub fn new(zero: T) -> Self {
        Self(Arc::new(Mutex::new(zero)))
    }

    /// Adds to the total.
    pub fn add(&self, amount: T) {
        *self.0.lock() += amount;
    }

    /// The total so far.
    pub fn value(&self) -> T {
        self.0.lock().clone()
    }
}
