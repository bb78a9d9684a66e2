//! Datasets of batches, and their way into the core's sorter and hash table. `brimful-table` builds on them.

mod assemble;
mod join;
mod measure;
mod premise;
mod reshape;
mod shuffle;
mod typing;

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, BooleanArray};
pub use assemble::Assembler;
use brimful_formats::{Batch, Batcher, Cell, Place, Row, RowBuilder, Spelling, ValueType};
use brimful_memory::{Charge, ErrorKind, Need, Result};
use brimful_operators::Record;
pub use join::{JoinSide, RowKeys};
pub use premise::Premise;
pub use reshape::{BatchSink, GroupReader};
pub use shuffle::{Grouping, Groups, RowSorter};

use crate::dataset::Dataset;
use crate::exec::{Partition, Pipeline, Sink, StepKind, Task};
use crate::{Context, Rdd, Shared};

type Derive = dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync;

/// A lazy dataset of [`Batch`]es, and the places of some columns in them.
#[derive(Clone)]
pub struct Batches {
    /// The columns.
    pub places: Vec<Place>,
    source: Rdd<Batch>,
    /// How many arrays a batch of the source has.
    arrays: usize,
    /// The arrays that are added to those. They are made in one step, however many they are.
    derived: Vec<Arc<Derive>>,
}

/// The heap that so many arrays take in a task, where they are too many to pass as records in flight.
pub(crate) fn arrays_need(arrays: usize) -> Need {
    const FREE: usize = 64;
    const EACH: usize = 1 << 10;
    Need::new("the arrays of a wide table", arrays.saturating_sub(FREE) * EACH)
}

impl Batches {
    /// The columns at `places` of batches that have so many `arrays`.
    pub fn new(source: Rdd<Batch>, arrays: usize, places: Vec<Place>) -> Self {
        Self { places, source, arrays, derived: Vec::new() }
    }

    /// Rows of `width` cells as batches.
    pub fn of_rows(rows: &Rdd<Row>, width: usize) -> Self {
        let batches = rows.0.narrow_with("batch", &[], |input, sink| {
            let mut batcher = Batcher::new(input.task.memory.sizing());
            let sink = &mut |batch: &Batch| sink(batch, &());
            let found = input.each(|row, ()| batcher.push(row, 0, sink))?;
            batcher.flush(sink).map(|()| found)
        });
        Self::new(Rdd(batches), 1, (0..width).map(|index| Place::Cell { array: 0, index, width }).collect())
    }

    /// The context that they belong to.
    pub fn context(&self) -> &Context {
        self.source.context()
    }

    /// How many arrays each batch has.
    pub fn arrays(&self) -> usize {
        self.arrays + self.derived.len()
    }

    /// The same batches with other columns.
    pub fn with_places(self, places: Vec<Place>) -> Self {
        Self { places, ..self }
    }

    /// The same batches with some of the columns.
    pub fn select(self, columns: &[usize]) -> Self {
        let places = columns.iter().map(|&column| self.places[column].clone()).collect();
        self.with_places(places)
    }

    /// Makes their jobs pay for `bytes` of heap that a plan holds, if that is more than the reserve covers.
    pub fn count_plan(&mut self, bytes: usize) {
        const COVERED: usize = 64 << 10;
        if bytes > COVERED {
            self.source = Rdd(self.source.0.derive("plan", StepKind::Narrow, move |parent, job, reads| {
                job.retain(Need::new("the plan of a wide table", bytes))?;
                parent.prepare(job, reads)
            }));
        }
    }

    /// Calls `begin` in each job, just before the stage that reads them is set up. It is given a charge for a filter
    /// of a join's keys, if there is room for one.
    pub fn on_begin(&mut self, begin: impl Fn(Option<Charge>) + Shared) {
        self.source = Rdd(self.source.0.derive("begin", StepKind::Narrow, move |parent, job, reads| {
            let pipeline = parent.prepare(job, reads)?;
            let need = Need::new("the filter of a join", job.sizing().join_filter());
            let retained = job.runtime().manager.retained_beside_tables() as usize;
            let has_room = retained + need.bytes <= job.sizing().join_filters();
            begin(if has_room { job.runtime().retain(need)? } else { None });
            Ok(pipeline)
        }));
    }

    /// Adds an array of rows of `width` cells to each batch, and returns the places of those cells.
    pub fn derive_cells(&mut self, width: usize, make: impl Fn(&Batch) -> Result<ArrayRef> + Shared) -> Vec<Place> {
        let array = self.derive(Arc::new(make));
        (0..width).map(|index| Place::Cell { array, index, width }).collect()
    }

    /// Adds an array of values to each batch, and returns its place.
    pub fn derive_values(
        &mut self,
        value_type: ValueType,
        make: impl Fn(&Batch) -> Result<ArrayRef> + Shared,
    ) -> Place {
        Place::Values(self.derive(Arc::new(make)), value_type)
    }

    fn derive(&mut self, make: Arc<Derive>) -> usize {
        self.derived.push(make);
        self.arrays + self.derived.len() - 1
    }

    /// The place of a column as cells, in their usual spelling if it has values.
    pub fn spelled(&mut self, place: &Place) -> Place {
        let Place::Values(array, value_type) = place.clone() else { return place.clone() };
        self.derive_cells(1, move |batch| Spelling::new(&value_type, &batch.arrays[array])?.to_rows(batch.len))
            .remove(0)
    }

