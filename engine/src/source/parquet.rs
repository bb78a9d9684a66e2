//! Parquet files as a table, with a partition for each row group.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{ArrayRef, NullArray, StringViewArray};
use brimful_formats::parquet::ParquetFile;
use brimful_formats::{
    Batch, Bounds, Cell, Column, Format, Input, RecordError, RowBuilder, RowsBuilder, Spelling, ValueType,
};
use brimful_memory::{Need, Reservation, Result};
use parking_lot::Mutex;

use super::arrangement::Arrangement;
use super::files::File;
use super::opened::{Opened, Wanted, push_columns};
use super::row_group::ReadingPlan;
use super::{ColumnTest, Source};
use crate::Rdd;
use crate::batches::arrays_need;
use crate::dataset::Dataset;
use crate::event::Event;
use crate::exec::{Partition, Pipeline, Properties, Runtime, Segment, Sink, Split, StepKind, Task};

/// The footer that a job's tasks last used. Each of them pays for it while it reads.
#[derive(Default)]
struct LastFooter(Mutex<Option<(usize, Arc<ParquetFile>)>>);

impl LastFooter {
    fn get(&self, inputs: &[Arc<Input>], wanted: usize) -> Result<Arc<ParquetFile>> {
        let mut last = self.0.lock();
        let file = match last.take() {
            Some((number, file)) if number == wanted => file,
            _ => Arc::new(ParquetFile::open(&inputs[wanted], false)?),
        };
        *last = Some((wanted, file.clone()));
        Ok(file)
    }
}

/// Lends a file's footer to a caller that is no task.
fn with_footer<T>(
    runtime: &Runtime,
    input: &Arc<Input>,
    with_statistics: bool,
    look: impl FnOnce(&ParquetFile, &Reservation) -> Result<T>,
) -> Result<T> {
    runtime.with_heap(ParquetFile::footer_need(input, runtime.sizing())?, |memory| {
        look(&ParquetFile::open(input, with_statistics)?, memory)
    })
}

pub(super) fn open(source: &Source, files: &[&File]) -> Result<Opened> {
    let inputs: Arc<[Arc<Input>]> = files.iter().map(|file| file.input.clone()).collect();
    let mut columns: Vec<Arc<[Column]>> = Vec::new();
    let mut rows = 0;
    for input in inputs.iter() {
        let own = with_footer(&source.ctx.runtime, input, false, |file, _| {
            rows = (0..file.row_groups()).map(|group| file.rows(group)).fold(rows, u64::saturating_add);
            Ok(file.columns().to_vec())
        })?;
        push_columns(&mut columns, &own, &source.bookkeeping)?;
    }
    let source = source.clone();
    let size = inputs.iter().filter_map(|input| input.size()).sum();
    let scan = move |arrangements: Arc<[Arrangement]>, wanted: &Arc<Wanted>| {
        let scan =
            Arc::new(Scan { source: source.clone(), inputs: inputs.clone(), arrangements, wanted: wanted.clone() });
        let name = format!("parquet({})", source.name());
        Rdd(Dataset::new(&source.ctx, name, StepKind::Source(size), &[], move |job, _| {
            let scan = scan.clone();
            let footer = LastFooter::default();
            let (properties, heap, plans) = scan.measure()?;
            let groups: usize = plans.iter().map(Vec::len).sum();
            job.retain(Need::new("the list of row groups", groups * 2 * size_of::<ReadingPlan>()))?;
            Ok(Pipeline::new(properties, move |task, part, sink| {
                let file = footer.get(&scan.inputs, part.segment as usize)?;
                let (group, plan) = &plans[part.segment as usize][part.index as usize];
                let read = || scan.read(task, &file, Partition { index: *group, ..part }, plan, sink);
                task.memory.with_heap(heap, read).map(|()| true)
            }))
        }))
    };
    Ok(Opened {
        columns,
        first_rows: Vec::new(),
        style: Format::Parquet.into(),
        rows: Some(rows),
        scan: Box::new(scan),
    })
}

/// The bounds of some columns in the first and the last row group of a file.
pub(super) fn outer_bounds(
    runtime: &Runtime,
    input: &Arc<Input>,
    wanted: &[(usize, ValueType)],
) -> Result<Vec<Vec<Bounds>>> {
    with_footer(runtime, input, true, |file, _| {
        let groups = (0..file.row_groups()).filter(|&group| group == 0 || group + 1 == file.row_groups());
        let of = |(column, own): &(usize, ValueType)| {
            groups.clone().filter_map(|group| file.bounds(group, *column, own)).collect()
        };
        Ok(wanted.iter().map(of).collect())
    })
}

