//! The joins. A small side is broadcast, and otherwise both are shuffled; neither has to fit in memory.

use std::sync::Arc;

use brimful_memory::{BoxError, Error, Result, TaskMemory};
use brimful_operators::{GroupKey, Record};

use crate::exec::Sink;
use crate::{Emitter, JoinKind, PairRdd, Pairs, Rdd, Shared};

/// The values of a joined row, in which the sides that may be missing are options.
type Joined<K, V, W> = PairRdd<K, (V, W)>;

/// The same where either may be.
pub(super) type Either<K, V, W> = Joined<K, Option<<V as Record>::Owned>, Option<<W as Record>::Owned>>;

/// Makes a joined value of the two sides, unless one that it needs is missing.
type Combine<V, W, U> = fn(Option<V>, Option<W>) -> Option<U>;

fn own<T: Record + ?Sized>(value: Option<&T>, scratch: &mut Vec<u8>, memory: &TaskMemory) -> Result<Option<T::Owned>> {
    let Some(value) = value else { return Ok(None) };
    let stored = value.encode(scratch)?;
    memory.allow_record(stored.len())?;
    T::decode_owned(stored).map(Some)
}

impl<K: GroupKey + ?Sized, V: Record + ?Sized> PairRdd<K, V> {
    /// A join whose values `combine` makes of the two sides. It is only given what `kind` allows.
    fn join_owned<W: Record + ?Sized, U: 'static>(
        &self,
        other: &impl Pairs<K, W>,
        kind: JoinKind,
        combine: Combine<V::Owned, W::Owned, U>,
    ) -> PairRdd<K, U> {
        PairRdd(self.0.join(&other.to_pairs().0, kind, move |memory| {
            let mut scratch = Vec::new();
            move |key: &K, left: Option<&V>, right: Option<&W>, sink: Sink<'_, K, U>| {
                let left = own(left, &mut scratch, &memory)?;
                let right = own(right, &mut scratch, &memory)?;
                combine(left, right).map_or(Ok(()), |value| sink(key, &value))
            }
        }))
    }

    fn filter_by<W: Record + ?Sized>(&self, other: &impl Pairs<K, W>, kind: JoinKind) -> Self {
        Self(self.0.join(&other.to_pairs().0, kind, |_| {
            |key: &K, left: Option<&V>, _: Option<&W>, sink: Sink<'_, K, V>| left.map_or(Ok(()), |left| sink(key, left))
        }))
    }

    /// Every pair of values with equal keys.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let orders = ctx.parallelize([(1, 250), (3, 70)]).pairs();
    /// let initials = ctx.parallelize([(1, 'A'), (2, 'B')]).pairs();
    /// assert_eq!(orders.join(&initials).collect()?, [(1, (250, 'A'))]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn join<W: Record + ?Sized>(&self, other: &impl Pairs<K, W>) -> Joined<K, V::Owned, W::Owned> {
        self.join_owned(other, JoinKind::Inner, Option::zip)
    }

    /// Like `join`, and this side's values without a match are paired with `None`.
    pub fn left_outer_join<W: Record + ?Sized>(
        &self,
        other: &impl Pairs<K, W>,
    ) -> Joined<K, V::Owned, Option<W::Owned>> {
        self.join_owned(other, JoinKind::Left, |left, right| Some((left?, right)))
    }

    /// Like `join`, and the other side's values without a match are paired with `None`.
    pub fn right_outer_join<W: Record + ?Sized>(
        &self,
        other: &impl Pairs<K, W>,
    ) -> Joined<K, Option<V::Owned>, W::Owned> {
        self.join_owned(other, JoinKind::Right, |left, right| Some((left, right?)))
    }

    /// Like `join`, and either side's values without a match are paired with `None`.
    pub fn full_outer_join<W: Record + ?Sized>(&self, other: &impl Pairs<K, W>) -> Either<K, V, W> {
        self.join_owned(other, JoinKind::Full, |left, right| Some((left, right)))
    }

    /// The pairs whose key `other` has.
    pub fn semi_join<W: Record + ?Sized>(&self, other: &impl Pairs<K, W>) -> Self {
        self.filter_by(other, JoinKind::Semi)
    }

    /// The pairs whose key `other` does not have.
    #[doc(alias = "subtract_by_key")]
    pub fn anti_join<W: Record + ?Sized>(&self, other: &impl Pairs<K, W>) -> Self {
        self.filter_by(other, JoinKind::Anti)
    }

    /// Any join in which two values match only if their keys are equal and they pass a `test`. A semi or an anti join
    /// gives `None` for the other side. It takes time for every pair of one key's values, and no memory.
    ///
    /// ```
    /// # let ctx = brimful::Context::builder().memory("32m").build()?;
    /// let (prices, limits) = (ctx.parallelize([('a', 5), ('a', 20)]), ctx.parallelize([('a', 10)]));
    /// let affordable = prices.join_where(&limits, brimful::JoinKind::Left, |price, limit| price <= limit);
    /// assert_eq!(affordable.values().collect()?, [(Some(5), Some(10)), (Some(20), None)]);
    /// # Ok::<(), brimful::Error>(())
    /// ```
    pub fn join_where<W: Record + ?Sized>(
        &self,
        other: &impl Pairs<K, W>,
        kind: JoinKind,
        test: impl Fn(&V, &W) -> bool + Shared,
    ) -> Either<K, V, W> {
        PairRdd(self.cogroup(other).0.narrow_with("join", &[], move |input, sink| {
            let memory = &input.task.memory;
            let mut scratch = Vec::new();
            input.each(|key, (lefts, rights)| {
                let mut emit = |left: Option<&V>, right: Option<&W>| {
                    sink(key, &(own(left, &mut scratch, memory)?, own(right, &mut scratch, memory)?))
                };
                lefts.try_for_each(|left| {
                    memory.check_cancelled()?;
                    let mut has_match = false;
                    rights.try_for_each(|right| {
                        let passes = test(left, right);
                        has_match |= passes;
                        if passes && !kind.is_filter() { emit(Some(left), Some(right)) } else { Ok(()) }
                    })?;
                    let stands_alone = if has_match { kind == JoinKind::Semi } else { kind.keeps_lone(0) };
                    if stands_alone { emit(Some(left), None) } else { Ok(()) }
                })?;
                if !kind.keeps_lone(1) {
                    return Ok(());
                }
                rights.try_for_each(|right| {
                    memory.check_cancelled()?;
                    let mut has_match = false;
                    lefts.try_for_each(|left| {
                        has_match = has_match || test(left, right);
                        Ok(())
                    })?;
                    if has_match { Ok(()) } else { emit(None, Some(right)) }
                })
            })
        }))
    }

    /// Any join, with the values lent and not copied, and with a state that `start` makes for each partition.
    pub fn join_with<W: Record + ?Sized, S, U: ?Sized + 'static>(
        &self,
        other: &impl Pairs<K, W>,
        kind: JoinKind,
        start: impl Fn() -> S + Shared,
        each: impl Fn(&mut S, Option<&V>, Option<&W>, &mut Emitter<'_, U>) -> Result<(), BoxError> + Shared,
    ) -> Rdd<U> {
        let each = Arc::new(each);
        Rdd(self.0.join(&other.to_pairs().0, kind, move |_| {
            let (mut state, each) = (start(), each.clone());
            move |_: &K, left: Option<&V>, right: Option<&W>, sink: Sink<'_, U, ()>| {
                Emitter::lend(sink, |out| each(&mut state, left, right, out).map_err(Error::user))
            }
        }))
    }
}
