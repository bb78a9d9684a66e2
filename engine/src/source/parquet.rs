//! Parquet files as a table, with a partition for each row group.
//!
//! Reading holds a page of every column. Where those do not fit together, the columns are read in bands that do: all
//! but the last band go to runs, and are zipped with the last as it is read.

use std::ops::Range;
use std::sync::Arc;

use brimful_formats::parquet::{Cost, ParquetFile};
use brimful_formats::{Cell, Column, Format, Input, Row, RowBuilder};
use brimful_memory::{Event, Layout, Result, Sizing};
use brimful_operators::{Record, frame};
use brimful_storage::{Run, RunReader, RunWriter};
use bytes::{Buf, Bytes};
use parking_lot::Mutex;

use super::Source;
use super::files::File;
use super::table::{Arrangement, Opened};
use crate::Rdd;
use crate::exec::{Dataset, Feed, Segment, Shape, Split, StepKind, Task};

/// The files, of which only the last footer is kept.
struct Files {
    inputs: Vec<Arc<Input>>,
    layout: Layout,
    last: Mutex<Option<(usize, Arc<ParquetFile>)>>,
}

impl Files {
    fn get(&self, number: usize) -> Result<Arc<ParquetFile>> {
        let mut last = self.last.lock();
        let kept = last.take().filter(|(kept, _)| *kept == number).map(|(_, file)| Ok(file));
        let file = kept.unwrap_or_else(|| ParquetFile::open(&self.inputs[number], &self.layout).map(Arc::new))?;
        Ok(last.insert((number, file)).1.clone())
    }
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
    let (room, mut used) = (sizing.admission_limit as usize / sizing.slots / 2, 0);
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

fn band_memory(costs: &[Cost], bands: &[Range<usize>]) -> usize {
    let pages = bands.iter().map(|band| costs[band.clone()].iter().map(|cost| cost.memory).sum()).max();
    pages.unwrap_or(0) + ParquetFile::BATCH_MEMORY
}

fn run_memory(bands: usize, sizing: &Sizing) -> usize {
    bands * sizing.page + RunWriter::memory(sizing.page, sizing.ordinary_record + frame::OVERHEAD)
}

pub(super) fn open(source: &Source, files: &[&File]) -> Result<Opened> {
    let seekable = |file: &&File| {
        if file.input.seekable_len().is_some() { Ok(file.input.clone()) } else { source.spool(&file.input) }
    };
    let inputs = files.iter().map(seekable).collect::<Result<_>>()?;
    let files = Arc::new(Files { inputs, layout: source.ctx.layout().clone(), last: Mutex::default() });
    let mut columns: Vec<Arc<[Column]>> = Vec::new();
    for number in 0..files.inputs.len() {
        let file = files.get(number)?;
        columns.push(
            columns.last().filter(|last| last[..] == *file.columns()).cloned().unwrap_or_else(|| file.columns().into()),
        );
    }
    let (ctx, origin) = (source.ctx.clone(), source.name());
    let size = files.inputs.iter().filter_map(|input| input.size()).sum();
    let rows = move |arrangements: Arc<[Arrangement]>, needed: &[bool]| {
        let (files, needed, origin) = (files.clone(), Arc::<[bool]>::from(needed), origin.clone());
        Rdd(Dataset::new(&ctx, format!("parquet({origin})"), StepKind::Source(size), &[], move |job, _| {
            let (files, needed, arrangements) = (files.clone(), needed.clone(), arrangements.clone());
            let shape = measure(&files, &origin, &arrangements, &needed, job.ctx.sizing())?;
            Ok(Feed::new(shape, move |task, part, sink| {
                let (file, arrangement) = (files.get(part.segment as usize)?, &arrangements[part.segment as usize]);
                let (mut builder, mut rows) = (RowBuilder::default(), 0);
                let read = read_group(task, &file, part.index as usize, &wanted(&file, arrangement, &needed), |row| {
                    rows += 1;
                    arrangement.pass(row, &mut builder, sink)
                });
                read.map(|()| true).map_err(|error| {
                    let before: u64 = (0..part.index as usize).map(|group| file.rows(group)).sum();
                    let name = files.inputs[part.segment as usize].name();
                    if error.blames_record() && rows > 0 { error.at(name, before + rows) } else { error }
                })
            }))
        }))
    };
    Ok(Opened { columns, first_rows: Vec::new(), style: Format::Parquet.into(), rows: Box::new(rows) })
}

/// Finds what the hungriest row group takes, so that a page that cannot fit is refused before any work.
fn measure(
    files: &Files,
    origin: &str,
    arrangements: &[Arrangement],
    needed: &[bool],
    sizing: &Sizing,
) -> Result<Shape> {
    let (mut segments, mut memory) = (Vec::new(), 0);
    for (number, arrangement) in arrangements.iter().enumerate() {
        let file = files.get(number)?;
        for group in 0..file.row_groups() {
            let costs = file.costs(group, &wanted(&file, arrangement, needed))?;
            let bands = bands(&costs, sizing);
            let needs = file.memory() + band_memory(&costs, &bands) + run_memory(bands.len(), sizing);
            let available = files.layout.execution_limit() * 3 / 4;
            if needs as u64 > available {
                let what = format!("reading the pages of {}", files.inputs[number].name());
                return Err(files.layout.too_small(what, needs as u64, available));
            }
            memory = memory.max(needs);
        }
        segments.push(Segment { parts: Some(file.row_groups() as u32), split: Split::Chosen });
    }
    Ok(Shape { segments: segments.into(), ..Shape::new(origin, None, Split::Chosen, memory) })
}

/// Lends the rows of a row group. Cells that are not of `columns` are absent.
fn read_group(
    task: &Task<'_>,
    file: &ParquetFile,
    group: usize,
    columns: &[usize],
    mut emit: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    let (costs, sizing) = (file.costs(group, columns)?, task.memory.sizing());
    let mut bands = bands(&costs, sizing);
    let _pages = task.memory.set_aside_heap("parquet pages", file.memory() + band_memory(&costs, &bands))?;
    let _runs = task.memory.set_aside("parquet bands", run_memory(bands.len(), sizing))?;
    let band = |band: Range<usize>| (&columns[band.clone()], &costs[band]);
    let last = bands.pop().unwrap_or_default();
    let runs = bands.into_iter().map(|it| store_band(task, file, group, band(it))).collect::<Result<Vec<_>>>()?;
    let large_blocks: usize = runs.iter().map(|run| run.reader_memory() - run.reader_memory().min(sizing.page)).sum();
    if large_blocks > sizing.ordinary_record {
        task.memory.allow_oversize("parquet bands", large_blocks, 0)?;
    }
    let mut stored = Vec::from_iter(runs.into_iter().map(|run| (RunReader::new(run), Bytes::new())));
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
        if row.as_bytes().len() > sizing.ordinary_record {
            task.allow_large("input", row.as_bytes().len())?;
        }
        bytes += row.as_bytes().len() as u64;
        emit(row)
    })?;
    task.ctx().emit(Event::Read { bytes });
    Ok(())
}

fn store_band(task: &Task<'_>, file: &ParquetFile, group: usize, band: (&[usize], &[Cost])) -> Result<Arc<Run>> {
    let (mut writer, sizing) = (RunWriter::new(task.disk()), task.memory.sizing());
    file.read(group, band, |row| {
        let len = frame::len(0, row.as_bytes().len());
        if len > sizing.ordinary_record {
            task.memory.allow_oversize("parquet band", RunWriter::memory(sizing.page, len), 2 * len)?;
        }
        frame::write(writer.append(len)?, &[], row.as_bytes());
        task.memory.check_cancelled()
    })?;
    writer.finish()
}