    /// The dataset, with the derived arrays after its own.
    pub fn rdd(&self) -> Rdd<Batch> {
        /// So many values are part of what [`arrays_need`] gives an array.
        const FEWEST_ROWS: usize = 32;
        if self.derived.is_empty() {
            return self.source.clone();
        }
        let derived = self.derived.clone();
        let need = arrays_need(derived.len());
        let most_rows = (self.context().sizing().batch() / size_of::<u64>() / derived.len()).max(FEWEST_ROWS);
        Rdd(self.source.0.narrow_with("compute", &[need], move |input, sink| {
            let _arrays = input.task.memory.charge(need)?;
            input.each(|batch, ()| {
                batch.each_slice(most_rows, |slice| {
                    let mut extended = slice.clone();
                    for derive in &derived {
                        extended.arrays.push(derive(&extended)?);
                    }
                    sink(&extended, &())
                })
            })
        }))
    }

    /// Keeps the rows for which `test` is true. Afterwards the batches hold only the columns at `places`.
    pub fn filter(&self, test: impl Fn(&Batch) -> Result<BooleanArray> + Shared) -> Self {
        let mut is_needed = vec![false; self.arrays + self.derived.len()];
        self.places.iter().for_each(|place| is_needed[place.array()] = true);
        let arrays = is_needed.len();
        let kept = self.rdd().0.narrow("filter", move |batch, (), sink| {
            let mask = test(batch)?;
            match mask.true_count() {
                0 => Ok(()),
                all if all == batch.len => sink(batch, &()),
                _ => sink(&batch.filter(&mask, &is_needed)?, &()),
            }
        });
        Self::new(Rdd(kept), arrays, self.places.clone())
    }

    /// Drops the rows that `check` blames, which their source lists as [rejects](Context::take_rejects). That source must
    /// skip bad rows, and no shuffle may lie between.
    pub fn sift(&self, check: impl Fn(&Batch) -> Result<()> + Shared) -> Self {
        let kept = self.rdd().0.narrow_with("sift", &[], move |input, sink| {
            input.each(|batch, ()| {
                // A check may find a later bad row before an earlier one, so the rows on both sides of it are checked again.
                let mut waiting = vec![batch.clone()];
                while let Some(batch) = waiting.pop() {
                    let Err(error) = check(&batch) else {
                        sink(&batch, &())?;
                        continue;
                    };
                    let blamed = (error.kind() == ErrorKind::Data).then(|| batch.take_blamed()).flatten();
                    let Some((row, origin)) = blamed else { return Err(error) };
                    input.task.rejected.borrow_mut().push((origin, error.to_string()));
                    let sides = [batch.slice(row + 1, batch.len - row - 1), batch.slice(0, row)];
                    waiting.extend(sides.into_iter().filter(|side| side.len > 0));
                }
                Ok(())
            })
        });
        Self::new(Rdd(kept), self.arrays(), self.places.clone())
    }

    /// The rows, with a cell for each column. Binary values are in hexadecimal.
    pub fn rows(&self) -> Rdd<Row> {
        let places = self.places.clone();
        let is_cell = |(index, place): (usize, &Place)| *place == Place::Cell { array: 0, index, width: places.len() };
        let is_whole = !places.is_empty() && places.iter().enumerate().all(is_cell);
        Rdd(self.rdd().0.narrow("rows", move |batch, (), sink| {
            let row_of = |array: usize, row: usize| Row::decode(batch.arrays[array].as_binary::<i32>().value(row));
            if is_whole {
                return batch.each_row(|row| sink(row_of(0, row)?, &()));
            }
            let spelling = |place| match place {
                &Place::Values(array, ref value_type) => {
                    Spelling::reversible(value_type, &batch.arrays[array]).map(Some)
                }
                Place::Cell { .. } => Ok(None),
            };
            let spellings = places.iter().map(spelling).collect::<Result<Vec<_>>>()?;
            let mut builder = RowBuilder::default();
            batch.each_row(|row| {
                for (place, spelling) in places.iter().zip(&spellings) {
                    if let &Place::Cell { array, index, .. } = place {
                        let is_read = !batch.arrays[array].data_type().is_null();
                        builder.push(if is_read { row_of(array, row)?.cell(index) } else { Cell::ABSENT });
                    }
                    spelling.iter().try_for_each(|spelling| spelling.push(row, &mut builder))?;
                }
                sink(builder.finish(), &())
            })
        }))
    }

    /// The same batches, whose actions run in this process alone.
    pub(crate) fn local(mut self) -> Self {
        self.source = Rdd(Dataset::local(&self.source.0));
        self
    }
}

impl Pipeline<Batch, ()> {
    /// What [`Pipeline::drain`] is to records.
    pub(crate) fn drain_batches(
        &self,
        task: &Task<'_>,
        partition: Partition,
        mut visit: impl FnMut(&Batch) -> Result<()>,
    ) -> Result<bool> {
        let mut rows = 0;
        let sink: Sink<'_, Batch, ()> = &mut |batch, ()| {
            rows += batch.len as u64;
            task.memory.check_cancelled()?;
            visit(batch)
        };
        let found = self.compute(task, partition, sink);
        task.records.set(rows);
        found
    }
}
