//! Parquet files as a table, with a partition for each row group.
//!
//! Reading holds a page of every column. Where those do not fit together, the columns are read in bands that do: all
//! but the last band go to runs, and are zipped with the last as it is read.

use std::ops::Range;
use std::sync::Arc;

use brimful_formats::parquet::{Cost, ParquetFile};
use brimful_formats::{Cell, Column, Format, Input, RecordError, Row, RowBuilder};
use brimful_memory::{Need, Result, Sizing};
use brimful_operators::{Record, frame};
use brimful_storage::{Run, RunReader, Spiller};
use bytes::{Buf, Bytes};
use parking_lot::Mutex;

use super::Source;
use super::files::File;
use super::opened::{Arrangement, Opened, push_columns};
use crate::Rdd;
use crate::dataset::Dataset;
use crate::event::Event;
use crate::exec::{Pipeline, Properties, Runtime, Segment, Split, StepKind, Task};

/// The footer that a job's tasks last used. Each of them pays for it while it reads.
#[derive(Default)]
struct LastFooter(Mutex<Option<(usize, Arc<ParquetFile>)>>);

impl LastFooter {
    fn get(&self, inputs: &[Arc<Input>], wanted: usize) -> Result<Arc<ParquetFile>> {
        let mut last = self.0.lock();
        let file = match last.take() {
            Some((number, file)) if number == wanted => file,
            _ => Arc::new(ParquetFile::open(&inputs[wanted])?),
        };
        *last = Some((wanted, file.clone()));
        Ok(file)
    }
}

/// Lends a file's footer to a caller that is no task.
fn with_footer<T>(runtime: &Runtime, input: &Arc<Input>, look: impl FnOnce(&ParquetFile) -> Result<T>) -> Result<T> {
    runtime.with_heap(ParquetFile::footer_need(input, runtime.sizing())?, || look(&ParquetFile::open(input)?))
}

/// The file's columns that the table needs, in ascending order.
fn wanted(file: &ParquetFile, arrangement: &Arrangement, needed: &[bool]) -> Vec<usize> {
    let own = |column: usize| arrangement.cells.as_ref().map_or(Some(column), |cells| cells[column]);
    let mut columns = Vec::from_iter((0..needed.len()).filter(|&column| needed[column]).filter_map(own));
    columns.retain(|&column| column < file.columns().len());
    columns.sort_unstable();
    columns
}

/// Neighbouring columns that fit in the same memory as a merge gets, or else alone. There is always a band.
fn bands(costs: &[Cost], sizing: &Sizing) -> Vec<Range<usize>> {
    let room = sizing.parquet_band();
    let mut used = 0;
    let mut bands = Vec::from([Range::default()]);
    for (column, cost) in costs.iter().enumerate() {
        used += cost.memory;
        match bands.last_mut() {
            Some(band) if used <= room || column == 0 => band.end = column + 1,
            _ => {
                bands.push(column..column + 1);
                used = cost.memory;
            }
        }
    }
    bands
}

/// What [`read_group`] reserves: the heap of the hungriest band, a block of each stored band, and a spiller.
fn group_needs(file: &ParquetFile, costs: &[Cost], sizing: &Sizing) -> [Need; 3] {
    let bands = bands(costs, sizing);
    let pages = bands.iter().map(|band| costs[band.clone()].iter().map(|cost| cost.memory).sum()).max();
    let heap = file.memory() + pages.unwrap_or(0) + ParquetFile::BATCH_MEMORY;
    [Need::new("parquet pages", heap), Need::new("parquet bands", bands.len() * sizing.page), Spiller::need(sizing)]
}

pub(super) fn open(source: &Source, files: &[&File]) -> Result<Opened> {
    let seekable = |file: &&File| {
        if file.input.seekable_len().is_some() { Ok(file.input.clone()) } else { source.spool(&file.input) }
    };
    let inputs: Arc<[Arc<Input>]> = files.iter().map(seekable).collect::<Result<_>>()?;
    let mut columns: Vec<Arc<[Column]>> = Vec::new();
    for input in inputs.iter() {
        with_footer(&source.ctx.runtime, input, |file| {
            push_columns(&mut columns, file.columns(), &source.bookkeeping)
        })?;
    }
    let source = source.clone();
    let size = inputs.iter().filter_map(|input| input.size()).sum();
    let rows = move |arrangements: Arc<[Arrangement]>, needed: &[bool]| {
        let scan =
            Arc::new(Scan { source: source.clone(), inputs: inputs.clone(), arrangements, needed: needed.into() });
        let name = format!("parquet({})", source.name());
        Rdd(Dataset::new(&source.ctx, name, StepKind::Source(size), &[], move |_, _| {
            let scan = scan.clone();
            let footer = LastFooter::default();
            Ok(Pipeline::new(scan.measure()?, move |task, part, sink| {
                let number = part.segment as usize;
                let file = footer.get(&scan.inputs, number)?;
                let arrangement = &scan.arrangements[number];
                let mut builder = RowBuilder::default();
                let mut rows = 0;
                let read =
                    read_group(task, &file, part.index as usize, &wanted(&file, arrangement, &scan.needed), |row| {
                        rows += 1;
                        arrangement.pass(row, &mut builder, sink)
                    });
                match read {
                    Err(error) if RecordError::applies_to(&error) && rows > 0 => {
                        let before: u64 = (0..part.index as usize).map(|group| file.rows(group)).sum();
                        Err(RecordError::at(scan.inputs[number].name(), before + rows, error))
                    }
                    read => read.map(|()| true),
                }
            }))
        }))
    };
    Ok(Opened { columns, first_rows: Vec::new(), style: Format::Parquet.into(), rows: Box::new(rows) })
}

