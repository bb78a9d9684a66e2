//! What `Rdd` and `PairRdd` have in common.

use std::fmt;

use brimful_memory::Result;
use brimful_operators::Record;
use brimful_storage::StorageLevel;

use crate::exec::StepKind;
use crate::{Canceller, Context, PairRdd, Rdd, ops};

macro_rules! common {
    ($name:ident<$($type:ident),*>) => {
        impl<$($type: ?Sized),*> Clone for $name<$($type),*> {
            fn clone(&self) -> Self {
                Self(self.0.clone())
            }
        }

        impl<$($type: ?Sized),*> fmt::Debug for $name<$($type),*> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("step", &self.0.step.name).finish_non_exhaustive()
            }
        }

        impl<$($type: ?Sized + 'static),*> $name<$($type),*> {
            /// The context that this dataset belongs to.
            pub fn context(&self) -> &Context {
                &self.0.ctx
            }

            /// The records of this dataset, and then those of `other`.
            pub fn union(&self, other: &Self) -> Self {
                Self(ops::union(&self.0.ctx, vec![self.0.clone(), other.0.clone()]))
            }

            /// Keeps each record with the chance `fraction`. The draw goes by `seed` and position, so it is the same
            /// at every budget. After a shuffle, that takes a first pass to count.
            pub fn sample(&self, fraction: f64, seed: u64) -> Self {
                Self(self.0.sample(fraction, seed))
            }

            /// The same dataset, whose jobs and those of all that is made from it end when `canceller` says so.
            pub fn cancelled_by(&self, canceller: &Canceller) -> Self {
                let kind = StepKind::Cancel(canceller.clone());
                Self(self.0.derive("cancelled_by", kind, |parent, job, reads| parent.prepare(job, reads)).with_keys_of(&self.0))
            }

            /// Frees the blocks of a dataset that `persist` returned. From then on it is computed when it is needed.
            /// Dropping the last dataset that is made from it frees them too.
            pub fn unpersist(&self) {
                if let Some(unpersist) = &self.0.unpersist {
                    unpersist();
                }
            }

            /// The stages that an action would run, a line for each.
            pub fn stages(&self) -> String {
                self.0.step.explain()
            }

            /// Prints the [`stages`](Self::stages).
            pub fn explain(&self) {
                print!("{}", self.stages());
            }

            /// Whether it has no records. It computes little more than the first.
            pub fn is_empty(&self) -> Result<bool> {
                Ok(self.0.narrow("is_empty", |_, _, sink| sink(&(), &())).take(1, |_, _| Ok(()))?.is_empty())
            }

            /// The number of records.
            pub fn count(&self) -> Result<u64> {
                self.0.count()
            }

            /// The same dataset, whose partitions are kept when they are first computed. Unlike Spark's, this leaves
            /// `self` as it is: use the dataset that it returns.
            pub fn persist(&self, level: StorageLevel) -> Self
            where
                $($type: Record),*
            {
                Self(self.0.persist(level))
            }

            /// [`persist`](Self::persist) in memory only.
            pub fn cache(&self) -> Self
            where
                $($type: Record),*
            {
                self.persist(StorageLevel::MemoryOnly)
            }

            /// Shuffles into `count` partitions of equal length. The records keep their order.
            pub fn repartition(&self, count: usize) -> Self
            where
                $($type: Record),*
            {
                Self(self.0.repartition(count))
            }

            /// Joins neighbouring partitions until there are no more than `count`. Only a stream is shuffled for it.
            pub fn coalesce(&self, count: usize) -> Self
            where
                $($type: Record),*
            {
                Self(self.0.coalesce(count))
            }
        }
    };
}

common!(Rdd<T>);
common!(PairRdd<K, V>);
