//! A total that tasks add to.

use std::ops::AddAssign;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

/// An accumulator belongs to no context, so the process as a whole remembers that there has been one.
static EXISTS: AtomicBool = AtomicBool::new(false);

pub(crate) fn accumulators_exist() -> bool {
    EXISTS.load(Relaxed)
}

/// A total that closures add to on the side. As in Spark, a partition that is computed twice adds twice; only
/// `for_each` visits each record exactly once. A program that makes one is refused on a cluster.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let total = brimful::Accumulator::new(0);
/// ctx.range(0..5).for_each(|&n| total.add(n))?;
/// assert_eq!(total.value(), 10);
/// # Ok::<(), brimful::Error>(())
/// ```
#[derive(Clone)]
pub struct Accumulator<T>(Arc<Mutex<T>>);

impl<T: Default> Default for Accumulator<T> {
    fn default() -> Self {
        Self::starting_at(T::default())
    }
}

impl<T> Accumulator<T> {
    fn starting_at(zero: T) -> Self {
        EXISTS.store(true, Relaxed);
        Self(Arc::new(Mutex::new(zero)))
    }
}

impl<T: AddAssign + Clone> Accumulator<T> {
    /// A total that starts at `zero`. Clones share it.
    pub fn new(zero: T) -> Self {
        Self::starting_at(zero)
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