/// Some columns of some files.
struct Scan {
    source: Source,
    inputs: Arc<[Arc<Input>]>,
    arrangements: Arc<[Arrangement]>,
    needed: Vec<bool>,
}

impl Scan {
    /// Finds what the hungriest row group takes, so that a page that cannot fit is refused before any work.
    fn measure(&self) -> Result<Properties> {
        let runtime = &self.source.ctx.runtime;
        let sizing = runtime.sizing();
        let mut segments = Vec::new();
        let mut most = 0;
        for (input, arrangement) in self.inputs.iter().zip(self.arrangements.iter()) {
            with_footer(runtime, input, |file| {
                for group in 0..file.row_groups() {
                    let costs = file.costs(group, &wanted(file, arrangement, &self.needed))?;
                    most = most.max(group_needs(file, &costs, sizing).iter().map(|need| need.bytes).sum());
                }
                segments.push(Segment { parts: Some(file.row_groups() as u32), split: Split::Chosen });
                Ok(())
            })?;
            if most > sizing.parquet_reader() {
                return Err(sizing.too_small(
                    format!("reading the pages of {}", input.name()),
                    most,
                    sizing.parquet_reader(),
                ));
            }
        }
        Ok(Properties::new(&self.source.name(), segments, &[Need::new("a row group", most)]))
    }
}

/// Lends the rows of a row group. Cells that are not of `columns` are absent.
fn read_group(
    task: &Task<'_>,
    file: &ParquetFile,
    group: usize,
    columns: &[usize],
    mut emit: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    let costs = file.costs(group, columns)?;
    let sizing = task.memory.sizing();
    let [pages, blocks, _] = group_needs(file, &costs, sizing);
    let _pages = task.memory.reserve(pages)?.charge(pages.bytes)?;
    let blocks = task.memory.reserve(blocks)?;
    let mut bands = bands(&costs, sizing);
    let band = |band: Range<usize>| (&columns[band.clone()], &costs[band]);
    let last = bands.pop().unwrap_or_default();
    let runs = bands.into_iter().map(|it| store_band(task, file, group, band(it))).collect::<Result<Vec<_>>>()?;
    let mut stored = Vec::from_iter(runs.into_iter().map(|run| (RunReader::new(run, 0, &blocks), Bytes::new())));
    let (mut builder, mut bytes) = (RowBuilder::default(), 0);
    file.read(group, band(last), |row| {
        let (mut unplaced, mut width) = (columns.iter(), 0);
        let mut place = |row: &Row| {
            for (cell, &column) in row.cells().zip(&mut unplaced) {
                (width..column).for_each(|_| builder.push(Cell::ABSENT));
                builder.push(cell);
                width = column + 1;
            }
        };
        for (reader, block) in &mut stored {
            if block.is_empty() {
                *block = Bytes::new();
                *block = reader.next_block()?.unwrap_or_default();
            }
            let mut rest = &block[..];
            place(Row::decode(frame::take(&mut rest).expect("every band has every row").1)?);
            block.advance(block.len() - rest.len());
        }
        place(row);
        (width..file.columns().len()).for_each(|_| builder.push(Cell::ABSENT));
        let row = builder.finish();
        task.memory.allow_record(row.as_bytes().len())?;
        bytes += row.as_bytes().len() as u64;
        emit(row)
    })?;
    task.runtime.events.emit(Event::Read { bytes });
    Ok(())
}

fn store_band(task: &Task<'_>, file: &ParquetFile, group: usize, band: (&[usize], &[Cost])) -> Result<Arc<Run>> {
    let mut writer = task.spiller()?.writer();
    file.read(group, band, |row| {
        let len = frame::len(0, row.as_bytes().len());
        frame::write(writer.append(len)?, &[], row.as_bytes());
        task.memory.check_cancelled()
    })?;
    writer.finish()
}
