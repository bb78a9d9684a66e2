//! Arrow IPC files as a table, with a partition for each lot of record batches.

use std::sync::Arc;

use brimful_formats::ipc::IpcFile;
use brimful_formats::{Batch, Format, Input};
use brimful_memory::{Need, Result};

use super::arrangement::Arrangement;
use super::files::File;
use super::opened::{Opened, Wanted, push_columns};
use super::typed::{TypedRows, each_bounded};
use super::{ColumnTest, Source};
use crate::Rdd;
use crate::batches::arrays_need;
use crate::dataset::Dataset;
use crate::event::Event;
use crate::exec::{Partition, Pipeline, Properties, Segment, Sink, Split, StepKind, Task};

/// Some columns of some files.
struct Scan {
    source: Source,
    files: Arc<[(Arc<Input>, IpcFile)]>,
    arrangements: Arc<[Arrangement]>,
    wanted: Arc<Wanted>,
}

pub(super) fn open(source: &Source, files: &[&File]) -> Result<Opened> {
    /// A column's field and its types, which every file keeps.
    const PER_COLUMN: usize = 600;
    let mut columns = Vec::new();
    let mut opened = Vec::new();
    for File { input, .. } in files {
        let file = IpcFile::open(input, source.ctx.sizing(), |bytes| source.bookkeeping.add(bytes))?;
        source.bookkeeping.add(file.columns.len() * PER_COLUMN)?;
        push_columns(&mut columns, &file.columns, &source.bookkeeping)?;
        opened.push((input.clone(), file));
    }
    let rows = opened.iter().flat_map(|(_, file)| &file.lots).map(|lot| lot.rows).fold(0, u64::saturating_add);
    let size = opened.iter().filter_map(|(input, _)| input.size()).sum();
    let files: Arc<[_]> = opened.into();
    let source = source.clone();
    let scan = move |arrangements: Arc<[Arrangement]>, wanted: &Arc<Wanted>| {
        let scan =
            Arc::new(Scan { source: source.clone(), files: files.clone(), arrangements, wanted: wanted.clone() });
        Rdd(Dataset::new(&source.ctx, format!("arrow({})", source.name()), StepKind::Source(size), &[], move |_, _| {
            let scan = scan.clone();
            let tests = (scan.wanted.pruning)();
            let (properties, heap) = scan.measure(&tests)?;
            Ok(Pipeline::new(properties, move |task, part, sink| {
                task.memory.with_heap(heap, || scan.read(task, part, &tests, sink)).map(|()| true)
            }))
        }))
    };
    Ok(Opened { columns, first_rows: Vec::new(), style: Format::Arrow.into(), rows: Some(rows), scan: Box::new(scan) })
}

impl Scan {
    /// Refuses a batch that cannot fit before any work. Returns the heap of the hungriest lot as well.
    fn measure(&self, tests: &[Box<dyn ColumnTest>]) -> Result<(Properties, Need)> {
        let sizing = self.source.ctx.sizing();
        let mut segments = Vec::new();
        let mut heap = 0;
        let mut bytes = 0;
        for ((input, file), arrangement) in self.files.iter().zip(&*self.arrangements) {
            let is_wanted = arrangement.passes(tests);
            let lots = if is_wanted { &file.lots[..] } else { &[] };
            if !is_wanted {
                let skipped = Event::Skipped { files: 1, row_groups: 0, bytes: input.size().unwrap_or(0) };
                self.source.ctx.runtime.events.emit(skipped);
            }
            if !self.wanted.own_columns(arrangement).is_empty() {
                heap = lots.iter().map(|lot| lot.heap()).fold(heap, usize::max);
            }
            if heap > sizing.typed_reader() {
                return Err(sizing.too_small(
                    format!("a record batch of {}", input.name()),
                    heap,
                    sizing.typed_reader(),
                ));
            }
            bytes += lots.iter().map(|lot| lot.bytes).sum::<u64>();
            segments.push(Segment { parts: Some(lots.len() as u32), split: Split::Chosen });
        }
        let columns = self.wanted.typed.len() + self.wanted.cells.len();
        let heap = Need::new("a record batch", heap + 4 * sizing.batch() + arrays_need(columns).bytes);
        let needs = [heap, arrays_need(self.wanted.typed.len()), self.source.rejects_need()];
        let mut properties = Properties::new(&self.source.name(), segments, &needs);
        properties.source_bytes = bytes;
        Ok((properties, heap))
    }

    fn read(
        &self,
        task: &Task<'_>,
        part: Partition,
        tests: &[Box<dyn ColumnTest>],
        sink: Sink<'_, Batch, ()>,
    ) -> Result<()> {
        let (input, file) = &self.files[part.segment as usize];
        let arrangement = &self.arrangements[part.segment as usize];
        let (earlier, later) = file.lots.split_at(part.index as usize);
        let mut rows =
            TypedRows::new(task, (input, &file.columns), (&self.wanted, arrangement), &self.source.ctx.rejects)?;
        rows.before = earlier.iter().map(|lot| lot.rows).fold(0, u64::saturating_add);
        let own = self.wanted.own_columns(arrangement);
        // Each value may become a view.
        let most_rows =
            (2 * task.memory.sizing().batch() / size_of::<u128>() / own.len().max(1)).clamp(16, Batch::MOST_ROWS);
        let mut sieve = self.wanted.sieve(arrangement, tests);
        file.read(&later[0], &own, most_rows, |batch| {
            let Some(batch) = sieve.filter(batch)? else { return task.memory.check_cancelled() };
            each_bounded(task, &batch, &mut |batch, bytes| rows.push(batch, bytes, sink))
        })?;
        task.runtime.events.emit(Event::Read { bytes: rows.bytes });
        Ok(())
    }
}
