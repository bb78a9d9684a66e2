//! Users' own operators, which hold memory and spill as the built-in ones do.

use brimful_memory::{Need, Reservation, Result, Spill};
use brimful_storage::Spiller;

use crate::dataset::Dataset;

/// An operator that takes in a whole partition and then gives its output. See `examples/custom_consumer.rs`.
///
/// It takes pages from its [`Reservation`], and writes them out with its [`Spiller`] when it is refused one.
/// Between any two calls it may be told to [`Spill`] for another consumer, also while its output is being read.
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
        make: impl Fn(Reservation, Spiller) -> C + Send + Sync + 'static,
    ) -> Dataset<C::Output, ()> {
        let need = Need::new(name, minimum);
        self.narrow_with(name, &[need, Spiller::need(self.ctx.sizing())], move |input, sink| {
            let spiller = input.task.spiller()?;
            let consumer = input.task.memory.reserve(need)?.into_consumer(|memory| make(memory, spiller));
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
