//! The two public faces of a dataset. Their methods are in `api`.

use crate::dataset::Dataset;

/// A lazy dataset of `T`, which may be `str`, `[u8]` or [`Row`](crate::table::Row). Closures are lent `&T`.
///
/// Records have an order, which is the same at every budget and which all but the operations by key keep.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let squares = ctx.range(0..10).map(|n| n * n).filter(|n| n % 2 == 1);
/// assert_eq!(squares.top(2)?, [81, 49]);
/// # Ok::<(), brimful::Error>(())
/// ```
#[must_use = "a dataset is lazy, and does nothing until an action runs"]
pub struct Rdd<T: ?Sized>(pub(crate) Dataset<T, ()>);

/// A lazy dataset of keys and values. They are lent apart, so either may be `str`, `[u8]` or a `Row`.
///
/// ```
/// # let ctx = brimful::Context::builder().memory("32m").build()?;
/// let sums = ctx.range(0..10).key_by(|n| n % 2).reduce_by_key(|a, b| a + b);
/// assert_eq!(sums.sort_by_key().collect()?, [(0, 20), (1, 25)]);
/// # Ok::<(), brimful::Error>(())
/// ```
#[must_use = "a dataset is lazy, and does nothing until an action runs"]
pub struct PairRdd<K: ?Sized, V: ?Sized>(pub(crate) Dataset<K, V>);

/// A closure that tasks share.
pub trait Shared: Send + Sync + 'static {}

impl<T: Send + Sync + 'static> Shared for T {}
