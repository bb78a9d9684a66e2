//! Parquet files as a table, with a partition for each row group.

use std::ops::Range;
use std::sync::Arc;

use brimful_formats::parquet::ParquetFile;
use brimful_formats::{Batch, Bounds, Column, Format, Input, ValueType};
use brimful_memory::{Need, Result};

use super::arrangement::Arrangement;
use super::files::File;
use super::footers::LastFooter;
use super::opened::{Opened, Wanted, push_columns};
use super::row_group::ReadingPlan;
use super::typed::TypedRows;
use super::{ColumnTest, Source};
use crate::Rdd;
use crate::batches::arrays_need;
use crate::dataset::Dataset;
use crate::event::Event;
use crate::exec::{Partition, Pipeline, Properties, Segment, Sink, Split, StepKind, Task};

/// After so many row groups that are read whole, only one in so many has its pages judged.
const PATIENCE: u32 = 16;

pub(super) fn open(source: &Source, files: &[&File]) -> Result<Opened> {
    let inputs: Arc<[Arc<Input>]> = files.iter().map(|file| file.input.clone()).collect();
    let mut columns: Vec<Arc<[Column]>> = Vec::new();
    let mut rows = 0;
    for input in inputs.iter() {
        let own = source.footers.lend(&source.ctx.runtime, input, false, |file, _| {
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
            let tests = (scan.wanted.pruning)();
            let (properties, heap, plans) = scan.measure(&tests)?;
            let groups: usize = plans.iter().map(Vec::len).sum();
            job.retain(Need::new("the list of row groups", groups * 2 * size_of::<ReadingPlan>()))?;
            Ok(Pipeline::new(properties, move |task, part, sink| {
                let file = footer.get(&scan.source.footers, &scan.inputs[part.segment as usize])?;
                let (group, plan) = &plans[part.segment as usize][part.index as usize];
                let read = || scan.read(task, &file, Partition { index: *group, ..part }, plan, &tests, sink);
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
    source: &Source,
    input: &Arc<Input>,
    wanted: &[(usize, ValueType)],
) -> Result<Vec<Vec<Bounds>>> {
    source.footers.lend(&source.ctx.runtime, input, true, |file, _| {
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

impl Scan {
    /// The rows of a row group from the first page to the last that may have one which passes all `tests`. Unless it
    /// goes `by_pages`, those are all or none.
    fn wanted_rows(
        &self,
        (number, file): (usize, &ParquetFile),
        group: usize,
        tests: &[Box<dyn ColumnTest>],
        by_pages: bool,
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
        for (test, own, value_type) in stored.filter(|_| by_pages) {
            let Some(mut pages) = file.page_bounds(group, own, value_type) else { continue };
            pages.retain(|(_, bounds)| test.may_pass(bounds));
            let (Some((first, _)), Some((last, _))) = (pages.first(), pages.last()) else { return 0..0 };
            rows = rows.start.max(first.start)..rows.end.min(last.end);
        }
        rows
    }

    /// Plans every row group that is not ruled out, so that one which cannot fit is refused before any work. Returns
    /// the heap of the hungriest as well.
    fn measure(&self, tests: &[Box<dyn ColumnTest>]) -> Result<(Properties, Need, Vec<Plans>)> {
        let runtime = &self.source.ctx.runtime;
        let sizing = runtime.sizing();
        let mut plans: Vec<Plans> = Vec::new();
        let mut most = [0; 3];
        let mut bytes = 0;
        let mut missing_rows = self.wanted.most_rows;
        for (number, input) in self.inputs.iter().enumerate() {
            if !self.arrangements[number].passes(tests) {
                runtime.events.emit(Event::Skipped { files: 1, row_groups: 0, bytes: input.size().unwrap_or(0) });
                plans.push(Plans::new());
                continue;
            }
            if missing_rows == 0 {
                plans.push(Plans::new());
                continue;
            }
            let own = self.wanted.own_columns(&self.arrangements[number]);
            let groups = self.source.footers.lend(runtime, input, !tests.is_empty(), |file, memory| {
                let mut groups = Plans::new();
                // The bounds of pages take reads, and seldom help a row group if they have not helped those before it.
                let mut whole_in_a_row: u32 = 0;
                for group in 0..file.row_groups() {
                    if missing_rows == 0 {
                        break;
                    }
                    let by_pages = whole_in_a_row < PATIENCE || whole_in_a_row.is_multiple_of(PATIENCE);
                    let rows = self.wanted_rows((number, file), group, tests, by_pages);
                    missing_rows = missing_rows.saturating_sub(rows.len() as u64);
                    let unread = file.rows(group) - rows.len() as u64;
                    whole_in_a_row = if unread == 0 { whole_in_a_row + 1 } else { 0 };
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
                    groups.push((group as u32, ReadingPlan::new((file, group), rows, &own, memory)?));
                }
                Ok(groups)
            })?;
            for (_, plan) in &groups {
                most.iter_mut().zip(plan.needs(sizing)).for_each(|(most, need)| *most = need.bytes.max(*most));
            }
            if most.iter().sum::<usize>() > sizing.typed_reader() {
                let what = format!("reading the pages of {}", input.name());
                return Err(sizing.too_small(what, most.iter().sum(), sizing.typed_reader()));
            }
            plans.push(groups);
        }
        let segments = plans.iter().map(|groups| Segment { parts: Some(groups.len() as u32), split: Split::Chosen });
        let needs = [
            Need::new("a row group", most.iter().sum()),
            arrays_need(self.wanted.typed.len()),
            self.source.rejects_need(),
        ];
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
        tests: &[Box<dyn ColumnTest>],
        sink: Sink<'_, Batch, ()>,
    ) -> Result<()> {
        let (number, group) = (part.segment as usize, part.index as usize);
        let arrangement = &self.arrangements[number];
        let file_and_columns = (&*self.inputs[number], file.columns());
        let mut rows = TypedRows::new(task, file_and_columns, (&self.wanted, arrangement), &self.source.ctx.rejects)?;
        rows.before = (0..group).map(|group| file.rows(group)).fold(plan.rows.start as u64, u64::saturating_add);
        let own = self.wanted.own_columns(arrangement);
        let sieve = &mut self.wanted.sieve(arrangement, tests);
        plan.read(task, (file, group), &own, sieve, &mut |batch, bytes| rows.push(batch, bytes, sink))?;
        task.runtime.events.emit(Event::Read { bytes: rows.bytes });
        Ok(())
    }
}
