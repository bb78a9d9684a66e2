//! Where a closure puts any number of records.

use brimful_memory::Result;

use crate::exec::Sink;

/// Takes a closure's output. Each record goes down the pipeline before `push` returns, so it may be a borrow.
pub struct Emitter<'a, K: ?Sized, V: ?Sized = ()> {
    sink: Sink<'a, K, V>,
    /// After a failure downstream, records are dropped, and the failure ends the task when the closure returns.
    result: Result<()>,
}

impl<K: ?Sized, V: ?Sized> Emitter<'_, K, V> {
    /// Runs `work` with an emitter for `sink`.
    #[inline(always)]
    pub(crate) fn lend(sink: Sink<'_, K, V>, work: impl FnOnce(&mut Emitter<'_, K, V>) -> Result<()>) -> Result<()> {
        let mut emitter = Emitter { sink, result: Ok(()) };
        let outcome = work(&mut emitter);
        emitter.result.and(outcome)
    }

    /// Passes on a pair.
    #[inline(always)]
    pub fn push_pair(&mut self, key: &K, value: &V) {
        if self.is_open()
            && let Err(error) = (self.sink)(key, value)
        {
            self.result = Err(error);
        }
    }

    /// Whether more records are wanted. A closure with a long loop should stop when they are not.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.result.is_ok()
    }
}

impl<T: ?Sized> Emitter<'_, T> {
    /// Passes on a record.
    #[inline(always)]
    pub fn push(&mut self, record: &T) {
        self.push_pair(record, &());
    }

    /// Passes on borrowed records, for as long as they are wanted.
    #[inline(always)]
    pub fn extend<'r>(&mut self, records: impl IntoIterator<Item = &'r T>)
    where
        T: 'r,
    {
        if self.is_open() {
            self.result = records.into_iter().try_for_each(|record| (self.sink)(record, &()));
        }
    }
}
