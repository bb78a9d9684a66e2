//! A prepared dataset: partitions, and how to compute one.

use std::sync::Arc;

use brimful_memory::{Cause, ErrorKind, Result};

use super::{Partition, Properties, StackSafe, Task};

/// Where records go. Those of an `Rdd<T>` are keys whose value is `()`.
pub(crate) type Sink<'a, K, V> = &'a mut dyn FnMut(&K, &V) -> Result<()>;

type Compute<K, V> = dyn Fn(&Task<'_>, Partition, Sink<'_, K, V>) -> Result<bool> + Send + Sync;

pub(crate) struct Pipeline<K: ?Sized, V: ?Sized> {
    pub properties: Properties,
    compute: StackSafe<Arc<Compute<K, V>>>,
}

impl<K: ?Sized, V: ?Sized> Pipeline<K, V> {
    pub fn new(
        properties: Properties,
        compute: impl Fn(&Task<'_>, Partition, Sink<'_, K, V>) -> Result<bool> + Send + Sync + 'static,
    ) -> Self {
        Self { properties, compute: (Arc::new(compute) as Arc<Compute<K, V>>).into() }
    }

    /// Pushes a partition's records to `sink`. Returns `false` if the partition is past the end of a stream.
    #[inline]
    pub fn compute(&self, task: &Task<'_>, partition: Partition, sink: Sink<'_, K, V>) -> Result<bool> {
        (self.compute)(task, partition, sink)
    }

    /// The same for the sink that ends a stage. It counts the records, and notices a cancellation.
    #[inline]
    pub fn drain(
        &self,
        task: &Task<'_>,
        partition: Partition,
        mut sink: impl FnMut(&K, &V) -> Result<()>,
    ) -> Result<bool> {
        let mut records = 0u64;
        let found = self.compute(task, partition, &mut |key, value| {
            records += 1;
            if records.is_multiple_of(4096) {
                task.memory.check_cancelled()?;
            }
            sink(key, value)
        });
        task.records.set(records);
        found
    }
}

impl<K: ?Sized + 'static, V: ?Sized + 'static> Pipeline<K, V> {
    /// The partitions of one pipeline after another.
    pub fn union(mut pipelines: Vec<Self>) -> Self {
        let properties = Properties::union(&Vec::from_iter(pipelines.iter().map(|it| it.properties.clone())));
        // The number of each pipeline's first segment.
        let mut firsts = vec![0];
        for pipeline in &mut pipelines {
            firsts.push(firsts[firsts.len() - 1] + pipeline.properties.segments.len() as u32);
            // A long chain of unions would keep a list of segments for every link.
            pipeline.properties.segments = [].into();
        }
        Self::new(properties, move |task, part, sink| {
            let owner = firsts.partition_point(|&first| first <= part.segment) - 1;
            pipelines[owner].compute(task, Partition { segment: part.segment - firsts[owner], ..part }, sink)
        })
    }
}

impl<K: ?Sized, V: ?Sized> Clone for Pipeline<K, V> {
    fn clone(&self) -> Self {
        Self { properties: self.properties.clone(), compute: self.compute.clone() }
    }
}

/// Stops a partition that has given all the records that are wanted of it.
#[derive(Debug, thiserror::Error)]
#[error("no more records are wanted")]
pub(crate) struct Enough;

impl Cause for Enough {
    fn kind(&self) -> ErrorKind {
        ErrorKind::Cancelled
    }
}

impl Enough {
    /// The outcome of a partition that may have been stopped so.
    pub fn catch(found: Result<bool>) -> Result<bool> {
        found.or_else(|error| if error.cause::<Self>().is_some() { Ok(true) } else { Err(error) })
    }
}
