//! Users' own operators, which hold memory and spill as the built-in ones do.

use std::sync::Arc;

use brimful_memory::{Reservation, Result, Spill};
use brimful_storage::Disk;

use crate::exec::Dataset;

/// An operator that takes in a whole partition and then gives its output. See `examples/custom_consumer.rs`.
///
/// It grows its [`Reservation`] before it allocates, and spills itself when that is refused. Between any two calls it
/// may be told to [`Spill`] for another consumer, also while its output is being read.
pub trait Consumer<T: ?Sized>: Spill + 'static {
    /// What it gives.
    type Output: 'static;

    /// Takes a record.
    fn push(&mut self, record: &T) -> Result<()>;

    /// Gives the next record of the output. It is first called after the partition's last `push`.
    fn pull(&mut self) -> Result<Option<Self::Output>>;
}

impl<T: ?Sized + 'static> Dataset<T, ()> {
    pub fn consume<C: Consumer<T>>(
        &self,
        name: &'static str,
        minimum: usize,
        make: impl Fn(Reservation, &Arc<Disk>) -> C + Send + Sync + 'static,
    ) -> Dataset<C::Output, ()> {
        self.narrow_with(name, minimum, move |input, sink| {
            let memory = input.task.memory.reserve(name, minimum as u64)?;
            let consumer = memory.into_consumer(|memory| make(memory, input.task.disk()));
            if !input.each(|record, ()| consumer.borrow_mut().push(record))? {
                return Ok(false);
            }
            loop {
                // The borrow ends here, so that what follows can make the consumer spill.
                let Some(record) = consumer.borrow_mut().pull()? else { return Ok(true) };
                sink(&record, &())?;
            }
        })
    }
}