/// The row groups of a file that are read, each after its number.
type Plans = Vec<(u32, ReadingPlan)>;

/// Some columns of some files.
struct Scan {
    source: Source,
    inputs: Arc<[Arc<Input>]>,
    arrangements: Arc<[Arrangement]>,
    wanted: Arc<Wanted>,
}

/// Where a file has the values of one of the table's columns.
enum Origin<'a> {
    /// Among the arrays that are read.
    Array(usize, &'a ValueType),
    Folder(&'a str),
    Nowhere,
}

impl Scan {
    /// The file's columns that are wanted, in ascending order.
    fn own_columns(&self, file: usize) -> Vec<usize> {
        let wanted = self.wanted.cells.iter().chain(self.wanted.typed.iter().map(|(column, _)| column));
        let mut own = Vec::from_iter(wanted.filter_map(|&column| self.arrangements[file].own(column)));
        own.sort_unstable();
        own
    }

    /// The rows of a row group from the first page to the last that may have one which passes all `tests`.
    fn wanted_rows(
        &self,
        (number, file): (usize, &ParquetFile),
        group: usize,
        tests: &[Box<dyn ColumnTest>],
    ) -> Range<usize> {
        let stored = tests.iter().filter_map(|test| {
            let (column, value_type) = self.wanted.typed.iter().find(|(column, _)| *column == test.column())?;
            Some((&**test, self.arrangements[number].own(*column)?, value_type))
        });
        let may_pass = |(test, own, value_type): (&dyn ColumnTest, _, _)| {
            file.bounds(group, own, value_type).is_none_or(|bounds| test.may_pass(&bounds))
        };
        if !stored.clone().all(may_pass) {
            return 0..0;
        }
        let mut rows = 0..file.rows(group) as usize;
        for (test, own, value_type) in stored {
            let Some(mut pages) = file.page_bounds(group, own, value_type) else { continue };
            pages.retain(|(_, bounds)| test.may_pass(bounds));
            let (Some((first, _)), Some((last, _))) = (pages.first(), pages.last()) else { return 0..0 };
            rows = rows.start.max(first.start)..rows.end.min(last.end);
        }
        rows
    }

    /// Plans every row group that is not ruled out, so that one which cannot fit is refused before any work. Returns
    /// the heap of the hungriest as well.
    fn measure(&self) -> Result<(Properties, Need, Vec<Plans>)> {
        let runtime = &self.source.ctx.runtime;
        let sizing = runtime.sizing();
        let tests = (self.wanted.pruning)();
        let mut plans: Vec<Plans> = Vec::new();
        let mut most = [0; 3];
        let mut bytes = 0;
        for (number, input) in self.inputs.iter().enumerate() {
            if !self.arrangements[number].passes(&tests) {
                runtime.events.emit(Event::Skipped { files: 1, row_groups: 0, bytes: input.size().unwrap_or(0) });
                plans.push(Plans::new());
                continue;
            }
            let own = self.own_columns(number);
            let groups = with_footer(runtime, input, !tests.is_empty(), |file, memory| {
                let mut groups = Plans::new();
                for group in 0..file.row_groups() {
                    let rows = self.wanted_rows((number, file), group, &tests);
                    let unread = file.rows(group) - rows.len() as u64;
                    if rows.is_empty() && unread > 0 {
                        runtime.events.emit(Event::Skipped {
                            files: 0,
                            row_groups: 1,
                            bytes: file.stored_bytes(group),
                        });
                        continue;
                    }
                    if unread > 0 {
                        runtime.events.emit(Event::SkippedPages { rows: unread });
                    }
                    bytes += file.bytes(group);
                    let costs = file.costs(group, &own, memory)?;
                    groups.push((group as u32, ReadingPlan::new(file, rows, &costs, sizing)));
                }
                Ok(groups)
            })?;
            for (_, plan) in &groups {
                most.iter_mut().zip(plan.needs(sizing)).for_each(|(most, need)| *most = need.bytes.max(*most));
            }
            if most.iter().sum::<usize>() > sizing.parquet_reader() {
                let what = format!("reading the pages of {}", input.name());
                return Err(sizing.too_small(what, most.iter().sum(), sizing.parquet_reader()));
            }
            plans.push(groups);
        }
        let segments = plans.iter().map(|groups| Segment { parts: Some(groups.len() as u32), split: Split::Chosen });
        let needs = [Need::new("a row group", most.iter().sum()), arrays_need(self.wanted.typed.len())];
        let mut properties = Properties::new(&self.source.name(), segments, &needs);
        properties.source_bytes = bytes;
        Ok((properties, Need::new("parquet pages", most[0]), plans))
    }

    fn read(
        &self,
        task: &Task<'_>,
        file: &ParquetFile,
        part: Partition,
        plan: &ReadingPlan,
        sink: Sink<'_, Batch, ()>,
    ) -> Result<()> {
        let (number, group) = (part.segment as usize, part.index as usize);
        let arrangement = &self.arrangements[number];
        let own = self.own_columns(number);
        let origin = |column: usize| {
            let array = arrangement
                .own(column)
                .and_then(|it| Some((own.binary_search(&it).ok()?, file.columns()[it].value_type()?)));
            let constant = || arrangement.constant(column).filter(|value| !value.is_empty());
            array
                .map(|(array, own)| Origin::Array(array, own))
                .or_else(|| constant().map(Origin::Folder))
                .unwrap_or(Origin::Nowhere)
        };
        let need = arrays_need(self.wanted.typed.len());
        let _arrays = task.memory.reserve(need)?.charge(need.bytes)?;
        let cells = Vec::from_iter(self.wanted.cells.iter().map(|&column| (column, origin(column))));
        let typed = Vec::from_iter(self.wanted.typed.iter().map(|(column, value_type)| (origin(*column), value_type)));
        // The columns that the file lacks would make a batch larger than it was planned.
        let lacking = typed.iter().filter(|(origin, _)| !matches!(origin, Origin::Array(..))).count();
        let most_rows = (task.memory.sizing().batch() / size_of::<u128>() / lacking.max(1)).clamp(16, Batch::MOST_ROWS);
        let constant = |(origin, value_type): &(Origin<'_>, &ValueType)| match origin {
            Origin::Array(..) => Ok(None),
            Origin::Nowhere => Ok(Some(value_type.nulls(most_rows))),
            Origin::Folder(value) => {
                let one = value_type.adopt(&(Arc::new(StringViewArray::from(vec![*value])) as ArrayRef))?;
                value_type.repeat(&one, most_rows).map(Some)
            }
        };
        let constants = typed.iter().map(constant).collect::<Result<Vec<_>>>()?;

        let mut rows = plan.rows.start as u64;
        let mut read = 0;
        plan.read(task, (file, group), &own, &mut |batch, bytes| {
            read += bytes as u64;
            batch.each_slice(most_rows, |batch| {
                let mut arrays = vec![spell(batch, &cells, arrangement.width())?];
                for ((origin, value_type), constant) in typed.iter().zip(&constants) {
                    arrays.extend(constant.as_ref().map(|constant| constant.slice(0, batch.len)));
                    if let Origin::Array(array, _) = origin {
                        arrays.push(value_type.adopt(&batch.arrays[*array])?);
                    }
                }
                let batch = Batch::new(batch.len, arrays).with_origins((0..batch.len as u32).collect());
                sink(&batch, &()).map_err(|error| {
                    match batch.blamed().filter(|_| RecordError::applies_to(&error)) {
                        Some(row) => {
                            let before: u64 = (0..group).map(|group| file.rows(group)).sum();
                            RecordError::at(self.inputs[number].name(), before + rows + u64::from(row) + 1, error)
                        }
                        None => error,
                    }
                })?;
                rows += batch.len as u64;
                Ok(())
            })
        })?;
        task.runtime.events.emit(Event::Read { bytes: read });
        Ok(())
    }
}

/// The rows for the table's columns that have `cells`, since they are text in other files or have no common type.
fn spell<'a>(batch: &'a Batch, cells: &[(usize, Origin<'a>)], width: usize) -> Result<ArrayRef> {
    if cells.is_empty() {
        return Ok(Arc::new(NullArray::new(batch.len)));
    }
    let spelling = |(_, origin): &(usize, Origin<'a>)| match *origin {
        Origin::Array(array, own) => Spelling::new(own, &batch.arrays[array]).map(Some),
        _ => Ok(None),
    };
    let spellings = cells.iter().map(spelling).collect::<Result<Vec<_>>>()?;
    let (mut rows, mut builder) = (RowsBuilder::default(), RowBuilder::default());
    for row in 0..batch.len {
        for ((column, origin), spelling) in cells.iter().zip(&spellings) {
            if let Some(spelling) = spelling {
                builder.skip_to(*column);
                spelling.push(row, &mut builder)?;
            } else if let Origin::Folder(value) = origin {
                builder.skip_to(*column);
                builder.push(Cell::text(*value));
            }
        }
        builder.skip_to(width);
        rows.push(builder.finish().as_bytes());
    }
    Ok(rows.finish())
}
